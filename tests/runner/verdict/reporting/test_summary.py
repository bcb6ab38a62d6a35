"""The figures of the one-page summary, and the cost plot."""

import pytest
from support.analysis_inputs import STRONG, WEAK, build_input

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo, Criteria
from thinkworth.runner.verdict.load import LoadResult
from thinkworth.runner.verdict.reporting import cost_plot, summary

LATENCIES = {"off": {"wait_ms": 2000.0}, "on": {"wait_ms": 12_000.0}}
TOKENS = {"off": {"completion_tokens": 20.0}, "on": {"completion_tokens": 300.0}}
LOADED_CONFIGURATIONS = [
    ConfigurationInfo(name=name, load=LoadResult(users=20, wait_median_s=1, wait_p95_s=p95, basis="measured"))
    for name, p95 in (("off", 8), ("on", 50))
]
SIZE = (430, 260)


def list_figures(outcomes, **kwargs):
    analysis = analyze_run(build_input(outcomes, **kwargs))
    return summary.list_figures(analysis, summary.select_comparison(analysis))


@pytest.mark.parametrize(
    ("kwargs", "expected"),
    [
        ({"costs": LATENCIES}, ("Median wait, 1 user", "2.0 s → 12 s", "1 in 20 over 12 s (p95)")),
        (
            {"costs": LATENCIES, "configurations": LOADED_CONFIGURATIONS},
            ("p95 wait, 20 users", "8.0 s → 50 s", "measured"),
        ),
        ({"costs": TOKENS}, ("Tokens per reply", "20 → 300", "no wait was measured")),
        ({}, ("Wait", "–", "not measured")),
    ],
)
def test_switch_reports_both_sides_of_most_relevant_cost(kwargs, expected):
    accuracy, cost, probability = list_figures({"off": WEAK, "on": STRONG}, **kwargs)
    assert (accuracy, cost, probability.value) == (("Accuracy", "55% → 90%", "+35 points"), expected, ">99%")


def test_stay_reports_chosen_side_first():
    accuracy, cost, _ = list_figures({"off": STRONG, "on": WEAK}, costs=LATENCIES)
    assert (accuracy[1:], cost[1:]) == (("90%", "against 55%"), ("2.0 s", "against 12 s"))


def test_plot_uses_loaded_p95_and_highlights_choice_within_limit():
    inputs = build_input(
        {"off": WEAK, "on": STRONG},
        configurations=LOADED_CONFIGURATIONS,
        costs=LATENCIES,
        criteria={"longest_wait_s": 30},
    )
    analysis = analyze_run(inputs)
    data = cost_plot.build_plot_data(analysis, inputs.criteria, cost_plot.choose_cost_metric(analysis, inputs.criteria))
    assert (data.cost_title, data.cost_limit) == ("p95 wait, 20 users (seconds)", 30)
    assert [(row["cost"], row["chosen"], row["frontier"]) for row in data.rows] == [(8, True, True), (50, False, True)]


@pytest.mark.parametrize(("category", "expected"), [(None, True), ("hard", False)])
def test_caption_explains_policy_point_only_if_plotted(category, expected):
    outcomes = {"off": "+" * 50 + "-" * 50, "on": "+" * 100}
    inputs = build_input(outcomes, costs=LATENCIES, columns={"category": ["easy"] * 50 + ["hard"] * 50})
    data = cost_plot.build_plot_data(analyze_run(inputs), inputs.criteria, "median", category)
    assert ("by category" in data.legend, "never the choice" in data.caption) == (expected, expected)


@pytest.mark.parametrize(("name", "expected"), [("on", False), ("a very long name " * 5, True)])
def test_plot_is_numbered_only_if_labels_do_not_fit(name, expected):
    analysis = analyze_run(build_input({"off": WEAK, name: STRONG}, costs={"off": TOKENS["off"], name: TOKENS["on"]}))
    assert cost_plot.build_plot(cost_plot.build_plot_data(analysis, Criteria(), "tokens"), SIZE)[1] == expected


@pytest.mark.parametrize(("costs", "expected_cost"), [(LATENCIES, "p95"), ({}, None)])
def test_plot_spec_is_valid_vega_lite(costs, expected_cost):
    criteria = {"longest_wait_s": 30, "accuracy_floor": 0.6}
    analysis = analyze_run(inputs := build_input({"off": WEAK, "on": STRONG}, costs=costs, criteria=criteria))
    cost = cost_plot.choose_cost_metric(analysis, inputs.criteria)
    assert cost == expected_cost
    plot, _ = cost_plot.build_plot(cost_plot.build_plot_data(analysis, inputs.criteria, cost), SIZE, (220, 260))
    assert plot.to_dict(validate=True)["layer"][-1]["encoding"]["fillOpacity"]["condition"]["test"] == "datum.faulty"
