from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support.analysis_inputs import build_input

from thinkworth.runner.verdict.analysis import analyze_run, list_changes


def build_preference_input(outcomes, preferences, **kwargs):
    """Each of `preferences` is (first, second, by_model, advantages), with None for a pair that was not compared."""
    inputs = build_input(outcomes, **kwargs)
    answers = inputs.answers.assign(judge_correct=np.nan, is_labelled=False, is_preference=True, answer_chars=9)
    answers = answers.assign(is_comparable=answers["outcome"] == "review", reply_hash=answers.index.astype(float))
    answers["answer_hash"] = answers["reply_hash"]
    rows = [
        (question, 0, first, second, by_model, advantage)
        for first, second, by_model, advantages in preferences
        for question, advantage in enumerate(advantages)
        if advantage is not None
    ]
    frame = pd.DataFrame(rows, columns=["question", "repeat", "first", "second", "by_model", "advantage"])
    return replace(inputs, answers=answers, preferences=frame, judges=("judge",))


def test_gain_is_wins_minus_losses_and_a_label_replaces_the_grade():
    grades, labels = [-1] * 40, [-1] * 30 + [0] * 6 + [1] * 4
    inputs = build_preference_input(
        dict.fromkeys(["off", "on"], "?" * 40), [(0, 1, True, grades), (0, 1, False, labels)]
    )
    analysis = analyze_run(inputs)
    verdict = analysis.leading
    assert (verdict.fixed, verdict.broke, verdict.decision, verdict.judge_gain) == (30, 4, "switch", 1)
    assert (verdict.gain, verdict.baseline_accuracy, verdict.candidate_accuracy) == pytest.approx((0.65, 0.25, 0.9))
    assert analysis.score_label == "Preferred or tied"


def test_each_verdict_uses_only_its_own_pair():
    outcomes = dict.fromkeys(["off", "128", "on"], "?" * 30)
    inputs = build_preference_input(outcomes, [(0, 1, False, [0] * 30), (0, 2, False, [-1] * 30)])
    assert [verdict.gain for verdict in analyze_run(inputs).verdicts] == [0, 1]
    assert list_changes(inputs, "off", "128").fixed == []
    assert analyze_run(replace(inputs, baseline="128")).verdicts[1].reason == "unreviewed"


def test_complete_reply_beats_a_missing_one_but_not_a_failed_request():
    inputs = build_preference_input({"off": "????", "on": "cne?"}, [(0, 1, False, [None, None, None, -1])])
    analysis = analyze_run(inputs)
    assert (analysis.leading.broke, analysis.leading.fixed, analysis.leading.questions) == (2, 1, 3)
    assert analysis.configurations[0].outcomes == {"correct": 2, "wrong": 1, "review": 1}


def test_recommendation_counts_wins_and_not_only_losses():
    comparisons = [(0, 1, False, [-1] * 40 + [0] * 160), (0, 2, False, [-1] * 170 + [1] * 30)]
    analysis = analyze_run(build_preference_input(dict.fromkeys(["off", "128", "on"], "?" * 200), comparisons))
    assert (analysis.recommended, analysis.recommendation.level) == ("on", "proven")
