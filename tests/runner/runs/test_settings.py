"""Every shared run setting reaches the stored spec from the command line, a TOML file, the API and the form."""

import json
import subprocess
import sys

import pytest
from fastapi.testclient import TestClient
from streamlit.testing.v1 import AppTest
from support.fake_server import run_fake_server
from support.helpers import provide_session
from support.runs import save_questions
from typer.testing import CliRunner

from thinkworth.runner import paths
from thinkworth.runner.api.app import add_routes, create_api
from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.auth.roles import Actor, use_actor
from thinkworth.runner.cli import run_monitor
from thinkworth.runner.cli.main import app
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.settings import OperatorSettings, SharedSettings
from thinkworth.runner.runs.settings_file import FileSettings
from thinkworth.runner.service.queue.submission import RunRequest
from thinkworth.runner.service.workspace import DATABASE_FILE, open_workspace
from thinkworth.runner.verdict.inputs import Criteria

# A value other than the default for each setting, by its API name. `servers`, `pool` and `policy` have their own tests.
VALUES = {
    "models": ["qwen3-4b"],
    "templates": ["chatml"],
    "thinking": ["on", "64"],
    "max_tokens": 512,
    "system": "Be brief.",
    "budget_message": "\nStop.\n",
    "verbatim": True,
    "response_schema": {"type": "object"},
    "prompts": ["step-by-step"],
    "name": "nightly",
    "questions": "standard",
    "limit": 5,
    "repeats": 2,
    "seed": 7,
    "solo": True,
    "fresh": True,
    "until_decided": True,
    "max_expected_loss": 0.01,
    "judge": "smollm3-3b",
    "users": 8,
    "user_pause_s": 2.5,
    "time_limit_s": 120,
    "baseline": "chatml, budget 64",
    "criteria": {"margin": 0.1, "longest_wait_s": 30, "accuracy_floor": 0.5, "cap_is_limit": True, "hourly_price": 2},
    "sampling": {"temperature": 1, "top_p": 0.5, "top_k": 3, "min_p": 0.1, "presence_penalty": 2, "repeat_penalty": 3},
}
FILE_KEYS = {"models": "model", "servers": "server", "templates": "template", "time_limit_s": "time_limit"}
FILE_KEYS |= {"prompts": "prompt"}
# The Results page sets the baseline and all criteria but the p95 limit. The form selects one stopping rule.
ABSENT_FROM_FORM = ("until_decided", "baseline", "criteria")


def open_test_workspace():
    return open_workspace(paths.get_home_directory() / DATABASE_FILE)


def convert_to_file_settings(values):
    settings = {FILE_KEYS.get(name, name): value for name, value in values.items()}
    if "time_limit" in settings:
        settings["time_limit"] = f"{settings['time_limit']}s"
    if "response_schema" in settings:
        paths.get_home_directory().mkdir(parents=True, exist_ok=True)
        (schema_path := paths.get_home_directory() / "schema.json").write_text(json.dumps(values["response_schema"]))
        settings["response_schema"] = str(schema_path)
    return settings.pop("sampling", {}) | settings


def invoke_run(*arguments):
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(run_monitor, "_wait_and_report", lambda *args: None)  # the run remains queued
        monkeypatch.setattr(run_monitor.gates, "check_gates", lambda *args: [])
        result = CliRunner().invoke(app, ["run", *arguments], catch_exceptions=False)
    assert result.exit_code == 0, result.output


def submit_options(values):
    settings, arguments = convert_to_file_settings(values), []
    for key, value in (settings.pop("criteria", {}) | settings).items():
        option = f"--{key.removesuffix('_s').replace('_', '-')}"
        arguments += [option] if value is True else [option, ",".join(value) if isinstance(value, list) else str(value)]
    invoke_run(*arguments)


def submit_toml(values):
    settings = convert_to_file_settings(values)
    settings |= {f"criteria.{name}": value for name, value in settings.pop("criteria", {}).items()}
    path = paths.get_home_directory() / "run.toml"
    path.write_text("\n".join(f"{key} = {json.dumps(value)}" for key, value in settings.items()))
    invoke_run(str(path))


def post_as_editor(body):
    async def call_as_editor(*args):
        with use_actor(Actor("mai", "Mai", "editor")):
            await api(*args)

    with open_test_workspace() as workspace:
        add_routes(api := create_api(), workspace)
        return TestClient(call_as_editor).post("/runs/start", json=body)


def submit_request(values):
    response = post_as_editor(values)
    assert response.is_success, response.text


def render_form():
    import streamlit as st

    from thinkworth.pages import new_run

    pages = {path: st.Page(lambda: None, title=path, url_path=path) for path in ("results", "questions")}
    st.session_state["pages"] = pages
    st.navigation(list(pages.values()))
    new_run.render_page()


def submit_form(values):
    fields = {name: value for name, value in values.items() if name not in ABSENT_FROM_FORM}
    fields |= fields.pop("sampling", {}) | {"models": fields.pop("servers", None) or fields["models"]}
    if "time_limit_s" in fields:
        fields["time_limit_s"] //= 60
        fields["max_loss_points"] = fields.pop("max_expected_loss") * 100
        fields["response_schema"] = json.dumps(fields["response_schema"])
    with open_test_workspace() as workspace:
        provide_session(workspace)
        page = AppTest.from_function(render_form, default_timeout=60).run()
        widgets = {getattr(element, "key", None): element for element in page.main}
        for name, value in fields.items():
            widgets[f"new_run_{name}"].set_value(value)
        page.button[0].click().run()
    assert not page.exception and not page.error


