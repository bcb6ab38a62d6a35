"""A run's status and live progress, with cancel and resume buttons."""

import time

import streamlit as st

from thinkworth.pages.page_state import render_write_button, rerun_on_write_error
from thinkworth.pages.session import can_edit, catch_user_errors, get_workspace
from thinkworth.pages.text import BadgeColor, escape_markdown, render_error
from thinkworth.runner.errors import ConflictError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.service.runs.lifecycle import RunSummary, ServerCredentials

POLL_SECONDS = 2
STATUS_COLORS: dict[str, BadgeColor] = {"running": "blue", "finished": "green", "failed": "red"}


def render_badge(run: RunSummary) -> None:
    st.badge(run.status.capitalize(), color=STATUS_COLORS.get(run.status, "gray"))


def render_status(run: RunSummary, *, refresh_seconds: float | None = None) -> None:
    """Render the status. While answers arrive, rerun the whole page every `refresh_seconds`."""
    if run.is_active:
        _poll_progress(run, time.monotonic() + (refresh_seconds or float("inf")))
        return
    if run.status == "failed":
        render_error(run.message)
    missing_count = run.planned - run.answered + run.errors
    if run.can_ask and (missing_count or run.status != "finished"):
        early_stop_message = run.status == "finished" and run.message
        label = "Ask the rest" if early_stop_message else "Resume" if run.status == "cancelled" else "Retry"
        remaining_note = f"{format_count(missing_count, 'answer')} still to get. Those already stored are kept."
        if not missing_count:
            remaining_note = "Every answer is stored. Any that still need the judge will be graded."
        with st.container(horizontal=True, vertical_alignment="center"):
            call = get_workspace().runs.resume_run, run.id, ServerCredentials()
            render_write_button(label, "play_arrow", f"resume_{run.id}", *call, disabled=not can_edit())
            st.caption(escape_markdown(early_stop_message or remaining_note))


@st.fragment(run_every=POLL_SECONDS)
def _poll_progress(rendered_run: RunSummary, stale_at: float) -> None:
    rerun_on_write_error()
    with catch_user_errors():
        _render_progress(get_workspace().runs.get_run(rendered_run.id), rendered_run, stale_at)


def _render_progress(run: RunSummary, rendered_run: RunSummary, stale_at: float) -> None:
    # A new progress step may add findings, which requires a full rerun.
    has_advanced = run.status != rendered_run.status or run.progress[0] != rendered_run.progress[0]
    if has_advanced or (run.answered != rendered_run.answered and time.monotonic() > stale_at):
        st.rerun()
    step, fraction, detail = run.progress
    detail = detail or ("" if fraction is None else f"{fraction:.0%}")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(min(fraction or 0.0, 1.0), text=escape_markdown(f"{step}: {detail}" if detail else f"{step}…"))
        is_disabled = run.status == "cancelling" or not can_edit()
        render_write_button("Cancel", "stop", f"cancel_{run.id}", _cancel_run, run.id, disabled=is_disabled)


@st.fragment(run_every=POLL_SECONDS)
def rerun_on_run_change(rendered_run: RunSummary) -> None:
    """Rerun the page when `rendered_run` is resumed, extended, renamed or deleted, or its status changes."""
    with catch_user_errors():
        runs, run_id = get_workspace().runs, rendered_run.id
        if run_id not in runs.get_names() or _get_state(runs.get_run(run_id)) != _get_state(rendered_run):
            st.rerun()


def _get_state(run: RunSummary) -> tuple[object, ...]:
    """Return the fields to poll. The answer counts detect a retry that starts and ends between two polls."""
    return run.name, run.status, run.planned, None if run.is_active else (run.answered, run.errors)


def _cancel_run(run_id: int) -> None:
    if (status := get_workspace().runs.get_run(run_id).status) in ("finished", "failed"):
        raise ConflictError(f"Run {run_id} was not cancelled: it had already {status}.")
    get_workspace().runs.cancel_run(run_id)
