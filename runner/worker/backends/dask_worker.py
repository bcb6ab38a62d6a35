"""The Dask backend's worker side: one llama-server and SlotScheduler, reused across tasks."""

import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from anyio.from_thread import start_blocking_portal
from distributed import get_worker, secede

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.errors import ServerUnavailableError, UserError
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.worker.endpoints.endpoint import Endpoint, ServerRequirements
from thinkworth.runner.worker.endpoints.managed import start_managed_endpoint
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.preflight.checks import ConfigurationGroup, prepare_groups
from thinkworth.runner.worker.scheduling.crash_isolation import CrashLog
from thinkworth.runner.worker.scheduling.job_queue import JobQueue
from thinkworth.runner.worker.scheduling.slot_scheduler import BatchSettings, SlotScheduler

IDLE_TIMEOUT_SECONDS = 60  # stops the server if the Dask client has exited
POLL_SECONDS = 0.01
MAX_RECENT_ANSWERS = 2048  # exceeds the job count of a worker's concurrent tasks
_MATCHING_FIELDS = {"model_hash": "model file", "server_build": "llama-server build", "flags": "file in its flags"}

Fields = dict[str, Any]  # an endpoint's `metadata_fields`


class TaskResult(NamedTuple):
    answers: list[AnswerRecord]
    crashes: CrashLog
    error: ServerUnavailableError | None


def _ignore_progress(step: str, fraction: float | None) -> None:
    """Discard progress, since a Dask worker has no channel to report it on."""


class _WorkerServerHandle:
    def __init__(self, requirements: ServerRequirements) -> None:
        self.requirements, self.reference_count, self.used_at = requirements, 0, time.monotonic()
        self._calls: list[Future[Any]] = []
        self.recent_answers: deque[AnswerRecord] = deque(maxlen=MAX_RECENT_ANSWERS)
        with ExitStack() as stack:
            endpoint = stack.enter_context(start_managed_endpoint(requirements, _ignore_progress))
            self._portal = stack.enter_context(start_blocking_portal())
            scheduler = SlotScheduler(endpoint, requirements.spec.solo)
            self.scheduler = stack.enter_context(self._portal.wrap_async_context_manager(scheduler))
            self._stack = stack.pop_all()

    def start_call[T](self, function: Callable[..., Awaitable[T]], *args: Any) -> Future[T]:
        call: Future[T] = self._portal.start_task_soon(function, self.scheduler, *args)
        self._calls = [*(future for future in self._calls if not future.done()), call]
        return call

    def cancel_calls(self) -> None:
        for call in self._calls:
            call.cancel()

    def close(self) -> None:
        self.cancel_calls()
        self._stack.close()


_handles: dict[str, _WorkerServerHandle] = {}  # server handles by worker ID
_handles_changed = threading.Condition()


@contextmanager
def _acquire_server(requirements: ServerRequirements, expected_fields: Fields) -> Iterator[_WorkerServerHandle]:
    worker = get_worker()
    with _handles_changed:
        while (handle := _handles.get(worker.id)) and handle.requirements != requirements:
            if handle.reference_count:  # one run per worker, since concurrent runs would bias each other's timings
                _handles_changed.wait()
            else:
                _handles.pop(worker.id).close()
        if worker.id not in _handles:
            _handles[worker.id] = _WorkerServerHandle(requirements)
            threading.Thread(target=_close_when_idle, args=[worker.id, _handles[worker.id]], daemon=True).start()
        handle = _handles[worker.id]
        handle.reference_count += 1
    try:
        for name, description in _MATCHING_FIELDS.items():
            if expected_fields and handle.scheduler.endpoint.metadata_fields[name] != expected_fields[name]:
                raise UserError(
                    f"The Dask worker {worker.address} has a different {description} from the others, so its answers "
                    "would not be comparable. Make them identical or stop that worker, then resume the run."
                )
        yield handle
    except CancelledError as error:
        raise ServerUnavailableError("A Dask worker's requests were cancelled.") from error
    except ServerUnavailableError:
        _close_server(worker.id, handle)  # the next task starts a new server
        raise
    finally:
        with _handles_changed:
            handle.reference_count, handle.used_at = handle.reference_count - 1, time.monotonic()
            _handles_changed.notify_all()


def _close_server(worker_id: str, handle: _WorkerServerHandle) -> None:
    with _handles_changed:
        if _handles.get(worker_id) is handle:
            _handles.pop(worker_id).close()
            _handles_changed.notify_all()


def _close_when_idle(worker_id: str, handle: _WorkerServerHandle) -> None:
    while _handles.get(worker_id) is handle:
        time.sleep(1)
        with _handles_changed:
            if not handle.reference_count and time.monotonic() > handle.used_at + IDLE_TIMEOUT_SECONDS:
                _close_server(worker_id, handle)


def prepare_managed_groups(assignment: Assignment) -> list[ConfigurationGroup]:
    return prepare_groups(assignment, _ignore_progress, is_attached=False)


def describe_endpoint(requirements: ServerRequirements) -> Endpoint:
    with _acquire_server(requirements, {}) as handle:
        endpoint = handle.scheduler.endpoint
        return replace(endpoint, server=Server(endpoint.server.url))  # omits the API key


def call_scheduler[T](
    requirements: ServerRequirements, expected_fields: Fields, function: Callable[..., Awaitable[T]], *args: Any
) -> T:
    with _acquire_server(requirements, expected_fields) as handle:
        return handle.start_call(function, *args).result()


def run_task(
    requirements: ServerRequirements, fields: Fields, settings: BatchSettings, crashes: CrashLog, jobs: list[Job]
) -> TaskResult:
    """Run `jobs`. Return a lost server's error in the result, to preserve finished answers and crash suspects."""
    answers: list[AnswerRecord] = []

    def record_answer(answer: AnswerRecord) -> None:
        answers.append(answer)
        handle.recent_answers.append(answer)

    try:
        with _acquire_server(requirements, fields) as handle:
            queue = JobQueue(jobs, crashes=crashes)
            future = handle.start_call(SlotScheduler.run_jobs, queue, settings, record_answer)
            while queue.pending_count and not future.done():
                time.sleep(POLL_SECONDS)
            secede()  # type: ignore[no-untyped-call]  # every job has a slot, so Dask may start the next task
            future.result()
    except ServerUnavailableError as error:
        return TaskResult(answers, crashes, error)
    return TaskResult(answers, crashes, None)


def cancel_requests(requirements: ServerRequirements, dask_worker: Any) -> list[AnswerRecord]:
    """Cancel the requests in flight, and return the recent answers, which the client may not have received."""
    if (handle := _handles.get(dask_worker.id)) and handle.requirements == requirements:
        handle.cancel_calls()
        return list(handle.recent_answers.copy())
    return []


def close_server(requirements: ServerRequirements, dask_worker: Any) -> None:
    """Close the server in a thread, since Dask calls this on the worker's event loop."""
    if (handle := _handles.get(dask_worker.id)) and handle.requirements == requirements:
        threading.Thread(target=_close_server, args=[dask_worker.id, handle]).start()
