"""The plot of accuracy against cost. Colour encodes template; shape encodes thinking mode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import altair as alt

from thinkworth.runner import formatting
from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.verdict.models import ConfigurationResult, Metrics, Policy, RunAnalysis
from thinkworth.runner.verdict.reporting import label_layout, tables
from thinkworth.runner.verdict.reporting.charts import (
    GREY,
    MIN_LOG_SCALE_RATIO,
    NAME_AXIS,
    PALETTE,
    TEXT_COLOUR,
    Layers,
    choose_by_width,
    get_shape,
)
from thinkworth.runner.verdict.reporting.phrases import format_list
from thinkworth.runner.verdict.statistics.metrics import set_frontier_flags

CostMetric = Literal["median", "p95", "tokens"]
type Size = tuple[int, int]  # the minimum width and height of the plot area, in pixels

SELECTION = "point"
MAX_LIMIT_RATIO = 10  # a latency limit this many times from every point is not drawn, since it would compress them
MAX_ROWS_HEIGHT = 310
_POLICY_NOTE = '"By category" is never the choice, since live requests may have no category.'
_TOOLTIP = [alt.Tooltip("name:N", title="Configuration"), alt.Tooltip("description:N", title="Result")]


@dataclass(frozen=True)
class PlotData:
    """The plot's points and axes. If `cost_title` is empty, no cost is known and only accuracy is plotted."""

    rows: list[dict[str, Any]]
    score_label: str
    cost_title: str
    cost_limit: float | None
    accuracy_floor: float | None

    @property
    def caption(self) -> str:
        sentences = {
            "Up and to the left is better.": self.cost_title,
            "These replies came without times or token counts.": not self.cost_title,
            "The ring marks the choice.": any(row["chosen"] for row in self.rows),
            _POLICY_NOTE: any(row["is_policy"] for row in self.rows),
            "Bars are 95% intervals.": True,
            "The dashed line joins the best trade-offs.": sum(row["frontier"] for row in self.rows) > 1,
            "A hollow point has a fault.": any(row["faulty"] for row in self.rows),
        }
        return " ".join(sentence for sentence, applies in sentences.items() if applies)

    @property
    def legend(self) -> str:
        """One line for each number that `build_plot` draws."""
        return "\n".join(f"{row['number']}. {row['label']}: {row['description']}" for row in self.rows)


def list_cost_metrics(analysis: RunAnalysis) -> list[CostMetric]:
    metrics: list[CostMetric] = ["median", "p95", "tokens"]
    return [cost for cost in metrics if any(_get_cost(result, result, cost) for result in analysis.configurations)]


def choose_cost_metric(analysis: RunAnalysis, criteria: Criteria) -> CostMetric | None:
    """Return p95 latency if the run has a load test or a limit on it, or else the first known cost."""
    metrics = list_cost_metrics(analysis)
    if "p95" in metrics and (criteria.longest_wait_s or tables.get_load_users(analysis)):
        return "p95"
    return next(iter(metrics), None)


def build_plot_data(
    analysis: RunAnalysis, criteria: Criteria, cost: CostMetric | None, category: str | None = None
) -> PlotData:
    results = {result.name: result for result in analysis.configurations}
    points = [(result, result.categories.get(category) if category else result) for result in results.values()]
    user_count = tables.get_load_users(analysis) if cost == "p95" else None
    if user_count:  # single-user and loaded latencies must not share an axis
        points = [(result, metrics) for result, metrics in points if result.load]
    elif cost and category is None and analysis.policies:
        # Plot only the best policy, for legibility. All policies are listed under "Budgets and policies".
        best_policy = max(analysis.policies, key=lambda policy: policy.gain)
        points.append((results[best_policy.candidate], best_policy))
    scored_points = [
        (result, metrics.model_copy(update={"wait_median_s": _get_cost(result, metrics, cost)}))
        for result, metrics in points
        if metrics and metrics.accuracy is not None and (cost is None or _get_cost(result, metrics, cost))
    ]
    # Each copy's `wait_median_s` is the plotted cost, so `on_frontier` is computed for that cost.
    valid_metrics = [metrics for result, metrics in scored_points if not result.is_faulty]
    set_frontier_flags(valid_metrics)
    rows = [
        _build_row(result, metrics, cost, analysis.recommended) | {"number": str(number)}
        for number, (result, metrics) in enumerate(scored_points, 1)
    ]
    load_label = formatting.format_count(user_count, "user") if user_count else tables.describe_latency_load(analysis)
    titles = {
        "median": f"Median wait, {load_label} (seconds)",
        "p95": f"p95 wait, {load_label} (seconds)",
        "tokens": "Tokens per reply, thinking included",
    }
    cost_limit = criteria.longest_wait_s if cost == "p95" else None
    return PlotData(rows, analysis.score_label, titles[cost] if cost else "", cost_limit, criteria.accuracy_floor)


