"""Edits of published templates, checked against their originals."""

import runpy

import pytest
from support.helpers import PROJECT_ROOT
from support.templates import edit_template

from thinkworth.runner.findings import filter_faults
from thinkworth.runner.templates.checks.report import check_template
from thinkworth.runner.templates.loader import load_template
from thinkworth.runner.templates.template import CHATML

pytestmark = pytest.mark.usefixtures("sandbox_pool")

evaluate_edits = runpy.run_path(str(PROJECT_ROOT / "benchmarks" / "template_mutations.py"))["evaluate_edits"]

HEADER = "{{- '<|im_start|>assistant\\n' }}"
OFF_BRANCH = "'<think>\\n\\n</think>\\n\\n'"
EARLIER_TURN = (
    "{{- '<|im_start|>' + message.role + '\\n' + content }}\n        {%- endif %}\n        {%- if message.tool"
)
# Each value is: old text, new text, expected finding code, expected message substring, expected diff substring.
QWEN_EDITS = {
    "doubled header": (HEADER, HEADER * 2, "prompt-differs", "written twice", "{+<|im_start|>assistant↵+}"),
    "literal newline": (HEADER, HEADER.replace("\\", "\\\\"), "prompt-differs", "backslash", "[-↵-]{+\\n+}"),
    "missing newline": ("'<|im_end|>' + '\\n'", "'<|im_end|>'", "whitespace-differs", "whitespace", "<|im_end|>[-↵-]"),
    "leaked indentation": (
        HEADER,
        HEADER.replace("-", ""),
        "whitespace-differs",
        "indentation",
        "{+····+}<|im_start|>",
    ),
    "mistyped think tag": (
        OFF_BRANCH,
        OFF_BRANCH.replace("/think", "/thnk"),
        "prompt-differs",
        "no valid closing tag",
        "{+</thnk>+}",
    ),
    "dropped think tag": (OFF_BRANCH, OFF_BRANCH.replace("<think>", ""), "prompt-differs", "differs", "[-<think>-]"),
    "empty think block in history": (
        EARLIER_TURN,
        EARLIER_TURN.replace("'\\n'", "'\\n<think>\\n\\n</think>\\n\\n'"),
        "prompt-differs",
        "thinking block",
        "<think>↵↵</think>",
    ),
    "lost second tool call": (
        "in message.tool_calls",
        "in message.tool_calls[:1]",
        "message-dropped",
        "tool call",
        "Cần Thơ",
    ),
    "python dict": ("arguments | tojson", "arguments", "prompt-differs", "Python dict", "{+'city': '+}"),
    "unicode escapes": ("tool | tojson", "tool | tojson(ensure_ascii=true)", "prompt-differs", "\\uXXXX", "{+\\u5411"),
    "unclosed off branch": (
        OFF_BRANCH,
        OFF_BRANCH.replace("</think>", ""),
        "thinking-switch-ignored",
        "leaves a thinking block open",
        "[-</think>-]",
    ),
}


def get_codes(report):
    return {(finding.code, finding.severity) for finding in report.findings}


@pytest.mark.parametrize("name", QWEN_EDITS)
def test_breaking_edit_produces_one_fault_with_its_diff(load_published, name):
    old_text, new_text, code, expected_message, expected_diff = QWEN_EDITS[name]
    reference = load_published("qwen3")
    (finding,) = check_template(edit_template(reference, old_text, new_text), against=reference).findings
    assert (finding.code, finding.severity) == (code, "fault")
    assert expected_message in finding.message and expected_diff in finding.evidence
    assert "Swap" not in finding.fix


@pytest.mark.parametrize(
    "name",
    [
        name
        for name in QWEN_EDITS
        if name not in ("missing newline", "dropped think tag", "empty think block in history")
    ],
)
def test_reverting_a_known_defect_is_a_note(load_published, name):
    reference = load_published("qwen3")
    report = check_template(reference, against=edit_template(reference, *QWEN_EDITS[name][:2]))
    assert get_codes(report) == {("reference-fault-fixed", "note")}


@pytest.mark.parametrize(
    "name",
    [
        "no-end-marker",
        "no-assistant-header",
        "double-bos",
        "ignored-switch",
        "stale-reasoning",
        "forgotten-plan",
        "double-encoded-arguments",
    ],
)
def test_correct_template_is_reported_as_fix_of_teaching_template(name):
    assert get_codes(check_template(load_template("sound"), against=load_template(name))) == {
        ("reference-fault-fixed", "note")
    }


@pytest.mark.parametrize(
    ("name", "old_text", "new_text"),
    [
        (
            "qwen2_5",
            "tool_call.arguments | tojson",
            "tool_call.arguments if tool_call.arguments is string else tool_call.arguments | tojson",
        ),
        (
            "Qwen-QwQ-32B",
            "assistant\\n<think>\\n' }}",
            "assistant\\n<think>\\n' }}{{- '\\n</think>\\n\\n' if enable_thinking is false }}",
        ),
    ],
)
def test_fix_of_a_published_template_has_no_fault(load_published, name, old_text, new_text):
    report = check_template(edit_template(load_published(name), old_text, new_text), against=load_published(name))
    assert not report.has_fault and ("reference-fault-fixed", "note") in get_codes(report)


