"""One run is active at a time, and a worker with an expired lease can neither block the queue nor store answers."""

import pytest
from support.fake_server import run_fake_server
from support.runs import count_outcomes, finish_run, read_event_log, submit_run

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.runs.protocol import Activity, Heartbeat, RunResult
from thinkworth.runner.service.queue import run_queue
from thinkworth.runner.service.runs import lease, lifecycle

pytestmark = pytest.mark.usefixtures("fast_worker")


@pytest.fixture
def queued_run_ids(workspace):
    with run_fake_server() as server:
        yield [submit_run(workspace, server) for _ in range(3)]


def get_queue_states(workspace):
    return [(run.status, run.position) for run in reversed(workspace.runs.list_runs())]


def test_queue_is_fifo_and_allows_one_active_run(workspace, queued_run_ids):
    assert workspace.queue.claim_run().run_id == 1
    assert workspace.queue.claim_run() is None
    assert get_queue_states(workspace) == [("running", None), ("queued", 1), ("queued", 2)]
    workspace.runs.cancel_run(2)
    assert workspace.runs.get_run(3).progress[0] == "Waiting for its turn, number 1 in the queue"
    workspace.runs.resume_run(2, lifecycle.ServerCredentials())
    assert get_queue_states(workspace)[1:] == [("queued", 2), ("queued", 1)]


def test_expired_lease_requeues_run_and_ignores_stale_writes(workspace, queued_run_ids, monkeypatch):
    stale_assignment = workspace.queue.claim_run()
    with monkeypatch.context() as patch:
        patch.setattr(lease, "LEASE_SECONDS", 0)
        assert workspace.runs.get_run(1).progress[0] == "Waiting for a worker"
        assert workspace.queue.claim_run().run_id == 1
    assert "The lease on run 1 expired." in read_event_log()
    late_answer = AnswerRecord(run_id=1, configuration=0, question=0, repeat=0, outcome="wrong")
    assert not workspace.queue.send_heartbeat(
        1, stale_assignment.attempt, Heartbeat(activity=Activity(), answers=[late_answer])
    ).go_on
    workspace.queue.end_run(1, stale_assignment.attempt, RunResult(status="failed"))
    assert (workspace.runs.get_run(1).status, workspace.runs.get_run(1).answered) == ("running", 0)
    workspace.queue.requeue_interrupted_runs()
    assert count_outcomes(finish_run(workspace, 1)) == {"correct": 8}


def test_run_fails_after_repeated_worker_crashes(workspace, queued_run_ids):
    for _ in range(run_queue.MAX_FAILED_ATTEMPTS):
        assert workspace.queue.claim_run().run_id == 1
        workspace.queue.requeue_interrupted_runs()
    assert workspace.queue.claim_run() is None
    assert "died 10 times" in workspace.runs.get_run(1).message
    assert workspace.queue.claim_run().run_id == 2
