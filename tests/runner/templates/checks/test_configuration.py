import pytest
from support.templates import edit_template

from thinkworth.runner.errors import UserError
from thinkworth.runner.templates.checks.configuration import (
    build_thinking_arguments,
    check_configuration,
    render_server_prompts,
)
from thinkworth.runner.templates.checks.report import check_template
from thinkworth.runner.templates.loader import load_template
from thinkworth.runner.templates.probes import PROBES
from thinkworth.runner.templates.template import CHATML
from thinkworth.runner.templates.transforms import serialize_tool_arguments

pytestmark = pytest.mark.usefixtures("sandbox_pool")

SMOL, GRANITE = "HuggingFaceTB-SmolLM3-3B", "ibm-granite-granite-3.3-2B-Instruct"
MINISTRAL, QWQ = "mistralai-Ministral-3-14B-Reasoning-2512", "Qwen-QwQ-32B"
SWITCH_IGNORED = {"thinking-switch-ignored"}


def build_request(system=None, question="What is 2 + 2?"):
    system_messages = [{"role": "system", "content": system}] if system else []
    return {"messages": [*system_messages, {"role": "user", "content": question}]}


def get_fault_codes(template, mode, *conversations, against=None):
    findings = check_configuration(template, mode=mode, conversations=list(conversations), against=against or template)
    return {finding.code for finding in findings if finding.severity == "fault"}


@pytest.mark.parametrize(
    ("name", "body", "faulty_modes"),
    [
        (SMOL, build_request("Be brief."), []),
        (SMOL, build_request(question="What does <think> mean?"), []),
        (SMOL, build_request("/no_think"), ["on"]),
        (SMOL, build_request("Be brief. /think"), ["off"]),
        (GRANITE, build_request(), []),
        (GRANITE, build_request("Be brief."), ["on"]),
        (MINISTRAL, build_request(), ["off"]),
        (MINISTRAL, build_request("Be brief."), ["on"]),
        (QWQ, build_request(), ["off"]),
        ("qwen2_5", build_request(), ["on"]),
        ("Kimi-K2-Thinking", build_request(), []),
    ],
)
def test_only_ignored_mode_has_a_fault(load_published, name, body, faulty_modes):
    for mode in ("off", "on"):
        assert get_fault_codes(load_published(name), mode, body) == (SWITCH_IGNORED if mode in faulty_modes else set())


@pytest.mark.parametrize("mode", ["off", "on", "64"])
def test_chatml_on_switchable_model_has_a_fault_in_every_mode(load_published, mode):
    assert get_fault_codes(CHATML, mode, build_request(), against=load_published(SMOL)) == SWITCH_IGNORED


def test_one_request_that_disables_the_switch_is_a_fault(load_published):
    assert get_fault_codes(load_published(GRANITE), "on", build_request(), build_request("Be brief.")) == SWITCH_IGNORED


def test_always_thinking_template_has_a_fault_only_in_off_mode():
    template, reference = load_template("ignored-switch"), load_template("sound")
    assert get_fault_codes(template, "on", against=reference) == set()
    assert get_fault_codes(template, "off", against=reference) == SWITCH_IGNORED


def test_dropped_part_is_a_fault_only_when_the_run_sends_it(load_published):
    assert get_fault_codes(CHATML, "off", build_request()) == set()
    assert get_fault_codes(CHATML, "off", build_request() | {"tools": PROBES["tool-loop"]["tools"]}) == {
        "message-dropped"
    }
    assert get_fault_codes(load_published("gemma3"), "off", PROBES["tool-loop"]) == {"render-error"}


def test_request_that_server_normalizes_has_no_fault(load_published):
    template = CHATML.model_copy(
        update={"text": "{{ raise_exception('no') if messages[0].role == 'system' }}" + CHATML.text}
    )
    assert get_fault_codes(template, "off", build_request("Be brief.")) == set()
    assert render_server_prompts(template, [build_request("Be brief.")])[0].startswith(
        "<|im_start|>user\nBe brief.\nWhat"
    )
    tool_loop = serialize_tool_arguments(PROBES["tool-loop"])
    tool_loop["messages"] = [message | {"content": message["content"] or None} for message in tool_loop["messages"]]
    assert get_fault_codes(load_published("qwen3_6"), "on", tool_loop) == set()


