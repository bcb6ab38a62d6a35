"""Operations that correct scores: override an outcome, accept an answer or rescore a run."""

import threading
from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, Field

from thinkworth.db import answers, judging, preferences, question_sets, reviews, runs
from thinkworth.db.store import Store
from thinkworth.db.tables import AcceptedAnswer, Answer, AnswerId, Override, Position
from thinkworth.runner.auth.roles import resolve_author
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.formatting import OUTCOME_LABELS, format_count
from thinkworth.runner.llama.client.stream import fix_surrogates
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.preference_pairs import list_preference_pairs
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.service.change_log import record_change
from thinkworth.runner.service.operations import operation, requires_role
from thinkworth.runner.service.questions.sets import QuestionSetService
from thinkworth.runner.service.results.scorer_versions import has_current_scores
from thinkworth.runner.service.review.candidates import (
    BlindedReply,
    DisputedAnswer,
    blind_replies,
    find_consensus,
)
from thinkworth.runner.service.runs.lifecycle import RunService, load_run

MAX_ANSWER_LENGTH = 2000
_PREFERENCE_ERROR = "A preference question has no right or wrong answer. Compare its replies on the Review page."


class OverrideRequest(BaseModel, extra="forbid"):
    answers: list[AnswerId] = Field(min_length=1)
    outcome: Literal["correct", "wrong"] | None  # None removes the override, and restores a judge's grade under it
    expected_outcome: str | None = None  # if set, every answer must currently have this outcome
    who: str = ""  # author name, ignored unless the actor is the operator


class AcceptedAnswerRequest(BaseModel, extra="forbid"):
    question: Position  # position of the question in the run's question set
    answer: str
    who: str = ""


class AcceptedAnswerSummary(BaseModel):
    position: int
    id: str
    question: str
    answer: str
    who: str
    created_at: datetime


class RescoreResult(BaseModel):
    answers: int = 0
    changed: int = 0  # number of changed outcomes, excluding overridden answers
    overridden: int = 0
    scorer_version: int = SCORER_VERSION
    upgraded_runs: list[int] = []  # ids of runs that were fully rescored because they had another scorer version

    @property
    def summary(self) -> str:
        override_note = f" Kept {format_count(self.overridden, 'override')}." if self.overridden else ""
        answers_text, outcomes_text = format_count(self.answers, "answer"), format_count(self.changed, "outcome")
        upgrade_note = f"now has version {self.scorer_version} of the rules."
        upgrades = "".join(f" All of run {run_id} {upgrade_note}" for run_id in self.upgraded_runs)
        return f"Rescored {answers_text}: {outcomes_text} changed.{override_note}{upgrades}"


