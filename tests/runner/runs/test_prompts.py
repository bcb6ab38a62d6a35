"""Prompt variants, layouts, system prompt files and response schemas."""

import json

import pytest
from support.fake_server import run_fake_server
from support.runs import finish_run, save_questions, submit_grids

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.questions.prompt import ANSWER_INSTRUCTIONS
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.grid import Grid, build_configurations
from thinkworth.runner.runs.grid_loader import build_grids
from thinkworth.runner.runs.layouts import render_user_turns
from thinkworth.runner.runs.prompt_checks import check_prompts
from thinkworth.runner.runs.settings import BUILT_IN_PROMPTS, PromptVariant
from thinkworth.runner.runs.settings_file import read_settings
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.results.config_diff import diff_configurations, match_configurations
from thinkworth.runner.worker.preflight.checks import _get_server_key

pytestmark = pytest.mark.usefixtures("shared_sandboxes")

SCHEMA = {
    "type": "object",
    "properties": {"total": {"$ref": "#/$defs/amount"}},
    "$defs": {"amount": {"type": "number"}},
}
QUESTION = Question(
    id="q1",
    context="The manual.",
    question="What is {{ 2 + 2 }}?",
    answers=("B",),
    type="choice",
    choices=("3", "4"),
    system="You work for Acme.",
    variables={"plan": "gold", "Customer name": "Mai"},
)
REQUEST = {"messages": [{"role": "user", "content": "Hi"}]}


def check_grid(questions=(QUESTION,), **settings):
    configurations = build_configurations([Grid(models=["smollm3-3b"], **settings)])
    check_prompts(RunSpec(name="a", configurations=configurations, set_id=1), questions)


def test_layout_renders_variables_as_data():
    layout = (
        "{{ id }} {{ category }} {{ plan }} {{ variables.get('Customer name') }}\n{{ context }} {{ question }}\n"
        "{{ choices }}\n{{ choices | join('/') }}\n{{ answer_instruction }}"
    )
    questions = [QUESTION, Question(id="q2", question="Why?", answers=(), type="preference")]
    assert list(render_user_turns(questions, Configuration(name="a", layout=layout))) == [
        f"q1 general gold Mai\nThe manual. What is {{{{ 2 + 2 }}}}?\nA. 3\nB. 4\n3/4\n{ANSWER_INSTRUCTIONS['en']}",
        "q2 general  None\n Why?",
    ]


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        (
            "{{ question }}{% if id == 'z' %}{{ answers }}{% endif %}",
            r"uses 'answers'.*plan, variables\['Customer name'\]",
        ),
        ("{{ question }} {{ variables.region }}", "fails on question 'q1'.*region"),
        ("{{ question", "is not valid Jinja"),
        ("{{ context }}", "omits the question"),
        ("Answer this: {question}", r"Write \{\{ question \}\}"),
        ("{{ question.__class__ }}", "was rejected: it accesses"),
        ("{{ question * 100000 }}", "was rejected: its output exceeds"),
    ],
)
def test_invalid_layout_is_rejected(layout, message):
    with pytest.raises(UserError, match=f"The prompt 'ours'.*{message}"):
        check_grid(prompts=[PromptVariant(name="ours", layout=layout)])


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"type": "text"}, r"is invalid at \$.type"),
        ({"items": {"$ref": "http://127.0.0.1:1/schema.json"}}, "remote"),
        ({"items": {"$ref": "#/$defs/missing"}}, "nothing at"),
        ({"total": 5}, "not an example reply"),
        (json.loads('{"items":' * 70 + "{}" + "}" * 70), "levels of nesting"),
    ],
)
def test_invalid_schema_is_rejected(schema, message):
    with pytest.raises(UserError, match=message):
        check_grid(response_schema=schema)


