"""Altair charts of outcomes and latency, and the style that all charts share."""

import altair as alt

from thinkworth.runner import formatting
from thinkworth.runner.verdict.models import RunAnalysis
from thinkworth.runner.verdict.reporting import tables

# Debug mode validates every component against the schema on construction, instead of only the final chart.
alt.utils.schemapi.disable_debug_mode()

Layers = alt.LayerChart | alt.FacetChart  # the return type of alt.layer()

# The Okabe-Ito palette, which is colour-blind safe.
PALETTE = ["#1F83C4", "#D98A00", "#009E73", "#CC79A7", "#D55E00", "#56B4E9"]
OUTCOME_COLOURS = ["#1F83C4", "#D55E00", "#CC79A7", "#E6B800", "#9AA5B1", "#55606B"]
MIN_LOG_SCALE_RATIO = 8  # the ratio of the largest value to the smallest at which an axis becomes logarithmic
GREY = "#808B96"
# Labels are drawn above their rows, so they use no plot width.
NAME_AXIS = alt.Axis(
    labelLimit=alt.ExprRef("width"),
    labelAlign="left",
    labelPadding=-2,
    labelOffset=-19,
    title=None,
    ticks=False,
    domain=False,
    grid=False,
)
ROW_HEIGHT = alt.Step(52)
TEXT_COLOUR = "currentColor"  # text inherits its colour, since no palette entry has 4.5:1 contrast in both themes


def choose_by_width(narrow_value: object, wide_value: object) -> alt.ExprRef:
    return alt.ExprRef(f"width < 560 ? {narrow_value!r} : {wide_value!r}")


def get_shape(thinking_mode: str | None) -> str:
    mode = thinking_mode or "off"
    return {"off": "circle", "on": "square"}.get(mode, "triangle-up" if mode.isdecimal() else "diamond")


def build_outcome_chart(analysis: RunAnalysis) -> alt.Chart:
    rows = [
        {"name": result.label, "outcome": label, "answers": result.outcomes[outcome], "order": order}
        for result in analysis.configurations
        for order, (outcome, label) in enumerate(formatting.OUTCOME_LABELS.items())
        if outcome in result.outcomes
    ]
    colours = alt.Scale(domain=list(formatting.OUTCOME_LABELS.values()), range=OUTCOME_COLOURS)
    legend = alt.Legend(orient="top", columns=choose_by_width(2, 6))
    bars = alt.Chart(alt.InlineData(rows), height=ROW_HEIGHT).mark_bar(height=20)
    chart: alt.Chart = bars.encode(
        x=alt.X("answers:Q", title="Answers", axis=alt.Axis(tickMinStep=1, tickCount=choose_by_width(4, 8))),
        y=alt.Y("name:N", sort=[result.label for result in analysis.configurations], axis=NAME_AXIS),
        color=alt.Color("outcome:N", scale=colours, title=None, legend=legend),
        order="order:Q",
        tooltip=[alt.Tooltip("outcome:N", title="Outcome"), alt.Tooltip("answers:Q", title="Answers")],
    )
    return chart


def build_latency_chart(analysis: RunAnalysis) -> Layers | None:
    fields = {
        "First answer token": "first_answer_median_s",
        "Median": "wait_median_s",
        "p95": "wait_p95_s",
    }
    rows = [
        {"name": result.label, "measure": title, "seconds": seconds}
        for result in analysis.configurations
        for title, field in fields.items()
        if (seconds := getattr(result, field)) is not None
    ]
    if not rows:
        return None
    y = alt.Y("name:N", sort=[result.label for result in analysis.configurations], axis=NAME_AXIS)
    title = f"Wait, {tables.describe_latency_load(analysis)} (seconds)"
    x = alt.X("seconds:Q", title=title, axis=alt.Axis(tickCount=choose_by_width(4, 8)))
    base = alt.Chart(alt.InlineData(rows)).encode(x=x, y=y)
    shapes = alt.Scale(domain=list(fields), range=["triangle-right", "circle", "diamond"])
    legend = alt.Legend(orient="top", labelLimit=240, columnPadding=16, columns=choose_by_width(1, 3))
    points = base.mark_point(size=110, filled=True, opacity=1, color=PALETTE[0]).encode(
        shape=alt.Shape("measure:N", scale=shapes, title=None, legend=legend),
        tooltip=[alt.Tooltip("measure:N", title="Measure"), alt.Tooltip("seconds:Q", title="Seconds", format=".1f")],
    )
    lines = base.mark_line(color=GREY, opacity=0.5).encode(detail="name:N")
    return alt.layer(lines, points).properties(height=ROW_HEIGHT)
