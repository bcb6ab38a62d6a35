"""The retry policy for requests, servers, storage and workers. It logs each retry."""

import math
import time
from collections.abc import Awaitable, Callable
from typing import Any

from tenacity import AsyncRetrying, Retrying, retry_if_exception_type

from thinkworth.runner.logs import describe_error, logger

DEFAULT_DELAY_SECONDS = 1
REQUEST_DELAYS = (0.5, 2, 6)  # seconds before each retry; finite, since an HTTP 500 may be permanent
RESTART_DELAYS = (0, 1, 2, 4, 8, 15, 30)  # seconds before each restart of a server

# Maps (error, 1-based attempt number) to the delay in seconds, or to None to re-raise the error.
type DelayFunction = Callable[[Any, int], float | None]
type ErrorTypes = type[Exception] | tuple[type[Exception], ...]


def get_default_delay(error: Exception, attempt: int) -> float:
    return DEFAULT_DELAY_SECONDS


def create_retrying(
    operation: str,
    errors: ErrorTypes,
    get_delay: DelayFunction = get_default_delay,
    sleep: Callable[[float], Any] = time.sleep,
) -> Retrying:
    """Return a controller that retries on `errors`, by default without limit. `operation` is the log label."""
    return Retrying(sleep, **_build_policy(operation, errors, get_delay))


def create_async_retrying(operation: str, errors: ErrorTypes, get_delay: DelayFunction) -> AsyncRetrying:
    return AsyncRetrying(**_build_policy(operation, errors, get_delay))


async def await_with_retries[T](
    function: Callable[[int], Awaitable[T]], operation: str, errors: ErrorTypes, get_delay: DelayFunction
) -> T:
    """Await `function(attempt_number)`. The controller is created only after a failure, since it is slow to create."""
    try:
        return await function(1)
    except errors as error:
        first_error = error
    async for attempt in create_async_retrying(operation, errors, get_delay):
        with attempt:
            if (attempt_number := attempt.retry_state.attempt_number) == 1:
                raise first_error
            result = await function(attempt_number)
    return result


def _build_policy(operation: str, errors: ErrorTypes, get_delay: DelayFunction) -> dict[str, Any]:
    def compute_delay(state: Any) -> float:
        if (delay := get_delay(error := state.outcome.exception(), state.attempt_number)) is None:
            return math.inf
        message = "%s failed (attempt %d): %s. Retrying in %g s."
        logger.warning(message, operation, state.attempt_number, describe_error(error), delay)
        return delay

    return {
        "retry": retry_if_exception_type(errors),
        "wait": compute_delay,
        "stop": lambda state: state.upcoming_sleep == math.inf,
        "reraise": True,
    }
