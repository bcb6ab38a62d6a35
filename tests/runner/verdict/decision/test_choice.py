import numpy as np
import pytest
from scipy.stats import dirichlet
from support.analysis_inputs import STRONG, WEAK, build_input, make_outcomes
from support.helpers import load_benchmark

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo
from thinkworth.runner.verdict.load import LoadResult
from thinkworth.runner.verdict.reporting.summary import list_figures, select_comparison

benchmark = load_benchmark("choice")


def make_pair(fixed_count, broke_count, total):
    shared_outcomes = ("+-" * total)[: total - fixed_count - broke_count]
    return {
        "off": "-" * fixed_count + "+" * broke_count + shared_outcomes,
        "on": "+" * fixed_count + "-" * broke_count + shared_outcomes,
    }


@pytest.mark.parametrize(
    ("counts", "choice", "level"),
    [
        ((12, 4, 60), "on", "too_early"),
        ((12, 3, 60), "on", "safe"),
        ((2, 3, 60), "off", "safe"),
        ((25, 2, 60), "on", "proven"),
    ],
)
def test_choice_matches_the_dirichlet_posterior(counts, choice, level):
    analysis = analyze_run(build_input(make_pair(*counts)))
    verdict, recommendation = analysis.leading, analysis.recommendation
    fixed, broke, _ = dirichlet.rvs([counts[0] + 0.5, counts[1] + 0.5, 61 - sum(counts[:2])], 50_000, 0).T
    advantage = (fixed - broke - 0.05) * (1 if choice == "on" else -1)
    assert (verdict.choice, verdict.level, recommendation.choice, recommendation.level) == (choice, level) * 2
    assert verdict.probability == recommendation.probability == pytest.approx(np.mean(advantage > 0), abs=0.02)
    assert verdict.expected_loss == pytest.approx(np.maximum(-advantage, 0).mean(), rel=0.15, abs=0.0001)


def test_small_sample_is_never_safe():
    verdict = analyze_run(build_input(make_pair(4, 0, 12), criteria={"margin": 0}, is_sequential=True)).leading
    assert verdict.expected_loss < 0.0025 and verdict.level == "too_early"


@pytest.mark.parametrize("code", ["?", "c", "e"])
def test_unknown_outcomes_increase_the_expected_loss(code):
    def get_loss(last_code):
        return analyze_run(build_input({"off": WEAK, "on": WEAK[:80] + last_code * 20})).leading.expected_loss

    assert get_loss("-") < 0.0005 < 0.005 < get_loss(code)


