"""The HTML of a run's summary, which the dashboard and the HTML report both embed."""

from pathlib import Path

import jinja2

from thinkworth.runner.formatting import format_count
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.verdict.models import LEVEL_LABELS
from thinkworth.runner.verdict.reporting import summary
from thinkworth.runner.verdict.reporting.load_summary import format_capacity

MAX_EXCLUSIONS_LENGTH = 300  # more characters would push the summary past one screen or page

ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_summary_styles() -> str:
    return f"<style>{ENVIRONMENT.get_template('summary.css.jinja').render()}</style>"


def render_summary(report: Report) -> str:
    recommendation, comparison = report.recommendation, summary.select_comparison(report)
    exclusions = recommendation.exclusions if recommendation else []
    if sum(map(len, exclusions)) > MAX_EXCLUSIONS_LENGTH:
        exclusions = [f"The limits rule out {format_count(len(exclusions), 'configuration')}: see the reasons below."]
    return ENVIRONMENT.get_template("summary.html.jinja").render(
        heading=summary.format_heading(report),
        recommendation=recommendation,
        level_labels=LEVEL_LABELS,
        level_descriptions=summary.LEVEL_DESCRIPTIONS,
        check_labels=summary.CHECK_LABELS,
        comparison=comparison,
        figures=summary.list_figures(report, comparison) if comparison else [],
        limit_notes=filter(None, [format_capacity(report), *exclusions]),
    )
