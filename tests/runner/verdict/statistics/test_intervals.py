"""Reference values are those that the R package ratesci quotes from the literature (tests/testthat/test3.R)."""

import math

import numpy as np
import pytest

from thinkworth.runner.verdict.statistics.betting import BettingTest
from thinkworth.runner.verdict.statistics.clustered_scores import ClusteredScores
from thinkworth.runner.verdict.statistics.intervals import CorrectedTango, CorrectedWilson, Tango, Wilson


def build_independent_scores(sample_size, positive_counts, negative_counts=0):
    """Build one group of `sample_size` independent scores per entry of `positive_counts` and `negative_counts`."""
    positive_counts, negative_counts = np.broadcast_arrays(np.atleast_1d(positive_counts), negative_counts)
    index = np.arange(sample_size)
    scores = [(index < positive_counts[:, None]), (index >= sample_size - negative_counts[:, None])]
    return ClusteredScores(
        len(positive_counts),
        np.repeat(np.arange(len(positive_counts)), sample_size),
        np.ones(len(positive_counts) * sample_size),
        *(1.0 * mask.ravel() for mask in scores),
    )


def get_bounds(test):
    return [float(bound[0]) for bound in test.compute_interval()]


@pytest.mark.parametrize(
    ("correct_count", "sample_size", "expected"),
    [(15, 148, [0.0624, 0.1605]), (0, 20, [0, 0.1611]), (1, 29, [0.0061, 0.1718])],
)
def test_wilson_gives_published_values(correct_count, sample_size, expected):
    assert get_bounds(Wilson(build_independent_scores(sample_size, correct_count), 0.05)) == pytest.approx(
        expected, abs=5e-5
    )


@pytest.mark.parametrize(
    ("fixed_count", "broken_count", "sample_size", "alpha", "expected"),
    [
        (9, 3, 32, 0.05, [-0.027, 0.390]),
        (0, 1, 44, 0.10, [-0.096, 0.037]),
        (16, 8, 86, 0.05, [-0.020, 0.207]),
        (1, 7, 21, 0.05, [-0.517, -0.026]),
        (3, 1, 14, 0.05, [-0.1670, 0.4327]),
        (25, 2, 102, 0.05, [0.139, 0.321]),
    ],
)
def test_tango_gives_published_values(fixed_count, broken_count, sample_size, alpha, expected):
    assert get_bounds(
        CorrectedTango(build_independent_scores(sample_size, fixed_count, broken_count), alpha)
    ) == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("sample_size", [12, 13, 20, 30, 100])
def test_accuracy_coverage_is_at_least_93_percent(sample_size):
    correct_counts, true_value = np.arange(sample_size + 1), np.arange(1, 1000)[:, None] / 1000
    probability = (
        np.array([float(math.comb(sample_size, count)) for count in correct_counts])
        * true_value**correct_counts
        * (1 - true_value) ** (sample_size - correct_counts)
    )

    def compute_min_coverage(test_class):
        low, high = test_class(build_independent_scores(sample_size, correct_counts), 0.05).compute_interval()
        return (probability * ((low <= true_value) & (true_value <= high))).sum(axis=1).min()

    assert compute_min_coverage(CorrectedWilson) >= 0.93 > compute_min_coverage(Wilson)


@pytest.mark.parametrize("sample_size", [76, 93, 110])
def test_false_decision_rate_without_regressions_is_under_6_percent(sample_size):
    fixed_counts = np.arange(sample_size + 1)
    probability = (
        np.array([float(math.comb(sample_size, count)) for count in fixed_counts])
        * 0.05**fixed_counts
        * 0.95 ** (sample_size - fixed_counts)
    )
    corrected_test, uncorrected_test = (
        test(build_independent_scores(sample_size, fixed_counts), 0.05) for test in (CorrectedTango, Tango)
    )
    assert probability[corrected_test.is_above(0.05) | corrected_test.is_below(0.05)].sum() <= 0.06
    assert uncorrected_test.is_above(0.05).sum() > corrected_test.is_above(0.05).sum()


def test_correction_does_not_change_typical_interval():
    scores = build_independent_scores(263, 81)
    assert get_bounds(CorrectedWilson(scores, 0.05)) == get_bounds(Wilson(scores, 0.05))


@pytest.mark.parametrize("test_class", [CorrectedTango, BettingTest])
def test_swapping_configurations_mirrors_the_interval(test_class):
    low, high = get_bounds(test_class(build_independent_scores(90, 11, 4), 0.05))
    assert get_bounds(test_class(build_independent_scores(90, 4, 11), 0.05)) == pytest.approx([-high, -low], abs=1e-6)


@pytest.mark.parametrize("test_class", [CorrectedTango, BettingTest])
def test_duplicate_answers_do_not_narrow_interval(test_class):
    scores = build_independent_scores(30, 9, 2)
    duplicated_scores = ClusteredScores(1, scores.group, 5 * scores.size, 5 * scores.positive, 5 * scores.negative)
    assert get_bounds(test_class(duplicated_scores, 0.05)) == pytest.approx(
        get_bounds(test_class(scores, 0.05)), abs=1e-6
    )


@pytest.mark.parametrize(("fix_rate", "break_rate"), [(0.05, 0.0), (0.1, 0.05), (0.3, 0.25)])
def test_betting_test_controls_alpha_under_continuous_monitoring(fix_rate, break_rate):
    """Propagate the exact distribution of (fixed, broken) question counts, removing runs that have stopped."""
    step_count = 150
    probabilities = np.zeros((step_count + 1, step_count + 1))
    probabilities[0, 0] = 1
    for sample_size in range(1, step_count + 1):
        probabilities = (
            (1 - fix_rate - break_rate) * probabilities
            + fix_rate * np.roll(probabilities, 1, 0)
            + break_rate * np.roll(probabilities, 1, 1)
        )
        fixed_counts, broken_counts = np.nonzero(probabilities > 1e-9)
        test = _build_test_from_counts(sample_size, fixed_counts, broken_counts)
        is_stopped = test.is_above(0.05) | test.is_below(0.05)
        probabilities[fixed_counts[is_stopped], broken_counts[is_stopped]] = 0
    assert 0.002 < 1 - probabilities.sum() < 0.05


def _build_test_from_counts(sample_size, fixed_counts, broken_counts):
    test = BettingTest(build_independent_scores(1, np.zeros(len(fixed_counts))), 0.05)
    test.size, test.positive, test.negative = (
        np.full(len(fixed_counts), float(sample_size)),
        fixed_counts / sample_size,
        broken_counts / sample_size,
    )
    return test
