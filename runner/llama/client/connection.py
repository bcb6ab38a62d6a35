"""Async evaluation client. It uses aiohttp, which uses less CPU time than httpx (see docs/benchmarks.md)."""

import asyncio
import json
import math
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from time import perf_counter
from typing import Any, Self

import aiohttp

from thinkworth.runner.errors import RateLimitError, ServerUnavailableError
from thinkworth.runner.llama.client.dialects import CLIENT_LIMIT_FIELD, get_max_tokens, remove_client_limit
from thinkworth.runner.llama.client.endpoint import RequestBody, Server, get_ssl_context, parse_error_message
from thinkworth.runner.llama.client.rate_limit import RateLimiter
from thinkworth.runner.llama.client.retry_after import parse_retry_after
from thinkworth.runner.llama.client.stream import Completion, RequestFailedError, StreamTimeoutError
from thinkworth.runner.retry import await_with_retries

REQUEST_TIMEOUT_SECONDS = 60
MAX_IDLE_SECONDS = 1800
MAX_CHUNKS_PER_TOKEN, MAX_EXTRA_CHUNKS = 1.5, 64
MAX_EVENT_BYTES = 2**24


class Connection:
    def __init__(self, server: Server) -> None:
        self.server, self.rate_limiter = server, RateLimiter(server.url)
        # llama-server closes the connection after a stream without notice, so reusing it would fail the next request.
        self._session = _create_session(server, limit=0, force_close=True)
        # Short requests reuse connections. Each occupies a server thread, so the keep-alive timeout is short.
        self._keepalive_session = _create_session(server, limit=2, keepalive_timeout=1)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self._session.close()
        await self._keepalive_session.close()

    async def stream_completion(
        self,
        body: RequestBody,
        completion: Completion | None = None,
        get_idle_timeout: Callable[[], float] = lambda: MAX_IDLE_SECONDS,
    ) -> Completion:
        """Stream into `completion`, which retains partial output on failure. `get_idle_timeout` returns seconds."""
        completion = completion or Completion()

        async def send_attempt(attempt_number: int) -> Completion:
            await self.rate_limiter.wait_for_retry()
            await self._read_stream(body, completion, get_idle_timeout)
            return completion

        return await await_with_retries(send_attempt, "Rate-limited request", RequestFailedError, self._get_retry_delay)

    def _get_retry_delay(self, error: RequestFailedError, attempt: int) -> float | None:
        is_rate_limited = error.status == 429 and not error.is_permanent
        return self.rate_limiter.record_rejection(error.retry_after, str(error)) if is_rate_limited else None

    async def _read_stream(
        self, body: RequestBody, completion: Completion, get_idle_timeout: Callable[[], float]
    ) -> None:
        payload = body | {"stream": True, "stream_options": {"include_usage": True}}
        path = "/v1/chat/completions" if "messages" in body else "/completion"
        try:
            async with _IdleWatchdog(get_idle_timeout) as watchdog:
                sent_at = perf_counter()
                async with self._post_request(self._session, path, payload) as response:
                    if response.status != 200:
                        raise _parse_error_response(response, await response.read())
                    self.rate_limiter.record_success()
                    await _read_events(response, completion, sent_at, watchdog, _compute_max_chunks(body))
        except (aiohttp.ClientError, ValueError, TimeoutError, AttributeError, TypeError) as error:
            cause = str(error) or type(error).__name__
            raise RequestFailedError(f"The connection to the server failed: {cause}") from error
        if completion.finish_reason is None:
            raise RequestFailedError("The server ended the stream before the reply was finished.")
        completion.total_ms = (perf_counter() - sent_at) * 1000
        # A stream that the client ends has no usage event, and the latency estimate needs the prompt's length.
        is_ended_by_client = CLIENT_LIMIT_FIELD in body and "prompt_tokens" not in completion.usage
        if is_ended_by_client and (prompt := await self.render_prompt(body)):
            completion.usage["prompt_tokens"] = await self.count_tokens(prompt)

    async def count_tokens(self, text: str) -> int | None:
        """Count the tokens of `text` with /tokenize, since no build reports thinking tokens. vLLM reads `prompt`."""
        body = {"prompt": text, "add_special_tokens": False} if self.server.model else {}
        tokens = (await self._post_json(self._keepalive_session, "/tokenize", body | {"content": text})).get("tokens")
        return None if tokens is None else len(tokens)

    async def tokenize_text(self, text: str, *, add_special: bool = False) -> list[int]:
        """Return llama-server's tokens for `text`, or [] on failure. A prompt needs `add_special`."""
        body = {"content": text, "add_special": add_special}
        return list((await self._post_json(self._keepalive_session, "/tokenize", body)).get("tokens", ()))

    async def detokenize_tokens(self, tokens: list[int]) -> str:
        """Return the text of `tokens`, including special tokens."""
        response = await self._post_json(self._keepalive_session, "/detokenize", {"tokens": tokens})
        if not isinstance(text := response.get("content"), str):
            raise RequestFailedError("The server's /detokenize returned no text.")
        return text

    async def fetch_completion(self, body: RequestBody) -> RequestBody:
        """Return the response to a chat request that is not streamed, or {} on failure."""
        return await self._post_json(self._session, "/v1/chat/completions", body, MAX_IDLE_SECONDS)

    async def render_prompt(self, body: RequestBody) -> str | None:
        """Return the rendered prompt for `body`, or None if the template rejects it."""
        return (await self._post_json(self._keepalive_session, "/apply-template", body)).get("prompt")

    async def run_slot_action(self, slot: int, action: str, file_name: str) -> None:
        """Run `action` on `slot`. The server handles it only between batches, hence the long timeout."""
        path = f"/slots/{slot}?action={action}"
        await self._post_json(self._session, path, {"filename": file_name}, MAX_IDLE_SECONDS)

    async def _post_json(
        self, session: aiohttp.ClientSession, path: str, body: RequestBody, timeout: float = REQUEST_TIMEOUT_SECONDS
    ) -> RequestBody:
        """Return the JSON response, or {} if the request is rejected: these routes are optional."""
        try:
            with suppress(aiohttp.ClientError, ValueError):
                async with asyncio.timeout(timeout), self._post_request(session, path, body) as response:
                    if response.status == 200 and isinstance(document := json.loads(await response.read()), dict):
                        return document
        except TimeoutError as error:
            raise ServerUnavailableError(f"{self.server.build_url(path)} timed out after {timeout:.0f} s.") from error
        return {}

    def _post_request(
        self, session: aiohttp.ClientSession, path: str, body: RequestBody
    ) -> aiohttp.client._RequestContextManager:
        payload = self.server.add_model_name(remove_client_limit(body))
        return session.post(self.server.build_url(path), json=payload, allow_redirects=False)


