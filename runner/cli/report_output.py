"""The report that `run`, `report` and `score` print."""

import sys
from collections.abc import Mapping, Sequence

from pydantic_core import to_json
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from thinkworth.runner import formatting
from thinkworth.runner.cli.console import sanitize_text, stdout_console
from thinkworth.runner.findings import Finding, group_findings
from thinkworth.runner.runs.budgets import describe_empty_sweeps
from thinkworth.runner.service.results.field_table import build_field_table
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.workspace import WorkspaceClient
from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.verdict.models import LEVEL_LABELS
from thinkworth.runner.verdict.reporting import budget_summary, load_summary, summary, tables

MAX_CATEGORIES = 12
# These columns make the table wider than a terminal.
OMITTED_COLUMNS = ("First word", "Prompt", "Per correct", "Hours per 1,000")
LEVEL_STYLES = {"proven": "green", "safe": "blue", "too_early": "yellow"}


def print_json(document: object) -> None:
    sys.stdout.buffer.write(to_json(document, indent=2, inf_nan_mode="null") + b"\n")


def print_report(
    workspace: WorkspaceClient,
    run_id: int,
    *,
    as_json: bool,
    criteria: Criteria | None = None,
    baseline: str | None = None,
    is_stored: bool = True,
) -> Report:
    report = workspace.results.build_report(run_id, criteria, baseline)
    if as_json:
        document = report.model_dump(mode="json", exclude=None if is_stored else {"run", "spec", "question_set"})
        print_json(document | {"answers": workspace.results.list_answers(run_id)})
        return report
    if not stdout_console.is_terminal:
        stdout_console.width = 160  # a pipe's default of 80 columns truncates table values
    run = report.run
    if is_stored:
        state = f"{run.status}, {run.answered:,} of {run.planned:,} answers"
        state += f" in {formatting.format_duration(run.seconds)}" if run.seconds else ""
        _print_text(f"Run {run.id}: {run.name} ({state})", "dim")
    _print_summary(report)
    next_steps = report.next_steps
    if is_stored and run.can_ask and not run.is_active and any(verdict.needs_retry for verdict in report.verdicts):
        next_steps = f"`thinkworth resume {run_id}` retries the failed requests. {next_steps}"
    _print_text(f"{next_steps}\n".lstrip())
    _print_tables(report)
    _print_budgets(report, can_add=is_stored and run.can_ask and not run.is_active)
    _print_verdicts(report)
    print_findings(stdout_console, {result.name: result.findings for result in report.configurations})
    return report


def print_findings(console: Console, findings: Mapping[str, Sequence[Finding]]) -> None:
    for finding, names in group_findings(findings):
        heading = f"{finding.severity} {finding.code}: {'; '.join(names)}"
        _print_text(heading, "red" if finding.severity == "fault" else "yellow", console)
        _print_text(f"  {finding.message}" + ("" if finding.fix in finding.message else f" {finding.fix}"), "", console)


def _print_text(text: str, style: str = "", console: Console = stdout_console) -> None:
    console.print(sanitize_text(text), style=style, soft_wrap=True)


def _print_summary(report: Report) -> None:
    _print_text(f"\n{report.headline}", "bold")
    if recommendation := report.recommendation:
        level = recommendation.level
        _print_text(f"{LEVEL_LABELS[level]}. {summary.LEVEL_DESCRIPTIONS[level]}", LEVEL_STYLES[level])
        for limit in recommendation.limits:
            text = f"{summary.CHECK_LABELS[limit.passed]}: {limit.label} ({limit.value})"
            _print_text(text, "red" if limit.passed is False else "")
        if level != "too_early":  # otherwise `next_steps` has the forecasts
            for forecast in recommendation.forecasts:
                _print_text(summary.describe_forecast(forecast))
    if capacity := load_summary.format_capacity(report):
        _print_text(capacity)
    if report.judging:
        _print_text(report.judging.summary, "yellow" if report.judging.is_self_judged else "")


def _print_tables(report: Report) -> None:
    _print_table(tables.build_accuracy_table(report), tables.format_accuracy_caption(report))
    cost_rows = [
        {name: cell for name, cell in row.items() if name not in OMITTED_COLUMNS}
        for row in tables.build_cost_table(report)
    ]
    has_tokens = any(result.answer_tokens for result in report.configurations)
    token_caption = "Thinking and answer are mean tokens. " if has_tokens else ""
    _print_table(cost_rows, token_caption + tables.format_latency_caption(report))
    if 1 < len(report.categories) <= MAX_CATEGORIES:
        _print_table(tables.build_category_table(report), f"{report.score_label}, with its 95% interval in brackets.")
    if report.fields:
        _print_table(build_field_table(report.fields), report.fields.summary)
    if load_rows := load_summary.build_load_table(report):
        _print_table(load_rows, load_summary.format_load_caption(report, report.spec.user_pause_s))


def _print_budgets(report: Report, *, can_add: bool) -> None:
    for section in budget_summary.list_run_sections(report):
        if section.title or section.summary not in report.next_steps:
            _print_text(f"{section.title or 'Thinking budgets'}: {section.summary}")
        _print_table(budget_summary.build_budget_table(section, report.score_label), section.caption)
        if can_add and section.recovery and (budget := section.recovery.suggested_budget):
            _print_text(f"`thinkworth resume {report.run.id} --thinking {budget}` adds that budget.\n")
    for sentence in describe_empty_sweeps(report.spec):
        _print_text(sentence, "yellow")


def _print_table(rows: list[dict[str, str]], caption: str) -> None:
    if not rows:
        return
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    for index, heading in enumerate(rows[0]):
        table.add_column(Text(sanitize_text(heading)), justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(sanitize_text(cell)) for cell in row.values()))
    stdout_console.print(table)
    _print_text(f"{caption}\n".lstrip(), "dim")


def _print_verdicts(report: Report) -> None:
    pairs = list(dict.fromkeys((verdict.baseline, verdict.candidate) for verdict in report.verdicts))
    for verdict in sorted(report.verdicts, key=lambda entry: pairs.index((entry.baseline, entry.candidate))):
        is_overall = verdict.question_category is None
        if is_overall or (verdict.decision != "invalid" and len(report.categories) <= MAX_CATEGORIES):
            style = "red" if verdict.decision == "invalid" else LEVEL_STYLES[verdict.level]
            badge = (f"{'' if is_overall else '  '}{verdict.badge}: ", style)
            stdout_console.print(Text.assemble(badge, sanitize_text(verdict.headline)), soft_wrap=True)
        if is_overall and verdict.decision != "invalid":  # the findings below explain an invalid verdict
            _print_text(f"  {verdict.explanation}", "dim")
    stdout_console.print()
