"""The load generator against simulated servers, on a virtual clock."""

import asyncio
import math
import random
import selectors

import numpy as np
import pytest

from thinkworth.runner.worker.load import closed_loop
from thinkworth.runner.worker.load.closed_loop import ClosedLoop, LevelPlan


class VirtualClock(selectors.DefaultSelector):
    now = 0.0

    def select(self, timeout=None):
        self.now += timeout
        return []


@pytest.fixture
def simulator(monkeypatch):
    """Return a function that measures a FIFO server whose request `index` occupies a slot for `get_seconds(index)`."""

    def simulate_level(plan, slot_count, get_seconds, timeout_s=math.inf, cold_seconds=None):
        loop, slots = asyncio.SelectorEventLoop(clock := VirtualClock()), asyncio.Semaphore(slot_count)
        loop.time = lambda: clock.now
        monkeypatch.setattr(closed_loop, "monotonic", loop.time)
        requests = []

        async def send_request(request):
            requests.append(request)
            async with slots:
                if request.index in (cold_seconds or {}):
                    await asyncio.sleep(cold_seconds[request.index])
                request.completion.chunk_count = 2
                await asyncio.sleep(get_seconds(request.index))
            request.status, request.total_s = "finished", clock.now - request.started_at

        sample = asyncio.run(ClosedLoop(plan, send_request).measure_requests(timeout_s), loop_factory=lambda: loop)
        return sample, requests, clock.now

    return simulate_level


@pytest.mark.parametrize(("users", "slot_count", "expected_s"), [(1, 4, 2), (4, 4, 2), (8, 4, 4), (12, 1, 24)])
def test_every_measured_latency_includes_steady_state_queueing(simulator, users, slot_count, expected_s):
    sample, _, _ = simulator(LevelPlan(users, 0, 24, 24, math.inf), slot_count, lambda index: 2)
    assert [request.total_s for request in sample] == pytest.approx([expected_s] * 24)


def test_sample_is_selected_by_start_order_and_load_continues_until_it_ends(simulator):
    sample, requests, seconds = simulator(LevelPlan(2, 0, 4, 4, 100), 2, lambda index: 50 if index == 3 else 1)
    assert [(request.index, request.total_s) for request in sample] == [(2, 1), (3, 50), (4, 1), (5, 1)]
    assert requests[-1].started_at == pytest.approx(seconds, abs=1)


def test_window_limits_the_sample_but_not_below_the_minimum(simulator):
    assert len(simulator(LevelPlan(1, 0, 3, 200, 10), 1, lambda index: 1)[0]) == 10
    assert len(simulator(LevelPlan(1, 0, 3, 200, 10), 1, lambda index: 9)[0]) == 3


def test_slowest_requests_are_censored_but_never_the_majority(simulator):
    sample, _, seconds = simulator(
        LevelPlan(4, 0, 4, 4, 10), 4, lambda index: {4: 30, 5: 40, 6: 900, 7: 900}.get(index, 1)
    )
    assert [request.status for request in sample] == ["finished", "finished", "unfinished", "unfinished"]
    assert (seconds, sample[-1].total_s) == pytest.approx((41, 40))


def test_timeout_discards_a_sample_that_is_mostly_unfinished(simulator):
    sample, _, seconds = simulator(LevelPlan(4, 0, 4, 4, 10), 4, lambda index: 5 if index < 5 else 99, timeout_s=20)
    assert sample is None and seconds == pytest.approx(20, abs=0.3)


def test_pauses_match_the_finite_source_queue(simulator):
    """Compare with the closed form of M/M/1//N, whose mean latency is N / throughput - pause."""
    users, pause_s, service_s, generator = 6, 0.5, 0.1, random.Random(1)
    idle_share = 1 / sum(math.perm(users, count) * (service_s / pause_s) ** count for count in range(users + 1))
    plan = LevelPlan(users, pause_s, 2000, 2000, math.inf)
    sample, _, _ = simulator(plan, 1, lambda index: generator.expovariate(1 / service_s))
    expected_s = users * service_s / (1 - idle_share) - pause_s
    assert np.mean([request.total_s for request in sample]) == pytest.approx(expected_s, rel=0.1)


def test_idle_time_between_long_pauses_is_skipped(simulator):
    sample, _, seconds = simulator(LevelPlan(2, 3600, 10, 10, math.inf), 2, lambda index: 1)
    assert len(sample) == 10 and seconds <= 12


def test_sample_starts_after_every_cold_prompt_is_evaluated(simulator):
    sample, _, _ = simulator(LevelPlan(2, 0, 3, 3, math.inf), 2, lambda index: 1, cold_seconds={1: 9.5})
    assert sample[0].started_at == pytest.approx(10)
