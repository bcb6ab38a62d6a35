"""The Dask backend's client. A task contains a few questions' jobs, and Dask reschedules it if its worker exits."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from itertools import chain, groupby
from typing import Any

from distributed import Client, KilledWorker

from thinkworth.db.tables import AnswerId, AnswerRecord
from thinkworth.runner.errors import ServerUnavailableError, UserError
from thinkworth.runner.llama.client.stream import Completion
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.logs import logger
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.worker.backends import dask_worker
from thinkworth.runner.worker.backends.base import ExecutionBackend, ServerPool
from thinkworth.runner.worker.backends.local import LocalBackend
from thinkworth.runner.worker.endpoints.endpoint import Endpoint, ServerRequirements
from thinkworth.runner.worker.jobs.job import Job, get_length_rank
from thinkworth.runner.worker.preflight.checks import ConfigurationGroup, prepare_groups
from thinkworth.runner.worker.scheduling.job_queue import JobQueue
from thinkworth.runner.worker.scheduling.slot_scheduler import AnswerCallback, BatchSettings

POLL_SECONDS = 0.02
WORKER_REFRESH_SECONDS = 1
CONNECT_TIMEOUT_SECONDS = 10
JOBS_PER_SLOT = 2  # limits submitted jobs; early stopping can still cancel the jobs pending on the client
MAX_TASK_RETRIES = 3
MAX_TASKS_WITHOUT_PROGRESS = 8  # consecutive tasks that lost their server before any answer

_SubmittedTasks = dict[Any, tuple[list[Job], list[str] | None]]  # maps a future to its jobs and allowed workers


@contextmanager
def connect_to_cluster(address: str, progress: ProgressCallback) -> Iterator[ExecutionBackend]:
    progress(f"Connecting to the scheduler at {address}", None)
    try:
        client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except OSError as error:
        raise ServerUnavailableError(f"No Dask scheduler responds at {address}. Check --scheduler.") from error
    except ValueError as error:
        raise UserError(f"--scheduler must be an address such as tcp://10.0.0.5:8786 (got {address!r}).") from error
    with client:
        yield _DaskBackend(client, progress)


class _DaskBackend:
    def __init__(self, client: Any, progress: ProgressCallback) -> None:
        self.client, self.progress = client, progress
        self._machines: dict[str, str] = {}
        self._refreshed_at = 0.0

    def list_machines(self) -> dict[str, str]:
        """Return the hardware description by worker address."""
        if time.monotonic() > self._refreshed_at + WORKER_REFRESH_SECONDS:
            try:
                workers = set(self.client.nthreads())
                if new_workers := list(workers - self._machines.keys()):
                    describe_hardware = resources.describe_available_hardware
                    self._machines |= self.client.run(describe_hardware, workers=new_workers, on_error="ignore")
            except Exception as error:  # Dask raises a bare Exception once its client has closed
                raise ServerUnavailableError(f"The Dask scheduler stopped responding ({error}).") from error
            if bad_workers := workers - self._machines.keys():
                self.progress(f"Excluding {min(bad_workers)}, where Thinkworth is not installed", None)
            self._machines = {address: self._machines[address] for address in sorted(workers - bad_workers)}
            self._refreshed_at = time.monotonic()
        return self._machines

    def prepare_groups(self, assignment: Assignment) -> list[ConfigurationGroup]:
        """Prepare managed groups on a worker, so that the client needs no model. API keys are not sent."""
        self._calibrated_machines = {metadata.machine for metadata in assignment.setups.values()}
        step = "Getting the model and checking its templates, on a Dask worker"
        redacted_copy = assignment.model_copy(update={"server_keys": {}})
        call = self.call_on_worker(self._select_primary(), step, dask_worker.prepare_managed_groups, redacted_copy)
        return [*asyncio.run(call), *prepare_groups(assignment, self.progress, is_attached=True)]

    @asynccontextmanager
    async def open_pool(self, group: ConfigurationGroup, requirements: ServerRequirements) -> AsyncIterator[ServerPool]:
        if group.attached:
            async with LocalBackend(self.progress).open_pool(group, requirements) as attached_pool:
                yield attached_pool
            return
        try:
            address, step = self._select_primary(), "Starting llama-server on a Dask worker"
            endpoint = await self.call_on_worker(address, step, dask_worker.describe_endpoint, requirements)
            self._calibrated_machines = {self._machines.get(address)}
            yield _DaskPool(self, requirements, address, endpoint)
        finally:
            with suppress(Exception):  # an unreachable server exits at its idle timeout
                self.client.run(dask_worker.close_server, requirements, on_error="ignore")

    async def call_on_worker(self, worker: str, step: str | None, function: Callable[..., Any], *args: Any) -> Any:
        future = self.client.submit(function, *args, workers=[worker], pure=False)
        try:
            while not future.done():
                if worker not in self.list_machines():
                    raise ServerUnavailableError(f"The Dask worker {worker} was lost.")
                if step:
                    self.progress(step, None)
                await asyncio.sleep(POLL_SECONDS)
            return _get_result(future)
        finally:
            future.release()

    def _select_primary(self) -> str:
        """Select a worker, preferring calibrated hardware so that a run's timings come from one machine type."""
        while not (machines := self.list_machines()):
            self.progress("Waiting for a Dask worker that has Thinkworth installed", None)
            time.sleep(POLL_SECONDS * 10)
        return min(machines, key=lambda address: machines[address] not in self._calibrated_machines)


