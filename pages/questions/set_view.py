"""The view of one saved set: its versions and questions, with export, rename and delete controls."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from thinkworth.pages.components.change_history import render_history
from thinkworth.pages.components.dialogs import render_delete_button, render_rename_button
from thinkworth.pages.components.pagination import paginate_items
from thinkworth.pages.questions import widgets
from thinkworth.pages.questions.edit_view import get_edit_draft, render_edit_view
from thinkworth.pages.session import can_edit, get_workspace, open_page, render_link
from thinkworth.pages.text import escape_markdown, format_timestamp, render_text
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.export import ExportFormat, build_file_stem, export_questions
from thinkworth.runner.service.questions.sets import SetSummary
from thinkworth.runner.service.workspace import Workspace

EXPORT_TYPES: dict[ExportFormat, str] = {"csv": "text/csv", "jsonl": "application/jsonl"}


def render_set_view(current_set: SetSummary, versions: Sequence[SetSummary]) -> None:
    """Render the version `current_set`. `versions` lists this set's versions, newest first."""
    if st.query_params.get("view") == "edit" and can_edit():
        render_edit_view(current_set, versions)
        return
    render_link("questions", "All sets", "arrow_back")
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title(escape_markdown(current_set.name), anchor=False)
        _render_export_menu(current_set)
        render_rename_button(
            "set", current_set.id, current_set.name, partial(get_workspace().sets.rename_set, current_set.id)
        )
        version_label = format_count(len(versions), "version")
        consequence = f"This removes its {version_label} for good. Runs keep the questions that they asked."
        render_delete_button("set", current_set.id, current_set.name, consequence, partial(_delete_set, current_set.id))
        widgets.render_run_button(current_set, primary=True)
    with st.container():
        if notice := st.session_state.pop("saved_notice", None):
            st.success(notice, icon=":material/check_circle:")
        if can_edit() and get_edit_draft(versions):
            with st.container(horizontal=True, vertical_alignment="center"):
                st.info("You have unsaved edits to this set.", icon=":material/edit:")
                widgets.render_page_button("Continue editing", "edit", set=current_set.id, view="edit")
    _render_question_list(current_set, versions)
    render_history(get_workspace().change_log.list_changes(f"set:{current_set.name}"))


def _render_question_list(current_set: SetSummary, versions: Sequence[SetSummary]) -> None:
    toolbar, table = st.container(horizontal=True, vertical_alignment="center"), st.container()
    with toolbar:
        _select_version(current_set, versions)
        search = widgets.render_search_box()
    matches = get_workspace().sets.search_questions(current_set.id, search)
    positions = paginate_items(matches, widgets.QUESTIONS_PER_PAGE, "page", in_url=True)
    with toolbar:
        match_label = f"{len(matches):,} found · " if search else ""
        render_text(f"{match_label}From {current_set.source}, {format_timestamp(current_set.created_at)}", "quiet")
        if current_set != versions[0]:
            widgets.render_page_button("Open the latest version", "update", set=versions[0].id)
        elif positions and can_edit():
            # The editor binds the same search and pagination widgets, so their parameters stay in the URL.
            widgets.render_page_button("Edit", "edit", set=current_set.id, view="edit")
            widgets.render_page_button("Add questions", "add", set=current_set.id, view="add")
    with table:
        if positions:
            questions = get_workspace().sets.get_questions_at(current_set.id, positions)
            widgets.render_questions(questions, f"set_{current_set.id}")
        else:
            st.info("No question's wording, id or category matches. Try fewer words.", icon=":material/search_off:")


def _select_version(current_set: SetSummary, versions: Sequence[SetSummary]) -> None:
    labels = {entry.id: f"Version {entry.version}: {format_count(entry.size, 'question')}" for entry in versions}
    index, key = versions.index(current_set), f"version_{current_set.id}"
    set_id = st.selectbox("Version", labels, index, labels.__getitem__, key, label_visibility="collapsed", width=260)
    if set_id != current_set.id:
        open_page("questions", set=set_id)


def _render_export_menu(current_set: SetSummary) -> None:
    stem = build_file_stem(current_set.name, "questions")
    with st.popover("Export", icon=":material/download:"):
        for label, (extension, mime) in zip(("CSV", "JSON Lines"), EXPORT_TYPES.items(), strict=True):
            filename, key = f"{stem}-v{current_set.version}.{extension}", f"export_{extension}"
            build_file = partial(_export_set, get_workspace(), current_set.id, extension)
            st.download_button(label, build_file, filename, mime, key, on_click="ignore", width="stretch")
        st.caption("Answers accepted in review are left out, so that they can still be revoked.")


def _export_set(workspace: Workspace, set_id: int, extension: ExportFormat) -> bytes:
    return export_questions(workspace.sets.load_questions(set_id, include_accepted=False), extension)


def _delete_set(set_id: int) -> None:
    get_workspace().sets.delete_set(set_id)
    open_page("questions")
