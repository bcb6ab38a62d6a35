"""Operations that serve questions to reviewers, and store and undo their labels."""

import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import BaseModel, model_validator

from thinkworth.db import answers, preferences, reviews
from thinkworth.db.preferences import ComparisonId
from thinkworth.db.reviews import StoredLabel
from thinkworth.db.store import Store
from thinkworth.db.tables import AnswerId, Position, Preference, get_utc_now
from thinkworth.runner.auth.roles import get_current_actor, resolve_author
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.formatting import OUTCOME_LABELS
from thinkworth.runner.runs.preference_pairs import list_preference_pairs
from thinkworth.runner.service.change_log import record_change
from thinkworth.runner.service.operations import operation, requires_role
from thinkworth.runner.service.questions.sets import QuestionSetService
from thinkworth.runner.service.review.label_tasks import BlindedQuestion, LabelTask
from thinkworth.runner.service.review.reservations import Reservations
from thinkworth.runner.service.review.sample import (
    LabelSource,
    ServingOrder,
    get_answer_ids,
    load_pending_labels,
    load_serving_order,
)
from thinkworth.runner.service.runs.lifecycle import RunService, load_run

MAX_CACHED_ORDERS = 16

Label = Literal["correct", "wrong", "A", "B", "tie"]


class LabelRequest(BaseModel, extra="forbid"):
    question: Position
    replies: list[str]  # one reply id for "correct" or "wrong"; otherwise the ids of A and B
    label: Label
    who: str = ""  # author name, ignored unless the actor is the operator

    @model_validator(mode="after")
    def _check_reply_count(self) -> Self:
        if len(self.replies) != (expected_count := 1 if self.label in ("correct", "wrong") else 2):
            raise ValueError(f"replies must have length {expected_count} for {self.label!r} (got {len(self.replies)})")
        return self


class LabelProgress(BaseModel):
    pending_questions: int
    pending_answers: int
    sample_size: int | None  # questions that can be sampled, excluding optional ones; None for the queue
    counted: int | None  # length of the sample's labelled prefix, which is all that the verdict uses


@dataclass
class _CachedOrder:
    revision: tuple[int, int]
    order: ServingOrder


