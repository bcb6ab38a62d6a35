"""The Results page's reasons for the choice, and each category's verdict."""

import streamlit as st

from thinkworth.pages.components.change_history import render_history
from thinkworth.pages.components.levels import render_level_badge
from thinkworth.pages.results.budgets_tab import render_recovery_button
from thinkworth.pages.session import get_workspace, render_link
from thinkworth.pages.text import render_paragraphs, render_text
from thinkworth.runner.formatting import format_count
from thinkworth.runner.service.questions.sets import BUILT_IN_SOURCE
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.runs.decisions import describe_criteria
from thinkworth.runner.verdict.models import Verdict

MAX_CATEGORY_CARDS = 6


def render_reasons(report: Report) -> None:
    verdict, criteria = report.leading, describe_criteria(report.spec.criteria)
    with st.card("Why", border=True, height="content"):
        paragraphs = [
            (verdict.headline if verdict else "", "prose strong"),
            (report.next_steps, "prose"),
            (verdict.explanation if verdict else "", "prose"),
        ]
        render_paragraphs((text, style) for text, style in paragraphs if text)
        with st.container(horizontal=True, vertical_alignment="center"):
            if verdict:
                render_change_links(report, verdict)
            render_recovery_button(report)
        criteria_text = " · ".join(f"{label}: {value}" for label, value in criteria.items())
        notes = ["Brackets hold a gain's 95% interval."] if verdict else []
        if len(report.configurations) > 2:
            notes.append('These probabilities compare two configurations, whereas "How sure" allows for all of them.')
        render_text("\n".join([*notes, criteria_text, _format_provenance(report)]), "quiet")
        render_history(get_workspace().change_log.list_changes(f"run:{report.run.id}"))
    if verdict:
        _render_category_cards(report, verdict)


def _format_provenance(report: Report) -> str:
    hardware = dict.fromkeys(metadata.hardware for metadata in report.setups.values() if metadata.hardware)
    question_set, set_size = report.question_set, report.question_set.size
    questions = format_count(min(report.spec.limit or set_size, set_size), "question")
    source = BUILT_IN_SOURCE if question_set.source == BUILT_IN_SOURCE else f"the set {question_set.label}"
    fields = [f"{questions} from {source}", f"{report.run.created_at.astimezone():%d %b %Y}"]
    author = [f"started by {report.run.started_by}"] if report.run.started_by else []
    return " · ".join([*fields, *hardware, *author])


def render_badge(verdict: Verdict) -> None:
    if verdict.decision == "invalid":
        st.badge(verdict.badge, color="red", icon=":material/error:")
    else:
        render_level_badge(verdict.level, verdict.badge)


def render_change_links(report: Report, verdict: Verdict) -> None:
    query: dict[str, object] = {"run": report.run.id, "baseline": verdict.baseline, "candidate": verdict.candidate}
    query["category"] = verdict.question_category
    for view, count, icon in (("Fixed", verdict.fixed, "trending_up"), ("Broke", verdict.broke, "trending_down")):
        render_link("answers", f"{view} {count:,}", icon, disabled=not count, **query, show=view)


def _render_category_cards(report: Report, overall_verdict: Verdict) -> None:
    verdicts = [
        verdict
        for verdict in report.verdicts
        if verdict.question_category
        and (verdict.baseline, verdict.candidate) == (overall_verdict.baseline, overall_verdict.candidate)
    ]
    if overall_verdict.decision == "invalid" or not 0 < len(verdicts) <= MAX_CATEGORY_CARDS:
        return
    grid = st.grid(3, min_column_width=260)
    for verdict in verdicts:
        with grid.container(border=True, height="stretch"):
            with st.container(horizontal=True, vertical_alignment="center"):
                render_text(verdict.category, "strong")
                render_badge(verdict)
            render_text(verdict.headline)
            with st.container(horizontal=True):
                render_change_links(report, verdict)
