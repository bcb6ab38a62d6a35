import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.runs.grid import Grid, build_configurations
from thinkworth.runner.runs.grid_loader import build_grids
from thinkworth.runner.runs.settings_file import read_settings
from thinkworth.runner.runs.spec import TemplateChoice
from thinkworth.runner.worker.preflight.request_fields import choose_sampling


def test_toml_defines_multiple_grids_and_options_take_precedence(tmp_path):
    (tmp_path / "mine.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    (tmp_path / "run.toml").write_text("""
        model = "qwen3-4b"
        max_tokens = 900
        [[configuration]]
        thinking = [false, true, 256]
        [[configuration]]
        template = "mine.jinja"
        thinking = "on"
        temperature = 0
        [[configuration]]
        name = "terse"
        model = "smollm3-3b"
        thinking = "off"
        system = "Be brief."
    """)
    configurations = build_configurations(
        build_grids(read_settings(tmp_path / "run.toml", {"max_tokens": 500, "limit": None}))
    )
    assert [
        (configuration.name, choose_sampling(configuration, None, None).sampling.temperature)
        for configuration in configurations
    ] == [
        ("qwen3-4b, own template, thinking off", 0.7),
        ("qwen3-4b, own template, thinking on", 0.6),
        ("qwen3-4b, own template, budget 256", 0.6),
        ("qwen3-4b, mine.jinja, thinking on", 0),
        ("terse", 0.6),
    ]
    assert {configuration.max_tokens for configuration in configurations} == {500}
    assert (configurations[4].model, configurations[4].system) == ("smollm3-3b", "Be brief.")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_token = 5", "max_token: no such setting"),
        ("repeats = 0", "repeats"),
        ("thinking = 'sometimes'", "not a thinking mode"),
        ("thinking = 5000", "no room for an answer"),
        ("thinking = []", "at least one"),
        ("model = ", "not valid TOML"),
        (f"[[configuration]]\nname = '{'n' * 301}'", "at most 300 characters"),
        ("model = '~nobody-here/x.gguf'", "no model file"),
        ("configuration = 3", "configuration"),
    ],
)
def test_invalid_toml_error_names_cause(tmp_path, text, message):
    (tmp_path / "run.toml").write_text(text)
    with pytest.raises(UserError, match=message):
        build_configurations(build_grids(read_settings(tmp_path / "run.toml", {})))


def test_duplicate_names_are_disambiguated():
    templates = [TemplateChoice(name="t.jinja", text=text) for text in "ab"]
    configurations = build_configurations(
        [Grid(models=["m"], templates=templates, thinking=["off"], max_tokens=max_tokens) for max_tokens in (100, 200)]
    )
    assert [(configuration.name, configuration.variant) for configuration in configurations] == [
        (f"t.jinja {template}, thinking off ({variant + 1})", variant) for variant in (0, 1) for template in (1, 2)
    ]


@pytest.mark.parametrize("system", ["system.txt", "prompts/Support.MD", "./prompt", "file://system", "C:\\team\\a.txt"])
def test_file_path_is_rejected_as_system_prompt(system, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompt").write_text("Be brief.")
    with pytest.raises(UserError, match="is a file path"):
        build_grids(read_settings(None, {"system": system}))


@pytest.mark.parametrize("system", ["/no_think", "prompt", "Answer as in style.md", "请参考style.md", "a/" * 3000])
def test_text_that_resembles_a_path_is_a_system_prompt(system, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "prompt").write_text("Be brief.")
    assert build_grids(read_settings(None, {"system": system}))[0].system == system


@pytest.mark.parametrize(("text", "seconds"), [("90s", 90), ("20 min", 1200), ("1h30m", 5400), ("1.5 Hours", 5400)])
def test_time_limit_formats_are_parsed(text, seconds):
    assert read_settings(None, {"time_limit": text}).time_limit_s == seconds


@pytest.mark.parametrize("text", ["20", "soon", "-5m", "5 ms"])
def test_time_limit_requires_unit(text):
    with pytest.raises(UserError, match="like 90s"):
        read_settings(None, {"time_limit": text})
