"""llama-server's router, and OpenAI-compatible servers."""

import subprocess

import pytest
from support.fake_dialects import run_dialect_server
from support.fake_server import Handler, is_thinking, make_error, make_reply, run_fake_server
from support.helpers import find_free_port, is_healthy, wait_until
from support.runs import count_outcomes, finish_run, make_questions, save_questions, submit_grids

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server, normalize_url
from thinkworth.runner.llama.client.stream import Completion
from thinkworth.runner.processes import run_child_process
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.service.export.exporters import export_html


def run_against_url(workspace, url, **settings):
    grid = Grid(servers=[Server(normalize_url(url))], **{"max_tokens": 100} | settings)
    return finish_run(workspace, submit_grids(workspace, [grid], save_questions(workspace, make_questions(2))))


@pytest.mark.usefixtures("stable_timing")
def test_vllm_is_switched_through_its_template_arguments(workspace):
    with run_dialect_server("vLLM") as server:
        answers = run_against_url(workspace, f"{server.url}/v1", thinking=["off", "on", "16"])
    assert [answer["thinking_tokens"] for answer in answers[:3]] == [0, 5, 5] and count_outcomes(answers) == {
        "correct": 6
    }
    budget_body = next(body for body in server.question_requests if "thinking_token_budget" in body)
    assert (budget_body["model"], budget_body["thinking_token_budget"], budget_body["repetition_penalty"]) == (
        "Qwen/Qwen3-8B",
        16,
        1,
    )
    off_result, on_result, _ = (report := workspace.results.build_report(1)).configurations
    assert [finding.code for finding in on_result.findings] == ["checks-unavailable"]
    assert on_result.wait_median_s > off_result.wait_median_s > 0
    assert b"--ctx-size" not in export_html(report)


def test_ollama_thinking_uses_effort_and_rejects_budgets(workspace):
    with run_dialect_server("Ollama") as server:
        with pytest.raises(UserError, match=f"has 2 models. Select one with a URL fragment: {server.url}#q:latest"):
            run_against_url(workspace, server.url)
        answers = run_against_url(workspace, f"{server.url}#q")
        assert [(answer["thinking_chars"] > 0, answer["thinking_tokens"]) for answer in answers[:2]] == [
            (0, 0),
            (1, None),
        ]
        assert {(body["model"], "top_k" in body) for body in server.question_requests} == {("q:latest", False)}
        assert run_against_url(workspace, f"{server.url}#q", thinking=["16"]) == []
    assert "no thinking budgets" in workspace.runs.get_run(2).message


@pytest.mark.parametrize(("kind", "model"), [("Ollama", "#q"), ("LM Studio", "")])
def test_truncated_prompt_is_error_and_not_scored(workspace, kind, model):
    short_question, long_question = make_questions(2)
    with run_dialect_server(kind) as server:
        grid = Grid(servers=[Server(server.url + model)], thinking=["off"])
        questions = [short_question, long_question.model_copy(update={"context": "word " * 200})]
        answers = finish_run(workspace, submit_grids(workspace, [grid], save_questions(workspace, questions)))
    assert [answer["outcome"] for answer in answers] == ["correct", "error"]
    assert ("OLLAMA_CONTEXT_LENGTH" if kind == "Ollama" else "truncated the prompt") in answers[1]["why"]


@pytest.mark.parametrize(
    ("kind", "path", "expected_fields"),
    [
        ("OpenAI", "/v1", {"reasoning_effort": "medium", "max_completion_tokens": 100}),
        ("OpenRouter", "/api/v1", {"reasoning": {"enabled": True}, "max_tokens": 100}),
        ("LM Studio", "", {"reasoning_effort": "medium", "max_tokens": 100}),
        ("Mistral on vLLM", "/v1", {"reasoning_effort": "high", "max_tokens": 100}),
        ("gateway", "/v1beta/openai/", {"reasoning_effort": "medium", "max_tokens": 100}),
    ],
)
def test_thinking_fields_are_negotiated(workspace, kind, path, expected_fields):
    with run_dialect_server(kind) as server:
        answers = run_against_url(workspace, server.url + path)
    assert count_outcomes(answers) == {"correct": 4}
    assert workspace.runs.get_metadata(1)[1].request == expected_fields | {"model": "m"}
    off_result, on_result = workspace.results.build_report(1).configurations
    assert [bool(answer["thinking_chars"] or answer["thinking_tokens"]) for answer in answers] == [False, True] * 2
    assert not {finding.code for finding in (*off_result.findings, *on_result.findings)} & {
        "thinking-missing",
        "thinking-not-off",
    }


