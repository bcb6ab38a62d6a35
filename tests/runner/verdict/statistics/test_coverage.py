"""A reduced benchmarks/coverage.py, and the same guarantees through `analyze_run`."""

import runpy
from types import SimpleNamespace

import numpy as np
import pytest
from support.analysis_inputs import build_input
from support.helpers import PROJECT_ROOT

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.statistics.betting import BettingTest
from thinkworth.runner.verdict.statistics.intervals import CorrectedTango

benchmark = SimpleNamespace(**runpy.run_path(str(PROJECT_ROOT / "benchmarks" / "coverage.py")))


@pytest.mark.parametrize("question_count", [12, 100])
@pytest.mark.parametrize("design", ["independent", "passages, full coupling", "3 repeats", "passages and repeats"])
def test_coverage_and_false_decision_rate_are_within_bounds(design, question_count):
    gain_coverage, accuracy_coverage, false_rate = benchmark.compute_worst_rates(
        benchmark.DESIGNS[design], question_count, 4000, np.random.default_rng(0)
    )
    assert min(gain_coverage, accuracy_coverage) >= 0.93
    assert false_rate <= 0.06


def test_ignoring_clusters_loses_coverage():
    sample = benchmark.simulate_runs(
        benchmark.DESIGNS["passages, full coupling"], (0.6, 0.65), 100, 1000, np.random.default_rng(0)
    )
    unclustered_runs = benchmark.SimulatedRuns(np.tile(np.arange(100), (1000, 1)), sample.baseline, sample.candidate, 1)
    assert benchmark.compute_miss_rate(CorrectedTango(unclustered_runs.cluster_gains(), 0.05), 0.05) > 0.2


def test_large_gain_is_detected_early():
    sample = benchmark.simulate_runs(benchmark.DESIGNS["independent"], (0.55, 0.9), 100, 1000, np.random.default_rng(0))
    assert CorrectedTango(sample.cluster_gains(), 0.05).is_above(0.05).mean() >= 0.95
    assert np.median(benchmark.compute_stopping_times(sample, BettingTest)) <= 40


def test_sequential_test_controls_alpha_with_clusters():
    sample = benchmark.simulate_runs(
        benchmark.DESIGNS["passages, full coupling"], (0.7, 0.75), 300, 500, np.random.default_rng(0)
    )
    assert np.isfinite(benchmark.compute_stopping_times(sample, BettingTest)).mean() <= 0.05


def test_familywise_error_rate_is_controlled():
    rng = np.random.default_rng(0)
    columns = {"category": np.arange(240) % 6}
    false_count = 0
    for _ in range(120):
        accuracies = {"off": 0.6, "a": 0.65, "b": 0.65}
        outcomes = {name: np.where(rng.random(240) < accuracy, "+", "-") for name, accuracy in accuracies.items()}
        false_count += any(
            verdict.decision != "undecided" for verdict in analyze_run(build_input(outcomes, columns=columns)).verdicts
        )
    assert false_count <= 9  # 14 uncorrected comparisons would give a false decision in about half of the runs
