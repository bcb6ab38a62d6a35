"""The view that previews and imports questions from a file, pasted text or a grid."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

import streamlit as st

from thinkworth.pages.components.drafts import bind_to_draft, get_drafts, get_unsaved_uploads
from thinkworth.pages.components.pagination import paginate_items
from thinkworth.pages.page_state import bind_to_url
from thinkworth.pages.questions import widgets
from thinkworth.pages.questions.file_draft import IGNORED, FileDraft
from thinkworth.pages.session import catch_user_errors, get_workspace, open_page
from thinkworth.pages.text import escape_markdown, render_error, render_text
from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.export import build_starter_file
from thinkworth.runner.importing.fields import FIELDS
from thinkworth.runner.importing.formats.detection import EXTENSIONS
from thinkworth.runner.importing.open_ended import describe_open_ended
from thinkworth.runner.importing.questions import ImportPreview
from thinkworth.runner.importing.table import collect_fixes
from thinkworth.runner.service.questions.grid_edits import GridEdits
from thinkworth.runner.service.questions.sets import NewSet, SetSummary

PASTED_ROWS = "pasted rows"
COLUMNS_PER_PAGE = 24
MIN_SAMPLED_QUESTIONS = 10  # a smaller file has no sample input
PASTE_EXAMPLE = "question,answer\nWhat is the capital of Norway?,Oslo\nHow many minutes are in 2.5 hours?,150"


def render_add_view(target: SetSummary | None, versions: Sequence[SetSummary]) -> None:
    """Render the import tabs. If `target` is given, the questions are appended to that set."""
    scope = _get_scope(target, versions)
    form, files = get_drafts(scope), _get_files(scope)
    _render_heading(target, versions)
    upload_tab, paste_tab, grid_tab = st.tabs(["Upload a file", "Paste rows", "Type rows"], **bind_to_url("from"))
    # Render all three tabs, so that switching tabs preserves their widget state.
    kwargs: dict[str, Any] = {"on_change": _store_upload, "args": [scope], "label_visibility": "collapsed"}
    is_uploaded = upload_tab.file_uploader("A file of questions", list(EXTENSIONS), key="file", **kwargs)
    with paste_tab:
        label = "Rows copied from a spreadsheet, or CSV, JSON or YAML text"
        text = st.text_area(label, height=170, placeholder=PASTE_EXAMPLE, **bind_to_draft("pasted", form, "pasted", ""))
        st.button("Preview", key="preview_pasted")  # The click blurs the text area, which commits its value.
    with grid_tab:
        grid = widgets.render_grid(scope, dict, GridEdits(added=form.get("typed", [])))
    form.pop("typed", None)
    if grid.edits.added:
        form["typed"] = grid.edits.added
    if not versions and (files or form) and st.query_params.get("view") != "add":
        st.query_params["view"] = "add"  # preserves the view and draft when another editor saves the first set
    if grid_tab.open:
        if grid.errors:
            widgets.render_errors(grid.errors)
        if grid.revision.added or grid.errors:
            preview = ImportPreview([], {"id": "id"}, [], None, grid.revision.added, grid.errors, [])
            _render_preview(preview, "typed rows", target, versions)
    elif paste_tab.open and text.strip():
        if "paste" not in files or files["paste"].data != text.encode():
            files["paste"] = FileDraft(PASTED_ROWS, text.encode(), **form.get("paste_choices", {}))
        _render_file_preview(files["paste"], form, "paste_choices", target, versions)
    elif "upload" in files and not paste_tab.open:
        if not is_uploaded:
            upload_tab.caption(escape_markdown(f"{files['upload'].filename} is not saved yet."))
        _render_file_preview(files["upload"], form, "upload_choices", target, versions)
    else:
        if "upload_choices" in form and not paste_tab.open:
            st.info("Upload the file again. Your column mapping and the set's name are kept.", icon=":material/upload:")
        st.caption(
            "Each row needs a **question**, and may have an **answer** or a rubric, a context, a category and choices. "
            "Columns are recognised in English, Chinese and Vietnamese, and so are the layouts of many benchmarks and "
            "evaluation tools. A **log of chat requests** works too: OpenAI-style, LiteLLM, Langfuse or OpenTelemetry."
        )


def _get_scope(target: SetSummary | None, versions: Sequence[SetSummary]) -> str:
    return f"add_{min(summary.id for summary in versions if summary.name == target.name)}" if target else "add"


def _get_files(scope: str) -> dict[str, FileDraft]:
    """Return the scope's "upload" and "paste" drafts, which are too large to mirror to sessionStorage."""
    files: dict[str, FileDraft] = st.session_state.setdefault("question_files", {}).setdefault(scope, {})
    return files


def _store_upload(scope: str) -> None:
    if file := st.session_state["file"]:
        choices = get_drafts(scope).get("upload_choices", {})
        _get_files(scope)["upload"] = FileDraft(file.name, file.getvalue(), **choices)
        get_unsaved_uploads().add(scope)
    else:
        _get_files(scope).pop("upload", None)
        get_unsaved_uploads().discard(scope)


def _discard_files(scope: str) -> None:
    _get_files(scope).clear()
    get_unsaved_uploads().discard(scope)


def release_previews() -> None:
    """Free the parsed questions of unsaved files, which use many times the memory of their bytes."""
    for files in st.session_state.get("question_files", {}).values():
        for draft in files.values():
            draft.result = None