def _get_cost(result: ConfigurationResult, metrics: Metrics, cost: CostMetric | None) -> float | None:
    p95_latency = result.load.wait_p95_s if result.load else metrics.wait_p95_s
    return {"median": metrics.wait_median_s, "p95": p95_latency, "tokens": metrics.completion_tokens, None: None}[cost]


def _build_row(
    result: ConfigurationResult, metrics: Metrics, cost: CostMetric | None, choice: str | None
) -> dict[str, Any]:
    label, shape, cost_value = tables.abbreviate_label(result), get_shape(result.thinking), metrics.wait_median_s
    details = [tables.format_accuracy(metrics)]
    if cost == "tokens":
        details.append(f"{formatting.format_integer(cost_value)} tokens")
    elif cost:
        details.append(formatting.format_latency(cost_value))
    if isinstance(metrics, Policy):
        details.append(f"{label} only for {format_list(metrics.think_for)}")
        label, shape = "by category", "cross"
    error_suffix = f" ({formatting.format_count(metrics.error_count, 'error')} left out)" if metrics.error_count else ""
    return {
        "name": result.name,
        "label": label + error_suffix,
        "description": ", ".join(details),
        "template": result.template,
        "shape": shape,
        "faulty": result.is_faulty,
        "is_policy": isinstance(metrics, Policy),
        "chosen": result.name == choice and not isinstance(metrics, Policy),
        "cost": cost_value,
        **metrics.model_dump(include={"accuracy", "low", "high"}),
        "frontier": metrics.on_frontier and not result.is_faulty,
    }


def build_plot(data: PlotData, size: Size, narrow_size: Size | None = None) -> tuple[Layers, bool]:
    """Return the plot, and whether it has numbers because its labels would overlap at `size`.

    With `narrow_size`, it has numbers as well as labels, and the dashboard's CSS displays one of the two.
    """
    rows = [dict(row) for row in data.rows]
    floors = [data.accuracy_floor] if data.accuracy_floor else []
    y_min = max(0, math.floor(min([row["low"] or 0 for row in rows] + floors) * 10 - 0.5) / 10)
    y_max = min(1, math.ceil(max([row["high"] or 1 for row in rows] + floors) * 10 + 0.5) / 10)
    accuracy_options: dict[str, Any] = {
        "title": data.score_label,
        "scale": alt.Scale(domain=[y_min, y_max], nice=False),
        "axis": alt.Axis(format=".0%", values=[step / 10 for step in range(11)], labelOverlap="parity"),
    }
    if not data.cost_title:
        return _build_accuracy_plot(rows, accuracy_options), False
    costs, limit = [row["cost"] for row in rows], data.cost_limit
    limits = [limit] if limit and min(costs) / MAX_LIMIT_RATIO < limit < max(costs) * MAX_LIMIT_RATIO else []
    scale = _build_cost_scale(costs + limits)
    add_positions = partial(_add_label_positions, rows, scale=scale, y_domain=(y_min, y_max), floors=floors)
    if is_numbered := not add_positions("label", size):
        for row in rows:
            row["label"] = row["number"]
        add_positions("label", size)
    if narrow_size:
        add_positions("number", narrow_size)
    x = alt.X("cost:Q", title=data.cost_title, scale=alt.Scale(**scale, nice=False), axis=_build_cost_axis(scale))
    y, base = alt.Y("accuracy:Q", **accuracy_options), alt.Chart(alt.InlineData(rows)).encode(x=x)
    frontier = base.transform_filter("datum.frontier").mark_line(strokeDash=[4, 4], color=GREY, strokeWidth=1.5)
    labels = [
        base.mark_text(
            align=alt.ExprRef(f"datum.{field}_on_left ? 'right' : 'left'"),
            dx=alt.ExprRef(f"(datum.{field}_on_left ? -1 : 1) * (datum.chosen ? 18 : 12)"),
            fontSize=12.5,
            fontWeight=alt.ExprRef("datum.chosen ? 700 : 400"),
            color=TEXT_COLOUR,
            clip=bool(narrow_size),  # otherwise the hidden layer would shrink the plot
        )
        .encode(y=f"{field}_y:Q", text=f"{field}:N")
        .properties(name=f"point_{field}")
        for field in (("label", "number") if narrow_size else ("label",))
    ]
    intervals = base.encode(y="low:Q", y2="high:Q")
    layers = [*_build_limit_layers(limits, floors, x, y), frontier.encode(y=y), *labels]
    return alt.layer(*layers, *_build_point_layers(rows, base.encode(y=y), intervals)), is_numbered


