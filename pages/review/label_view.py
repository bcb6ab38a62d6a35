"""Blind labelling by mouse or keyboard, for both the sample of a judge's grades and the queue of ungraded answers.

app.js briefly locks the buttons whose keys start with `label_` whenever they change, so that a double press cannot
label the next item.
"""

from dataclasses import dataclass

import streamlit as st

from thinkworth.pages.components.transcript import render_label_badge, render_question_with_id, render_reply_text
from thinkworth.pages.page_state import render_write_button, run_write
from thinkworth.pages.review.actions import accept_answer
from thinkworth.pages.session import can_edit, get_workspace, load_question, load_report, render_link
from thinkworth.pages.text import render_text
from thinkworth.runner.formatting import format_count
from thinkworth.runner.questions.question import JUDGED_TYPES
from thinkworth.runner.service.review.candidates import BlindedReply, format_expected_answer
from thinkworth.runner.service.review.corrections import MAX_ANSWER_LENGTH
from thinkworth.runner.service.review.label_tasks import LabelTask, TaskReply
from thinkworth.runner.service.review.labels import Label, LabelProgress, LabelRequest
from thinkworth.runner.service.review.sample import LabelSource
from thinkworth.runner.verdict.statistics.label_sample import MIN_LABELS

MAX_REPLIES = 4  # limit per render; further replies appear once the rendered ones are labelled
MAX_EXTRACTED_CHARS = 100  # a longer extracted answer only duplicates the reply
REFRESH_INTERVAL = 10  # labels between analyses while no further label is needed
LABEL_BUTTONS: dict[Label, tuple[str, str, str]] = {  # text, icon and shortcut
    "correct": ("Right", "check", "Y"),
    "wrong": ("Wrong", "close", "N"),
    "A": ("A is better", "", "A"),
    "tie": ("Tie", "", "T"),
    "B": ("B is better", "", "B"),
}


@dataclass(frozen=True)
class SampleGoal:
    """The result of the latest analysis, which is too slow to repeat for every label."""

    label_count: int  # the sample size that should settle the verdict; 0 if more labels would not help
    refresh_at: int  # the sample size at which to analyse again
    summary: str


def load_sample_goal(run_id: int) -> SampleGoal:
    progress = get_workspace().labels.get_label_progress(run_id, "sample")
    counted, judging = progress.counted or 0, load_report(run_id).judging
    extra_label_count, summary = (judging.more_labels, judging.summary) if judging else (None, "")
    label_count = min(
        max(MIN_LABELS, counted + extra_label_count if extra_label_count else 0), progress.sample_size or 0
    )
    # The estimate from a few labels is rough, so a distant goal is revised on the way.
    refresh_at = min(label_count, max(MIN_LABELS, 2 * counted)) if label_count > counted else counted + REFRESH_INTERVAL
    return SampleGoal(label_count, refresh_at, summary)


def render_sample(run_id: int, progress: LabelProgress, goal: SampleGoal) -> None:
    counted, sample_size = progress.counted or 0, progress.sample_size or 0
    if counted >= goal.refresh_at:
        st.rerun()
    if (task := get_workspace().labels.serve_task(run_id, "sample")) is None and not sample_size:
        st.info("There is no sample to label: no judge has graded replies that differ.", icon=":material/info:")
        return
    if not progress.pending_questions or task is None:
        _render_completion(run_id, "sample", f"All of the sample is labelled: {format_count(sample_size, 'question')}.")
        if task is None:
            render_text(goal.summary, "prose")  # only now: the judge's agreement and bias could sway a reviewer
        else:
            st.caption("The remaining questions have identical replies. Only an accuracy floor or Compare uses them.")
            _render_task(run_id, "sample", task)
        return
    with st.container(horizontal=True, vertical_alignment="center"):
        st.progress(min(counted / max(goal.label_count, 1), 1.0), _describe_sample(progress, goal), width=640)
        st.space("stretch")
        render_link("results", "See the verdict", "insights", run=run_id)
        _render_undo_button(run_id, "sample")
    _render_task(run_id, "sample", task)


def _describe_sample(progress: LabelProgress, goal: SampleGoal) -> str:
    counted, sample_size = progress.counted or 0, progress.sample_size or 0
    sentences = [f"{counted:,} of {format_count(sample_size, 'question')} labelled."]
    if (uncounted_count := sample_size - progress.pending_questions - counted) > 0:
        sentences.append(f"{uncounted_count:,} more will count once the earlier ones are labelled.")
    if counted < (required_count := min(MIN_LABELS, sample_size)):
        sentences.append(
            f"The verdict is provisional until it has {format_count(required_count - counted, 'more label')}."
        )
    elif counted < goal.label_count:
        sentences.append(f"About {format_count(goal.label_count - counted, 'more label')} would help.")
    else:
        sentences.append("More labels are unlikely to change the verdict.")
    return " ".join(sentences)


def render_queue(run_id: int, progress: LabelProgress) -> None:
    workspace = get_workspace()
    linked_position = workspace.results.find_position(run_id, st.query_params.get("question", ""))
    if (task := workspace.labels.serve_task(run_id, "queue", linked_position)) is None:
        _render_completion(run_id, "queue", "Nothing is left to review. Any score can be changed on its answer.")
        return
    if st.query_params.get("question") != task.question.id:
        st.query_params["question"] = task.question.id
    positions = workspace.labels.list_queued_positions(run_id)
    if task.position not in positions:  # another user labelled it between the two calls
        st.rerun()
    index = positions.index(task.position)
    with st.container(horizontal=True, vertical_alignment="center"):
        total_label = f"{len(positions):,}, with {format_count(progress.pending_answers, 'unsure answer')} in all"
        st.caption(f"Question {index + 1:,} of {total_label}.")
        for step, text, icon in ((-1, "Previous", "chevron_left"), (1, "Skip", "chevron_right")):
            call = _open_question, run_id, positions[(index + step) % len(positions)]
            render_write_button(text, icon, text, *call, type="tertiary", disabled=len(positions) < 2)
        _render_undo_button(run_id, "queue")
    _render_task(run_id, "queue", task)


