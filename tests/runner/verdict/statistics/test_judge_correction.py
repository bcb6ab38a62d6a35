"""A judge's grades are predictions. Only a random sample of labels can make a verdict firm."""

from dataclasses import replace

import numpy as np
import pytest
from support.analysis_inputs import STRONG, WEAK, build_input, build_judged_input
from support.helpers import load_benchmark

from thinkworth.runner.verdict.analysis import analyze_run, list_changes
from thinkworth.runner.verdict.inputs import ConfigurationInfo
from thinkworth.runner.verdict.statistics.label_sample import compute_sample_keys

benchmark = load_benchmark("judge_correction")
SAMPLE_ORDER = np.argsort(compute_sample_keys(np.arange(100), 0))
EQUAL_TRUTH, BIASED_GRADES = {"off": WEAK, "on": WEAK}, {"off": WEAK, "on": STRONG}


@pytest.mark.parametrize("grades", [BIASED_GRADES, EQUAL_TRUTH])
@pytest.mark.parametrize("label_count", [0, 19])
def test_judge_alone_gives_no_firm_verdict(grades, label_count):
    analysis = analyze_run(build_judged_input(grades, grades, SAMPLE_ORDER[:label_count]))
    verdict = analysis.leading
    assert (verdict.decision, verdict.provisional, verdict.level) == ("undecided", True, "too_early")
    assert (verdict.labels, verdict.more_labels, analysis.judging.more_labels) == (label_count, *[20 - label_count] * 2)
    assert analysis.headline.startswith("Provisional") and analysis.recommendation.blocker_kind == "label"


def test_labels_remove_the_bias_and_report_it():
    analysis = analyze_run(build_judged_input(BIASED_GRADES, EQUAL_TRUTH, SAMPLE_ORDER))
    verdict, judging = analysis.leading, analysis.judging
    assert (verdict.decision, verdict.gain, verdict.judge_gain) == ("stay", 0, pytest.approx(0.35))
    assert (judging.graded, judging.agreement, judging.length_bias, judging.longer_preferred) == (200, 0.825, 0.35, 1)
    assert verdict.low == analyze_run(build_input(EQUAL_TRUTH)).leading.low
    assert "(judge) graded 200 of 200 answers" in judging.summary and "+35 points" in judging.summary


def test_accuracy_is_the_power_tuned_estimate_and_agrees_with_the_gain():
    inputs = build_judged_input(BIASED_GRADES, EQUAL_TRUTH, sample := SAMPLE_ORDER[:40])
    analysis = analyze_run(inputs)
    grades, labels = (np.array([code == "+" for code in codes], float) for codes in (STRONG, WEAK))
    slope = np.polyfit(grades[sample], labels[sample], 1)[0]
    off_result, on_result = analysis.configurations
    assert on_result.accuracy == pytest.approx(labels[sample].mean() + slope * (grades.mean() - grades[sample].mean()))
    assert analysis.leading.gain == pytest.approx(on_result.accuracy - off_result.accuracy)
    assert analysis.leading.fixed == len(list_changes(inputs, "off", "on").fixed) < 35


def test_labels_that_a_reviewer_selected_are_not_a_sample():
    agreeing_questions = [position for position in range(100) if WEAK[position] == STRONG[position]]
    verdict = analyze_run(build_judged_input(BIASED_GRADES, EQUAL_TRUTH, agreeing_questions)).leading
    assert (verdict.decision, verdict.provisional) == ("undecided", True)


def test_identical_replies_need_no_labels():
    inputs = build_judged_input(EQUAL_TRUTH, EQUAL_TRUTH, [])
    analysis = analyze_run(replace(inputs, answers=inputs.answers.assign(reply_hash=1.0)))
    assert (analysis.leading.decision, analysis.judging.more_labels) == ("stay", None)
    assert (analysis.configurations[0].low, analysis.configurations[0].high) == (0, 1)


def test_reply_that_only_one_side_had_judged_is_provisional():
    inputs = build_judged_input(BIASED_GRADES, BIASED_GRADES, [])
    columns = inputs.answers[["judge_correct", "reply_hash"]].where(inputs.answers["configuration"] == "on", axis=0)
    assert analyze_run(replace(inputs, answers=inputs.answers.assign(**columns))).leading.provisional


def test_single_configuration_is_provisional():
    assert analyze_run(build_judged_input({"on": STRONG}, {"on": STRONG}, [])).headline.startswith("Provisional")


def test_verdict_is_firm_if_no_grade_could_change_it():
    inputs = build_judged_input(BIASED_GRADES, BIASED_GRADES, [])
    grades = inputs.answers["judge_correct"].where(inputs.answers["question"].between(55, 57))
    verdict = analyze_run(replace(inputs, answers=inputs.answers.assign(judge_correct=grades))).leading
    assert (verdict.decision, verdict.provisional) == ("switch", False)


def test_category_needs_its_own_labels():
    categories = np.where(np.isin(np.arange(100), SAMPLE_ORDER[:30:6]) | (np.arange(100) % 20 == 0), "rare", "common")
    inputs = build_judged_input(BIASED_GRADES, BIASED_GRADES, SAMPLE_ORDER[:30], columns={"category": categories})
    assert [verdict.provisional for verdict in analyze_run(inputs).verdicts] == [False, False, True]


def test_self_judging_is_reported():
    configurations = [ConfigurationInfo(name=name, model="judge", thinking=name) for name in EQUAL_TRUTH]
    judging = analyze_run(build_judged_input(EQUAL_TRUTH, EQUAL_TRUTH, [], configurations=configurations)).judging
    assert judging.is_self_judged and "its own replies" in judging.summary


def test_corrected_verdict_is_valid_under_a_biased_judge():
    corrected, uncorrected = benchmark.run_scenario(benchmark.Scenario(gain=0.05, bias=0.1), run_count=300)
    assert corrected.coverage >= 0.93 and corrected.false_verdicts <= 0.06 < 0.5 < uncorrected.false_verdicts


def test_corrected_verdict_settles_a_large_gain():
    assert benchmark.run_scenario(benchmark.Scenario(gain=0.2), run_count=100)[0].settled >= 0.8
