"""The event log is shared between processes, limited in size, and free of secrets and user content."""

import asyncio
import re
import subprocess
import sys
import threading
from unittest.mock import Mock

import pytest
from support.fake_server import make_default_reply, make_error, run_fake_server
from support.runs import finish_run, read_event_log, submit_run

from thinkworth.runner import logs, paths
from thinkworth.runner.errors import StoreUnavailableError
from thinkworth.runner.worker import answer_recorder, main

WRITER_SCRIPT = """
import sys
from thinkworth.runner import logs
logs.MAX_LOG_BYTES = 10_000
for index in range(100):
    logs.logger.info("%s %d", sys.argv[1], index)
"""


def test_concurrent_processes_lose_no_record_during_rotation(home):
    for writer in [subprocess.Popen([sys.executable, "-c", WRITER_SCRIPT, name]) for name in "abc"]:
        assert writer.wait() == 0
    text = (home / "logs" / "thinkworth.log.1").read_text() + read_event_log()
    records = re.findall(r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d[+-]\d{4} INFO \[\d+\] (\w) (\d+)$", text, re.MULTILINE)
    assert sorted(records) == sorted((name, str(index)) for name in "abc" for index in range(100))


def test_log_size_is_bounded(home, monkeypatch):
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 500)
    for index in range(100):
        logs.logger.info("Record %d", index)
    assert sum(path.stat().st_size for path in (home / "logs").iterdir()) < 1200
    assert read_event_log().endswith("Record 99\n")


def test_unwritable_log_is_ignored_silently(capfd):
    paths.get_log_path("thinkworth").mkdir()
    logs.logger.error("Dropped")
    assert capfd.readouterr() == ("", "")


def test_retries_are_logged_without_the_server_message(workspace, fast_worker, capfd):
    def echo_request(body):
        if len(server.question_requests) > 2:
            return make_default_reply(body)
        return make_error(f"sk-secret {body['messages']}", 429 if len(server.question_requests) == 1 else 503)

    with run_fake_server(echo_request, slots=1) as server:
        finish_run(workspace, submit_run(workspace, server, count=1))
    assert [line.partition("] ")[2] for line in read_event_log().splitlines()] == [
        "Run 1 started with 0 stored answers.",
        "Rate-limited request failed (attempt 1): RequestFailedError(HTTP 429). Retrying in 0.5 s.",
        "Request failed (attempt 1): RequestFailedError(HTTP 503). Retrying in 0 s.",
        "Run 1 ended (finished).",
    ]
    assert capfd.readouterr() == ("", "")


def test_failed_run_logs_traceback_without_the_exception_message(workspace, monkeypatch):
    def reject_answer(recorder, answer):
        raise ValueError(answer.content)

    monkeypatch.setattr(answer_recorder.AnswerRecorder, "record_answer", reject_answer)
    with run_fake_server() as server:
        finish_run(workspace, submit_run(workspace, server, count=1))
    log_text = read_event_log()
    assert re.search(r"ERROR .* Run 1 failed\.\nTraceback:\n(?s:.*)in reject_answer\n(?s:.*)\nValueError\(\)", log_text)
    assert "Answer: 4" not in log_text and log_text.endswith("Run 1 ended (failed).\n")
    assert "logs/thinkworth.log" in workspace.runs.get_run(1).message


def test_traceback_includes_the_frames_of_chained_errors():
    def raise_root_cause():
        raise KeyError("secret")

    try:
        try:
            raise_root_cause()
        finally:
            raise ValueError("secret")
    except ValueError:
        logs.logger.exception("Failed.")
    assert re.search(r"in raise_root_cause\n(?s:.*)\nKeyError\(\)\nTraceback:(?s:.*)ValueError\(\)", read_event_log())


def test_event_loop_does_not_wait_for_the_log_file(monkeypatch):
    is_released, append_line = threading.Event(), logs._append_line
    monkeypatch.setattr(logs, "_append_line", lambda *args: is_released.wait(10) and append_line(*args))

    async def log_on_event_loop():
        logs.logger.info("First")
        is_released.set()

    asyncio.run(log_on_event_loop())
    logs.logger.info("Second")
    assert [line.split()[-1] for line in read_event_log().splitlines()] == ["First", "Second"]


def test_unreachable_queue_is_logged_once(monkeypatch):
    monkeypatch.setattr(main, "POLL_SECONDS", 0)
    connect_queue = Mock(side_effect=[StoreUnavailableError("down")] * 5 + [SystemExit])
    with pytest.raises(SystemExit):
        main.run_worker(connect_queue, "http://127.0.0.1:1", lambda status: None)
    assert read_event_log().count("Polling the run queue failed") == 1
