"""Format template reports, prompts and diffs for a terminal. Template text is always `Text`, never Rich markup."""

import re

from rich.console import Group
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from thinkworth.runner.findings import Finding, filter_faults
from thinkworth.runner.templates.checks.report import TemplateReport
from thinkworth.runner.templates.display import CHANGE_FORMATS, Change, Span, escape_whitespace

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SPAN_STYLES = {"text": "", "special": "bold cyan", "whitespace": "dim"}
_CHANGE_STYLES = {"removed": "red", "added": "green"}


def escape_text(text: str, style: str = "") -> Text:
    """Escape the control characters in `text`, which a terminal would interpret."""
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], text), style=style)


def format_prompt(spans: list[Span]) -> Text:
    return Text().join(
        escape_text(span.visible_text, f"{_SPAN_STYLES[span.kind]} {'magenta' if span.thinking else ''}".strip())
        for span in spans
    )


def format_diff(changes: list[Change]) -> Text:
    return Text().join(
        escape_text(CHANGE_FORMATS[kind].format(escape_whitespace(text)), _CHANGE_STYLES[kind])
        if kind != "same"
        else escape_text(text)
        for text, kind in changes
    )


def format_table(headers: list[str], rows: dict[str, list[str]]) -> Table:
    table = Table(box=None, show_header=bool(headers), pad_edge=False)
    for header in ["", *(headers or [""])]:
        table.add_column(escape_text(header), overflow="fold")
    for name, values in rows.items():
        table.add_row(escape_text(name, "dim"), *map(escape_text, values))
    return table


def format_finding(finding: Finding) -> Group:
    details = {"Evidence": finding.evidence, "Consequence": finding.consequence, "Fix": finding.fix}
    style = "bold red" if finding.severity == "fault" else "bold yellow"
    label = escape_text(f"{finding.severity} {finding.code}: ", style)
    table = format_table([], {name: [text] for name, text in details.items() if text})
    return Group(Text().join([label, escape_text(finding.message)]), Padding(table, (0, 0, 1, 2), expand=False))


def format_report(report: TemplateReport) -> Group:
    rows = {name: [value] for name, value in report.abilities.items()}
    if report.unread_arguments:
        rows["Arguments it never reads"] = [", ".join(report.unread_arguments)]
    if saving := report.checkpoint:
        token_text = f"{saving.saved_tokens} of {saving.prompt_tokens + saving.saved_tokens} tokens"
        rows["Pruning saves"] = [f"{'about ' if saving.estimated else ''}{token_text} in the multi-turn conversation"]
    fault_count = len(filter_faults(report.findings))
    status, style = f"Faults: {fault_count}.", "bold red" if fault_count else "bold green"
    if report.has_render_error and not fault_count:
        status, style = "The template fails on some conversations.", "bold yellow"
    summary = escape_text(f"{status} Notes: {len(report.findings) - fault_count}.", style)
    table = Padding(format_table([], rows), (0, 0, 1, 2), expand=False)
    return Group(escape_text(report.name, "bold"), table, *map(format_finding, report.findings), summary)
