"""Run one question's trace and then its branches: in the trace's slot, and in any slots that are idle."""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.stream import RequestFailedError
from thinkworth.runner.logs import logger
from thinkworth.runner.worker.branching.trace import Branch, load_trace
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.scheduling.job_queue import JobQueue
from thinkworth.runner.worker.scheduling.prefix_cache import PrefixCache
from thinkworth.runner.worker.scheduling.slot_pool import SlotLease, SlotPool

IDLE_SLOT_POLL_SECONDS = 0.1


@dataclass
class BranchRunner:
    """A follower that gets no answer here returns to the queue with its leader, and runs as a separate request."""

    connection: Connection
    prefix_cache: PrefixCache | None
    slots: SlotPool
    queue: JobQueue
    run_job: Callable[[int, Job, Branch | None], Awaitable[AnswerRecord | None]]

    async def run_leader(self, lease: SlotLease, leader: Job) -> None:
        file_name = f"trace-{secrets.token_hex(8)}.slot"
        try:
            if branches := await self._create_branches(lease.slot, leader, file_name):
                await self._run_branches(lease, branches, file_name)
        except RequestFailedError as error:
            logger.warning("The budgets of %s will run separately: %s", leader.answer_id, error)
        finally:
            if self.prefix_cache:
                self.prefix_cache.delete_trace(file_name)

    async def _create_branches(self, slot: int, leader: Job, file_name: str) -> deque[Branch]:
        """Generate or load the trace. Return its unanswered branches, longest first, with their prefix in `slot`."""
        stored_trace, leader.stored_trace = leader.stored_trace, None  # a retry generates the leader's own trace
        answer = stored_trace or await self.run_job(slot, leader, None)
        candidates = [*([leader] if stored_trace else []), *self.queue.get_followers(leader)]
        jobs = [job for job in candidates if not self.queue.crashes.needs_isolation(job.answer_id)]
        if answer is None or answer.outcome == "error" or not jobs or not self.queue.is_required(leader):
            return deque()
        cache = self.prefix_cache
        slot_file = await cache.save_trace(slot, file_name) if cache and not stored_trace else None
        trace, branches = await load_trace(self.connection, leader, answer, slot_file), deque[Branch]()
        for job in jobs:
            if branch := trace and await trace.create_branch(self.connection, job):
                if branch.prefix_tokens is None:
                    await self.run_job(slot, job, branch)
                else:
                    branches.append(branch)
        if stored_trace and len(branches) > 1:  # the longest branch evaluates the prefix for all
            await self.run_job(slot, branches[0].job, branches.popleft())
            if cache:
                await cache.save_trace(slot, file_name)
        return branches

    async def _run_branches(self, lease: SlotLease, branches: deque[Branch], file_name: str) -> None:
        async def run_until_empty(slot_lease: SlotLease) -> None:
            while branches:  # each branch truncates the slot's cache to a prefix that the shorter ones share
                await self.run_job(slot_lease.slot, branches[0].job, branches.popleft())
            slot_lease.release()

        async def run_copy(cache: PrefixCache, slot_lease: SlotLease, branch: Branch) -> None:
            await cache.restore_trace(slot_lease.slot, branch.job, file_name)
            await self.run_job(slot_lease.slot, branch.job, branch)

        async with asyncio.TaskGroup() as tasks:
            own_task = tasks.create_task(run_until_empty(lease))
            await asyncio.sleep(0)
            while branches and self.prefix_cache:
                # A copy takes server time, so it is made only for a slot that no pending job needs.
                if idle_lease := self.slots.acquire_idle_slot():
                    task = tasks.create_task(run_copy(self.prefix_cache, idle_lease, branches.popleft()))
                    task.add_done_callback(idle_lease.release)
                else:
                    await asyncio.wait([own_task], timeout=IDLE_SLOT_POLL_SECONDS)
