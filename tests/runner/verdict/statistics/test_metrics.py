import numpy as np
import pytest
from support.analysis_inputs import build_input

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo


def test_metrics_exclude_errors_and_missing_values():
    costs = {"wait_ms": [1000, 3000, 2000, np.nan, 1e6], "completion_tokens": [10, 20, 30, 40, 0], "machine_ms": 7200.0}
    inputs = build_input(
        {"on": "++?ce"},
        configurations=[ConfigurationInfo(name="on", wait_basis="estimated")],
        costs={"on": costs},
        columns={"category": list("aabbc")},
        criteria={"hourly_price": 1.5},
    )
    (result,) = analyze_run(inputs).configurations
    assert (result.answered, result.accuracy, result.accuracy_if_reviews_right) == (4, 0.5, 0.75)
    assert result.outcomes == {"correct": 2, "review": 1, "cut_off": 1, "error": 1}
    assert (result.wait_median_s, result.wait_p95_s, result.wait_basis) == (2, pytest.approx(2.9), "estimated")
    assert (result.completion_tokens, result.tokens_per_correct, result.prompt_tokens) == (25, 50, None)
    assert (result.machine_hours_per_1000, result.money_per_1000) == (2, 3)
    assert (result.categories["b"].tokens_per_correct, result.categories["b"].wait_p95_s) == (None, 2)
    assert (result.categories["c"].accuracy, result.categories["c"].wait_basis) == (None, None)


def test_latency_quantiles_match_numpy():
    rng = np.random.default_rng(0)
    latencies, category = rng.lognormal(7, 1, 900), rng.integers(0, 300, 900)
    inputs = build_input({"on": "+" * 900}, costs={"on": {"wait_ms": latencies}}, columns={"category": category})
    for name, metrics in analyze_run(inputs).configurations[0].categories.items():
        expected = np.quantile(latencies[category == int(name)], [0.5, 0.95]) / 1000
        assert [metrics.wait_median_s, metrics.wait_p95_s] == pytest.approx(expected)


def test_pareto_frontiers_exclude_dominated_configurations():
    outcomes = {"fast": "+---", "tied": "+---", "best": "+++-", "short": "++--"}
    costs_by_name = {"fast": (1, 5), "tied": (1, 6), "best": (5, 9), "short": (6, 7)}
    costs = {
        name: {"wait_ms": latency, "completion_tokens": tokens} for name, (latency, tokens) in costs_by_name.items()
    }
    results = analyze_run(build_input(outcomes, costs=costs)).configurations
    assert [result.name for result in results if result.on_frontier] == ["fast", "tied", "best"]
    assert [result.name for result in results if result.on_token_frontier] == ["fast", "best", "short"]
