"""A running run's steps, its streaming replies, and a preview of its first block."""

import html
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter

import streamlit as st

from thinkworth.pages.components.run_status import POLL_SECONDS
from thinkworth.pages.session import catch_user_errors, get_workspace
from thinkworth.pages.text import render_text
from thinkworth.runner.formatting import format_count
from thinkworth.runner.runs.protocol import MAX_EXCERPT_LENGTH, LiveReply, Step
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.runs.live_view import BlockBounds, OutcomeCounts
from thinkworth.runner.verdict.reporting.charts import PALETTE, get_shape

PREVIEW_POLL_SECONDS = 10  # drawing a chart takes CPU time from a server on the same machine
PREVIEW_HEIGHT = 300


def render_live_view(report: Report, *, has_results: bool) -> None:
    """Render the live view. Once the run has results, it is collapsed, and polls only while it is expanded."""
    container = st.container()
    if has_results:
        container = expander = st.expander("Steps and live replies", key="live_view", on_change="rerun")
        if not expander.open:
            return
    with container:
        _render_steps(report.run.id)
        if not has_results:
            _render_preview(report.run.id)
        _render_replies(report.run.id, [configuration.name for configuration in report.spec.configurations])


@st.fragment(run_every=POLL_SECONDS)
def _render_steps(run_id: int) -> None:
    with catch_user_errors():
        if (activity := get_workspace().runs.get_run(run_id).activity) and activity.steps:
            stages = ("".join(map(_format_step, steps)) for _, steps in groupby(activity.steps, attrgetter("stage")))
            st.html("".join(f'<div class="tw-stage">{stage}</div>' for stage in stages))


def _format_step(step: Step) -> str:
    bar = "" if step.done is None else f'<progress value="{step.done:.3f}" aria-label="Progress"></progress>'
    return (
        f'<div class="tw-step {step.status}"><b>{html.escape(step.name)}</b> '
        f"<span>{html.escape(step.summary)}</span>{bar}</div>"
    )


@st.fragment(run_every=POLL_SECONDS)
def _render_replies(run_id: int, names: Sequence[str]) -> None:
    """Render the streaming replies. `names` has the configurations' names by position."""
    with catch_user_errors():
        replies = get_workspace().runs.watch_replies(run_id)
        cards = [
            _format_reply(reply, names[reply.configuration]) for reply in replies if reply.configuration < len(names)
        ]
        if cards:
            st.html(f'<div class="tw-replies">{"".join(cards)}</div>')


def _format_reply(reply: LiveReply, name: str) -> str:
    status = f"{'Thinking' if reply.is_thinking else 'Answering'}, about {format_count(reply.token_count, 'token')}"
    text = ("…" if len(reply.text) == MAX_EXCERPT_LENGTH else "") + " ".join(reply.text.split())
    lines = {"strong": name, "question": reply.question_text, "quiet": status, "quoted": text}
    divs = (f'<div class="tw-text {style}" dir="auto">{html.escape(line)}</div>' for style, line in lines.items())
    return f'<div class="tw-reply">{"".join(divs)}</div>'


@st.fragment(run_every=PREVIEW_POLL_SECONDS)
def _render_preview(run_id: int) -> None:
    with catch_user_errors():
        bounds = get_workspace().runs.get_first_block_bounds(run_id)
        if not any(entry.overall.unknown < entry.overall.total for entry in bounds):
            st.caption("Results appear once the first questions have been answered.")
            return
        with st.card("Preview, with unfinished replies", border=True, height="content", key="preview"):
            with st.grid(2, min_column_width=430):
                st.vega_lite_chart(spec=_build_preview_spec(bounds), alt="Bounds on accuracy against tokens")
                rows = [
                    {category: _format_counts(counts) for category, counts in entry.categories.items()}
                    for entry in bounds
                ]
                st.dataframe(dict(zip((entry.name for entry in bounds), rows, strict=True)), alt="Outcomes by category")
            render_text(
                f"The first {format_count(bounds[0].overall.total, 'answer')} of each configuration. A bar spans "
                "its unknown replies being all wrong to all correct, and its tokens can only grow. "
                "These are counts, with no allowance for chance, and no verdict rests on them.",
                "quiet",
            )


def _format_counts(counts: OutcomeCounts) -> str:
    return ", ".join(f"{count:,} {outcome}" for outcome, count in vars(counts).items() if count)


def _build_preview_spec(bounds: Sequence[BlockBounds]) -> dict[str, object]:
    rows = [
        {
            "name": entry.name,
            "shape": get_shape(entry.thinking),
            "tokens": entry.min_tokens,
            "low": entry.overall.correct / entry.overall.total,
            "high": 1 - entry.overall.wrong / entry.overall.total,
            "result": _format_counts(entry.overall),
        }
        for entry in bounds
    ]
    legend = {"title": None, "orient": "top", "labelLimit": 300, "columns": 2, "symbolType": "stroke"}
    y_axis = {"title": "Correct", "scale": {"domain": [0, 1]}, "axis": {"format": ".0%", "tickCount": 4}}
    return {
        "height": PREVIEW_HEIGHT,
        "data": {"values": rows},
        "encoding": {
            "x": {"field": "tokens", "type": "quantitative", "title": "Tokens per reply, at least"},
            "y": {"field": "low", "type": "quantitative", **y_axis},
            "color": {"field": "name", "type": "nominal", "scale": {"range": PALETTE}, "legend": legend},
            "tooltip": [{"field": "name", "title": "Configuration"}, {"field": "result", "title": "Result"}],
        },
        "layer": [
            {"mark": {"type": "rule", "strokeWidth": 8, "opacity": 0.4}, "encoding": {"y2": {"field": "high"}}},
            {
                "mark": {"type": "point", "size": 150, "filled": True, "opacity": 1},
                "encoding": {"shape": {"field": "shape", "type": "nominal", "scale": None}},
            },
        ],
    }
