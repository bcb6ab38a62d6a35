"""Checks of prompt content: messages, the thinking switch, earlier reasoning and tool arguments."""

from collections.abc import Iterator

from thinkworth.runner.findings import Finding, Severity
from thinkworth.runner.templates.analysis.history import IN_FIELD
from thinkworth.runner.templates.analysis.profile import TemplateProfile
from thinkworth.runner.templates.analysis.thinking_switch import get_probe_state
from thinkworth.runner.templates.finding_specs import FINDING_SPECS, build_finding
from thinkworth.runner.templates.probes import QUESTION


def build_render_error(probe_label: str, error: str, severity: Severity) -> Finding:
    fix = "Correct the template there, or send no conversation of this kind."
    message = f"The template fails on {probe_label}: {error}"
    return build_finding("render-error", error, severity, message=message, fix=fix)


def build_message_dropped(probe_label: str, parts: list[str], severity: Severity) -> Finding:
    return Finding(
        code="message-dropped",
        severity=severity,
        message=f"The template leaves out of {probe_label}: {', '.join(parts)}.",
        evidence="A word added to each was nowhere in the prompt.",
        consequence=FINDING_SPECS["message-dropped"].consequence
        + (" llama-server moves an unread system message into the next turn." if "system message" in parts else ""),
        fix="Render every role and the tools, or send no conversation of this kind.",
    )


def build_switch_ignored(message: str, evidence: str, fix: str, severity: Severity = "fault") -> Finding:
    return build_finding("thinking-switch-ignored", evidence, severity, message=message, fix=fix)


def build_no_template(message: str, severity: Severity) -> Finding:
    return Finding(
        code="no-template",
        severity=severity,
        message=message,
        evidence="The prompt is built by the fallback for models with no chat template.",
        consequence="A base model was never trained on ChatML: it continues the text and may not stop.",
        fix="Use the model's instruction-tuned version, or give the template that it was trained with.",
    )


def check_content(profile: TemplateProfile, reference: TemplateProfile | None) -> Iterator[Finding]:
    if profile.template.missing:
        yield build_no_template("The model has no chat template, so llama-server silently uses ChatML.", "fault")
    yield from _check_messages(profile)
    if profile.plain.error or profile.dropped_parts["plain"]:
        return
    yield from _check_switch(profile, reference)
    if profile.thinking != "never":
        yield from _check_reasoning(profile)
    yield from _check_tool_arguments(profile)
    yield from _check_injected_text(profile)


def _check_messages(profile: TemplateProfile) -> Iterator[Finding]:
    """Check that each probe renders in full. A failure of the plain probe is a fault and skips the rest."""
    for name, rendering in profile.renderings.items():
        severity: Severity = "fault" if name == "plain" else "note"
        if rendering.error:
            yield build_render_error(f"the {name} conversation", rendering.error, severity)
        elif profile.dropped_parts[name]:
            yield build_message_dropped(f"the {name} conversation", profile.dropped_parts[name], severity)
        if name == "plain" and (rendering.error or profile.dropped_parts[name]):
            return
    if profile.thinking_off.error:
        # An always-thinking model may reject this request intentionally.
        severity = "note" if profile.thinking == "always" else "fault"
        yield build_render_error("the plain conversation with thinking off", profile.thinking_off.error, severity)
    elif QUESTION in profile.plain.prompt and QUESTION not in profile.thinking_off.prompt:
        yield build_message_dropped("the plain conversation with thinking off", ["user message"], "fault")


def diagnose_switch(profile: TemplateProfile) -> tuple[str, str] | None:
    """Return the cause and fix if the switch changes the prompt but a mode has the wrong thinking state."""
    if profile.thinking_off.error or profile.plain == profile.thinking_off:
        return None
    on_state, off_state = get_probe_state(profile.plain), get_probe_state(profile.thinking_off)
    if on_state == "closed" and off_state != "closed":
        variable = next(iter(profile.switch.variables), "the switch")
        return f"the template reads {variable} the wrong way round", "Swap the two branches."
    if on_state == "closed":
        return "the template closes the thinking block when thinking is on", "Close it only when thinking is off."
    if off_state == "open":
        fix = "End the off branch with the closing tag, such as </think>."
        return "the template leaves a thinking block open when thinking is off", fix
    return None


