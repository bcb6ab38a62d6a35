"""The interfaces that the local and the Dask backend implement."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from typing import Any, Protocol

from thinkworth.runner.llama.client.stream import Completion
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.worker.endpoints.endpoint import Endpoint, ServerRequirements
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.preflight.checks import ConfigurationGroup
from thinkworth.runner.worker.scheduling.job_queue import JobQueue
from thinkworth.runner.worker.scheduling.slot_scheduler import AnswerCallback, BatchSettings

type PoolContext = AbstractAsyncContextManager[ServerPool]


class ServerPool(Protocol):
    primary: Endpoint  # the server that is calibrated and recorded in the metadata
    identities: set[str]  # the servers' non-null `Endpoint.identity` values

    @property
    def size(self) -> int: ...

    @property
    def is_rate_limited(self) -> bool: ...

    def list_streams(self) -> list[tuple[Job, Completion]]:
        """Return the replies that are streaming in this process. Any thread may call it."""

    async def call_primary[T](self, function: Callable[..., Awaitable[T]], *args: Any) -> T:
        """Call `function` with the primary's SlotScheduler and `args`."""

    async def run_jobs(self, queue: JobQueue, settings: BatchSettings, on_answer: AnswerCallback) -> None: ...


class ExecutionBackend(Protocol):
    def prepare_groups(self, assignment: Assignment) -> list[ConfigurationGroup]: ...

    def open_pool(self, group: ConfigurationGroup, requirements: ServerRequirements) -> PoolContext: ...
