"""The template lab's Inspect tab: template and conversation editors, findings and the rendered prompt."""

import json

import streamlit as st

from thinkworth.pages.components.drafts import bind_to_draft, get_draft_token, get_drafts, get_unsaved_uploads
from thinkworth.pages.components.findings import render_finding
from thinkworth.pages.session import can_edit, catch_user_errors, get_workspace, open_page
from thinkworth.pages.templates import controls, markup
from thinkworth.pages.templates.compare_tabs import build_capability_rows, render_diff
from thinkworth.pages.text import escape_markdown, render_text
from thinkworth.runner import formatting
from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import filter_faults
from thinkworth.runner.service.templates import lab
from thinkworth.runner.service.templates.catalog import (
    PASTED_LABEL,
    TemplateCatalog,
    TemplateTarget,
    format_saved_label,
)
from thinkworth.runner.service.templates.lab import RenderedPrompt
from thinkworth.runner.service.templates.saved import MAX_NAME_LENGTH, NewTemplate
from thinkworth.runner.templates.analysis.history import CheckpointSaving
from thinkworth.runner.templates.checks.report import TemplateReport
from thinkworth.runner.templates.display import highlight_prompt

THINKING_DESCRIPTIONS = {
    "switchable": "A request can turn thinking off and on.",
    "always": "Thinking cannot be turned off.",
    "never": "The template never asks for thinking.",
    "unknown": "The template does not show whether the model thinks.",
}


def render_inspect_tab(catalog: TemplateCatalog, label: str, reference: str | None) -> None:
    entry, current_label = catalog.entries[label], catalog.get_current_label(label)
    original_text = entry.load().text
    editor_column, output_column = st.columns([5, 6])
    findings_area, prompt_card = output_column.container(), output_column.card("Prompt", border=True, height="content")
    with (selector_area := prompt_card.container(horizontal=True)):
        conversation = controls.select_conversation()
    # Render the editors before any check, so that a rejected template can be corrected.
    with editor_column.card("Template", border=True, height="content"):
        placeholder = "Paste a Jinja chat template, or a whole tokenizer_config.json."
        controls.render_editor("Template text", catalog.drafts, label, original_text, 400, placeholder)
        save_area = st.container()
    with editor_column.card(f"Conversation: {conversation}", border=True, height="content"):
        text = controls.CONVERSATIONS[conversation]
        controls.render_editor("Conversation as JSON", controls.get_conversation_drafts(), conversation, text, 320)
    if current_label == PASTED_LABEL:
        prompt_card.info("Paste a template on the left to see its prompt and faults.", icon=":material/content_paste:")
        return
    report = None
    with findings_area, catch_user_errors(), st.spinner("Checking the template…"):
        target = catalog.load_target(current_label)
        reference_template = catalog.load_target(reference).template if reference else None
        report = lab.check_target(target, reference_template)
    if report is None:
        prompt_card.caption("There is no prompt until the error above is corrected.")
        return
    with save_area, catch_user_errors():
        _render_save_form(catalog, target, label, reference)
    with selector_area:
        mode = controls.select_mode(catalog, current_label)
    prompt = None
    with prompt_card, catch_user_errors():
        text = controls.get_conversations()[controls.get_edited_label(conversation)]
        prompt = lab.render_target(target, text, mode, reference_template)
        _render_prompt(prompt, report, has_server=bool(target.server))
    with findings_area:
        _render_findings(report, target, reference, has_prompt=prompt is not None)
    capability_table = markup.format_table([], build_capability_rows([report]))
    output_column.card("Abilities", border=True, height="content").html(capability_table)


def _render_findings(report: TemplateReport, target: TemplateTarget, reference: str | None, has_prompt: bool) -> None:
    fault_count = len(filter_faults(report.findings))
    card = st.card("Findings", border=True, height="content")
    with card.header_extras:
        if fault_count:
            st.badge(formatting.format_count(fault_count, "fault"), color="red", icon=":material/error:")
        elif report.has_render_error:
            st.badge("Fails on some conversations", color="orange", icon=":material/warning:")
        elif not has_prompt:
            st.badge("No prompt for this conversation", color="orange", icon=":material/warning:")
        else:
            st.badge("No faults", color="blue", icon=":material/check:")
    with card:
        switch = report.abilities.get("Thinking switch", "none")
        render_text(f"Thinking: {report.thinking}" + ("" if switch == "none" else f", by {switch}"), "strong")
        reference_note = f"Checked against {reference}." if reference else ""
        if not (reference or target.server or target.template.vocabulary):
            reference_note = "Choose the model under “Check against” to see whether this template suits it."
        render_text(f"{THINKING_DESCRIPTIONS[report.thinking]} {reference_note}", "quiet")
        for finding in report.findings:
            render_finding(finding)


