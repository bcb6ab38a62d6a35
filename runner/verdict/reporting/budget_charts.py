"""Charts of accuracy and cost against thinking budget, from off to unlimited."""

from typing import Any, NamedTuple

import altair as alt

from thinkworth.runner import formatting
from thinkworth.runner.verdict.models import BudgetCurve
from thinkworth.runner.verdict.reporting import charts

CHART_HEIGHT = 280
_TOOLTIP_TITLES = {"step": "Budget", "text": "Value", "interval": "95% interval"}


class BudgetChart(NamedTuple):
    description: str
    chart: charts.Layers


def build_budget_charts(curve: BudgetCurve, score_label: str) -> list[BudgetChart]:
    """Build the chart of accuracy and, if the token counts are known, the chart of cost."""
    accuracy_rows = [
        {"step": point.label, "value": point.accuracy, "low": point.low, "high": point.high}
        | {"text": formatting.format_percent(point.accuracy)}
        | {"interval": formatting.format_interval(point.low, point.high)}
        for point in curve.points
        if point.accuracy is not None
    ]
    cost_rows = [
        {"step": point.label, "value": point.completion_tokens}
        | {"low": point.tokens_low, "high": point.tokens_high}
        | {"text": formatting.format_integer(point.completion_tokens)}
        | {"interval": "–".join(map(formatting.format_integer, (point.tokens_low, point.tokens_high)))}
        for point in curve.points
        if point.completion_tokens is not None
    ]
    percent_axis = alt.Axis(format=".0%", values=[0, 0.2, 0.4, 0.6, 0.8, 1])
    accuracy_y = alt.Y("value:Q", title=score_label, scale=alt.Scale(domain=[0, 1]), axis=percent_axis)
    max_tokens = max((point.tokens_high or point.completion_tokens or 0 for point in curve.points), default=0)
    cost_scale = alt.Scale(domain=[0, 1.12 * max_tokens], nice=False)
    cost_y = alt.Y("value:Q", title="Tokens per reply", scale=cost_scale, axis=alt.Axis(tickCount=5))
    return [
        BudgetChart(f"{measure} against thinking budget", _plot_curve(curve, rows, y, colour, label_y))
        for measure, rows, y, colour, label_y in (
            (score_label, accuracy_rows, accuracy_y, charts.PALETTE[0], alt.ExprRef("height - 12")),
            ("Tokens per reply", cost_rows, cost_y, charts.PALETTE[1], alt.ExprRef("8")),
        )
        if rows
    ]


def _plot_curve(
    curve: BudgetCurve, rows: list[dict[str, Any]], y: alt.Y, colour: str, label_y: alt.ExprRef
) -> charts.Layers:
    """Plot `rows`, and label the smallest budget that keeps the gain at `label_y` pixels from the top."""
    steps = [point.label for point in curve.points]
    axis = alt.Axis(labelAngle=0, labelOverlap="greedy")
    x = alt.X("step:O", scale=alt.Scale(domain=steps), title="Thinking budget (tokens)", axis=axis)
    base_chart = alt.Chart(alt.InlineData(rows)).encode(x=x)
    tooltip = [alt.Tooltip(f"{field}:N", title=title) for field, title in _TOOLTIP_TITLES.items()]
    layers = [
        base_chart.mark_area(opacity=0.15, color=colour).encode(y="low:Q", y2="high:Q"),
        base_chart.mark_line(color=colour).encode(y=y),
        base_chart.mark_point(size=80, filled=True, opacity=1, color=colour).encode(y=y, tooltip=tooltip),
        base_chart.mark_text(dy=-18, fontSize=12.5, color=charts.TEXT_COLOUR).encode(y=y, text="text:N"),
    ]
    selected_steps = [point.label for point in curve.points if point.name == curve.configuration]
    if selected_rows := [row for row in rows if row["step"] in selected_steps]:
        selection = alt.Chart(alt.InlineData(selected_rows)).encode(x=x)
        text = "Keeps the gain" if curve.settled else "Seems to keep the gain"
        layers += [
            selection.mark_rule(color=charts.GREY, strokeDash=[2, 3], opacity=0.7),
            selection.mark_point(size=340, strokeWidth=2, opacity=1, color=charts.PALETTE[2]).encode(y=y),
            selection.mark_text(text=text, y=label_y, fontSize=12.5, color=charts.TEXT_COLOUR),
        ]
    return alt.layer(*layers).properties(height=CHART_HEIGHT)
