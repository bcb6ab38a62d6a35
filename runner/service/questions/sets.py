"""Operations on question sets."""

import re
import threading
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import chain
from pathlib import PurePath
from typing import TYPE_CHECKING

from pydantic import BaseModel, Field
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request

from thinkworth.db import question_sets
from thinkworth.db.question_sets import QuestionRecord, QuestionRow
from thinkworth.db.store import Store
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.table import build_import_error, quote_list
from thinkworth.runner.questions import suite
from thinkworth.runner.questions.packing import PackedQuestions, check_context_size
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.spec import Name
from thinkworth.runner.service.change_log import list_changes, move_changes, record_change
from thinkworth.runner.service.operations import operation, requires_role
from thinkworth.runner.service.questions.rows import normalize_questions, parse_question, restore_answers, to_row
from thinkworth.runner.service.questions.uploads import FilePreview, read_upload

if TYPE_CHECKING:
    from thinkworth.runner.importing.questions import ImportPreview

BUILT_IN_SOURCE = "the built-in suite"
MAX_INT32 = 2**31 - 1
DELETED_SETS = "deleted-sets"  # change log subject for deletions, since a deleted set has no page


class SetSummary(BaseModel, from_attributes=True):
    id: int
    name: str
    version: int
    source: str
    size: int
    digest: str
    created_at: datetime

    @property
    def label(self) -> str:
        return self.name if self.version == 1 else f"{self.name}, version {self.version}"


class NewSet(BaseModel, extra="forbid"):
    name: Name
    source: str
    questions: PackedQuestions = Field(min_length=1)
    listed: bool = True
    append: bool = False  # if True, `questions` are appended to the latest version's questions

    @classmethod
    def from_file(
        cls, preview: ImportPreview, filename: str, name: str | None = None, *, append: bool = False
    ) -> NewSet:
        """Build a set from a parsed file. Raise UserError if any row is invalid."""
        if preview.problems:
            raise build_import_error(filename, preview.problems)
        _check_name(name := (PurePath(filename).stem if name is None else name).strip())
        questions = preview.questions
        if append and "id" not in preview.mapping.values():  # the importer's generated ids restart at q1
            questions = [question.model_copy(update={"id": ""}) for question in questions]
        return cls(name=name, source=filename, questions=questions, append=append)


class Revision(BaseModel, extra="forbid"):
    """Changes to a version. Positions are zero-based, and empty ids are generated."""

    source: str = "an edit"
    replaced: dict[int, Question] = {}
    removed: set[int] = set()
    added: list[Question] = []  # questions to append to the set
    literal_answers: bool = False  # if True, the answers in `replaced` are stored verbatim