class LabelOperations:
    def __init__(self, store: Store, run_service: RunService, sets: QuestionSetService) -> None:
        self._store, self._runs, self._sets = store, run_service, sets
        self._lock = threading.RLock()  # guards both dicts, and makes a label's check and its write atomic
        self._orders: dict[tuple[int, LabelSource], _CachedOrder] = {}
        self._reservations: dict[tuple[int, LabelSource], Reservations] = defaultdict(Reservations)

    @operation("GET", "/runs/{run_id}/labels/{source}")
    def get_label_progress(self, run_id: int, source: LabelSource) -> LabelProgress:
        """Count what is left of the `sample` of a judge's grades, or of the `queue` of ungraded answers."""
        with self._lock:
            order = self._get_order(run_id, source)
            counts = list(order.pending_counts.values())[: order.required_count]
        prefix_length = next((index for index, count in enumerate(counts) if count), len(counts))
        return LabelProgress(
            pending_questions=len(counts) - counts.count(0),
            pending_answers=sum(counts),
            sample_size=len(counts) if source == "sample" else None,
            counted=prefix_length if source == "sample" else None,
        )

    @operation("POST", "/runs/{run_id}/labels/{source}/next", "viewer")
    def serve_task(
        self, run_id: int, source: LabelSource, question: Position | None = None, who: str = ""
    ) -> LabelTask | None:
        """Return the next question to label, or null, and reserve it if the actor is an editor.

        In the queue, `question` selects a position or, if that is labelled, the next one.
        """
        if source == "sample" and question is not None:
            raise UserError("The sample is served in a fixed random order. Omit question.")
        author = resolve_author(who)
        with self._lock:
            pending_counts = self._get_order(run_id, source).pending_counts
            reservations = self._reservations[run_id, source]
            if (position := reservations.select_position(author, pending_counts, question)) is None:
                return None
            if get_current_actor().has_role("editor"):
                reservations.reserve_question(author, position)
            return self._load_question(run_id, source, position).build_task()

    @operation("POST", "/runs/{run_id}/labels/{source}")
    def save_label(self, run_id: int, source: LabelSource, request: LabelRequest) -> None:
        """Label a served reply or pair. The label applies to every unlabelled answer with the same text."""
        author, position = resolve_author(request.who), request.question
        with self._update_order(run_id, source, position):
            question = self._load_question(run_id, source, position)
            if unknown_ids := set(request.replies) - set(question.reply_ids.values()):
                raise UserError(f"Question {position} has no reply {min(unknown_ids)[:20]!r}. Request the task again.")
            if request.label in ("correct", "wrong"):
                if not (answer_ids := question.pending_answers.get(request.replies[0])):
                    raise self._build_conflict_error(run_id, question, request.replies[0])
                reviews.add_overrides(self._store, run_id, answer_ids, request.label, author)
            else:
                rows = _build_preferences(run_id, question, request, author)
                preferences.save_preferences(self._store, run_id, rows, self._list_pairs(run_id))

    @operation("POST", "/runs/{run_id}/labels/{source}/undo")
    def undo_label(self, run_id: int, source: LabelSource, who: str = "") -> int:
        """Remove the author's latest label, restore any judge's grade, and return the question's position."""
        author = resolve_author(who)
        with self._lock:
            overrides, rows = self._find_latest_label(load_run(self._store, run_id).id, source, author)
            if not overrides and not rows:
                raise ConflictError(f"Nothing was undone: {author} has no label left in the {source} of run {run_id}.")
            position = overrides[0].question if overrides else rows[0].question
            with self._update_order(run_id, source, position):
                if overrides:
                    answer_ids = [AnswerId(label.configuration, label.question, label.repeat) for label in overrides]
                    reviews.remove_overrides(self._store, run_id, answer_ids, author)
                else:
                    comparison_ids = list(map(ComparisonId.from_preference, rows))
                    preferences.delete_user_preferences(self._store, run_id, comparison_ids, self._list_pairs(run_id))
            self._reservations[run_id, source].reserve_question(author, position)
        return position

    @operation("GET", "/runs/{run_id}/preferences")
    def list_preferences(self, run_id: int, question: Position | None = None) -> list[Preference]:
        """List the judge's and users' comparisons, optionally only those for the position `question`."""
        return preferences.list_preferences(self._store, load_run(self._store, run_id).id, question)

    @operation("DELETE", "/runs/{run_id}/preferences/by-model")
    def delete_judge_preferences(self, run_id: int) -> None:
        """Delete the judge's comparisons, so that another judge or users can make them. Users' comparisons remain."""
        preferences.delete_judge_preferences(self._store, run_id, self._list_pairs(run_id))
        record_change(self._store, f"run:{run_id}", "Undid the judge's comparisons.")

    def _list_pairs(self, run_id: int) -> list[tuple[int, int]]:
        return list_preference_pairs(self._runs.get_spec(run_id))

    def _get_order(self, run_id: int, source: LabelSource) -> ServingOrder:
        revision, entry = self._store.get_revision(run_id), self._orders.get((run_id, source))
        if entry is None or entry.revision != revision:
            entry = _CachedOrder(revision, load_serving_order(self._store, run_id, self._runs.get_spec(run_id), source))
            if len(self._orders) >= MAX_CACHED_ORDERS:
                self._orders.clear()
            self._orders[run_id, source] = entry
        return entry.order

    @contextmanager
    def _update_order(self, run_id: int, source: LabelSource, position: int) -> Iterator[None]:
        """Wrap one write to the question at `position`, and patch the cached orders, so that a label is O(1) queries.

        If any other write has intervened, the orders stay stale and are reloaded.
        """
        with self._lock:
            old_revision = self._store.get_revision(run_id)
            yield
            new_revision = old_revision[0], old_revision[1] + 1
            for (order_run_id, order_source), entry in self._orders.items():
                if order_run_id != run_id or entry.revision != old_revision:
                    continue
                if order_source == source:
                    if position not in entry.order.pending_counts:
                        continue
                    pending = load_pending_labels(self._store, run_id, self._runs.get_spec(run_id), source, position)
                    entry.order.pending_counts[position] = pending.count_answers()[position]
                entry.revision = new_revision

    def _load_question(self, run_id: int, source: LabelSource, position: int) -> BlindedQuestion:
        spec = self._runs.get_spec(run_id)
        pending = load_pending_labels(self._store, run_id, spec, source, position)
        if not (question_answers := answers.list_question_answers(self._store, run_id, position)):
            raise UserError(f"Run {run_id} has no answer to the question at position {position}.")
        (question,) = self._sets.load_questions(spec.set_id, position, position + 1)
        return BlindedQuestion(position, question, question_answers, pending)

    def _find_latest_label(
        self, run_id: int, source: LabelSource, author: str
    ) -> tuple[list[StoredLabel], list[Preference]]:
        """Return the overrides or the preferences of the author's latest label. The other list is empty."""
        overrides = reviews.list_latest_labels(self._store, run_id, author, is_judged=source == "sample")
        rows = preferences.list_latest_preferences(self._store, run_id, author, is_judged=source == "sample")
        if overrides and rows:
            return (overrides, []) if overrides[0].created_at > rows[0].created_at else ([], rows)
        return overrides, rows

    def _build_conflict_error(self, run_id: int, question: BlindedQuestion, reply_id: str) -> ConflictError:
        """Name the user who changed the reply's outcome. A judge's grade is not revealed."""
        answer = question.list_answers(reply_id)[0]
        for override in reviews.list_overrides(self._store, run_id, answer.question):
            if (override.configuration, override.repeat) == (answer.configuration, answer.repeat):
                if override.outcome and not override.by_model:
                    change = f'changed that answer to "{OUTCOME_LABELS[override.outcome]}"'
                    return ConflictError(f"Nothing was saved: {override.who} has since {change}.")
                break
        return ConflictError("Nothing was saved: that reply does not await this label. It may have been graded since.")


