"""Failed requests are not missing at random, so results must be valid under any imputation of their answers."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.analysis_inputs import build_input, make_outcomes
from typer.testing import CliRunner

from thinkworth.runner.cli.main import app
from thinkworth.runner.service.queue.early_stopping import find_decided_categories
from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.decision.error_bounds import BoundedComparison, compute_bounded_metrics
from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.inputs import ConfigurationInfo, Criteria
from thinkworth.runner.verdict.reporting.cost_plot import build_plot_data
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix

# 400 questions, of which the last 120 fail only with thinking on.
FALSE_SWITCH = {"off": "-" * 84 + "+" * 196 + "+" * 84 + "-" * 36, "on": "+" * 280 + "e" * 120}  # the true gain is 0

FALSE_STAY = {"off": "+" * 280 + "-" * 120, "on": "+" * 280 + "e" * 120}  # the true gain is 0.3


@pytest.mark.parametrize("is_sequential", [False, True])
@pytest.mark.parametrize(("outcomes", "observed_gain"), [(FALSE_SWITCH, 0.3), (FALSE_STAY, 0)])
def test_errors_on_hard_questions_prevent_decision(outcomes, observed_gain, is_sequential):
    analysis = analyze_run(build_input(outcomes, is_sequential=is_sequential))
    verdict = analysis.leading
    assert (verdict.decision, verdict.reason, verdict.errors, verdict.lean) == ("undecided", "errors", 120, None)
    assert (verdict.gain, verdict.worst_case.gain, verdict.best_case.gain) == pytest.approx((observed_gain, 0, 0.3))
    assert verdict.low < 0 and verdict.high > 0.3
    assert (verdict.use_meanwhile, analysis.recommended, verdict.more_questions) == ("off", "off", None)
    assert analysis.headline.startswith("Retry the 120 failed requests before deciding whether to turn thinking on")
    assert "+30 points" not in analysis.headline
    assert analysis.configurations[1].low < 0.7


def test_score_output_starts_with_retry_advice(tmp_path):
    replies = {"+": {"response": "4"}, "-": {"response": "5"}, "e": {"response": "", "finish_reason": "timeout"}}
    rows = [
        {"id": f"q{index}", "question": f"What is {index} + {4 - index}?", "answer": "4", "configuration": name}
        | replies[outcome]
        for name, outcomes in FALSE_SWITCH.items()
        for index, outcome in enumerate(outcomes)
    ]
    (path := tmp_path / "replies.jsonl").write_text("\n".join(map(json.dumps, rows)))
    output = CliRunner().invoke(app, ["score", str(path)], catch_exceptions=False).stdout
    assert output.lstrip().startswith("Retry the 120 failed requests")
    assert "Retry first: Retry" in output


def test_baseline_errors_are_imputed():
    verdict = analyze_run(build_input({"off": FALSE_SWITCH["on"], "on": FALSE_SWITCH["off"]})).leading
    assert (verdict.decision, verdict.worst_case.gain, verdict.best_case.gain) == ("undecided", -0.3, 0)
    assert verdict.reason == "errors"


@pytest.mark.parametrize(("correct_count", "decision"), [(180, "switch"), (80, "stay"), (110, "stay")])
def test_few_errors_do_not_change_decision(correct_count, decision):
    analysis = analyze_run(build_input({"off": make_outcomes(110, 1), "on": make_outcomes(correct_count, 3)}))
    assert (analysis.leading.decision, analysis.leading.errors) == (decision, 4)
    assert "retry" not in f"{analysis.headline} {analysis.next_steps}".lower()


def test_lean_that_errors_cannot_reverse_is_retained():
    verdict = analyze_run(build_input({"off": "-" * 20 + "+" * 80, "on": "+" * 93 + "e" * 7})).leading
    assert (verdict.decision, verdict.reason, verdict.lean) == ("undecided", "errors", "switch")
    assert verdict.use_meanwhile == "on" and verdict.more_questions > 0


def test_errors_and_cut_off_replies_are_tested_together():
    def get_decision(last_outcomes):
        return analyze_run(build_input({"off": "+" * 194 + "-" * 6, "on": "+" * 194 + last_outcomes})).leading.decision

    assert [get_decision(last_outcomes) for last_outcomes in ("eee---", "---ccc", "eeeccc")] == [
        "stay",
        "stay",
        "undecided",
    ]


def test_errors_in_some_repeats_are_imputed():
    outcomes = {"off": "+-" * 200, "on": "+e" * 200}
    verdict = analyze_run(build_input(outcomes, columns={"question": np.arange(400) // 2})).leading
    assert (verdict.gain, verdict.worst_case.gain, verdict.reason) == (0.5, 0, "errors")


def test_only_error_sensitive_categories_are_undecided_and_not_stopped():
    outcomes = {"off": make_outcomes(100) * 3, "on": make_outcomes(190, 2) + make_outcomes(100, 100) + "e" * 200}
    inputs = build_input(
        outcomes, columns={"category": np.repeat(["easy", "hard", "longest"], 200)}, is_sequential=True
    )
    analysis = analyze_run(inputs)
    assert [verdict.reason for verdict in analysis.verdicts] == ["errors", "gain_above_margin", "errors", "no_answers"]
    assert analysis.verdicts[3].headline.startswith("Retry the 200 failed requests")
    assert analysis.headline.startswith("Retry the 302") and "Turn thinking on for easy" in analysis.next_steps
    assert find_decided_categories(inputs, block_count=1) == {"easy"}


def test_errors_in_another_comparison_come_first_in_the_next_steps():
    outcomes = {"off": make_outcomes(100), "a": make_outcomes(170), "b": "-" * 10 + "e" * 90 + "+" * 100}
    analysis = analyze_run(build_input(outcomes))
    assert analysis.recommended == "a"
    assert analysis.next_steps.startswith("Retry the 90 failed requests")


def test_error_inflated_accuracy_affects_neither_recommendation_nor_frontier():
    outcomes = {"off": make_outcomes(60), "a": make_outcomes(170), "b": make_outcomes(140, 60)}
    costs = {name: {"completion_tokens": tokens} for name, tokens in {"off": 1.0, "a": 9.0, "b": 5.0}.items()}
    analysis = analyze_run(build_input(outcomes, costs=costs))
    assert [verdict.decision for verdict in analysis.verdicts] == ["switch", "switch"]
    assert analysis.recommended == "a"
    assert all(result.on_token_frontier for result in analysis.configurations)
    points = build_plot_data(analysis, Criteria(), "tokens").rows
    assert [point["label"] for point in points] == ["off", "a", "b (60 errors left out)"]


def test_errors_are_imputed_for_accuracy_floor():
    analysis = analyze_run(
        build_input({"off": make_outcomes(60), "on": make_outcomes(140, 60)}, criteria={"accuracy_floor": 0.8})
    )
    assert (analysis.leading.reason, analysis.recommended) == ("errors", None)
    assert analysis.headline.startswith("Retry")


@pytest.mark.parametrize(
    ("error_count", "reason", "recommended"), [(2, "gain_above_margin", "on"), (20, "errors", "off")]
)
def test_errors_are_imputed_for_latency_limit(error_count, reason, recommended):
    outcomes = {"off": make_outcomes(100), "on": make_outcomes(180, error_count)}
    costs = {name: {"wait_ms": 1000.0} for name in outcomes}
    analysis = analyze_run(build_input(outcomes, costs=costs, criteria={"longest_wait_s": 10}))
    assert (analysis.leading.reason, analysis.recommended) == (reason, recommended)


@pytest.mark.parametrize(
    ("budget_outcomes", "unlimited_outcomes", "expected"),
    [
        (make_outcomes(180, 1), make_outcomes(180, 1), (256, True)),
        (make_outcomes(140, 60), make_outcomes(180), (None, False)),
        (make_outcomes(140), make_outcomes(140, 60), (None, False)),
    ],
)
def test_budget_is_selected_only_if_robust_to_errors(budget_outcomes, unlimited_outcomes, expected):
    outcomes = {"off": make_outcomes(100), "256": budget_outcomes, "on": unlimited_outcomes}
    (curve,) = analyze_run(
        build_input(outcomes, configurations=[ConfigurationInfo(name=name, thinking=name) for name in outcomes])
    ).budget_curves
    assert (curve.smallest_budget, curve.settled) == expected
    assert curve.summary.startswith("Retry the 60") == (expected[0] is None)


def test_policy_counts_errors_against_thinking():
    outcomes = {
        "off": make_outcomes(100, total=400) + FALSE_SWITCH["off"],
        "on": make_outcomes(300, total=400) + FALSE_SWITCH["on"],
    }
    (policy,) = analyze_run(build_input(outcomes, columns={"category": np.repeat(["easy", "hard"], 400)})).policies
    assert (policy.think_for, policy.gain) == (["easy"], 0.25)
    assert policy.summary.startswith("Retry the 120 failed requests, which could add hard")


@pytest.mark.parametrize("error_rate", [0.05, 0.3, 1])
@pytest.mark.parametrize("target", ["switch", "stay"])
def test_false_verdict_rate_under_adversarial_errors(target, error_rate):
    """The true gain equals the margin, and only answers unfavourable to `target` fail."""
    run_count, question_count = 400, 200
    rng = np.random.default_rng(7)
    answer_count = run_count * question_count
    change = rng.choice([1, -1, 0], answer_count, p=[0.2, 0.15, 0.65])
    both_correct = (change == 0) & (rng.random(answer_count) < 0.7)
    off_outcomes, on_outcomes = (np.where(both_correct | (change == sign), "+", "-") for sign in (-1, 1))
    is_failure = (change == (-1 if target == "switch" else 1)) & (rng.random(answer_count) < error_rate)
    failure_mode = rng.integers(0, 3, answer_count)  # 0 fails the baseline, 1 the candidate, 2 both
    outcomes = {
        "off": np.where(is_failure & (failure_mode != 1), "e", off_outcomes),
        "on": np.where(is_failure & (failure_mode != 0), "e", on_outcomes),
    }
    # Each simulated run is a category, tested at the full alpha.
    inputs = build_input(outcomes, columns={"category": np.arange(answer_count) // question_count}, is_sequential=True)
    matrix, pair = AnswerMatrix(inputs), Pair(*inputs.configurations)
    # Verdicts read no accuracy interval, so both tests share the metrics.
    baseline, candidate = (compute_bounded_metrics(matrix, matrix.rows[name], inputs, None) for name in outcomes)
    group_indexes, alpha = range(1, matrix.group_count), np.full(matrix.group_count, 0.05)
    for is_sequential in (False, True):
        comparison = BoundedComparison(pair, matrix, replace(inputs, is_sequential=is_sequential), alpha)
        verdicts = [
            comparison.compute_verdict(group_index, baseline[group_index], candidate[group_index])
            for group_index in group_indexes
        ]
        assert np.mean([verdict.decision != "undecided" for verdict in verdicts]) <= 0.06, f"{is_sequential=}"
        assert np.mean([verdict.low <= 0.05 <= verdict.high for verdict in verdicts]) >= 0.94, f"{is_sequential=}"
