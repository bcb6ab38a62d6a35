"""Posterior draws of two configurations' accuracies.

The outcomes of a pair (fixed, broke, both correct, both wrong) have Jeffreys' Dirichlet prior, updated with their
effective counts. Answers whose outcome is unknown then shift each accuracy by a random amount.
"""

from typing import NamedTuple

import numpy as np

from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import ClusteredScores, Floats, safe_divide

_MAX_DRAWS, _MIN_DRAWS, _TOTAL_DRAWS = 4000, 200, 100_000  # the first two are per group
_PRIOR_COUNT = 0.5
# The choice must be calibrated, not conservative, so its correction for few clusters is smaller than a test's.
_ONE_SIGMA_ALPHA, _PSEUDO_CLUSTER_WEIGHT = 0.32, 0.05
_JUDGE_BIAS_SD = 0.15  # prior standard deviation of an unchecked judge's bias in the gain


class AccuracyDraws(NamedTuple):
    """Arrays of shape (groups, draws)."""

    baseline: Floats
    candidate: Floats
    effective_size: Floats  # per group

    @property
    def gain(self) -> Floats:
        return self.candidate - self.baseline


def _compute_effective_size(scores: ClusteredScores) -> Floats:
    return np.nan_to_num(scores.compute_effective_size(np.asarray(_ONE_SIGMA_ALPHA), _PSEUDO_CLUSTER_WEIGHT))


def estimate_variance(scores: ClusteredScores) -> Floats:
    """Return the sampling variance of each group's mean gain."""
    positive, negative = scores.rates
    return safe_divide(positive + negative - (positive - negative) ** 2, _compute_effective_size(scores), 0)


def draw_accuracies(matrix: AnswerMatrix, names: tuple[str, str], criteria: Criteria) -> AccuracyDraws:
    """Draw with a fixed seed, so that the same answers always give the same report."""
    observed, matrix = matrix, matrix.worst_case  # a failed request is wrong until its shift is added
    if matrix.has_fixed_passage:  # a passage that every question shares is a fixed condition, not a sample
        matrix = matrix.split_passages()
    rng, draw_count = np.random.default_rng(0), np.clip(_TOTAL_DRAWS // matrix.group_count, _MIN_DRAWS, _MAX_DRAWS)
    shape, sides = (matrix.group_count, int(draw_count)), [matrix.scores[name] for name in names]
    weight, scores = matrix.pair_scores(*names)[0], matrix.cluster_pair(*names)

    def compute_mean(values: Floats) -> Floats:
        return safe_divide(matrix.sum_by_group(weight * values), scores.answer_count, 0)

    effective_size = _compute_effective_size(scores)
    fixed, broke = scores.rates
    both_correct = np.clip(compute_mean(sides[0].correct) - broke, 0, np.maximum(1 - fixed - broke, 0))
    rates = np.maximum([fixed, broke, both_correct, 1 - fixed - broke - both_correct], 0)
    cells = rng.standard_gamma((rates * effective_size + _PRIOR_COUNT)[..., None], (4, *shape))
    cells /= cells.sum(axis=0)
    accuracies = [cells[2] + cells[1], cells[2] + cells[0]]

    tied_fraction = sides[0].compute_tied_fraction(sides[1])
    tied_shift = compute_mean(tied_fraction)[:, None] * rng.random(shape[1])
    for index, (name, side) in enumerate(zip(names, sides, strict=True)):
        error_rate = compute_mean(1 - safe_divide(observed.scores[name].answered, side.answered, 1))
        cut_off_rate = compute_mean(side.cut_off) * (not criteria.cap_is_limit)
        graded_rate = 1 - error_rate - cut_off_rate - compute_mean(side.review)
        accuracy = np.minimum(safe_divide(compute_mean(side.correct), graded_rate, 1), 1)
        # Cut-off and failed requests tend to be hard: they recover at most the accuracy of the others. In half of the
        # draws they recover nothing, except that the baseline's errors recover fully, since errors justify no switch.
        recovery = np.maximum(2 * rng.random(shape[1]) - 1, 0)
        error_recovery = recovery if index else 1 - recovery
        shift = np.outer(accuracy * cut_off_rate, recovery) + np.outer(accuracy * error_rate, error_recovery)
        shift += tied_shift + np.outer(compute_mean(side.review - tied_fraction), rng.random(shape[1]))
        unconfirmed_rate = compute_mean(side.unconfirmed_correct + side.unconfirmed_wrong)
        shift += np.outer(unconfirmed_rate, rng.normal(0, _JUDGE_BIAS_SD / np.sqrt(2), shape[1]))
        accuracies[index] = np.clip(accuracies[index] + shift, 0, 1)
    return AccuracyDraws(accuracies[0], accuracies[1], effective_size)
