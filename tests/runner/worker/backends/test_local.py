"""Runs distributed over pooled servers."""

import random
import time
from collections import Counter, defaultdict

import pytest
from support.fake_server import make_default_reply, make_thinking_responder, run_fake_server
from support.runs import count_outcomes, finish_run, submit_run

from thinkworth.runner.runs.attached_server import AttachedServer


def make_delayed_reply(body):
    time.sleep(random.Random(body["seed"]).random() * 0.02)
    return make_default_reply(body)


def test_matching_servers_are_pooled_on_request(workspace):
    with run_fake_server(make_delayed_reply) as first_server, run_fake_server(make_delayed_reply) as second_server:
        assert count_outcomes(
            finish_run(workspace, submit_run(workspace, [first_server, second_server], count=40, pool=True))
        ) == {"correct": 80}
    assert (
        len(first_server.question_requests) + len(second_server.question_requests) == 80
        and min(len(first_server.question_requests), len(second_server.question_requests)) > 10
    )
    assert "spread" in [finding.code for finding in workspace.results.build_report(1).configurations[0].findings]


@pytest.mark.parametrize("lost_index", [0, 1])
def test_jobs_fail_over_from_unavailable_server(workspace, lost_index):
    def fail_after_five_requests(body):
        if len(servers[lost_index].question_requests) >= 5:
            servers[lost_index].key = "no longer ours"
            return [{"error": {"message": "Shutting down"}}]
        return make_delayed_reply(body)

    with run_fake_server(make_delayed_reply) as first_server, run_fake_server(make_delayed_reply) as second_server:
        servers = [first_server, second_server]
        servers[lost_index].reply = fail_after_five_requests
        assert count_outcomes(finish_run(workspace, submit_run(workspace, servers, count=30, pool=True))) == {
            "correct": 60
        }


def test_questions_have_machine_affinity_and_timings_use_one_machine(workspace, monkeypatch):
    with (
        run_fake_server(make_thinking_responder(9), speedup=40) as slow_server,
        run_fake_server(make_thinking_responder(9), speedup=80) as fast_server,
    ):
        names = {slow_server.url: "a laptop", fast_server.url: "a workstation"}
        monkeypatch.setattr(AttachedServer, "machine", property(lambda self: names[self.server.url]))
        answers = finish_run(
            workspace,
            submit_run(workspace, [slow_server, fast_server], count=40, thinking=("off", "on", "4"), pool=True),
        )
    machines = defaultdict(set)
    for answer in answers:
        machines[answer["id"]].add(answer["machine"])
    assert Counter(map(frozenset, machines.values())).keys() == {frozenset([name]) for name in names.values()}

    result = workspace.results.build_report(1).configurations[1]
    machine_times = [
        answer["machine_ms"]
        for answer in answers
        if (answer["configuration"], answer["machine"]) == (result.name, "a laptop")
    ]
    assert result.machine_hours_per_1000 == pytest.approx(sum(machine_times) / len(machine_times) / 3600)
    assert result.answered == 40 and "unlike-machines" in [finding.code for finding in result.findings]
