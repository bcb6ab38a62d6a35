"""Measure how much other processes or other clients delayed a request."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

import psutil

from thinkworth.runner.errors import UserError
from thinkworth.runner.worker.endpoints.endpoint import Endpoint
from thinkworth.runner.worker.endpoints.retrying_client import read_seconds_variable

MAX_CONTENTION_MEASURED = 0.15  # a latency with higher contention is not reported as measured
DEFAULT_TIMEOUT_SECONDS = 60
POLL_SECONDS = 2
IDLE_POLL_SECONDS = 0.1
NEGLIGIBLE_STALL_SECONDS = 0.05
COMPUTE_THREAD_SHARE = 0.25  # minimum CPU time relative to the busiest thread; excludes HTTP threads


@dataclass
class Contention:
    share: float | None = None  # fraction of elapsed time lost to other load; None if unobservable

    @property
    def is_negligible(self) -> bool:
        return (self.share or 0) <= MAX_CONTENTION_MEASURED


class ContentionError(Exception):
    """Other load delayed a request whose latency was being measured."""


def get_contention_timeout() -> int:
    """Return the seconds to wait for contention to end before latency is withheld."""
    return read_seconds_variable("THINKWORTH_CONTENTION_WAIT_SECONDS", DEFAULT_TIMEOUT_SECONDS)


@asynccontextmanager
async def measure_contention(endpoint: Endpoint, request_count: int = 1) -> AsyncIterator[Contention]:
    """Measure contention while the block sends `request_count` concurrent requests. The result is set on exit."""
    contention, initial_busy_count = Contention(), await _count_busy_slots(endpoint)
    start_times, start_steal, start_time = _read_thread_times(endpoint.pid), _read_steal_seconds(), monotonic()
    yield contention
    duration, end_times = monotonic() - start_time, _read_thread_times(endpoint.pid)
    if end_times:
        stall_seconds = compute_stall_seconds(start_times, end_times, _read_steal_seconds() - start_steal)
        contention.share = min(1, stall_seconds / duration) if stall_seconds > NEGLIGIBLE_STALL_SECONDS else 0
    if busy_count := max(initial_busy_count, await _count_busy_slots(endpoint)):
        contention.share = max(contention.share or 0, busy_count / (busy_count + request_count))


async def wait_until_idle(endpoint: Endpoint) -> None:
    """Wait, up to the contention timeout, until an attached llama-server has no busy slot."""
    deadline = monotonic() + get_contention_timeout()
    while await _count_busy_slots(endpoint) and monotonic() < deadline:
        await asyncio.sleep(IDLE_POLL_SECONDS)


def compute_stall_seconds(
    start_times: dict[Path, tuple[float, float]], end_times: dict[Path, tuple[float, float]], steal_seconds: float
) -> float:
    """Sum the compute threads' time without a CPU. They share a barrier, so one delay stalls them all."""
    deltas = []
    for thread, (run_seconds, queued_seconds) in end_times.items():
        start_run_seconds, start_queued_seconds = start_times.get(thread, (0, 0))
        deltas.append((run_seconds - start_run_seconds, queued_seconds - start_queued_seconds))
    threshold = COMPUTE_THREAD_SHARE * max(run_seconds for run_seconds, _ in deltas)
    return sum(queued_seconds + steal_seconds for run_seconds, queued_seconds in deltas if run_seconds > threshold)


def _read_thread_times(pid: int | None) -> dict[Path, tuple[float, float]]:
    """Return each thread's seconds on a CPU and in a run queue, for the process and its children. Linux only."""
    times = {}
    with suppress(psutil.Error):
        for process in [root := psutil.Process(pid), *root.children(recursive=True)] if pid else ():
            for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
                with suppress(OSError):  # the thread has exited
                    run_ns, queued_ns, _ = path.read_text().split()
                    times[path] = int(run_ns) / 1e9, int(queued_ns) / 1e9
    return times


def _read_steal_seconds() -> float:
    """Return the mean time per CPU that a hypervisor allocated to other guests."""
    return getattr(psutil.cpu_times(), "steal", 0.0) / (psutil.cpu_count() or 1)


async def _count_busy_slots(endpoint: Endpoint) -> int:
    if endpoint.is_llama_server and not endpoint.is_managed:
        with suppress(UserError, ValueError, LookupError, TypeError):  # /slots may be disabled
            response = await asyncio.to_thread(endpoint.server.send_request, "/slots")
            return sum(slot["is_processing"] for slot in response.json())
    return 0
