"""The template lab's Diff tab (two prompts) and Compare tab (a capability table)."""

import streamlit as st

from thinkworth.pages.components.findings import render_finding
from thinkworth.pages.page_state import bind_to_url
from thinkworth.pages.session import catch_user_errors
from thinkworth.pages.templates import controls, markup
from thinkworth.runner.findings import group_findings
from thinkworth.runner.service.single_flight import call_cached
from thinkworth.runner.service.templates import lab
from thinkworth.runner.service.templates.catalog import PASTED_LABEL, REFERENCE_LABEL, TemplateCatalog
from thinkworth.runner.templates.checks.report import TemplateReport, compare_capabilities
from thinkworth.runner.templates.display import diff_words
from thinkworth.runner.templates.template import CHATML

SAME_OPTION = "the same"


def render_diff_tab(catalog: TemplateCatalog, label: str, reference: str | None) -> None:
    first_label = catalog.get_current_label(label)
    if first_label == PASTED_LABEL:
        st.info("Paste a template under Inspect first, or choose another.", icon=":material/content_paste:")
        return
    from_column, to_column = st.columns([2, 3])
    with from_column.card("From this template", border=True), st.container(horizontal=True):
        conversation = controls.get_edited_label(controls.select_conversation())
        mode = controls.select_mode(catalog, first_label)
    texts = controls.get_conversations()
    with to_column.card("To", border=True), st.container(horizontal=True):
        second_label = _select_diff_option("Other template", catalog.labels, "other", mode) or first_label
        other_conversation = _select_diff_option("Other conversation", [*texts], "other_conversation", mode)
        second_mode = controls.select_mode(catalog, second_label, "other_thinking", "off")
    prompt_inputs = [(first_label, conversation, mode), (second_label, other_conversation or conversation, second_mode)]
    with st.spinner("Rendering…"):
        targets = {name: catalog.load_target(name) for name in (first_label, second_label)}
        reference_template = catalog.load_target(reference).template if reference else None
        # A template with its own EOS token does not inherit the reference's special tokens.
        token_sources = {second_label: None if targets[second_label].template.eos_token else reference_template}
        token_sources[first_label] = reference_template
        old_prompt, new_prompt = (
            lab.render_target(targets[name], texts[probe], thinking, token_sources[name])
            for name, probe, thinking in prompt_inputs
        )
    with st.card("How the prompts differ", border=True, height="content"):
        if old_prompt.text == new_prompt.text:
            st.info("The two prompts are identical: the model cannot tell them apart.", icon=":material/equal:")
        names = (f"{name}, {probe}, thinking {thinking}" for name, probe, thinking in prompt_inputs)
        render_diff(old_prompt.text, new_prompt.text, *names)
    if first_label == second_label:
        return
    if rows := build_capability_rows(list(map(lab.check_target, targets.values())), differences_only=True):
        st.card("How the abilities differ", border=True, height="content").html(markup.format_table([*targets], rows))
    with st.expander("How the templates' texts differ"):
        render_diff(targets[first_label].template.text, targets[second_label].template.text, first_label, second_label)


def _select_diff_option(label: str, options: list[str], key: str, mode: str) -> str | None:
    def synchronize_mode() -> None:
        if st.session_state[key] != SAME_OPTION:
            st.session_state["other_thinking"] = mode

    selected_option = st.selectbox(label, [SAME_OPTION, *options], on_change=synchronize_mode, **bind_to_url(key))
    return None if selected_option == SAME_OPTION else str(selected_option)


def render_diff(old_text: str, new_text: str, old_name: str, new_name: str) -> None:
    st.html(markup.format_legend({"removed": f"only in {old_name}", "added": f"only in {new_name}"}))
    st.html(markup.format_diff(call_cached(diff_words, old_text, new_text)))


def render_compare_tab(catalog: TemplateCatalog) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        default, binding = [CHATML.name, REFERENCE_LABEL], bind_to_url("templates")
        labels = st.multiselect("Templates to compare", catalog.labels, default, select_all=False, **binding)
        differences_only = st.toggle("Only differences", **bind_to_url("differences"))
    reports = {}
    for label in labels:
        with catch_user_errors(), st.spinner("Checking the templates…"):
            reports[label] = lab.check_target(catalog.load_target(label))
    if not reports:
        st.info("Choose templates above, or upload several at once.", icon=":material/table:")
        return
    with st.card("Ability by ability", border=True, height="content"):
        if rows := build_capability_rows(list(reports.values()), differences_only=differences_only):
            st.html(markup.format_table(list(reports), rows))
            st.caption("Marked rows differ. Each cell comes from rendering test conversations with that template.")
        else:
            st.caption("These templates have the same abilities. Diff shows whether their prompts differ.")
    for finding, names in group_findings({label: report.findings for label, report in reports.items()}):
        render_finding(finding, names)


def build_capability_rows(reports: list[TemplateReport], *, differences_only: bool = False) -> dict[str, list[str]]:
    def add_unread_arguments(report: TemplateReport) -> TemplateReport:
        unread_row = {"Arguments it never reads": ", ".join(report.unread_arguments) or "none"}
        return report.model_copy(update={"abilities": report.abilities | unread_row})

    return compare_capabilities(list(map(add_unread_arguments, reports)), differences_only=differences_only)
