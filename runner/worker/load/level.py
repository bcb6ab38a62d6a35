"""Measure one configuration at one user count. It runs beside the server, which may be on a Dask worker."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

from thinkworth.runner import retry
from thinkworth.runner.llama.client.dialects import get_max_tokens, set_max_tokens
from thinkworth.runner.llama.client.stream import StreamTimeoutError
from thinkworth.runner.logs import logger
from thinkworth.runner.runs.load_levels import LoadLevel, LoadSample
from thinkworth.runner.worker.jobs.answer_records import score_completion
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.load.closed_loop import ClosedLoop, LevelPlan, LoadRequest
from thinkworth.runner.worker.load.replay import add_nonce, count_shared_messages
from thinkworth.runner.worker.scheduling import contention
from thinkworth.runner.worker.scheduling.slot_scheduler import SlotScheduler

WARM_UP_TOKENS = 32


@dataclass
class LevelProgress:
    """Exposes a running level's progress. A Dask worker receives a copy, so the client sees none."""

    loop: ClosedLoop | None = None

    @property
    def fraction(self) -> float | None:
        return self.loop.progress if self.loop else None


async def measure_level(
    scheduler: SlotScheduler, jobs: Sequence[Job], plan: LevelPlan, timeout_s: float, progress: LevelProgress
) -> LoadLevel | None:
    """Replay `jobs` cyclically under `plan`. Return None if `timeout_s` passes before the sample is valid."""
    endpoint, start_time = scheduler.endpoint, monotonic()
    slot_count = endpoint.properties.slots if endpoint.is_llama_server else None
    shared_count = count_shared_messages(bodies := [job.body for job in jobs])
    can_queue = plan.users > (slot_count or 0)
    # Short, staggered replies fill the slots quickly. With a queue or pauses, they would understate the backlog.
    has_short_warm_up = plan.users == 1 or not (plan.pause_s or can_queue)

    async def send_request(request: LoadRequest) -> None:
        body = add_nonce(bodies[(request.index - plan.users) % len(bodies)], shared_count)
        if request.index < plan.users and has_short_warm_up:
            token_count = math.ceil(WARM_UP_TOKENS * (request.index + 1) / plan.users)
            body = set_max_tokens(body, min(token_count, get_max_tokens(body) or token_count))
        failure = await scheduler.client.send_body(body, request.completion, can_queue=can_queue)
        request.status, request.total_s = "failed" if failure else "finished", monotonic() - request.started_at
        if failure:
            logger.warning("A load test request failed with %d users: %s", plan.users, failure)
            await scheduler.client.check_server_unchanged(failure)
            if isinstance(failure, StreamTimeoutError):  # otherwise each remaining sample would wait for its timeout
                await scheduler.client.check_server_health(body)
            await asyncio.sleep(retry.REQUEST_DELAYS[0])  # otherwise one user's instant failures fill the sample

    progress.loop = loop = ClosedLoop(plan, send_request, slot_count)
    async with contention.measure_contention(endpoint, plan.users) as measurement:
        requests = await loop.measure_requests(timeout_s)
        await contention.wait_until_idle(endpoint)  # the cancelled requests must not count as other clients'
    if requests is None:
        return None
    samples = [
        await asyncio.to_thread(_create_sample, jobs[(request.index - plan.users) % len(jobs)], request)
        for request in requests
    ]
    return LoadLevel(
        users=plan.users,
        slots=slot_count,
        samples=tuple(samples),
        seconds=monotonic() - start_time,
        contention=measurement.share or 0,
    )


def _create_sample(job: Job, request: LoadRequest) -> LoadSample:
    completion = request.completion
    if request.status == "failed":
        return LoadSample(status="failed", total_s=request.total_s)
    # The completion's clock restarts after an HTTP 429, but the user also waits for the rejected attempts.
    delay_s = 0 if completion.total_ms is None else max(0, request.total_s - completion.total_ms / 1000)
    first_answer_ms = score_completion(job, completion)[0].first_answer_ms if request.status == "finished" else None
    has_hidden_thinking = completion.reasoning_tokens and not completion.reasoning
    return LoadSample(
        status=request.status,
        total_s=request.total_s,
        first_token_s=None if completion.first_token_ms is None else delay_s + completion.first_token_ms / 1000,
        first_answer_s=None if first_answer_ms is None else delay_s + first_answer_ms / 1000,
        tokens=None if has_hidden_thinking else completion.completion_tokens or completion.chunk_count,
    )
