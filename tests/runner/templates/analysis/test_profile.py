import pytest
from support.helpers import SHARED_DATA, needs_shared_data

from thinkworth.runner.templates.checks.configuration import build_thinking_arguments
from thinkworth.runner.templates.checks.report import check_template, compare_capabilities
from thinkworth.runner.templates.markers import opens_thinking
from thinkworth.runner.templates.probes import PROBES
from thinkworth.runner.templates.rendering.sandbox import open_sandbox
from thinkworth.runner.templates.template import Template

pytestmark = pytest.mark.usefixtures("sandbox_pool")

SWITCH_VARIABLES = {
    "qwen3": "enable_thinking",
    "qwen3_5_think": "enable_thinking",
    "qwen3_5_nothink": "enable_thinking",
    "qwen3_6": "enable_thinking",
    "glm4moe": "enable_thinking",
    "GLM-4.7-Flash": "enable_thinking",
    "nemotron_3_nano": "enable_thinking",
    "HuggingFaceTB-SmolLM3-3B": "enable_thinking",
    "google-gemma-4-31B-it": "enable_thinking",
    "deepseek-ai-DeepSeek-V3.1": "thinking",
    "ibm-granite-granite-3.3-2B-Instruct": "thinking",
    "ByteDance-Seed-OSS": "thinking_budget",
}
THINKING_SUPPORT = {
    **dict.fromkeys(SWITCH_VARIABLES, "switchable"),
    **dict.fromkeys(["Qwen-QwQ-32B", "deepseek-ai-DeepSeek-R1-Distill-Llama-8B", "deepseekv3", "gptoss"], "always"),
    "mistralai-Ministral-3-14B-Reasoning-2512": "always",
    "Kimi-K2-Thinking": "unknown",
    **dict.fromkeys(["qwen2_5", "qwen3_instruct_2507", "llama3", "llama3_1", "gemma3", "phi3_5"], "never"),
    "mistralai-Mistral-Nemo-Instruct-2407": "never",
}


@pytest.fixture(scope="module", params=THINKING_SUPPORT)
def template_name(request):
    """Module-scoped, so that the tests of one template run consecutively and share its sandbox."""
    return request.param


@needs_shared_data
def test_every_published_template_is_listed():
    assert {path.stem for path in (SHARED_DATA / "templates").glob("*.jinja")} == set(THINKING_SUPPORT)


def test_published_template_has_expected_switch_and_no_fault(load_published, template_name):
    report = check_template(load_published(template_name))
    assert report.thinking == THINKING_SUPPORT[template_name]
    assert not report.has_fault
    assert all(finding.evidence and finding.consequence and finding.fix for finding in report.findings)
    if template_name in SWITCH_VARIABLES:
        assert SWITCH_VARIABLES[template_name] in report.switch.variables
        assert SWITCH_VARIABLES[template_name] not in report.unread_arguments
    else:
        assert "enable_thinking" in report.unread_arguments


@pytest.mark.parametrize(
    ("name", "off_suffix", "on_opens_thinking"),
    [
        ("qwen3_5_nothink", "</think>\n\n", True),
        ("deepseek-ai-DeepSeek-V3.1", "</think>", True),
        ("ByteDance-Seed-OSS", "</seed:think>", False),
        ("google-gemma-4-31B-it", "<channel|>", False),
        ("HuggingFaceTB-SmolLM3-3B", "</think>\n", False),
    ],
)
def test_detected_arguments_toggle_thinking(load_published, name, off_suffix, on_opens_thinking):
    template = load_published(name)
    report = check_template(template)
    with open_sandbox(template) as sandbox:
        off_prompt, on_prompt = (
            sandbox.render(PROBES["plain"] | build_thinking_arguments(report, mode)).prompt for mode in ("off", "on")
        )
    assert off_prompt.rstrip().endswith(off_suffix.rstrip()) and not on_prompt.rstrip().endswith(off_suffix.rstrip())
    assert (opens_thinking(off_prompt), opens_thinking(on_prompt)) == (False, on_opens_thinking)


