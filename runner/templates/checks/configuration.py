"""Preflight checks of a configuration: the arguments for its thinking mode, and whether its prompts match the mode."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import Finding, sort_by_severity
from thinkworth.runner.templates.analysis.history import find_dropped_parts, render_with_fallback
from thinkworth.runner.templates.analysis.profile import TemplateProfile, get_profile
from thinkworth.runner.templates.analysis.thinking_switch import get_probe_state
from thinkworth.runner.templates.checks import content
from thinkworth.runner.templates.checks.report import TemplateReport, build_comparison, evaluate_profile, get_profiles
from thinkworth.runner.templates.comparison.classifier import Comparison, Difference
from thinkworth.runner.templates.comparison.findings import merge_differences
from thinkworth.runner.templates.comparison.prompt_diff import extract_texts
from thinkworth.runner.templates.finding_specs import FINDING_SPECS
from thinkworth.runner.templates.markers import OPENER, get_thinking_state
from thinkworth.runner.templates.probes import PROBES, Body, Message
from thinkworth.runner.templates.rendering import server_transforms
from thinkworth.runner.templates.rendering.sandbox import Renderer, Rendering, Sandbox, open_sandbox, reuse_sandboxes
from thinkworth.runner.templates.template import Template
from thinkworth.runner.templates.transforms import add_sentinels, map_messages, merge_arguments

_RUN_REQUEST_LABEL = "a conversation that this run sends"
_EFFECTS = {True: "the model thinks", False: "the model does not think", None: "the model decides for itself"}


def build_thinking_arguments(report: TemplateReport, mode: str) -> dict[str, Any]:
    """Return the request fields for `mode`: off, on, a token budget (which implies on) or an effort level."""
    if mode in ("off", "on") or mode.isdecimal():
        return {"chat_template_kwargs": report.switch.build_arguments(on=mode != "off")}
    # A template without the reference's effort levels is still sent them, so that the run measures that fault.
    switches = list(filter(None, [report.switch, report.reference_switch]))
    for switch in switches:
        if mode in switch.effort_levels:
            return {"chat_template_kwargs": switch.build_effort_arguments(mode)}
    levels = ", ".join(dict.fromkeys(level for switch in switches for level in switch.effort_levels))
    raise UserError(
        f"The template {report.name} has no thinking mode {mode!r}. Use off, on or a token budget such as 256"
        + (f", or an effort level: {levels}." if levels else "; it has no effort levels.")
    )


def apply_mode(body: Body, report: TemplateReport, mode: str | None) -> Body:
    """Return `body` with the template arguments for `mode`, or unchanged if `mode` is None."""
    if mode is None:
        return body
    return merge_arguments(body, build_thinking_arguments(report, mode)["chat_template_kwargs"])


@reuse_sandboxes()
def check_configuration(
    template: Template, *, mode: str, conversations: list[Body], against: Template | None = None
) -> list[Finding]:
    """Check one configuration's prompts. `conversations` has one request body per message structure."""
    profile, reference, vocabulary = get_profiles(template, against)
    report = evaluate_profile(profile, reference, vocabulary)
    arguments = build_thinking_arguments(report, mode)["chat_template_kwargs"]
    conversations = conversations or [PROBES["plain"]]
    with open_sandbox(profile.template) as sandbox:
        render = partial(_render_as_server, sandbox, profile)
        bodies = [merge_arguments(body, arguments) for body in conversations]
        findings = [finding for body in bodies for finding in _check_request(render, body, mode, profile, reference)]
    # Retain one finding per code from the run's requests; it replaces the probe finding with that code.
    findings_by_code = {finding.code: finding for finding in reversed(sort_by_severity(findings))}
    replaced_codes = {*findings_by_code, "thinking-switch-ignored"}
    probe_findings = [finding for finding in report.findings if finding.code not in replaced_codes]
    if reference is None:
        return sort_by_severity([*findings_by_code.values(), *probe_findings])
    comparison = build_comparison(profile, reference, vocabulary)
    differences = list(_compare_requests(comparison, conversations, mode, arguments))
    # A fault that occurs only on the probes does not affect this run's measurements.
    kinds = {difference.kind for difference in differences}
    if not any(kind == "fixed" or FINDING_SPECS[kind].severity == "fault" for kind in kinds):
        codes = comparison.template.fault_codes - comparison.reference.fault_codes
        probe_findings = [_downgrade_fault(finding) if finding.code in codes else finding for finding in probe_findings]
    return merge_differences([*findings_by_code.values(), *probe_findings], differences, reference.template.label)[0]


def _compare_requests(
    comparison: Comparison, conversations: list[Body], mode: str, arguments: dict[str, Any]
) -> Iterator[Difference]:
    """Yield the differences between the prompts of a configuration and those of the reference in the same mode."""
    profile, reference, now = comparison.template.profile, comparison.reference.profile, datetime.now()
    reference_arguments = arguments | reference.switch.build_arguments(on=mode != "off")
    if mode in reference.switch.effort_levels:
        reference_arguments |= reference.switch.build_effort_arguments(mode)
    with open_sandbox(profile.template) as sandbox, open_sandbox(reference.template) as reference_sandbox:
        for conversation in conversations:
            # Trimming of a question's leading or trailing whitespace must not invalidate a verdict.
            body = map_messages(server_transforms.flatten_content(conversation), _strip_content)
            expected = _render_as_server(reference_sandbox, reference, merge_arguments(body, reference_arguments), now)
            actual = _render_as_server(sandbox, profile, merge_arguments(body, arguments), now)
            label = _describe_request(body, mode)
            yield from comparison.compare_renderings(label, extract_texts(body), expected, actual)


