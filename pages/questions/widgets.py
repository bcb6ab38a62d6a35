"""Widgets shared by the views of the Questions page."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, cast, get_args

import pandas as pd
import streamlit as st

from thinkworth.pages.components.drafts import get_draft_token
from thinkworth.pages.components.pagination import paginate_items
from thinkworth.pages.components.table import HEADER_HEIGHT, ROW_HEIGHT, select_row
from thinkworth.pages.page_state import bind_to_url
from thinkworth.pages.session import can_edit, open_page
from thinkworth.pages.text import render_error, render_text
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.table import ImportProblem
from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.questions.question import AnswerType, Question
from thinkworth.runner.service.questions.grid import COLUMNS, NUMBER_COLUMN, parse_rows
from thinkworth.runner.service.questions.grid_edits import GridEdits
from thinkworth.runner.service.questions.sets import Revision, SetSummary

QUESTIONS_PER_PAGE = 50
ERRORS_PER_PAGE = 200
MAX_CELL_CHARS = 200  # the full text is rendered beside the table
BLANK_ROW_COUNT = 5
_DISPLAYED_FIELDS = ("messages", "tools", "response_format")  # of a logged request


def render_page_button(
    label: str, icon: str, path: str = "questions", *, primary: bool = False, **query: object
) -> None:
    """Render a button that opens the page at `path` with `query`."""
    key = f"{label}_{query.get('set') or query.get('questions')}"
    if st.button(label, key=key, icon=f":material/{icon}:", type="primary" if primary else "secondary"):
        open_page(path, **query)


def render_run_button(summary: SetSummary, *, primary: bool = False) -> None:
    if can_edit():
        questions = f"{summary.name}@{summary.version}"
        render_page_button("Run these", "play_arrow", "new", primary=primary, questions=questions)


def render_search_box() -> str:
    kwargs = bind_to_url("search", placeholder="Search questions", label_visibility="collapsed")
    return str(st.text_input("Search", icon=":material/search:", width=220, **kwargs)).strip()


def open_saved_set(saved_set: SetSummary, previous_versions: Sequence[SetSummary], draft: dict[str, Any]) -> None:
    draft.clear()
    notice = f"Saved version {saved_set.version}, with {format_count(saved_set.size, 'question')}."
    if saved_set.id in {summary.id for summary in previous_versions}:
        notice = f"Nothing changed: version {saved_set.version} already holds these questions."
    st.session_state["saved_notice"] = notice
    open_page("questions", set=saved_set.id)


def render_errors(errors: Sequence[ImportProblem]) -> None:
    pronoun = "them" if errors[1:] else "it"
    render_error(f"{format_count(len(errors), 'problem')}. Nothing is saved until you correct {pronoun}.")
    container = st.container()
    page_errors = paginate_items(errors, ERRORS_PER_PAGE, f"problems_{len(errors)}")
    with container:
        render_text("\n".join(map(str, page_errors)), "quoted scroll prose")


def render_questions(questions: Mapping[int, Question], key: str) -> None:
    """Render a table of `questions`, keyed by position, beside the selected question's prompt messages."""
    table_column, prompt_column = st.columns([3, 2])
    rows = [
        {
            "#": position + 1,
            "Question": question.question[:MAX_CELL_CHARS],
            "Answers": " | ".join(question.answers)[:MAX_CELL_CHARS],
            "Type": question.type,
            "Category": question.category,
        }
        for position, question in questions.items()
    ]
    widths = {"#": 60, "Question": 290, "Answers": 125, "Type": 90, "Category": 95}
    with table_column:
        row_index = select_row(rows, f"{key}_{hash(tuple(questions))}", 12, widths)
        st.caption("Click a question to see the messages that the model gets.")
    with prompt_column.card("What the model gets", border=True, height="content"):
        _render_messages(list(questions.values())[row_index or 0])


