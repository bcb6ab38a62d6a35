import pytest
from support.analysis_inputs import build_grid, build_named_configurations

from thinkworth.runner.errors import UserError
from thinkworth.runner.verdict.decision.pairs import choose_pairs


@pytest.mark.parametrize(
    ("configurations", "baseline", "expected"),
    [
        (build_named_configurations("a", "Off", "b"), None, ["Off a", "Off b"]),
        (build_named_configurations("b", "a"), None, ["b a"]),
        (build_named_configurations("off", "on"), "on", ["on off"]),
        (build_named_configurations("off"), None, []),
        (
            build_grid(templates=("x", "model"), modes=("on", "off")),
            None,
            ["m/x/off m/x/on", "m/model/off m/model/on", "m/model/on m/x/on", "m/model/off m/x/off"],
        ),
        (build_grid(modes=("on", "1024", "256")), None, ["m/model/256 m/model/on", "m/model/256 m/model/1024"]),
        (build_grid(modes=("high", "low")), None, ["m/model/low m/model/high"]),
        (build_grid(templates=("y", "x")), None, ["m/y/off m/x/off"]),
        (build_grid(models=("b", "a")), None, ["b/model/off a/model/off"]),
        (build_grid(templates=("x",), modes=("on",)) + build_grid(), None, ["m/model/off m/x/on"]),
    ],
)
def test_pairs_differ_in_one_setting(configurations, baseline, expected):
    assert [" ".join(pair.names) for pair in choose_pairs(configurations, baseline)] == expected


def test_unknown_baseline_error_lists_choices():
    with pytest.raises(UserError, match="off, on"):
        choose_pairs(build_named_configurations("off", "on"), "of")