def _render_prompt(prompt: RenderedPrompt, report: TemplateReport, *, has_server: bool) -> None:
    st.html(markup.format_prompt(highlight_prompt(prompt.text, prompt.vocabulary)))
    st.html(markup.format_legend(markup.PROMPT_LEGEND))
    lines = [f"Arguments sent: {json.dumps(prompt.arguments) if prompt.arguments else 'none'}."]
    if prompt.unused_arguments:
        lines.append(f"This template never reads {', '.join(map(json.dumps, prompt.unused_arguments))}.")
    if prompt.has_string_arguments:
        lines.append("It fails on tool arguments as objects, so it was given JSON strings, as llama-server would do.")
    lines.append(_describe_checkpoint(prompt.checkpoint, can_think=report.thinking != "never"))
    if has_server and not prompt.difference:
        lines.append("The local rendering equals the server's /apply-template.")
    render_text("\n".join(lines), "quiet")
    if prompt.difference:
        render_finding(prompt.difference)
        if prompt.local_text:
            render_diff(prompt.local_text, prompt.text, "the local rendering", "the server's /apply-template")


def _describe_checkpoint(saving: CheckpointSaving, *, can_think: bool) -> str:
    qualifier = "about " if saving.estimated else ""
    text = f"The prompt is {qualifier}{saving.prompt_tokens:,} tokens."
    if saving.saved_tokens and can_think:
        fraction = saving.saved_tokens / (saving.saved_tokens + saving.prompt_tokens)
        saved_label = f"{qualifier}{saving.saved_tokens:,} ({fraction:.0%})"
        text += f" The rolling checkpoint saves {saved_label} by pruning earlier reasoning."
    if saving.stale_tokens:
        text += f" It still carries {qualifier}{saving.stale_tokens:,} of earlier reasoning, which pruning would save."
    return text


def _render_save_form(catalog: TemplateCatalog, target: TemplateTarget, label: str, reference: str | None) -> None:
    if not can_edit():
        return
    names = get_drafts("template_names")
    with st.container(horizontal=True, vertical_alignment="bottom"):
        binding = bind_to_draft(f"name_{label}", names, label, catalog.entries[label].name[:MAX_NAME_LENGTH])
        name = st.text_input("Save as", max_chars=MAX_NAME_LENGTH, **binding)
        # Key by label and draft token, so that a stale click cannot save the default template (after another user
        # deleted the selected one) or the unedited original (before a new session restores its drafts).
        suffix = f"{label}_{get_draft_token()}"
        should_save = st.button("Save", key=f"save_{suffix}", icon=":material/save:")
        should_run = st.button("Save and run", key=f"run_{suffix}", type="primary", icon=":material/play_arrow:")
    if target.template.tool_text:
        st.caption("This model has a second template for requests with tools. A saved or edited copy leaves it out.")
    if not (should_save or should_run):
        return
    if not name.strip():
        raise UserError("Enter a name under “Save as”. Nothing was saved.")
    saved_version = get_workspace().templates.save_template(NewTemplate(name=name, text=target.template.text))
    catalog.drafts.pop(label, None)
    names.pop(label, None)
    get_unsaved_uploads().discard(label)
    # The reference is stored per version, since the "Check against" value would also apply to other templates.
    references = controls.get_references()
    model_label = catalog.find_model_label(reference, label, references.get(label))
    if next_reference := reference or model_label:
        references[format_saved_label(saved_version)] = next_reference
    if should_run:
        open_page("new", template=saved_version.choice.name, model=model_label and catalog.entries[model_label].model)
    st.toast(escape_markdown(f"Saved as {saved_version.choice.name}."), icon=":material/check:")
    controls.rerun_with_selection(show=format_saved_label(saved_version))
