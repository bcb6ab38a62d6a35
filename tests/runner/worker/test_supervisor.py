import sys
from unittest.mock import Mock

import pytest
from support.helpers import wait_until
from support.runs import read_event_log

from thinkworth.runner import retry
from thinkworth.runner.worker import supervisor


@pytest.mark.parametrize(
    ("script", "timeout", "cause"),
    [
        ("raise SystemExit(3)", 120, "ChildProcessError('exit status 3')"),
        ("import time; time.sleep(120)", 0, "TimeoutError('no heartbeat for 0 s')"),
    ],
    ids=["exit", "hang"],
)
def test_failed_worker_is_restarted_and_logged(monkeypatch, script, timeout, cause):
    monkeypatch.setattr(supervisor, "HEARTBEAT_TIMEOUT_SECONDS", timeout)
    monkeypatch.setattr(supervisor, "POLL_SECONDS", 0.01)
    monkeypatch.setattr(retry, "DEFAULT_DELAY_SECONDS", 0)
    queue = Mock(last_heartbeat=0)
    with supervisor.supervise_worker(queue, [sys.executable, "-S", "-c", script], "secret-token"):
        wait_until(lambda: queue.requeue_interrupted_runs.call_count >= 2)
    log_text = read_event_log()
    assert f"Worker failed (attempt 2): {cause}. Retrying in 0 s." in log_text
    assert log_text.count("Started a worker") >= 2 and "secret-token" not in log_text
