"""Branched runs against a fake budget sampler: the same answers as separate requests, and the fallbacks."""

import json

import pytest
from support.fake_budget_server import run_budget_server
from support.runs import finish_run, get_question_number, make_questions, save_questions, submit_run

from thinkworth.runner.runs.attached_server import AttachedServer
from thinkworth.runner.service.runs.decisions import BudgetAddition
from thinkworth.runner.worker.endpoints.endpoint import Endpoint

pytestmark = pytest.mark.usefixtures("stable_timing")

THINKING = ["Two and two. " * 3, "Hai cộng hai. 二加二 等于四 " * 2, "Four.", "On and on. " * 30]
MODES = ("on", "0", "7", "18", "40", "150")
MAX_TOKENS = 180  # the last trace reaches it, and so does the message of budget 150
TEXT_FIELDS = ("id", "configuration", "reasoning", "response", "finish_reason", "outcome")
TOKEN_FIELDS = ("prompt_tokens", "completion_tokens", "thinking_tokens")


@pytest.fixture
def server(monkeypatch):
    """An attached server that is treated as a local one, whose flags and identity are known."""
    monkeypatch.setattr(Endpoint, "may_limit_thinking", False)
    monkeypatch.setattr(AttachedServer, "identity", "fake")
    with run_budget_server(lambda body: THINKING[get_question_number(body)]) as server:
        yield server


def run_modes(workspace, server, modes=MODES, **settings):
    server.question_requests.clear()
    return finish_run(workspace, submit_run(workspace, server, thinking=modes, max_tokens=MAX_TOKENS, **settings))


def list_replies(answers):
    return [[answer[name] for name in TEXT_FIELDS + TOKEN_FIELDS] for answer in answers]


def list_requested_budgets(server):
    """Return the budgets sorted, with None last, since concurrent requests arrive in any order."""
    return sorted((body.get("thinking_budget_tokens") for body in server.question_requests), key=str)


def test_branches_equal_separate_requests(workspace, server):
    answers = run_modes(workspace, server)
    assert list_requested_budgets(server) == [None] * 4
    assert len({body["seed"] for body in server.branch_requests}) == len(server.branch_requests) == 14
    assert all(answer["machine_ms"] > 0 for answer in answers)
    results = workspace.results.build_report(1).configurations
    assert ["answers-branched" in [finding.code for finding in result.findings] for result in results] == [False] + [
        True
    ] * 5

    separate_answers = run_modes(workspace, server, solo=True)
    assert (len(server.question_requests), len(server.branch_requests)) == (24, 14)
    assert list_replies(answers) == list_replies(separate_answers)


def test_added_budgets_branch_from_stored_traces(workspace, server):
    run_modes(workspace, server, ("on",))
    answers = run_modes(workspace, server, ("on", "7", "40"))
    assert not server.question_requests
    prefix_counts = [json.loads(answer["timings"])["branch"]["prefix_tokens"] for answer in answers[1:3]]
    assert prefix_counts[1] - prefix_counts[0] == 40 - 7

    workspace.decisions.add_budgets(1, BudgetAddition(thinking=["18"]))  # from the run's own answers
    assert (len(finish_run(workspace, 1)), server.question_requests) == (8, [])


def test_largest_budget_is_the_trace_if_the_server_may_have_its_own(workspace, server, monkeypatch):
    monkeypatch.setattr(Endpoint, "may_limit_thinking", True)
    run_modes(workspace, server, ("on", "7", "18"), count=1)
    assert list_requested_budgets(server) == [18, None]
    assert len(server.branch_requests) == 1


@pytest.mark.parametrize("cause", ["rejects_branches", "extra_token_count", "tools"])
def test_budgets_that_cannot_be_branched_run_separately(workspace, server, cause):
    setattr(server, cause, 1)
    tools = ({"type": "function", "function": {"name": "add"}},) if cause == "tools" else ()
    set_id = save_questions(workspace, [make_questions(1)[0].model_copy(update={"tools": tools})])
    answers = run_modes(workspace, server, ("on", "7"), set_id=set_id)
    assert list_requested_budgets(server) == [7, None]
    assert [answer["outcome"] for answer in answers] == ["correct"] * 2


@pytest.mark.parametrize(
    ("defaults", "expected_budgets"),
    [
        ({"mirostat": 0, "samplers": ["top_k"], "adaptive_target": 0.5}, [None]),
        ({"mirostat": 0, "samplers": ["adaptive_p"], "adaptive_target": -1.0}, [None]),
        ({"mirostat": 2, "samplers": ["top_k"], "adaptive_target": -1.0}, [7, None]),
        ({"mirostat": 0, "samplers": ["adaptive_p"], "adaptive_target": 0.5}, [7, None]),
    ],
)
def test_stateful_sampler_disables_branching(workspace, server, defaults, expected_budgets):
    server.sampling_defaults = defaults
    run_modes(workspace, server, ("on", "7"), count=1)
    assert list_requested_budgets(server) == expected_budgets
