"""The chart of p95 latency against concurrent users."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from thinkworth.runner.verdict.models import RunAnalysis
from thinkworth.runner.verdict.reporting import charts
from thinkworth.runner.verdict.reporting.load_summary import format_load_latency, list_load_results

CHART_HEIGHT = 360
_POINT_TOOLTIP = {"label": "Configuration", "users": "Users", "p95_text": "p95 wait", "basis": "Basis"}


def build_load_chart(analysis: RunAnalysis, limit_s: float | None) -> charts.Layers | None:
    """Plot p95 latency against users, with `limit_s` as a rule. Return None if no level has a p95."""
    results = list_load_results(analysis.configurations)
    rows: list[dict[str, Any]] = [
        {"label": result.label, "p95_text": format_load_latency(point.wait_p95_s), "p95": point.wait_p95_s}
        | point.model_dump(include={"users", "basis"})
        for result, load in results
        for point in load.curve
        if point.wait_p95_s
    ]
    if not rows:
        return None
    shapes = {result.label: charts.get_shape(result.thinking) for result, _ in results}
    team_users, labels = results[0][1].users, list(shapes)
    user_counts = sorted({team_users, *(row["users"] for row in rows)})
    x_scale = alt.Scale(type="log", domain=[user_counts[0] / 1.2, user_counts[-1] * 1.2], nice=False)
    x_axis = alt.Axis(values=user_counts, format="d", labelOverlap="greedy", labelSeparation=6, grid=False)
    x = alt.X("users:Q", title="Concurrent users", scale=x_scale, axis=x_axis)
    y = _encode_latency([row["p95"] for row in rows] + ([limit_s] if limit_s else []))
    legend = alt.Legend(orient="top", columns=alt.ExprRef("width < 560 ? 1 : 4"), labelLimit=280, symbolOpacity=1)
    colour = alt.Color("label:N", title=None, scale=alt.Scale(domain=labels, range=charts.PALETTE), legend=legend)
    shape = alt.Shape("label:N", title=None, scale=alt.Scale(domain=labels, range=list(shapes.values())), legend=legend)
    base_chart = alt.Chart(alt.InlineData(rows)).encode(x=x, y=y)
    lines = base_chart.mark_line(strokeWidth=2).encode(color=colour)
    tooltip = [alt.Tooltip(f"{field}:N", title=title) for field, title in _POINT_TOOLTIP.items()]
    points = base_chart.mark_point(size=110, filled=True, opacity=1).encode(color=colour, shape=shape, tooltip=tooltip)

    users_chart = alt.Chart(alt.InlineData([{"users": team_users}])).encode(x=x)
    align, dx = ("left", 6) if team_users == user_counts[0] else ("right", -6)
    team_label = users_chart.mark_text(
        text="Your load", align=alt.ExprRef(repr(align)), dx=dx, fontSize=12.5, color="currentColor"
    )
    layers = [users_chart.mark_rule(color=charts.GREY, strokeDash=[2, 3]), team_label.encode(y=alt.value(8))]
    if limit_s:
        limit_chart = alt.Chart(alt.InlineData([{"p95": limit_s}])).encode(y=y)
        label = limit_chart.mark_text(
            text=f"Limit {limit_s:g} s", align="left", dy=-9, fontSize=12.5, color="currentColor"
        )
        rule = limit_chart.mark_rule(color=charts.GREY, strokeWidth=2, strokeDash=[6, 4])
        layers += [rule, label.encode(x=alt.value(6))]
    return alt.layer(*layers, lines, points).properties(height=CHART_HEIGHT)


def _encode_latency(values: Sequence[float]) -> alt.Y:
    min_s, max_s, title = min(values), max(values), "p95 wait (seconds)"
    if max_s < charts.MIN_LOG_SCALE_RATIO * min_s:
        scale = alt.Scale(domain=[0, max_s * 1.2], nice=False)
        return alt.Y("p95:Q", title=title, scale=scale, axis=alt.Axis(tickCount=6, format=",~r"))
    min_s, max_s = min_s / 1.5, max_s * 1.8
    ticks = [tick for power in range(-3, 8) for digit in (1, 2, 5) if min_s <= (tick := digit * 10.0**power) <= max_s]
    scale = alt.Scale(type="log", domain=[min_s, max_s], nice=False)
    return alt.Y("p95:Q", title=title, scale=scale, axis=alt.Axis(values=ticks, format=",~r"))
