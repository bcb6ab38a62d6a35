"""Execute one configuration group: verify its servers, reuse cached answers, calibrate, and run the other jobs."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from itertools import batched, product
from time import monotonic

from thinkworth.db.tables import AnswerId, AnswerRecord
from thinkworth.runner.errors import ServerUnavailableError
from thinkworth.runner.llama.progress import await_with_progress
from thinkworth.runner.runs.metadata import LatencyProfile
from thinkworth.runner.runs.protocol import ANSWERING_STEP, Assignment
from thinkworth.runner.worker.answer_recorder import AnswerRecorder
from thinkworth.runner.worker.backends.base import ServerPool
from thinkworth.runner.worker.branch_planner import BranchPlanner
from thinkworth.runner.worker.jobs.answer_cache import CACHE_LOOKUP_SIZE, AnswerCache, copy_answer
from thinkworth.runner.worker.jobs.job import Job, get_length_rank
from thinkworth.runner.worker.metadata_tracker import MetadataTracker
from thinkworth.runner.worker.preflight.checks import ConfigurationGroup
from thinkworth.runner.worker.result_uploader import ResultUploader
from thinkworth.runner.worker.scheduling.contention import get_contention_timeout
from thinkworth.runner.worker.scheduling.crash_isolation import CrashLog
from thinkworth.runner.worker.scheduling.job_queue import JobQueue
from thinkworth.runner.worker.scheduling.slot_scheduler import BatchSettings, SlotScheduler
from thinkworth.runner.worker.timing import calibration

UPLOAD_POLL_SECONDS = 0.025
MIN_CONCURRENCY = 4
MIN_REPLIES_PER_SLOT = 4
INITIAL_CONTENTION_TIMEOUT = 5  # seconds; short, since a contended sample is repeated after the batch
MAX_PRIORITY_SECONDS = 600  # with `early_plot`, the longest time for which block 0 runs alone
RATE_LIMITED_STEP = "Waiting for the server's rate limit (HTTP 429)"


@dataclass
class GroupExecutor:
    assignment: Assignment
    group: ConfigurationGroup
    pool: ServerPool
    deadline: float  # monotonic time; infinite without a time limit
    uploader: ResultUploader
    tracker: MetadataTracker
    recorder: AnswerRecorder
    crashes: CrashLog

    def __post_init__(self) -> None:
        self._spec, self._step, self._queue = self.assignment.spec, "Checking the server", JobQueue([])
        self._cache = AnswerCache(self.uploader, partial(self.pool.call_primary, SlotScheduler.hash_prompts))
        self._duplicates: dict[AnswerId, list[Job]] = {}

    async def execute_jobs(self, jobs: list[Job]) -> None:
        """Execute `jobs`. Cancellation closes the connections, which cancels their requests on the server."""
        self.uploader.list_streams = self.pool.list_streams
        await await_with_progress(self._execute_phases(jobs), lambda *_: self._report_progress(), self._step)

    def _report_progress(self) -> None:
        seconds_left = self.recorder.eta.estimate_seconds_left() if self._step == ANSWERING_STEP else None
        seconds_left = seconds_left and min(seconds_left, self.deadline - monotonic())
        step = RATE_LIMITED_STEP if self.pool.is_rate_limited else self._step
        self.uploader.report_progress(step, None, seconds_left)
        self._queue.update_state(self.uploader.stops, is_paused=self.uploader.is_paused)

    async def _execute_phases(self, jobs: list[Job]) -> None:
        candidate_jobs = self.crashes.exclude_timing_suspects(jobs)
        if self._spec.early_plot:  # the first block then reuses the timing sample's prompt
            candidate_jobs = [job for job in candidate_jobs if job.entry.block == 0] or candidate_jobs
        timing_jobs = calibration.select_calibration_jobs(candidate_jobs)
        await self._verify_server()
        jobs, cached_profile = (jobs, None) if self._spec.solo else await self._apply_cache(jobs)
        self._queue = JobQueue(jobs, self.assignment.machines, self.crashes)
        self._report_progress()
        if (profile := self.group.arms[0].metadata.pace) is None and not self._spec.solo:
            if self._queue.is_finished and cached_profile:
                await asyncio.to_thread(self.tracker.set_profile, self.group.arms[0], profile := cached_profile)
            else:
                self._step, timeout = "Timing requests alone", min(INITIAL_CONTENTION_TIMEOUT, get_contention_timeout())
                profile = await self._calibrate_server(calibration.measure_latency, timing_jobs, timeout)
        if not self._spec.solo and not self._queue.is_finished:
            planner = BranchPlanner(self.pool, self._cache, self.crashes, self.recorder.answered)
            await planner.link_jobs(self.group.arms, jobs, next(iter(timing_jobs), None))
            self._queue = JobQueue(jobs, self.assignment.machines, self.crashes)
            self._report_progress()
        await self._run_jobs(profile)

        depth = self.recorder.compute_reply_depth(self.group.arms[0].configuration)
        is_final = profile and profile.is_final and not calibration.needs_deep_sample(profile, depth)
        if timing_jobs and not self._spec.solo and not is_final:
            self._step = "Confirming the timing"
            timeout = get_contention_timeout() if monotonic() < self.deadline else 0
            await self._calibrate_server(calibration.confirm_latency, timing_jobs, profile, depth, timeout)

    async def _verify_server(self) -> None:
        assignment, started_positions = self.assignment, self.recorder.list_started_positions()
        self.tracker.verify_group(self.group, self.pool.primary.metadata_fields, started_positions)
        entry, question = assignment.plan[0], assignment.questions[0]
        first_jobs = [Job(assignment.run_id, arm, entry, question, 0, 0) for arm in self.group.arms]
        prompts = await self.pool.call_primary(SlotScheduler.render_prompts, first_jobs)
        await asyncio.to_thread(self.tracker.save_group, self.group, prompts)

    async def _calibrate_server(
        self, measure_profile: Callable[..., Awaitable[LatencyProfile | None]], jobs: list[Job], *args: object
    ) -> LatencyProfile | None:
        try:
            profile = await self.pool.call_primary(measure_profile, jobs, *args)
        except ServerUnavailableError:
            self.crashes.record_timing_crash(jobs)
            raise
        if profile:
            await asyncio.to_thread(self.tracker.set_profile, self.group.arms[0], profile)
        return profile

    async def _apply_cache(self, jobs: list[Job]) -> tuple[list[Job], LatencyProfile | None]:
        """Record the cached answers. Return the distinct jobs that remain, and a reusable latency profile, if any."""
        cache, answered_ids, profiles = self._cache, self.recorder.answered, []
        for identity, arm in product(() if self._spec.fresh else self.pool.identities, self.group.arms):
            arm_jobs = [job for job in jobs if job.arm is arm and job.answer_id not in answered_ids]
            if arm_jobs and (matches := await cache.list_matching_metadata(arm)):
                self._step = "Looking for stored answers"
                profiles += [match.pace for match in matches if match.machine == arm.metadata.machine]
                for chunk in batched(arm_jobs, CACHE_LOOKUP_SIZE, strict=False):
                    for answer in await cache.load_answers(chunk, identity):
                        self._record_answer(answer)
        while self.uploader.has_pending:  # cached answers may stop the run before any generation
            await asyncio.sleep(UPLOAD_POLL_SECONDS)
        jobs = [job for job in jobs if job.answer_id not in answered_ids]
        self._duplicates = await cache.find_duplicate_jobs(jobs)
        duplicate_jobs = {job for duplicates in self._duplicates.values() for job in duplicates}
        profile = next((profile for profile in profiles if profile and profile.is_final), None)
        return [job for job in jobs if job not in duplicate_jobs], profile

    async def _run_jobs(self, profile: LatencyProfile | None) -> None:
        self._step, max_concurrency = ANSWERING_STEP, self._compute_max_concurrency(profile)
        slot_count = max_concurrency or self.pool.primary.slots
        if has_priority := self._spec.early_plot:
            self._queue.priority_deadline = monotonic() + MAX_PRIORITY_SECONDS
        self._queue.sort_head(slot_count, lambda job: (has_priority and job.entry.block > 0, get_length_rank(job)))
        self.recorder.eta.start_group(profile, slot_count, self.pool.size)
        settings = BatchSettings(profile, self.pool.primary.machine, max_concurrency)
        try:
            async with asyncio.timeout(self.deadline - monotonic()) as timeout:
                await self.pool.run_jobs(self._queue, settings, self._record_answer)
        except TimeoutError:
            if not timeout.expired():
                raise

    def _compute_max_concurrency(self, profile: LatencyProfile | None) -> int | None:
        """Limit concurrency so that replies finish in the time limit, since batching slows each one."""
        if profile is None or self._spec.time_limit_s is None:
            return None
        slot_count, loads = self.pool.primary.slots, self.recorder.eta.loads
        max_seconds = max(1e-6, *(loads[arm.position].estimate_seconds(profile, slot_count) for arm in self.group.arms))
        return min(slot_count, max(MIN_CONCURRENCY, int(self._spec.time_limit_s / MIN_REPLIES_PER_SLOT / max_seconds)))

    def _record_answer(self, answer: AnswerRecord) -> None:
        """Record `answer` and its duplicates, unless it is already recorded."""
        if (answer_id := AnswerId.from_answer(answer)) not in self.recorder.answered:
            self.recorder.record_answer(answer)
            identity = self.pool.primary.identity if len(self.pool.identities) == 1 else None
            for duplicate in self._duplicates.get(answer_id, ()):
                self._record_answer(copy_answer(duplicate, answer, identity))
