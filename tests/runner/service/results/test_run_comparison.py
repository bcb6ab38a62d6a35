import itertools
import random

import pytest

from thinkworth.db import reviews, runs
from thinkworth.runner.cli import gates
from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import Finding
from thinkworth.runner.runs.spec import Configuration, TemplateChoice
from thinkworth.runner.service.results.comparison_models import ComparisonRequest
from thinkworth.runner.service.results.config_diff import match_configurations
from thinkworth.runner.service.runs.decisions import TeamDecision

HIGH_ACCURACY, LOW_ACCURACY = "c" * 36 + "w" * 4, "w" * 20 + "c" * 17 + "w" * 3
FAULT = {"findings": [Finding(code="no-end-marker", severity="fault", message="It never ends a turn.")]}


@pytest.fixture
def compare_runs(workspace):
    return lambda old_run_id, new_run_id, pair=None: workspace.results.compare_runs(
        ComparisonRequest(before=old_run_id, after=new_run_id, pair=pair)
    )


@pytest.fixture
def list_failures(workspace):
    def list_gate_failures(run_id, min_accuracy=None, baseline=None):
        report = workspace.results.build_report(run_id)
        results = gates.check_gates(workspace, report, min_accuracy, baseline and str(baseline))
        return [result.message for result in results if not result.passed]

    return list_gate_failures


def test_questions_are_paired_by_content_regardless_of_order(make_run, compare_runs):
    old_run_id = make_run({"off": HIGH_ACCURACY, "on": LOW_ACCURACY})
    new_run_id = make_run(
        {"on": HIGH_ACCURACY[::-1] + "ww", "off": LOW_ACCURACY[::-1] + "cc"}, numbers=[*range(39, -1, -1), 50, 51]
    )
    comparison = compare_runs(old_run_id, new_run_id)
    on_match, off_match = comparison.matches
    assert (on_match.overall.direction, off_match.overall.direction) == ("better", "worse")
    assert (off_match.overall.verdict.questions, off_match.overall.verdict.gain) == (40, pytest.approx(-19 / 40))
    assert (off_match.fixed, sorted(off_match.broke)) == ([(36, 3)], [(index, 39 - index) for index in range(20)])
    assert (off_match.before.accuracy, off_match.after.accuracy, off_match.overall.verdict.wait_ratio) == (
        0.9,
        17 / 40,
        1,
    )
    assert [change.verdict.category for change in off_match.categories] == ["sums", "算术"]
    assert "Only the 40 in both" in comparison.cautions[0]
    assert compare_runs(old_run_id, new_run_id, ("off", "off")).matches == [off_match]
    assert compare_runs(old_run_id, new_run_id, ("off", "on")).matches[0].overall.verdict.gain == 0


@pytest.mark.parametrize(("hardware", "expected"), [("A GPU", "the other on A GPU"), (None, "unknown")])
def test_latency_is_not_compared_across_hardware(make_run, compare_runs, hardware, expected):
    (match,) = compare_runs(
        make_run({"off": HIGH_ACCURACY}), make_run({"off": HIGH_ACCURACY}, metadata={"hardware": hardware})
    ).matches
    assert all(change.verdict.wait_ratio is None for change in (match.overall, *match.categories))
    assert expected in match.cautions[0] and "wait" not in match.overall.verdict.headline


def test_metadata_differences_are_listed(make_run, compare_runs):
    settings = {"template": TemplateChoice(text="{{ other }}"), "max_tokens": 99, "metadata": {"model_hash": "b"}}
    (match,) = compare_runs(make_run({"off": "cw"}), make_run({"off": "cw"}, **settings)).matches
    assert [difference.setting for difference in match.differences] == [
        "Model's SHA-256",
        "Template's SHA-256",
        "Token cap",
    ]
    assert match.template_diff.endswith("-{{ messages }}\n+{{ other }}")


