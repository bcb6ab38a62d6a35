"""A comparison's dependence on a judge: its uncorrected gain, its labels, and the labels that would help."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.models import Verdict
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import Bools, ClusteredScores, Floats, safe_divide
from thinkworth.runner.verdict.statistics.label_sample import MIN_LABELS

_LABEL_STEP = 10
_NEGLIGIBLE_VARIANCE_RATIO = 0.25  # label variance at this fraction of question variance widens an interval by 12%


@dataclass(frozen=True)
class LabelCounts:
    """Per-group values. `judge_gain` is NaN for a group in which the judge graded neither configuration."""

    judge_gain: Floats
    labels: Floats
    more_labels: Floats
    is_unconfirmed: Bools

    def update_verdict(self, verdict: Verdict, group_index: int) -> None:
        if np.isfinite(self.judge_gain[group_index]):
            verdict.judge_gain, verdict.labels = float(self.judge_gain[group_index]), int(self.labels[group_index])
            is_undecided = verdict.decision == "undecided"
            verdict.provisional = is_undecided and bool(self.is_unconfirmed[group_index])
            verdict.more_labels = int(self.more_labels[group_index]) or None if is_undecided else None


def measure_labels(
    matrix: AnswerMatrix, pair: Pair, scores: ClusteredScores, margin: float, alpha: Floats
) -> LabelCounts | None:
    if not (correction := matrix.correction) or not scores.label_error:
        return None
    weight, raw_gains = matrix.pair_scores(*pair.names)[0], matrix.compute_raw_gains(*pair.names)
    judged_counts, unconfirmed_counts = np.zeros((2, matrix.group_count))
    for sign, name in zip((-1, 1), pair.names, strict=True):
        rows, side = matrix.rows[name], matrix.scores[name]
        grade, question = correction.grade[rows], matrix.question[rows]
        grade_sums = np.bincount(question, np.nan_to_num(grade - matrix.has_outcome(rows, "correct")), len(weight))
        raw_gains = raw_gains + sign * safe_divide(grade_sums.astype(np.float64), side.answered, 0)
        judged_counts += matrix.sum_by_group(np.isfinite(grade), matrix.group[question])
        unconfirmed_counts += matrix.sum_by_group(weight * (side.unconfirmed_correct + side.unconfirmed_wrong))
    judge_gain = safe_divide(matrix.sum_by_group(weight * raw_gains), scores.answer_count * (judged_counts > 0))
    frame_size, sample_size = matrix.sum_by_group(correction.is_in_frame), matrix.sum_by_group(correction.is_sampled)

    # Label variance is proportional to 1/sample_size - 1/frame_size. Reduce it until the verdict would be firm or, if
    # that needs more questions, until it is negligible.
    positive, negative = scores.rates
    question_variance = safe_divide(positive + negative - scores.mean**2, scores.answer_count, 0)
    remaining_variance = ((scores.mean - margin) / ndtri(alpha / 2)) ** 2 - question_variance
    target_variance = np.fmax(remaining_variance, _NEGLIGIBLE_VARIANCE_RATIO * question_variance)
    ratio = np.minimum(safe_divide(target_variance, scores.label_error.variance, 1), 1)
    target_size = safe_divide(frame_size * sample_size, sample_size + ratio * (frame_size - sample_size), 0)
    more_labels = np.minimum(
        np.ceil((target_size - sample_size) / _LABEL_STEP - 1e-9) * _LABEL_STEP, frame_size - sample_size
    )
    is_unconfirmed = unconfirmed_counts > 0
    more_labels = np.where(is_unconfirmed, np.minimum(frame_size, MIN_LABELS) - sample_size, more_labels)
    return LabelCounts(judge_gain, sample_size, np.maximum(more_labels, 0), is_unconfirmed)
