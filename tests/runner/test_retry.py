import asyncio

import pytest
from support.runs import read_event_log

from thinkworth.runner.retry import create_async_retrying, create_retrying


def raise_lookup_error():
    raise KeyError("private") from ConnectionResetError("reset")


def test_delays_are_applied_and_logged_until_exhausted():
    delays = []
    retrying = create_retrying("Lookup", KeyError, lambda error, attempt: {1: 0, 2: 2.5}.get(attempt), delays.append)
    with pytest.raises(KeyError):
        retrying(raise_lookup_error)
    assert delays == [0, 2.5]
    assert [line.partition("] ")[2] for line in read_event_log().splitlines()] == [
        f"Lookup failed (attempt {attempt}): KeyError() from ConnectionResetError('reset'). Retrying in {delay:g} s."
        for attempt, delay in enumerate(delays, 1)
    ]


def test_other_errors_are_not_retried():
    with pytest.raises(KeyError):
        create_retrying("Lookup", OSError, sleep=pytest.fail)(raise_lookup_error)


def test_cancellation_is_not_retried():
    async def sleep_with_retries():
        async for attempt in create_async_retrying("Sleep", Exception, lambda error, attempt: pytest.fail("retried")):
            with attempt:
                await asyncio.sleep(60)

    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(sleep_with_retries(), 0.01))
