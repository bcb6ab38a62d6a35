"""Client-side handling of HTTP 429, shared by all requests on one connection."""

import asyncio
import math
from time import monotonic

from thinkworth.runner import formatting
from thinkworth.runner.errors import RateLimitError

MAX_RATE_LIMITED_SECONDS = 900  # maximum duration without an accepted request
MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.5, 60


class RateLimiter:
    def __init__(self, url: str) -> None:
        self._url = url
        self._retry_at = -math.inf
        self._limited_since: float | None = None

    @property
    def is_waiting(self) -> bool:
        return monotonic() < self._retry_at

    async def wait_for_retry(self) -> None:
        while self.is_waiting:
            await asyncio.sleep(self._retry_at - monotonic())

    def record_success(self) -> None:
        self._limited_since = None

    def record_rejection(self, retry_after: float | None, message: str) -> float:
        """Delay every request by `retry_after` seconds or, if None, by exponential backoff. Return the delay."""
        now = monotonic()
        self._limited_since = self._limited_since or now
        elapsed = now - self._limited_since
        delay = max(MIN_BACKOFF_SECONDS, min(elapsed, MAX_BACKOFF_SECONDS) if retry_after is None else retry_after)
        if elapsed + delay > MAX_RATE_LIMITED_SECONDS:
            cause = f"has rejected every request for {formatting.format_duration(elapsed)}"
            cause = cause if retry_after is None else f"asks to wait {formatting.format_duration(retry_after)}"
            raise RateLimitError(
                f"The server at {self._url} is rate-limited (HTTP 429: {message.rstrip('.')}), and {cause}. "
                "Resume the run when its limit has been reset or raised."
            )
        self._retry_at = max(self._retry_at, now + delay)
        return delay
