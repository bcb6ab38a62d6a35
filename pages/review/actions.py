"""Writes that several of the Review page's views share."""

import streamlit as st

from thinkworth.pages.session import get_workspace
from thinkworth.runner.service.review.corrections import AcceptedAnswerRequest


def rerun_with_notice(notice: str) -> None:
    st.session_state["review_notice"] = notice
    st.rerun()


def accept_answer(run_id: int, position: int, answer: str) -> None:
    request = AcceptedAnswerRequest(question=position, answer=answer)
    rerun_with_notice(f"Accepted. {get_workspace().review.accept_answer(run_id, request).summary}")
