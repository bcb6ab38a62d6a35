"""Controls that override an answer's outcome and show its override history."""

import streamlit as st

from thinkworth.db.tables import Answer, AnswerId, Override, Preference
from thinkworth.pages.page_state import render_write_button
from thinkworth.pages.session import can_edit, get_workspace
from thinkworth.pages.text import render_text
from thinkworth.runner.formatting import OUTCOME_LABELS
from thinkworth.runner.service.review.corrections import OverrideRequest

BUTTON_STYLES = {"correct": ("Right", "check"), "wrong": ("Wrong", "close"), None: ("Undo", "undo")}


def _render_override_button(run_id: int, request: OverrideRequest, key: str, *, disabled: bool) -> None:
    call = get_workspace().review.override_outcomes, run_id, request
    render_write_button(*BUTTON_STYLES[request.outcome], f"{key}_{request.outcome}", *call, disabled=disabled)


def render_override_menu(answer: Answer, key: str) -> None:
    """Render the override popover, except for a server error, which cannot be overridden."""
    if answer.outcome == "error":
        return
    # Include the answer id in each key, so that a stale click cannot apply to a different answer.
    key = f"{key}_{answer.run_id}_{answer.configuration}_{answer.question}_{answer.repeat}"
    answer_ids, user_override = [AnswerId.from_answer(answer)], None if answer.overridden_by_model else answer.override
    with st.popover("Change score" if can_edit() else "History", icon=":material/edit:", type="tertiary", key=key):
        current_outcome = answer.override or answer.outcome
        with st.container(horizontal=True):
            for outcome in ("correct", "wrong", None) if answer.override else ("correct", "wrong"):
                request = OverrideRequest(answers=answer_ids, outcome=outcome, expected_outcome=current_outcome)
                is_applied = outcome is not None and outcome == user_override
                _render_override_button(answer.run_id, request, key, disabled=is_applied or not can_edit())
        history = map(format_override, get_workspace().review.list_answer_overrides(answer))
        render_text("\n".join([f"By the rules: {OUTCOME_LABELS[answer.outcome]}", *history]), "quiet scroll")


def describe_grader(answer: Answer) -> str:
    """Name the author of the override in effect. Empty if there is none, or if it is derived from comparisons."""
    history = get_workspace().review.list_answer_overrides(answer) if answer.override else []
    return f"Graded by {format_author(history[0])}" if history else ""


def format_author(row: Override | Preference) -> str:
    return f"{row.who} (a model)" if row.by_model else row.who


def format_override(override: Override) -> str:
    new_outcome = OUTCOME_LABELS[override.outcome] if override.outcome else "back to the rules"
    timestamp = f"{override.created_at.astimezone():%Y-%m-%d %H:%M}"
    return f"{timestamp}, {format_author(override)}: {OUTCOME_LABELS[override.previous]} → {new_outcome}"
