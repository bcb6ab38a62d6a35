import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

from support.fake_server import make_default_reply, run_fake_server
from support.helpers import wait_until
from support.runs import (
    count_outcomes,
    finish_run,
    read_event_log,
    submit_run,
)

from thinkworth.db import answers as answer_table


def test_answer_upload_is_idempotent(workspace):
    with run_fake_server() as server:
        original_answers = finish_run(workspace, run_id := submit_run(workspace, server, count=1))
    duplicates = [
        answer.model_copy(update={"outcome": "wrong"}) for answer in workspace.results.list_question_answers(run_id, 0)
    ]
    answer_table.add_answers(workspace.store, run_id, duplicates)
    assert workspace.results.list_answers(run_id, with_text=True) == original_answers


def test_full_disk_pauses_run_without_data_loss(workspace, monkeypatch):
    def build_reply(body):
        if len(server.question_requests) == 3:
            disk.free = 0
        time.sleep(0.05)
        return make_default_reply(body)

    disk = SimpleNamespace(free=2**40)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: disk)
    with run_fake_server(build_reply, slots=1) as server, ThreadPoolExecutor() as pool:
        future = pool.submit(finish_run, workspace, run_id := submit_run(workspace, server, count=20))
        wait_until(lambda: "is full. Free some space" in workspace.runs.get_run(run_id).progress[0])
        time.sleep(0.5)
        request_count = len(server.question_requests)
        time.sleep(0.5)
        assert len(server.question_requests) == request_count < 40
        disk.free = 2**40
        assert count_outcomes(future.result()) == {"correct": 40}
    assert len(server.question_requests) == 40
    assert "Upload failed (attempt 1): StoreUnavailableError('The disk" in read_event_log()
