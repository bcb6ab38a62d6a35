"""Scores clustered by passage, and the base class for hypothesis tests of their mean.

Tests are vectorised over groups (categories, or simulated runs).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_BISECTION_STEPS = 24  # bisection reaches a precision of about 1e-7
_MIN_SCORE_VARIANCE = 0.05  # about the null variance at the default margin when no score differs


def safe_divide(numerator: Floats, denominator: Floats, default: float = np.nan) -> Floats:
    result: Floats = np.full(np.shape(numerator), default, np.float64)
    np.divide(numerator, denominator, out=result, where=denominator > 0)
    return result


def _compute_t_correction(degrees_of_freedom: Floats, alpha: Floats) -> Floats:
    correction: Floats = (stdtrit(degrees_of_freedom, alpha / 2) / ndtri(alpha / 2)) ** 2
    return correction


@dataclass(frozen=True)
class LabelError:
    """Per group, the error of a mean whose scores are partly imputed from a labelled sample."""

    variance: Floats  # the variance that labelling every question would remove
    degrees_of_freedom: Floats
    hidden_rate: Floats  # the rate of opposite changes, each way, that cancel out in the imputed scores


@dataclass(frozen=True)
class ClusteredScores:
    """Score sums with one entry per (group, passage) cluster. Each of its `size` answers scores in [-1, 1]."""

    group_count: int
    group: Ints
    size: Floats
    positive: Floats  # the sum of positive scores
    negative: Floats  # the absolute sum of negative scores
    label_error: LabelError | None = None

    def sum_by_group(self, values: Floats) -> Floats:
        return np.bincount(self.group, values, self.group_count).astype(np.float64)

    @cached_property
    def answer_count(self) -> Floats:
        return self.sum_by_group(self.size)

    @cached_property
    def mean(self) -> Floats:
        return safe_divide(self.sum_by_group(self.positive - self.negative), self.answer_count)

    @cached_property
    def rates(self) -> tuple[Floats, Floats]:
        """The rates of positive and of negative scores."""
        hidden_rate = self.label_error.hidden_rate if self.label_error else 0
        positive_sum, negative_sum = self.sum_by_group(self.positive), self.sum_by_group(self.negative)
        positive, negative = (safe_divide(total, self.answer_count, 0) for total in (positive_sum, negative_sum))
        return positive + hidden_rate, negative + hidden_rate

    def compute_effective_size(self, alpha: Floats, prior_weight: float) -> Floats:
        """Return the number of independent, fully labelled answers whose mean is as precise as this one."""
        size = self._compute_clustered_size(alpha, prior_weight)
        if (error := self.label_error) is None:
            return size
        positive, negative = self.rates
        score_variance = np.maximum(positive + negative - (positive - negative) ** 2, _MIN_SCORE_VARIANCE)
        label_variance = error.variance * _compute_t_correction(error.degrees_of_freedom, alpha)
        return size / (1 + size * label_variance / score_variance)

    def _compute_clustered_size(self, alpha: Floats, prior_weight: float) -> Floats:
        """Return the effective sample size, bounded by independence and by perfect intracluster correlation.

        Few clusters underestimate the variance, so residuals are leverage-corrected, the design effect is scaled by
        (t/z)^2, and a perfectly correlated pseudo-cluster is added with weight `prior_weight`.
        """
        mean, net_sum = self.mean[self.group], self.positive - self.negative
        weight = self.size / self.answer_count[self.group]
        square_sum, cube_sum = self.sum_by_group(weight * weight), self.sum_by_group(weight * weight * weight)
        cluster_size = np.maximum(self.answer_count * square_sum, 1)  # size-weighted mean cluster size
        squared_error = np.maximum(self.positive + self.negative - 2 * mean * net_sum + mean * mean * self.size, 0)
        residuals = safe_divide((net_sum - mean * self.size) ** 2, 1 - weight, 0)
        variance = self.sum_by_group(residuals) + prior_weight * cluster_size**2
        iid_variance = self.sum_by_group(squared_error) + prior_weight * cluster_size
        max_variance = self.sum_by_group(squared_error * self.size) + prior_weight * cluster_size**2
        # Rare changes may fall on small clusters by chance, so extrapolate the intracluster correlation to all sizes.
        correlation = safe_divide(variance - iid_variance, max_variance - iid_variance, 0)
        design_effect = np.maximum(variance / iid_variance, 1 + correlation * (cluster_size - 1))
        degrees_of_freedom = np.maximum(safe_divide(square_sum, cube_sum, 0) - 1, 0.5)
        t_correction = _compute_t_correction(degrees_of_freedom, alpha)
        sample_size: Floats = self.answer_count / np.minimum(np.maximum(design_effect, 1) * t_correction, cluster_size)
        return sample_size


class MeanTest(ABC):
    """A hypothesis test of each group's mean at the two-sided significance level `alpha`."""

    min_score = -1.0
    prior_weight = 0.25  # pseudo-cluster weight, tuned with benchmarks/coverage.py

    def __init__(self, scores: ClusteredScores, alpha: Floats | float) -> None:
        self.scores = scores
        self.alpha = np.broadcast_to(alpha, scores.group_count)
        self.size = scores.compute_effective_size(self.alpha, self.prior_weight)
        self.positive, self.negative = scores.rates

    @abstractmethod
    def _rejects_null(self, null_value: Floats, direction: int) -> Bools:
        """Return whether the mean is significantly above (`direction` 1) or below (`direction` -1) `null_value`."""

    def is_above(self, null_value: float) -> Bools:
        return self._rejects_null(np.full(self.scores.group_count, null_value), 1)

    def is_below(self, null_value: float) -> Bools:
        return self._rejects_null(np.full(self.scores.group_count, null_value), -1)

    def compute_interval(self) -> tuple[Floats, Floats]:
        return self._bisect_bound(self.min_score, 1), self._bisect_bound(1.0, -1)

    def _bisect_bound(self, limit: float, direction: int) -> Floats:
        outer_bound, inner_bound = np.full(self.scores.group_count, limit), self.positive - self.negative
        for _ in range(_BISECTION_STEPS):
            midpoint = (outer_bound + inner_bound) / 2
            is_rejected = self._rejects_null(midpoint, direction)
            outer_bound = np.where(is_rejected, midpoint, outer_bound)
            inner_bound = np.where(is_rejected, inner_bound, midpoint)
        return np.where(self.scores.answer_count > 0, outer_bound, np.nan)
