"""Progress reporting for slow setup steps."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

POLL_SECONDS = 0.1
# The callback receives the step's description and completed fraction (or None). It may raise to cancel the operation.
ProgressCallback = Callable[[str, float | None], None]


class _Aborted(BaseException):
    """A BaseException, so that a library's download retry loop does not catch it."""


@contextmanager
def run_in_background(
    task: Callable[[ProgressCallback], object], progress: ProgressCallback
) -> Iterator[ProgressCallback]:
    """Call `task` on a thread during the block, then wait for it while forwarding its progress to `progress`.

    The block reports through the yielded callback. If either side raises, the other stops at its next report.
    """
    abort_event = threading.Event()
    task_state: tuple[str, float | None] = "Starting", None

    def report_task_progress(step: str, fraction: float | None) -> None:
        nonlocal task_state
        task_state = step, fraction
        if abort_event.is_set():
            raise _Aborted

    def report_block_progress(step: str, fraction: float | None) -> None:
        if future.done() and future.exception():
            raise _Aborted
        progress(step, fraction)

    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(task, report_task_progress)
        try:
            with suppress(_Aborted):
                yield report_block_progress
            while wait([future], POLL_SECONDS).not_done:
                progress(*task_state)
            future.result()
        finally:
            abort_event.set()


@contextmanager
def acquire_file_lock(target: Path, progress: ProgressCallback) -> Iterator[None]:
    """Acquire an inter-process lock on `target`, reporting progress while blocked."""
    lock = FileLock(f"{target}.lock")
    while not lock.is_locked:
        try:
            lock.acquire(timeout=1)
        except Timeout:
            progress(f"Waiting for another process that is preparing {target.name}", None)
    try:
        yield
    finally:
        lock.release()


async def await_with_progress[T](
    awaitable: Awaitable[T], progress: ProgressCallback, step: str, fraction: float | None = None
) -> T:
    """Await `awaitable` while reporting `step`, and cancel it if `progress` raises."""
    task = asyncio.ensure_future(awaitable)
    try:
        while not task.done():
            progress(step, fraction)
            await asyncio.wait([task], timeout=POLL_SECONDS)
        return task.result()
    finally:
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)
