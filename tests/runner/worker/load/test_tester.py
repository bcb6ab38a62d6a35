"""Runs with `users`, from the requests sent to the report and the latency gate."""

import re
import threading

import pytest
from support.fake_server import Handler, make_default_reply, make_error, run_fake_server
from support.runs import finish_run, make_questions, save_questions, submit_grids, submit_run

from thinkworth.runner.cli import gates
from thinkworth.runner.errors import UserError
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.service.export.serving_config import build_serving_configs
from thinkworth.runner.service.runs.lifecycle import ServerCredentials
from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.worker.endpoints import retrying_client
from thinkworth.runner.worker.load import planning
from thinkworth.runner.worker.scheduling import contention

pytestmark = pytest.mark.usefixtures("stable_timing")


@pytest.fixture(autouse=True)
def small_levels(monkeypatch):
    for name, value in {"TEAM_MAX_SAMPLES": 6, "CURVE_MAX_SAMPLES": 2, "MIN_USER_CEILING": 1}.items():
        monkeypatch.setattr(planning, name, value)


def is_load_request(body):
    return bool(re.match(r"\[[0-9a-f]{4}\] What is", body["messages"][-1]["content"]))


def list_level_users(workspace, run_id):
    return [[level.users for level in entry.load_levels] for entry in workspace.runs.get_metadata(run_id).values()]


def list_load_codes(workspace, run_id):
    (result,) = workspace.results.build_report(run_id).configurations
    return [finding.code for finding in result.findings if finding.code.startswith("load-")]


def check_latency_gate(workspace, run_id, max_p95_s):
    return gates.check_gates(workspace, workspace.results.build_report(run_id), None, None, max_p95_s)[0]


def test_attached_server_is_loaded_only_on_request_and_up_to_the_users(workspace):
    barrier = threading.Barrier(3, timeout=30)

    def create_reply(body):
        if is_load_request(body) and sum(map(is_load_request, server.question_requests)) <= 3:
            barrier.wait()  # the first three requests must be in flight together
        return make_default_reply(body)

    with run_fake_server(create_reply, slots=2) as server:
        finish_run(workspace, submit_run(workspace, server, thinking=["off"]))
        assert len(server.question_requests) == 4
        run_id = submit_run(workspace, server, users=3, criteria=Criteria(longest_wait_s=1000))
        assert len(finish_run(workspace, run_id)) == 8
    assert list_level_users(workspace, run_id) == [[3, 1, 2]] * 2
    for result in workspace.results.build_report(run_id).configurations:
        load = result.load
        assert (load.users, load.requests, load.failures, load.slots) == (3, 6, 0, 2)
        assert (load.max_users, load.over_limit_users) == (3, None)
        assert 0 < load.first_answer_p95_s <= load.wait_p95_s
    (serving_config,) = build_serving_configs(workspace.results.build_report(run_id))
    assert serving_config.command.endswith("--parallel 2 --ctx-size 8192")
    strict_report = workspace.results.build_report(run_id, Criteria(longest_wait_s=1e-6))
    assert [result.load.max_users for result in strict_report.configurations] == [0, 0]
    assert check_latency_gate(workspace, run_id, 1000).passed
    message, passed = check_latency_gate(workspace, run_id, 1e-6)
    assert not passed and "with 3 users (measured), over the limit" in message
    with pytest.raises(UserError, match="already has all"):
        workspace.runs.resume_run(run_id, ServerCredentials())


def test_solo_run_gets_a_managed_server_with_a_slot_per_user(workspace, stub_model, monkeypatch):
    monkeypatch.setattr(planning, "CURVE_SECONDS", 0)
    set_id = save_questions(workspace, make_questions(1))
    run_id = submit_grids(
        workspace, [Grid(models=[stub_model], thinking=["off"], max_tokens=50)], set_id, users=18, solo=True
    )
    finish_run(workspace, run_id)
    (metadata,) = workspace.runs.get_metadata(run_id).values()
    assert metadata.slots == 1 and [(level.users, level.slots) for level in metadata.load_levels] == [(18, 20)]


