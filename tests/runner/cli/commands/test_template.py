import json

import pytest
from typer.testing import CliRunner

from thinkworth.runner.cli.commands.template import app
from thinkworth.runner.errors import UserError
from thinkworth.runner.templates.template import CHATML


def invoke_command(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)


def test_check_exits_with_1_only_for_a_fault():
    standalone_result, reference_result = (
        invoke_command("check", "chatml", "--json"),
        invoke_command("check", "chatml", "--against", "sound", "--json"),
    )
    assert (standalone_result.exit_code, json.loads(standalone_result.stdout)["thinking"]) == (0, "never")
    finding = json.loads(reference_result.stdout)["findings"][0]
    assert (reference_result.exit_code, finding["code"], finding["severity"]) == (1, "thinking-switch-ignored", "fault")


def test_check_prints_the_diff_and_lists_it_in_json(tmp_path):
    (path := tmp_path / "edit.jinja").write_text(CHATML.text.replace("assistant\\n", "assistant "))
    result = invoke_command("check", path, "--against", "chatml")
    assert result.exit_code == 1 and "assistant[-↵-]{+·+}" in result.stdout
    (difference,) = json.loads(invoke_command("check", path, "--against", "chatml", "--json").stdout)["differences"]
    assert (difference["code"], difference["conversation"]) == ("whitespace-differs", "plain, thinking on")


def test_summary_omits_zero_fault_count_on_render_error(tmp_path):
    (path := tmp_path / "edit.jinja").write_text("{{ raise_exception('no tools') if tools }}" + CHATML.text)
    result = invoke_command("check", path)
    assert "fails on some conversations" in result.stdout and "Faults: 0" not in result.stdout


def test_invalid_jinja_is_a_fault_in_the_template_and_bad_input_in_the_reference(tmp_path):
    (path := tmp_path / "broken.jinja").write_text("\n{% for %}")
    result = invoke_command("check", path, "--json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.exit_code, finding["code"]) == (1, "render-error")
    assert "line 2" in finding["message"]
    with pytest.raises(UserError, match=r"broken\.jinja is not valid Jinja"):
        invoke_command("check", "chatml", "--against", path)


def test_output_escapes_markup_and_control_characters(tmp_path):
    (path := tmp_path / "[bold].jinja").write_text("[/red] :smile: say \x1b[2J hello" + CHATML.text)
    for result in (invoke_command("check", path), invoke_command("diff", "chatml", path)):
        assert "[/red]" in result.stdout and ":smile:" in result.stdout and "[bold].jinja" in result.stdout
        assert "\x1b" not in result.stdout


def test_render_prints_the_exact_prompt_when_piped(tmp_path):
    (path := tmp_path / "chat.json").write_text('[{"role": "user", "content": "你好 [b]"}]', "utf-8-sig")
    result = invoke_command("render", "sound", "--conversation", path, "--thinking", "off")
    assert result.stdout == "<|im_start|>user\n你好 [b]<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n"


def test_diff_of_one_template_compares_off_with_on():
    assert json.loads(invoke_command("diff", "chatml", "--json").stdout)["same"]
    assert "</think>" in invoke_command("diff", "sound").stdout.partition("assistant")[2].partition("[-")[2]


def test_diff_of_two_templates_lists_differing_capabilities():
    document = json.loads(
        invoke_command("diff", "sound", "stale-reasoning", "--conversation", "multi-turn", "--json").stdout
    )
    assert document["abilities"] == {"Earlier reasoning": ["pruned", "kept"]}
    assert {change["kind"] for change in document["changes"]} == {"same", "added"}


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["render", "chatml", "--conversation", "nope"], "multi-turn"),
        (["render", "chatml", "--thinking", "maybe"], "no thinking mode"),
        (["diff", "chatml", "--thinking", "on,off,on"], r"one or two modes.*\(got 3\)"),
    ],
)
def test_invalid_option_raises_user_error(args, cause):
    with pytest.raises(UserError, match=cause):
        invoke_command(*args)
