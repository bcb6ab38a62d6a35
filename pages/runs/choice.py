"""A run's choice and recorded decision, in the run list."""

from typing import NamedTuple

import streamlit as st

from thinkworth.pages.components.judging import render_judge_summary
from thinkworth.pages.components.levels import render_level_badge
from thinkworth.pages.results.choice_card import describe_decision
from thinkworth.pages.session import get_workspace, load_report
from thinkworth.pages.text import render_text
from thinkworth.runner.service.runs.lifecycle import RunSummary
from thinkworth.runner.verdict.models import LEVEL_LABELS, JudgeSummary, Level


class RunChoice(NamedTuple):
    text: str
    level: Level | None  # None if the run has no recommendation
    decision: str
    judging: JudgeSummary | None


def render_run_choice(run: RunSummary) -> None:
    if run.is_active or not run.answered:  # an active run's revision changes with every answer
        return
    choice = _load_choice(run.id, get_workspace().runs.get_revision(run.id))
    with st.container(horizontal=True, vertical_alignment="center"):
        if choice.level:
            render_level_badge(choice.level, LEVEL_LABELS[choice.level])
        render_text(choice.text)
    if choice.decision:
        render_text(choice.decision, "strong")
    render_judge_summary(choice.judging)


@st.cache_resource(max_entries=1000, show_spinner=False)
def _load_choice(run_id: int, revision: object) -> RunChoice:
    """Summarize the run's report. A summary is small, so it outlives the report's cache entry."""
    report = load_report(run_id)
    level = report.recommendation.level if report.recommendation else None
    return RunChoice(report.headline, level, describe_decision(report), report.judging)
