"""Overall figures for a run whose categories stopped at different points.

Each category's figure, over all its answers, is weighted by its planned share of the questions.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.models import Metrics, Verdict
from thinkworth.runner.verdict.statistics.answer_matrix import OVERALL, TOKEN_COSTS, AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import Floats, Ints, safe_divide

_ACCURACIES = ("accuracy", "accuracy_if_reviews_right", "accuracy_if_errors_wrong", "accuracy_if_errors_right")
_MEANS = (*_ACCURACIES, *TOKEN_COSTS, "machine_hours_per_1000", "money_per_1000")
_QUANTILES = {
    "wait_median_s": ("wait_ms", 0.5),
    "wait_p95_s": ("wait_ms", 0.95),
    "first_answer_median_s": ("first_answer_wait_ms", 0.5),
}


class RunMatrices(NamedTuple):
    categories: AnswerMatrix  # all answers, with the judge corrected within each category
    overall: AnswerMatrix  # the blocks before the first stop, with the judge corrected over all categories
    category_sizes: Floats | None  # planned question counts; None unless the two matrices differ in their answers


def build_matrices(inputs: AnalysisInput) -> RunMatrices:
    matrix, answers = AnswerMatrix(inputs, corrects_by_category=True), inputs.answers
    if len(matrix.categories) < 2:
        return RunMatrices(matrix, matrix, None)
    if inputs.balanced_blocks is None or (is_balanced := answers["block"] < inputs.balanced_blocks).all():
        return RunMatrices(matrix, AnswerMatrix(inputs) if matrix.correction else matrix, None)
    balanced_matrix = AnswerMatrix(replace(inputs, answers=answers[is_balanced]))
    return RunMatrices(matrix, balanced_matrix, np.array(inputs.category_sizes, np.float64))


def stratify_metrics(
    groups: Sequence[Metrics], balanced: Metrics, matrix: AnswerMatrix, rows: Ints, sizes: Floats
) -> Metrics:
    """Return the overall metrics of `groups`, with the interval of the `balanced` blocks widened to contain them."""
    metrics = groups[OVERALL].model_copy(update=_average_fields(groups[1:], _MEANS, sizes))
    rows = rows[~matrix.has_outcome(rows, "error")]
    categories: Ints = matrix.group[matrix.question[rows]] - 1
    weights = safe_divide(sizes, np.bincount(categories, minlength=len(sizes)).astype(np.float64), 0)[categories]
    for name, (cost, quantile) in _QUANTILES.items():
        if (is_known := np.isfinite(values := matrix.costs[cost][rows])).any():
            milliseconds = np.quantile(values[is_known], quantile, weights=weights[is_known], method="inverted_cdf")
            setattr(metrics, name, float(milliseconds) / 1000)
    if metrics.accuracy and metrics.completion_tokens is not None:
        metrics.tokens_per_correct = metrics.completion_tokens / metrics.accuracy
    if metrics.accuracy is not None and balanced.low is not None and balanced.high is not None:
        metrics.low, metrics.high = min(balanced.low, metrics.accuracy), max(balanced.high, metrics.accuracy)
    return metrics


def stratify_verdict(balanced: Verdict, categories: Sequence[Verdict], sizes: Floats, margin: float) -> Verdict:
    """Return the `balanced` blocks' verdict, whose test remains valid, with estimates and counts over all answers."""
    means = _average_fields(categories, ("gain", "baseline_accuracy", "candidate_accuracy"), sizes)
    counts = {
        name: sum(getattr(verdict, name) for verdict in categories)
        for name in ("questions", "fixed", "broke", "errors", "ungraded")
    }
    verdict = balanced.model_copy(update=means | counts)
    if verdict.gain is not None and verdict.low is not None and verdict.high is not None:
        verdict.low, verdict.high = min(verdict.low, verdict.gain), max(verdict.high, verdict.gain)
        if verdict.reason in ("gain_above_margin", "gain_below_margin") and verdict.low < margin < verdict.high:
            verdict.decision, verdict.reason, verdict.lean = "undecided", "too_few_questions", "stay"
    return verdict


def _average_fields(records: Sequence[BaseModel], names: Sequence[str], sizes: Floats) -> dict[str, float]:
    means = {}
    for name in names:
        values = np.array([getattr(record, name) for record in records], np.float64)
        if (is_known := np.isfinite(values)).any():
            means[name] = float(np.average(values[is_known], weights=sizes[is_known]))
    return means
