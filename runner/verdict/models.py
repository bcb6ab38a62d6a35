"""Analysis results. Accuracies and gains are fractions; unknown values are None."""

import math
from typing import Literal

from pydantic import BaseModel

from thinkworth.runner.findings import Finding, filter_faults
from thinkworth.runner.formatting import format_duration
from thinkworth.runner.verdict.inputs import LatencyBasis
from thinkworth.runner.verdict.load import LoadResult

ALL = "all"

Decision = Literal["switch", "stay", "undecided", "invalid"]
Lean = Literal["switch", "stay"]
Level = Literal["proven", "safe", "too_early"]
LEVEL_LABELS: dict[Level, str] = {"proven": "Proven", "safe": "Safe to act on", "too_early": "Too early"}
BlockerKind = Literal["grade", "label", "retry", "check"]
Reason = Literal[
    "gain_above_margin",  # switch
    "reaches_floor",  # switch: the baseline is below `accuracy_floor` and the candidate above it
    "baseline_too_slow",  # switch
    "gain_below_margin",  # stay
    "below_floor",  # stay
    "too_slow",  # stay
    "too_few_questions",  # undecided
    "floor_unsure",  # undecided
    "wait_unsure",  # undecided
    "unreviewed",  # undecided
    "provisional",  # undecided: too few of the judge's grades have been checked
    "cut_off",  # undecided
    "errors",  # undecided: the answers of failed requests could change the decision or the lean
    "no_answers",  # undecided
    "fault",  # invalid
]


class Record(BaseModel, allow_inf_nan=False):
    """Base model that rejects NaN and infinity, which JSON cannot represent."""


class Metrics(Record):
    answered: int = 0  # answer count, excluding failed requests
    accuracy: float | None = None
    low: float | None = None  # the interval covers errors being all wrong and all correct
    high: float | None = None
    accuracy_if_reviews_right: float | None = None
    accuracy_if_errors_wrong: float | None = None
    accuracy_if_errors_right: float | None = None
    outcomes: dict[str, int] = {}
    wait_median_s: float | None = None  # latencies are single-user
    wait_p95_s: float | None = None
    first_answer_median_s: float | None = None
    wait_basis: LatencyBasis | None = None
    prompt_tokens: float | None = None  # token counts are means per answer
    thinking_tokens: float | None = None
    answer_tokens: float | None = None
    completion_tokens: float | None = None
    tokens_per_correct: float | None = None
    machine_hours_per_1000: float | None = None
    money_per_1000: float | None = None
    on_frontier: bool = False  # no fault-free configuration dominates it in latency and accuracy
    on_token_frontier: bool = False
    load: LoadResult | None = None  # for all categories together; None until a run with `users` has measured it

    @property
    def limited_p95_s(self) -> float | None:
        """The p95 latency to which the limit applies: at the run's load if measured, else for one user."""
        if self.load is None:
            return self.wait_p95_s
        return math.inf if self.load.wait_p95_s is None else self.load.wait_p95_s  # None means failed requests

    @property
    def is_p95_estimated(self) -> bool:
        return (self.load.basis if self.load else self.wait_basis) == "estimated"

    @property
    def error_count(self) -> int:
        return self.outcomes.get("error", 0)


class ConfigurationResult(Metrics):
    name: str
    short_name: str = ""  # the settings that distinguish it from the run's other configurations
    model: str | None = None
    template: str | None = None
    thinking: str | None = None
    findings: list[Finding] = []
    categories: dict[str, Metrics] = {}  # keyed by category name

    @property
    def is_faulty(self) -> bool:
        return bool(filter_faults(self.findings))

    @property
    def label(self) -> str:
        """The display name in tables and plots."""
        return (self.short_name or self.name) + (" (fault)" if self.is_faulty else "")


class GainEstimate(Record):
    gain: float
    low: float
    high: float


class Verdict(Record):
    category: str  # "all", or a category's name; a category named "all" is labelled "all (category)"
    question_category: str | None  # the unmodified category name, for filtering; None for all questions
    baseline: str
    candidate: str
    gain: float | None  # accuracy difference on the paired questions
    low: float | None  # the interval also covers `worst_case` and `best_case`
    high: float | None
    decision: Decision
    reason: Reason
    choice: str | None = None  # name of the configuration to use; None if both have a fault
    probability: float | None = None  # posterior probability that `choice` is on the better side of the margin
    expected_loss: float | None = None  # accuracy that `choice` forgoes on average; None if `probability` is None
    level: Level = "too_early"
    provisional: bool = False  # the verdict depends on a judge's grades, and too few of them have been checked
    judge_gain: float | None = None  # the gain before correction; None if no judge graded the pair
    labels: int = 0  # questions of the random sample that reviewers have labelled
    more_labels: int | None = None  # None if further labels would not help
    ungraded: int = 0  # answers that await review, summed over both configurations
    lean: Lean | None = None  # the side of `choice`; None if decided, or if errors or reviews could reverse it
    use_meanwhile: str | None = None  # equal to `choice`; None unless `decision` is "undecided"
    more_questions: int | None = None  # None if a larger sample cannot decide, or the estimate exceeds _MAX_QUESTIONS
    cap_to_try: int | None = None
    wait_ratio: float | None = None  # the candidate's median latency divided by the baseline's
    token_ratio: float | None = None
    questions: int = 0  # number of questions that both configurations answered
    baseline_accuracy: float | None = None  # accuracy on the paired questions
    candidate_accuracy: float | None = None
    passages: int = 0
    fixed: int = 0
    broke: int = 0
    errors: int = 0  # failed request count, summed over both configurations
    worst_case: GainEstimate | None = None  # imputes candidate errors as wrong and baseline errors as correct
    best_case: GainEstimate | None = None  # the opposite imputation; both cases are None if `errors` is 0
    headline: str = ""
    explanation: str = ""

    @property
    def needs_retry(self) -> bool:
        """Whether failed requests are what prevents a decision."""
        return self.reason in ("errors", "no_answers") and self.errors > 0

    @property
    def badge(self) -> str:
        """The level's label or, if another step must come first, that step."""
        if self.needs_retry or self.decision == "invalid":
            return "Retry first" if self.needs_retry else "Invalid"
        if self.reason == "unreviewed":
            return "Grade first"
        return "Provisional" if self.provisional else LEVEL_LABELS[self.level]


