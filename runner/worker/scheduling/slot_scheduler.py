"""Run jobs concurrently on one server's slots, for both the local and the Dask backend."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from time import monotonic
from typing import NamedTuple, Self

from thinkworth.db.tables import AnswerId, AnswerRecord
from thinkworth.runner.errors import ServerUnavailableError
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.dialects import build_timing_probe
from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.llama.client.stream import Completion, fix_surrogates
from thinkworth.runner.llama.client.truncation import detect_truncation
from thinkworth.runner.logs import logger
from thinkworth.runner.retry import create_async_retrying
from thinkworth.runner.runs.metadata import LatencyProfile
from thinkworth.runner.worker.branching.branch_answers import charge_branch, copy_trace, join_completion
from thinkworth.runner.worker.branching.trace import Branch
from thinkworth.runner.worker.endpoints.endpoint import ContextTooSmallError, Endpoint
from thinkworth.runner.worker.endpoints.retrying_client import RequestResult, RetryingClient
from thinkworth.runner.worker.jobs.answer_cache import hash_request, hash_text, is_reusable
from thinkworth.runner.worker.jobs.answer_records import create_unscored_answer, score_completion
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.scheduling import contention
from thinkworth.runner.worker.scheduling.branch_runner import BranchRunner
from thinkworth.runner.worker.scheduling.crash_isolation import CrashLog, ReadWriteLock
from thinkworth.runner.worker.scheduling.job_queue import JobQueue
from thinkworth.runner.worker.scheduling.prefix_cache import PrefixCache
from thinkworth.runner.worker.scheduling.slot_pool import SlotLease, SlotPool
from thinkworth.runner.worker.scheduling.time_accounting import RequestUsage, TimeMeter

SPECIAL_TOKENS = 2  # added to each prompt by the server
MAX_SOLO_ATTEMPTS = 3
CANARY_TOKENS = 8
CRASH_MESSAGE = "The server crashes on question {!r}, even when it is sent alone. See the server's log."

AnswerCallback = Callable[[AnswerRecord], None]


class BatchSettings(NamedTuple):
    profile: LatencyProfile | None
    machine: str  # the machine that `profile` was measured on
    max_concurrency: int | None  # limit per server; None uses all slots


class SlotScheduler:
    def __init__(self, endpoint: Endpoint, solo: bool) -> None:
        self.endpoint, self._slots, self._solo, self._meter = endpoint, SlotPool(endpoint.slots), solo, TimeMeter()
        self._isolation_lock, self._in_flight = ReadWriteLock(), set[AnswerId]()
        self._profile: LatencyProfile | None = None  # the last batch's profile, which sets the idle timeouts
        self._waits_for_contention = True
        self.streams: dict[Job, Completion] = {}  # the replies that are streaming now

    async def __aenter__(self) -> Self:
        self.connection = Connection(self.endpoint.server)
        self.client = RetryingClient(self.connection, self.endpoint, lambda: self._profile)
        directory = None if self._solo else self.endpoint.slot_directory
        self.prefix_cache = PrefixCache(self.connection, directory, self.client.send_request) if directory else None
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.connection.__aexit__()

    async def render_prompts(self, jobs: Sequence[Job]) -> list[str | None]:
        can_render = self.endpoint.is_llama_server
        return [await self.connection.render_prompt(job.body) if can_render else None for job in jobs]

    async def hash_prompts(self, jobs: Sequence[Job]) -> list[str | None]:
        """Return the hash of each job's rendered prompt. Only one prompt is in memory at a time."""
        return [hash_text(text) if text else None for job in jobs for text in await self.render_prompts([job])]

    async def run_jobs(self, queue: JobQueue, settings: BatchSettings, on_answer: AnswerCallback) -> None:
        """Consume `queue` until it is finished. Concurrent calls share the slots."""
        machine, running_tasks = self.endpoint.machine, set[asyncio.Task[None]]()
        self._profile = settings.profile if settings.machine == machine else None
        self._slots.limit_concurrency(settings.max_concurrency or self.endpoint.slots)
        if self.prefix_cache:
            self.prefix_cache.register_jobs(queue.jobs)
        run_job = partial(self._run_job, queue, on_answer)
        branch_runner = BranchRunner(self.connection, self.prefix_cache, self._slots, queue, run_job)

        async def run_with_branches(lease: SlotLease, job: Job) -> None:
            await (branch_runner.run_leader(lease, job) if job.thinking_format else run_job(lease.slot, job, None))

        def release_job(lease: SlotLease, job: Job, task: asyncio.Task[None]) -> None:
            """Run as a done callback, since a `finally` block would not run in a task cancelled before it starts."""
            running_tasks.discard(task)
            queue.release_job(job)
            lease.release()

        try:
            async with asyncio.TaskGroup() as tasks:
                while await queue.wait_for_job(machine):
                    lease = await self._slots.acquire_slot()
                    if job := queue.acquire_job(machine):
                        running_tasks.add(task := tasks.create_task(run_with_branches(lease, job)))
                        task.add_done_callback(partial(release_job, lease, job))
                    else:
                        lease.release()
                for task in running_tasks:  # early stopping has ended these jobs' categories
                    task.cancel()
        except ExceptionGroup as group:
            error: Exception = group
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            raise error from error.__cause__

    async def _run_job(
        self, queue: JobQueue, on_answer: AnswerCallback, slot: int, job: Job, branch: Branch | None
    ) -> AnswerRecord | None:
        answer: AnswerRecord | None
        if branch and branch.prefix_tokens is None:
            answer = await asyncio.to_thread(copy_trace, branch, self.endpoint.identity)
        elif (crashes := queue.crashes).is_crash_cause(job.answer_id):
            logger.error("Run %d: %s crashes the server, and is stored as an error.", job.run_id, job.answer_id)
            answer = self._create_error(job, Completion(), CRASH_MESSAGE.format(job.question.id))
        else:
            async with self._isolation_lock.acquire(exclusive=(is_isolated := crashes.needs_isolation(job.answer_id))):
                if is_isolated:  # attribute a crash to `job` only if the server was healthy beforehand
                    logger.warning("Run %d: sending crash suspect %s in isolation.", job.run_id, job.answer_id)
                    await self.client.wait_until_healthy(job.body)
                with self._track_in_flight(job, crashes):
                    generation = (
                        self._generate_branch(slot, branch) if branch else self._generate_answer(slot, job, crashes)
                    )
                    answer = await generation
        if answer:
            on_answer(answer)
            queue.mark_answered(job)
        return answer

    @contextmanager
    def _track_in_flight(self, job: Job, crashes: CrashLog) -> Iterator[None]:
        """Record all in-flight jobs as crash suspects, once, when the first of them loses the server."""
        self._in_flight.add(job.answer_id)
        try:
            yield
        except ServerUnavailableError:
            if job.answer_id in self._in_flight:
                crashes.record_crash(self._in_flight, is_isolated=crashes.needs_isolation(job.answer_id))
                self._in_flight.clear()
            raise
        finally:
            self._in_flight.discard(job.answer_id)
            self.streams.pop(job, None)

    async def _generate_answer(self, slot: int, job: Job, crashes: CrashLog) -> AnswerRecord | None:
        """Return the scored answer, or None if the job must be retried at lower concurrency."""
        body, max_concurrency, identity = job.body, self._slots.max_concurrency, self.endpoint.identity
        is_isolated = crashes.needs_isolation(job.answer_id)
        with self._meter.track_request() as usage:
            prompt = await self.connection.render_prompt(body) if identity else None
            if prompt and self.endpoint.can_grow_context:
                await self._check_context_size(prompt, job.max_tokens)
            if self.prefix_cache:
                await self.prefix_cache.warm_slot(slot, job)
            if self._solo:
                result = await self._send_solo_request(job, body)
            else:
                result = await self._send_job_request(job, body, slot, should_retry=not is_isolated)
        completion, failure, has_concurrent_failure, is_contended = result
        if failure is None and not self.endpoint.is_llama_server:
            server, kind = self.endpoint.server, self.endpoint.properties.kind
            failure = await asyncio.to_thread(detect_truncation, server, kind, body, completion)
        if failure and failure.is_kv_cache_full and usage.peak_concurrent:
            self._slots.limit_concurrency(max(1, max_concurrency // 2))
            logger.warning("The KV cache overflowed. Retrying at concurrency %d.", self._slots.max_concurrency)
            return None
        if has_concurrent_failure and not is_isolated:
            # Behind a router or supervisor, one crash fails concurrent requests while the server appears unchanged.
            crashes.isolate_job(job.answer_id)
            return None
        if failure:
            return self._create_error(job, completion, str(failure))
        answer = await self._create_answer(job, completion, prompt, usage)
        if self.prefix_cache:  # the deep timing sample reuses a long reply's context
            await self.prefix_cache.save_if_deepest(slot, (answer.prompt_tokens or 0) + (answer.completion_tokens or 0))
        if is_contended:
            answer.first_token_ms = answer.first_answer_ms = answer.total_ms = answer.machine_ms = None
        return answer

    async def _generate_branch(self, slot: int, branch: Branch) -> AnswerRecord | None:
        """Return the scored answer, or None if the job must run as a separate request."""
        result = RequestResult(Completion(finish_reason="length"))
        with self._meter.track_request() as usage:
            if body := branch.build_body():
                if self.prefix_cache:
                    await self.prefix_cache.warm_slot(slot, branch.job)
                result = await self._send_job_request(branch.job, body, slot)
        if result.failure:
            logger.warning("The branch %s failed, and will run separately: %s", branch.job.answer_id, result.failure)
            return None
        completion = join_completion(branch, result.completion)
        charge_branch(
            answer := await self._create_answer(branch.job, completion, branch.trace.prompt.text, usage), branch
        )
        return answer

    async def _create_answer(
        self, job: Job, completion: Completion, prompt: str | None, usage: RequestUsage
    ) -> AnswerRecord:
        answer, thinking = await asyncio.to_thread(score_completion, job, completion)
        answer.machine = self.endpoint.machine
        answer.machine_ms, answer.beside = usage.seconds * 1000, usage.peak_concurrent
        await self._split_tokens(answer, completion, thinking)
        if (identity := self.endpoint.identity) and prompt and is_reusable(answer, job):
            answer.request_hash, answer.prompt_hash = hash_request(job, identity), hash_text(prompt)
        return answer

    async def _send_job_request(
        self, job: Job, body: RequestBody, slot: int, *, should_retry: bool = True
    ) -> RequestResult:
        body = body | {"id_slot": slot} if self.prefix_cache else body
        on_start = partial(self.streams.__setitem__, job)
        return await self.client.send_request(body, should_retry=should_retry, on_start=on_start)

    async def _send_solo_request(self, job: Job, body: RequestBody) -> RequestResult:
        """Send `body` with a cold cache, and retry it after contention."""

        def get_delay(error: contention.ContentionError, attempt_number: int) -> float | None:
            return 0 if attempt_number < MAX_SOLO_ATTEMPTS and self._waits_for_contention else None

        cache_fields = {"cache_prompt": False} if self.endpoint.is_llama_server else {}
        with suppress(contention.ContentionError):
            async for attempt in create_async_retrying("Solo request", contention.ContentionError, get_delay):
                with attempt:
                    async with contention.measure_contention(self.endpoint) as measurement:
                        result = await self._send_job_request(job, body | cache_fields, 0)
                    if result.failure or measurement.is_negligible:
                        self._waits_for_contention = True
                        return result
                    # After one timeout, skip waiting until a request has run without contention.
                    if attempt.retry_state.attempt_number < MAX_SOLO_ATTEMPTS and self._waits_for_contention:
                        deadline = monotonic() + contention.get_contention_timeout()
                        self._waits_for_contention = await self.wait_until_uncontended(body, deadline)
                    raise contention.ContentionError
        return result._replace(is_contended=True)

    async def wait_until_uncontended(self, body: RequestBody, deadline: float) -> bool:
        """Send short requests until one runs without contention. Return False at `deadline`, a monotonic time."""
        messages = [{"role": "user", "content": "Count to twenty."}]
        canary = build_timing_probe(body, CANARY_TOKENS) | {"messages": messages}
        while monotonic() < deadline:
            await asyncio.sleep(contention.POLL_SECONDS)
            async with contention.measure_contention(self.endpoint) as measurement:
                await self.client.send_request(canary | ({"ignore_eos": True} if self.endpoint.is_llama_server else {}))
            if measurement.is_negligible:
                return True
        return False

    def _create_error(self, job: Job, completion: Completion, cause: str) -> AnswerRecord:
        answer = create_unscored_answer(job, completion)
        answer.machine, answer.why = self.endpoint.machine, fix_surrogates(cause)
        return answer

    async def _check_context_size(self, prompt: str, max_tokens: int) -> None:
        token_limit = (self.endpoint.properties.context or 0) - max_tokens - SPECIAL_TOKENS
        if len(prompt.encode()) > token_limit and (await self.connection.count_tokens(prompt) or 0) > token_limit:
            raise ContextTooSmallError

    async def _split_tokens(self, answer: AnswerRecord, completion: Completion, thinking: str) -> None:
        if (total_tokens := answer.completion_tokens) is None:
            return
        if completion.reasoning_tokens:
            thinking_tokens: int | None = completion.reasoning_tokens
        elif not answer.thinking_chars:
            thinking_tokens = 0
        elif not answer.answer_chars and not answer.tool_calls:
            thinking_tokens = total_tokens
        else:
            thinking_tokens = await self.connection.count_tokens(thinking)
        if thinking_tokens is not None:
            answer.thinking_tokens = min(thinking_tokens, total_tokens)
            answer.answer_tokens = total_tokens - answer.thinking_tokens
