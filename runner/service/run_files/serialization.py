"""Run file serialization: gzipped JSON Lines, read line by line within size limits."""

import gzip
import io
import json
import operator
import zlib
from collections import defaultdict
from collections.abc import Iterator
from itertools import starmap
from typing import Any

from pydantic import BaseModel, ValidationError

from thinkworth.db.question_sets import PackedRows, QuestionRow, pack_rows
from thinkworth.db.tables import ACTIVE_STATUSES, WITHHELD_DIGEST, AnswerId, QuestionSet, Run
from thinkworth.db.transfer import RunImport, RunSnapshot
from thinkworth.runner.errors import UserError
from thinkworth.runner.questions.packing import check_context_size
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.service.path_redaction import PathRedactor, redact_directories
from thinkworth.runner.service.questions.rows import compute_digest, to_row
from thinkworth.runner.service.run_files.schema import (
    VERSION,
    AnswerLine,
    Header,
    OverrideLine,
    PreferenceLine,
    QuestionLine,
    Signature,
)
from thinkworth.runner.service.runs.decisions import TeamDecision
from thinkworth.runner.service.runs.lifecycle import parse_stops
from thinkworth.runner.validation import describe_error

SUFFIX = ".thinkworth"
MEGABYTE = 2**20
MAX_FILE_BYTES = 100 * MEGABYTE
MAX_UNCOMPRESSED_BYTES = 500 * MEGABYTE
MAX_LINE_BYTES = 16 * MEGABYTE

Columns = dict[str, list[Any]]


def serialize_run(snapshot: RunSnapshot) -> bytes:
    buffer, uncompressed_bytes = io.BytesIO(), 0
    with gzip.GzipFile(fileobj=buffer, mode="wb", compresslevel=6, mtime=0) as file:
        for record in _iterate_records(snapshot):
            line = record.model_dump_json(exclude_defaults=isinstance(record, QuestionLine)).encode() + b"\n"
            uncompressed_bytes += file.write(line)
            is_file_full = buffer.tell() > MAX_FILE_BYTES - MEGABYTE
            if is_file_full or len(line) > MAX_LINE_BYTES or uncompressed_bytes > MAX_UNCOMPRESSED_BYTES:
                raise _build_size_error("Export its answers with `thinkworth report RUN --parquet FILE` instead.")
    return buffer.getvalue()


def _iterate_records(snapshot: RunSnapshot) -> Iterator[BaseModel]:
    yield Signature(format="thinkworth-run", version=VERSION)
    asked_positions = {row["question"] for row in snapshot.answers}
    header = _sanitize_header(_build_header(snapshot))
    if 0 not in asked_positions:  # the metadata's sample prompt contains the first question
        for metadata in header.setups.values():
            metadata.prompt = ""
            metadata.example_request = metadata.example_request if asked_positions else None
    yield header
    yield from _build_question_lines(snapshot, asked_positions, header.spec.has_stopping_rule)
    for row in snapshot.answers:
        redacted_fields = {
            "why": redact_directories(row["why"]) if row["outcome"] == "error" else row["why"],
            "reused_from": None if row["reused_from"] is None else 0,  # run ids are local to one database
        }
        yield AnswerLine.model_validate(row | redacted_fields | {"request_hash": None, "prompt_hash": None})
    yield from map(OverrideLine.model_validate, snapshot.overrides)
    yield from map(PreferenceLine.model_validate, snapshot.preferences)


def _build_header(snapshot: RunSnapshot) -> Header:
    run = snapshot.run
    parsed_fields = {
        "status": "cancelled" if run.status in ACTIVE_STATUSES else run.status,
        "message": redact_directories(run.message),
        "stops": parse_stops(run),
        "spec": RunSpec.model_validate_json(run.spec),
        "decision": run.decision and TeamDecision.model_validate_json(run.decision),
        "question_set": snapshot.question_set,
        "setups": {index: ConfigurationMetadata.model_validate_json(text) for index, text in snapshot.metadata.items()},
    }
    counts = {name: len(getattr(snapshot, name)) for name in ("questions", "answers", "overrides", "preferences")}
    return Header.model_validate(run.model_dump(include=set(Header.model_fields)) | parsed_fields | counts)


def _sanitize_header(header: Header) -> Header:
    """Remove executables, server URLs, the judge and directories from `header`, on both export and import."""
    header = PathRedactor(header.spec, header.setups.values(), header.question_set.source).redact_record(header)
    no_servers = {"server": None, "replicas": ()}
    configurations = tuple(configuration.model_copy(update=no_servers) for configuration in header.spec.configurations)
    cleared_fields = {"llama_server": None, "scheduler": None, "judge": None, "configurations": configurations}
    header.spec = header.spec.model_copy(update=cleared_fields)
    return header


