"""Accuracy and cost metrics, and the Pareto frontier."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from thinkworth.runner.verdict.inputs import AnalysisInput, LatencyBasis
from thinkworth.runner.verdict.models import Metrics
from thinkworth.runner.verdict.statistics.answer_matrix import OUTCOMES, OVERALL, TOKEN_COSTS, AnswerMatrix
from thinkworth.runner.verdict.statistics.betting import AccuracyBettingTest
from thinkworth.runner.verdict.statistics.clustered_scores import ClusteredScores, Floats, Ints, MeanTest, safe_divide
from thinkworth.runner.verdict.statistics.intervals import CorrectedWilson

ALPHA = 0.05


def to_optional_floats(values: Floats) -> list[float | None]:
    return [value if math.isfinite(value) else None for value in values.tolist()]


def create_accuracy_test(scores: ClusteredScores, alpha: Floats | float, is_sequential: bool) -> MeanTest:
    return AccuracyBettingTest(scores, alpha) if is_sequential else CorrectedWilson(scores, alpha)


def compute_metrics(
    matrix: AnswerMatrix, rows: Ints, inputs: AnalysisInput, latency_basis: LatencyBasis | None
) -> Iterator[Metrics]:
    group_indexes = matrix.group[matrix.question[rows]]
    counts = {outcome: matrix.sum_by_group(matrix.has_outcome(rows, outcome), group_indexes) for outcome in OUTCOMES}
    scores = matrix.aggregate_scores(rows)
    answer_counts = matrix.sum_by_group(scores.answered)
    correct_counts = counts["correct"] + matrix.sum_by_group(scores.answered * scores.adjustment)
    accuracy = safe_divide(correct_counts, answer_counts)
    clusters = matrix.cluster_accuracy(scores.answered, scores.correct, scores.residual)
    low, high = create_accuracy_test(clusters, ALPHA, inputs.is_sequential).compute_interval()
    if matrix.correction:  # the correction does not cover these grades, so the interval allows any label for them
        is_unchecked, is_correct = matrix.correction.is_outside_frame[rows], matrix.has_outcome(rows, "correct")
        low -= safe_divide(matrix.sum_by_group(is_unchecked & is_correct, group_indexes), answer_counts, 0)
        high += safe_divide(matrix.sum_by_group(is_unchecked & ~is_correct, group_indexes), answer_counts, 0)
        low, high = np.maximum(low, 0), np.minimum(high, 1)
    costs = _compute_costs(matrix, rows[~matrix.has_outcome(rows, "error")])
    price = inputs.criteria.hourly_price
    columns = costs | {
        "answered": answer_counts,
        "accuracy": accuracy,
        "low": low,
        "high": high,
        "accuracy_if_reviews_right": safe_divide(correct_counts + counts["review"], answer_counts),
        "accuracy_if_errors_wrong": safe_divide(correct_counts, answer_counts + counts["error"]),
        "accuracy_if_errors_right": safe_divide(correct_counts + counts["error"], answer_counts + counts["error"]),
        "tokens_per_correct": safe_divide(costs["completion_tokens"], accuracy),
        "money_per_1000": costs["machine_hours_per_1000"] * (np.nan if price is None else price),
    }
    for index, values in enumerate(zip(*map(to_optional_floats, columns.values()), strict=True)):
        fields = dict(zip(columns, values, strict=True))
        outcomes = {outcome: int(totals[index]) for outcome, totals in counts.items() if totals[index]}
        basis = None if fields["wait_median_s"] is None else latency_basis
        yield Metrics.model_validate(fields | {"outcomes": outcomes, "wait_basis": basis})


def _compute_costs(matrix: AnswerMatrix, rows: Ints) -> dict[str, Floats]:
    group_indexes = matrix.group[matrix.question[rows]]

    def get_costs(cost: str) -> tuple[Floats, Ints]:
        values = matrix.costs[cost][rows]
        is_finite = np.isfinite(values)
        return values[is_finite], group_indexes[is_finite]

    def compute_mean(cost: str) -> Floats:
        values, groups = get_costs(cost)
        return safe_divide(matrix.sum_by_group(values, groups), matrix.sum_by_group(np.ones(len(values)), groups))

    median, p95 = _compute_quantiles(*get_costs("wait_ms"), matrix.group_count) / 1000
    return {cost: compute_mean(cost) for cost in TOKEN_COSTS} | {
        "wait_median_s": median,
        "wait_p95_s": p95,
        "first_answer_median_s": _compute_quantiles(*get_costs("first_answer_wait_ms"), matrix.group_count)[0] / 1000,
        "machine_hours_per_1000": compute_mean("machine_ms") / 3600,  # ms per answer equals seconds per 1000 answers
    }


def _compute_quantiles(values: Floats, group_indexes: Ints, group_count: int) -> Floats:
    """Return the median and the 95th percentile of each group."""
    if not len(values):
        return np.full((2, group_count), np.nan)
    order = np.argsort(values)
    # The smallest integer dtype lets numpy use a radix sort.
    group_order = order[np.argsort(group_indexes[order].astype(np.min_scalar_type(group_count)), kind="stable")]
    sorted_values = values[np.concatenate([order, group_order])]
    group_sizes = np.bincount(group_indexes, minlength=group_count)
    group_sizes[OVERALL] = len(values)
    position = np.cumsum(group_sizes) - group_sizes + np.outer([0.5, 0.95], group_sizes - 1)
    return np.where(group_sizes > 0, np.interp(position, np.arange(len(sorted_values)), sorted_values), np.nan)


def set_frontier_flags(points: Sequence[Metrics], competitors: Sequence[Metrics] = ()) -> None:
    """Flag the `points` that neither another point nor one of `competitors` dominates."""
    for point in points:
        point.on_frontier = _is_pareto_optimal(point, [*points, *competitors], "wait_median_s")
        point.on_token_frontier = _is_pareto_optimal(point, [*points, *competitors], "completion_tokens")


def _is_pareto_optimal(point: Metrics, alternatives: Sequence[Metrics], cost_field: str) -> bool:
    """Return whether no alternative dominates `point` under every imputation of errors."""
    accuracy, cost = point.accuracy_if_errors_right, getattr(point, cost_field)
    if accuracy is None or cost is None:
        return False
    points = ((alternative.accuracy_if_errors_wrong, getattr(alternative, cost_field)) for alternative in alternatives)
    return not any(
        other_accuracy >= accuracy and other_cost <= cost and (other_accuracy, other_cost) != (accuracy, cost)
        for other_accuracy, other_cost in points
        if other_accuracy is not None and other_cost is not None
    )