class BudgetPoint(Record):
    name: str
    budget: int | None  # 0 is thinking off, None is thinking without a limit
    thinking: str | None = None  # the mode, which tells off from a budget of 0
    accuracy: float | None
    low: float | None
    high: float | None
    wait_median_s: float | None
    completion_tokens: float | None
    tokens_low: float | None = None  # the 95% interval of `completion_tokens`
    tokens_high: float | None = None

    @property
    def label(self) -> str:
        return "no limit" if self.budget is None else "off" if self.thinking == "off" else f"{self.budget:,}"


class BudgetCurve(Record):
    model: str | None
    template: str | None
    points: list[BudgetPoint]  # sorted by ascending `budget`
    smallest_budget: int | None = None  # minimum thinking budget, in tokens, that retains the gain
    configuration: str | None = None  # name of the configuration that uses `smallest_budget`
    cap_needed: int | None = None
    settled: bool = False  # whether `smallest_budget` is statistically significant
    summary: str = ""


class BudgetRecovery(Record):
    """One budget's outcomes for the questions and repeats on which unlimited thinking gave no answer."""

    name: str
    budget: int
    asked: int  # excludes failed and missing requests
    answered: int
    correct: int
    ungraded: int
    broke: int  # the other replies that are correct without a limit, and not with this budget


class Recovery(Record):
    """The replies of an "on" configuration that have thinking and no answer."""

    configuration: str
    replies: int
    unanswered: int
    cut_off: int  # the remaining unanswered replies stopped inside their thinking
    budgets: list[BudgetRecovery] = []
    suggested_budget: int | None = None  # None if the configuration has a budget, or if no budget fits
    recoverable: int = 0  # unanswered replies whose thinking exceeds `suggested_budget`
    also_shortened: int = 0  # answered replies whose thinking exceeds it
    summary: str = ""


class Policy(Metrics):
    """A policy that enables thinking only for some categories, with cross-validated metrics."""

    name: str
    baseline: str
    candidate: str
    think_for: list[str]
    gain: float  # accuracy gain over `baseline`, with worst-case imputation of errors
    summary: str


class Forecast(Record):
    """The expected result of asking more questions."""

    questions: int
    expected_loss: float
    seconds: float | None  # machine time, for all configurations
    needs_judging: bool = False  # `seconds` excludes the judge's time

    @property
    def duration_text(self) -> str:
        return format_duration(self.seconds) + (" plus judging" if self.needs_judging else "")


class LimitCheck(Record):
    label: str  # such as "p95 wait at most 10 s with 20 users"
    value: str  # the recommended configuration's figure
    passed: bool | None  # None if the figure has not been measured


class Recommendation(Record):
    """The choice among all of a run's configurations."""

    choice: str | None  # equal to `RunAnalysis.recommended`
    action: str  # one sentence, such as "Turn thinking on."
    probability: float | None  # probability that `choice` is worth its cost and no other is better by the margin
    expected_loss: float | None
    level: Level
    effect: str  # such as "Accuracy 57% → 70%, wait 7 s → 36 s."
    risk: str  # such as "88% likely to be worth it; expected loss 0.3 points."
    blocker: str = ""  # the step that must precede any decision, such as grading answers or retrying requests
    blocker_kind: BlockerKind | None = None
    exclusions: list[str] = []  # one sentence for each configuration that a limit rules out
    limits: list[LimitCheck] = []
    forecasts: list[Forecast] = []

    @property
    def heading(self) -> str:
        return f"{self.action[:-1]} for now." if self.choice and self.level == "too_early" else self.action


class JudgeSummary(Record):
    """The part that a judge model had in a run's outcomes."""

    judges: list[str]
    graded: int  # answers that a judge graded
    is_self_judged: bool  # a judge is also one of the run's models
    labels: int  # questions of the random sample that reviewers have labelled
    more_labels: int | None  # None if further labels would not help
    agreement: float | None  # fraction of the sample's grades on which the judge and the reviewers agree
    length_bias: float | None  # the longer reply's advantage under the judge's grades, minus that under the labels
    longer_preferred: float | None  # of the pairs that the judge graded differently, the fraction won by the longer
    summary: str  # sentences that report all of the above


class RunAnalysis(Record):
    headline: str
    next_steps: str
    recommended: str | None
    recommendation: Recommendation | None = None  # None if the run has no answers or only one configuration
    judging: JudgeSummary | None = None  # None if no model graded an answer
    leading: Verdict | None  # the overall verdict that the headline reports
    configurations: list[ConfigurationResult]
    verdicts: list[Verdict]
    budget_curves: list[BudgetCurve]
    recoveries: list[Recovery] = []
    policies: list[Policy]
    categories: list[str]
    score_label: str = "Accuracy"  # what `accuracy` measures, which differs for preference questions
    method: str


class Changes(Record):
    """Question numbers that the candidate answers better, and worse, than the baseline."""

    fixed: list[int]
    broke: list[int]
