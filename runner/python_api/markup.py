"""HTML and charts for notebooks. Users' and models' text is never interpreted as HTML, LaTeX or a script."""

import re
from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd

from thinkworth.runner.findings import Finding, group_findings
from thinkworth.runner.policy.models import PolicyFit
from thinkworth.runner.service.export.summary_markup import render_summary, render_summary_styles
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.templates.checks.report import TemplateReport
from thinkworth.runner.verdict.models import RunAnalysis
from thinkworth.runner.verdict.reporting import tables

_WORD_JOINER = "\u2060"  # has no width


def render_run(report: Report, title: str) -> str:
    return _wrap_parts(
        render_summary_styles(),
        _render_text(title),
        render_summary(report),
        _render_text(report.next_steps),
        _render_text(report.judging.summary if report.judging else ""),
        _render_table(tables.build_accuracy_table(report)),
        _render_text(tables.format_accuracy_caption(report)),
        _render_table(tables.build_cost_table(report)),
        _render_findings({result.name: result.findings for result in report.configurations}),
    )


def render_template_report(report: TemplateReport, title: str) -> str:
    abilities = [{"Ability": name, "Result": value} for name, value in report.abilities.items()]
    return _wrap_parts(_render_text(title), _render_table(abilities), _render_findings({report.name: report.findings}))


def render_policy_fit(fit: PolicyFit) -> str:
    from thinkworth.runner.policy.summary import build_comparison_table

    warnings = (_render_text(f"Warning: {warning}") for warning in fit.warnings)
    table = _render_table(build_comparison_table(fit))
    return _wrap_parts(_render_text(fit.headline), _render_text(fit.summary), table, *warnings)


def escape_script_tags(report: Report) -> RunAnalysis:
    """Return the analysis with each `</` and `<!` split: Altair writes a chart's data into a <script> unescaped."""
    return RunAnalysis.model_validate_json(re.sub("<(?=[/!])", f"<{_WORD_JOINER}", report.model_dump_json()))


def _wrap_parts(*parts: str) -> str:
    # MathJax 2 and 3 skip these classes. Otherwise they would typeset the text between two dollar signs.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="max-width: 56rem">{"".join(parts)}</div>'


def _render_text(text: str) -> str:
    return f'<p style="margin: 0.6em 0">{escape(text)}</p>' if text else ""


def _render_table(rows: list[dict[str, str]]) -> str:
    return pd.DataFrame(rows).to_html(index=False, border=0, escape=True) if rows else ""


def _render_findings(findings_by_name: Mapping[str, Sequence[Finding]]) -> str:
    paragraphs = []
    for finding, names in group_findings(findings_by_name):
        fix = "" if finding.fix in finding.message else f" {finding.fix}"
        heading = f"{finding.severity} {finding.code} ({'; '.join(names)})"
        paragraphs.append(_render_text(f"{heading}: {finding.message}{fix}"))
    return "".join(paragraphs)