def test_cancelled_load_test_resumes_at_the_next_level(workspace):
    resume_event = threading.Event()

    def create_reply(body):
        if not resume_event.is_set() and is_load_request(body) and list_level_users(workspace, run_id) == [[2]]:
            workspace.runs.cancel_run(run_id)
            resume_event.wait(30)
        return make_default_reply(body)

    with run_fake_server(create_reply) as server:
        finish_run(workspace, run_id := submit_run(workspace, server, thinking=["off"], users=2))
        first_level = workspace.runs.get_metadata(run_id)[0].load_levels[0]
        assert (workspace.runs.get_run(run_id).status, list_level_users(workspace, run_id)) == ("cancelled", [[2]])
        resume_event.set()
        workspace.runs.resume_run(run_id, ServerCredentials())
        finish_run(workspace, run_id)
    assert list_level_users(workspace, run_id) == [[2, 1]]
    assert workspace.runs.get_metadata(run_id)[0].load_levels[0] == first_level


def test_failed_contended_and_missing_levels_fail_the_gate_until_they_are_repeated(workspace, monkeypatch):
    async def count_other_clients(endpoint):
        return 5

    def resume_run():
        workspace.runs.resume_run(run_id, ServerCredentials())
        finish_run(workspace, run_id)

    with run_fake_server(
        lambda body: make_error("busy") if is_load_request(body) else make_default_reply(body)
    ) as server:
        finish_run(workspace, run_id := submit_run(workspace, server, thinking=["off"], users=1))
        assert "load-failures" in list_load_codes(workspace, run_id)
        assert not check_latency_gate(workspace, run_id, 1000).passed
        server.reply = make_default_reply
        with monkeypatch.context() as patch:
            patch.setattr(contention, "_count_busy_slots", count_other_clients)
            resume_run()
        assert list_load_codes(workspace, run_id) == ["load-disturbed"]
        assert not check_latency_gate(workspace, run_id, 1000).passed
        resume_run()
    assert list_load_codes(workspace, run_id) == ["load-few-samples"]
    assert check_latency_gate(workspace, run_id, 1000).passed


@pytest.mark.parametrize("failure_kind", ["crash", "quota", "stall"])
def test_server_failure_under_load_leaves_a_finished_run(workspace, monkeypatch, failure_kind):
    release_event, load_bodies, send_completion = threading.Event(), [], Handler.send_completion

    def fail_under_load(handler, body):
        if not load_bodies and not is_load_request(body):
            return send_completion(handler, body)
        load_bodies.append(body)
        if failure_kind == "crash":
            monkeypatch.setattr(Handler, "do_GET", lambda handler: handler.send_json(*make_error("Loading", 503)))
        elif failure_kind == "stall":
            release_event.wait(30)
        return handler.send_json(*make_error("insufficient_quota", 429) if failure_kind == "quota" else make_error(""))

    monkeypatch.setattr(Handler, "send_completion", fail_under_load)
    monkeypatch.setattr(retrying_client.RetryingClient, "_compute_timeout", lambda client: 1 if load_bodies else 60)
    with run_fake_server() as server:
        answers = finish_run(workspace, run_id := submit_run(workspace, server, thinking=["off"], users=1))
        release_event.set()
    assert (workspace.runs.get_run(run_id).status, len(answers)) == ("finished", 4)
    assert list_load_codes(workspace, run_id) == ["load-missing"] and sum(map(is_load_request, load_bodies)) == 1


def test_time_limit_leaves_a_finding_instead_of_a_partial_level(workspace, monkeypatch):
    monkeypatch.setattr("thinkworth.runner.worker.load.tester.LoadTester._compute_deadline", lambda *args: 0)
    with run_fake_server() as server:
        finish_run(workspace, run_id := submit_run(workspace, server, thinking=["off"], users=2, time_limit_s=600))
    assert list_load_codes(workspace, run_id) == ["load-missing"] and len(server.question_requests) == 4
    assert workspace.runs.get_run(run_id).status == "finished"
