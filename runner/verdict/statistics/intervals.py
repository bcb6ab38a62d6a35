"""Score intervals for a fixed sample size: Wilson's for accuracy, Tango's for a paired gain."""

import numpy as np
from scipy.special import betainc, ndtri

from thinkworth.runner.verdict.statistics.clustered_scores import Bools, Floats, MeanTest

_ALPHA_TOLERANCE = 1.3  # multiplies alpha: a 95% interval covers at least 93.5%
_SKEW_CORRECTION = 0.3  # shift of the null value in questions, tuned with benchmarks/coverage.py


class _ScoreTest(MeanTest):
    def _exceeds_critical_value(self, null_value: Floats, direction: int, variance: Floats) -> Bools:
        distance, z = direction * (self.positive - self.negative - null_value), -ndtri(self.alpha / 2)
        is_rejected: Bools = distance * np.sqrt(self.size) > z * np.sqrt(np.maximum(variance, 0)) + 1e-9
        return is_rejected


class Tango(_ScoreTest):
    """The paired score test of Tango (1998), Statistics in Medicine 17, 891-908."""

    def _rejects_null(self, null_value: Floats, direction: int) -> Bools:
        linear_term = (2 - self.positive + self.negative) * null_value - self.positive - self.negative
        root = np.sqrt(np.maximum(linear_term**2 + 8 * self.negative * null_value * (1 - null_value), 0))
        negative_mle = (root - linear_term) / 4  # the estimate is constrained to a gain of `null_value`
        return self._exceeds_critical_value(null_value, direction, 2 * negative_mle + null_value * (1 - null_value))


class CorrectedTango(Tango):
    """Tango's interval, widened towards zero when discordant pairs are few and mostly of one sign.

    Uncorrected, those counts give a false decision rate of up to 7.3% at a 5-point gain, from about 50 questions.
    """

    def _rejects_null(self, null_value: Floats, direction: int) -> Bools:
        win_rate, loss_rate = (self.positive, self.negative) if direction > 0 else (self.negative, self.positive)
        is_skewed = (win_rate > loss_rate) & (loss_rate * self.size < 4.5) & (win_rate + loss_rate < 0.2)
        is_skewed &= self.size > 49.5
        correction = direction * is_skewed * _SKEW_CORRECTION / np.maximum(self.size, 1)
        return super()._rejects_null(null_value + correction, direction)


class Wilson(_ScoreTest):
    min_score = 0.0
    prior_weight = 0.75  # near 100% accuracy, too few failures are observed to estimate their correlation

    def _rejects_null(self, null_value: Floats, direction: int) -> Bools:
        return self._exceeds_critical_value(null_value, direction, null_value * (1 - null_value))


class CorrectedWilson(Wilson):
    """Wilson's interval, widened only where discreteness would reduce its coverage (to as low as 84%)."""

    def _rejects_null(self, null_value: Floats, direction: int) -> Bools:
        success_count, expected_count = self.positive * self.size, null_value * self.size
        mirrored_count = success_count - direction * np.ceil(2 * np.abs(success_count - expected_count) - 1e-9)
        upper_count, lower_count = np.maximum(success_count, mirrored_count), np.minimum(success_count, mirrored_count)
        p_value = self._compute_upper_tail(upper_count, null_value)
        p_value += self._compute_upper_tail(self.size - lower_count, 1 - null_value)
        is_rejected: Bools = super()._rejects_null(null_value, direction) & (p_value < _ALPHA_TOLERANCE * self.alpha)
        return is_rejected

    def _compute_upper_tail(self, success_count: Floats, probability: Floats) -> Floats:
        beta = np.maximum(self.size - success_count + 1, 1e-9)
        return betainc(np.maximum(success_count, 1e-9), beta, probability).astype(np.float64)
