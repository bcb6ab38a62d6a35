"""Dialogs that rename and delete a question set or a saved template."""

from collections.abc import Callable

import streamlit as st

from thinkworth.pages.session import can_edit, catch_user_errors
from thinkworth.pages.text import render_text


def render_rename_button(
    kind: str, key: object, name: str, on_rename: Callable[[str], object], max_chars: int | None = None
) -> None:
    @st.dialog(f"Rename this {kind}")
    def render_dialog() -> None:
        with st.form("rename", border=False), catch_user_errors():
            new_name = st.text_input("New name", name, max_chars, key=f"new_name_{key}")
            if st.form_submit_button("Save name", type="primary"):
                on_rename(new_name.strip())
                st.rerun()

    if can_edit() and st.button("Rename", key=f"rename_{key}", icon=":material/edit_note:"):
        render_dialog()


def render_delete_button(kind: str, key: object, name: str, consequence: str, on_delete: Callable[[], None]) -> None:
    """Render a button that calls `on_delete` after confirmation. `on_delete` must rerun the app to close the dialog."""

    @st.dialog(f"Delete this {kind}?")
    def render_dialog() -> None:
        render_text(name, "strong")
        st.markdown(consequence)
        row = st.container(horizontal=True)
        is_confirmed = row.button(f"Delete the {kind}", key="confirm_delete", icon=":material/delete:", type="primary")
        if row.button("Keep it", key="cancel_delete"):
            st.rerun()
        if is_confirmed:
            with catch_user_errors():
                on_delete()

    if can_edit() and st.button("Delete", key=f"delete_{key}", icon=":material/delete:"):
        render_dialog()
