from types import SimpleNamespace

import pytest

from thinkworth.runner.verdict.load import LoadPoint, LoadResult, apply_latency_limit
from thinkworth.runner.verdict.models import ConfigurationResult
from thinkworth.runner.verdict.reporting.load_chart import build_load_chart
from thinkworth.runner.verdict.reporting.load_summary import build_load_table, format_capacity


def build_analysis(curves, limit_s=10):
    """`curves` maps each thinking mode to its p95 by users. The last entry is the run's number of users."""
    results = []
    for mode, curve in curves.items():
        points = [
            LoadPoint(users=users, wait_median_s=1, wait_p95_s=p95, basis="measured") for users, p95 in curve.items()
        ]
        load = apply_latency_limit(LoadResult(**dict(points[-1]), curve=points), limit_s)
        results.append(ConfigurationResult(name=mode, thinking=mode, load=load))
    return SimpleNamespace(configurations=results)


@pytest.mark.parametrize(
    ("curves", "expected"),
    [
        (
            {"on": {4: 10, 20: 60}, "off": {24: 11, 20: 9}, "128": {12: 9, 20: 15}},
            "20 users without thinking, 12 with a 128-token budget and 4 with thinking",
        ),
        ({"off": {8: 2}, "on": {1: 11, 8: 90}}, "at least 8 users without thinking and none with thinking"),
        ({"80": {8: 90}}, "fewer than 8 users with an 80-token budget"),
        ({"high": {1: 2, 2: None, 4: 5}}, "1 user with high effort"),
        ({"on": {1: 11}}, "no users with thinking"),
    ],
)
def test_capacity_sentence_states_only_what_was_measured(curves, expected):
    assert format_capacity(build_analysis(curves)) == f"This machine serves {expected}."


def test_capacity_needs_a_limit():
    analysis = build_analysis({"off": {1: 2, 4: None}}, limit_s=None)
    (row,) = build_load_table(analysis)
    assert format_capacity(analysis) == "" and "Most users" not in row and row["p95 wait"] == "over any limit"


def test_chart_scale_includes_the_limit():
    layers = build_load_chart(build_analysis({"off": {1: 2, 2: None, 4: 5}}), 600).to_dict()["layer"]
    low, high = layers[-1]["encoding"]["y"]["scale"]["domain"]
    assert low < 2 and high > 600 and "Limit 600 s" in [layer["mark"].get("text") for layer in layers]
    assert build_load_chart(build_analysis({"off": {4: None}}), 10) is None
