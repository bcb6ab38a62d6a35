"""Apply one mutation at a time to valid templates."""

import pytest

from thinkworth.runner.templates.checks.report import check_template
from thinkworth.runner.templates.loader import get_teaching_summary, load_teaching_templates, load_template
from thinkworth.runner.templates.template import CHATML, Template

pytestmark = pytest.mark.usefixtures("sandbox_pool")

QWEN, LLAMA, GEMMA, GLM = "qwen3", "llama3_1", "gemma3", "glm4moe"
DEEPSEEK, NEMOTRON, SMOL = "deepseek-ai-DeepSeek-V3.1", "nemotron_3_nano", "HuggingFaceTB-SmolLM3-3B"
GRANITE = "ibm-granite-granite-3.3-2B-Instruct"
FAULT, NOTE = "fault", "note"


def make_replacer(old_text, new_text):
    return lambda text: text.replace(old_text, new_text)


def make_prepender(prefix):
    return lambda text: prefix + text


NO_HEADER = make_prepender("{% set add_generation_prompt = false %}")
NO_QUESTION = make_prepender("{% set messages = messages[:-1] + [{'role': 'user', 'content': 'Hello'}] %}")
NO_SYSTEM = make_prepender("{% set messages = messages | rejectattr('role', 'eq', 'system') | list %}")
RAISES = make_prepender("{{ raise_exception('no') }}")
RAISES_ON_TOOLS = make_prepender("{{ raise_exception('no tools') if tools }}")
TWO_BOS = make_prepender("{{ bos_token }}{{ bos_token }}")

# Each tuple is: template name, mutation, code, standalone severity (None if undetectable), reference severity.
MUTATIONS = [
    *[(name, NO_HEADER, "no-generation-prompt", FAULT, FAULT) for name in (SMOL, LLAMA, GEMMA, GLM)],
    (
        LLAMA,
        make_replacer("'<|start_header_id|>assistant", "'<|start_header_id|>user"),
        "no-generation-prompt",
        FAULT,
        FAULT,
    ),
    (QWEN, make_replacer("<|im_end|>", ""), "no-end-marker", FAULT, FAULT),
    (GEMMA, make_replacer("<end_of_turn>", ""), "no-end-marker", FAULT, FAULT),
    (DEEPSEEK, make_replacer("<｜end▁of▁sentence｜>", ""), "no-end-marker", FAULT, FAULT),
    ("phi3_5", make_replacer("<|end|>", ""), "no-end-marker", FAULT, FAULT),
    (QWEN, make_replacer("<|im_start|>", "<|turn_start|>"), "foreign-markers", None, FAULT),
    (LLAMA, make_replacer("<|eot_id|>", "<|im_end|>"), "foreign-markers", None, FAULT),
    (GEMMA, make_replacer("model", "assistant"), "foreign-markers", None, FAULT),
    (LLAMA, make_prepender("{{ bos_token }}"), "double-bos", FAULT, FAULT),
    (GEMMA, make_prepender("<bos>"), "double-bos", FAULT, FAULT),
    (QWEN, TWO_BOS, "double-bos", FAULT, FAULT),
    ("llama3", make_replacer("loop.index0 == 0", "true"), "double-bos", None, FAULT),
    (GEMMA, make_replacer("bos_token", "''"), "no-bos", None, NOTE),
    *[
        (name, make_replacer("enable_thinking", "use_thinking"), "thinking-switch-ignored", None, FAULT)
        for name in (QWEN, GLM, SMOL)
    ],
    (GRANITE, make_replacer("elif thinking", "elif false"), "thinking-switch-ignored", None, FAULT),
    (
        QWEN,
        make_replacer("enable_thinking is false", "enable_thinking is true"),
        "thinking-switch-ignored",
        FAULT,
        FAULT,
    ),
    *[(name, RAISES, "render-error", FAULT, FAULT) for name in (QWEN, LLAMA, GEMMA)],
    (QWEN, RAISES_ON_TOOLS, "render-error", NOTE, FAULT),
    *[(name, NO_QUESTION, "message-dropped", FAULT, FAULT) for name in (QWEN, LLAMA, GLM)],
    (QWEN, NO_SYSTEM, "message-dropped", NOTE, FAULT),
    (QWEN, make_replacer("tool_call.arguments is string", "false"), "tool-arguments-double-encoded", NOTE, FAULT),
    (
        LLAMA,
        make_replacer("arguments | tojson", "arguments | tojson | tojson"),
        "tool-arguments-double-encoded",
        NOTE,
        FAULT,
    ),
    ("Kimi-K2-Thinking", make_replacer("'] is string", "'] is none"), "tool-arguments-double-encoded", NOTE, FAULT),
    (QWEN, make_replacer("loop.index0 > ns.last_query_index", "true"), "stale-reasoning-kept", NOTE, FAULT),
    (GLM, make_replacer("loop.index0 > ns.last_user_index", "true"), "stale-reasoning-kept", NOTE, FAULT),
    (NEMOTRON, make_prepender("{% set truncate_history_thinking = false %}"), "stale-reasoning-kept", NOTE, FAULT),
    (QWEN, make_replacer("loop.index0 > ns.last_query_index", "false"), "tool-loop-reasoning-dropped", NOTE, FAULT),
    (GLM, make_replacer("loop.index0 > ns.last_user_index", "false"), "tool-loop-reasoning-dropped", NOTE, FAULT),
    (NEMOTRON, make_replacer("message.reasoning_content", "message.other"), "tool-loop-reasoning-dropped", NOTE, FAULT),
    (QWEN, make_prepender("<|im_start|>system\n请简短回答<|im_end|>\n"), "default-system-prompt", NOTE, NOTE),
    (GLM, make_replacer("<sop>", "<sop><|system|>Be brief. {{ strftime_now('%Y') }}"), "date-dependent", NOTE, NOTE),
]


