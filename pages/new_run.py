"""The New run page. The query parameters `questions`, `template` and `model` preselect values.

It uses no `st.form`, because defaults and warnings depend on the selected question set, models and judge.
"""

from functools import partial
from typing import Any

import streamlit as st

from thinkworth.pages.components.drafts import synchronize_drafts
from thinkworth.pages.run_form.inputs import DEFAULTS, format_target, render_input
from thinkworth.pages.run_form.policy_field import render_policy_field
from thinkworth.pages.run_form.prompt_fields import render_prompt_fields
from thinkworth.pages.run_form.question_fields import SetProfile, render_question_fields
from thinkworth.pages.session import can_edit, catch_user_errors, get_page, get_workspace, open_page
from thinkworth.pages.text import escape_markdown
from thinkworth.runner import formatting
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.runs.budgets import SWEEP_MODE
from thinkworth.runner.runs.grid import EFFORT_LEVELS
from thinkworth.runner.runs.response_schema import parse_schema
from thinkworth.runner.runs.settings import BUILT_IN_PROMPTS, OWN_TEMPLATE
from thinkworth.runner.service.queue.submission import RunOptions, RunRequest
from thinkworth.runner.validation import translate_validation_errors

MODES = ["off", "on", SWEEP_MODE, "64", "128", "256", "512", "1024", *EFFORT_LEVELS[1:4]]
# These bounds reject typos such as 70 for 0.70. `Sampling` has wider bounds, since it must accept every stored run.
_SAMPLING_BOUNDS = {
    "temperature": {"max_value": 5.0},
    "presence_penalty": {"min_value": -2.0, "max_value": 2.0},
    "repeat_penalty": {"max_value": 3.0},
}
_REPLAY_NOTICE = "Verbatim requests keep their logged prompts, response format and sampling."


def render_page() -> None:
    st.title("New run", anchor=False)
    if not can_edit():
        st.info("Viewers cannot start runs. Ask the owner to make you an editor.", icon=":material/lock:")
        return
    st.caption("Every model is asked every question under each template, prompt and thinking mode.")
    settings, profile = _render_main_fields(get_workspace().submission.get_options())
    # The buttons precede the expanders, so that they and their errors are visible without scrolling.
    action_area = st.container()
    settings |= _render_expanders(settings["prompts"], profile, _is_replay(settings, profile))
    with action_area:
        _render_actions(settings)
    if "drafts" in st.session_state:  # "Save and run" leaves the lab before its draft is removed from sessionStorage
        synchronize_drafts()


def _render_actions(settings: dict[str, Any]) -> None:
    with st.container(horizontal=True, vertical_alignment="center"):
        should_start = st.button("Start the run", "new_run_start", type="primary", icon=":material/play_arrow:")
        should_estimate = st.button("How long will it take?", "new_run_estimate", icon=":material/schedule:")
        st.page_link(get_page("questions"), label="Add your own questions", icon=":material/upload:")
    if (should_start or should_estimate) and settings["questions"]:
        with catch_user_errors():
            request = _build_request(settings)
            if should_start:
                open_page("results", run=get_workspace().submission.start_run(request))
            estimate = get_workspace().submission.estimate_run(request)
            st.info(escape_markdown(estimate.summary), icon=":material/schedule:")


def _is_replay(settings: dict[str, Any], profile: SetProfile) -> bool:
    return bool(settings["verbatim"] and profile.logged_count)


def _render_main_fields(options: RunOptions) -> tuple[dict[str, Any], SetProfile]:
    grid_column, question_column = st.columns(2)
    with question_column.card("Ask", border=True, height="stretch"):
        settings, profile = render_question_fields()
    with grid_column.card("Compare", border=True, height="stretch"):
        settings |= _render_grid_fields(options, _is_replay(settings, profile))
    judge_column, load_column = st.columns(2)
    with judge_column.card("Grade", border=True, height="stretch"):
        settings |= _render_judge_fields(options, profile, [*settings["models"], *settings["servers"]])
    with load_column.card("Load", border=True, height="stretch"):
        settings |= _render_load_fields(has_attached_server=bool(settings["servers"]))
    return settings, profile


def _render_expanders(built_in_prompts: list[str], profile: SetProfile, is_replay: bool) -> dict[str, Any]:
    with st.expander("System prompt, your own prompts and response schema"):
        if is_replay:
            st.caption(_REPLAY_NOTICE)
        settings = render_prompt_fields(profile.columns, disabled=is_replay)
    with st.expander("Sampling and timing"):
        settings |= _render_advanced_fields(is_replay)
    return settings | {"prompts": [*built_in_prompts, *settings["prompts"]]}


def _build_request(settings: dict[str, Any]) -> RunRequest:
    schema = parse_schema(settings["response_schema"], "The response schema") if settings["response_schema"] else None
    with translate_validation_errors("the run's settings"):
        request = RunRequest.model_validate(settings | {"response_schema": schema})
    if len(request.thinking) > 1 or get_workspace().submission.count_configurations(request) > 1:
        return request
    return request.model_copy(update={"until_decided": False, "max_expected_loss": None})


