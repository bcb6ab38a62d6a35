"""The Results page's budget curves, and the controls that add budgets to the run."""

import streamlit as st

from thinkworth.pages.components.table import render_table
from thinkworth.pages.page_state import render_write_button
from thinkworth.pages.session import can_edit, get_workspace
from thinkworth.pages.text import render_text
from thinkworth.runner.runs.budgets import SWEEP_MODE, describe_empty_sweeps
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.runs.decisions import BudgetAddition
from thinkworth.runner.verdict.reporting.budget_charts import build_budget_charts
from thinkworth.runner.verdict.reporting.budget_summary import build_budget_table, list_run_sections

_ADDITION_HELP = (
    "Only the new budgets are asked. Intervals then widen, because the budgets were added after the results were seen."
)


def render_budgets(report: Report) -> None:
    for section in list_run_sections(report):
        if section.title:
            render_text(section.title, "strong")
        render_text(section.summary, "prose")
        if section.curve:
            with st.grid(2, min_column_width=380):
                for description, chart in build_budget_charts(section.curve, report.score_label):
                    st.altair_chart(chart, alt=description)
            render_table(build_budget_table(section, report.score_label))
            render_text(section.caption, "quiet")
    for sentence in describe_empty_sweeps(report.spec):
        render_text(sentence, "quiet")
    if report.spec.pending_sweep_positions:
        st.caption("The sweep chooses its budgets once the first questions have been answered.")
    elif _can_add_budgets(report):
        _render_budget_form(report)
    elif not report.budget_curves:
        st.caption("A run with the thinking mode sweep finds the smallest budget that keeps the gain.")


def render_recovery_button(report: Report) -> None:
    """Render a button that adds the budget suggested for replies without an answer, if there is one."""
    budget = min(filter(None, (recovery.suggested_budget for recovery in report.recoveries)), default=None)
    if budget and _can_add_budgets(report):
        label, key = f"Add a {budget:,}-token budget", f"recover_{report.run.id}_{budget}"
        call = _add_budgets, report, [str(budget)]
        render_write_button(label, "add", key, *call, size="small", help=_ADDITION_HELP)


def _can_add_budgets(report: Report) -> bool:
    has_source = any(result.thinking == "on" and not result.is_faulty for result in report.configurations)
    is_idle = not report.run.is_active and not report.spec.pending_sweep_positions
    return has_source and is_idle and report.run.can_ask and can_edit()


def _render_budget_form(report: Report) -> None:
    key = f"budgets_{report.run.id}_{len(report.configurations)}"

    def add_typed_budgets() -> None:
        _add_budgets(report, st.session_state.get(key, "").replace(",", " ").split())

    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.text_input("Budgets to add (tokens)", key=key, placeholder="64, 256", help=_ADDITION_HELP, width=220)
        render_write_button("Add budgets", "add", f"add_{key}", add_typed_budgets)
        hint = f"Chooses up to five budgets from the lengths of the thinking. {_ADDITION_HELP}"
        render_write_button("Sweep", "ssid_chart", f"sweep_{key}", _add_budgets, report, [SWEEP_MODE], help=hint)


def _add_budgets(report: Report, modes: list[str]) -> None:
    addition = BudgetAddition(thinking=modes, expected_configurations=len(report.configurations))
    get_workspace().decisions.add_budgets(report.run.id, addition)
