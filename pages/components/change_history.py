"""The change history of a run, a question set or a saved template."""

from collections.abc import Sequence

import streamlit as st

from thinkworth.pages.text import format_timestamp, render_paragraphs
from thinkworth.runner.service.change_log import ChangeRecord


def render_history(changes: Sequence[ChangeRecord]) -> None:
    """Render `changes` in an expander, or nothing if there are none."""
    if changes:
        with st.expander("History", icon=":material/history:"):
            entries = (f"{format_timestamp(change.created_at)} · {change.who}\n{change.summary}" for change in changes)
            render_paragraphs((entry, "quoted") for entry in entries)