def test_passages_reduce_the_probability_unless_all_questions_share_one():
    def get_verdict(passage_size):
        return analyze_run(
            build_input({"off": WEAK, "on": STRONG}, columns={"passage": np.arange(100) // passage_size})
        ).leading

    assert get_verdict(25).probability < 0.9 < get_verdict(1).probability == get_verdict(100).probability
    assert (get_verdict(100).decision, get_verdict(100).level) == ("undecided", "safe")


def test_shrinkage_reduces_the_probability_of_the_best_candidate():
    rng = np.random.default_rng(0)
    scores = {"off": 30, "a": 40, "b": 31, "c": 32, "d": 30}
    outcomes = {name: rng.permutation(list(make_outcomes(count, total=60))) for name, count in scores.items()}
    single_verdict = analyze_run(build_input({name: outcomes[name] for name in ("off", "a")})).leading
    analysis = analyze_run(build_input(outcomes))
    assert analysis.recommendation.probability <= analysis.leading.probability < single_verdict.probability - 0.05


def test_forecast_decreases_with_more_questions_and_states_their_duration():
    costs = {"off": {"machine_ms": 1000.0}, "on": {"machine_ms": 5000.0}}
    recommendation = analyze_run(build_input(make_pair(9, 4, 60), costs=costs)).recommendation
    first, second = recommendation.forecasts
    assert recommendation.expected_loss > first.expected_loss > second.expected_loss > 0
    assert (first.questions, first.seconds, second.seconds) == pytest.approx((50, 300, 1200))


def test_estimated_latency_over_the_limit_is_never_recommended():
    configurations = [ConfigurationInfo(name=name, wait_basis="estimated") for name in ("off", "on")]
    costs, criteria = {"off": {"wait_ms": 9000.0}, "on": {"wait_ms": 113_000.0}}, {"longest_wait_s": 100}
    analysis = analyze_run(
        build_input({"off": WEAK, "on": STRONG}, configurations=configurations, costs=costs, criteria=criteria)
    )
    assert (analysis.recommended, analysis.leading.choice) == ("off", "off")
    assert analysis.recommendation.exclusions == [
        '"on" is ruled out: its p95 wait is about 113 s, over your limit of 100 s.'
    ]


@pytest.mark.parametrize(
    ("p95_s", "reason", "passed"), [(20, "too_slow", True), (9, "gain_above_margin", True), (None, "wait_unsure", None)]
)
def test_latency_limit_applies_at_the_teams_load(p95_s, reason, passed):
    configurations = [
        ConfigurationInfo(
            name=name, load=p95_s and LoadResult(users=20, wait_median_s=1, wait_p95_s=value, basis="measured")
        )
        for name, value in (("off", 3), ("on", p95_s))
    ]
    costs, criteria = {"off": {"wait_ms": 1000.0}, "on": {"wait_ms": 5800.0}}, {"longest_wait_s": 10}
    inputs = build_input(
        {"off": WEAK, "on": STRONG}, configurations=configurations, costs=costs, criteria=criteria, users=20
    )
    analysis = analyze_run(inputs)
    assert (analysis.leading.reason, analysis.recommended) == (reason, "off" if p95_s == 20 else "on")
    assert (analysis.recommendation.limits[0].passed, analysis.recommendation.level == "too_early") == (
        passed,
        not passed,
    )


def test_ungraded_answers_come_before_any_advice():
    outcomes = {"off": "+-" * 15 + "?" * 30, "on": "+-" * 15 + "?" * 30}
    columns = {"category": ["short"] * 30 + ["open"] * 30}
    analysis = analyze_run(build_input(outcomes, columns=columns, costs={"on": {"answer_hash": 2}}))
    assert analysis.headline.startswith("Grade these first: 60 answers") and "more questions" not in analysis.next_steps
    for verdict in analysis.verdicts[:2]:
        assert (verdict.badge, verdict.lean, verdict.more_questions) == ("Grade first", None, None)
        assert verdict.low < -0.5 and verdict.high > 0.5


@pytest.mark.parametrize(("code", "blocker_kind"), [("-", "check"), ("c", None)])
def test_near_zero_accuracy_requests_a_check_of_expected_answers(code, blocker_kind):
    recommendation = analyze_run(build_input(dict.fromkeys(["off", "on"], "+" + code * 99))).recommendation
    assert (recommendation.blocker_kind, recommendation.level) == (blocker_kind, "too_early")


@pytest.mark.parametrize(("configuration_count", "design"), [(2, (60, 1, 1)), (2, (12, 3, 2)), (5, (30, 1, 1))])
def test_stated_probability_and_loss_are_calibrated(configuration_count, design):
    rng = np.random.default_rng(1)
    truths = benchmark.draw_truths(np.linspace(-0.1, 0.5, 13), configuration_count, 300, rng)
    outcomes = benchmark.simulate_outcomes(truths, rng, *design)
    result = benchmark.calibrate_verdicts(outcomes, truths, passage_size=design[1], repeats=design[2])
    assert result.stated_probability == pytest.approx(result.right_rate, abs=0.05)
    assert 1 / 1.5 < result.stated_loss / result.real_loss < 1.5


@pytest.mark.parametrize(("code", "choice"), [("-", "on"), ("?", "off"), ("c", "off")])
def test_cheaper_candidate_is_chosen_only_if_unknown_outcomes_cannot_make_it_worse(code, choice):
    costs = {"off": {"completion_tokens": 400.0}, "on": {"completion_tokens": 100.0}}
    outcomes = {"off": "+" * 100 + code * 100, "on": make_outcomes(100)}
    assert analyze_run(build_input(outcomes, costs=costs)).recommended == choice


def test_choice_is_the_only_side_within_the_limit_despite_a_firm_decision():
    configurations = [ConfigurationInfo(name=name, wait_basis="estimated") for name in ("off", "on")]
    kwargs = {"costs": {"off": {"wait_ms": 113_000.0}, "on": {"wait_ms": 95_000.0}}, "configurations": configurations}
    analysis = analyze_run(build_input({"off": WEAK, "on": WEAK}, criteria={"longest_wait_s": 100}, **kwargs))
    assert (analysis.leading.decision, analysis.leading.choice, analysis.recommended) == ("stay", "on", "on")
    assert analysis.recommendation.level != "proven"


def test_choice_is_not_safe_before_the_load_test():
    kwargs = {"costs": {name: {"wait_ms": 1000.0} for name in ("off", "on")}, "criteria": {"longest_wait_s": 10}}
    levels = [
        analyze_run(build_input(make_pair(12, 3, 60), users=users, **kwargs)).leading.level for users in (None, 20)
    ]
    assert levels == ["safe", "too_early"]


def test_ungraded_answers_wait_for_an_active_judge_and_show_no_accuracy():
    outcomes = dict.fromkeys(["off", "on"], "+" * 6 + "?" * 26)
    analysis = analyze_run(build_input(outcomes, costs={"on": {"answer_hash": 2}}, is_judging=True))
    assert analysis.headline.startswith("The judge has yet to grade 52 answers.")
    assert (analysis.recommendation.blocker_kind, analysis.recommendation.effect) == (None, "")
    assert list_figures(analysis, select_comparison(analysis))[0] == ("Accuracy", "–", "26 answers ungraded")
