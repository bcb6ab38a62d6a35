"""Fitting a policy on a stored run, and using it from the command line, a page, a client and another run."""

import asyncio
import json
import re
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.analysis_inputs import FAULT, build_grid, build_input, build_judged_input, build_named_configurations
from support.fake_server import is_thinking, make_reply, run_fake_server
from support.helpers import provide_session
from support.pages import find_button, run_page
from support.policies import LOOKUPS, SUMS, fit_example, make_reply_rows, make_request, make_texts
from support.runs import finish_run, save_questions, submit_grids
from typer.testing import CliRunner

from thinkworth.runner.cli.main import app
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.policy.features import hash_text
from thinkworth.runner.policy.models import PRIVACY_NOTICE
from thinkworth.runner.policy.router import Policy
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.policies.fit_input import build_fit_input
from thinkworth.runner.service.policies.routes import build_routes, select_modes

SUM, LOOKUP = SUMS[0].format(31, 4), LOOKUPS[0].format(31, 4)
CODES, COSTS = (
    {"off": "+-" * 20, "on": "+" * 40},
    {"off": {"completion_tokens": 9.0}, "on": {"completion_tokens": 99.0}},
)


def make_questions(texts):
    return [Question(id=text, question=text, answers=("4",), type="number") for text in texts]


def convert_input(inputs):
    spec = RunSpec(name="a", set_id=1, configurations=[Configuration(name=info.name) for info in inputs.configurations])
    return build_fit_input(spec, {}, inputs, make_questions(make_texts(40)), None)


def test_modes_come_from_one_fault_free_model_and_template():
    infos = build_grid(templates=("model", "chatml"), modes=("on", "512", "off", "64", "policy"))
    with pytest.raises(UserError, match=r"has several.*m/model/on; m/chatml/on"):
        select_modes(infos, None)
    assert list(select_modes(infos, "m/chatml/64").values()) == ["off", "64", "512", "on"]
    infos[5:] = [info.model_copy(update={"findings": FAULT}) for info in infos[5:]]
    assert list(select_modes(infos, None)) == ["m/model/off", "m/model/64", "m/model/512", "m/model/on"]
    with pytest.raises(UserError, match="has a fault"):
        select_modes(infos[5:], None)


def test_imported_names_give_thinking_fields():
    off, budget, on = build_routes(select_modes(build_named_configurations("On", "x", "budget 64", "off"), None), {})
    assert (off.fields, on.configuration) == ({"chat_template_kwargs": {"enable_thinking": False}}, "On")
    assert budget.fields["thinking_budget_tokens"] == 64
    assert budget.fields["reasoning_budget_message"]
    with pytest.raises(UserError, match="Name the file's configurations"):
        select_modes(build_named_configurations("first", "second"), None)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (build_input(CODES, costs=COSTS, columns={"passage": [0, 1, 2, 3] * 10}), r"10 passages.*\(got 4\)"),
        (build_input(CODES), "no token count"),
        (build_input(CODES | {"on": "+e+?" * 10}, costs=COSTS), '50% of the answers of "on"'),
        (build_judged_input(CODES, CODES, [], costs=COSTS), "a judge that no labels correct"),
    ],
)
def test_unusable_run_is_refused(inputs, message):
    with pytest.raises(UserError, match=message):
        convert_input(inputs)


def test_answers_after_category_stop_are_excluded_with_warning():
    columns = {"block": [0] * 20 + [1] * 20, "category": ["a", "b"] * 10 + ["b"] * 20}
    inputs = replace(build_input(CODES, costs=COSTS, columns=columns), balanced_blocks=1, category_sizes=[30, 30])
    fit_input = convert_input(inputs)
    assert len(fit_input.requests) == 20
    assert "Only the 20 questions" in fit_input.warnings[0]


