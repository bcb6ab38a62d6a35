"""The Templates page. Query parameters: `show`, `against`, `view` and each tab's selections."""

from contextlib import suppress
from functools import partial

import streamlit as st

from thinkworth.pages.assets import ASSET_DIRECTORY, mount_script
from thinkworth.pages.components.drafts import get_unsaved_uploads, synchronize_drafts
from thinkworth.pages.components.findings import render_finding
from thinkworth.pages.page_state import bind_to_url
from thinkworth.pages.session import catch_user_errors, get_workspace
from thinkworth.pages.templates import compare_tabs, controls, inspect_tab, management
from thinkworth.pages.templates.controls import get_lab_state, get_references, get_template_drafts, rerun_with_selection
from thinkworth.pages.text import escape_markdown, render_text, render_warning
from thinkworth.runner.auth.allowlist import load_allowlist
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.service.model_changes import ModelChanges, check_model_changes, check_server_changes
from thinkworth.runner.service.templates import catalog, lab
from thinkworth.runner.service.templates.catalog import REFERENCE_LABEL, TemplateCatalog
from thinkworth.runner.templates.loader import MAX_FILE_BYTES

AUTOMATIC, NO_REFERENCE = "automatic", "nothing"
VIEWS = ["Inspect", "Diff", "Compare"]


def render_page() -> None:
    st.html(ASSET_DIRECTORY / "templates.css")
    mount_script("line_numbers")
    page_body, scripts = st.container(), st.container()
    with page_body, catch_user_errors():
        _render_lab()
    with scripts:
        synchronize_drafts()


def _render_lab() -> None:
    st.title("Templates", anchor=False)
    st.caption("A wrong chat template raises no error. See what the model really receives, before it costs a run.")
    versions = get_workspace().templates.list_versions()
    templates = catalog.build_catalog(versions, get_lab_state("uploads"), get_template_drafts())
    notices = _check_linked_labels(templates)
    controls.apply_pending_selection()
    label, reference_choice = _render_toolbar(templates)
    with st.container():
        if description := templates.entries[label].description:
            render_text(description, "quiet")
        for notice in [*notices, *get_lab_state("upload").get("errors", [])]:
            render_warning(notice)
        _render_other_drafts(templates, label)
        if saved_version := templates.entries[label].saved:
            management.render_actions(saved_version)
        _render_changes(templates.entries[label].server)
    inspect_area, diff_area, compare_area = st.tabs(VIEWS, **bind_to_url("view"))
    if inspect_area.open:
        with inspect_area, catch_user_errors():
            inspect_tab.render_inspect_tab(templates, label, _resolve_reference(templates, label, reference_choice))
    elif diff_area.open:
        with diff_area, catch_user_errors():
            compare_tabs.render_diff_tab(templates, label, _resolve_reference(templates, label, reference_choice))
    else:
        with compare_area, catch_user_errors():
            compare_tabs.render_compare_tab(templates)


def _check_linked_labels(catalog: TemplateCatalog) -> list[str]:
    """Return a warning if the URL names an unknown template, which Streamlit would replace silently."""
    known_labels = {*catalog.entries, *catalog.labels, AUTOMATIC, NO_REFERENCE, ""}
    keys = ["show", "against", "other", "templates"]
    if get_lab_state("visit").get("has_rendered"):  # The other parameters may still name a just-discarded draft.
        keys = [] if get_lab_state("selection") else ["show"]
    linked_labels = [name for key in keys for name in st.query_params.get_all(key)]
    if missing_labels := ", ".join(name for name in dict.fromkeys(linked_labels) if name not in known_labels):
        cause = "It was renamed or deleted, or was an upload or edit in another session."
        return [f"This link names a template that is not here: {missing_labels}. {cause}"]
    return []


def _render_other_drafts(catalog: TemplateCatalog, label: str) -> None:
    if other_labels := [other_label for other_label in catalog.drafts if other_label != label]:
        with st.container(horizontal=True, vertical_alignment="center"):
            st.caption("Unsaved edits:", width="content")
            for name in other_labels:
                if st.button(escape_markdown(name), f"open_{name}", type="tertiary", icon=":material/edit:"):
                    rerun_with_selection(show=name)


def _render_toolbar(catalog: TemplateCatalog) -> tuple[str, str]:
    get_lab_state("visit")["has_rendered"] = True
    template_column, reference_column, upload_column = st.columns([3, 3, 4])
    labels = list(catalog.entries)
    # The key is not `template`, because Streamlit would then refuse to pass that parameter to the New run page.
    label = template_column.selectbox("Template", labels, index=labels.index(REFERENCE_LABEL), **bind_to_url("show"))
    reference_choice = reference_column.selectbox(
        "Check against",
        [AUTOMATIC, NO_REFERENCE, *catalog.labels],
        help="The model's own template, to see what a replacement loses. Automatic checks a teaching template "
        "against the sound one, and an edit against its original.",
        **bind_to_url("against"),
    )
    with upload_column:
        _render_uploader()
    return str(label), str(reference_choice)


def _render_uploader() -> None:
    state = get_lab_state("upload")
    files = st.file_uploader(
        "Upload Jinja or tokenizer_config.json files",
        accept_multiple_files=True,
        key=f"upload_{state.get('upload_count', 0)}",  # a new key resets the uploader
        max_upload_size=MAX_FILE_BYTES >> 20,
    )
    if not files:
        return
    labels, errors = catalog.add_uploads(get_lab_state("uploads"), [(file.name, file.getvalue()) for file in files])
    get_unsaved_uploads().update(labels)
    state.update(upload_count=state.get("upload_count", 0) + 1, errors=errors)
    if not labels:
        st.rerun()
    view = {"view": "Compare"} if len(labels) > 1 else {}
    rerun_with_selection(show=labels[0], templates=list(get_lab_state("uploads")), **view)


def _resolve_reference(catalog: TemplateCatalog, label: str, reference_choice: str) -> str | None:
    if reference_choice != AUTOMATIC:
        return None if reference_choice in (NO_REFERENCE, catalog.get_current_label(label)) else reference_choice
    candidates = [get_references().get(label), catalog.entries[label].reference, label]
    default_label = next((candidate for candidate in candidates if candidate in catalog.labels), None)
    if default_label and default_label != catalog.get_current_label(label):
        with suppress(UserError):  # An invalid original cannot serve as a reference.
            lab.check_target(catalog.load_target(default_label))
            return default_label
    return None


def _find_changes(server: Server | None) -> dict[str, ModelChanges]:
    """Find changes to each allowlisted model and to `server`. Querying other servers could block the page."""
    lookups = {model: partial(check_model_changes, get_workspace(), model) for model in load_allowlist().models}
    if server:
        lookups[server.url] = partial(check_server_changes, get_workspace(), server)
    changes = {}
    for name, find_changes in lookups.items():
        with suppress(UserError):  # The error is reported when that source is selected.
            changes[name] = find_changes()
    return changes


def _render_changes(server: Server | None) -> None:
    changes_by_source = _find_changes(server)
    for name, changes in changes_by_source.items():
        for finding in changes.findings:
            render_finding(finding, [get_short_name(name)])
    if any(changes.is_hashing for changes in changes_by_source.values()):
        _poll_hashing(server)


@st.fragment(run_every=2)
def _poll_hashing(server: Server | None) -> None:
    if not any(changes.is_hashing for changes in _find_changes(server).values()):
        st.rerun()
    st.caption("Reading the model's file, to see whether it has changed since the last run…")
