import numpy as np
import pytest

from thinkworth.runner.verdict.statistics.shrinkage import Shrinkage


# Of four candidates with unit error variance, two have the covariance factor / 4, and each has 1 - 3 * factor / 4.
@pytest.mark.parametrize(("factor", "expected_correlation"), [(0, 0.5), (0.6, 1.15 / 1.55), (1, 1)])
def test_shrinkage_raises_correlation_of_gains_over_baseline(factor, expected_correlation):
    shrinkage = Shrinkage(dict.fromkeys("abcd", np.zeros(1)), np.ones(1), np.array([factor]), np.zeros(1))
    errors = np.random.default_rng(0).normal(size=(5, 20_000))
    adjusted_errors = shrinkage.adjust_errors(errors, 0, ["baseline", *"abcd"])
    gains = adjusted_errors[1:] - adjusted_errors[0]
    assert np.corrcoef(gains)[0, 1] == pytest.approx(expected_correlation, abs=0.02)
    assert (adjusted_errors[0] == errors[0]).all()
