"""Verbatim runs send logged requests unchanged, apart from the model, the thinking switch and transport fields."""

import json
import random

import pytest
from support.fake_server import make_reply, run_fake_server
from support.runs import count_outcomes, finish_run, make_questions, save_questions, submit_grids

from thinkworth.runner.llama.client.dialects import build_timing_probe, get_max_tokens, remove_client_limit
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.service.export.serving_config import format_request
from thinkworth.runner.worker.jobs.answer_cache import hash_request
from thinkworth.runner.worker.jobs.job import Arm, Job

TOOL = {"type": "function", "function": {"name": "find_order", "parameters": {"type": "object", "properties": {}}}}
CALL = {"id": "call00001", "type": "function", "function": {"name": "find_order", "arguments": "{}"}}
TOOL_TURNS = [
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "call00001", "content": "shipped"},
]
SYSTEM_TURN = {"role": "system", "content": "You work for Acme."}
LOG = [
    {
        "model": "gpt-4o",
        "messages": [SYSTEM_TURN, {"role": "user", "content": "Refund {{ 7 * 7 }}?"}],
        "temperature": 0.3,
        "seed": 11,
        "max_tokens": 50,
        "stop": ["END"],
        "user": "customer-9",
        "vendor_option": {"a": [1]},
    },
    {
        "messages": [SYSTEM_TURN, {"role": "user", "content": [{"type": "text", "text": "As JSON"}]}],
        "max_completion_tokens": 60,
        "response_format": {"type": "json_object"},
        "stream": False,
    },
    {
        "messages": [{"role": "user", "content": "Where is my order?"}, *TOOL_TURNS],
        "tools": [TOOL],
        "tool_choice": "auto",
        "n": 1,
    },
]
RUN_FIELDS = {"model", "chat_template_kwargs", "stream", "stream_options", "id_slot", "cache_prompt"}


def create_question(request, question_id="a", **fields):
    system = SYSTEM_TURN["content"] if SYSTEM_TURN in request["messages"] else None
    return Question(id=question_id, question=question_id, answers=("4",), request=request, system=system, **fields)


def create_job(request, mode="on", seed=5, fields=None):
    fields = fields or {
        "temperature": 0.6,
        "max_tokens": 99,
        "chat_template_kwargs": {"enable_thinking": mode != "off"},
    }
    metadata = ConfigurationMetadata(template_text="", template_hash="", request=fields)
    arm = Arm(0, Configuration(name="a", thinking=mode, max_tokens=99, verbatim=True), metadata)
    return Job(1, arm, None, create_question(request), 0, seed)


def omit_run_fields(body):
    return json.dumps({name: value for name, value in body.items() if name not in RUN_FIELDS}, sort_keys=True)


def test_server_receives_logged_bodies(workspace, stable_timing):
    questions = [create_question(request, f"r{index}") for index, request in enumerate(LOG)]
    with run_fake_server() as server:
        grid = Grid(servers=[Server(server.url)], verbatim=True)
        run_id = submit_grids(workspace, [grid], save_questions(workspace, questions))
        answers = finish_run(workspace, run_id)
    assert count_outcomes(answers) == {"correct": 4, "wrong": 2}  # the reply to the JSON request is not JSON
    for is_thinking in (False, True):
        switch = {"enable_thinking": is_thinking}
        bodies = [body for body in server.question_requests if body["chat_template_kwargs"] == switch]
        assert sorted(map(omit_run_fields, bodies)) == sorted(map(omit_run_fields, LOG))
        assert not any("model" in body for body in bodies)

    metadata = workspace.runs.get_metadata(run_id)[1]
    assert json.loads(format_request(workspace.runs.get_spec(run_id).configurations[1], metadata)) == {
        "messages": [SYSTEM_TURN, {"role": "user", "content": "YOUR QUESTION"}],
        **{name: LOG[0][name] for name in ("temperature", "seed", "max_tokens", "stop", "vendor_option")},
        "chat_template_kwargs": {"enable_thinking": True},
    }
    assert {finding.code for finding in metadata.findings} == {"logged-limit-low", "logged-stop"}
    assert metadata.pace is not None