INTERFACES = [submit_options, submit_toml, submit_request, submit_form]


def load_stored_values():
    """Return the first run's spec merged with its first configuration, by the settings' API names."""
    with open_test_workspace() as workspace:
        spec = workspace.runs.get_spec(1)
        is_standard = spec.set_id == workspace.sets.find_set("standard").id
    first_configuration = spec.configurations[0]
    derived_values = {
        "models": [first_configuration.model],
        "servers": list(first_configuration.servers),
        "templates": [first_configuration.template.name],
        "prompts": [first_configuration.prompt or "default"],
        "response_schema": (response_format := first_configuration.response_format)
        and response_format["json_schema"]["schema"],
    }
    derived_values["thinking"] = [configuration.thinking for configuration in spec.configurations]
    return (
        first_configuration.model_dump()
        | spec.model_dump()
        | derived_values
        | {"questions": "standard" if is_standard else "other"}
    )


def test_sample_values_cover_every_shared_setting():
    assert {*VALUES, "servers", "pool", "policy"} == {*SharedSettings.model_fields, "sampling"}
    for model, values in ((RunRequest, VALUES), (Criteria, VALUES["criteria"]), (Sampling, VALUES["sampling"])):
        assert model is RunRequest or values.keys() == model.model_fields.keys()
        assert [name for name, value in values.items() if value == model.model_fields[name].default] == []


@pytest.mark.parametrize("submit", INTERFACES)
def test_every_setting_reaches_stored_spec(submit):
    save_allowlist(Allowlist(models=["smollm3-3b", "qwen3-4b"]))
    submit(VALUES)
    stored_values = load_stored_values()
    mismatched_names = tuple(name for name, value in VALUES.items() if stored_values[name] != value)
    assert mismatched_names == (ABSENT_FROM_FORM if submit is submit_form else ())


@pytest.mark.parametrize("submit", INTERFACES)
def test_server_pool_and_defaults_reach_stored_spec(submit):
    with run_fake_server() as first_server, run_fake_server() as second_server:
        save_allowlist(Allowlist(servers=(urls := [first_server.url, second_server.url])))
        submit({"servers": urls, "pool": True})
    stored_values, defaults = load_stored_values(), RunRequest().model_dump()
    assert stored_values["servers"] == urls  # without `pool`, each server has its own configurations
    resolved_names = {"models", "templates", "name", "questions"}
    resolved_names |= {"max_expected_loss"} if submit is submit_form else set()
    assert {name for name in VALUES if stored_values[name] != defaults[name]} == resolved_names


def test_form_preselects_linked_template(workspace):
    provide_session(workspace)
    page = AppTest.from_function(render_form, default_timeout=60)
    page.query_params["template"] = "chatml"
    assert page.run().multiselect(key="new_run_templates").value == ["model", "chatml"]


def test_form_starts_single_configuration_with_p95_limit_and_no_stopping_rule():
    submit_form({"models": ["smollm3-3b"], "thinking": ["off"], "longest_wait_s": 10})
    stored_values = load_stored_values()
    assert (stored_values["max_expected_loss"], stored_values["criteria"]["longest_wait_s"]) == (None, 10)


def test_form_adds_custom_prompt_and_defaults_to_safe_stop():
    submit_form({"models": ["smollm3-3b"], "prompt_layout_0": "Q: {{ question }}", "prompt_name_0": "terse"})
    stored_values = load_stored_values()
    assert stored_values["max_expected_loss"] == 0.0025
    prompts = [(entry["prompt"], entry["layout"]) for entry in stored_values["configurations"]]
    assert prompts == [("default", None)] * 2 + [("terse", "Q: {{ question }}")] * 2


def test_form_replays_logged_requests_and_warns_about_judge(workspace):
    request = {"messages": [{"role": "user", "content": "Hi"}]}
    save_questions(workspace, [Question(id="a", question="Hi", answers=(), type="preference", request=request)])
    provide_session(workspace)
    page = AppTest.from_function(render_form, default_timeout=60).run()
    page.text_area(key="new_run_system").set_value("Entered before the log was selected.")
    page.selectbox(key="new_run_questions").set_value("sums@1").run()
    assert "1 open-ended question. With no judge" in page.warning[0].value
    page.selectbox(key="new_run_judge").set_value("smollm3-3b").run()
    assert "also under test" in page.warning[0].value
    page.button(key="new_run_start").click().run()
    assert {(entry.verbatim, entry.system) for entry in workspace.runs.get_spec(1).configurations} == {(True, None)}


def test_api_rejects_operator_settings_and_unlisted_flags():
    operator_names = FileSettings.model_fields.keys() - SharedSettings.model_fields.keys() - {"flags"}
    assert operator_names >= OperatorSettings.model_fields.keys()
    body = dict.fromkeys([*operator_names, "llama_server"], 256)
    errors = post_as_editor({"models": ["smollm3-3b"]} | body).json()["detail"]
    assert {error["loc"][-1] for error in errors if error["type"] == "extra_forbidden"} == body.keys()
    assert post_as_editor({"models": ["smollm3-3b"], "flags": ["--threads 1"]}).status_code == 403


def test_help_does_not_import_pydantic():
    command = [sys.executable, "-X", "importtime", "-m", "thinkworth", "--help"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "typer" in imports and "pydantic" not in imports
