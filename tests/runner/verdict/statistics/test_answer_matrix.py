import numpy as np
from support.analysis_inputs import build_input

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo


def test_unfinished_run_counts_only_its_leading_completed_blocks():
    outcomes = {"off": "+-" + "+-" + "--" + "--", "on": "-e" + "+-" + "+ " + "++"}
    analysis = analyze_run(
        build_input(outcomes, columns={"block": np.arange(8) // 2}, block_sizes=[2] * 5, is_sequential=True)
    )
    assert [configuration.answered for configuration in analysis.configurations] == [4, 3]
    assert analysis.verdicts[0].fixed == 0


def test_block_cutoff_is_per_server():
    configurations = [ConfigurationInfo(name=name, template=name, thinking="off") for name in ("model", "chatml")]
    analysis = analyze_run(
        build_input({"model": "+-", "chatml": "  "}, configurations=configurations, block_sizes=[2], is_sequential=True)
    )
    assert [configuration.accuracy for configuration in analysis.configurations] == [0.5, None]


def test_first_passage_of_unfinished_run_is_a_sample():
    outcomes, columns = {"off": "-" * 12, "on": "+" * 12}, {"passage": 0}
    finished = analyze_run(build_input(outcomes, columns=columns))
    unfinished = analyze_run(build_input(outcomes, columns=columns, block_sizes=[12, 36], is_sequential=True))
    assert unfinished.recommendation.probability < 0.95 < finished.recommendation.probability
    assert "same passage" not in unfinished.next_steps
