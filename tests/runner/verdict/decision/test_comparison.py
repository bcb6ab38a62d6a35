import numpy as np
import pytest
from support.analysis_inputs import FAULT, STRONG, WEAK, build_input

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo


def compute_verdict(off_outcomes, on_outcomes, **kwargs):
    return analyze_run(build_input({"off": off_outcomes, "on": on_outcomes}, **kwargs)).verdicts[0]


def test_clear_gain_is_a_switch():
    verdict = compute_verdict(WEAK, STRONG)
    assert (verdict.decision, verdict.fixed, verdict.broke, verdict.questions, verdict.lean) == (
        "switch",
        35,
        0,
        100,
        None,
    )
    assert verdict.gain == pytest.approx(0.35)


@pytest.mark.parametrize(("question_count", "decision"), [(12, "undecided"), (72, "undecided"), (74, "stay")])
def test_stay_needs_about_75_identical_outcomes(question_count, decision):
    assert compute_verdict("+-" * (question_count // 2), "+-" * (question_count // 2)).decision == decision


@pytest.mark.parametrize("cluster_column", ["passage", "question"])
def test_correlated_answers_reduce_effective_size(cluster_column):
    assert compute_verdict(WEAK, STRONG, columns={cluster_column: np.arange(100) // 20}).decision == "undecided"


def test_sequential_test_decides_despite_one_large_cluster():
    passage = np.where(np.arange(200) % 20, np.arange(200), 0)
    assert compute_verdict(WEAK * 2, STRONG * 2, columns={"passage": passage}, is_sequential=True).decision == "switch"


def test_suggested_sample_size_reaches_decision():
    off_outcomes, on_outcomes = "+" * 5 + "-" * 5, "+" * 7 + "-" * 3
    verdict = compute_verdict(off_outcomes, on_outcomes)
    assert (verdict.decision, verdict.lean) == ("undecided", "switch")
    multiplier = 1 + verdict.more_questions // 10
    assert compute_verdict(off_outcomes * multiplier, on_outcomes * multiplier, is_sequential=True).decision == "switch"
    assert (
        compute_verdict(
            off_outcomes * (multiplier * 2 // 3), on_outcomes * (multiplier * 2 // 3), is_sequential=True
        ).decision
        == "undecided"
    )


def test_gain_at_margin_has_no_sample_size_estimate():
    assert compute_verdict(WEAK, "+" * 60 + "-" * 40).more_questions is None


@pytest.mark.parametrize(
    ("off_outcomes", "on_outcomes", "reason"),
    [
        ("+" * 55 + "?" * 35 + "-" * 10, STRONG, "unreviewed"),
        (WEAK, "+" * 55 + "?" * 20 + "-" * 25, "unreviewed"),
        ("+" * 55 + "??" + "-" * 43, STRONG, "gain_above_margin"),
        (WEAK, "+" * 90 + "?" * 10, "gain_above_margin"),
        ("+" * 80 + "?" * 20, "+" * 80 + "?" * 20, "gain_below_margin"),
        ("+" * 55 + "c" * 35 + "-" * 10, STRONG, "cut_off"),
        (WEAK, "+" * 20 + "c" * 80, "cut_off"),
        (WEAK, "+" * 90 + "c" * 10, "gain_above_margin"),
        (STRONG, "+" * 50 + "cc" + "-" * 48, "gain_below_margin"),
        (WEAK, "+" * 20 + "n" * 80, "gain_below_margin"),
    ],
)
def test_unresolved_answers_block_only_sensitive_verdicts(off_outcomes, on_outcomes, reason):
    verdict = compute_verdict(off_outcomes, on_outcomes)
    assert verdict.reason == reason
    assert (verdict.decision == "undecided") == (reason in ("unreviewed", "cut_off"))


def test_cut_offs_suggest_max_tokens_unless_it_is_a_hard_limit():
    configurations = [ConfigurationInfo(name=name, max_tokens=512) for name in ("off", "on")]
    on_outcomes = "+" * 55 + "c" * 45
    verdict = compute_verdict(WEAK, on_outcomes, configurations=configurations)
    assert (verdict.cap_to_try, verdict.use_meanwhile, verdict.more_questions) == (4096, "off", None)
    assert (
        compute_verdict(WEAK, on_outcomes, configurations=configurations, criteria={"cap_is_limit": True}).decision
        == "stay"
    )


def test_errors_and_missing_rows_are_not_wrong_answers():
    verdict = compute_verdict("++++--", "++e +-")
    assert (verdict.questions, verdict.gain, verdict.broke, verdict.candidate_accuracy) == (4, 0.25, 0, 0.75)
    assert (verdict.errors, verdict.worst_case.gain, verdict.best_case.gain) == (1, 0, 0.2)
    unpaired_verdict = compute_verdict("++", "ee")
    assert (unpaired_verdict.gain, unpaired_verdict.low, unpaired_verdict.decision, unpaired_verdict.reason) == (
        None,
        None,
        "undecided",
        "no_answers",
    )


@pytest.mark.parametrize("faulty_name", ["off", "on"])
def test_fault_in_either_configuration_is_invalid_and_never_recommended(faulty_name):
    configurations = [
        ConfigurationInfo(name=name, findings=FAULT if name == faulty_name else ()) for name in ("off", "on")
    ]
    costs = {"off": {"wait_ms": 1.0}, "on": {"wait_ms": 9.0}}
    analysis = analyze_run(build_input({"off": WEAK, "on": STRONG}, configurations=configurations, costs=costs))
    assert analysis.verdicts[0].decision == "invalid"
    assert FAULT[0].message in analysis.verdicts[0].explanation
    assert {analysis.recommended, faulty_name} == {"off", "on"}
    assert [configuration.name for configuration in analysis.configurations if configuration.on_frontier] == [
        analysis.recommended
    ]


def test_invalid_comparisons_consume_no_alpha():
    configurations = [
        ConfigurationInfo(name="off"),
        ConfigurationInfo(name="on"),
        ConfigurationInfo(name="bad", findings=FAULT),
    ]
    analysis = analyze_run(build_input({"off": WEAK, "on": STRONG, "bad": WEAK}, configurations=configurations))
    assert analysis.verdicts[0].low == compute_verdict(WEAK, STRONG).low


@pytest.mark.parametrize(
    ("latencies", "on_outcomes", "reason"),
    [
        ((1, 20), STRONG, "too_slow"),
        ((1, 9), STRONG, "gain_above_margin"),
        ((20, 9), WEAK, "baseline_too_slow"),
        ((20, np.nan), WEAK, "gain_below_margin"),
    ],
)
def test_latency_limit_determines_reason(latencies, on_outcomes, reason):
    costs = {name: {"wait_ms": 1000.0 * latency} for name, latency in zip(("off", "on"), latencies, strict=True)}
    assert compute_verdict(WEAK, on_outcomes, costs=costs, criteria={"longest_wait_s": 10}).reason == reason


@pytest.mark.parametrize(
    ("criteria", "reason", "recommended"),
    [
        ({"accuracy_floor": 0.7}, "gain_above_margin", "on"),
        ({"accuracy_floor": 0.88}, "floor_unsure", "on"),
        ({"accuracy_floor": 0.99}, "below_floor", None),
        ({"accuracy_floor": 0.7, "margin": 0.6}, "reaches_floor", "on"),
        ({"accuracy_floor": 0.4, "margin": 0.6}, "gain_below_margin", "off"),
    ],
)
def test_accuracy_floor_determines_reason_and_recommendation(criteria, reason, recommended):
    analysis = analyze_run(build_input({"off": WEAK, "on": STRONG}, criteria=criteria))
    assert (analysis.verdicts[0].reason, analysis.recommended) == (reason, recommended)
