"""The Questions page. The query parameter `set` selects a version, and `view` is `add` or `edit`."""

import streamlit as st

from thinkworth.pages.components.change_history import render_history
from thinkworth.pages.components.drafts import get_drafts, list_draft_scopes, synchronize_drafts
from thinkworth.pages.components.pagination import paginate_items
from thinkworth.pages.questions import add_view, set_view
from thinkworth.pages.questions.widgets import render_page_button, render_run_button
from thinkworth.pages.session import can_edit, catch_user_errors, get_workspace
from thinkworth.pages.text import format_timestamp, render_text, render_warning
from thinkworth.runner.formatting import format_count
from thinkworth.runner.service.questions.grid_edits import GridEdits
from thinkworth.runner.service.questions.sets import DELETED_SETS, SetSummary

SETS_PER_PAGE = 12


def render_page() -> None:
    _reset_filters()
    page_body, scripts = st.container(), st.container()
    with page_body, catch_user_errors():
        _render_view()
    if can_edit():
        with scripts:
            synchronize_drafts()


def _reset_filters() -> None:
    """Clear the search and page number when `set` changes, which `enter_page` does not detect."""
    if st.session_state.get("filtered_set") != (set_id := st.query_params.get("set")):
        st.session_state["filtered_set"] = set_id
        for key in ("search", "page"):
            st.session_state.pop(key, None)


def _render_view() -> None:
    versions = get_workspace().sets.list_versions()
    requested_id, is_adding = st.query_params.get("set"), st.query_params.get("view") == "add"
    selected_set = next((summary for summary in versions if str(summary.id) == requested_id), None)
    if requested_id and not selected_set:
        render_warning(f"There is no question set {requested_id}. It may have been deleted.")
        _render_orphaned_edits(requested_id)
    if not versions and not can_edit():
        st.info("The team has saved no questions yet. An editor can add some here.", icon=":material/quiz:")
        return
    if (is_adding or not versions) and can_edit():
        add_view.render_add_view(selected_set, versions)
    else:
        add_view.release_previews()
        if selected_set:
            set_view.render_set_view(selected_set, [entry for entry in versions if entry.name == selected_set.name])
        else:
            _render_set_list(versions)
    if not selected_set and not is_adding:
        render_history(get_workspace().change_log.list_changes(DELETED_SETS))


def _render_orphaned_edits(set_id: str) -> None:
    """Render the unsaved edits of a deleted set, so that they can be copied."""
    for draft in map(get_drafts, list_draft_scopes()):
        if str(draft.get("set_id")) == set_id and isinstance(draft.get("edits"), dict):
            edits = GridEdits.model_validate(draft["edits"])
            rows = [*edits.changed.values(), *edits.added]
            lines = ["; ".join(f"{column}: {text}" for column, text in cells.items()) for cells in rows]
            render_text("\n".join(["Your unsaved edits to it:", *lines]), "quoted scroll")


def _render_set_list(versions: list[SetSummary]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Questions", anchor=False)
        if can_edit():
            render_page_button("New set", "add", primary=True, view="add")
    latest_versions: dict[str, SetSummary] = {}
    for summary in versions:
        latest_versions.setdefault(summary.name, summary)
    cards = st.container()
    for summary in paginate_items(list(latest_versions.values()), SETS_PER_PAGE, "sets_page", in_url=True):
        with cards.container(border=True, horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                render_text(summary.name, "strong")
                size_label = f"{format_count(summary.size, 'question')} · {format_count(summary.version, 'version')}"
                render_text(f"{size_label} · changed {format_timestamp(summary.created_at)}", "quiet")
            render_page_button("Open", "visibility", set=summary.id)
            render_run_button(summary)