@pytest.mark.parametrize(
    "settings",
    [
        {"system": "Be brief."},
        {"sampling": Sampling(temperature=0)},
        {"prompts": [BUILT_IN_PROMPTS["step-by-step"]]},
        {"response_schema": {"name": "order", "schema": SCHEMA}},
    ],
)
def test_verbatim_rejects_overrides_only_for_logged_requests(settings):
    check_grid(verbatim=True, **settings)
    with pytest.raises(UserError, match="sends each logged request unchanged"):
        check_grid([QUESTION.model_copy(update={"request": REQUEST})], verbatim=True, **settings)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"api_base": "http://127.0.0.1:1"}, "'api_base' has a credential or a connection setting"),
        ({"extra_body": {"api_key": "a"}}, "'extra_body' has"),
        ({"chat_template_kwargs": {"chat_template": "{{ 1 }}"}}, "sets chat_template"),
        ({"messages": [{"role": "user", "content": [{"text": "", "image_url": "http://127.0.0.1:1"}]}]}, "only text"),
        ({"messages": "Hi"}, "must be a list"),
    ],
)
def test_verbatim_rejects_request_that_bypassed_the_importer(fields, message):
    check_grid(questions := [QUESTION.model_copy(update={"request": REQUEST | fields})])
    with pytest.raises(UserError, match=f"'q1' cannot be sent verbatim.*{message}"):
        check_grid(questions, verbatim=True)


def test_toml_paths_are_relative_to_file(tmp_path):
    files = {"system.txt": "\ufeffBe kind.\r\nAlways.\r\n", "qa.jinja": "Q: {{ question }}", "terse.txt": "Be brief."}
    files["schema.json"] = json.dumps(SCHEMA)
    files["run.toml"] = """
        system_file = "system.txt"
        response_schema = "schema.json"
        judge = "localhost:8081/v1"
        thinking = "off"
        prompt = ["default", "qa.jinja", {name = "terse", system_file = "terse.txt"}]
        [[configuration]]
        [[configuration]]
        name = "plain"
        prompt = "default"
        system = "Inline."
    """
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    settings = read_settings(tmp_path / "run.toml", {})
    configurations = build_configurations(build_grids(settings))
    assert [(entry.name, entry.system, entry.layout, entry.variant) for entry in configurations] == [
        ("own template, default prompt, thinking off", "Be kind.\nAlways.", None, 0),
        ("own template, qa prompt, thinking off", "Be kind.\nAlways.", "Q: {{ question }}", 0),
        ("own template, terse prompt, thinking off", "Be brief.", None, 0),
        ("plain", "Inline.", None, 1),
    ]
    assert all(entry.response_format["json_schema"]["schema"] == SCHEMA for entry in configurations)
    assert len(set(map(_get_server_key, configurations))) == 1
    assert settings.judge_server == "http://localhost:8081"
    assert match_configurations(configurations[:3], configurations[2::-1]) == [(2, 0), (1, 1), (0, 2)]


def test_prompt_variants_are_sent_fingerprinted_and_reported(workspace, fast_worker, stable_timing):
    prompts = [*BUILT_IN_PROMPTS.values(), PromptVariant(name="qa", layout="{{ plan }}: {{ context }} {{ question }}")]
    with run_fake_server() as server:
        grid = Grid(servers=[Server(server.url)], thinking=["off"], prompts=prompts, response_schema=SCHEMA)
        finish_run(workspace, run_id := submit_grids(workspace, [grid], save_questions(workspace, [QUESTION])))
    default_turn = "The manual.\n\nWhat is {{ 2 + 2 }}?\n\nA. 3\nB. 4"
    assert {body["messages"][1]["content"] for body in server.question_requests} == {
        default_turn,
        f"{default_turn}\n\n{prompts[1].layout}",
        "gold: The manual. What is {{ 2 + 2 }}?",
    }
    assert all(body["response_format"]["json_schema"]["schema"] == SCHEMA for body in server.question_requests)

    configurations, metadata = workspace.runs.get_spec(run_id).configurations, workspace.runs.get_metadata(run_id)
    assert [[finding.code for finding in entry.findings] for entry in metadata.values()] == [[], [], ["layout-omits"]]
    assert len({entry.fingerprint for entry in metadata.values()}) == 3
    differences = diff_configurations((configurations[0], metadata[0]), (configurations[2], metadata[2]))
    assert [difference.setting for difference in differences] == ["Prompt", "Prompt layout"]
    measured_body = server.question_requests[0]
    assert metadata[2].example_request == {
        name: measured_body[name] for name in measured_body.keys() - {"seed", "stream", "stream_options"}
    } | {
        "messages": [
            {"role": "system", "content": "You work for Acme."},
            {"role": "user", "content": "YOUR PLAN: YOUR PASSAGE YOUR QUESTION"},
        ]
    }