@pytest.mark.parametrize(
    ("reasoning", "reported_tokens", "expected"), [("\n\n", 1, 0), ("", 4, 0), ("", 16, 16), ("hm", 1, 1)]
)
def test_empty_thinking_block_has_no_thinking_tokens(reasoning, reported_tokens, expected):
    usage = {"completion_tokens": 16, "completion_tokens_details": {"reasoning_tokens": reported_tokens}}
    assert Completion(reasoning_parts=[reasoning], usage=usage).reasoning_tokens == expected


def test_content_in_typed_parts_is_split_into_thinking_and_answer(workspace):
    def build_reply(body):
        parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "hm"}]}] if is_thinking(body) else []
        return [{"choices": [{"delta": {"content": [*parts, {"type": "text", "text": "Answer: "}]}}]}, *make_reply("4")]

    with run_fake_server(build_reply) as server:
        server.probe_reply = build_reply
        answers = run_against_url(workspace, server.url)
    assert [(answer["outcome"], answer["thinking_chars"]) for answer in answers] == [("correct", 0), ("correct", 2)] * 2


def test_rejected_api_key_is_reported_behind_gateway(workspace):
    with run_dialect_server("gateway") as server:
        server.key = "expected"
        with pytest.raises(UserError, match="rejected the API key"):
            run_against_url(workspace, f"{server.url}/v1beta/openai")


def test_llama_swap_is_checked_through_its_upstream_route(workspace):
    class SwapHandler(Handler):
        def parse_request(self):
            is_valid = super().parse_request()
            self.is_upstream = self.path.startswith("/upstream/team/small/")
            self.path = self.path.removeprefix("/upstream/team/small")
            return is_valid

        def do_GET(self):
            listing = {"data": [{"id": name, "owned_by": "llama-swap"} for name in ("team/small", "large")]}
            routes = {"/v1/models": (200, listing), "/api/version": (200, {"version": "272"})}
            if self.is_upstream:
                super().do_GET()
            else:
                self.send_json(*routes.get(self.path.partition("?")[0], make_error("no model", 404)))

        def do_POST(self):
            if self.is_upstream or self.path == "/v1/chat/completions":
                super().do_POST()
            else:
                self.close_connection = True
                self.send_json(*make_error("Not Found", 404))

    with run_fake_server() as server:
        server.RequestHandlerClass = SwapHandler
        answers = run_against_url(workspace, f"{server.url}#team/small", thinking=["off", "on", "16"])
    assert [answer["thinking_tokens"] for answer in answers[:3]] == [0, 5, 5]
    assert {body["model"] for body in server.question_requests} == {"team/small"}
    assert workspace.runs.get_metadata(1)[0].prompt_from == "server"


@pytest.mark.usefixtures("stable_timing")
def test_real_router_loads_and_serves_the_named_model(workspace, llama_binary, small_model, tmp_path, monkeypatch):
    (models_directory := tmp_path / "models").mkdir()
    for name in ("first", "second"):
        (models_directory / f"{name}.gguf").symlink_to(small_model)
    monkeypatch.setenv("LLAMA_CACHE", str(tmp_path / "cache"))
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    command = [llama_binary, "--models-dir", models_directory, "--host", "127.0.0.1", "--port", str(port), "-c", "512"]
    with run_child_process(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        wait_until(lambda: is_healthy(f"{url}/health"))
        with pytest.raises(UserError, match=f"{url}#first, {url}#second"):
            run_against_url(workspace, url)
        answers = run_against_url(workspace, f"{url}#second", thinking=["off"], max_tokens=3)
    assert [answer["completion_tokens"] for answer in answers] == [3, 3]
    (metadata,) = workspace.runs.get_metadata(1).values()
    assert (workspace.runs.get_spec(1).configurations[0].model, metadata.prompt_from) == ("second", "server")