def test_client_ends_request_without_limit_at_token_cap(workspace, stable_timing):
    def reply_endlessly(body):
        yield from make_reply("word " * 3000)

    questions = [create_question(LOG[2]), *make_questions(1)]
    with run_fake_server(reply_endlessly, speedup=200) as server:
        grid = Grid(servers=[Server(server.url)], verbatim=True, thinking=["off"], max_tokens=20)
        answers = finish_run(workspace, submit_grids(workspace, [grid], save_questions(workspace, questions)))
    assert [answer["outcome"] for answer in answers] == ["cut_off"] * 2
    assert all(20 <= answer["completion_tokens"] < 3000 and answer["prompt_tokens"] for answer in answers)
    logged_body, built_body = sorted(server.question_requests, key=lambda body: "seed" in body)
    assert omit_run_fields(logged_body) == omit_run_fields(LOG[2])
    assert (built_body["messages"], built_body["max_tokens"]) == ([{"role": "user", "content": "What is 0 + 4?"}], 20)


@pytest.mark.parametrize("seed", range(20))
def test_logged_thinking_fields_cannot_override_switch(seed):
    generator = random.Random(seed)
    thinking_fields = {"reasoning_effort": "none", "reasoning_budget_tokens": 0, "reasoning": {"enabled": False}}
    other_fields = {"top_k": 3, "stop": "\n", "max_tokens": generator.choice([None, -1, 7]), "seed": None, "x": {}}
    request = {"messages": LOG[0]["messages"], **dict(generator.sample(sorted(other_fields.items()), 3))}
    arguments = {"enable_thinking": False, "reasoning_effort": "low", "persona": "clerk"}
    overrides = dict(generator.sample(sorted(thinking_fields.items()), 2)) | {"chat_template_kwargs": arguments}
    job = create_job(request | overrides | {"n": 3, "id_slot": 9})
    assert remove_client_limit(job.body) == request | {
        "chat_template_kwargs": {"persona": "clerk", "enable_thinking": True}
    }
    assert job.max_tokens == get_max_tokens(job.body) == (7 if request.get("max_tokens") == 7 else 99)
    assert job.sent_seed is None


def test_other_dialects_switch_replaces_logged_one():
    fields = {"model": "qwen", "reasoning_effort": "none", "top_p": 0.9, "max_tokens": 99}
    body = create_job(LOG[0] | {"reasoning_effort": "high"}, "off", fields=fields).body
    assert body == LOG[0] | {"model": "qwen", "reasoning_effort": "none"}


@pytest.mark.parametrize(("mode", "directive"), [("off", "/no_think"), ("on", "/think"), ("64", "/think")])
@pytest.mark.parametrize("logged_directive", ["/think", "/no_think"])
def test_only_system_directive_follows_mode(mode, directive, logged_directive):
    text = "Never write </think> or link to example.com/think. "
    messages = [{"role": "system", "content": text + logged_directive}, {"role": "user", "content": "/no_think"}]
    body = create_job({"messages": messages}, mode).body
    assert [message["content"] for message in body["messages"]] == [text + directive, "/no_think"]


def test_repeats_of_unseeded_request_do_not_share_stored_answer():
    hashes = [hash_request(create_job(LOG[2], seed=seed), "server") for seed in (1, 2, 1)]
    assert hashes[0] == hashes[2] != hashes[1]


def test_timing_probe_replaces_limit_and_drops_constraints():
    probe = build_timing_probe(create_job(LOG[1] | {"stop": "\n"}).body, 25)
    assert probe.keys() == {"messages", "max_completion_tokens", "chat_template_kwargs"}
    assert probe["max_completion_tokens"] == 25


def test_rebuilt_request_keeps_response_format_and_tool_result():
    job = create_job(LOG[2])
    job.arm.configuration = job.arm.configuration.model_copy(update={"verbatim": False})
    job.question = create_question(LOG[2], trailing_turns=TOOL_TURNS, response_format={"type": "json_object"})
    assert job.body["messages"] == [{"role": "user", "content": "a"}, *TOOL_TURNS]
    assert job.body["response_format"] == job.response_format == {"type": "json_object"}
