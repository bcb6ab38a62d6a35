"""The Results page: a run's choice and plot on the first screen, and its reasons and details below."""

import streamlit as st

from thinkworth.pages.components import run_status
from thinkworth.pages.components.findings import render_findings
from thinkworth.pages.components.run_transfer import render_download_menu
from thinkworth.pages.results import choice_card, decision_forms, detail_tabs, live_view, plot_card, verdict_card
from thinkworth.pages.session import load_report, select_run
from thinkworth.runner.service.export.summary_markup import render_summary_styles

REFRESH_SECONDS = 20


def render_page() -> None:
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    with toolbar:
        run = select_run()
        run_status.render_badge(run)
        st.space("stretch")
    run_status.rerun_on_run_change(run)
    report = load_report(run.id)
    has_results = any(result.answered for result in report.configurations)
    with st.container():  # This container always renders, so later elements retain their indexes when the run ends
        run_status.render_status(run, refresh_seconds=REFRESH_SECONDS)
        if run.is_active:
            live_view.render_live_view(report, has_results=has_results)
    if not has_results:
        render_findings(report.configurations)
        return
    with toolbar:
        decision_forms.render_toolbar(report)
        render_download_menu(report)
    st.html(render_summary_styles())
    with st.grid(2, min_column_width=430):
        choice_card.render_choice(report)
        plot_card.render_plot(report)
    verdict_card.render_reasons(report)
    detail_tabs.render_details(report)
