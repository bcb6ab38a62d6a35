"""A routing policy's cost-accuracy curve, as layers of the Results page's plot."""

from contextlib import suppress
from typing import Any

import altair as alt

from thinkworth.pages.results.policy_state import load_linked_fit
from thinkworth.runner.errors import UserError
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.verdict.reporting import charts, tables
from thinkworth.runner.verdict.reporting.cost_plot import CostMetric

CURVE_CAPTION = (
    "The green curve is routing on held-out passages, and a diamond on it is the recommended policy. "
    "Against tokens, the dotted curve is random routing."
)
_COST_FIELDS = {"median": "wait_median_s", "p95": "wait_p95_s", "tokens": "tokens"}


def list_curve_rows(report: Report, cost: CostMetric | None) -> list[dict[str, Any]]:
    """Return the curve of the policy in the URL. It has no latency under load, since only a run can measure that."""
    if cost and not (cost == "p95" and tables.get_load_users(report)):
        with suppress(UserError):  # the policy's tab shows the error
            fit, is_tokens = load_linked_fit(report.run.id), cost == "tokens"  # random routing is matched on tokens
            return [
                point.model_dump(include={"accuracy", "is_chosen"})
                | {"cost": value, "index": index, "random_accuracy": point.random_accuracy if is_tokens else None}
                for index, point in enumerate(fit.curve if fit else ())
                if (value := getattr(point, _COST_FIELDS[cost]))
            ]
    return []


def add_curve_layers(plot: charts.Layers, rows: list[dict[str, Any]]) -> None:
    """Insert the curves below the points of `plot`, on their scales."""
    encoding, colour = plot.layer[-1].encoding, charts.PALETTE[2]
    base = alt.Chart(alt.InlineData(rows)).encode(x=encoding.x, y=encoding.y)
    line = base.mark_line(color=colour, clip=True).encode(order="index:Q")
    random_line = line.mark_line(color=colour, clip=True, strokeDash=[1, 3], strokeWidth=1.5)
    marker = base.transform_filter("datum.is_chosen").mark_point(
        shape="diamond", size=170, filled=True, color=colour, opacity=1, clip=True
    )
    tooltip = [alt.Tooltip("accuracy:Q", title="Routing policy", format=".1%"), alt.Tooltip("cost:Q", format=",.3~r")]
    layers = [random_line.transform_calculate(accuracy="datum.random_accuracy"), line, marker.encode(tooltip=tooltip)]
    plot.layer = [*layers, *plot.layer]
