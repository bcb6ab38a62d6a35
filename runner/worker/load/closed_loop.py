"""Generate closed-loop load: each user sends a request, waits for the reply, and optionally pauses."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from time import monotonic
from typing import Literal

from thinkworth.runner.llama.client.stream import Completion

POLL_SECONDS = 0.25


@dataclass(frozen=True)
class LevelPlan:
    users: int
    pause_s: float  # mean of the exponentially distributed pause
    min_samples: int
    max_samples: int
    window_s: float  # how long requests are admitted to the sample, and how long its slowest half may then take
    seed: int = 0


@dataclass(eq=False)
class LoadRequest:
    index: int  # start order; at least the first `LevelPlan.users` requests are the warm-up
    started_at: float
    completion: Completion = field(default_factory=Completion)
    status: Literal["finished", "unfinished", "failed"] = "unfinished"
    total_s: float = 0


type RequestSender = Callable[[LoadRequest], Awaitable[None]]  # streams into `completion`, and sets the other results


class ClosedLoop:
    """Measures requests selected by start order, and keeps the load on until they end.

    Selecting by finish order would favour short replies, and stopping the load would speed up the last ones.
    """

    def __init__(self, plan: LevelPlan, send_request: RequestSender, slot_count: int | None = None) -> None:
        self._sample: list[LoadRequest] = []
        self._cold_requests: list[LoadRequest] = []  # each slot's first request, which evaluates the system prompt
        self._cold_count = min(plan.users, slot_count or plan.users)
        self._plan, self._send_request, self._random = plan, send_request, random.Random(plan.seed)
        self._tasks: set[asyncio.Future[None]] = set()
        self._started_count = 0
        self._closed_at: float | None = None  # when the sample admitted its last request

    @property
    def progress(self) -> float:
        ended_count = sum(request.status != "unfinished" for request in self._sample)
        started_count = min(self._started_count, self._plan.users)
        return (started_count + ended_count) / (self._plan.users + max(len(self._sample) + 1, self._plan.min_samples))

    async def measure_requests(self, timeout_s: float) -> list[LoadRequest] | None:
        """Return the measured requests, or None if they give no valid sample within `timeout_s`."""
        deadline = monotonic() + timeout_s
        try:
            while not self._is_complete() and monotonic() < deadline:
                await self._advance_users()
            for request in self._sample:
                if request.status == "unfinished":
                    request.total_s = monotonic() - request.started_at
            return self._sample if self._can_censor() else None
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _advance_users(self) -> None:
        """Start one request, or wait briefly.

        Exponential pauses are memoryless, so the next arrival can be redrawn on every call, and time with no request
        in flight can be skipped.
        """
        idle_count, delay = self._plan.users - len(self._tasks), float("inf")
        if idle_count:
            has_pause = self._plan.pause_s and self._tasks
            delay = self._random.expovariate(idle_count / self._plan.pause_s) if has_pause else 0
        if delay:
            timeout = min(delay, POLL_SECONDS)
            ended_tasks, _ = await asyncio.wait(self._tasks, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
            self._tasks -= ended_tasks
            for task in ended_tasks:
                task.result()
            if ended_tasks or delay > POLL_SECONDS:
                return
        self._start_request()

    def _start_request(self) -> None:
        request, plan = LoadRequest(self._started_count, monotonic()), self._plan
        self._started_count += 1
        if request.index < self._cold_count:
            self._cold_requests.append(request)
        elif request.index >= plan.users and self._closed_at is None and self._is_warm():
            self._sample.append(request)
            if len(self._sample) >= plan.max_samples:
                self._closed_at = request.started_at
        self._tasks.add(asyncio.ensure_future(self._send_request(request)))

    def _is_warm(self) -> bool:
        """Return whether every cold prompt has been evaluated. Until then, those prompts delay all other requests."""
        return all(request.completion.chunk_count or request.status != "unfinished" for request in self._cold_requests)

    def _is_complete(self) -> bool:
        now, plan = monotonic(), self._plan
        if self._closed_at is None:
            if len(self._sample) < plan.min_samples or now < self._sample[0].started_at + plan.window_s:
                return False
            self._closed_at = now
        if all(request.status != "unfinished" for request in self._sample):
            return True
        return now >= self._closed_at + plan.window_s and self._can_censor()

    def _can_censor(self) -> bool:
        """Return whether the unfinished requests can be extrapolated: they are streaming, and at most half."""
        unfinished_requests = [request for request in self._sample if request.status == "unfinished"]
        has_sample = len(self._sample) >= max(self._plan.min_samples, 2 * len(unfinished_requests))
        return has_sample and all(request.completion.chunk_count > 1 for request in unfinished_requests)
