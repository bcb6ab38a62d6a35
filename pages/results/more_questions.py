"""The forecast for further questions, and the buttons that add them to the run."""

import streamlit as st

from thinkworth.pages.page_state import render_write_button
from thinkworth.pages.session import can_edit, get_workspace, render_link
from thinkworth.pages.text import render_text
from thinkworth.runner.errors import ConflictError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.runs.decisions import Extension
from thinkworth.runner.service.runs.lifecycle import RunSummary
from thinkworth.runner.verdict.recommendation.advice import FORECAST_SIZES
from thinkworth.runner.verdict.reporting.summary import describe_forecast


def render_more_questions(report: Report) -> None:
    run, spec = report.run, report.spec
    if run.is_active:
        return
    if report.recommendation and report.recommendation.forecasts:
        notes = [] if run.can_ask else ["This run came from a file, so asking more takes a new run."]
        render_text("\n".join([*map(describe_forecast, report.recommendation.forecasts), *notes]), "forecast")
    # A run that was cancelled or reached its time limit has a button that resumes it instead.
    has_stopped_early = run.status == "finished" and spec.has_stopping_rule and spec.time_limit_s is None
    if not (run.can_ask and can_edit() and (run.answered >= run.planned or has_stopped_early)):
        return
    unasked_count = get_workspace().decisions.count_unasked_questions(run.id)
    with st.container(horizontal=True, vertical_alignment="center"):
        for count in sorted({min(count, unasked_count) for count in FORECAST_SIZES} - {0}):
            label, key = f"Add {format_count(count, 'question')}", f"extend_{run.id}_{count}"
            render_write_button(label, "add", key, _extend_run, run, count, size="small")
        if unasked_count < FORECAST_SIZES[0]:
            render_link("questions", "Add questions to the set, then come back", "add")


def _extend_run(rendered_run: RunSummary, question_count: int) -> None:
    run = get_workspace().runs.get_run(rendered_run.id)
    if (run.planned, run.answered) != (rendered_run.planned, rendered_run.answered):
        raise ConflictError(f"No questions were added: another user has since extended run {run.id}.")
    get_workspace().decisions.extend_run(run.id, Extension(questions=question_count))
