"""The Review page: label ungraded answers and a sample of a judge's grades, and correct expected answers."""

import streamlit as st

from thinkworth.pages.components.run_status import rerun_on_run_change
from thinkworth.pages.page_state import render_write_button, rerun_on_write_error
from thinkworth.pages.review import judge_controls, label_view, list_views
from thinkworth.pages.review.actions import rerun_with_notice
from thinkworth.pages.session import can_edit, catch_user_errors, get_workspace, select_run
from thinkworth.pages.text import escape_markdown

VIEWS = {
    "Sample": "Check the judge",
    "Unsure": "Unsure answers",
    "Keys": "Disputed keys",
    "Marked": "Marked",
    "Accepted": "Accepted answers",
}


def render_page() -> None:
    review, labels = get_workspace().review, get_workspace().labels
    toolbar = st.container(horizontal=True, vertical_alignment="center")
    with toolbar:
        run = select_run()
        st.space("stretch")
    rerun_on_run_change(run)
    run_id = run.id
    unsure_count = labels.get_label_progress(run_id, "queue").pending_answers
    disputes, acceptances = review.list_disputed_answers(run_id), review.list_accepted_answers(run_id)
    if can_edit():
        with toolbar:
            judge_controls.render_judge_menu(run_id, unsure_count=unsure_count)
            description = "By today's rules and keys. Marks stay."
            render_write_button("Rescore", "refresh", "rescore", _rescore_run, run_id, help=description)
    if notice := st.session_state.pop("review_notice", None):
        st.toast(escape_markdown(notice), icon=":material/check_circle:", duration="long")

    if (view := st.query_params.get("view")) not in VIEWS:
        view = "Sample" if not unsure_count and labels.get_label_progress(run_id, "sample").sample_size else "Unsure"
    with st.container():
        judge = get_workspace().judge_jobs.get_judge_progress(run_id)
        if view != "Sample" or (judge and judge.status != "finished"):  # the totals of its grades could sway a reviewer
            judge_controls.render_judge_status(run_id)
    list_counts = {"Keys": len(disputes), "Accepted": len(acceptances)}
    if view in ("Sample", "Unsure"):
        goal = label_view.load_sample_goal(run_id) if view == "Sample" else None
        _render_labelling(run_id, list_counts, goal, can_edit())
        return
    _render_view_buttons(run_id, view, list_counts)
    match view:
        case "Keys":
            list_views.render_disputes(run_id, disputes)
        case "Marked":
            list_views.render_overrides(run_id, review.get_overridden_answers(run_id))
        case "Accepted":
            list_views.render_accepted_answers(run_id, acceptances)


@st.fragment
def _render_labelling(
    run_id: int, list_counts: dict[str, int], goal: label_view.SampleGoal | None, was_editor: bool
) -> None:
    """Render the sample if there is a `goal`, and otherwise the queue. A label reruns only this fragment."""
    rerun_on_write_error()
    with catch_user_errors():
        if was_editor != can_edit():
            st.rerun()
        _render_view_buttons(run_id, "Sample" if goal else "Unsure", list_counts)
        if goal:
            label_view.render_sample(run_id, get_workspace().labels.get_label_progress(run_id, "sample"), goal)
        else:
            label_view.render_queue(run_id, get_workspace().labels.get_label_progress(run_id, "queue"))


def _rescore_run(run_id: int) -> None:
    with st.spinner("Rescoring"):
        rerun_with_notice(get_workspace().review.rescore_run(run_id).summary)


def _render_view_buttons(run_id: int, current_view: str, list_counts: dict[str, int]) -> None:
    """Render a button for each view. A bound widget would write the item counts to the URL."""
    labels = get_workspace().labels
    unsure_count = labels.get_label_progress(run_id, "queue").pending_answers
    counts = list_counts | {"Unsure": unsure_count, "Marked": labels.count_overrides(run_id)}
    has_sample = current_view == "Sample" or labels.get_label_progress(run_id, "sample").sample_size
    with st.container(horizontal=True, gap="xsmall", width="content"):
        for view, name in VIEWS.items():
            if view != "Sample" or has_sample:
                text, is_current = f"{name} ({counts[view]:,})" if view in counts else name, view == current_view
                st.button(
                    text,
                    f"view_{view}",
                    on_click=_open_view,
                    args=[view],
                    type="primary" if is_current else "secondary",
                )


def _open_view(view: str) -> None:
    st.query_params.from_dict({"run": st.query_params["run"], "view": view})
    st.rerun()  # the button may be in a fragment