def test_closing_an_open_system_turn_is_a_fix(load_published):
    closed_template = load_published("HuggingFaceTB-SmolLM3-3B")
    unclosed_template = edit_template(closed_template, '{{- "<|im_end|>\\n" -}}', "")
    assert not check_template(
        edit_template(closed_template, "June 2025", "May 2025"), against=unclosed_template
    ).has_fault
    assert ("no-end-marker", "fault") in get_codes(check_template(unclosed_template, against=closed_template))


def test_fix_does_not_hide_a_fault_in_the_same_edit():
    template = edit_template(load_template("sound"), "'<|im_end|>\\n' }}\n{%- endfor", "'<|im_end|>' }}\n{%- endfor")
    report = check_template(template, against=load_template("double-bos"))
    assert get_codes(report) == {("whitespace-differs", "fault"), ("reference-fault-fixed", "note")}


@pytest.mark.parametrize(
    ("name", "old_text", "new_text", "code"),
    [
        (
            "qwen2_5",
            "You are Qwen, created by Alibaba Cloud.",
            "You work in a bank.\\n\\nRules:\\n- Be brief.",
            "wording-differs",
        ),
        ("gptoss", 'strftime_now("%Y-%m-%d")', '"2025-08-05"', "wording-differs"),
        (
            "qwen3",
            "enable_thinking is defined and enable_thinking is false",
            "not enable_thinking",
            "default-thinking-differs",
        ),
        ("qwen3", OFF_BRANCH + " }}", OFF_BRANCH + " }}{%- else %}{{- '<think>\\n' }}", "prompt-differs"),
        ("llama3_1", "bos_token", "'<|begin_of_text|>'", "prompt-differs"),
    ],
)
def test_deliberate_change_is_a_note(load_published, name, old_text, new_text, code):
    report = check_template(edit_template(load_published(name), old_text, new_text), against=load_published(name))
    assert not report.has_fault and (code, "note") in get_codes(report)


@pytest.mark.parametrize(
    ("name", "off_branch"),
    [
        ("qwen3_5_think", "\\n\\n</think>\\n\\n' }}\n    {%- else"),
        ("glm4moe", "</think>' if"),
        ("HuggingFaceTB-SmolLM3-3B", '</think>\\n" }}'),
    ],
)
def test_unclosed_off_branch_is_diagnosed_without_a_reference(load_published, name, off_branch):
    template = edit_template(load_published(name), off_branch, off_branch.replace("</think>", ""))
    (finding,) = filter_faults(check_template(template).findings)
    assert "leaves a thinking block open" in finding.message


@pytest.mark.parametrize(("adds_bos", "expected_codes"), [(True, set()), (False, {("no-bos", "fault")})])
def test_missing_bos_is_a_fault_unless_the_tokenizer_adds_it(write_gguf, adds_bos, expected_codes):
    model = load_template(str(write_gguf("{{ bos_token }}" + CHATML.text, adds_bos=adds_bos)))
    assert get_codes(check_template(CHATML, against=model)) - get_codes(check_template(CHATML)) == expected_codes


@pytest.mark.parametrize(("prefix", "expected_diff"), [("\n", "{+↵+}"), ("\u200b", "{+\\u200b+}")])
def test_invisible_character_at_the_start_of_the_file_is_escaped_in_diff(prefix, expected_diff):
    report = check_template(CHATML.model_copy(update={"text": prefix + CHATML.text}), against=CHATML)
    assert report.has_fault and report.differences[0].diff.startswith(expected_diff)


def test_edit_of_tool_result_header_is_a_fault(load_published):
    reference = load_published("Kimi-K2-Thinking")
    assert check_template(edit_template(reference, "## Return of", "## Output from"), against=reference).has_fault


@pytest.mark.parametrize(
    ("name", "old_text", "new_text"),
    [
        ("GLM-4.7-Flash", "tr in m.content", "tr in m.content[:1]"),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "{%- set blocks = message['content'] %}", ""),
        ("Kimi-K2-Thinking", "{{ content['text'] }}", "{{ content['text'] | trim }}"),
        ("nemotron_3_nano", "[json_key] | tojson", "[json_key] | tojson(ensure_ascii=true)"),
    ],
)
def test_edit_of_a_rarely_used_branch_is_a_fault(load_published, name, old_text, new_text):
    assert check_template(
        edit_template(load_published(name), old_text, new_text), against=load_published(name)
    ).has_fault


def test_rendering_only_the_first_of_rejected_parallel_calls_is_a_fault(load_published):
    reference = load_published("llama3_1")
    report = check_template(edit_template(reference, "not message.tool_calls|length == 1", "false"), against=reference)
    assert ("message-dropped", "fault") in get_codes(report)


@pytest.mark.parametrize("name", ["qwen3", "glm4moe", "gemma3", "deepseek-ai-DeepSeek-V3.1"])
def test_generated_edit_is_reported_when_it_changes_the_rendering(load_published, name):
    results = list(evaluate_edits(load_published(name), seed=2, edit_count=12))
    assert sum(result.changes_rendering for result in results) >= 5
    assert [result.edit.description for result in results if not result.is_correct] == []