class _DaskPool:
    def __init__(self, backend: _DaskBackend, requirements: ServerRequirements, address: str, primary: Endpoint):
        self.primary, self._backend, self._requirements = primary, backend, requirements
        self._primary_address, self._primary_hardware = address, backend.list_machines().get(address)
        self.identities = set(filter(None, [primary.identity]))
        self.is_rate_limited = False
        self._tasks_without_progress = 0

    @property
    def size(self) -> int:
        return 1 if self._requirements.spec.solo else len(self._backend.list_machines())

    def list_streams(self) -> list[tuple[Job, Completion]]:
        return []

    async def call_primary[T](self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        matches = self._find_matching_workers(self.primary.machine)
        if matches and self._primary_address not in matches:
            self._primary_address = matches[0]
        call = partial(dask_worker.call_scheduler, self._requirements, self.primary.metadata_fields)
        result: T = await self._backend.call_on_worker(self._primary_address, None, call, function, *args)
        return result

    async def run_jobs(self, queue: JobQueue, settings: BatchSettings, on_answer: AnswerCallback) -> None:
        slot_count = settings.max_concurrency or self.primary.slots
        pending_tasks, active_tasks = deque(_split_into_tasks(queue, slot_count)), _SubmittedTasks()
        call = dask_worker.run_task, self._requirements, self.primary.metadata_fields, settings, queue.crashes
        submit_task = partial(self._backend.client.submit, *call, retries=MAX_TASK_RETRIES, pure=False)
        try:
            while pending_tasks or active_tasks:
                while pending_tasks and not queue.is_paused and self._has_capacity(active_tasks, slot_count):
                    if jobs := list(filter(queue.is_required, pending_tasks.popleft())):
                        workers = self._select_workers(queue.affinity.get(jobs[0].entry.question))
                        active_tasks[submit_task(jobs, workers=workers)] = jobs, workers
                await asyncio.sleep(POLL_SECONDS)
                pending_tasks.extendleft(self._collect_results(active_tasks, queue, on_answer))
        finally:
            for future in active_tasks:
                future.release()
            answers: dict[str, list[AnswerRecord]] = {}
            with suppress(Exception):  # in-flight requests would bias the next timing sample
                answers = self._backend.client.run(dask_worker.cancel_requests, self._requirements, on_error="ignore")
            for answer in chain.from_iterable(answers.values()):  # `on_answer` ignores duplicates
                on_answer(answer)

    def _has_capacity(self, active_tasks: _SubmittedTasks, slot_count: int) -> bool:
        job_count = sum(_count_initial_requests(jobs) for jobs, _ in active_tasks.values())
        return len(active_tasks) <= self.size or job_count < max(self.size, 1) * slot_count * JOBS_PER_SLOT

    def _collect_results(
        self, active_tasks: _SubmittedTasks, queue: JobQueue, on_answer: AnswerCallback
    ) -> list[list[Job]]:
        """Record finished tasks, and return the jobs that lost their server or all their allowed workers."""
        retry_tasks = []
        for future, (jobs, workers) in sorted(active_tasks.items(), key=lambda item: item[0].status != "finished"):
            if future.done():
                retry_tasks.append(self._accept_result(_get_result(future), jobs, queue, on_answer))
            elif workers and self._backend.list_machines().keys().isdisjoint(workers):
                retry_tasks.append(jobs)
            elif any(map(queue.is_required, jobs)):
                continue
            del active_tasks[future]
            future.release()
        return retry_tasks

    def _accept_result(
        self, result: dask_worker.TaskResult, jobs: list[Job], queue: JobQueue, on_answer: AnswerCallback
    ) -> list[Job]:
        """Record a task's answers, and return its unanswered jobs."""
        evidence_count = queue.crashes.evidence_count
        queue.crashes.merge_counts(result.crashes)
        for answer in result.answers:
            queue.affinity[answer.question] = answer.machine or ""
            on_answer(answer)
        has_progress = result.answers or queue.crashes.evidence_count > evidence_count
        self._tasks_without_progress = 0 if has_progress else self._tasks_without_progress + 1
        if result.error and self._tasks_without_progress > MAX_TASKS_WITHOUT_PROGRESS:
            raise result.error
        if result.error:
            logger.warning("A Dask task lost its server. Resubmitting its unanswered jobs.")
        answered_ids = set(map(AnswerId.from_answer, result.answers))
        return [job for job in jobs if job.answer_id not in answered_ids]

    def _select_workers(self, machine: str | None) -> list[str] | None:
        """Return the workers that match `machine`, or None (no restriction) if none or all match."""
        if self._requirements.spec.solo:
            if self._primary_address not in self._backend.list_machines():
                raise ServerUnavailableError(f"The Dask worker {self._primary_address} was lost.")
            return [self._primary_address]
        matches = self._find_matching_workers(machine)
        return matches if 0 < len(matches) < self.size else None

    def _find_matching_workers(self, machine: str | None) -> list[str]:
        """Return the workers whose available hardware matches `machine`, which lists only the hardware in use."""
        expected_hardware = self._primary_hardware if machine == self.primary.machine else machine
        return [address for address, hardware in self._backend.list_machines().items() if hardware == expected_hardware]


def _split_into_tasks(queue: JobQueue, slot_count: int) -> Iterator[list[Job]]:
    """Yield tasks of about `slots` jobs. Each has questions on one passage, with all their configurations."""

    def get_question_key(job: Job) -> tuple[int, int]:
        return job.entry.question, job.repeat

    def get_passage_key(job: Job) -> tuple[int, int, str]:
        return job.entry.block, job.entry.passage, queue.affinity.get(job.entry.question, "")

    ordered_jobs = sorted(queue.jobs, key=lambda job: (get_passage_key(job), get_question_key(job)))
    for _, jobs in groupby(ordered_jobs, get_passage_key):
        task: list[Job] = []
        for _, question_jobs in groupby(jobs, get_question_key):
            if _count_initial_requests(task) >= slot_count:
                yield sorted(task, key=get_length_rank)
                task = []
            task += question_jobs
        yield sorted(task, key=get_length_rank)


def _count_initial_requests(jobs: list[Job]) -> int:
    """Count the jobs that need a slot of their own, which a branch does not."""
    return sum(job.leader_id is None for job in jobs)


def _get_result(future: Any) -> Any:
    if future.cancelled():
        raise ServerUnavailableError("The Dask scheduler cancelled the run's tasks.")
    try:
        return future.result(timeout=CONNECT_TIMEOUT_SECONDS)
    except (KilledWorker, TimeoutError) as error:
        raise ServerUnavailableError("A Dask worker was lost. See its log.") from error