def get_severities(report):
    """Map each finding code to its highest severity."""
    return {finding.code: finding.severity for finding in reversed(report.findings)}


@pytest.mark.parametrize(
    ("name", "mutate", "code", "standalone_severity", "reference_severity"),
    MUTATIONS,
    ids=[f"{code}-{name}" for name, _, code, *_ in MUTATIONS],
)
def test_mutation_is_reported_with_expected_severity(
    load_published, name, mutate, code, standalone_severity, reference_severity
):
    reference = load_published(name)
    mutant = reference.model_copy(update={"text": mutate(reference.text), "name": "mutated"})
    assert mutant.text != reference.text
    assert get_severities(check_template(mutant)).get(code) == standalone_severity
    severities = get_severities(check_template(mutant, against=reference))
    assert severities.get(code) == reference_severity
    assert (FAULT in severities.values()) == (reference_severity == FAULT)


TEACHING_CODES = {
    "sound": None,
    "double-bos": "double-bos",
    "double-encoded-arguments": "tool-arguments-double-encoded",
    "forgotten-plan": "tool-loop-reasoning-dropped",
    "ignored-switch": "thinking-switch-ignored",
    "no-assistant-header": "no-generation-prompt",
    "no-end-marker": "no-end-marker",
    "stale-reasoning": "stale-reasoning-kept",
    "wrong-markers": "foreign-markers",
}


def test_each_teaching_template_has_exactly_its_expected_fault():
    templates = load_teaching_templates()
    assert list(templates) == list(TEACHING_CODES)
    for name, template in templates.items():
        expected = {TEACHING_CODES[name]: FAULT} if TEACHING_CODES[name] else {}
        assert get_severities(check_template(template, against=templates["sound"])) == expected
        assert get_teaching_summary(template)[0].isupper() and get_teaching_summary(template).endswith(".")


ZEPHYR = "{% for m in messages %}<|{{ m.role }}|>\n{{ m.content + eos_token }}\n{% endfor %}<|assistant|>\n"
WRONG_MARKERS = load_teaching_templates()["wrong-markers"].text


@pytest.mark.parametrize(
    ("text", "tokenizer_options", "expected_codes"),
    [
        (CHATML.text, {}, set()),
        (None, {}, {"no-template"}),
        (WRONG_MARKERS, {}, {"foreign-markers", "no-end-marker"}),
        (CHATML.text, {"special_tokens": ("<s>", "<|im_end|>")}, {"foreign-markers"}),
        (
            WRONG_MARKERS.replace("<end_of_turn>", "<|done|>"),
            {"special_tokens": ("<s>", "</s>", "<start_of_turn>", "<|done|>")},
            {"no-end-marker"},
        ),
        (ZEPHYR, {"special_tokens": ("<s>", "</s>")}, set()),
        (ZEPHYR, {}, {"foreign-markers"}),
        ("{{ bos_token }}" + CHATML.text, {"adds_bos": True}, set()),
        ("\n{{ bos_token }}" + CHATML.text, {"adds_bos": True}, {"double-bos"}),
    ],
)
def test_gguf_template_is_checked_against_its_vocabulary(write_gguf, text, tokenizer_options, expected_codes):
    report = check_template(load_template(str(write_gguf(text, **tokenizer_options))))
    assert {finding.code for finding in report.findings if finding.severity == FAULT} == expected_codes


def test_vocabulary_markers_absent_from_reference_are_foreign(load_published, write_gguf):
    special_tokens = ("<s>", "<|im_end|>", "<|im_start|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>")
    model = load_template(str(write_gguf(CHATML.text, special_tokens)))
    assert get_severities(check_template(load_published("llama3"), against=model))["foreign-markers"] == FAULT


def test_template_name_as_template_text_drops_the_question():
    report = check_template(Template(name="literal", source="server", text="llama3"))
    assert get_severities(report) == {"message-dropped": FAULT}
