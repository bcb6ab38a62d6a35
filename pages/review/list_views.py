"""The Review page's lists of disputed expected answers, overrides and accepted answers."""

from collections.abc import Sequence

import streamlit as st

from thinkworth.db.tables import AnswerId
from thinkworth.pages.components.change_history import render_history
from thinkworth.pages.components.judging import render_judge_summary
from thinkworth.pages.components.override import format_override, render_override_menu
from thinkworth.pages.components.pagination import paginate_items
from thinkworth.pages.components.transcript import render_outcome_badge, render_question_with_id
from thinkworth.pages.page_state import render_write_button
from thinkworth.pages.review.actions import accept_answer, rerun_with_notice
from thinkworth.pages.review.label_view import render_blind_reply
from thinkworth.pages.session import can_edit, get_workspace, load_question, load_report, render_link
from thinkworth.pages.text import render_text
from thinkworth.runner import formatting
from thinkworth.runner.errors import ConflictError
from thinkworth.runner.service.review.candidates import DisputedAnswer, blind_replies
from thinkworth.runner.service.review.corrections import AcceptedAnswerRequest, AcceptedAnswerSummary, OverrideRequest

CARDS_PER_PAGE = 8


def render_disputes(run_id: int, disputes: list[DisputedAnswer]) -> None:
    if not disputes:
        st.info(
            "No key is disputed. A question appears here when two or more configurations all give the same answer, "
            "and the key has another.",
            icon=":material/key:",
        )
        return
    caption = "Every configuration gave the same answer, and the key has another. Either may be the one that is wrong."
    for dispute in _paginate_with_caption(disputes, caption):
        question = load_question(run_id, dispute.position)
        question_column, answer_column = st.container(border=True).columns(2, gap="medium")
        with question_column:
            render_question_with_id(question)
        with answer_column:
            render_text("All of them said", "quiet")
            render_text(dispute.answer, "strong")
            with st.container(horizontal=True, vertical_alignment="center"):
                if can_edit():
                    key, call = f"disputed_{run_id}_{dispute.position}", (_resolve_dispute, run_id, dispute)
                    render_write_button("Accept this answer", "playlist_add_check", f"{key}_accept", *call, True)
                    render_write_button("They are wrong", "close", f"{key}_keep", *call, False)
                render_link("answers", "Read the replies", "forum", run=run_id, question=question.id)


def _resolve_dispute(run_id: int, dispute: DisputedAnswer, should_accept: bool) -> None:
    review = get_workspace().review
    if dispute not in review.list_disputed_answers(run_id):
        raise ConflictError("Nothing was saved: another user has since resolved that disputed answer.")
    if should_accept:
        accept_answer(run_id, dispute.position, dispute.answer)
    else:
        review.confirm_expected_answer(run_id, dispute.position)


def _undo_model_labels(run_id: int, rendered_ids: list[AnswerId]) -> None:
    """Undo the judge's labels in `rendered_ids`, except those that a user has since replaced."""
    overrides = get_workspace().review.get_overridden_answers(run_id)
    if not (answer_ids := [answer_id for answer_id in rendered_ids if overrides.get(answer_id)]):
        raise ConflictError("Nothing was undone: another user has since changed or undone those labels.")
    get_workspace().review.override_outcomes(run_id, OverrideRequest(answers=answer_ids, outcome=None))


def render_overrides(run_id: int, overrides: dict[AnswerId, bool]) -> None:
    labels = get_workspace().labels
    comparison_count = labels.count_judge_preferences(run_id)
    if comparison_count or any(overrides.values()):
        render_judge_summary(load_report(run_id).judging)
    if comparison_count and can_edit():
        label = f"Undo {formatting.format_count(comparison_count, 'comparison')} by a model"
        render_write_button(label, "undo", "undo_comparisons", labels.delete_judge_preferences, run_id)
    if not overrides:
        st.info("No answer has been marked. Marks are listed here, and can be undone.", icon=":material/rule:")
        return
    if model_answer_ids := [answer_id for answer_id, is_by_model in overrides.items() if is_by_model]:
        label = f"Undo {formatting.format_count(len(model_answer_ids), 'label')} by a model"
        if can_edit():
            render_write_button(label, "undo", "undo_model", _undo_model_labels, run_id, model_answer_ids)
    review = get_workspace().review
    for answer_id in _paginate_with_caption(list(overrides), "The latest first. Rescoring leaves these as they are."):
        answer = review.get_answer(run_id, answer_id)
        question_column, answer_column = st.container(border=True).columns([2, 3], gap="medium")
        with question_column:
            render_question_with_id(load_question(run_id, answer_id.question))
        with answer_column:
            render_blind_reply(blind_replies([answer])[0])
            with st.container(horizontal=True, vertical_alignment="center"):
                render_outcome_badge(answer)
                render_text(format_override(review.list_answer_overrides(answer)[0]), "quiet")
                render_override_menu(answer, "marked")


def render_accepted_answers(run_id: int, accepted_answers: list[AcceptedAnswerSummary]) -> None:
    render_history(get_workspace().change_log.list_changes(f"run:{run_id}"))
    if not accepted_answers:
        st.info(
            "No answer has been added to these questions' keys. Accept one from an unsure answer or a disputed key.",
            icon=":material/playlist_add_check:",
        )
        return
    caption = "Each counts as right for its question in every run, past and future."
    for entry in _paginate_with_caption(accepted_answers, caption):
        card = st.container(border=True)
        question_column, answer_column, action_column = card.columns([4, 4, 1.2], vertical_alignment="center")
        with question_column:
            render_text(entry.id, "quiet")
            render_text(entry.question, "scroll")
        with answer_column:
            render_text(f"{entry.created_at.astimezone():%Y-%m-%d %H:%M}, {entry.who}", "quiet")
            render_text(entry.answer, "strong")
        if can_edit():
            key = f"revoke_{run_id}_{entry.position}_{entry.answer}"
            with action_column.popover("Revoke", icon=":material/undo:", key=key):
                render_text("This answer will stop counting as right, and the question is rescored in every run.")
                call = _revoke_answer, run_id, AcceptedAnswerRequest(question=entry.position, answer=entry.answer)
                render_write_button("Revoke everywhere", "", f"{key}_confirm", *call, type="primary")


def _revoke_answer(run_id: int, request: AcceptedAnswerRequest) -> None:
    rerun_with_notice(f"Revoked. {get_workspace().review.revoke_answer(run_id, request).summary}")


def _paginate_with_caption[T](items: Sequence[T], caption: str) -> Sequence[T]:
    with st.container(horizontal=True, vertical_alignment="center"):
        st.caption(caption)
        return paginate_items(items, CARDS_PER_PAGE, "page", in_url=True)
