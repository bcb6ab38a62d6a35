"""The Answers page: a run's questions, and the selected question's answers side by side."""

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

import streamlit as st

from thinkworth.db.tables import Answer, Preference
from thinkworth.pages.components import transcript
from thinkworth.pages.components.judging import render_judge_summary
from thinkworth.pages.components.override import describe_grader, format_author, render_override_menu
from thinkworth.pages.components.pagination import paginate_items
from thinkworth.pages.components.run_status import rerun_on_run_change
from thinkworth.pages.components.table import select_row
from thinkworth.pages.components.transcript import OUTCOME_SYMBOLS
from thinkworth.pages.page_state import bind_to_url, get_visit_count
from thinkworth.pages.session import get_workspace, load_question, load_report, select_run
from thinkworth.pages.text import escape_markdown, render_text
from thinkworth.runner import formatting
from thinkworth.runner.questions.question import JUDGED_TYPES
from thinkworth.runner.service.results.reports import Report

QUESTIONS_PER_PAGE = 50


def render_page() -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        run = select_run()
    rerun_on_run_change(run)
    report = load_report(run.id)
    render_judge_summary(report.judging)
    with st.container(horizontal=True, vertical_alignment="center"):
        positions, names = _render_filters(report)
    if not positions:
        st.info("No answered question matches. Loosen the filters, or wait for answers.", icon=":material/search_off:")
        return
    table = st.container()
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(f"{formatting.format_count(len(positions), 'question')}. Click one to read its answers.")
        page_positions = list(paginate_items(positions, QUESTIONS_PER_PAGE, "page", in_url=True))
    with table:
        position = _select_question(report, page_positions, names)
    _render_answers(report, position, names)


def _render_filters(report: Report) -> tuple[list[int], list[str]]:
    """Render the filters. Return the matching questions' positions and the names of the configurations to show."""
    names, run_id, results = [result.name for result in report.configurations], report.run.id, get_workspace().results
    baseline, candidate = st.query_params.get("baseline"), st.query_params.get("candidate")

    def bind_filter(key: str, **kwargs: Any) -> dict[str, Any]:
        return bind_to_url(key, on_change=_close_question, label_visibility="collapsed", **kwargs)

    binding = bind_filter("category", placeholder="All categories", width=180)
    category = st.selectbox("Category", report.categories, None, **binding)
    binding = bind_filter("configuration", placeholder="All configurations", width=230)
    configuration = st.selectbox("Configuration", names, None, **binding)
    views = ["All", "Disagreements", *(["Fixed", "Broke"] if baseline in names and candidate in names else [])]
    view = st.segmented_control("Show", views, default="All", required=True, **bind_filter("show"))
    search = st.text_input("Search", "", 1000, **bind_filter("search", placeholder="Search", icon=":material/search:"))
    positions = results.find_questions(run_id, category, search.strip(), view == "Disagreements")
    if baseline and candidate and view in ("Fixed", "Broke"):
        changes = results.list_changed_questions(run_id, baseline, candidate)
        changed_positions = set(changes.fixed if view == "Fixed" else changes.broke)
        positions, names = [position for position in positions if position in changed_positions], [baseline, candidate]
    return positions, [configuration] if configuration else names


def _close_question() -> None:
    st.query_params.pop("question", None)


def _select_question(report: Report, positions: list[int], names: list[str]) -> int:
    """Render the question table and return the selected position. The URL stores the selection."""
    questions = get_workspace().results.list_outcomes(report.run.id, positions)
    rows = [{"Question": question.question, "Category": question.category} for question in questions]
    for index, result in enumerate(report.configurations):
        if result.name in names:
            heading = f"{result.label} " if result.label in rows[0] else result.label
            for row, question in zip(rows, questions, strict=True):
                row[heading] = _format_outcomes(question.outcomes.get(index, []))
    key = f"questions_{get_visit_count()}_{report.run.id}_{hash(tuple(positions))}"
    if (row_index := select_row(rows, key, 6, {"Question": 330})) is not None:
        st.query_params["question"] = questions[row_index].id
        return positions[row_index]
    linked_id = st.query_params.get("question")
    position = get_workspace().results.find_position(report.run.id, linked_id) if linked_id else None
    return positions[0] if position is None else position


def _format_outcomes(outcomes: Sequence[str]) -> str:
    if len(outcomes) == 1:
        return f"{OUTCOME_SYMBOLS[outcomes[0]]} {formatting.OUTCOME_LABELS[outcomes[0]]}"
    return "  ".join(f"{OUTCOME_SYMBOLS[outcome]} {count}" for outcome, count in Counter(outcomes).items())


def _render_answers(report: Report, position: int, names: list[str]) -> None:
    question = load_question(report.run.id, position)
    with st.container(border=True):
        transcript.render_question_with_id(question)
        if question.request:
            with st.expander("Logged request", icon=":material/data_object:"):
                render_text(
                    transcript.truncate_middle(json.dumps(question.request, ensure_ascii=False, indent=2)),
                    "code scroll",
                )
    is_preference = question.type == "preference"
    comparisons = get_workspace().labels.list_preferences(report.run.id, position) if is_preference else []
    answers = get_workspace().results.list_question_answers(report.run.id, position)
    repeats = sorted({answer.repeat for answer in answers})
    if len(repeats) > 1:
        repeat_index = st.pagination(len(repeats), **bind_to_url("repeat")) - 1
        answers = [answer for answer in answers if answer.repeat == repeats[repeat_index]]
    answers = [answer for answer in answers if report.configurations[answer.configuration].name in names]
    grid = st.grid(max(1, min(len(answers), 6)), min_column_width=255)
    for answer in answers:
        with grid.container(border=True):
            st.markdown(f"**{escape_markdown(report.configurations[answer.configuration].label)}**")
            with st.container(horizontal=True, vertical_alignment="center", horizontal_alignment="distribute"):
                transcript.render_outcome_badge(answer)
                if not is_preference:
                    render_override_menu(answer, f"override_{position}_{answer.configuration}_{answer.repeat}")
            if grading_lines := _describe_comparisons(report, answer, comparisons) or describe_grader(answer):
                render_text(grading_lines, "quiet")
            transcript.render_reply(answer, is_open_ended=question.type in JUDGED_TYPES)
            transcript.render_costs(answer)


def _describe_comparisons(report: Report, answer: Answer, comparisons: Sequence[Preference]) -> str:
    """Return one line for each comparison of `answer`, with its author."""
    lines = []
    for row in comparisons:
        if row.repeat == answer.repeat and answer.configuration in (row.first, row.second):
            side, other = ("first", row.second) if answer.configuration == row.first else ("second", row.first)
            result = {side: "better than", "tie": "tied with"}.get(row.winner, "worse than")
            lines.append(f"{format_author(row)}: {result} {report.configurations[other].label}")
    return "\n".join(lines)
