"""The text of each kind of template defect, shared by the standalone checks and the comparison with a reference."""

from typing import NamedTuple

from thinkworth.runner.findings import Finding, Severity


class FindingSpec(NamedTuple):
    message: str  # May contain the placeholders {reference}, {detail} and {diff}.
    fix: str
    consequence: str = "The model receives a prompt format that it was not trained on, and answers worse with no error."
    code: str | None = None  # The finding's code; None means the spec's key in `FINDING_SPECS`.
    severity: Severity = "fault"  # The default severity, used for a difference from the reference.


# Maps each kind of defect to its spec, in the order in which findings are listed.
FINDING_SPECS = {
    "render-error": FindingSpec(
        "The template fails on a conversation that {reference} renders: {detail}",
        "Correct the template at that line.",
        "No prompt can be built for such a request.",
    ),
    "message-dropped": FindingSpec(
        "The template leaves out text of: {detail}.",
        "Render every message, tool call and tool definition in full.",
        "The model answers without it, and nothing reports the loss.",
    ),
    "thinking-switch-ignored": FindingSpec(
        "The thinking mode is not rendered as {reference} renders it.",
        "Copy the reference's handling of the thinking switch.",
        "Thinking does not follow the request, so comparing on with off measures something else.",
    ),
    "foreign-markers": FindingSpec(
        "The template writes markers or role names that {reference} does not.",
        "Use the markers of the model's own template.",
        "A model that was not trained on these markers answers worse, echoes them or does not stop.",
    ),
    "no-end-marker": FindingSpec(
        "An end-of-turn marker that {reference} writes is missing.",
        "Close every turn with the model's end-of-turn token.",
        "Replies can run on to the token cap, or invent further turns.",
    ),
    "no-generation-prompt": FindingSpec(
        "The prompt lacks the assistant header that {reference} ends with.",
        "When add_generation_prompt is true, end with the header that opens the assistant's earlier turns.",
        "The model must guess whose turn it is: it continues the question or writes a header itself.",
    ),
    "double-bos": FindingSpec(
        "The model receives more than one beginning-of-sequence token.",
        "Write bos_token once, as the very first thing in the prompt.",
    ),
    "bos-lost": FindingSpec(
        "The prompt lacks the beginning-of-sequence token that {reference} writes, and the tokenizer adds none.",
        "Start the template with {{ bos_token }}.",
        code="no-bos",
    ),
    "stale-reasoning-kept": FindingSpec(
        "Reasoning from before the last user turn stays in the prompt; {reference} removes it.",
        "Write an assistant turn's reasoning only when it follows the last user message.",
        "Every later turn pays for it again.",
    ),
    "tool-loop-reasoning-dropped": FindingSpec(
        "Reasoning after the last user turn is dropped; {reference} keeps it.",
        "Keep the reasoning of every assistant turn that follows the last user message.",
        "The model loses its plan after each tool result and has to think it out again.",
    ),
    "double-encoded": FindingSpec(
        "Tool arguments or results are JSON-encoded twice.",
        "Apply tojson once, and only when the value is not already a string.",
        "The model sees its earlier calls as escaped strings and may imitate them.",
        code="tool-arguments-double-encoded",
    ),
    "unicode-escape": FindingSpec(
        "Non-ASCII text is written as \\uXXXX escapes.",
        "Use tojson without ensure_ascii=true.",
        "The text takes several times the tokens, and the model may misread or imitate the escapes.",
        code="prompt-differs",
    ),
    "html-escape": FindingSpec("Text is HTML-escaped.", "Remove the escape filter.", code="prompt-differs"),
    "python-literal": FindingSpec(
        "An object is written as a Python dict, not as JSON.",
        "Apply tojson to it.",
        "The model may imitate it, and write tool calls that do not parse.",
        code="prompt-differs",
    ),
    "literal-newline": FindingSpec(
        "The prompt has a backslash and an n in place of a newline.",
        "Write \\n with one backslash, inside a Jinja string.",
        code="prompt-differs",
    ),
    "repetition": FindingSpec(
        "A header, marker or sentence is written twice.", "Remove the second copy.", code="prompt-differs"
    ),
    "unclosed-thinking": FindingSpec(
        "A thinking block has no valid closing tag.", "Close it with the reference's tag.", code="prompt-differs"
    ),
    "extra-thinking": FindingSpec(
        "The template writes a thinking block where {reference} has none.",
        "Write the block only under the reference's condition.",
        code="prompt-differs",
    ),
    "structure": FindingSpec(
        "The prompt differs from that of {reference}: {diff}", "Restore the reference's text.", code="prompt-differs"
    ),
    "indentation": FindingSpec(
        "The template's indentation leaks into the prompt.",
        "Strip it with {{- or {%- on the tag that follows it.",
        code="whitespace-differs",
    ),
    "whitespace": FindingSpec(
        "The prompt's whitespace differs from that of {reference}: {diff}",
        "Restore the reference's whitespace; check the string literals, the trim filters and the - in each tag.",
        code="whitespace-differs",
    ),
    "no-bos": FindingSpec(
        "The prompt lacks the beginning-of-sequence token that {reference} writes.",
        "Start the template with {{ bos_token }}.",
        "Unless the tokenizer adds it, answers can get worse.",
        severity="note",
    ),
    "unknown-token": FindingSpec(
        "The prompts differ in bos_token or eos_token, whose text is unknown: {diff}",
        "Check against the model's GGUF or tokenizer_config.json, which name these tokens.",
        "Whether the model receives different tokens depends on its tokenizer.",
        code="prompt-differs",
        severity="note",
    ),
    "wording": FindingSpec(
        "The template's own instructions differ from those of {reference}.",
        "If the change is deliberate, compare both templates in a run.",
        "Instructions cost tokens and steer the answers.",
        code="wording-differs",
        severity="note",
    ),
    "thinking-opened": FindingSpec(
        "The prompt opens the thinking block, which {reference} leaves to the model.",
        "If the change is deliberate, compare both templates in a run.",
        "The model cannot skip thinking, and its reply starts with no opening tag.",
        code="prompt-differs",
        severity="note",
    ),
    "default-mode": FindingSpec(
        "A request with no thinking argument gets the opposite mode from {reference}.",
        "Send the thinking argument with every request, as runs do.",
        "A client that relies on the default changes mode.",
        code="default-thinking-differs",
        severity="note",
    ),
    "fixed": FindingSpec(
        "The template differs from {reference} where that has a fault.",
        "Check that the new text is in the model's format.",
        "The reference is no guide to these parts of the prompt.",
        code="reference-fault-fixed",
        severity="note",
    ),
}


def build_finding(kind: str, evidence: str, severity: Severity | None = None, **texts: str) -> Finding:
    """Build the finding for `kind`. `severity` and `texts` (message, consequence, fix) replace those of its spec."""
    spec = FINDING_SPECS[kind]
    fields = spec._asdict() | {"code": spec.code or kind, "severity": severity or spec.severity}
    return Finding.model_validate(fields | texts | {"evidence": evidence})