def test_unfinished_run_counts_only_completed_blocks(workspace, make_run, compare_runs, list_failures):
    old_run_id, new_run_id = make_run({"off": HIGH_ACCURACY}), make_run({"off": HIGH_ACCURACY[:-1]}, numbers=range(40))
    runs.update_run(workspace.store, new_run_id, status="cancelled", planned=40)
    comparison = compare_runs(old_run_id, new_run_id)
    assert (
        comparison.matches[0].overall.verdict.questions
        == workspace.results.build_report(new_run_id).configurations[0].answered
        < 39
    )
    assert "unfinished" in comparison.cautions[0]
    assert "cannot be checked" in list_failures(new_run_id, min_accuracy=0.1)[0]
    assert "cancelled" in list_failures(old_run_id, baseline=new_run_id)[0]
    with pytest.raises(UserError, match="finished run"):
        gates.check_gate_options(workspace, min_accuracy=None, no_worse_than=str(new_run_id))


def test_configurations_match_by_model_unless_ambiguous():
    def build_configurations(*models):
        return [Configuration(name=model, model=model, template=TemplateChoice(), thinking="on") for model in models]

    assert match_configurations(build_configurations("a", "b"), build_configurations("c", "a")) == [(1, 0), (0, 1)]
    assert match_configurations(build_configurations("a", "b"), build_configurations("c")) == []


def test_min_accuracy_gate_checks_decided_or_recommended_configuration(workspace, make_run, list_failures):
    run_id = make_run({"off": LOW_ACCURACY, "on": HIGH_ACCURACY})
    assert list_failures(run_id, min_accuracy=0.9) == []
    assert '"on" (recommended) got 36 of 40' in list_failures(run_id, min_accuracy=0.91)[0]
    workspace.decisions.record_decision(run_id, TeamDecision(configuration="off", who="Mai"))
    assert "team's choice" in list_failures(run_id, min_accuracy=0.9)[0]
    assert "server errors" in list_failures(make_run({"off": "ceee"}), min_accuracy=0.5)[0]
    assert "No configuration" in list_failures(make_run({"off": HIGH_ACCURACY}, metadata=FAULT), min_accuracy=0)[0]


def test_regressions_and_unverifiable_gates_fail(make_run, list_failures):
    baseline_id = make_run({"off": HIGH_ACCURACY})
    for run_id, cause in [
        (make_run({"off": LOW_ACCURACY}), "is worse than in run 1"),
        (make_run({"off": LOW_ACCURACY.replace("w", "k")}), "is worse than in run 1"),
        (make_run({"off": LOW_ACCURACY.replace("w", "r")}), "Reviewing"),
        (make_run({"off": "e" + HIGH_ACCURACY[1:]}), "server errors"),
        (make_run({"off": "e" * 40}), "server errors"),
        (make_run({"off": HIGH_ACCURACY}, metadata=FAULT), "no-end-marker"),
        (make_run({"off": HIGH_ACCURACY}, numbers=range(100, 140)), "No question is shared"),
        (make_run({"on": HIGH_ACCURACY}), "No configuration"),
        (baseline_id, "itself"),
    ]:
        assert cause in list_failures(run_id, baseline=baseline_id)[0]


def test_errors_that_could_reverse_change_make_direction_unclear(make_run, compare_runs):
    old_run_id = make_run({"off": "w" * 40 + "c" * 160})
    (match,) = compare_runs(old_run_id, make_run({"off": "c" * 140 + "e" * 60})).matches
    verdict = match.overall.verdict
    assert (match.overall.direction, verdict.reason, verdict.worst_case.gain) == ("unclear", "errors", -0.1)
    assert verdict.headline.startswith("Retry the 60 failed requests before comparing")
    assert match.lost_to_errors == 60
    (match,) = compare_runs(old_run_id, make_run({"off": "c" * 198 + "ee"})).matches
    assert (match.overall.direction, match.overall.verdict.errors) == ("better", 2)


@pytest.mark.parametrize("later_outcome", ["w", "e"])
def test_baseline_errors_fail_gate_only_if_they_could_hide_regression(make_run, list_failures, later_outcome):
    def check_gate(error_count):
        baseline_id = make_run({"off": HIGH_ACCURACY + "e" * error_count})
        return list_failures(make_run({"off": HIGH_ACCURACY + later_outcome * error_count}), baseline=baseline_id)

    assert check_gate(1) == []
    assert "could hide a drop" in check_gate(20)[0]


