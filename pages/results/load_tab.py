"""The Results page's tab for latency under concurrent users."""

import streamlit as st

from thinkworth.pages.components.table import render_table
from thinkworth.pages.text import render_text
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.verdict.reporting import load_summary
from thinkworth.runner.verdict.reporting.load_chart import build_load_chart


def render_load(report: Report) -> None:
    if report.spec.users is None:
        st.caption("This run had no load test. Give a new run your number of users to measure their waits.")
        return
    if not (rows := load_summary.build_load_table(report)):
        st.caption("The load test has no result yet. It follows the answers, and Findings says if it must be repeated.")
        return
    if capacity := load_summary.format_capacity(report):
        render_text(capacity, "strong")
    elif report.spec.criteria.longest_wait_s is None:
        st.caption("Set a limit on the p95 wait to see how many users stay within it.")
    if chart := build_load_chart(report, report.spec.criteria.longest_wait_s):
        st.altair_chart(chart, alt="p95 wait against concurrent users, by configuration")
    render_table(rows)
    render_text(load_summary.format_load_caption(report, report.spec.user_pause_s), "quiet")
    with st.expander("Every level measured"):
        render_table(load_summary.build_level_table(report))
