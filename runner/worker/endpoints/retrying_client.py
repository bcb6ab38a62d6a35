"""Retry transient request failures, and detect stalled streams and unavailable servers."""

import asyncio
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from thinkworth.runner import retry
from thinkworth.runner.errors import ServerUnavailableError, UserError
from thinkworth.runner.llama.client.connection import MAX_IDLE_SECONDS, Connection
from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.llama.client.stream import Completion, RequestFailedError, StreamTimeoutError
from thinkworth.runner.runs.metadata import LatencyProfile
from thinkworth.runner.worker.endpoints.endpoint import Endpoint

MAX_RETRY_AFTER_SECONDS = 300  # limits Retry-After on HTTP 5xx; Connection handles HTTP 429
DEFAULT_STALL_SECONDS = 60
# The profile that is assumed until calibration: a large model on a CPU.
WORST_CASE_PROFILE = LatencyProfile(overhead_ms=0, prompt_token_ms=150, token_ms=1000, depth=0)
TIMEOUT_SAFETY_FACTOR = 4
CHARACTERS_PER_TOKEN = 2


class RequestResult(NamedTuple):
    completion: Completion  # may be partial if `failure` is set
    failure: RequestFailedError | None = None
    has_concurrent_failure: bool = False  # other requests failed during this request's attempts
    is_contended: bool = False


def read_seconds_variable(name: str, default: int, minimum: int = 0) -> int:
    value = os.environ.get(name) or str(default)
    if not value.isdecimal() or int(value) < minimum:
        raise UserError(f"{name} must be a whole number of seconds, at least {minimum} (got {value!r}).")
    return int(value)


class RetryingClient:
    def __init__(self, connection: Connection, endpoint: Endpoint, get_profile: Callable[[], LatencyProfile | None]):
        self._connection, self._endpoint, self._get_profile = connection, endpoint, get_profile
        self._stall_seconds = read_seconds_variable("THINKWORTH_STALL_SECONDS", DEFAULT_STALL_SECONDS, minimum=1)
        self._failure_count = 0
        self._in_flight: dict[int, tuple[Completion, int]] = {}  # (completion, request characters) by object ID

    async def send_request(
        self, body: RequestBody, *, should_retry: bool = True, on_start: Callable[[Completion], None] = lambda _: None
    ) -> RequestResult:
        """Send `body`, doubling the idle timeout with each retry. Return the last attempt's result."""
        initial_count, delays = self._failure_count, retry.REQUEST_DELAYS if should_retry else ()
        results: list[RequestResult] = []

        async def send_attempt(attempt_number: int) -> RequestResult:
            if results:  # another server may have bound the port during the delay
                await self.check_server_unchanged(results[-1].failure)
            on_start(completion := Completion())
            failure = await self.send_body(body, completion, timeout_factor=2 ** (attempt_number - 1))
            if failure is None:
                return RequestResult(completion)
            results.append(RequestResult(completion, failure))
            self._failure_count += 1
            await self.check_server_unchanged(failure)
            if isinstance(failure, StreamTimeoutError) and attempt_number <= len(delays):
                await self.check_server_health(body)
            raise failure

        get_delay = partial(_get_delay, delays)
        with suppress(RequestFailedError):
            return await retry.await_with_retries(send_attempt, "Request", RequestFailedError, get_delay)
        completion, failure, *_ = results[-1]
        if not failure or failure.is_kv_cache_full:
            return RequestResult(completion, failure)
        await self.check_server_health(body)
        has_other_failures = self._failure_count - initial_count > len(results)
        return RequestResult(completion, failure, has_other_failures and not failure.is_permanent)

    async def check_server_unchanged(self, cause: Exception | None = None) -> None:
        """Raise if the server is down, is loading, has changed or rejects the API key."""
        if not await asyncio.to_thread(self._endpoint.is_unchanged):
            raise ServerUnavailableError(f"The server at {self._endpoint.server.url} stopped responding.") from cause

    async def check_server_health(self, body: RequestBody) -> None:
        """Raise if a minimal request fails, so that a server failure is not stored as job errors."""
        # OpenAI rejects a token limit too small for any output.
        limit_fields = {"max_completion_tokens": 16} if "max_completion_tokens" in body else {"max_tokens": 1}
        probe: RequestBody = {"messages": [{"role": "user", "content": "Hello"}], **limit_fields}
        probe |= {"id_slot": body["id_slot"]} if "id_slot" in body else {}
        probe |= {"ignore_eos": True} if self._endpoint.is_llama_server else {}
        failure = await self.send_body(probe, Completion())
        if failure and not failure.is_kv_cache_full:
            url = self._endpoint.server.url
            raise ServerUnavailableError(f"The server at {url} fails every request: {failure}") from failure

    async def wait_until_healthy(self, body: RequestBody) -> None:
        def get_delay(error: ServerUnavailableError, attempt: int) -> float | None:
            return retry.REQUEST_DELAYS[attempt - 1] if attempt <= len(retry.REQUEST_DELAYS) else None

        async for attempt in retry.create_async_retrying("Health probe", ServerUnavailableError, get_delay):
            with attempt:
                await self.check_server_health(body)

    async def send_body(
        self, body: RequestBody, completion: Completion, *, timeout_factor: int = 1, can_queue: bool = False
    ) -> RequestFailedError | None:
        """Stream one attempt into `completion`, and return its failure. `can_queue` allows a late first token."""

        def get_idle_timeout() -> float:
            is_queued = can_queue and not completion.chunk_count
            return MAX_IDLE_SECONDS if is_queued else timeout_factor * self._compute_timeout()

        self._in_flight[id(completion)] = completion, len(str(body))
        try:
            await self._connection.stream_completion(body, completion, get_idle_timeout)
        except RequestFailedError as error:
            return error
        finally:
            del self._in_flight[id(completion)]
        return None

    def _compute_timeout(self) -> float:
        """Return the idle timeout. Evaluating a pending prompt blocks every stream, for minutes on a CPU."""
        profile = self._get_profile() or WORST_CASE_PROFILE
        pending_chars = sum(char_count for reply, char_count in self._in_flight.values() if not reply.chunk_count)
        prompt_ms = pending_chars / CHARACTERS_PER_TOKEN * profile.prompt_token_ms
        step_ms = len(self._in_flight) * profile.token_ms
        return self._stall_seconds + TIMEOUT_SAFETY_FACTOR * (prompt_ms + step_ms) / 1000


def _get_delay(delays: Sequence[float], error: RequestFailedError, attempt: int) -> float | None:
    if error.is_permanent or error.is_kv_cache_full or attempt > len(delays):
        return None
    return max(delays[attempt - 1], min(error.retry_after or 0, MAX_RETRY_AFTER_SECONDS))
