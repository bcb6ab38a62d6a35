"""Run the load test of each configuration, after all the run's answers."""

import asyncio
import math
from collections import Counter
from dataclasses import replace
from time import monotonic

from thinkworth.runner.errors import RateLimitError, ServerUnavailableError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.llama.progress import await_with_progress
from thinkworth.runner.logs import logger
from thinkworth.runner.runs.load_levels import LoadLevel, has_final_level
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.runs.settings import MAX_USERS
from thinkworth.runner.worker.answer_recorder import AnswerRecorder
from thinkworth.runner.worker.backends.base import ExecutionBackend, PoolContext, ServerPool
from thinkworth.runner.worker.endpoints.endpoint import ServerRequirements
from thinkworth.runner.worker.jobs.job import Arm
from thinkworth.runner.worker.load import planning
from thinkworth.runner.worker.load.level import LevelProgress, measure_level
from thinkworth.runner.worker.load.percentiles import build_curve
from thinkworth.runner.worker.load.replay import sample_jobs
from thinkworth.runner.worker.metadata_tracker import MetadataTracker
from thinkworth.runner.worker.preflight.checks import ConfigurationGroup
from thinkworth.runner.worker.result_uploader import ResultUploader
from thinkworth.runner.worker.scheduling.contention import get_contention_timeout
from thinkworth.runner.worker.scheduling.slot_scheduler import SlotScheduler

MAX_SERVER_FAILURES = 2  # per managed server


class LoadTester:
    """Stores each level as it ends, and keeps its state across server restarts."""

    def __init__(
        self, assignment: Assignment, uploader: ResultUploader, tracker: MetadataTracker, recorder: AnswerRecorder
    ) -> None:
        self._assignment, self._spec, self._uploader = assignment, assignment.spec, uploader
        self._tracker, self._recorder = tracker, recorder
        self._finished_positions: set[int] = set()
        self._failure_counts: Counter[int] = Counter()
        self._deadline = math.inf

    def measure_groups(
        self,
        backend: ExecutionBackend,
        groups: list[ConfigurationGroup],
        answer_deadline: float,
        needs_max_context: bool,
    ) -> None:
        """Measure each group on a server that is sized for the users, which a solo or nearly finished run's is not."""
        if (users := self._spec.users) is None:
            return
        self._deadline = min(
            self._deadline, answer_deadline + (self._spec.time_limit_s or 0) * planning.LOAD_TIME_SHARE
        )
        positions = self._recorder.list_started_positions() - self._finished_positions
        for group_number, group in enumerate(groups, 1):
            arms = [arm for arm in group.arms if arm.position in positions]
            positions -= {arm.position for arm in arms}
            if monotonic() >= self._deadline or not any(self._has_missing_levels(arm, users) for arm in arms):
                continue
            name = f"run-{self._assignment.run_id}-server-{group_number}"
            requirements = ServerRequirements.from_arms(name, self._assignment, group.arms, MAX_USERS)
            spec = self._spec.model_copy(update={"solo": False})
            requirements = replace(requirements, spec=spec, needs_max_context=needs_max_context)
            pool_context = backend.open_pool(group, requirements)
            try:
                asyncio.run(self._measure_group(pool_context, group, arms, users, len(positions)))
            except ServerUnavailableError, RateLimitError:
                # The run has its answers, so it must finish. An attached server may stay down, or have other clients.
                self._failure_counts[group_number] += 1
                if not group.arms[0].configuration.server and self._failure_counts[group_number] < MAX_SERVER_FAILURES:
                    raise
                logger.exception("Run %d: the server failed under load.", self._assignment.run_id)
            self._finished_positions |= {arm.position for arm in arms}

    def _has_missing_levels(self, arm: Arm, users: int) -> bool:
        return not has_final_level(self._get_levels(arm), users) or bool(self._choose_next_users(arm, users))

    async def _measure_group(
        self, pool_context: PoolContext, group: ConfigurationGroup, arms: list[Arm], users: int, later_arm_count: int
    ) -> None:
        """Measure all `arms` at `users` before any curve. `later_arm_count` further arms share the time limit."""
        async with pool_context as pool:
            self._deadline = min(self._deadline, monotonic() + (self._spec.time_limit_s or math.inf))
            deadline = self._compute_deadline(self._deadline, len(arms) / (len(arms) + later_arm_count))
            self._tracker.verify_group(group, pool.primary.metadata_fields, self._recorder.list_started_positions())
            for arm in arms:  # `verify_group` has removed another machine's levels from `arm.metadata`
                levels = [level for level in arm.metadata.load_levels if level.is_final]
                await asyncio.to_thread(self._tracker.save_load_levels, arm, levels)
            pending_arms = [arm for arm in arms if not has_final_level(self._get_levels(arm), users)]
            for index, arm in enumerate(pending_arms):
                await self._measure_level(
                    pool, arm, users, self._compute_deadline(deadline, 1 / (len(pending_arms) - index))
                )
            for index, arm in enumerate(arms):
                arm_deadline = self._compute_deadline(deadline, 1 / (len(arms) - index))
                while level_users := self._choose_next_users(arm, users):
                    if not await self._measure_level(pool, arm, level_users, arm_deadline):
                        break

    @staticmethod
    def _compute_deadline(deadline: float, share: float) -> float:
        """Return the time at which `share` of the remaining time until `deadline` has passed."""
        return (now := monotonic()) + (deadline - now) * share

    def _get_levels(self, arm: Arm) -> tuple[LoadLevel, ...]:
        return self._tracker.saved[arm.position].load_levels

    def _choose_next_users(self, arm: Arm, users: int) -> int | None:
        if all(level.users != users for level in self._get_levels(arm)):
            return None
        curve = build_curve(levels := self._get_levels(arm), self._recorder.reply_lengths[arm.position])
        limit_s, is_managed = self._spec.criteria.longest_wait_s, not arm.configuration.server
        return planning.choose_next_users(levels, curve, users, limit_s, is_managed=is_managed)

    async def _measure_level(self, pool: ServerPool, arm: Arm, users: int, deadline: float) -> bool:
        """Measure and store a level, and repeat it once if contention ends. Return False at `deadline`."""
        step = f'Load test of "{arm.configuration.name}" with {format_count(users, "user")}'
        jobs, plan = sample_jobs(self._assignment, arm), planning.plan_level(self._spec, users)
        progress = LevelProgress()

        async def measure_once() -> LoadLevel | None:
            timeout_s, progress.loop = deadline - monotonic(), None
            return await pool.call_primary(measure_level, jobs, plan, timeout_s, progress) if timeout_s > 0 else None

        async def measure_with_retry() -> LoadLevel | None:
            if (level := await measure_once()) and level.is_contended:
                timeout_s = min(get_contention_timeout(), deadline - monotonic())
                if await pool.call_primary(_wait_until_uncontended, jobs[0].body, timeout_s):
                    return await measure_once() or level
            return level

        def report_progress(*_: object) -> None:
            self._uploader.report_progress(step, progress.fraction)

        if level := await await_with_progress(measure_with_retry(), report_progress, step):
            await asyncio.to_thread(self._tracker.save_load_levels, arm, [*self._get_levels(arm), level])
        return level is not None


async def _wait_until_uncontended(scheduler: SlotScheduler, body: dict[str, object], timeout_s: float) -> bool:
    return await scheduler.wait_until_uncontended(body, monotonic() + timeout_s)  # a Dask worker has its own clock
