"""Accuracy against thinking budget, and the smallest budget that retains the gain."""

import math
from collections.abc import Mapping

import numpy as np
from scipy.special import stdtrit

from thinkworth.runner.formatting import format_count
from thinkworth.runner.verdict.decision.comparison import create_gain_test
from thinkworth.runner.verdict.decision.pairs import get_budget, list_faults
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.models import BudgetCurve, BudgetPoint, Metrics
from thinkworth.runner.verdict.reporting.phrases import format_retry, format_sentence
from thinkworth.runner.verdict.statistics.answer_matrix import OVERALL, AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import MeanTest
from thinkworth.runner.verdict.statistics.metrics import ALPHA

_TOKEN_STEP = 64


def build_budget_curves(
    matrix: AnswerMatrix, inputs: AnalysisInput, metrics: Mapping[str, Metrics]
) -> list[BudgetCurve]:
    """Build one curve per model and template that has a budget, excluding faulty configurations."""
    points_by_group: dict[tuple[str | None, str | None, str | None, int], list[BudgetPoint]] = {}
    for info in inputs.configurations:
        budget = 0 if info.thinking == "off" else get_budget(info)
        if (budget is not None or info.thinking == "on") and not list_faults(info) and metrics[info.name].answered:
            point = BudgetPoint.model_validate(dict(metrics[info.name]) | {"name": info.name, "budget": budget})
            point.tokens_low, point.tokens_high = _compute_token_interval(matrix, point)
            points_by_group.setdefault((info.model, info.template, info.prompt, info.variant), []).append(point)
    curves = []
    for (model, template, *_), points in points_by_group.items():
        if len(points) > 1 and any(point.budget for point in points):
            points.sort(key=lambda point: (point.budget is None, point.budget, point.thinking != "off"))
            curves.append(BudgetCurve(model=model, template=template, points=points))
            _find_smallest_budget(curves[-1], matrix, inputs)
    return curves


def _find_smallest_budget(curve: BudgetCurve, matrix: AnswerMatrix, inputs: AnalysisInput) -> None:
    margin = inputs.criteria.margin
    if (off_point := curve.points[0]).budget != 0:
        curve.summary = "Run thinking off too, with the same settings, to see what each budget gains."
        return
    candidates = [point for point in curve.points if point.budget != 0]
    review_rates = {point.name: _compute_review_rate(matrix, point.name) for point in curve.points}
    if max(review_rates.values()) > margin:
        curve.summary = (
            "Grade the answers that await review, which could change the smallest budget that keeps the gain."
        )
        return

    def build_test(baseline: BudgetPoint, candidate: BudgetPoint, best_point: BudgetPoint) -> MeanTest:
        """Build a gain test that imputes errors as correct for `best_point` and as wrong otherwise."""
        scores = matrix.impute_errors(correct_for=[best_point.name]).cluster_pair(baseline.name, candidate.name)
        return create_gain_test(scores, ALPHA / len(candidates), inputs.is_sequential)

    def exceeds_margin(point: BudgetPoint, *, best_case: bool) -> bool:
        return bool(build_test(off_point, point, point if best_case else off_point).scores.mean[OVERALL] > margin)

    def retains_gain(point: BudgetPoint, *, best_case: bool) -> bool:
        return exceeds_margin(point, best_case=best_case) and not any(
            build_test(point, alternative, point if best_case else alternative).scores.mean[OVERALL] > margin
            for alternative in candidates
            if alternative is not point
        )

    point = next((point for point in candidates if point.budget and retains_gain(point, best_case=True)), None)
    if point is None and any(exceeds_margin(mode, best_case=False) for mode in candidates):
        curve.summary = "So far, no budget tried keeps the gain of unlimited thinking; try a larger one."
        return
    if point is None and not any(exceeds_margin(mode, best_case=True) for mode in candidates):
        curve.summary = "No budget tried shows a gain worth paying for so far."
        return
    if point is None or point.budget is None or not retains_gain(point, best_case=False):
        retry = format_retry(matrix.count_errors([point.name for point in curve.points]))
        curve.summary = format_sentence(f"{retry}, which could change the smallest budget that keeps the gain")
        return
    curve.smallest_budget, curve.configuration = point.budget, point.name
    curve.cap_needed = _compute_token_limit(matrix, point.name, point.budget)
    # The other side's unreviewed answers could all be correct.
    min_gain = margin + review_rates[off_point.name]
    curve.settled = bool(build_test(off_point, point, off_point).is_above(min_gain)[OVERALL]) and all(
        build_test(point, larger_point, larger_point).is_below(margin - review_rates[larger_point.name])[OVERALL]
        for larger_point in candidates[candidates.index(point) + 1 :]
    )
    curve.settled &= not matrix.is_provisional
    curve.summary = (
        f"The smallest budget that {'keeps' if curve.settled else 'seems to keep'} the gain is "
        + format_count(point.budget, "token")
        + (f", which needs a token cap of {curve.cap_needed:,}." if curve.cap_needed else ".")
        + (
            ""
            if curve.settled
            else f" More {'labels' if matrix.is_provisional else 'questions'} are needed to be sure."
        )
    )


def _compute_review_rate(matrix: AnswerMatrix, name: str) -> float:
    return float(matrix.has_outcome(rows := matrix.rows[name], "review").sum() / max(len(rows), 1))


def _compute_token_interval(matrix: AnswerMatrix, point: BudgetPoint) -> tuple[float | None, float | None]:
    """Return Student's 95% interval of the point's mean token count, with a standard error clustered by passage."""
    rows = matrix.rows[point.name]
    rows = rows[np.isfinite(matrix.costs["completion_tokens"][rows]) & ~matrix.has_outcome(rows, "error")]
    lengths, passages = matrix.costs["completion_tokens"][rows], matrix.passage[matrix.question[rows]]
    if point.completion_tokens is None or (passage_count := len(np.unique(passages))) < 2:
        return None, None
    square_sum = np.sum(np.bincount(passages, lengths - lengths.mean()) ** 2)
    standard_error = math.sqrt(square_sum * passage_count / (passage_count - 1)) / len(lengths)
    half_width = float(stdtrit(passage_count - 1, 1 - ALPHA / 2)) * standard_error
    return max(point.completion_tokens - half_width, 0), point.completion_tokens + half_width


def _compute_token_limit(matrix: AnswerMatrix, name: str, budget_tokens: int) -> int | None:
    """Return a max_tokens value that fits `budget_tokens` plus the 99th percentile of completed answers."""
    rows = matrix.rows[name]
    rows = rows[~matrix.has_outcome(rows, "cut_off") & ~matrix.has_outcome(rows, "error")]
    lengths = np.fmax(matrix.costs["completion_tokens"][rows], budget_tokens + matrix.costs["answer_tokens"][rows])
    if not len(lengths := lengths[np.isfinite(lengths)]):
        return None
    return (math.floor(max(np.quantile(lengths, 0.99, method="higher"), budget_tokens) / _TOKEN_STEP) + 1) * _TOKEN_STEP
