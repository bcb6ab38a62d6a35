"""The Results page's tab for structured answers."""

from thinkworth.pages.components.table import render_table
from thinkworth.pages.text import render_text
from thinkworth.runner.service.results.field_table import FIELD_TABLE_CAPTION, build_field_table
from thinkworth.runner.service.results.reports import Report


def render_fields(report: Report) -> None:
    if report.fields is None:
        return
    if report.fields.summary:
        render_text(report.fields.summary, "prose")
    render_table(build_field_table(report.fields))
    render_text(FIELD_TABLE_CAPTION, "quiet")