def _strip_content(message: Message) -> Message:
    return message | {"content": message["content"].strip()}


def _describe_request(body: Body, mode: str) -> str:
    roles = " + ".join(message["role"] for message in body["messages"])
    return f"this run's {roles} request{' with tools' if body.get('tools') else ''}, thinking {mode}"


def _downgrade_fault(finding: Finding) -> Finding:
    update = {"severity": "note", "message": f"{finding.message} This run's own prompts are not affected."}
    return finding.model_copy(update=update) if finding.severity == "fault" else finding


def render_server_prompts(template: Template, requests: list[Body]) -> list[str]:
    """Return the prompt that llama-server will build for each of `requests`, or "" on a render error."""
    with open_sandbox(template) as sandbox:
        return [_render_as_server(sandbox, get_profile(template), request).prompt for request in requests]


def _render_as_server(sandbox: Sandbox, profile: TemplateProfile, body: Body, now: datetime | None = None) -> Rendering:
    """Render `body` after normalizing it as llama-server does, so that what the server normalizes is not a fault."""
    body = server_transforms.parse_tool_arguments(server_transforms.flatten_content(body))
    body = server_transforms.add_date(body, now or datetime.now())
    if profile.renderings["system"].error or profile.dropped_parts["system"]:
        body = server_transforms.merge_system_message(body)
    return render_with_fallback(partial(sandbox.render, now=now), body)


def _check_request(
    render: Renderer, body: Body, mode: str, profile: TemplateProfile, reference: TemplateProfile | None
) -> Iterator[Finding]:
    sentinel_body, sentinels = add_sentinels(body)
    rendering = render(sentinel_body)
    if rendering.error:
        yield content.build_render_error(_RUN_REQUEST_LABEL, rendering.error, "fault")
        return
    if dropped_parts := find_dropped_parts(render, body):
        yield content.build_message_dropped(_RUN_REQUEST_LABEL, dropped_parts, "fault")
    ending = rendering.prompt.rpartition(next(reversed(sentinels), "\0"))[2]
    should_think = mode != "off"
    if should_think and mode != "on" and not mode.isdecimal() and mode not in profile.switch.effort_levels:
        yield content.build_switch_ignored(
            f"The template does not read the effort level {mode}.",
            "The prompt is the same at every level.",
            "Use the model's own template.",
        )
        return
    opposite_rendering = render(merge_arguments(sentinel_body, profile.switch.build_arguments(on=not should_think)))
    reads_switch = bool(profile.switch.toggles) and opposite_rendering != rendering
    if get_thinking_state(ending) != "free":
        is_thinking: bool | None = get_thinking_state(ending) == "open"
    else:
        is_thinking = should_think if reads_switch else _infer_default_thinking(rendering.prompt, profile, reference)
    matches_mode = is_thinking == should_think
    has_switch = bool(profile.switch.toggles or (reference and reference.switch.toggles))
    if matches_mode and (reads_switch or not has_switch):
        return
    cause, fix = _diagnose_mode(reads_switch, profile, reference)
    yield content.build_switch_ignored(
        f"Thinking is set to {mode}, but {cause}: {_EFFECTS[is_thinking]}.",
        f"The prompt ends {ending[-80:]!r}" + ("." if reads_switch else " with thinking on and with it off."),
        fix,
        # With no switch in either template and an unknown default, only the reply checks can establish a fault.
        "note" if matches_mode or (is_thinking is None and not has_switch) else "fault",
    )


def _infer_default_thinking(prompt: str, profile: TemplateProfile, reference: TemplateProfile | None) -> bool | None:
    """Infer whether the model thinks when neither the switch nor `prompt` forces a state. None if unknown."""
    if profile.switch.toggles:
        is_free_on = get_probe_state(profile.plain) == "free"
        if is_free_on != (get_probe_state(profile.thinking_off) == "free"):
            return is_free_on
    if profile.instructs_thinking:
        return bool(OPENER.search(prompt))
    if profile.switch.toggles:
        return None
    return {"always": True, "never": False}.get((reference or profile).thinking)


def _diagnose_mode(reads_switch: bool, profile: TemplateProfile, reference: TemplateProfile | None) -> tuple[str, str]:
    if diagnosis := content.diagnose_switch(profile):
        return diagnosis
    if reads_switch:
        return "the template renders the other mode for this run's messages", "Correct that mode's branch."
    if profile.switch.toggles:
        return (
            f"this run's messages or tools override the switch ({profile.switch.variables[0]})",
            "Remove any /think or /no_think. If there is none, run without the system prompt or the tools.",
        )
    if profile.switch.phrase:
        return (
            f"only {profile.switch.phrase} in a message switches this template",
            f"Run once with {profile.switch.phrase} in the system prompt for off, and once without it for on.",
        )
    if reference and reference.switch.toggles:
        return f"the template ignores {reference.switch.variables[0]}", "Use the model's own template."
    if profile.instructs_thinking:
        return (
            "thinking depends on the template's default system prompt, which any other replaces",
            "To think, send no system prompt, or copy the template's thinking instructions into yours.",
        )
    if levels := profile.switch.effort_levels:
        return "the template has effort levels and no off", f"Compare its levels instead: {', '.join(levels)}."
    return "the template has no thinking switch", "Leave this mode out, or use a model whose thinking can be switched."
