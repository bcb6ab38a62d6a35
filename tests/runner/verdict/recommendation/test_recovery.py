import numpy as np
from support.analysis_inputs import FAULT, build_input

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo

# Four replies lack an answer because of thinking. The fifth is a refusal, and the sixth ran away in its answer.
ON_OUTCOMES = "ccnnnc++++++++-e"
ON_COSTS = {
    "thinking_tokens": [1000, 1000, 600, 800, 700, 50, 900, *[100] * 9],
    "answer_tokens": [0, 0, 1, 1, 6, 950, *[20] * 10],
    "answer_chars": [0, 0, 0, 0, 20, 4000, *[80] * 10],
}


def analyze_modes(budget_outcomes, faulty_mode=None):
    outcomes = {"off": "+-" * 8, "on": ON_OUTCOMES} | budget_outcomes
    infos = [
        ConfigurationInfo(name=mode, thinking=mode, max_tokens=1000, findings=FAULT * (mode == faulty_mode))
        for mode in outcomes
    ]
    return analyze_run(build_input(outcomes, configurations=infos, costs={"on": ON_COSTS}))


def test_run_without_budgets_gets_a_suggestion():
    (recovery,) = analyze_modes({}).recoveries
    assert recovery.summary == (
        "With no thinking budget, 4 of 15 replies gave no answer (2 cut off, 2 stopped inside the thinking). "
        "A 512-token budget could recover up to 4 of them, and would shorten 1 finished reply too."
    )
    assert analyze_modes({}, faulty_mode="on").recoveries == []


def test_each_budget_is_counted_on_the_unanswered_questions():
    budget_outcomes = {"512": "+-ce++-+++++++++", "64": "++?-++--++++++++", "32": "+" * 16}
    (recovery,) = analyze_modes(budget_outcomes, faulty_mode="32").recoveries
    counts = [
        (entry.budget, entry.asked, entry.answered, entry.correct, entry.ungraded, entry.broke)
        for entry in recovery.budgets
    ]
    assert counts == [(64, 4, 4, 2, 1, 2), (512, 3, 2, 1, 0, 1)]
    assert recovery.suggested_budget is None
    assert recovery.summary.endswith(
        "A 64-token budget answered 4 of them and got 2 right (1 still to review), "
        "but lost 2 correct answers elsewhere."
    )


def test_token_interval_counts_passages_rather_than_answers():
    infos = [ConfigurationInfo(name=mode, thinking=mode) for mode in ("off", "0", "64")]
    columns = {"passage": np.repeat(range(4), 25), "completion_tokens": np.repeat([100.0, 200, 300, 400], 25)}
    inputs = build_input({info.name: "+-" * 50 for info in infos}, configurations=infos, columns=columns)
    points = analyze_run(inputs).budget_curves[0].points
    assert [point.label for point in points] == ["off", "0", "64"]
    assert (round(points[0].tokens_low), round(points[0].tokens_high)) == (45, 455)  # 250 ± t(3) × 129.1 / √4