class ReviewOperations:
    def __init__(self, store: Store, run_service: RunService, sets: QuestionSetService) -> None:
        self._store, self._runs, self._sets = store, run_service, sets
        self._override_lock = threading.Lock()  # makes the check of expected_outcome and the write atomic
        self._scoring_lock = threading.Lock()  # prevents scores from stale expected answers overwriting newer scores

    @operation("GET", "/runs/{run_id}/review")
    def get_queue(self, run_id: int) -> dict[int, int]:
        """Return the number of answers to review for each question position, in shuffled order."""
        return reviews.count_pending_reviews(self._store, load_run(self._store, run_id).id)

    @operation("GET", "/runs/{run_id}/review/{position}")
    def list_unsure_replies(self, run_id: int, position: Position) -> list[BlindedReply]:
        """List the distinct unreviewed replies to the question at `position`."""
        question_answers = answers.list_question_answers(self._store, run_id, position)
        return blind_replies(answer for answer in question_answers if (answer.override or answer.outcome) == "review")

    @operation("GET", "/runs/{run_id}/disputed-keys")
    def list_disputed_answers(self, run_id: int) -> list[DisputedAnswer]:
        """List the questions where all configurations agree on an answer other than the expected one."""
        if (configuration_count := len(self._runs.get_spec(run_id).configurations)) < 2:
            return []
        candidates = reviews.find_unsolved_questions(self._store, run_id, configuration_count)
        records = question_sets.load_records_at(self._store, load_run(self._store, run_id).set_id, list(candidates))
        return [
            DisputedAnswer(position, answer)
            for position, record, context, alternatives in records
            if (answer := find_consensus(record, context, tuple(alternatives or ()), tuple(candidates[position])))
        ]

    @operation("POST", "/runs/{run_id}/overrides")
    def override_outcomes(self, run_id: int, mark: OverrideRequest) -> int:
        """Set or remove overrides, and return the number of answers changed."""
        author = resolve_author(mark.who)
        load_run(self._store, run_id)
        outcomes = reviews.list_scorer_outcomes(self._store, run_id, mark.answers)
        if len(outcomes) < len(set(mark.answers)):
            raise UserError(f"Run {run_id} has no such answer. Check its configuration, question and repeat.")
        if "error" in outcomes:
            raise UserError("An answer with a server error cannot be overridden. Resume the run to retry it.")
        if reviews.has_compared_answer(self._store, run_id, mark.answers):
            raise UserError(_PREFERENCE_ERROR)
        with self._override_lock:
            for answer_id in mark.answers if mark.expected_outcome else ():
                self._require_outcome(reviews.get_answer(self._store, run_id, answer_id), mark.expected_outcome)
            if mark.outcome is None:
                return reviews.remove_overrides(self._store, run_id, mark.answers, author)
            return reviews.add_overrides(self._store, run_id, mark.answers, mark.outcome, author)

    def _require_outcome(self, answer: Answer, expected_outcome: str | None) -> None:
        if (outcome := answer.override or answer.outcome) != expected_outcome:
            author = self._list_answer_overrides(answer)[0].who if answer.override else "another user"
            label = OUTCOME_LABELS[outcome]
            raise ConflictError(f'Nothing was saved: {author} has since changed that answer to "{label}".')

    @operation("POST", "/runs/{run_id}/overrides/keep-key")
    def confirm_expected_answer(self, run_id: int, position: Position, who: str = "") -> int:
        """Confirm a disputed expected answer by overriding the answers that dispute it as wrong."""
        self._reject_preference_questions(load_run(self._store, run_id).id, [position])
        question_answers = answers.list_question_answers(self._store, run_id, position)
        disputing_answers = [answer for answer in question_answers if answer.outcome in ("wrong", "review")]
        answer_ids = list(map(AnswerId.from_answer, disputing_answers))
        return reviews.add_overrides(self._store, run_id, answer_ids, "wrong", resolve_author(who))

    @operation("GET", "/runs/{run_id}/overrides")
    def list_overrides(self, run_id: int) -> list[Override]:
        """List the run's overrides, newest first."""
        return reviews.list_overrides(self._store, load_run(self._store, run_id).id)

    def _list_answer_overrides(self, answer: Answer) -> list[Override]:
        lookup_key = answer.configuration, answer.repeat
        overrides = reviews.list_overrides(self._store, answer.run_id, answer.question)
        return [override for override in overrides if (override.configuration, override.repeat) == lookup_key]

    def _get_question(self, run_id: int, position: int) -> Question:
        for question in self._sets.load_questions(load_run(self._store, run_id).set_id, position, position + 1):
            return question
        raise UserError(f"Run {run_id} has no question at position {position}. Positions start at 0.")

    @operation("POST", "/runs/{run_id}/accepted-answers")
    def accept_answer(self, run_id: int, change: AcceptedAnswerRequest) -> RescoreResult:
        """Add an accepted answer to a question, and rescore that question in every run."""
        from thinkworth.runner.scoring.answer_types import get_answer_error

        author, text = resolve_author(change.who), fix_surrogates(change.answer).strip()
        if len(text) > MAX_ANSWER_LENGTH:
            raise UserError(f"answer must have at most {MAX_ANSWER_LENGTH:,} characters (got {len(text):,}).")
        with self._scoring_lock:
            question = self._get_question(run_id, change.question)
            self._reject_preference_questions(run_id, [change.question])
            if text in question.answers:
                raise UserError(f"{text!r} is already an expected answer. Override the reply's outcome instead.")
            if error := get_answer_error(question.model_copy(update={"answers": (text,)})):
                raise UserError(f"The answer is not valid for this question: {error}. Correct the answer.")
            digest = self._get_editable_digest(run_id, change.question)
            reviews.add_accepted_answer(self._store, AcceptedAnswer(question_digest=digest, answer=text, who=author))
            self._record_answer_change(run_id, change, digest, f'accepted the answer "{text}".')
            return self._rescore_in_all_runs(digest, author)

    @operation("POST", "/runs/{run_id}/accepted-answers/revoke")
    def revoke_answer(self, run_id: int, change: AcceptedAnswerRequest) -> RescoreResult:
        """Remove an accepted answer from a question, and rescore that question in every run."""
        author = resolve_author(change.who)
        with self._scoring_lock:
            self._get_question(run_id, change.question)
            digest = self._get_editable_digest(run_id, change.question)
            if not (record := reviews.delete_accepted_answer(self._store, digest, fix_surrogates(change.answer))):
                raise UserError(f"{change.answer!r} is not an accepted answer. Another user may have revoked it.")
            origin = f"which {record.who} accepted on {record.created_at.astimezone():%d %b %Y}"
            self._record_answer_change(run_id, change, digest, f'revoked the answer "{record.answer}", {origin}.')
            return self._rescore_in_all_runs(digest, author)

    @operation("GET", "/runs/{run_id}/accepted-answers")
    def list_accepted_answers(self, run_id: int) -> list[AcceptedAnswerSummary]:
        """List the answers accepted for the run's questions, in any run."""
        rows = reviews.list_accepted_answers(self._store, load_run(self._store, run_id).set_id)
        return [AcceptedAnswerSummary.model_validate(row) for row in rows]

    @operation("POST", "/runs/{run_id}/rescore")
    def rescore_run(self, run_id: int) -> RescoreResult:
        """Rescore the stored replies with the current scorer and expected answers. Overrides are preserved."""
        if scorer := self._runs.get_spec(run_id).scorer:
            next_step = f"In Python, call thinkworth.load_run({run_id}).rescore(scorer)."
            raise UserError(f'Run {run_id} has the custom scorer "{scorer}", which only Python can call. {next_step}')
        with self._scoring_lock:
            return self._rescore_all_questions(run_id, RescoreResult())

    def _reject_preference_questions(self, run_id: int, positions: Collection[int]) -> None:
        if judging.has_preference_question(self._store, run_id, positions):
            raise UserError(_PREFERENCE_ERROR)

    def _get_editable_digest(self, run_id: int, position: int) -> str:
        """Return the question's digest, or raise UserError while a worker is scoring it with the old answers."""
        digest = reviews.get_question_digest(self._store, load_run(self._store, run_id).set_id, position)
        running_ids = runs.list_running_ids(self._store)
        for active_id, run_position in reviews.find_question_uses(self._store, digest):
            if active_id in running_ids:
                spec = self._runs.get_spec(active_id)
                if len(answers.list_question_answers(self._store, active_id, run_position)) < spec.answers_per_question:
                    raise UserError(f"Run {active_id} is still asking this question. Retry when it is answered.")
        return digest

    def _record_answer_change(self, run_id: int, change: AcceptedAnswerRequest, digest: str, summary: str) -> None:
        """Add `summary` to the history of every run that contains the question, since their verdicts can change."""
        positions = dict(reviews.find_question_uses(self._store, digest)) | {run_id: change.question}
        for affected_run_id, position in positions.items():
            question_id = self._get_question(affected_run_id, position).id
            record_change(self._store, f"run:{affected_run_id}", f"Question {question_id}: {summary}", change.who)

    def _rescore_in_all_runs(self, digest: str, author: str) -> RescoreResult:
        questions_by_run: dict[int, dict[int, Question]] = {}
        for run_id, position in reviews.find_question_uses(self._store, digest):
            questions_by_run.setdefault(run_id, {})[position] = self._get_question(run_id, position)
        result = RescoreResult()
        for run_id, questions in questions_by_run.items():
            if has_current_scores(load_run(self._store, run_id)):
                self._rescore_questions(run_id, questions, result, digest)
            else:  # rescoring one question would leave the run with two scorer versions
                self._rescore_all_questions(run_id, result)
            result.changed += sum(self._clear_judge_overrides(run_id, position, author) for position in questions)
        return result

    def _rescore_all_questions(self, run_id: int, result: RescoreResult) -> RescoreResult:
        if not has_current_scores(load_run(self._store, run_id)):
            result.upgraded_runs.append(run_id)
        questions = self._runs.load_questions(self._runs.get_spec(run_id))
        return self._rescore_questions(run_id, dict(enumerate(questions)), result)

    def _rescore_questions(
        self, run_id: int, questions: Mapping[int, Question], result: RescoreResult, digest: str | None = None
    ) -> RescoreResult:
        from thinkworth.runner.worker.jobs.answer_records import apply_score

        if self._runs.get_spec(run_id).scorer:  # this process lacks the function, so the stored scores remain
            return result
        replies = answers.load_replies(self._store, run_id, digest)
        overridden_ids = reviews.get_active_overrides(self._store, run_id)
        configurations = self._runs.get_spec(run_id).configurations
        for reply in replies:
            old_outcome, is_overridden = reply.outcome, AnswerId.from_answer(reply) in overridden_ids
            apply_score(reply, questions[reply.question], configurations[reply.configuration])
            is_derived = questions[reply.question].type == "preference" and old_outcome == "correct"
            result.changed += reply.outcome != old_outcome and not is_overridden and not is_derived
            result.overridden += is_overridden
        answers.replace_scores(self._store, run_id, replies, SCORER_VERSION)
        preferences.refresh_outcomes(self._store, run_id, list_preference_pairs(self._runs.get_spec(run_id)))
        result.answers += len(replies)
        return result

    def _clear_judge_overrides(self, run_id: int, position: int, author: str) -> int:
        """Remove the judge's `wrong` overrides from replies that a user's accepted answer has made correct."""
        answer_ids = [
            AnswerId.from_answer(answer)
            for answer in answers.list_question_answers(self._store, run_id, position)
            if answer.overridden_by_model and (answer.outcome, answer.override) == ("correct", "wrong")
        ]
        return reviews.add_overrides(self._store, run_id, answer_ids, None, author)


class ReviewService(ReviewOperations):
    list_answer_overrides = requires_role("viewer")(ReviewOperations._list_answer_overrides)
    get_question = requires_role("viewer")(ReviewOperations._get_question)

    @requires_role("viewer")
    def get_overridden_answers(self, run_id: int) -> dict[AnswerId, bool]:
        return reviews.get_active_overrides(self._store, run_id)

    @requires_role("viewer")
    def get_answer(self, run_id: int, answer_id: AnswerId) -> Answer:
        return reviews.get_answer(self._store, run_id, answer_id)

    def rescore_if_outdated(self, run_id: int) -> None:
        """Rescore the run if its scorer version is outdated. Call before adding answers, so that versions never mix."""
        if not has_current_scores(load_run(self._store, run_id)):
            with self._scoring_lock:
                self._rescore_all_questions(run_id, RescoreResult())
