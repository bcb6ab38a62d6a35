"""Evaluate policies that enable thinking only for some categories."""

import numpy as np

from thinkworth.runner.formatting import format_percent
from thinkworth.runner.verdict.decision.comparison import is_too_slow
from thinkworth.runner.verdict.decision.error_bounds import BoundedMetrics, compute_bounded_metrics
from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.models import Policy
from thinkworth.runner.verdict.reporting import phrases
from thinkworth.runner.verdict.reporting.phrases import format_list, format_points, format_retry, format_sentence
from thinkworth.runner.verdict.statistics.answer_matrix import OVERALL, AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import Bools, Ints

_FOLD_COUNT = 5


def build_policy(
    pair: Pair, matrix: AnswerMatrix, inputs: AnalysisInput, candidate_metrics: list[BoundedMetrics]
) -> Policy | None:
    """Return the cross-validated policy, or None if `pair` has none or it selects all categories or none.

    Selecting and scoring categories on the same questions would overfit, so each fold of passages uses the selection
    made on the other folds. Both the selection and the gain use the worst-case imputation of errors.
    """
    if not (pair.is_valid and pair.enables_thinking):
        return None
    criteria, labels = inputs.criteria, phrases.build_pair_labels(pair, inputs.configurations)
    weight, score = matrix.impute_errors(correct_for=[pair.baseline.name]).pair_scores(*pair.names)
    fold = _assign_folds(matrix)
    excess_gain = np.zeros((_FOLD_COUNT, matrix.group_count))
    np.add.at(excess_gain, (fold, matrix.group), weight * (score - criteria.margin))
    is_allowed = np.array(
        [not is_too_slow(group.worst_case, criteria.longest_wait_s, 0) for group in candidate_metrics]
    )
    is_selected: Bools = is_allowed & (excess_gain.sum(axis=0) > 1e-9)
    categories = _select_categories(matrix, is_selected)
    if len(categories) in (0, len(matrix.categories)):
        return None
    uses_thinking = (is_allowed & (excess_gain.sum(axis=0) - excess_gain > 1e-9))[fold, matrix.group]
    baseline_rows, candidate_rows = (matrix.rows[name] for name in pair.names)
    # These variables are annotated because mypy's overload resolution is exponential in nested NumPy indexing.
    baseline_mask: Bools = uses_thinking[matrix.question[baseline_rows]]
    candidate_mask: Bools = uses_thinking[matrix.question[candidate_rows]]
    rows: Ints = np.concatenate([baseline_rows[~baseline_mask], candidate_rows[candidate_mask]])
    is_paired: Bools = weight[matrix.question[rows]] > 0
    basis = "estimated" if pair.baseline.wait_basis == "estimated" else pair.candidate.wait_basis
    metrics = compute_bounded_metrics(matrix, rows[is_paired], inputs, basis)[OVERALL].observed
    if metrics.accuracy is None:
        return None
    gain = float((weight * score)[uses_thinking].sum() / weight.sum())
    error_count = matrix.count_errors(pair.names)
    error_note = ", if every error goes against it" if error_count else ""
    summary = [
        f"{labels.setting}using {labels.candidate} only for {format_list(categories)} "
        f"scores {format_percent(metrics.accuracy)} "
        f"({format_points(gain, signed=True)} against never thinking{error_note}) "
        "on questions that had no part in the choice"
    ]
    summary += ["this is provisional, since it rests on a judge's unchecked grades"] * matrix.is_provisional
    _, best_score = matrix.impute_errors(correct_for=[pair.candidate.name]).pair_scores(*pair.names)
    could_allow = np.array(
        [not is_too_slow(group.best_case, criteria.longest_wait_s, 0) for group in candidate_metrics]
    )
    could_gain: Bools = matrix.sum_by_group(weight * (best_score - criteria.margin)) > 1e-9
    if error_count and (candidates := _select_categories(matrix, could_allow & could_gain & ~is_selected)):
        summary.insert(0, f"{format_retry(error_count)}, which could add {format_list(candidates)} to this policy")
    return Policy(
        **dict(metrics),
        name=f"{pair.candidate.name}, only for {format_list(categories)}",
        baseline=pair.baseline.name,
        candidate=pair.candidate.name,
        think_for=categories,
        gain=gain,
        summary=" ".join(map(format_sentence, summary)),
    )


def _select_categories(matrix: AnswerMatrix, group_mask: Bools) -> list[str]:
    return [category for category, is_selected in zip(matrix.categories, group_mask[1:], strict=True) if is_selected]


def _assign_folds(matrix: AnswerMatrix) -> Ints:
    """Return each question's fold index. Folds partition passages, stratified by category."""
    category = np.zeros(matrix.passage.max(initial=0) + 1)
    category[matrix.passage] = matrix.group
    rank: Ints = np.argsort(np.argsort(category, kind="stable"))
    return rank[matrix.passage] % _FOLD_COUNT
