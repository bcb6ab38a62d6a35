"""Supervise the dashboard's worker process."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from time import monotonic

from thinkworth.runner.errors import StoreUnavailableError
from thinkworth.runner.logs import logger
from thinkworth.runner.processes import run_child_process
from thinkworth.runner.retry import create_retrying
from thinkworth.runner.runs.protocol import SupervisedQueue

POLL_SECONDS = 0.3
HEARTBEAT_TIMEOUT_SECONDS = 120


@contextmanager
def supervise_worker(queue: SupervisedQueue, command: list[str], token: str) -> Iterator[None]:
    """Run `command`. If the process exits or hangs, restart it and requeue its run, retaining the stored answers."""
    stop_event = threading.Event()

    def run_until_stopped() -> None:
        if stop_event.is_set():
            return
        try:
            with run_child_process(command, env=os.environ | {"THINKWORTH_TOKEN": token}) as worker:
                logger.info("Started a worker (PID %d).", worker.pid)
                started_at = monotonic()
                while not stop_event.wait(POLL_SECONDS):
                    if worker.poll() is not None:
                        raise ChildProcessError(f"exit status {worker.returncode}")
                    if monotonic() > max(started_at, queue.last_heartbeat) + HEARTBEAT_TIMEOUT_SECONDS:
                        raise TimeoutError(f"no heartbeat for {HEARTBEAT_TIMEOUT_SECONDS} s")
        finally:
            with suppress(StoreUnavailableError):  # the next claim retries
                queue.requeue_interrupted_runs()

    retrying = create_retrying("Worker", OSError, sleep=stop_event.wait)
    supervisor = threading.Thread(target=retrying, args=[run_until_stopped], daemon=True)
    supervisor.start()
    try:
        yield
    finally:
        stop_event.set()
        supervisor.join()