def _create_session(server: Server, **kwargs: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(ssl=get_ssl_context() if server.root.startswith("https:") else True, **kwargs),
        headers=server.headers,
        timeout=aiohttp.ClientTimeout(sock_connect=10),
        cookie_jar=aiohttp.DummyCookieJar(),
    )


class _IdleWatchdog:
    """Cancels an idle request. It polls once per second, to avoid per-chunk overhead."""

    def __init__(self, get_idle_timeout: Callable[[], float]) -> None:
        self.has_progress = False
        self._get_idle_timeout, self._deadline = get_idle_timeout, asyncio.timeout(None)
        self._idle_seconds = self._max_idle_seconds = 0.0

    async def __aenter__(self) -> Self:
        await self._deadline.__aenter__()
        self._timer = asyncio.get_running_loop().call_later(1, self._check_timeout)
        return self

    async def __aexit__(self, *exc_info: Any) -> None:
        self._timer.cancel()
        try:
            await self._deadline.__aexit__(*exc_info)
        except TimeoutError:
            raise StreamTimeoutError(f"The stream stalled: no token arrived for {self._idle_seconds:.0f} s.") from None

    def _check_timeout(self) -> None:
        self._idle_seconds += 1
        if self.has_progress:
            self._idle_seconds = self._max_idle_seconds = 0
        self.has_progress, self._max_idle_seconds = False, max(self._max_idle_seconds, self._get_idle_timeout())
        if self._idle_seconds >= self._max_idle_seconds:
            self._deadline.reschedule(0)
        else:
            self._timer = asyncio.get_running_loop().call_later(1, self._check_timeout)


def _compute_max_chunks(body: RequestBody) -> float:
    """Return the chunk count above which the client ends the stream."""
    if (max_tokens := get_max_tokens(body)) is None:
        return math.inf
    if CLIENT_LIMIT_FIELD in body:
        return max_tokens
    # A chunk contains at least one token unless a proxy splits tokens, hence MAX_CHUNKS_PER_TOKEN above 1.
    return max_tokens * MAX_CHUNKS_PER_TOKEN + MAX_EXTRA_CHUNKS


async def _read_events(
    response: aiohttp.ClientResponse,
    completion: Completion,
    sent_at: float,
    watchdog: _IdleWatchdog,
    max_chunks: float,
) -> None:
    # Split bytes: str.splitlines also splits at characters such as U+2028, which a reply may contain.
    buffer = b""
    async for chunk in _iterate_with_final_newline(response):
        *lines, buffer = (buffer + chunk).split(b"\n")
        if len(buffer) > MAX_EVENT_BYTES:
            raise RequestFailedError(f"The server sent a stream event of more than {MAX_EVENT_BYTES:,} bytes.")
        payloads = (line[5:].strip() for line in lines if line.startswith(b"data:"))
        events = [payload for payload in payloads if payload not in (b"", b"null")]
        if is_done := b"[DONE]" in events:
            del events[events.index(b"[DONE]") :]
        previous_count, elapsed_ms = completion.chunk_count, (perf_counter() - sent_at) * 1000
        for event in json.loads((b"[%s]" % b",".join(events)).decode(errors="replace")):
            completion.apply_event(event, elapsed_ms)
        # Pings and empty deltas are not progress.
        watchdog.has_progress |= completion.chunk_count > previous_count
        if is_done:
            return
        if completion.chunk_count > max_chunks and completion.finish_reason is None:
            completion.finish_reason = "length"
            completion.usage.setdefault("completion_tokens", completion.chunk_count)
            return


async def _iterate_with_final_newline(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    async for chunk in response.content.iter_any():
        yield chunk
    yield b"\n"  # terminates a final event that lacks a newline


def _parse_error_response(response: aiohttp.ClientResponse, content: bytes) -> RequestFailedError:
    if b"exceed_context_size_error" in content:
        error = json.loads(content)["error"]
        return RequestFailedError(
            f"The question is longer than the context: {error.get('n_prompt_tokens')} tokens, where the server holds "
            f"{error.get('n_ctx')}. Shorten the question, or increase the server's context size.",
            is_permanent=True,
        )
    status, message = response.status, parse_error_message(response.status, content)
    if b"insufficient_quota" in content:  # OpenAI's 429 for an exhausted quota is not retryable
        raise RateLimitError(f"The server's quota is spent: {message} Raise the quota, then resume the run.")
    # OpenAI's 429 for one request that alone exceeds the limit of tokens per minute begins with "Request too large".
    is_permanent = status < 500 and (status not in (408, 429) or message.startswith("Request too large"))
    retry_after = parse_retry_after(response.headers)
    return RequestFailedError(message, is_permanent=is_permanent, status=status, retry_after=retry_after)