def _render_messages(question: Question) -> None:
    for message in build_messages(question):
        render_text(message["role"].capitalize(), "quiet")
        extra_fields = {name: value for name, value in message.items() if name not in ("role", "content")}
        parts = [message.get("content"), extra_fields and json.dumps(extra_fields, ensure_ascii=False)]
        render_text("\n".join(map(str, filter(None, parts))), "quoted scroll")
    request_fields = {name: value for name, value in (question.request or {}).items() if name not in _DISPLAYED_FIELDS}
    details = {
        "Tools": question.tools,
        "Response format": question.response_format,
        "Field types": question.field_types,
        "Variables": question.variables,
        "Logged settings, sent by a verbatim run": request_fields,
    }
    for label, value in details.items():
        if value:
            render_text(label, "quiet")
            render_text(json.dumps(value, ensure_ascii=False, indent=2), "quoted scroll")
    answer_type = question.type.replace("_", " ") + (f", within {question.tolerance}" if question.tolerance else "")
    expected = f"Expected ({answer_type}): {' | '.join(question.answers)}"
    render_text(expected if question.answers else f"No expected answer: graded by {answer_type}", "strong")
    group_label = question.group and f"group {question.group}"
    render_text(" · ".join(filter(None, [question.id, question.category, group_label])), "quiet")


class GridResult(NamedTuple):
    originals: dict[int, Question]  # the saved questions loaded into the grid, by position
    edits: GridEdits
    revision: Revision
    errors: list[ImportProblem]


class _GridSource(NamedTuple):
    identity: tuple[str, str]
    widget_key: str
    originals: dict[int, Question]
    frame: pd.DataFrame


def _get_grid_source(name: str, load_questions: Callable[[], dict[int, Question]], edits: GridEdits) -> _GridSource:
    """Return the grid's input, which is constant while the widget is mounted, since new input would reset it."""
    source: _GridSource | None = st.session_state.get("grid_source")
    identity = name, get_draft_token()
    if source is None or source.identity != identity or source.widget_key not in st.session_state:
        originals = load_questions()
        rows = edits.build_rows(originals) + ([] if originals else [{}] * BLANK_ROW_COUNT)
        frame = pd.DataFrame(rows, columns=[NUMBER_COLUMN, *COLUMNS], dtype="string").fillna("")
        # The widget key must be unique, or the browser would reapply an earlier mount's edits.
        source = st.session_state["grid_source"] = _GridSource(identity, f"grid_{uuid.uuid4().hex}", originals, frame)
    return source


def render_grid(name: str, load_questions: Callable[[], dict[int, Question]], edits: GridEdits) -> GridResult:
    """Render an editable grid with `edits` applied. All columns are text, so that 007 and None are not coerced."""
    _, key, originals, frame = _get_grid_source(name, load_questions, edits)
    text_column, separator_help = st.column_config.TextColumn, "Separate them with |"
    edited_frame = st.data_editor(
        frame,
        key=key,
        num_rows="dynamic",
        hide_index=True,
        placeholder="",
        height=min(len(frame) + 1, 14) * ROW_HEIGHT + HEADER_HEIGHT,
        row_height=ROW_HEIGHT,
        column_order=[NUMBER_COLUMN, *COLUMNS] if originals else COLUMNS,
        column_config={
            NUMBER_COLUMN: text_column("#", width=55, disabled=True),
            "question": text_column("Question", width=235),
            "answer": text_column("Answer", width=120),
            "also accepted": text_column("Also accepted", width=115, help=f"Other right answers. {separator_help}"),
            "context": text_column("Context", width=90, help="A passage that the model reads first"),
            "category": text_column("Category", width=95),
            "choices": text_column("Choices", width=90, help=separator_help),
            "type": st.column_config.SelectboxColumn(
                "Type", width=80, options=["auto", *get_args(AnswerType)], help="Empty or auto: inferred"
            ),
            "tolerance": text_column("Tolerance", width=90, help="For numbers: 0.5, or 2%"),
            "group": text_column("Group", width=65, help="Related questions, which count as one passage"),
            "id": text_column("Id", width=60, help="Empty: numbered for you"),
        },
    )
    rows = cast(list[dict[str, str]], edited_frame.fillna("").to_dict("records"))
    return GridResult(originals, GridEdits.from_rows(rows, originals), *parse_rows(rows, originals))
