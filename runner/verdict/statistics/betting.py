"""Anytime-valid test by betting (Waudby-Smith and Ramdas, arXiv 2010.09686).

The statistic is a mixture of wealth martingales. Under the null hypothesis it ever reaches 1/alpha with probability at
most alpha. Each component has a constant bet fraction, so it depends only on the counts.

Passages and repeats enter through the effective sample size. Betting per passage would preserve the guarantee, but bets
would be bounded by the largest passage's maximum loss, so one large passage would remove the test's power.
"""

import numpy as np

from thinkworth.runner.verdict.statistics.clustered_scores import Bools, Floats, MeanTest

# Per component: the fraction of wealth lost on the worst score, and the mixture weight. Large fractions detect a large
# gain within dozens of questions; small fractions eventually detect a small gain.
_BET_FRACTIONS = np.array([0.97, 0.8, 0.6, 0.4, 0.25, 0.14, 0.07, 0.03, 0.01])
_MIXTURE_WEIGHTS = np.array([0.17, 0.2, 0.2, 0.16, 0.11, 0.07, 0.045, 0.03, 0.015])
_SAMPLE_MULTIPLIERS = np.geomspace(1, 1000, 143)  # consecutive multipliers differ by 5%


class BettingTest(MeanTest):
    def _compute_log_wealth(self, null_value: Floats, direction: int) -> Floats:
        """Return log wealth with shape (components, groups)."""
        max_loss = np.maximum(null_value - self.min_score if direction > 0 else 1 - null_value, 1e-12)
        wealth = np.zeros((len(_BET_FRACTIONS), self.scores.group_count))
        frequencies = (self.positive, 1 - self.positive - self.negative, self.negative)
        for score, frequency in zip((1, 0, self.min_score), frequencies, strict=True):
            wealth += frequency * np.log1p(np.outer(_BET_FRACTIONS, direction * (score - null_value) / max_loss))
        return wealth * self.size

    def _exceeds_threshold(self, log_wealth: Floats) -> Bools:
        is_rejected: Bools = _MIXTURE_WEIGHTS @ np.exp(np.clip(log_wealth, -50, 50)) >= 2 / self.alpha
        return is_rejected

    def _rejects_null(self, null_value: Floats, direction: int) -> Bools:
        return self._exceeds_threshold(self._compute_log_wealth(null_value, direction))

    def estimate_sample_multiplier(self, null_value: float) -> Floats:
        """Return the sample size multiplier needed to reject `null_value`, or NaN if it exceeds 1000."""
        values = np.full(self.scores.group_count, null_value)
        wealth_above, wealth_below = (self._compute_log_wealth(values, direction) for direction in (1, -1))
        log_wealth = np.where(self.scores.mean > null_value, wealth_above, wealth_below)
        is_significant = self._exceeds_threshold(_SAMPLE_MULTIPLIERS[:, None, None] * log_wealth)
        return np.where(is_significant.any(axis=0), _SAMPLE_MULTIPLIERS[is_significant.argmax(axis=0)], np.nan)


class AccuracyBettingTest(BettingTest):
    min_score = 0.0