def _build_accuracy_plot(rows: list[dict[str, Any]], accuracy_options: dict[str, Any]) -> Layers:
    y = alt.Y("label:N", sort=[row["label"] for row in rows], axis=NAME_AXIS)
    base = alt.Chart(alt.InlineData(rows)).encode(y=y)
    points, intervals = base.encode(x=alt.X("accuracy:Q", **accuracy_options)), base.encode(x="low:Q", x2="high:Q")
    row_height = min(90, max(48, MAX_ROWS_HEIGHT // len(rows)))
    return alt.layer(*_build_point_layers(rows, points, intervals)).properties(height=alt.Step(row_height))


def _build_point_layers(rows: list[dict[str, Any]], points: alt.Chart, intervals: alt.Chart) -> list[alt.Chart]:
    """Return the intervals, the ring around the choice, and the selectable points. Labels replace a legend."""
    scale = alt.Scale(domain=list(dict.fromkeys(row["template"] for row in rows)), range=PALETTE)
    colour = alt.Color("template:N", scale=scale, legend=None)
    markers = points.mark_point(size=150, filled=True, cursor="pointer", strokeWidth=2, opacity=1).encode(
        color=colour,
        stroke=alt.Stroke("template:N", scale=scale, legend=None),
        fillOpacity=alt.FillOpacityValue(1, condition={"test": "datum.faulty", "value": 0.05}),
        shape=alt.Shape("shape:N", scale=None),
        tooltip=_TOOLTIP,
    )
    return [
        intervals.mark_rule(strokeWidth=2, opacity=0.45).encode(color=colour),
        points.transform_filter("datum.chosen").mark_point(size=750, color=TEXT_COLOUR, strokeWidth=1.5, opacity=1),
        markers.add_params(alt.selection_point(SELECTION, fields=["name"])).properties(name="configuration"),
    ]


def _build_limit_layers(limits: list[float], floors: list[float], x: alt.X, y: alt.Y) -> list[alt.Chart]:
    def build_layers(row: dict[str, float], channel: alt.X | alt.Y, **text_options: Any) -> list[alt.Chart]:
        base = alt.Chart(alt.InlineData([row])).encode(channel)
        text = base.mark_text(align="right", fontSize=12, color=TEXT_COLOUR, **text_options)
        return [base.mark_rule(color=PALETTE[4], strokeWidth=1.5), text]

    layers = []
    for limit in limits:
        layers += build_layers({"cost": limit}, x, y=8, dx=-4, text=f"limit {limit:g} s")
    for floor in floors:
        layers += build_layers({"accuracy": floor}, y, x="width", dy=9, text=f"at least {100 * floor:g}%")
    return layers


def _build_cost_scale(costs: Sequence[float]) -> dict[str, Any]:
    min_cost, max_cost = min(costs), max(costs)
    if max_cost < MIN_LOG_SCALE_RATIO * min_cost:
        return {"type": "linear", "domain": [0, max_cost * 1.3]}
    margin = (max_cost / min_cost) ** 0.3
    return {"type": "log", "domain": [min_cost / margin, max_cost * margin]}


def _build_cost_axis(scale: dict[str, Any]) -> alt.Axis:
    if scale["type"] == "linear":
        return alt.Axis(tickCount=choose_by_width(4, 8), format=",~r")
    min_cost, max_cost = scale["domain"]
    steps = (digit * 10.0**power for power in range(-3, 8) for digit in (1, 2, 5))
    values = [step for step in steps if min_cost <= step <= max_cost]
    return alt.Axis(values=values, format=",~r", labelOverlap="greedy", labelSeparation=6)


def _add_label_positions(
    rows: list[dict[str, Any]],
    field: str,
    size: Size,
    scale: dict[str, Any],
    y_domain: tuple[float, float],
    floors: list[float],
) -> bool:
    """Add the position of each row's `field` to `rows`, and return whether all are legible."""
    y_min, y_max = y_domain
    transform = math.log if scale["type"] == "log" else float
    min_cost, max_cost = map(transform, scale["domain"])
    points = [
        label_layout.PlotPoint(
            row[field],
            (transform(row["cost"]) - min_cost) / (max_cost - min_cost),
            y=(row["accuracy"] - y_min) / (y_max - y_min),
            low=((row["low"] or 0) - y_min) / (y_max - y_min),
            high=((row["high"] or 0) - y_min) / (y_max - y_min),
            on_frontier=row["frontier"],
        )
        for row in rows
    ]
    positions = label_layout.place_labels(points, *size, [(floor - y_min) / (y_max - y_min) for floor in floors])
    for row, position in zip(rows, positions, strict=True):
        row[f"{field}_on_left"], row[f"{field}_y"] = position.on_left, y_min + position.y * (y_max - y_min)
    return all(position.is_legible for position in positions)
