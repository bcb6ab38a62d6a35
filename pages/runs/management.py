"""Controls that rename and delete a run."""

import streamlit as st

from thinkworth.pages.page_state import render_write_button, run_write
from thinkworth.pages.session import get_workspace
from thinkworth.pages.text import escape_markdown, render_error, render_text
from thinkworth.runner.errors import ConflictError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.runs.settings import MAX_NAME_LENGTH
from thinkworth.runner.service.runs.lifecycle import RunSummary


def render_run_controls(run: RunSummary) -> None:
    """Render the controls as popovers, since the list's reruns would close a dialog."""
    _render_rename_popover(run)
    if not run.is_active:
        _render_delete_popover(run)


def _render_rename_popover(run: RunSummary) -> None:
    key = f"rename_run_{run.id}"
    popover = st.popover("Rename", icon=":material/edit:", type="tertiary", key=key, on_change="rerun")
    if not popover.open:
        st.session_state.pop(f"{key}_expected", None)
        return
    if f"{key}_expected" not in st.session_state:
        st.session_state[f"{key}_expected"] = st.session_state[f"{key}_name"] = run.name
    with popover, st.form(f"{key}_form", border=False, width=380):
        st.text_input("New name", max_chars=MAX_NAME_LENGTH, key=f"{key}_name")
        args = (_rename_run, run.id, key)
        st.form_submit_button("Save name", type="primary", key=f"{key}_submit", on_click=run_write, args=args)
        if conflict := st.session_state.pop(f"{key}_conflict", None):
            render_error(f"{conflict} Save again to replace it.")


def _rename_run(run_id: int, key: str) -> None:
    """Rename the run if its name is unchanged since the form opened. A second submit overrides a conflict."""
    expected_name = st.session_state.get(f"{key}_expected")
    st.session_state[f"{key}_expected"] = get_workspace().runs.get_run(run_id).name
    try:
        get_workspace().runs.rename_run(run_id, st.session_state[f"{key}_name"], expected_name)
    except ConflictError as error:  # The form renders the error; a toast would persist after the second submit
        st.session_state[f"{key}_conflict"] = str(error)
    else:
        st.session_state[key] = False


def _render_delete_popover(run: RunSummary) -> None:
    key = f"delete_run_{run.id}"
    popover = st.popover("Delete", icon=":material/delete:", type="tertiary", key=key, on_change="rerun")
    if popover.open:
        with popover, st.container(width=380):
            render_text(f"Delete run {run.id}, {run.name}?", "strong")
            st.markdown(
                f"This permanently removes its {format_count(run.answered, 'answer')}, with their marks, and its "
                "decision and history. Runs that reused its answers keep them."
            )
            render_write_button(f"Delete run {run.id}", "", f"{key}_confirm", _delete_run, run.id, type="primary")


def _delete_run(run_id: int) -> None:
    result = get_workspace().deletion.delete_run(run_id)
    st.toast(escape_markdown(result.summary), icon=":material/check_circle:", duration="long")
