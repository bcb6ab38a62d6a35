import re

import pytest
from support.analysis_inputs import STRONG, WEAK, build_grid, build_input, build_named_configurations

from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.inputs import ConfigurationInfo


def test_next_steps_name_categories_with_another_choice():
    outcomes = {"off": WEAK + STRONG * 2, "on": STRONG * 3}
    costs = {"off": {"wait_ms": 1000.0}, "on": {"wait_ms": [14_000.0] * 100 + [22_000.0] * 200}}
    analysis = analyze_run(
        build_input(outcomes, costs=costs, columns={"category": ["arithmetic"] * 100 + ["extraction"] * 200})
    )
    assert analysis.headline.startswith("Turn thinking on. Accuracy 78% → 90%, wait 1.0 s → 22 s. >99% likely")
    assert (
        analysis.verdicts[1].headline == "Turn thinking on for arithmetic: +35 points (24 to 47) for 14 times the wait."
    )
    assert analysis.next_steps == "Leave thinking off for extraction: no gain (-3 to 3), 22 times the wait."


@pytest.mark.parametrize(
    ("configurations", "switch_prefix", "stay_prefix"),
    [
        (build_grid(modes=("off", "on")), "Turn thinking on:", "Leave thinking off:"),
        (
            build_grid(modes=("off", "256")),
            "Use the 256-token thinking budget:",
            "Do not use the 256-token thinking budget:",
        ),
        (
            build_grid(modes=("low", "high")),
            "Switch from low thinking effort to high thinking effort:",
            "Keep low thinking",
        ),
        (
            build_grid(templates=("model", "x")),
            "Switch from the model's own template to the x template:",
            "Keep the model's",
        ),
        (build_grid(models=("a", "b")), 'Switch from "a" to "b":', 'Keep "a" rather than "b":'),
        (build_named_configurations("旧", "mới"), 'Switch from "旧" to "mới":', 'Keep "旧" rather than "mới":'),
    ],
)
def test_headline_describes_changed_setting(configurations, switch_prefix, stay_prefix):
    baseline, candidate = (configuration.name for configuration in configurations)
    for outcome, prefix, expected_name in ((STRONG, switch_prefix, candidate), (WEAK, stay_prefix, baseline)):
        analysis = analyze_run(build_input({baseline: WEAK, candidate: outcome}, configurations=configurations))
        assert analysis.leading.headline.startswith(prefix)
        assert analysis.recommended == expected_name


def test_headline_names_shared_settings():
    configurations = build_grid(templates=("model", "chatml"), modes=("off", "on"))
    outcomes = dict(
        zip((configuration.name for configuration in configurations), (WEAK * 2, STRONG * 2) * 2, strict=True)
    )
    analysis = analyze_run(build_input(outcomes, configurations=configurations))
    assert analysis.recommended == "m/model/on"
    assert analysis.leading.headline.startswith("With the model's own template, turn thinking on:")
    assert analysis.verdicts[3].headline.startswith("With thinking on, keep the model's own template rather than")


@pytest.mark.parametrize("on_outcomes", [STRONG, WEAK, "+" * 62 + "-" * 38, "+" * 40 + "c" * 60, "+" * 55 + "?" * 45])
def test_verdict_text_omits_statistical_terms(on_outcomes):
    analysis = analyze_run(build_input({"off": WEAK, "on": on_outcomes}))
    text = f"{analysis.headline} {analysis.leading.explanation}"
    assert "very likely" in text
    assert not re.search("confidence|interval|significan|p-value|baseline|candidate|margin|cluster|statist", text)


@pytest.mark.parametrize(
    ("outcomes", "expected_text"),
    [
        ({"off": " ", "on": " "}, "There are no answers yet."),
        ({"off": "e", "on": "e"}, "Every request failed"),
        ({"solo": STRONG}, '"solo" gets 90% of its answers right (very likely 83% to 95%).'),
        ({"off": "+-" * 6, "on": "+-" * 6}, "Leave thinking off for now."),
    ],
)
def test_headline_explains_missing_decision(outcomes, expected_text):
    analysis = analyze_run(build_input(outcomes))
    assert expected_text in f"{analysis.headline} {analysis.next_steps}"


def test_labels_omit_the_settings_that_all_configurations_share():
    configurations = [
        ConfigurationInfo(name=f"{grid}, server's template, {mode}", thinking=mode, template="server", variant=variant)
        for variant, grid in enumerate(("cold", "warm"))
        for mode in ("off", "128")
    ]
    outcomes = dict(zip((info.name for info in configurations), (WEAK, STRONG) * 2, strict=True))
    analysis = analyze_run(build_input(outcomes, configurations=configurations))
    assert [result.short_name for result in analysis.configurations][:2] == ["cold, off", "cold, 128"]
    assert analysis.verdicts[0].headline.startswith('With "cold", use the 128-token thinking budget:')
    assert not any("server's template" in verdict.headline for verdict in analysis.verdicts)
