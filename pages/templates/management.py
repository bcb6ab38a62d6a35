"""Download, rename and delete controls for a saved template, and its history."""

from functools import partial

import streamlit as st

from thinkworth.pages.components.change_history import render_history
from thinkworth.pages.components.dialogs import render_delete_button, render_rename_button
from thinkworth.pages.session import get_workspace
from thinkworth.pages.templates import controls
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.export import build_file_stem
from thinkworth.runner.service.templates.catalog import REFERENCE_LABEL, format_saved_label
from thinkworth.runner.service.templates.saved import MAX_NAME_LENGTH, SavedVersion


def render_actions(template: SavedVersion) -> None:
    label = format_saved_label(template)
    filename = f"{build_file_stem(template.name, 'template')}-v{template.version}.jinja"
    version_label = format_count(len(_list_versions(template.name)), "version")
    consequence = f"This removes its {version_label} permanently. Runs keep the text that they used."
    with st.container(horizontal=True):
        key, icon = f"download_{label}", ":material/download:"
        st.download_button("Download", template.text, filename, "text/plain", key, on_click="ignore", icon=icon)
        render_rename_button("template", label, template.name, partial(_rename_template, template), MAX_NAME_LENGTH)
        render_delete_button("template", label, template.name, consequence, partial(_delete_template, template.name))
    render_history(get_workspace().change_log.list_changes(f"template:{template.name}"))


def _list_versions(name: str) -> list[SavedVersion]:
    return [version for version in get_workspace().templates.list_versions() if version.name == name]


def _rename_template(template: SavedVersion, name: str) -> None:
    versions = _list_versions(template.name)
    get_workspace().templates.rename_template(template.name, name)
    labels = {format_saved_label(row): format_saved_label(row.model_copy(update={"name": name})) for row in versions}
    for drafts in (controls.get_template_drafts(), controls.get_references()):
        drafts.update({labels[label]: drafts.pop(label) for label in labels if label in drafts})
    controls.rerun_with_selection(show=labels.get(format_saved_label(template), REFERENCE_LABEL))


def _delete_template(name: str) -> None:
    get_workspace().templates.delete_template(name)
    controls.rerun_with_selection(show=REFERENCE_LABEL)
