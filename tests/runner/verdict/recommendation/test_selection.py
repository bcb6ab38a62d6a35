from support.analysis_inputs import build_input, make_outcomes

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo


def make_configuration(template, mode, **kwargs):
    return ConfigurationInfo(name=f"{template} {mode}", model="m", template=template, thinking=mode, **kwargs)


def test_accuracy_outranks_pairwise_wins():
    scores = {"model off": 170, "model on": 80, "x off": 60, "x on": 120}
    configurations = [make_configuration(*name.split()) for name in scores]
    assert (
        analyze_run(
            build_input({name: make_outcomes(count) for name, count in scores.items()}, configurations=configurations)
        ).recommended
        == "model off"
    )


def test_noninferior_cheaper_candidate_is_recommended():
    costs = {"big": {"wait_ms": 5000.0}, "small": {"wait_ms": 1000.0}}
    analysis = analyze_run(build_input({"big": make_outcomes(150), "small": make_outcomes(150)}, costs=costs))
    assert (analysis.recommended, analysis.leading.decision) == ("small", "stay")
    assert "as good for less" in analysis.leading.headline


def test_differing_unreviewed_answers_block_decision():
    inputs = build_input(dict.fromkeys(["off", "on"], "+" * 140 + "?" * 60), costs={"on": {"answer_hash": 2}})
    assert (analyze_run(inputs).leading.decision, analyze_run(inputs).leading.reason) == ("undecided", "unreviewed")


def test_estimated_latency_near_limit_is_undecided():
    def get_verdict(basis):
        configurations = [make_configuration("model", mode, wait_basis=basis) for mode in ("off", "on")]
        costs = {"model off": {"wait_ms": 1000.0}, "model on": {"wait_ms": 30_100.0}}
        outcomes = {"model off": make_outcomes(100), "model on": make_outcomes(180)}
        return analyze_run(
            build_input(outcomes, configurations=configurations, costs=costs, criteria={"longest_wait_s": 30})
        ).leading

    assert (get_verdict("estimated").decision, get_verdict("estimated").use_meanwhile) == ("undecided", "model off")
    assert get_verdict("measured").reason == "too_slow"


def test_no_budget_is_selected_without_matching_baseline():
    configurations = [
        make_configuration("model", "off", variant=1),
        make_configuration("model", "128"),
        make_configuration("model", "256"),
    ]
    outcomes = {
        "model off": make_outcomes(2, total=12),
        "model 128": make_outcomes(6, total=12),
        "model 256": make_outcomes(7, total=12),
    }
    (curve,) = analyze_run(build_input(outcomes, configurations=configurations)).budget_curves
    assert (curve.smallest_budget, curve.settled, len(curve.points)) == (None, False, 2)
