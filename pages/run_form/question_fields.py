"""The form's question set, its limits and its stopping rule."""

from typing import Any, NamedTuple

import streamlit as st

from thinkworth.pages.run_form.inputs import DEFAULTS, render_input
from thinkworth.pages.session import get_workspace
from thinkworth.runner import formatting
from thinkworth.runner.questions import suite
from thinkworth.runner.questions.question import JUDGED_TYPES

DEFAULT_MAX_LOSS_POINTS = 0.25
_STOPPING_RULES = {"safe": "When safe to act", "proven": "When proven", "never": "Ask everything"}


class SetProfile(NamedTuple):
    logged_count: int = 0
    open_ended_count: int = 0
    columns: tuple[str, ...] = ()  # the names in `Question.variables`


def render_question_fields() -> tuple[dict[str, Any], SetProfile]:
    set_name, profile = _render_set_selector()
    settings: dict[str, Any] = {"questions": set_name}
    if profile.logged_count:  # a separate key, so that selecting a log turns the setting on
        label = f"Send the {formatting.format_count(profile.logged_count, 'logged request')} verbatim"
        hint = "Only the model and the thinking switch change."
        settings |= render_input(st.toggle, "verbatim", label, hint, key="new_run_verbatim_log", value=True)
    else:
        settings |= render_input(st.toggle, "verbatim", "Send the questions verbatim, with no final-answer line")
    with st.container(horizontal=True):
        settings |= render_input(st.number_input, "limit", "Only the first", placeholder="All")
        settings |= render_input(st.number_input, "repeats", "Repeats")
        hint = "A verbatim request keeps its logged limit, if it has one." if profile.logged_count else ""
        settings |= render_input(st.number_input, "max_tokens", "Token cap", hint, step=256)
    with st.container(horizontal=True):
        settings |= render_input(st.text_input, "name", "Name", placeholder="Optional")
        settings |= render_input(st.number_input, "time_limit_s", "Time limit (minutes)", step=10, placeholder="None")
    if settings["time_limit_s"]:
        settings["time_limit_s"] *= 60
    return settings | _render_stopping_rule(), profile


def _render_set_selector() -> tuple[str | None, SetProfile]:
    versions = {f"{summary.name}@{summary.version}": summary for summary in get_workspace().sets.list_versions()}
    labels = {name: f"Built-in, {name}: {size} questions" for name, size in suite.SIZES.items()}
    for name, summary in versions.items():
        labels[name] = f"{summary.label}: {formatting.format_count(summary.size, 'question')}"
    # Omit the default, since Streamlit would silently revert to it if the selected set were deleted.
    if "new_run_questions" not in st.session_state:
        linked_set = st.query_params.get("questions") or DEFAULTS.questions
        st.session_state["new_run_questions"] = linked_set if linked_set in labels else None
    set_name = st.selectbox("Questions", list(labels), None, labels.__getitem__, key="new_run_questions")
    if set_name is None:
        st.warning("Choose the questions. The set that was selected may have been renamed or deleted.")
    version = versions.get(set_name or "")
    return set_name, _load_set_profile(version.id, version.digest) if version else SetProfile()


@st.cache_resource(max_entries=32, show_spinner=False)
def _load_set_profile(set_id: int, digest: str) -> SetProfile:
    questions = get_workspace().sets.load_questions(set_id, include_accepted=False)
    return SetProfile(
        logged_count=sum(bool(question.request) for question in questions),
        open_ended_count=sum(question.type in JUDGED_TYPES for question in questions),
        columns=tuple(dict.fromkeys(name for question in questions for name in question.variables)),
    )


def _render_stopping_rule() -> dict[str, Any]:
    with st.container(horizontal=True, vertical_alignment="bottom"):
        rule = st.segmented_control(
            "Stop",
            list(_STOPPING_RULES),
            default="safe",
            required=True,
            format_func=_STOPPING_RULES.__getitem__,
            help="Safe to act: more questions would barely improve the choice. That is not proof, which can take "
            "many times longer. A single configuration is asked everything.",
            key="new_run_stopping_rule",
        )
        points = st.number_input(
            "Expected loss (points)",
            min_value=0.01,
            max_value=5.0,
            value=DEFAULT_MAX_LOSS_POINTS,
            step=0.05,
            help="Stop once the choice forgoes less accuracy than this on average.",
            key="new_run_max_loss_points",
            disabled=rule != "safe",
            width=170,
        )
    return {"until_decided": rule == "proven", "max_expected_loss": round(points / 100, 6) if rule == "safe" else None}
