"""The Results page's choice: its blocker, its summary and the team's recorded decision."""

import streamlit as st

from thinkworth.pages.components.judging import render_judge_summary
from thinkworth.pages.page_state import render_write_button
from thinkworth.pages.results.more_questions import render_more_questions
from thinkworth.pages.session import can_edit, get_workspace, open_page
from thinkworth.pages.text import render_text
from thinkworth.runner.service.export.summary_markup import render_summary
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.runs.decisions import compute_version
from thinkworth.runner.service.runs.lifecycle import RunSummary, ServerCredentials
from thinkworth.runner.verdict.models import Recommendation
from thinkworth.runner.verdict.reporting.summary import GLOSSARY

# The button's label, and the page and view that it opens, by `Recommendation.blocker_kind`.
BLOCKER_LINKS = {
    "grade": ("Grade answers", "review", None),
    "label": ("Label a sample", "review", "Sample"),
    "check": ("Check the expected answers", "answers", None),
}


def render_choice(report: Report) -> None:
    with st.container(border=True, height="stretch"):
        if report.recommendation and report.recommendation.blocker:
            _render_blocker(report.run, report.recommendation)
        st.html(render_summary(report))
        render_judge_summary(report.judging)
        render_more_questions(report)
        _render_decision(report)
        if report.recommendation and not report.recommendation.blocker:
            st.space("stretch")
            render_text(GLOSSARY, "quiet")


def _render_blocker(run: RunSummary, recommendation: Recommendation) -> None:
    with st.container(key="blocker", horizontal=True, vertical_alignment="center"):
        render_text(recommendation.blocker, "strong")
        if link := BLOCKER_LINKS.get(recommendation.blocker_kind or ""):
            label, url_path, view = link
            if st.button(label, "blocker_link", type="primary"):
                open_page(url_path, run=run.id, view=view)
        elif recommendation.blocker_kind == "retry" and run.can_ask and not run.is_active:
            call = get_workspace().runs.resume_run, run.id, ServerCredentials()
            render_write_button("Retry now", "", f"retry_{run.id}", *call, type="primary", disabled=not can_edit())


def describe_decision(report: Report) -> str:
    """Return who chose which configuration and when, or "" if no decision is recorded."""
    if not (decision := report.decision):
        return ""
    label = next(result.label for result in report.configurations if result.name == decision.configuration)
    return f'Decision: {decision.who} chose "{label}" on {decision.at.astimezone():%d %b %Y}.'


def _render_decision(report: Report) -> None:
    if not (decision := report.decision):
        return
    with st.container(key="decision", horizontal=True, vertical_alignment="center"):
        render_text(f"{describe_decision(report)} {decision.note}", "notice")
        if can_edit():
            run_id, version = report.run.id, compute_version(decision)
            call = get_workspace().decisions.withdraw_decision, run_id, version
            render_write_button("Withdraw", "undo", f"withdraw_{run_id}_{version}", *call, size="small")
