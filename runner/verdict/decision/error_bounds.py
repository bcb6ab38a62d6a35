"""Worst-case and best-case bounds for failed requests.

Errors are not missing at random: hard questions and long replies fail most. Every result is therefore computed again
with the errors imputed at both extremes (Manski bounds), and is reported only if it is valid under both.
"""

from typing import NamedTuple

from thinkworth.runner.verdict.decision.comparison import Comparison
from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.inputs import AnalysisInput, LatencyBasis
from thinkworth.runner.verdict.models import GainEstimate, Lean, Metrics, Verdict
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import Floats, Ints
from thinkworth.runner.verdict.statistics.metrics import compute_metrics


class BoundedMetrics(NamedTuple):
    """One group's metrics with errors excluded, imputed as wrong and slow, and imputed as correct and fast."""

    observed: Metrics
    worst_case: Metrics
    best_case: Metrics


def compute_bounded_metrics(
    matrix: AnswerMatrix, rows: Ints, inputs: AnalysisInput, basis: LatencyBasis | None
) -> list[BoundedMetrics]:
    """Compute per-group metrics of `rows`, widening the accuracy interval to cover both extremes."""
    observed_metrics = list(compute_metrics(matrix, rows, inputs, basis))
    if not matrix.has_outcome(rows, "error").any():
        return [BoundedMetrics(metrics, metrics, metrics) for metrics in observed_metrics]
    extremes = (compute_metrics(case, rows, inputs, basis) for case in (matrix.worst_case, matrix.best_case))
    groups = [BoundedMetrics(*cases) for cases in zip(observed_metrics, *extremes, strict=True)]
    for bounds in groups:
        _widen_interval(bounds.observed, bounds.worst_case, bounds.best_case)
    return groups


class BoundedComparison:
    """A `Comparison` whose verdicts are valid under any imputation of the failed requests."""

    def __init__(self, pair: Pair, matrix: AnswerMatrix, inputs: AnalysisInput, alpha: Floats) -> None:
        self._observed = self._worst_case = self._best_case = Comparison(pair, matrix, inputs, alpha)
        if matrix.count_errors(pair.names):
            self._worst_case, self._best_case = (
                Comparison(pair, matrix.impute_errors(correct_for=[name]), inputs, alpha) for name in pair.names
            )

    def compute_verdict(self, group_index: int, baseline: BoundedMetrics, candidate: BoundedMetrics) -> Verdict:
        verdict = self._observed.compute_verdict(group_index, baseline.observed, candidate.observed)
        verdict.errors = baseline.observed.error_count + candidate.observed.error_count
        if not verdict.errors:
            return verdict
        worst_case = self._worst_case.compute_verdict(group_index, baseline.best_case, candidate.worst_case)
        best_case = self._best_case.compute_verdict(group_index, baseline.worst_case, candidate.best_case)
        if worst_case.gain is None:  # the errors are on questions that the other configuration never received
            return verdict
        verdict.worst_case = GainEstimate.model_validate(worst_case, from_attributes=True)
        verdict.best_case = GainEstimate.model_validate(best_case, from_attributes=True)
        _widen_interval(verdict, worst_case, best_case)
        if verdict.reason not in ("fault", "no_answers"):
            _reconcile_decision(verdict, worst_case, best_case)
        return verdict


def _widen_interval[T: (Metrics, Verdict)](estimate: T, worst_case: T, best_case: T) -> None:
    if estimate.low is not None and worst_case.low is not None:
        estimate.low = min(estimate.low, worst_case.low)
    if estimate.high is not None and best_case.high is not None:
        estimate.high = max(estimate.high, best_case.high)


def _reconcile_decision(verdict: Verdict, worst_case: Verdict, best_case: Verdict) -> None:
    """Reduce the decision, lean and advice in `verdict` to values consistent with `worst_case` and `best_case`."""
    cases = (verdict, worst_case, best_case)
    directions = {case.lean or case.decision for case in cases}
    lean: Lean | None = None if len(directions) > 1 else "switch" if "switch" in directions else "stay"
    adverse_case = worst_case if lean == "switch" else best_case
    needs_grades = verdict.reason == "unreviewed" and verdict.ungraded > verdict.errors  # the larger cause is reported
    if not needs_grades and (lean is None or len({case.decision for case in cases}) > 1):
        verdict.decision, verdict.reason = "undecided", "errors"
    if verdict.decision == "undecided":
        verdict.lean = lean
        # New questions fail at the same rate, so the sample size estimate comes from the adverse case.
        verdict.more_questions = adverse_case.more_questions if lean and not needs_grades else None
    elif verdict.reason in ("gain_above_margin", "gain_below_margin"):
        verdict.reason = adverse_case.reason  # the widened interval may contain the margin while the floor decides
