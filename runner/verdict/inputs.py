"""Inputs of the analysis: scored answers and decision criteria."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, Field

from thinkworth.runner.findings import Finding
from thinkworth.runner.validation import translate_validation_errors
from thinkworth.runner.verdict.load import LoadResult

if TYPE_CHECKING:
    import pandas as pd

LatencyBasis = Literal["measured", "estimated", "imported"]  # "imported" is from a file, at an unknown load

DEFAULT_MAX_EXPECTED_LOSS = 0.0025
GRADE_FLAGS = ("is_labelled", "is_preference", "is_comparable")  # the boolean columns that describe grading


class Criteria(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    margin: float = Field(default=0.05, ge=0, lt=1, description="The minimum accuracy gain that justifies a switch.")
    longest_wait_s: float | None = Field(default=None, gt=0, description="The limit on p95 latency.")
    accuracy_floor: float | None = Field(default=None, gt=0, le=1, description="Recommend nothing less accurate.")
    cap_is_limit: bool = Field(default=False, description="The token cap is a real limit: a cut-off reply is wrong.")
    hourly_price: float | None = Field(default=None, ge=0, description="What an hour of the machine costs.")

    def with_updates(self, updates: Mapping[str, object]) -> Criteria:
        with translate_validation_errors("the options (a fraction such as 5% is written 0.05)"):
            return Criteria.model_validate({**self.model_dump(), **updates})


class ConfigurationInfo(BaseModel, frozen=True):
    """The configuration fields that the analysis uses. Imported replies have only a name."""

    name: str
    model: str | None = None
    template: str | None = None  # "model" selects the model's built-in template
    thinking: str | None = None  # "off", "on", a budget in digits, or an effort level
    prompt: str | None = None  # name of the prompt variant; None for the default prompt
    variant: int = 0  # equal for configurations whose remaining settings, such as the system prompt, are equal
    stage: int = 0  # the addition of budgets that created it; 0 for the run's original configurations
    max_tokens: int | None = None
    wait_basis: LatencyBasis | None = None
    findings: tuple[Finding, ...] = ()
    load: LoadResult | None = None


@dataclass(frozen=True)
class AnalysisInput:
    """A run's scored answers and analysis options. `answers` has one row per answer and no reply text.

    Required columns: configuration (name), question (int), repeat, category, passage (int, shared by the questions on
    one context, numbered in the planned random order), block (int, in planned order), outcome, and answer_hash (a short
    hash of the extracted answer).

    Float columns, NaN where unknown: prompt_tokens, thinking_tokens, answer_tokens, completion_tokens, wait_ms and
    first_answer_wait_ms (single-user latencies), and machine_ms (the answer's share of server time).

    A run with a judge or with preference questions also has answer_chars and the columns of `db.grading.load_grades`.
    """

    configurations: list[ConfigurationInfo]
    answers: pd.DataFrame
    criteria: Criteria = field(default_factory=Criteria)
    baseline: str | None = None  # name of the configuration to compare all others with; None pairs them by setting
    # The planned answer count per configuration in each block. None for a finished run.
    block_sizes: list[int] | None = None
    is_sequential: bool = False  # the run is active, stopped early or extended, and needs the anytime-valid test
    categories: list[str] | None = None  # sorted names, including unanswered categories, which also consume alpha
    # The number of blocks before a category first stopped early. Only these blocks have the set's category proportions.
    balanced_blocks: int | None = None
    category_sizes: list[int] | None = None  # planned question counts, which weight the categories after such a stop
    preferences: pd.DataFrame | None = None  # the result of `db.grading.load_preferences`
    judges: tuple[str, ...] = ()  # names of the models that graded answers
    seed: int = 0  # determines the order of the sample that reviewers label
    users: int | None = None  # the number of concurrent users at which the latency limit applies
    max_expected_loss: float = DEFAULT_MAX_EXPECTED_LOSS  # the expected loss up to which a choice is safe
    covers_reviews: bool = True  # if False, a gain's interval assumes that no unreviewed answer is correct
    is_judging: bool = False  # the run is active, and its judge will grade the unreviewed answers
