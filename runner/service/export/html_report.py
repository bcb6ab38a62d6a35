"""Render the report as one self-contained HTML file without scripts."""

import re
from base64 import b64encode
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import altair as alt
import vl_convert

from thinkworth.runner import formatting
from thinkworth.runner.findings import group_findings
from thinkworth.runner.service.export.serving_config import ServingConfig
from thinkworth.runner.service.export.summary_markup import ENVIRONMENT, render_summary, render_summary_styles
from thinkworth.runner.service.results.field_table import FIELD_TABLE_CAPTION, build_field_table
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.runs.decisions import describe_criteria
from thinkworth.runner.verdict.reporting import charts, cost_plot, load_summary, tables
from thinkworth.runner.verdict.reporting.budget_charts import build_budget_charts
from thinkworth.runner.verdict.reporting.budget_summary import BudgetSection, build_budget_table, list_run_sections
from thinkworth.runner.verdict.reporting.load_chart import build_load_chart
from thinkworth.runner.verdict.reporting.summary import GLOSSARY, describe_forecast

PLOT_SIZE = (620, 280)
MAX_CATEGORY_CARDS = 12
MAX_CATEGORY_COLUMNS = 6
_INVALID_XML_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_CHART_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {"gridColor": "#e8ebef", "domainColor": "#c5ccd4", "tickColor": "#c5ccd4", "labelFontSize": 12}
    | {"labelColor": "#4b5563", "titleColor": "#4b5563", "titleFontSize": 12, "titleFontWeight": 400},
    "legend": {"labelLimit": 0, "labelFontSize": 12, "titleFontSize": 12},
}


def render_report(report: Report, serving_configs: Sequence[ServingConfig]) -> str:
    criteria = report.spec.criteria
    plot_data = cost_plot.build_plot_data(report, criteria, cost_plot.choose_cost_metric(report, criteria))
    plot, is_numbered = cost_plot.build_plot(plot_data, PLOT_SIZE) if plot_data.rows else (None, False)
    return ENVIRONMENT.get_template("report.html.jinja").render(
        report=report,
        serving_configs=serving_configs,
        formatting=formatting,
        tables=tables,
        load_summary=load_summary,
        format_date=_format_date,
        encode_data_url=_encode_data_url,
        summary_styles=render_summary_styles(),
        summary_markup=render_summary(report),
        forecasts=list(map(describe_forecast, report.recommendation.forecasts if report.recommendation else [])),
        glossary=GLOSSARY,
        criteria=describe_criteria(criteria),
        labels={result.name: result.label for result in report.configurations},
        has_answers=any(result.answered for result in report.configurations),
        findings=group_findings({result.name: result.findings for result in report.configurations}),
        hardware=list(dict.fromkeys(metadata.hardware for metadata in report.setups.values() if metadata.hardware)),
        category_tables=_split_table(tables.build_category_table(report)),
        field_tables=_split_table(build_field_table(report.fields) if report.fields else []),
        field_caption=FIELD_TABLE_CAPTION,
        max_cards=MAX_CATEGORY_CARDS,
        plot=_render_chart(plot, PLOT_SIZE),
        plot_caption=plot_data.caption,
        plot_legend=plot_data.legend if is_numbered else "",
        outcomes=_render_chart(charts.build_outcome_chart(report)),
        latencies=_render_chart(charts.build_latency_chart(report)),
        load_chart=_render_chart(build_load_chart(report, criteria.longest_wait_s)),
        budget_sections=[
            (section, build_budget_table(section, report.score_label), _render_budget_charts(section, report))
            for section in list_run_sections(report)
        ],
        version=version("thinkworth"),
    )


def _render_budget_charts(section: BudgetSection, report: Report) -> list[tuple[str, str | None]]:
    budget_charts = build_budget_charts(section.curve, report.score_label) if section.curve else []
    return [(description, _render_chart(chart)) for description, chart in budget_charts]


def _render_chart(chart: charts.Layers | alt.Chart | None, size: cost_plot.Size = (820, 300)) -> str | None:
    """Return `chart` as an SVG data URL. Scripts in an <img> SVG cannot run, so labels are safe.

    A chart that has its own height retains it.
    """
    if chart is None:
        return None
    spec = {"height": size[1]} | _sanitize_spec(chart.to_dict(validate=False))
    spec |= {"width": size[0], "config": _CHART_CONFIG}
    return _encode_data_url(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]), "image/svg+xml")


def _sanitize_spec(value: Any) -> Any:
    """Remove invalid XML characters and disable label truncation, which can split an emoji. Both crash vl-convert."""
    if isinstance(value, dict):
        return {key: 0 if key == "labelLimit" else _sanitize_spec(child) for key, child in value.items()}
    if isinstance(value, list):
        return list(map(_sanitize_spec, value))
    return _INVALID_XML_PATTERN.sub("\ufffd", value) if isinstance(value, str) else value


def _split_table(rows: list[dict[str, str]]) -> list[list[dict[str, str]]]:
    """Split a wide table into printable tables that each repeat the first column."""
    first_column, *columns = rows[0] if rows else [""]
    chunks = [columns[index : index + MAX_CATEGORY_COLUMNS] for index in range(0, len(columns), MAX_CATEGORY_COLUMNS)]
    return [[{name: row[name] for name in (first_column, *chunk)} for row in rows] for chunk in chunks]


def _encode_data_url(text: str, media_type: str = "text/plain") -> str:
    return f"data:{media_type};charset=utf-8;base64,{b64encode(text.encode()).decode()}"


def _format_date(timestamp: datetime) -> str:
    return f"{timestamp.astimezone(UTC):%d %b %Y, %H:%M} UTC".lstrip("0")
