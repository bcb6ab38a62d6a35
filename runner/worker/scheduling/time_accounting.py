"""Apportion a server's time equally among its concurrent requests."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import perf_counter


@dataclass(eq=False)
class RequestUsage:
    seconds: float = 0
    peak_concurrent: int = 0


class TimeMeter:
    def __init__(self) -> None:
        self._active: set[RequestUsage] = set()
        self._last_tick = perf_counter()
        self._virtual_time = 0.0  # seconds charged to a request that was active since the start

    @contextmanager
    def track_request(self) -> Iterator[RequestUsage]:
        start_time, concurrent_count = self._advance_clock(), len(self._active)
        self._active.add(usage := RequestUsage())
        for active_usage in self._active:
            if active_usage.peak_concurrent < concurrent_count:
                active_usage.peak_concurrent = concurrent_count
        try:
            yield usage
        finally:
            usage.seconds = self._advance_clock() - start_time
            self._active.remove(usage)

    def _advance_clock(self) -> float:
        self._virtual_time += ((now := perf_counter()) - self._last_tick) / max(len(self._active), 1)
        self._last_tick = now
        return self._virtual_time
