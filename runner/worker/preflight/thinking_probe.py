"""Verify that an attached server switches thinking, and find the request fields that control the switch."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from thinkworth.runner.errors import ServerUnavailableError, UserError
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.dialects import Dialect, list_dialects, set_max_tokens
from thinkworth.runner.llama.client.endpoint import RequestBody, Server, ServerKind
from thinkworth.runner.llama.client.stream import Completion, RequestFailedError
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.progress import ProgressCallback, await_with_progress
from thinkworth.runner.scoring.extraction.thinking import split_thinking

PROBE_TIMEOUT_SECONDS = 600  # the server may have to load the model
# (question, max_tokens) pairs, sent until thinking is detected. A model may skip thinking on one question, and if the
# prompt opens a thinking block that the server does not parse, only the end marker reveals it.
PROBES = (
    ("How many integers from 1 to 1000 are divisible by 6 or 15 but not by 4?", 16),
    ("Prove or disprove: every positive integer has a multiple whose decimal digits are all 0 or 7.", 16),
    ("What is 37 times 43 minus 19? Reply with the number only.", 2048),
)


class ProbeMismatchError(Exception):
    """The server refused a mode's request, or its reply contradicted the mode."""


async def verify_modes(requests: Mapping[str, RequestBody], connection: Connection) -> None:
    """Send each mode's request fields with a probe question. Raise ProbeMismatchError with the cause."""
    needs_end_marker = False  # whether only the longest probe detected thinking
    for mode, fields in sorted(requests.items(), key=lambda item: item[0] != "off"):
        # The lowest effort levels and a zero budget need not produce any thinking.
        must_think = mode not in ("off", "0", "minimal", "low")
        for question, max_tokens in PROBES if must_think else PROBES[:1]:
            reply = await _send_probe(connection, mode, set_max_tokens(fields, max_tokens), question)
            if has_thinking := _has_thinking(reply):
                needs_end_marker |= (question, max_tokens) == PROBES[-1]
                break
        if has_thinking and mode == "off":
            raise ProbeMismatchError("the model still thinks in mode off")
        if must_think and not has_thinking and reply.finish_reason != "length":
            raise ProbeMismatchError(f"the model does not think in mode {mode}")
    if needs_end_marker and "off" in requests:  # the short probe in mode off cannot detect thinking
        question, max_tokens = PROBES[-1]
        if _has_thinking(await _send_probe(connection, "off", set_max_tokens(requests["off"], max_tokens), question)):
            raise ProbeMismatchError("the model still thinks in mode off")


async def negotiate_dialect(kind: ServerKind, samplings: Mapping[str, Sampling], connection: Connection) -> Dialect:
    """Return the first dialect that applies each mode in `samplings`. Raise ProbeMismatchError if there is none."""
    causes: dict[str, list[str]] = {}
    for dialect in list_dialects(kind):
        requests = {mode: dialect.build_fields(sampling, mode, None) for mode, sampling in samplings.items()}
        try:
            await verify_modes(requests, connection)
        except ProbeMismatchError as error:
            causes.setdefault(str(error), []).append(dialect.switch)
        else:
            return dialect
    lines = (f"With {' or '.join(dict.fromkeys(switches))}, {cause}" for cause, switches in causes.items())
    raise ProbeMismatchError(".\n".join(lines))


def run_probe[T](server: Server, probe: Callable[[Connection], Awaitable[T]], progress: ProgressCallback) -> T:
    """Run `probe` while reporting progress, which also checks for cancellation."""

    async def probe_server() -> T:
        async with Connection(server) as connection:
            return await await_with_progress(probe(connection), progress, "Probing the server's thinking switch")

    try:
        return asyncio.run(probe_server())
    except ProbeMismatchError as error:
        cause = str(error)
        raise UserError(
            f"Thinking cannot be switched on the server at {server.url}, so no question was asked.\n"
            f"{cause[0].upper()}{cause[1:]}.\n"
            "Check the model's template and the server's reasoning settings, or choose only modes that the model has."
        ) from error


async def _send_probe(connection: Connection, mode: str, fields: RequestBody, question: str) -> Completion:
    body = fields | {"messages": [{"role": "user", "content": question}]}
    try:
        return await connection.stream_completion(body, get_idle_timeout=lambda: PROBE_TIMEOUT_SECONDS)
    except RequestFailedError as error:
        if error.status == 401:
            raise connection.server.create_key_error() from error
        if not error.is_permanent:
            raise ServerUnavailableError(f"The server at {connection.server.url} failed a probe: {error}") from error
        raise ProbeMismatchError(f"the server refuses mode {mode}: {str(error).rstrip('.')}") from error


def _has_thinking(reply: Completion) -> bool:
    return bool(reply.reasoning.strip() or reply.reasoning_tokens or split_thinking(reply.content).thinking)