def test_min_accuracy_gate_reports_errors_only_if_decisive(make_run, list_failures):
    assert list_failures(make_run({"off": HIGH_ACCURACY + "e"}), min_accuracy=0.85) == []
    assert (
        "Retrying its 10 server errors"
        in list_failures(make_run({"off": HIGH_ACCURACY + "e" * 10}), min_accuracy=0.91)[0]
    )
    assert "error" not in list_failures(make_run({"off": HIGH_ACCURACY + "e"}), min_accuracy=0.95)[0]


def test_noise_is_not_a_regression(make_run, list_failures):
    generator = random.Random(1)
    run_ids = [
        make_run({mode: "".join(generator.choices("cw", (7, 3), k=60)) for mode in ("off", "on")}) for _ in range(5)
    ]
    assert not any(
        list_failures(new_run_id, baseline=old_run_id)
        for old_run_id in run_ids
        for new_run_id in run_ids
        if old_run_id != new_run_id
    )


def test_gate_options_are_validated_and_resolved_before_run(workspace, make_run):
    make_run({"off": "c"})
    assert gates.check_gate_options(workspace, min_accuracy=0.8, no_worse_than="latest") == "1"
    for min_accuracy, baseline, cause in [(80, None, "0.8"), (float("nan"), None, "0.8"), (None, "7", "no run 7")]:
        with pytest.raises(UserError, match=cause):
            gates.check_gate_options(workspace, min_accuracy=min_accuracy, no_worse_than=baseline)


def test_identical_replies_share_override(workspace, make_run, compare_runs, list_failures):
    def override_answers(run_id, questions, outcome, *, by_model=False):
        answers = [reviews.AnswerId(0, question, 0) for question in questions]
        reviews.add_overrides(workspace.store, run_id, answers, outcome, "Mai", by_model=by_model)

    outcomes = "r" * 14 + "c" * 26
    old_run_id = make_run({"off": outcomes})
    new_run_id = make_run({"off": outcomes[::-1]}, numbers=range(39, -1, -1), reply="Answer: 1\n")
    reworded_run_id = make_run({"off": outcomes}, reply="Answer: one")
    override_answers(old_run_id, range(14), "correct")
    for run_pair in ((old_run_id, new_run_id), (new_run_id, old_run_id)):
        (match,) = compare_runs(*run_pair).matches
        assert (match.fixed, match.broke, match.before.accuracy, match.after.accuracy) == ([], [], 1, 1)
        assert "changes 14 outcomes" in match.cautions[0]
    assert list_failures(new_run_id, baseline=old_run_id) == []

    override_answers(new_run_id, [39], "wrong")
    override_answers(new_run_id, [38], "wrong", by_model=True)
    (match,) = compare_runs(old_run_id, new_run_id).matches
    assert (match.broke, match.before.accuracy, match.after.accuracy) == ([], 39 / 40, 39 / 40)

    (match,) = compare_runs(old_run_id, reworded_run_id).matches
    assert (len(match.broke), match.overall.label, match.cautions) == (14, "Review first", [])
    assert match.overall.verdict.headline.startswith("Review the unsure answers before comparing: -35 points")


def test_no_clear_change_label_requires_interval_containing_zero(make_run, compare_runs):
    generator = random.Random(2)
    weights = [(9, 1, 0, 0, 0), (2, 8, 0, 0, 0), (4, 0, 6, 0, 0), (4, 1, 0, 5, 0), (6, 1, 2, 0, 1)]
    run_ids = [make_run({"off": "".join(generator.choices("cwrke", run_weights, k=60))}) for run_weights in weights]
    labels = set()
    for old_run_id, new_run_id in itertools.permutations(run_ids, 2):
        (match,) = compare_runs(old_run_id, new_run_id).matches
        for change in (match.overall, *match.categories):
            labels.add(change.label)
            if "No clear change" in change.label + change.verdict.headline:
                assert change.verdict.low <= 0 <= change.verdict.high
    assert labels == {"Better", "Worse", "No clear change", "Review first", "Retry first"}
