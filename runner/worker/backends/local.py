"""The local backend: one managed server, or a pool of attached servers with failover."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

from thinkworth.runner.errors import ServerUnavailableError
from thinkworth.runner.llama.client.stream import Completion
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.retry import create_async_retrying
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.worker.backends.base import ServerPool
from thinkworth.runner.worker.endpoints.endpoint import ServerRequirements, create_attached_endpoint
from thinkworth.runner.worker.endpoints.managed import start_managed_endpoint
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.preflight.checks import ConfigurationGroup, prepare_groups
from thinkworth.runner.worker.scheduling.job_queue import JobQueue
from thinkworth.runner.worker.scheduling.slot_scheduler import AnswerCallback, BatchSettings, SlotScheduler

RECONNECT_SECONDS = 5


class LocalBackend:
    def __init__(self, progress: ProgressCallback) -> None:
        self._progress = progress

    def prepare_groups(self, assignment: Assignment) -> list[ConfigurationGroup]:
        return prepare_groups(assignment, self._progress)

    @asynccontextmanager
    async def open_pool(self, group: ConfigurationGroup, requirements: ServerRequirements) -> AsyncIterator[ServerPool]:
        async with AsyncExitStack() as stack:
            endpoints = [create_attached_endpoint(server, requirements) for server in group.attached]
            endpoints = endpoints or [stack.enter_context(start_managed_endpoint(requirements, self._progress))]
            if is_solo := requirements.spec.solo:  # two servers may share a CPU
                del endpoints[1:]
            yield _LocalPool([await stack.enter_async_context(SlotScheduler(server, is_solo)) for server in endpoints])


class _LocalPool:
    def __init__(self, schedulers: list[SlotScheduler]) -> None:
        self.primary, self.size, self._schedulers = schedulers[0].endpoint, len(schedulers), schedulers
        self.identities = {scheduler.endpoint.identity for scheduler in schedulers if scheduler.endpoint.identity}
        self._unavailable: set[SlotScheduler] = set()

    @property
    def is_rate_limited(self) -> bool:
        return all(scheduler.connection.rate_limiter.is_waiting for scheduler in self._schedulers)

    def list_streams(self) -> list[tuple[Job, Completion]]:
        return [stream for scheduler in self._schedulers for stream in scheduler.streams.copy().items()]

    async def call_primary[T](self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        candidates = (scheduler for scheduler in self._schedulers if scheduler.endpoint.machine == self.primary.machine)
        return await function(min(candidates, key=self._unavailable.__contains__), *args)

    async def run_jobs(self, queue: JobQueue, settings: BatchSettings, on_answer: AnswerCallback) -> None:
        async def run_with_failover(scheduler: SlotScheduler) -> None:
            """Run jobs on `scheduler`. Fail over while its server is unavailable, and resume if it is unchanged."""

            def get_delay(error: ServerUnavailableError, attempt: int) -> float | None:
                self._unavailable.add(scheduler)
                update_machines()
                return RECONNECT_SECONDS if len(self._unavailable) < self.size else None

            async for attempt in create_async_retrying("Pooled server", ServerUnavailableError, get_delay):
                with attempt:
                    if scheduler in self._unavailable:
                        await scheduler.client.check_server_unchanged()
                        self._unavailable.remove(scheduler)
                        update_machines()
                    await scheduler.run_jobs(queue, settings, on_answer)

        def update_machines() -> None:
            queue.set_machines({scheduler.endpoint.machine for scheduler in {*self._schedulers} - self._unavailable})

        update_machines()
        tasks = [asyncio.create_task(run_with_failover(scheduler)) for scheduler in self._schedulers]
        try:
            for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