def _open_question(run_id: int, position: int) -> None:
    st.query_params["question"] = load_question(run_id, position).id


def _render_completion(run_id: int, source: LabelSource, message: str) -> None:
    st.success(message, icon=":material/task_alt:")
    with st.container(horizontal=True, vertical_alignment="center"):
        render_link("results", "See the verdict", "insights", run=run_id)
        _render_undo_button(run_id, source)


def _render_undo_button(run_id: int, source: LabelSource) -> None:
    if can_edit():
        is_disabled = not get_workspace().labels.can_undo(run_id, source)
        call = _undo_label, run_id, source
        render_write_button("Undo", "undo", f"undo_{run_id}_{source}", *call, shortcut="U", disabled=is_disabled)


def _undo_label(run_id: int, source: LabelSource) -> None:
    position = get_workspace().labels.undo_label(run_id, source)
    if source == "queue":
        _open_question(run_id, position)


def _render_task(run_id: int, source: LabelSource, task: LabelTask) -> None:
    question_column, reply_column = st.columns([1, 2])
    with question_column.container(border=True, key=f"task_question_{task.position}"):
        render_question_with_id(task.question)
    with reply_column:
        (_render_pair if task.kind == "pair" else _render_replies)(run_id, source, task)
        hidden_items = "thinking, costs and the judge's grades" if source == "sample" else "thinking and costs"
        st.caption(f"Configurations, {hidden_items} are hidden.{'' if can_edit() else ' Only an editor can label.'}")


def _render_pair(run_id: int, source: LabelSource, task: LabelTask) -> None:
    for letter, column, reply in zip("AB", st.columns(2, border=True), task.replies, strict=True):
        with column:
            render_text(f"Reply {letter}", "strong")
            render_blind_reply(reply)
    if can_edit():
        with st.container(horizontal=True, horizontal_alignment="center", vertical_alignment="center"):
            for label in ("A", "tie", "B"):
                _render_label_button(run_id, source, task, task.replies, label, has_shortcut=True)
            if task.pair_count > 1:
                st.caption(f"{task.pair_count:,} pairs are left for this question.", width="content")


def _render_replies(run_id: int, source: LabelSource, task: LabelTask) -> None:
    """Render the replies side by side. Labelled ones stay in place, and the first unlabelled one has the shortcuts."""
    current_index = next((index for index, reply in enumerate(task.replies) if reply.pending_count), 0)
    start = current_index - current_index % MAX_REPLIES
    replies = task.replies[start : start + MAX_REPLIES]
    grid = st.grid(2 if len(replies) > 1 else 1, min_column_width=255)
    for index, reply in enumerate(replies, start):
        with grid.container(border=True):
            render_blind_reply(reply)
            if reply.label:
                render_label_badge(reply.label)
            elif can_edit():
                _render_reply_buttons(run_id, source, task, reply, has_shortcut=index == current_index)


def render_blind_reply(reply: TaskReply | BlindedReply) -> None:
    if reply.extracted and reply.extracted != reply.text and len(reply.extracted) <= MAX_EXTRACTED_CHARS:
        render_text(f"Read as: {reply.extracted}", "strong")
    render_reply_text(reply.text, reply.tool_calls)
    if reply.why:
        render_text(reply.why, "quiet")


def _render_reply_buttons(
    run_id: int, source: LabelSource, task: LabelTask, reply: TaskReply, *, has_shortcut: bool
) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        for label in ("correct", "wrong"):
            _render_label_button(run_id, source, task, [reply], label, has_shortcut=has_shortcut)
        if source == "queue" and task.question.type not in JUDGED_TYPES:
            _render_accept_menu(run_id, task, reply)
        if reply.pending_count > 1:
            st.caption(f"Settles {format_count(reply.pending_count, 'identical answer')}")


def _render_label_button(
    run_id: int, source: LabelSource, task: LabelTask, replies: list[TaskReply], label: Label, *, has_shortcut: bool
) -> None:
    request = LabelRequest(question=task.position, replies=[reply.id for reply in replies], label=label)
    text, icon, shortcut = LABEL_BUTTONS[label]
    # The key identifies the replies, so a press on a stale button cannot apply to other replies.
    key = f"label_{run_id}_{source}_{'_'.join(request.replies)}_{label}"
    call = get_workspace().labels.save_label, run_id, source, request
    render_write_button(text, icon, key, *call, shortcut=shortcut if has_shortcut else None)


def _render_accept_menu(run_id: int, task: LabelTask, reply: TaskReply) -> None:
    key = f"reply_{run_id}_{reply.id}"
    popover = st.popover("Accept as an answer", icon=":material/playlist_add_check:", key=f"{key}_popover")
    with popover, st.form(f"{key}_form", border=False):
        suggestion = format_expected_answer(task.question, reply.extracted or "")
        st.text_input("Add to the key", suggestion, max_chars=MAX_ANSWER_LENGTH, key=f"{key}_answer")
        st.caption("Give just the answer. This question is then rescored in every run.")
        args = [lambda: accept_answer(run_id, task.position, st.session_state[f"{key}_answer"])]
        st.form_submit_button("Accept everywhere", type="primary", key=f"{key}_accept", on_click=run_write, args=args)