class QuestionSetOperations:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.RLock()  # makes the latest-version check and the write atomic

    @operation("POST", "/question-sets")
    def save_set(self, new: NewSet) -> SetSummary:
        """Store questions as the next version of a set. Saving identical questions creates no version."""
        if new.listed:
            _check_name(new.name)
        check_context_size(sum(len(question.context) for question in new.questions))
        if new.append:
            with self._lock:
                latest_set = self.get_latest_version(new.name)
                return self.revise_set(latest_set.id, Revision(source=new.source, added=new.questions))
        rows = map(to_row, normalize_questions(new.questions, [], 1))
        return self._save_rows(new.name, new.source, rows, listed=new.listed)

    @operation("POST", "/question-sets/{set_id}/revise")
    def revise_set(self, set_id: int, revision: Revision) -> SetSummary:
        """Create the next version by applying `revision` to the latest one. Other questions are unchanged."""
        with self._lock:
            base_set = self._require_latest_version(set_id)
            rows = dict(enumerate(question_sets.load_split_rows(self._store, set_id)))
            edited_positions = revision.replaced.keys() | revision.removed
            if invalid_positions := edited_positions - rows.keys():
                raise UserError(f"A position must be from 0 to {base_set.size - 1} (got {min(invalid_positions)}).")
            unchanged_rows = [split_row.row for position, split_row in rows.items() if position not in edited_positions]
            questions = normalize_questions(
                [*revision.replaced.values(), *revision.added], unchanged_rows, base_set.size + 1
            )
            replacements = {position: next(questions) for position in revision.replaced}
            if not revision.literal_answers:
                for position, question in self._get_questions_at(set_id, list(replacements)).items():
                    replacements[position] = restore_answers(replacements[position], rows[position].row, question)
            retained_rows = (
                to_row(replacements[position]) if position in replacements else split_row.join_context()
                for position, split_row in rows.items()
                if position not in revision.removed
            )
            return self._save_rows(
                base_set.name, revision.source, chain(retained_rows, map(to_row, questions)), listed=True
            )

    def _require_latest_version(self, set_id: int) -> SetSummary:
        """Return the version `set_id`, or raise ConflictError if its set has a later one."""
        base_set = self._get_listed_set(set_id)
        if (latest_set := self.get_latest_version(base_set.name)).id == set_id:
            return base_set
        changes = list_changes(self._store, f"set:{base_set.name}")
        prefix = f"Saved version {latest_set.version} "
        attribution = next((f", by {change.who}" for change in changes if change.summary.startswith(prefix)), "")
        raise ConflictError(f"Version {latest_set.version} was saved since{attribution}. Make the change there.")

    @operation("GET", "/question-sets")
    def list_versions(self) -> list[SetSummary]:
        """List every version of every set, newest first."""
        return [SetSummary.model_validate(version) for version in question_sets.list_sets(self._store)]

    @operation("POST", "/question-sets/latest", "viewer")
    def get_latest_version(self, name: str) -> SetSummary:
        """Return the latest version of the saved set whose name is exactly `name`."""
        if version := next((candidate for candidate in self.list_versions() if candidate.name == name), None):
            return version
        raise UserError(f"No saved set is named {name!r}. List them with `thinkworth questions list`.")

    @operation("POST", "/question-sets/find")
    def find_set(self, name: str) -> SetSummary:
        """Resolve `name`: a size of the built-in suite, a saved set's latest version, or NAME@VERSION."""
        if (suite_questions := suite.load_by_name(name)) is not None:
            return self.save_set(NewSet(name=name, source=BUILT_IN_SOURCE, questions=suite_questions, listed=False))
        for version in (versions := self.list_versions()):
            if name in (version.name, f"{version.name}@{version.version}"):
                return version
        known_names = ", ".join([*suite.SIZES, *dict.fromkeys(version.name for version in versions)])
        raise UserError(f"No file or question set is named {name!r}. Check the path, or use one of {known_names}.")

    @operation("GET", "/question-sets/{set_id}")
    def get_set(self, set_id: int) -> SetSummary:
        if (version := question_sets.get_set(self._store, set_id)) is None:
            raise UserError(f"There is no question set {set_id}. List them with `thinkworth questions list`.")
        return SetSummary.model_validate(version)

    @operation("GET", "/question-sets/{set_id}/questions")
    def list_questions(
        self, set_id: int, start: int = 0, stop: int = MAX_INT32, include_accepted: bool = True
    ) -> list[Question]:
        """List a version's questions in order. `include_accepted` adds the answers accepted in review."""
        return self.load_questions(set_id, start, stop, include_accepted)

    @operation("GET", "/question-sets/{set_id}/packed-questions")
    def load_questions(
        self, set_id: int, start: int = 0, stop: int = MAX_INT32, include_accepted: bool = True
    ) -> PackedQuestions:
        """Return the same questions as `/questions`, with each passage sent once."""
        records = question_sets.load_record_range(self._store, set_id, start, stop)
        return [_load_question(record, include_accepted) for record in records]

    def _get_questions_at(
        self, set_id: int, positions: Sequence[int], include_accepted: bool = True
    ) -> dict[int, Question]:
        """Return the questions at `positions`, by position."""
        records = question_sets.load_records_at(self._store, set_id, positions)
        return {record.position: _load_question(record, include_accepted) for record in records}

    @operation("POST", "/question-sets/{set_id}/rename")
    def rename_set(self, set_id: int, name: str) -> None:
        """Rename a set, with all its versions."""
        _check_name(name := name.strip())
        with self._lock:
            if name == (old_name := self._get_listed_set(set_id).name):
                return
            if any(version.name == name for version in self.list_versions()):
                raise UserError(f"A set named {name!r} already exists. Choose another name.")
            question_sets.rename_set(self._store, old_name, name)
            move_changes(self._store, f"set:{old_name}", f"set:{name}")
            record_change(self._store, f"set:{name}", f'Renamed from "{old_name}" to "{name}".')

    @operation("DELETE", "/question-sets/{set_id}")
    def delete_set(self, set_id: int) -> None:
        """Delete a set, with all its versions. Runs keep the questions that they asked."""
        with self._lock:
            question_sets.delete_set(self._store, name := self._get_listed_set(set_id).name)
            for subject in (f"set:{name}", DELETED_SETS):
                record_change(self._store, subject, f'Deleted every version of "{name}".')

    def _get_listed_set(self, set_id: int) -> SetSummary:
        """Return the listed set `set_id`. A deleted set's id must not resolve to a newer set with the same name."""
        if version := next((candidate for candidate in self.list_versions() if candidate.id == set_id), None):
            return version
        raise UserError(f"No saved set has the id {set_id}. It may have been deleted: check the list of sets.")

    def _save_rows(self, name: str, source: str, rows: Iterable[QuestionRow], *, listed: bool) -> SetSummary:
        if not (pack := question_sets.pack_rows(rows)).rows:
            raise UserError("A set must have at least one question. To remove all of them, delete the set.")
        id_counts = Counter(row.id for row in pack.rows)
        if duplicate_ids := [question_id for question_id, count in id_counts.items() if count > 1]:
            raise UserError(f"Duplicate question ids: {quote_list(duplicate_ids)}. Make them unique, or omit them.")
        with self._lock:
            existing_ids = {version.id for version in self.list_versions()}
            new_set = SetSummary.model_validate(question_sets.save_set(self._store, name, source, pack, listed=listed))
            if listed and new_set.id not in existing_ids:
                summary = (
                    f"Saved version {new_set.version} from {source}, with {format_count(new_set.size, 'question')}."
                )
                record_change(self._store, f"set:{name}", summary)
        return new_set


