"""The home page: the run list, or a welcome view if there are no runs."""

from collections.abc import Callable

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from thinkworth.pages.components import run_status
from thinkworth.pages.components.pagination import paginate_items
from thinkworth.pages.components.run_transfer import render_import_form
from thinkworth.pages.page_state import render_write_button
from thinkworth.pages.runs.choice import render_run_choice
from thinkworth.pages.runs.management import render_run_controls
from thinkworth.pages.session import can_edit, catch_user_errors, get_workspace, open_page, render_link
from thinkworth.pages.text import format_timestamp, render_text
from thinkworth.runner import formatting
from thinkworth.runner.errors import ConflictError
from thinkworth.runner.service.queue.submission import DEFAULT_COMPARISON
from thinkworth.runner.service.runs.lifecycle import RunSummary

RUNS_PER_PAGE = 12


def render_page() -> None:
    if run_id := st.session_state.pop("created_run_id", None):
        open_page("results", run=run_id)
    runs = get_workspace().runs.list_runs()
    if st.session_state.get("last_run") not in {run.id for run in runs}:  # other pages would open a deleted run
        st.session_state.pop("last_run", None)
    _rerun_on_change({run.id: run.status for run in runs}, {run.id: run.name for run in runs})
    if not runs:
        _render_welcome()
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.title("Runs", anchor=False)
        render_import_form()
        if st.button("New run", icon=":material/add:", type="primary", disabled=not can_edit()):
            open_page("new")
    queue = sorted((run for run in runs if run.is_active), key=lambda run: run.position or 0)
    ordered_runs = [*queue, *(run for run in runs if not run.is_active)]
    cards, page_runs = st.container(), paginate_items(ordered_runs, RUNS_PER_PAGE, "page", in_url=True)
    choice_containers = []
    with cards:
        for heading, is_active in (("Queue", True), ("Earlier", False)):
            if (section_runs := [run for run in page_runs if run.is_active == is_active]) and queue:
                st.subheader(heading, anchor=False)
            choice_containers += [(run, _render_run_card(run)) for run in section_runs]
    if not any(run.can_ask for run in runs):  # only the example and imported runs exist
        _render_default_comparison(runs[0].id)
    for run, container in choice_containers:  # the whole list is visible before any run is analyzed
        with container, catch_user_errors():
            render_run_choice(run)


@st.fragment(run_every=run_status.POLL_SECONDS)
def _rerun_on_change(rendered_statuses: dict[int, str], rendered_names: dict[int, str]) -> None:
    with catch_user_errors():
        runs = get_workspace().runs
        if runs.get_statuses() != rendered_statuses or runs.get_names() != rendered_names:
            st.rerun()


def _render_run_card(run: RunSummary) -> DeltaGenerator:
    """Render the card, and return the container for its choice."""
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="center"):
            with st.container(gap=None):
                render_text(f"Run {run.id}: {run.name}", "strong")
                fields = [format_timestamp(run.created_at), *filter(None, [run.started_by])]
                if not run.is_active:
                    fields.append(f"{run.answered:,} of {run.planned:,} answers")
                    fields += [formatting.format_duration(run.seconds)] if run.seconds else []
                render_text(" · ".join(fields), "quiet")
            run_status.render_badge(run)
            render_link("results", "Results", "insights", run=run.id)
            if can_edit():
                render_run_controls(run)
        choice_container = st.container(gap="xsmall")
        run_status.render_status(run)
    return choice_container


def _create_run(create_run: Callable[[], int], newest_rendered_id: int) -> None:
    """Call `create` and store the id for `render_page` to open, unless a run was added since the last render."""
    if (newest_id := max(get_workspace().runs.get_names(), default=0)) > newest_rendered_id:
        raise ConflictError(f"Run {newest_id} has just been added, so no run was created. Open that run first.")
    st.session_state["created_run_id"] = create_run()


def _render_welcome() -> None:
    with st.container(horizontal_alignment="center"), st.container(width=820):
        st.space("medium")
        st.title("Is thinking worth it on your model?", anchor=False)
        st.markdown(
            "Thinking can cost twenty times the wait for the same answer, and a wrong chat template can switch it "
            "off without any error. Thinkworth asks the same questions each way and tells you which to use."
        )
        _render_default_comparison(newest_run_id=0)
        with st.card("Or look at a finished one", icon=":material/insights:", border=True, height="content"):
            st.markdown(
                "The same model on 90 questions, with two thinking budgets as well, recorded on two CPU cores. "
                "It opens at once."
            )
            call = _create_run, get_workspace().submission.load_example, 0
            render_write_button("Load the example", "folder_open", "load_example", *call, disabled=not can_edit())
        with st.container(horizontal=True, vertical_alignment="center"):
            render_link("new", "Set up another run", "tune")
            render_link("questions", "Bring your own questions", "upload")
            render_link("templates", "Check a chat template", "data_object")
            render_import_form()


def _render_default_comparison(newest_run_id: int) -> None:
    with st.card("The default comparison", icon=":material/science:", border=True, height="content"):
        st.markdown(
            "- **SmolLM3-3B** at 4 bits, on this machine\n"
            "- Its **own template** and **chatml**, each with thinking **off** and **on**, "
            f"and up to {DEFAULT_COMPARISON.max_tokens:,} tokens per reply\n"
            "- **12 questions** on workplace documents: extraction, cross-paragraph and arithmetic. "
            "That is a first look; a firm verdict takes more, and one click adds them"
        )
        label, key = "Run the default comparison", "run_default_comparison"
        call = _create_run, lambda: get_workspace().submission.start_run(DEFAULT_COMPARISON), newest_run_id
        render_write_button(label, "play_arrow", key, *call, type="primary", disabled=not can_edit())
        st.caption(
            "The first run downloads the model (2 to 6 GB) and installs llama-server, and shows its progress. "
            "On two CPU cores, expect a first plot in about ten minutes, and allow 40 minutes in all. "
            "You can close this tab meanwhile."
        )
