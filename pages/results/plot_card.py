"""The Results page's plot of accuracy against cost."""

from typing import Any

import streamlit as st

from thinkworth.pages.page_state import bind_to_url, get_visit_count
from thinkworth.pages.results.policy_plot import CURVE_CAPTION, add_curve_layers, list_curve_rows
from thinkworth.pages.session import open_page
from thinkworth.pages.text import render_text
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.verdict.reporting import cost_plot

COST_LABELS: dict[cost_plot.CostMetric, str] = {"median": "Median", "p95": "p95", "tokens": "Tokens"}
CHART_HEIGHT = 350
PLOT_SIZE, NARROW_PLOT_SIZE = (450, 275), (220, 275)  # style.css switches between the two


def render_plot(report: Report) -> None:
    cost = cost_plot.choose_cost_metric(report, report.spec.criteria)
    title = "Cost against accuracy" if cost else f"{report.score_label} by configuration"
    card, category = st.card(title, border=True, height="stretch"), None
    with card.header_extras:
        if len(report.categories) > 1:
            # The key is not "category", because Streamlit cannot forward a parameter that is bound to a widget.
            kwargs = bind_to_url("within", placeholder="All questions", label_visibility="collapsed")
            category = st.selectbox("Category", report.categories, None, width=150, **kwargs)
        if cost and len(metrics := cost_plot.list_cost_metrics(report)) > 1:
            kwargs = bind_to_url("cost", default=cost, format_func=COST_LABELS.get, label_visibility="collapsed")
            cost = st.segmented_control("Cost", metrics, required=True, **kwargs)
    with card:
        data = cost_plot.build_plot_data(report, report.spec.criteria, cost, category)
        if not data.rows:
            st.caption("There is nothing to plot for this selection yet.")
            return
        curve_rows = [] if category else list_curve_rows(report, cost)
        spec, is_numbered = _build_spec(data, curve_rows)
        key = f"plot_{get_visit_count()}_{report.run.id}_{category}_{cost}"
        event = st.vega_lite_chart(spec=spec, on_select="rerun", key=key, alt=f"{title}: one point per configuration")
        if cost:
            render_text(data.legend, "quiet" if is_numbered else "quiet point-legend")
        caption = f"{data.caption} {CURVE_CAPTION}" if curve_rows else data.caption
        render_text(f"{caption} Click a point to read its answers.", "quiet")
    if selected_points := event["selection"].get(cost_plot.SELECTION):
        open_page("answers", run=report.run.id, configuration=selected_points[0]["name"], category=category)


@st.cache_data(max_entries=64, show_spinner=False)
def _build_spec(data: cost_plot.PlotData, curve_rows: list[dict[str, Any]]) -> tuple[dict[str, Any], bool]:
    plot, is_numbered = cost_plot.build_plot(data, PLOT_SIZE, NARROW_PLOT_SIZE)
    if curve_rows:
        add_curve_layers(plot, curve_rows)
    spec = {"height": CHART_HEIGHT} | plot.to_dict(validate=False)  # validation is slow
    spec.pop("config", None)  # "config" contains only Altair's default size
    return spec, is_numbered