def test_difference_in_run_prompt_is_a_fault(load_published):
    qwen = load_published("qwen3")
    edited_template = edit_template(qwen, "'<|im_start|>assistant\\n'", "'<|im_start|>assistant'")
    (finding,) = check_configuration(edited_template, mode="on", conversations=[build_request()], against=qwen)
    assert (finding.code, finding.severity) == ("whitespace-differs", "fault")
    assert finding.evidence.endswith("<|im_end|>↵<|im_start|>assistant[-↵-]")


@pytest.mark.parametrize(
    ("old_text", "new_text", "mode", "body"),
    [
        ("tool_call.arguments | tojson", "tool_call.arguments", "on", PROBES["tool-loop"]),
        ("endif %}\n        {{- '<|im_end|>\\n' }}", "endif %}\n        {{- '\\n' }}", "on", PROBES["multi-turn"]),
        ("messages[0].content + '<|im_end|>", "messages[0].content + ' <|im_end|>", "on", build_request("Be brief.")),
        ("<think>\\n\\n</think>\\n\\n", "<think>\\n</think>\\n\\n", "off", build_request()),
        ("<think>\\n\\n</think>\\n\\n", "<think>\\n\\n", "off", build_request()),
    ],
)
def test_difference_is_a_fault_only_in_a_run_that_sends_it(load_published, old_text, new_text, mode, body):
    qwen = load_published("qwen3")
    edited_template = edit_template(qwen, old_text, new_text)
    assert get_fault_codes(edited_template, mode, body, against=qwen)
    assert not get_fault_codes(edited_template, "on", build_request(), against=qwen)


def test_unclosed_off_branch_is_not_diagnosed_as_swapped_in_a_run(load_published):
    qwen = load_published("qwen3")
    edited_template = edit_template(qwen, "<think>\\n\\n</think>", "<think>\\n\\n")
    (finding,) = check_configuration(edited_template, mode="off", conversations=[build_request()], against=qwen)
    assert "leaves a thinking block open" in finding.message and "Swap" not in finding.fix


@pytest.mark.parametrize(
    ("name", "reference_name"), [(None, "qwen2_5"), ("llama3", "llama3_1"), ("qwen3_instruct_2507", "qwen2_5")]
)
@pytest.mark.parametrize("question", ["What is 2 + 2?", "help", "The 'system' of an \"assistant\"?\n"])
def test_template_with_other_default_instructions_has_only_notes(load_published, name, reference_name, question):
    template = load_published(name) if name else CHATML
    conversations = [build_request(question=question)]
    findings = check_configuration(
        template, mode="off", conversations=conversations, against=load_published(reference_name)
    )
    assert {finding.severity for finding in findings} == {"note"}
    assert "wording-differs" in {finding.code for finding in findings}


def test_default_system_turn_is_a_note_where_bos_opens_every_turn(write_gguf):
    system_template = CHATML.model_copy(
        update={"text": "<|im_start|>system\nYou help a baker.<|im_end|>\n" + CHATML.text}
    )
    for template, reference_text in ((CHATML, system_template.text), (system_template, CHATML.text)):
        reference = load_template(str(write_gguf(reference_text, special_tokens=("<|im_start|>", "<|im_end|>"))))
        findings = check_configuration(template, mode="off", conversations=[build_request()], against=reference)
        assert {finding.severity for finding in findings} == {"note"}
        assert "wording-differs" in {finding.code for finding in findings}


def test_thinking_arguments_match_the_template_switch(load_published):
    def get_arguments(template, mode, against=None):
        return build_thinking_arguments(check_template(template, against=against), mode)["chat_template_kwargs"]

    assert get_arguments(CHATML, "off") == {"enable_thinking": False}
    assert get_arguments(load_published(GRANITE), "256") == {"enable_thinking": True, "thinking": True}
    assert get_arguments(load_published("ByteDance-Seed-OSS"), "off") == {
        "enable_thinking": False,
        "thinking_budget": 0,
    }
    assert get_arguments(load_published("gptoss"), "low")["reasoning_effort"] == "low"
    assert get_arguments(CHATML, "low", load_published("gptoss"))["reasoning_effort"] == "low"
    with pytest.raises(UserError, match="low, medium, high"):
        get_arguments(load_published("gptoss"), "max")
    with pytest.raises(UserError, match="no effort levels"):
        get_arguments(load_published("qwen3"), "high")


def test_unsupported_effort_mode_is_a_fault(load_published):
    gptoss = load_published("gptoss")
    assert (get_fault_codes(gptoss, "high"), get_fault_codes(gptoss, "off")) == (set(), SWITCH_IGNORED)
    assert get_fault_codes(CHATML, "high", against=gptoss) >= SWITCH_IGNORED