def test_commands_fit_imported_grades_and_route_log_in_order(write_reply_file, tmp_path):
    def invoke_command(*args):
        result = CliRunner().invoke(app, [*map(str, args), "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    policy_path, log_path = tmp_path / "policy.json", tmp_path / "log.jsonl"
    invoke_command("score", write_reply_file(make_reply_rows(90)), "--save")
    fit = invoke_command("policy", "fit", "latest", "--max-loss", 0.05, "--out", policy_path)
    assert (fit["recommendation"], fit["question_count"]) == ("policy", 90)
    image = {"type": "image_url", "image_url": {"url": "data:"}}
    requests = [make_request(text, model="007", temperature=0.5, seed=7) for text in (SUM, LOOKUP, SUM, [image])]
    log_path.write_text("\n".join(map(json.dumps, [{"input": "an embedding request"}, *requests])))
    assert invoke_command("policy", "apply", policy_path, log_path)["routes"] == [
        {"configuration": name, "request": request | {"chat_template_kwargs": {"enable_thinking": name == "on"}}}
        for name, request in zip(("on", "off", "on", "on"), requests, strict=True)
    ]


def test_viewer_fits_policy_on_results_page(workspace, save_scored_run):
    run_id = save_scored_run(make_reply_rows(90))
    provide_session(workspace, role="viewer")
    page = run_page("results", detail="Routing")
    page.number_input(f"policy_loss_{run_id}").set_value(5.0)
    assert not find_button(page, "Fit a policy").click().run().exception
    assert PRIVACY_NOTICE in [caption.value for caption in page.caption]
    assert list(page.dataframe[-1].value["Setting"]) == ["Routing policy", "off", "on"]
    assert "is_chosen" in page.get("vega_lite_chart")[0].proto.spec


@pytest.mark.usefixtures("fast_worker", "stable_timing")
def test_run_measures_policy_beside_modes_and_reports_its_origin(workspace):
    texts = make_texts(12)
    document = fit_example().policy | {"measured_on": {"model": "other"}, "question_hashes": [hash_text(texts[0])]}
    with run_fake_server(lambda body: make_reply("Answer: 4", "hm " * 5 * is_thinking(body))) as server:
        grid = Grid(servers=[Server(server.url)], max_tokens=100, policy=document)
        run_id = submit_grids(workspace, [grid], save_questions(workspace, make_questions(texts)))
        answers = finish_run(workspace, run_id)
    result = workspace.results.build_report(run_id).configurations[-1]
    thinking_ids = {row["id"] for row in answers if row["configuration"] == result.name and row["reasoning"]}
    assert (result.thinking, result.is_faulty, thinking_ids) == ("policy", False, set(texts[::2]))
    assert {"policy-mismatch", "policy-fitted-questions"} <= {finding.code for finding in result.findings}
    fit = workspace.policies.fit_policy(run_id)
    assert [name.rpartition(", ")[2] for name in fit.fixed] == ["thinking off", "thinking on"]
    assert fit.policy["routes"][0]["fields"] == {"chat_template_kwargs": {"enable_thinking": True}}
    assert fit.policy["measured_on"]["template_hash"] == workspace.runs.get_metadata(run_id)[0].template_hash


def test_documented_examples_send_thinking_fields(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[4] / "docs" / "policy.md").read_text()
    client_example, hook_example = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "policy.json").write_text(Policy(fit_example().policy).to_json())
    monkeypatch.chdir(tmp_path)
    with run_fake_server(lambda body: make_reply(json.dumps(body["chat_template_kwargs"]))) as server:
        exec(client_example.replace("http://127.0.0.1:8080", server.url), namespace := {})
    assert namespace["completion"].choices[0].message.content == '{"enable_thinking": true}'

    monkeypatch.setitem(sys.modules, "litellm.integrations.custom_logger", SimpleNamespace(CustomLogger=object))
    exec(hook_example, namespace)
    hook, request = namespace["router"].async_pre_call_hook, make_request(LOOKUP, model="local")
    arguments = {"user_api_key_dict": None, "cache": None, "call_type": "acompletion"}
    expected = request | {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}
    assert asyncio.run(hook(data=request, **arguments)) == expected
    assert asyncio.run(hook(data=request | {"model": "other"}, **arguments)) == request | {"model": "other"}