def _build_question_lines(
    snapshot: RunSnapshot, asked_positions: set[int], include_categories: bool
) -> Iterator[QuestionLine]:
    """Yield a line for each planned question. Only `asked_positions` have content, and each passage appears once.

    The verdict of a stopped run needs the whole plan's block sizes, and with a stopping rule also its categories.
    """
    digests = (snapshot.questions[index]["context_digest"] for index in asked_positions)
    check_context_size(sum(len(snapshot.contexts[digest]) for digest in digests))
    first_positions: dict[str, int] = {}
    for position, row in enumerate(snapshot.questions):
        line = QuestionLine(passage=row["passage"], block=row["block"])
        if position in asked_positions:
            context = snapshot.contexts[row["context_digest"]]
            line.question, line.accepted = _split_accepted_answers(row, context)
            if context and (first_position := first_positions.setdefault(context, position)) != position:
                line.question, line.context_from = line.question.model_copy(update={"context": ""}), first_position
        elif include_categories:
            line.category = row["category"]
        yield line


def _split_accepted_answers(row: dict[str, Any], context: str) -> tuple[Question, tuple[str, ...]]:
    """Return the original question and its accepted answers, which an import merges under the original digest."""
    question = Question.model_validate_json(row["record"]).model_copy(update={"context": context})
    answers = question.answers
    variants = (question.model_copy(update={"answers": answers[:length]}) for length in range(len(answers), 0, -1))
    base_question = next((variant for variant in variants if compute_digest(variant) == row["digest"]), question)
    return base_question, (*answers[len(base_question.answers) :], *(row["accepted"] or ()))