class QuestionSetService(QuestionSetOperations):
    require_latest_version = requires_role("viewer")(QuestionSetOperations._require_latest_version)
    get_questions_at = requires_role("viewer")(QuestionSetOperations._get_questions_at)

    # The upload routes read a raw request body, which a remote proxy cannot send.
    @operation("POST", "/question-sets/preview")
    async def preview_file(
        self,
        request: Request,
        filename: str,
        mapping: str = "{}",
        sheet: str | None = None,
        show: int = 20,
        sample: int | None = None,
        seed: int = 0,
    ) -> FilePreview:
        """Parse the file in the body without saving it. Return its first `show` questions and every invalid row."""
        return FilePreview.from_preview(await read_upload(request, filename, mapping, sheet, sample, seed), show)

    @operation("POST", "/question-sets/import")
    async def import_file(
        self,
        request: Request,
        filename: str,
        mapping: str = "{}",
        sheet: str | None = None,
        name: str | None = None,
        append: bool = False,
        sample: int | None = None,
        seed: int = 0,
    ) -> SetSummary:
        """Save the file in the body as a set. Nothing is stored if any row is invalid."""
        preview = await read_upload(request, filename, mapping, sheet, sample, seed)
        return await run_in_threadpool(lambda: self.save_set(NewSet.from_file(preview, filename, name, append=append)))

    @requires_role("viewer")
    def find_successors(self, set_id: int, originals: Mapping[int, Question]) -> dict[int, tuple[int, Question]]:
        """Match `originals` by id to their position and question in `set_id`. Unmatched originals are omitted."""
        new_positions = {
            position: new_position
            for position, question in originals.items()
            if (new_position := question_sets.find_position(self._store, set_id, question.id)) is not None
        }
        questions = self._get_questions_at(set_id, list(new_positions.values()), include_accepted=False)
        return {position: (new_position, questions[new_position]) for position, new_position in new_positions.items()}

    @requires_role("viewer")
    def search_questions(self, set_id: int, text: str) -> Sequence[int]:
        """Return the positions of the questions whose id, category or question contains `text`."""
        return question_sets.search_questions(self._store, set_id, text) if text else range(self.get_set(set_id).size)


def _load_question(stored_record: QuestionRecord, include_accepted: bool) -> Question:
    question = parse_question(stored_record.record, stored_record.accepted if include_accepted else None)
    return question.model_copy(update={"context": stored_record.context}) if stored_record.context else question


def _check_name(name: str) -> None:
    if not 0 < len(name.strip()) <= 300:
        raise UserError(f"A set's name must have at least 1 and at most 300 characters (got {len(name.strip())}).")
    if name.lower() in suite.SIZES or name.lower().startswith("suite:"):
        raise UserError(f"{name!r} is the name of a built-in set. Choose another.")
    if re.search(r"@\d+$", name):
        raise UserError(f"{name!r} would be parsed as NAME@VERSION. Choose a name without that suffix.")
