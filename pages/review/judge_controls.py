"""Controls that start, monitor and stop the judge model."""

import streamlit as st

from thinkworth.pages.components.run_status import POLL_SECONDS
from thinkworth.pages.page_state import render_write_button, rerun_on_write_error
from thinkworth.pages.session import can_edit, get_workspace
from thinkworth.pages.text import escape_markdown
from thinkworth.runner import formatting
from thinkworth.runner.auth.allowlist import load_allowlist
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.service.review.judge_jobs import JudgeRequest


def render_judge_menu(run_id: int, unsure_count: int) -> None:
    progress = get_workspace().judge_jobs.get_judge_progress(run_id)
    is_running = progress is not None and progress.status == "running"
    is_disabled = is_running or not unsure_count
    with st.popover("Ask a model", icon=":material/smart_toy:", disabled=is_disabled, key=f"judge_{is_running}"):
        allowlist = load_allowlist()
        judge = st.selectbox(
            "Judge",
            [*allowlist.models, *allowlist.servers],
            format_func=lambda name: f"the server at {name}" if name in allowlist.servers else get_short_name(name),
            help="The operator can add more models and servers.",
            key="judge",
        )
        st.caption(
            "It takes its turn in the queue. Its grades carry its name, and can be changed or undone. "
            "The verdict stays provisional until you have checked a sample of them."
        )
        label = f"Judge {formatting.format_count(unsure_count, 'answer')}"
        call = _start_judging, run_id, allowlist.servers
        render_write_button(label, "", "start_judging", *call, type="primary", disabled=judge is None)


def _start_judging(run_id: int, server_urls: list[str]) -> None:
    judge = st.session_state["judge"]
    request = JudgeRequest(server=judge) if judge in server_urls else JudgeRequest(model=judge)
    get_workspace().judge_jobs.start_judge(run_id, request)


def render_judge_status(run_id: int) -> None:
    if (progress := get_workspace().judge_jobs.get_judge_progress(run_id)) is None:
        return
    if progress.status == "running":
        _render_progress(run_id)
    else:
        render_notice = st.error if progress.status == "failed" else st.info
        render_notice(escape_markdown(progress.summary), icon=":material/smart_toy:")


@st.fragment(run_every=POLL_SECONDS)
def _render_progress(run_id: int) -> None:
    rerun_on_write_error()
    progress = get_workspace().judge_jobs.get_judge_progress(run_id)
    if progress is None or progress.status != "running":
        st.rerun()
    with st.container(horizontal=True, vertical_alignment="center"):
        step, detail = progress.step, progress.detail
        text = f"{step}: {detail}. {progress.summary}" if detail else f"{progress.judge}: {step}…"
        st.progress(min(progress.done or 0.0, 1.0), text=escape_markdown(text))
        if can_edit():
            render_write_button("Stop", "stop", "stop_judging", get_workspace().judge_jobs.stop_judge, run_id)