def deserialize_run(data: bytes) -> RunImport:
    if len(data) > MAX_FILE_BYTES:
        raise _build_size_error("Check that it is a run file.")
    reader = _Reader(data)
    header = _sanitize_header(reader.read_record(Header))
    questions, plan = _read_questions(reader, header)
    answers, answer_ids = _read_answers(reader, header, questions.rows[: len(plan["question"])])
    overrides: Columns = defaultdict(list)
    for _ in range(header.overrides):
        override = reader.read_record(OverrideLine)
        reader.require_valid(_get_answer_id(override) in answer_ids, "the override refers to a missing answer")
        _append_row(overrides, vars(override))
    preferences = _read_preferences(reader, header, answers)
    reader.require_valid(not reader.read_line(), "unexpected data follows the last record")
    run = Run(
        **header.model_dump(include=Run.model_fields.keys() - {"spec", "decision", "stops"}),
        stops=json.dumps(header.stops) if header.stops else None,
        spec=header.spec.model_dump_json(),
        decision=header.decision.model_dump_json() if header.decision else None,
        imported=True,
    )
    question_set = QuestionSet(**dict(header.question_set), listed=False)
    metadata_by_position = {position: metadata.model_dump_json() for position, metadata in header.setups.items()}
    return RunImport(run, question_set, metadata_by_position, questions, plan, answers, overrides, preferences)


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._file, self._line_number, self._uncompressed_bytes = gzip.GzipFile(fileobj=io.BytesIO(data)), 0, 0
        try:
            version = self.read_record(Signature).version
        except UserError as error:
            raise UserError("That is not a Thinkworth run file. Make one with `thinkworth export RUN FILE`.") from error
        if version > VERSION:
            cause = f"is from a newer Thinkworth: its version must be at most {VERSION} (got {version})"
            raise UserError(f"The run file {cause}. Upgrade to import it.")

    def read_line(self) -> bytes:
        self._line_number += 1
        try:
            line = self._file.readline(MAX_LINE_BYTES + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise self._build_corruption_error("the gzip stream is truncated or corrupt") from error
        self._uncompressed_bytes += len(line)
        if len(line) > MAX_LINE_BYTES or self._uncompressed_bytes > MAX_UNCOMPRESSED_BYTES:
            raise _build_size_error("Nothing was imported.")
        return line

    def read_record[M: BaseModel](self, record_type: type[M]) -> M:
        self.require_valid(bool(line := self.read_line()), "unexpected end of file")
        try:
            return record_type.model_validate_json(line)
        except ValidationError as error:
            detail = error.errors()[0]
            location, cause = ".".join(map(str, detail["loc"])), describe_error(detail)
            raise self._build_corruption_error(f"{location}: {cause}"[:300].removeprefix(": ")) from error

    def require_valid(self, condition: bool, cause: str) -> None:
        if not condition:
            raise self._build_corruption_error(cause)

    def _build_corruption_error(self, cause: str) -> UserError:
        next_step = "Nothing was imported. Export the run again."
        return UserError(f"The run file is invalid at line {self._line_number:,} ({cause}). {next_step}")


def _read_questions(reader: _Reader, header: Header) -> tuple[PackedRows, Columns]:
    lines: list[QuestionLine] = []
    contexts: list[str] = []
    distinct_contexts: dict[str, str] = {}  # formats 1 and 2 repeat a passage on every line
    plan: Columns = defaultdict(list)
    planned_count = min(header.spec.limit or header.questions, header.questions)
    for position in range(header.questions):
        lines.append(line := reader.read_record(QuestionLine))
        context = line.question.context if line.question else ""
        if line.context_from is not None:
            reader.require_valid(line.context_from < position, f"context_from must be less than {position}")
            context = contexts[line.context_from]
        contexts.append(distinct_contexts.setdefault(context, context))
        if line.question and context:
            line.question = line.question.model_copy(update={"context": contexts[-1]})
        if position < planned_count:
            reader.require_valid(None not in (line.passage, line.block), "a planned question needs passage and block")
            _append_row(plan, {"question": position, "passage": line.passage, "block": line.block})
    check_context_size(sum(map(len, contexts)))
    questions = pack_rows(starmap(_build_row, enumerate(lines)))
    reader.require_valid(len({row.id for row in questions.rows}) == header.questions, "two questions have the same id")
    reader.require_valid(len(set(plan["block"])) == max(plan["block"]) + 1, "the plan skips a block")
    return questions, plan


def _build_row(position: int, line: QuestionLine) -> QuestionRow:
    if line.question is None:
        text = "The run never asked this question, so its run file omits it."
        placeholder = Question(id=f"(not asked: {position})", category=line.category, question=text, answers=("",))
        return to_row(placeholder)._replace(digest=WITHHELD_DIGEST)
    # Merge accepted answers into this copy only: an imported file must not change the scoring of local runs.
    expected_answers = set(line.question.answers)
    if not (extra_answers := [answer for answer in dict.fromkeys(line.accepted) if answer not in expected_answers]):
        return to_row(line.question)
    extended_question = line.question.model_copy(update={"answers": (*line.question.answers, *extra_answers)})
    return to_row(extended_question)._replace(digest=compute_digest(line.question))


def _read_answers(reader: _Reader, header: Header, plan_rows: list[QuestionRow]) -> tuple[Columns, set[AnswerId]]:
    answers: Columns = defaultdict(list)
    answer_ids: set[AnswerId] = set()
    bounds = len(header.spec.configurations), len(plan_rows), header.spec.repeats
    for _ in range(header.answers):
        answer_id = _get_answer_id(answer := reader.read_record(AnswerLine))
        reader.require_valid(all(map(operator.lt, answer_id, bounds, strict=True)), "the answer was not planned")
        reader.require_valid(plan_rows[answer.question].digest != WITHHELD_DIGEST, "the answer's question is missing")
        reader.require_valid(answer_id not in answer_ids, "the answer is a duplicate")
        answer_ids.add(answer_id)
        _append_row(answers, vars(answer))
    return answers, answer_ids


def _read_preferences(reader: _Reader, header: Header, answers: Columns) -> Columns:
    preferences: Columns = defaultdict(list)
    rows = zip(*(answers.get(name, ()) for name in (*AnswerId._fields, "outcome")), strict=True)
    reply_ids = {row[:-1] for row in rows if row[-1] != "error"} if header.preferences else set()
    primary_keys = set()
    for _ in range(header.preferences):
        line = reader.read_record(PreferenceLine)
        answer_ids = tuple(AnswerId(position, line.question, line.repeat) for position in (line.first, line.second))
        reader.require_valid(reply_ids.issuperset(answer_ids), "the preference refers to a missing or failed answer")
        reader.require_valid((answer_ids, line.by_model) not in primary_keys, "the preference is a duplicate")
        primary_keys.add((answer_ids, line.by_model))
        _append_row(preferences, vars(line))
    return preferences


def _get_answer_id(line: AnswerLine | OverrideLine) -> AnswerId:
    return AnswerId(line.configuration, line.question, line.repeat)


def _append_row(columns: Columns, row: dict[str, Any]) -> None:
    for name, value in row.items():
        columns[name].append(value)


def _build_size_error(next_step: str) -> UserError:
    return UserError(
        f"The run file is too large. The limits are {MAX_FILE_BYTES // MEGABYTE} MB, {MAX_LINE_BYTES // MEGABYTE} MB "
        f"for one question or answer, and {MAX_UNCOMPRESSED_BYTES // MEGABYTE} MB uncompressed. {next_step}"
    )
