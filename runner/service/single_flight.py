"""A single-flight cache: concurrent and later callers share one computation.

Results stay until they are evicted. Failures expire, since a server can restart and a disk or file can be repaired.
"""

import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.templates.rendering.sandbox import TemplateCompileError, TemplateRejectedError

# A rejected template costs seconds of CPU time and nearly always fails again, unless its sandbox was killed.
REJECTION_TTL_SECONDS = 60
# A polling caller must observe a cached failure, or it would restart the call indefinitely.
POLLED_FAILURE_TTL_SECONDS = 10
_REJECTIONS = (TemplateRejectedError, TemplateCompileError)

_lock = threading.Lock()


@dataclass
class _Entry:
    future: Future[Any] | None = None
    failed_at: float = 0  # time.monotonic() of the last failure

    def is_expired(self, failure_ttl_seconds: float) -> bool:
        if self.future is None or not self.future.done() or (error := self.future.exception()) is None:
            return False
        ttl_seconds = REJECTION_TTL_SECONDS if isinstance(error, _REJECTIONS) else failure_ttl_seconds
        return time.monotonic() - self.failed_at >= ttl_seconds


def submit_cached[Result](function: Callable[..., Result], *args: Hashable) -> Future[Result]:
    """Return a future for `function(*args)`, run on its own thread, so that a page rerun joins the same call."""
    return _get_future(function, args, POLLED_FAILURE_TTL_SECONDS)


def call_cached[Result](function: Callable[..., Result], *args: Hashable) -> Result:
    """Return the cached result of `function(*args)`. The next call retries any failure except a template rejection."""
    future = _get_future(function, args, failure_ttl_seconds=0)
    # Raise a new error: reraising `error` would add every caller's frames to its traceback.
    if isinstance(error := future.exception(), UserError):
        raise UserError(str(error))
    return future.result()


def _get_future[Result](
    function: Callable[..., Result], args: tuple[Hashable, ...], failure_ttl_seconds: float
) -> Future[Result]:
    with _lock:  # without the lock, concurrent lru_cache misses would create duplicate entries
        entry = _get_entry(function, args)
        if entry.future is None or entry.is_expired(failure_ttl_seconds):
            entry.future = _start_thread(entry, function, args)
        return entry.future


@lru_cache(maxsize=256)
def _get_entry(function: Callable[..., Any], args: tuple[Hashable, ...]) -> _Entry:
    return _Entry()


def _start_thread[Result](entry: _Entry, function: Callable[..., Result], args: tuple[Hashable, ...]) -> Future[Result]:
    future: Future[Result] = Future()

    def resolve_future() -> None:
        try:
            future.set_result(function(*args))
        except Exception as error:
            entry.failed_at = time.monotonic()
            future.set_exception(error)

    # Use a daemon thread: an executor thread would block shutdown until a large file is hashed.
    threading.Thread(target=resolve_future, daemon=True).start()
    return future
