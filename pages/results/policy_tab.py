"""The Results page's tab that fits a routing policy, explains it and offers its file."""

import streamlit as st

from thinkworth.pages.components.table import render_table
from thinkworth.pages.results.policy_state import (
    POLICY_PARAMETER,
    format_policy_link,
    get_linked_options,
    load_linked_fit,
)
from thinkworth.pages.session import can_edit, catch_user_errors, get_workspace, render_link
from thinkworth.pages.text import render_paragraphs, render_warning
from thinkworth.runner.policy.models import PRIVACY_NOTICE, FitOptions, PolicyFit
from thinkworth.runner.policy.router import Policy
from thinkworth.runner.policy.summary import build_comparison_table
from thinkworth.runner.service.policies.routes import list_mode_groups
from thinkworth.runner.service.results.reports import Report


def render_policy(report: Report) -> None:
    st.caption("A policy chooses a thinking mode for each request from its text, so live requests need no category.")
    _render_form(report)
    with catch_user_errors():
        if fit := load_linked_fit(report.run.id):
            _render_fit(report, fit)


def _render_form(report: Report) -> None:
    run_id = report.run.id
    _, options = get_linked_options(run_id) or (run_id, FitOptions())
    groups = list_mode_groups(get_workspace().results.get_analysis_input(run_id).configurations)
    names = [list(group)[-1] for group in groups]
    with st.form("policy_form", border=False), st.container(horizontal=True, vertical_alignment="bottom"):
        value = max(100 * options.max_loss, 0.1)
        points = st.number_input("Loss limit (points)", 0.1, 50.0, value, 0.5, "%g", f"policy_loss_{run_id}", width=180)
        name = None
        if len(names) > 1:
            index = names.index(options.configuration) if options.configuration in names else 0
            name = st.selectbox("Compared with", names, index, key=f"policy_configuration_{run_id}", width=380)
        if st.form_submit_button("Fit a policy", type="primary", icon=":material/alt_route:"):
            options = FitOptions(max_loss=points / 100, configuration=name)
            st.query_params[POLICY_PARAMETER] = format_policy_link(run_id, report.spec, options)
            st.rerun()  # the plot, which precedes this tab, draws the policy too


def _render_fit(report: Report, fit: PolicyFit) -> None:
    render_paragraphs([(fit.headline, "strong"), (fit.summary, "prose")])
    if fit.warnings:
        render_warning("\n".join(fit.warnings))
    render_table(build_comparison_table(fit))
    st.caption("A saving has a 95% interval. Each end of a loss's interval is a one-sided 95% bound.")
    with st.container(horizontal=True, vertical_alignment="center"):
        text, file_name = Policy(fit.policy).to_json(), f"policy-run-{fit.run_id}.json"
        st.download_button(
            "Download the policy", text, file_name, "application/json", on_click="ignore", icon=":material/download:"
        )
        if can_edit():
            link = format_policy_link(fit.run_id, report.spec, fit.options)
            render_link("new", "Verify it on new questions", "play_arrow", policy=link)
        st.caption(PRIVACY_NOTICE)
    if fit.examples:
        with st.grid(min(len(fit.examples), 3), min_column_width=300):
            for name, texts in fit.examples.items():
                render_paragraphs([(f"Routed to {name}", "strong"), *((text, "quoted") for text in texts)])
