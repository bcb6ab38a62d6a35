import pytest
from support.analysis_inputs import build_input, make_outcomes

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo


def analyze_budgets(correct_counts):
    configurations = [ConfigurationInfo(name=name, thinking=name) for name in correct_counts]
    thinking_tokens = {name: int({"off": 0, "on": 900}.get(name, name)) for name in correct_counts}
    costs = {
        name: {"answer_tokens": 30.0, "completion_tokens": 30.0 + count} for name, count in thinking_tokens.items()
    }
    outcomes = {name: make_outcomes(count) for name, count in correct_counts.items()}
    return analyze_run(build_input(outcomes, configurations=configurations, costs=costs))


def test_smallest_budget_that_retains_the_gain_is_recommended():
    analysis = analyze_budgets({"on": 180, "1024": 180, "256": 179, "64": 130, "off": 100})
    (curve,) = analysis.budget_curves
    assert [point.budget for point in curve.points] == [0, 64, 256, 1024, None]
    assert (curve.smallest_budget, curve.cap_needed, curve.settled) == (256, 320, True)
    assert analysis.recommended == "256"


def test_budget_without_significance_is_inconclusive():
    (curve,) = analyze_budgets({"off": 100, "on": 180, "256": 172}).budget_curves
    assert (curve.smallest_budget, curve.settled) == (256, False)


@pytest.mark.parametrize(
    ("correct_count", "expected_text"), [(180, "try a larger one"), (104, "No budget tried shows a gain")]
)
def test_no_budget_is_selected_without_gain(correct_count, expected_text):
    (curve,) = analyze_budgets({"off": 100, "on": correct_count, "256": 102}).budget_curves
    assert curve.smallest_budget is None
    assert expected_text in curve.summary


@pytest.mark.parametrize(("review_count", "expected_budget"), [(9, 256), (40, None)])
def test_unreviewed_answers_prevent_a_settled_budget(review_count, expected_budget):
    outcomes = {"off": make_outcomes(60), "256": make_outcomes(150)}
    outcomes["on"] = outcomes["256"][:-review_count] + "?" * review_count
    infos = [ConfigurationInfo(name=mode, thinking=mode) for mode in outcomes]
    (curve,) = analyze_run(build_input(outcomes, configurations=infos)).budget_curves
    assert (curve.smallest_budget, curve.settled) == (expected_budget, False)
