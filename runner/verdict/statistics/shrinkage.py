"""Shrink the accuracies of several candidates towards their mean, to correct the selection bias of the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import Floats, safe_divide
from thinkworth.runner.verdict.statistics.posterior import estimate_variance

# Equally likely prior values for the standard deviation of the candidates' true accuracies.
_PRIOR_STANDARD_DEVIATIONS = np.array([0.01, 0.03, 0.08, 0.2])
_MIN_VARIANCE_RATIO = 0.2


@dataclass(frozen=True)
class Shrinkage:
    """The posterior of a hierarchical normal model. Each array has one value per group."""

    deviations: dict[str, Floats]  # each candidate's accuracy minus the candidates' mean
    noise: Floats  # the sampling variance of one candidate's own error
    factor: Floats  # the expected fraction of a deviation that is noise
    factor_variance: Floats

    def adjust_gain(self, gain: Floats, group_index: int, names: tuple[str, str]) -> Floats:
        """Adjust the draws of the second of `names` minus the first. Either may be outside the candidates."""
        deviations = [self.deviations[name][group_index] if name in self.deviations else 0 for name in names]
        deviation, member_count = deviations[1] - deviations[0], sum(name in self.deviations for name in names)
        noise = self.noise[group_index] * (0, 1 - 1 / len(self.deviations), 2)[member_count]
        variance_change = self.factor_variance[group_index] * deviation**2 - self.factor[group_index] * noise
        scale = np.sqrt(max(1 + variance_change / max(gain.var(), 1e-12), _MIN_VARIANCE_RATIO))
        adjusted_gain: Floats = gain.mean() - self.factor[group_index] * deviation + scale * (gain - gain.mean())
        return adjusted_gain

    def adjust_errors(self, errors: Floats, group_index: int, names: Sequence[str]) -> Floats:
        """Correlate independent `errors`, with a row for each of `names`, as shrinkage correlates the candidates."""
        is_candidate = np.isin(names, list(self.deviations))[:, None]
        mean_error = (errors * is_candidate).sum(axis=0) / max(int(is_candidate.sum()), 1)
        scale = np.sqrt(1 - self.factor[group_index])
        return np.where(is_candidate, mean_error + scale * (errors - mean_error), errors)


def estimate_shrinkage(matrix: AnswerMatrix, names: Sequence[str]) -> Shrinkage | None:
    """Return the shrinkage of the candidates `names`, or None if there are fewer than two."""
    if len(names) < 2:
        return None
    weight = np.min([matrix.scores[name].answered for name in names], axis=0)
    correct, total_weight = np.array([matrix.scores[name].correct for name in names]), matrix.sum_by_group(weight)
    deviations = correct - correct.mean(axis=0)
    means = np.array([safe_divide(matrix.sum_by_group(weight * row), total_weight, 0) for row in deviations])
    degrees_of_freedom, square_sum = len(names) - 1, (means**2).sum(axis=0)
    noise = np.mean([estimate_variance(matrix.cluster_pair(*pair)) for pair in pairwise(names)], axis=0) / 2
    variances = _PRIOR_STANDARD_DEVIATIONS[:, None] ** 2 + noise
    log_likelihood = -(degrees_of_freedom * np.log(variances) + square_sum / variances) / 2
    likelihood = np.exp(log_likelihood - log_likelihood.max(axis=0))
    posterior, factors = likelihood / likelihood.sum(axis=0), noise / variances
    factor = (posterior * factors).sum(axis=0)
    return Shrinkage(
        dict(zip(names, means, strict=True)), noise, factor, (posterior * (factors - factor) ** 2).sum(axis=0)
    )
