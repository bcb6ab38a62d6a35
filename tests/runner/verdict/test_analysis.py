import json

import numpy as np
import pytest
from support.analysis_inputs import FAULT, build_input

from thinkworth.runner.verdict.analysis import analyze_run, list_changes
from thinkworth.runner.verdict.inputs import ConfigurationInfo


def test_category_named_all_is_distinct_from_overall():
    columns = {"category": ["all", "all", "x", "x"], "question": [40, 30, 20, 10]}
    inputs = build_input({"off": "-+-+", "on": "+-++"}, columns=columns)
    actual = [(entry.category, entry.question_category, entry.questions) for entry in analyze_run(inputs).verdicts]
    assert actual == [("all", None, 4), ("all (category)", "all", 2), ("x", "x", 2)]
    assert list_changes(inputs, "off", "on").model_dump() == {"fixed": [20, 40], "broke": [30]}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(60))
def test_random_run_satisfies_analysis_invariants(seed):
    rng = np.random.default_rng(seed)
    answer_count = rng.choice([1, 2, 12, 90, 600])
    names = ["off", "on", "64", "high"][: rng.integers(1, 5)]
    outcomes = {name: rng.choice(list("+-?cne "), answer_count, p=rng.dirichlet([3, 1, *[0.1] * 5])) for name in names}
    question = np.arange(answer_count) // rng.integers(1, 4)
    passage = question // rng.choice([1, 3, 1000])
    inputs = build_input(
        outcomes,
        configurations=[
            ConfigurationInfo(name=name, thinking=name, findings=FAULT if rng.random() < 0.15 else ()) for name in names
        ],
        columns={"question": question, "passage": passage, "category": question % rng.integers(1, 5)},
        costs={name: {"wait_ms": rng.choice([0, np.nan, 900, 9000]), "completion_tokens": 70.0} for name in names},
        criteria=[{}, {"margin": 0}, {"accuracy_floor": 1}, {"accuracy_floor": 0.6, "longest_wait_s": 5}][seed % 4],
        is_sequential=seed % 3 == 0,
    )
    analysis = analyze_run(inputs)
    json.dumps(analysis.model_dump(), allow_nan=False)
    for verdict in analysis.verdicts:
        assert verdict.gain is None or -1 <= verdict.low <= verdict.gain <= verdict.high <= 1
        assert verdict.reason != "gain_above_margin" or verdict.low >= inputs.criteria.margin - 1e-6
        assert verdict.reason != "gain_below_margin" or verdict.high <= inputs.criteria.margin + 1e-6
        assert (verdict.use_meanwhile is not None) == (verdict.decision == "undecided")
        assert verdict.use_meanwhile in (None, verdict.choice)
        assert verdict.lean in (None, "switch" if verdict.choice == verdict.candidate else "stay")
        assert verdict.decision != "switch" or verdict.choice == verdict.candidate
        assert verdict.level != "proven" or verdict.decision in ("switch", "stay")
        assert "None" not in analysis.headline + verdict.headline + verdict.explanation
    assert not any(
        configuration.findings for configuration in inputs.configurations if configuration.name == analysis.recommended
    )
    if len(names) == 2 and analysis.recommended and analysis.leading.gain is not None:
        assert analysis.recommended == analysis.leading.choice
    shuffled_inputs = type(inputs)(**vars(inputs) | {"answers": inputs.answers.sample(frac=1, random_state=seed)})
    assert analyze_run(shuffled_inputs).headline == analysis.headline


def test_overall_figures_are_stratified_and_count_every_answer_after_a_category_stopped_early():
    columns = {"category": ["sums", "dates"] * 2 + ["dates"] * 4, "block": [0] * 4 + [1] * 4}
    costs = {name: {"completion_tokens": [10.0, 2.0] * 2 + [2.0] * 4} for name in ("off", "on")}
    options = {"balanced_blocks": 1, "category_sizes": [50, 50], "columns": columns, "costs": costs}
    analysis = analyze_run(inputs := build_input({"off": "-" * 8, "on": "+-+-+++-"}, **options))
    assert {verdict.category: verdict.fixed for verdict in analysis.verdicts} == {"all": 5, "dates": 3, "sums": 2}
    assert list_changes(inputs, "off", "on").fixed == [0, 2, 4, 5, 6]
    assert (analysis.leading.questions, analysis.leading.passages, analysis.leading.gain) == (8, 8, 0.75)
    assert (analysis.configurations[1].accuracy, analysis.configurations[1].completion_tokens) == (0.75, 6)
