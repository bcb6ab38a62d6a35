"""Controls that export and import a run."""

from collections.abc import Callable
from functools import partial

import streamlit as st

from thinkworth.pages.page_state import run_write
from thinkworth.pages.session import can_edit, get_workspace
from thinkworth.runner.errors import UserError
from thinkworth.runner.service.export.exporters import export_csv, export_html, export_parquet
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.run_files.serialization import SUFFIX

PARQUET_TYPE = "application/vnd.apache.parquet"


def render_download_menu(report: Report) -> None:
    """Render the download buttons. Each file is built lazily, on click."""
    workspace, run_id = get_workspace(), report.run.id

    def render_button(label: str, icon: str, suffix: str, mime: str, build_file: Callable[[], bytes]) -> None:
        filename, icon = f"run-{run_id}{suffix}", f":material/{icon}:"
        st.download_button(label, build_file, filename, mime, on_click="ignore", type="tertiary", icon=icon)

    with st.popover("Download", icon=":material/download:"):
        render_button("Report to share (HTML)", "description", ".html", "text/html", partial(export_html, report))
        build_csv, build_parquet = partial(export_csv, workspace, report), partial(export_parquet, workspace, report)
        render_button("Answers for a spreadsheet (CSV)", "table", ".csv", "text/csv", build_csv)
        render_button("Answers with exact text (Parquet)", "database", ".parquet", PARQUET_TYPE, build_parquet)
        build_run_file = partial(workspace.run_files.export_run, run_id)
        render_button("Whole run, to import elsewhere", "package_2", SUFFIX, "application/octet-stream", build_run_file)


def render_import_form() -> None:
    if not can_edit():
        return
    with st.popover("Import a run", icon=":material/upload:"), st.form("import_run", border=False, width=380):
        st.file_uploader("A run file", key="run_file", help="From the Download menu on a run's Results page.")
        st.form_submit_button("Import", type="primary", key="submit_import", on_click=run_write, args=[_import_run])


def _import_run() -> None:
    """Import the uploaded file, and set `created_run_id` so that the Runs page opens the run."""
    if not (file := st.session_state["run_file"]):
        raise UserError("Nothing was imported. Choose a run file first.")
    st.session_state["created_run_id"] = get_workspace().run_files.import_run(file.getvalue())