def _render_heading(target: SetSummary | None, versions: Sequence[SetSummary]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        title = f"Add to {target.name}" if target else "New question set" if versions else "Bring your own questions"
        st.title(escape_markdown(title), anchor=False)
        starter_args = ("Starter file", build_starter_file(), "questions.csv", "text/csv")
        st.download_button(*starter_args, key="starter_file", icon=":material/download:", on_click="ignore")
        if versions and st.button("Cancel", key="cancel_add", icon=":material/close:"):
            get_drafts(scope := _get_scope(target, versions)).clear()
            _discard_files(scope)
            open_page("questions", set=target and target.id)
    if target:
        st.caption("They go after the questions of its latest version, and make a new version.")
    else:
        st.caption("A verdict counts most on the questions that your users ask. You see a preview before saving.")


def _render_file_preview(
    draft: FileDraft, form: dict[str, Any], choices_key: str, target: SetSummary | None, versions: Sequence[SetSummary]
) -> None:
    with st.spinner("Reading the questions…"):
        preview = draft.load_preview()
    form[choices_key] = {"sheet": draft.sheet, "corrections": dict(draft.corrections), "sample_size": draft.sample_size}
    if not isinstance(preview, ImportPreview):
        raise UserError(preview)
    with st.card("Columns", caption="What each column was read as. Correct any that is wrong.", border=True):
        if len(preview.sheets) > 1:
            # If the sheet is ambiguous, preselect none, so that selecting the first fires `on_change`.
            is_ambiguous = draft.sheet is None and any(row_error.row is None for row_error in preview.problems)
            st.session_state["sheet"] = None if is_ambiguous else preview.sheet
            st.selectbox("Sheet", preview.sheets, key="sheet", on_change=draft.select_sheet, width=260)
        selectors = st.grid(6, min_column_width=150)
        for column in paginate_items(preview.columns, COLUMNS_PER_PAGE, f"columns_{len(preview.columns)}"):
            st.session_state[key := f"column:{column}"] = preview.mapping[column] or IGNORED
            label = escape_markdown(column[:60])
            selectors.selectbox(label, [*FIELDS, IGNORED], key=key, on_change=draft.map_column, args=[column, key])
        if preview.paths or any("[" in column for column in preview.columns):
            st.selectbox(
                "Map a nested field",
                preview.paths,
                index=None,
                key="path",
                on_change=draft.add_path,
                accept_new_options=True,
                placeholder="Choose a path, or type one such as messages[-1]",
                width=400,
            )
        if draft.path_error:
            render_error(draft.path_error)
            draft.path_error = ""
        if draft.sample_size or len(preview.questions) >= MIN_SAMPLED_QUESTIONS:
            st.session_state["sample_size"] = draft.sample_size
            kwargs: dict[str, Any] = {"on_change": draft.set_sample_size, "placeholder": "All questions", "width": 200}
            st.number_input("Random sample", min_value=1, value=None, step=10, key="sample_size", **kwargs)
        notice = describe_open_ended(preview.questions)  # `_render_preview` shows it
        if notes := [note for note in preview.notes if note != notice]:
            render_text("\n".join(notes), "quiet")
    if preview.problems:
        widgets.render_errors(preview.problems)
        with st.container(horizontal=True):
            for index, fix in enumerate(collect_fixes(preview.problems)):
                label = escape_markdown(fix.action[0].upper() + fix.action[1:])
                st.button(label, key=f"fix_{index}", icon=":material/build:", on_click=draft.apply_fix, args=[fix])
    _render_preview(preview, draft.filename, target, versions)


def _render_preview(
    preview: ImportPreview, source: str, target: SetSummary | None, versions: Sequence[SetSummary]
) -> None:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        st.subheader(format_count(len(preview.questions), "good row" if preview.problems else "question"), anchor=False)
        form = get_drafts(scope := _get_scope(target, versions))
        if target:
            name = target.name
        else:
            binding = bind_to_draft("set_name", form, "name", PurePath(source).stem)
            name = st.text_input("Set name", width=300, **binding).strip()
        # The key includes `scope`: if another user deletes `target`, the click must not save a new set.
        key, has_errors = f"save_{scope}", bool(preview.problems)
        should_save = st.button("Save questions", key, icon=":material/save:", type="primary", disabled=has_errors)
    if not target and (existing_set := next((summary for summary in versions if summary.name == name), None)):
        notice = f"A set has this name already. These questions alone will be its version {existing_set.version + 1}."
        st.info(f"{notice} Earlier versions are kept.", icon=":material/history:")
    if open_ended_notice := describe_open_ended(preview.questions):
        st.info(open_ended_notice, icon=":material/rate_review:")
    if should_save:
        with catch_user_errors(), st.spinner("Saving…"):
            saved_set = get_workspace().sets.save_set(NewSet.from_file(preview, source, name, append=bool(target)))
            _discard_files(scope)
            widgets.open_saved_set(saved_set, versions, form)
    if preview.questions:
        table, question_count = st.container(), len(preview.questions)
        positions = paginate_items(range(question_count), widgets.QUESTIONS_PER_PAGE, f"preview_page_{question_count}")
        with table:
            widgets.render_questions({position: preview.questions[position] for position in positions}, "preview")