class LabelService(LabelOperations):
    @requires_role("viewer")
    def can_undo(self, run_id: int, source: LabelSource) -> bool:
        return any(self._find_latest_label(run_id, source, resolve_author()))

    @requires_role("viewer")
    def list_queued_positions(self, run_id: int) -> list[int]:
        """Return the positions of the questions with ungraded answers, in serving order."""
        with self._lock:
            return [position for position, count in self._get_order(run_id, "queue").pending_counts.items() if count]

    @requires_role("viewer")
    def count_judge_preferences(self, run_id: int) -> int:
        return preferences.count_judge_preferences(self._store, run_id)

    @requires_role("viewer")
    def count_overrides(self, run_id: int) -> int:
        return reviews.count_active_overrides(self._store, run_id)


def _build_preferences(run_id: int, question: BlindedQuestion, request: LabelRequest, author: str) -> list[Preference]:
    """Convert a label of replies A and B to one row for each pending comparison of those replies."""
    if not (comparisons := question.pending_pairs.get(tuple(sorted(request.replies)))):
        raise ConflictError("Nothing was saved: that pair does not await a label. It may have been compared since.")
    rows, now = [], get_utc_now()  # one timestamp identifies the label's rows for undo
    for comparison in comparisons:
        first_id, second_id = (question.reply_ids[answer_id] for answer_id in get_answer_ids(comparison))
        if request.label == "tie" or first_id == second_id:
            winner = "tie"
        else:
            winner = "first" if first_id == request.replies["AB".index(request.label)] else "second"
        rows.append(
            Preference(run_id=run_id, **comparison._asdict(), by_model=False, winner=winner, who=author, created_at=now)
        )
    return rows
