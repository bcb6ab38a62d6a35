"""The scores of a run that has a custom scorer. The service stores the scorer's name and results, never its code."""

import json
from typing import Any, Literal

from pydantic import BaseModel

from thinkworth.db import answers, grading
from thinkworth.db.store import Store
from thinkworth.db.tables import AnswerId, AnswerRecord
from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import Finding
from thinkworth.runner.formatting import format_count
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.service.change_log import record_change
from thinkworth.runner.service.operations import operation
from thinkworth.runner.service.path_redaction import redact_directories
from thinkworth.runner.service.runs.lifecycle import RunService


class ScorableReply(BaseModel):
    answer: AnswerId
    text: str  # excludes the thinking
    tool_calls: tuple[dict[str, Any], ...]


class CustomScore(BaseModel, extra="forbid"):
    answer: AnswerId
    outcome: Literal["correct", "wrong", "review"]
    why: str


class CustomScoreService:
    def __init__(self, store: Store, run_service: RunService) -> None:
        self._store, self._runs = store, run_service

    @operation("GET", "/runs/{run_id}/scorable-replies", "operator")
    def list_scorable_replies(self, run_id: int) -> list[ScorableReply]:
        """List the complete replies of a run that has a custom scorer, without their thinking."""
        from thinkworth.runner.scoring.extraction.thinking import split_thinking

        self._require_scorer(run_id)
        return [
            ScorableReply(
                answer=AnswerId(row["configuration"], row["question"], row["repeat"]),
                text=split_thinking(row["content"], row["starts_in_thinking"]).answer,
                tool_calls=json.loads(row["tool_calls"] or "[]"),
            )
            for row in grading.load_complete_replies(self._store, run_id)
        ]

    @operation("PUT", "/runs/{run_id}/custom-scores", "operator")
    def save_custom_scores(self, run_id: int, scores: list[CustomScore]) -> None:
        """Store a custom scorer's results for `/scorable-replies`, in one transaction. Overrides are preserved."""
        name = self._require_scorer(run_id)
        records = []
        for score in scores:
            # The reason for `review` can be an exception's message, which may contain a path.
            why = redact_directories(score.why) if score.outcome == "review" else score.why
            records.append(AnswerRecord(run_id=run_id, **score.answer._asdict(), outcome=score.outcome, why=why))
        answers.replace_scores(self._store, run_id, records, SCORER_VERSION)
        record_change(self._store, f"run:{run_id}", f'Scored {format_count(len(records), "answer")} with "{name}".')

    def _require_scorer(self, run_id: int) -> str:
        if (name := self._runs.get_spec(run_id).scorer) is None:
            raise UserError(f"Run {run_id} has no custom scorer. Pass scorer to a new run.")
        return name


def build_scorer_finding(store: Store, run_id: int, name: str) -> Finding:
    """Return the note that names the run's custom scorer, and counts the answers that await it."""
    message, fix = f'The custom scorer "{name}" scores these replies, in place of the built-in rules.', ""
    if pending_count := grading.count_pending_answers(store, run_id):
        message += f" It has yet to score {format_count(pending_count, 'answer')}, which stay in review until then."
        fix = f"Unless Python is still waiting for the run, call thinkworth.load_run({run_id}).rescore(scorer) there."
    return Finding(code="custom-scorer", severity="note", message=message, fix=fix)


def require_same_scorer(runs: RunService, before_id: int, after_id: int) -> None:
    """Raise UserError if two runs have different scorers, whose disagreement would appear as a change in accuracy."""
    names = [runs.get_spec(run_id).scorer for run_id in (before_id, after_id)]
    if names[0] != names[1]:
        before, after = (f'the custom scorer "{name}"' if name else "the built-in rules" for name in names)
        raise UserError(
            f"Run {before_id} is scored by {before} and run {after_id} by {after}, so their accuracy cannot be "
            "compared. Choose two runs with the same scorer."
        )