def _check_switch(profile: TemplateProfile, reference: TemplateProfile | None) -> Iterator[Finding]:
    variables = profile.switch.variables
    if diagnosis := diagnose_switch(profile):
        cause, fix = diagnosis
        evidence = f"On, the prompt ends {profile.plain.prompt[-60:]!r}; off, {profile.thinking_off.prompt[-60:]!r}."
        yield build_switch_ignored(f"{cause[0].upper()}{cause[1:]}.", evidence, fix)
    elif reference and (unread_names := [name for name in reference.switch.variables if name not in variables]):
        yield build_switch_ignored(
            f"The template ignores {' and '.join(unread_names)}, the thinking switch of {reference.template.label}.",
            f"Whatever its value, the prompt ends {profile.plain.prompt[-60:]!r}.",
            f"Use the model's own template, or copy its handling of {unread_names[0]}.",
        )


def _check_reasoning(profile: TemplateProfile) -> Iterator[Finding]:
    if stale_entries := [(form, text) for form, text in profile.history.stale_reasoning.items() if text]:
        form, text = stale_entries[0]
        yield build_finding(
            "stale-reasoning-kept",
            f"The prompt still holds {text[:60]!r}.",
            "note",
            message=f"Reasoning from before the last user turn stays in the prompt when it is sent {form}.",
            consequence="Every later turn pays for it again. Some families keep it by design.",
        )
    if profile.history.retains_loop_reasoning.get(IN_FIELD) is False:
        message = "Reasoning is dropped between the tool calls of one turn."
        evidence = f"Sent {IN_FIELD}, a call's reasoning is missing after its result."
        yield build_finding("tool-loop-reasoning-dropped", evidence, "note", message=message)


def _check_tool_arguments(profile: TemplateProfile) -> Iterator[Finding]:
    if forms := [form for form, encoding in profile.history.tool_arguments.items() if encoding == "encoded twice"]:
        yield Finding(
            code="tool-arguments-double-encoded",
            severity="note",
            message=f"Tool arguments sent as {forms[0]} are encoded twice.",
            evidence=profile.history.tool_call_text[forms[0]],
            consequence="The model sees its earlier calls as escaped strings and may imitate them. "
            "llama-server parses string arguments first; other engines may not.",
            fix="Apply tojson once, and only when the arguments are not already a string.",
        )


def _check_injected_text(profile: TemplateProfile) -> Iterator[Finding]:
    if text := profile.default_system_prompt:
        yield Finding(
            code="default-system-prompt",
            severity="note",
            message="The template adds system text of its own when none is sent.",
            evidence=repr(text[:200]) + (f" ({len(text):,} characters in all)" if len(text) > 200 else ""),
            consequence="It costs tokens and steers the answers, and a system message of yours may replace it.",
            fix="Measure with the system prompt that you use in production.",
        )
    if profile.date_dependent_lines:
        first_line, second_line = profile.date_dependent_lines
        character_pairs = zip(first_line, second_line, strict=False)
        mismatches = (index for index, (old_char, new_char) in enumerate(character_pairs) if old_char != new_char)
        start = max(0, next(mismatches, 0) - 40)
        yield Finding(
            code="date-dependent",
            severity="note",
            message="The prompt changes with the date.",
            evidence=f"{first_line[start : start + 70]!r} becomes {second_line[start : start + 70]!r}.",
            consequence="Runs on different days send different prompts, so their answers are not reused.",
            fix="For repeatable runs, write a fixed date into a copy of the template.",
        )