def test_published_template_has_no_difference_from_a_commented_copy(load_published, template_name):
    reference = load_published(template_name)
    commented_copy = reference.model_copy(update={"text": "{#- a copy -#}" + reference.text})
    report = check_template(commented_copy, against=reference)
    assert (report.differences, report.findings) == ([], check_template(reference).findings)


def test_capability_table_distinguishes_qwen_templates(load_published):
    table = compare_capabilities(
        [check_template(load_published(name)) for name in ("qwen3", "qwen2_5", "Qwen-QwQ-32B")]
    )
    assert table["Thinking"] == ["switchable", "never", "always"]
    assert table["Earlier reasoning"] == ["pruned", "kept only inside the content", "pruned"]
    assert table["Reasoning in a tool loop"] == ["kept", "kept only inside the content", "dropped"]
    assert table["Tool arguments as a JSON string"] == ["encoded once", "encoded twice", "encoded twice"]
    assert table["Default system prompt"] == ["no", "yes", "no"]


@pytest.mark.parametrize(
    ("name", "expected_codes"),
    [
        ("qwen3", set()),
        ("Kimi-K2-Thinking", {"stale-reasoning-kept", "default-system-prompt"}),
        ("gptoss", {"tool-arguments-double-encoded", "default-system-prompt", "date-dependent"}),
        ("gemma3", {"render-error"}),
    ],
)
def test_published_template_has_expected_notes(load_published, name, expected_codes):
    assert {finding.code for finding in check_template(load_published(name)).findings} == expected_codes


def test_saved_tokens_are_counted_only_when_reasoning_is_pruned(load_published):
    qwen_saving, seed_saving = (
        check_template(load_published(name)).checkpoint for name in ("qwen3", "ByteDance-Seed-OSS")
    )
    assert qwen_saving.saved_tokens == seed_saving.stale_tokens > 50
    assert qwen_saving.stale_tokens == seed_saving.saved_tokens == 0


def build_template_text(user_format, assistant_format, header):
    """Build template text from the user and assistant turn formats, in which {} stands for the content."""
    user_turn, assistant_turn = (text.replace("{}", "{{ m.content }}") for text in (user_format, assistant_format))
    turn = f"{{% if m.role == 'assistant' %}}{assistant_turn}{{% else %}}{user_turn}{{% endif %}}"
    return f"{{% for m in messages %}}{turn}{{% endfor %}}{header}"


@pytest.mark.parametrize(
    "text",
    [
        build_template_text("USER: {} ", "ASSISTANT: {}</s>", "ASSISTANT:"),
        build_template_text("### Instruction:\n{}\n", "### Response:\n{}\n", "### Response:\n"),
        build_template_text("<s>[INST] {} [/INST]", " {} </s>", ""),
        build_template_text("Human: {}\n\nAssistant: </s>", "{}</s>", ""),
        build_template_text("<|startoftext|>{}<|extra_0|>", "{}<|eos|>", ""),
        build_template_text("[|user|]{}\n", "[|assistant|]{}[|endofturn|]\n", "[|assistant|]"),
        build_template_text("<|user|>\n{}", "<|assistant|>\n{}", "<|assistant|>"),
        build_template_text("<用户>{}<AI>", "{}", ""),
        "{% for m in messages %}{{ m.role }}: {{ m.content[0].text }}<end>{% endfor %}assistant:",
    ],
)
def test_turn_formats_of_other_families_have_no_fault(text):
    report = check_template(Template(name="other", source="pasted", text=text))
    assert (report.thinking, report.has_fault) == ("never", False)


@pytest.mark.parametrize(
    ("ending", "off", "on"),
    [
        ("{{ '</think>' if thinking_mode == 'chat' else '<think>' }}", "chat", "thinking"),
        ("{{ '<think></think>' if skip_thinking }}", True, False),
        ("{{ '<think></think>' if reasoning_effort in ('minimal', 'low') }}", "low", "high"),
        ("{{ '<thought>' if use_reasoning }}", False, True),
    ],
)
def test_nonstandard_switch_names_and_values_are_detected(ending, off, on):
    text = build_template_text("<u>{}</u>", "<a>{}</a>", f"<a>{ending}")
    (toggle,) = check_template(Template(name="other", source="pasted", text=text)).switch.toggles
    assert (toggle.off, toggle.on) == (off, on)