def _render_grid_fields(options: RunOptions, is_replay: bool) -> dict[str, Any]:
    allowed_targets, linked_template = [*options.models, *options.servers], st.query_params.get("template", "")
    targets = st.multiselect(
        "Models",
        allowed_targets,
        default=[name for name in allowed_targets if name == st.query_params.get("model", allowed_targets[0])],
        format_func=partial(format_target, options=options),
        help="Servers that are provably identical share the work. The operator can add more.",
        key="new_run_models",
        select_all=False,
    )
    settings: dict[str, Any] = {"servers": [target for target in targets if target in options.servers]}
    settings["models"] = [target for target in targets if target not in options.servers]
    settings |= render_input(
        st.multiselect,
        "templates",
        "Templates",
        "Upload, edit and save others on the Templates page. A running server keeps the one that it has.",
        options=options.templates,
        default=[name for name in options.templates if name in (*DEFAULTS.templates, linked_template)],
        format_func=lambda name: "the model's own" if name == OWN_TEMPLATE else name,
    )
    hint = _REPLAY_NOTICE if is_replay else "Write your own below. Each is compared with the first."
    prompts = list(BUILT_IN_PROMPTS)
    settings |= render_input(st.multiselect, "prompts", "Prompts", hint, options=prompts, disabled=is_replay)
    hint = (
        "Sweep runs off, on and up to five budgets that suit the model. Type any number for another budget. "
        "Effort levels are for families such as gpt-oss."
    )
    settings |= render_input(
        st.multiselect, "thinking", "Thinking", hint, options=MODES, format_func=_format_mode, accept_new_options=True
    )
    if options.flags:
        labels = {flags: flags or "none" for flags in ("", *options.flags)}
        settings |= render_input(st.multiselect, "flags", "Server flags", options=list(labels), format_func=labels.get)
    if len(options.servers) > 1:
        settings |= render_input(st.toggle, "pool", "Share the questions among servers that look alike")
    return settings | render_policy_field()


def _render_judge_fields(options: RunOptions, profile: SetProfile, targets: list[str]) -> dict[str, Any]:
    judge = st.selectbox(
        "Judge",
        [*options.models, *options.servers],
        index=None,
        format_func=partial(format_target, options=options),
        placeholder="None",
        help="A model that grades the answers that rules cannot. The operator can add more.",
        key="new_run_judge",
    )
    if judge is None and profile.open_ended_count:
        count_text = formatting.format_count(profile.open_ended_count, "open-ended question")
        st.warning(f"This set has {count_text}. With no judge, you grade those answers on the Review page.")
    elif judge in targets:
        st.warning("This judge is also under test, and models tend to favour their own replies. Prefer another.")
    return {"judge": judge}


def _render_load_fields(*, has_attached_server: bool) -> dict[str, Any]:
    with st.container(horizontal=True):
        hint = "The load test follows the answers, and replays the run's own questions."
        settings = render_input(st.number_input, "users", "Concurrent users", hint, placeholder="No load test")
        options: dict[str, Any] = {"step": 1.0, "value": 0.0, "format": "%g"}
        settings |= render_input(st.number_input, "user_pause_s", "Pause (seconds)", **options)
        hint = "The load test finds the most users within it. You can change it on the Results page."
        options = {"step": 5.0, "format": "%g", "placeholder": "Any"}
        settings["criteria"] = render_input(st.number_input, "longest_wait_s", "p95 limit (seconds)", hint, **options)
    if settings["users"] and has_attached_server:
        count_text = formatting.format_count(settings["users"], "concurrent request")
        st.warning(f"The running server gets up to {count_text}, which slows anyone else who uses it.")
    return settings


def _render_advanced_fields(is_replay: bool) -> dict[str, Any]:
    settings: dict[str, Any] = {"sampling": {}}
    with st.container(horizontal=True):
        for name in Sampling.model_fields:
            label, step = name.replace("_", " ").capitalize(), 1 if name == "top_k" else 0.05
            options: dict[str, Any] = {"placeholder": "As logged" if is_replay else "Model's own", "step": step}
            options |= _SAMPLING_BOUNDS.get(name, {})
            settings["sampling"] |= render_input(st.number_input, name, label, disabled=is_replay, **options)
    with st.container(horizontal=True):
        label, default = "What closes the thinking when a budget runs out", DEFAULTS.budget_message.strip()
        message = render_input(st.text_input, "budget_message", label, value=default)["budget_message"].strip()
        settings |= render_input(st.number_input, "seed", "Seed", width=180)
    solo_label = "Ask one at a time: slower, but every wait is measured instead of estimated"
    settings |= render_input(st.toggle, "solo", solo_label)
    settings |= render_input(st.toggle, "fresh", "Generate everything again, even what an earlier run has answered")
    return settings | {"budget_message": f"\n{message or default}\n"}


def _format_mode(mode: str) -> str:
    return f"budget {mode}" if mode.isdecimal() else f"effort {mode}" if mode in EFFORT_LEVELS else mode
