"""Request and result models of a run comparison."""

from typing import Literal

from pydantic import BaseModel

from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.verdict.models import ConfigurationResult, Verdict

Direction = Literal["better", "worse", "unclear", "invalid"]


class ComparisonRequest(BaseModel, frozen=True, extra="forbid"):
    before: int
    after: int
    pair: tuple[str, str] | None = None  # one configuration name per run; None selects automatic matching


class Change(BaseModel):
    """The change in one category or overall. The verdict's baseline is the earlier run, and its margin is zero."""

    direction: Direction
    verdict: Verdict

    @property
    def label(self) -> str:
        """The display label. Errors or unchecked grades can make a change unclear though its interval excludes 0."""
        if self.verdict.needs_retry:
            return "Retry first"
        by_reason = {"unreviewed": "Review first", "provisional": "Provisional", "no_answers": "No verdict"}
        by_direction = {"better": "Better", "worse": "Worse", "unclear": "No clear change", "invalid": "Fault"}
        return by_reason.get(self.verdict.reason, by_direction[self.direction])


class Difference(BaseModel):
    setting: str
    before: str
    after: str


class ConfigurationMatch(BaseModel):
    """One configuration of each run, measured only on the shared questions."""

    before: ConfigurationResult
    after: ConfigurationResult
    overall: Change
    categories: list[Change]
    fixed: list[tuple[int, int]]  # each question's position in the two runs' sets
    broke: list[tuple[int, int]]
    lost_to_errors: int  # number of questions answered in `before` that have only server errors in `after`
    cautions: list[str]
    differences: list[Difference]
    template_diff: str


class Rescoring(BaseModel):
    """A run that was rescored in memory because its stored scores are from another scorer version."""

    run_id: int
    stored_scorer_version: int | None  # None if the run has no recorded scorer version
    changed: int  # number of changed outcomes, excluding overridden outcomes
    message: str


class RunComparison(BaseModel):
    shared_questions: int
    cautions: list[str]  # limits on the runs' comparability
    matches: list[ConfigurationMatch]
    scorer_version: int = SCORER_VERSION  # the scorer version of all results in `matches`
    rescored: list[Rescoring] = []
