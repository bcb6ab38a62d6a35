import pytest
from support.fake_dialects import run_dialect_server
from support.fake_server import make_reply, run_fake_server
from support.runs import count_outcomes, finish_run, make_questions, save_questions, submit_grids

from thinkworth.runner.llama.client.endpoint import Server, normalize_url
from thinkworth.runner.runs.grid import Grid


def run_against_url(workspace, url, **settings):
    grid = Grid(servers=[Server(normalize_url(url))], **{"max_tokens": 100} | settings)
    return finish_run(workspace, submit_grids(workspace, [grid], save_questions(workspace, make_questions(2))))


@pytest.mark.parametrize(("thinking", "cause"), [("hm", "still thinks in mode off"), ("", "does not think in mode on")])
@pytest.mark.parametrize(
    "create_server", [run_fake_server, lambda: run_dialect_server("LM Studio")], ids=["llama", "other"]
)
def test_ineffective_thinking_switch_fails_preflight(workspace, create_server, thinking, cause):
    with create_server() as server:
        server.probe_reply = lambda body: make_reply("Answer: 4", thinking)
        assert run_against_url(workspace, server.url) == server.question_requests == []
    assert workspace.runs.get_run(1).status == "failed" and cause in workspace.runs.get_run(1).message


def test_each_mode_is_probed_once(workspace):
    with run_fake_server() as server:
        run_against_url(workspace, server.url)
    assert [body["chat_template_kwargs"]["enable_thinking"] for body in server.probes] == [False, True]


def test_probe_detects_thinking_from_end_marker(workspace):
    def build_reply(body):
        return make_reply("hm " * 50 + "</think> 4" if body["chat_template_kwargs"]["enable_thinking"] else "4")

    with run_dialect_server("vLLM") as server:
        server.probe_reply = build_reply
        assert count_outcomes(run_against_url(workspace, server.url)) == {"correct": 4}


def test_thinking_end_marker_in_mode_off_fails_preflight(workspace):
    with run_dialect_server("vLLM") as server:
        server.probe_reply = lambda body: make_reply("hm " * 50 + "</think> 4")
        assert run_against_url(workspace, server.url) == []
    assert "still thinks in mode off" in workspace.runs.get_run(1).message
