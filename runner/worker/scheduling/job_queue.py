"""The queue of unanswered jobs, which one or more servers consume in plan order."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from time import monotonic

from thinkworth.db.tables import AnswerId
from thinkworth.runner.runs.protocol import StopBlocks
from thinkworth.runner.worker.jobs.job import Job, get_length_rank
from thinkworth.runner.worker.scheduling.crash_isolation import CrashLog


class JobQueue:
    def __init__(
        self,
        jobs: Iterable[Job],
        affinity: dict[int, str] | None = None,
        crashes: CrashLog | None = None,
        stop_blocks: StopBlocks | None = None,
    ) -> None:
        self.jobs, self.crashes, self._stops = list(jobs), crashes or CrashLog(), stop_blocks or {}
        self.affinity = {} if affinity is None else affinity  # maps a question position to its machine
        self._machines: set[str] = set()  # the machines that are consuming jobs
        self.is_paused = False
        self.priority_deadline = 0.0  # until this monotonic time, later blocks wait for the jobs of block 0
        self._pending, leader_ids = deque[Job](), {job.answer_id for job in self.jobs if job.thinking_format}
        self._followers: dict[AnswerId | None, list[Job]] = {}  # unanswered jobs, held until their leader is released
        for job in self.jobs:
            is_held = job.leader_id in leader_ids
            (self._followers.setdefault(job.leader_id, []) if is_held else self._pending).append(job)
        self._answered: set[Job] = set()  # answered jobs that are still in flight
        self._reserved: defaultdict[str, deque[Job]] = defaultdict(deque)
        self._in_flight: set[Job] = set()
        self._changed = asyncio.Event()

    def is_required(self, job: Job) -> bool:
        return job.entry.block < self._stops.get(job.question.category, job.entry.block + 1)

    @property
    def pending_count(self) -> int:
        return len(self._pending)

    @property
    def is_finished(self) -> bool:
        queues = (self._pending, *self._reserved.values())
        return not any(map(self._peek_job, queues)) and not any(map(self.is_required, self._in_flight))

    def sort_head(self, job_count: int, key: Callable[[Job], tuple[float, ...]]) -> None:
        """Sort the first `job_count` jobs by `key`. They start concurrently, so only their slots change."""
        head = [self._pending.popleft() for _ in range(min(job_count, len(self._pending)))]
        head.sort(key=key)
        self._pending.extendleft(reversed(head))

    def set_machines(self, machines: set[str]) -> None:
        self._machines = machines

    def update_state(self, stop_blocks: StopBlocks, *, is_paused: bool) -> None:
        self._stops, self.is_paused = stop_blocks, is_paused
        self._changed.set()

    async def wait_for_job(self, machine: str) -> bool:
        """Block until `machine` has a job (True) or the queue is finished (False). Jobs may be requeued."""
        while not self.is_finished:
            if self._select_queue(machine):
                return True
            self._changed.clear()
            await self._changed.wait()
        return False

    def acquire_job(self, machine: str) -> Job | None:
        if not (queue := self._select_queue(machine)):
            return None
        self._in_flight.add(job := queue.popleft())
        self.affinity[job.entry.question] = machine
        return job

    def get_followers(self, leader: Job) -> list[Job]:
        """Return the unanswered followers of `leader`, largest budget first."""
        return sorted(self._followers.get(leader.answer_id, ()), key=get_length_rank)

    def mark_answered(self, job: Job) -> None:
        if job in self._in_flight:
            self._answered.add(job)
        else:
            self._followers[job.leader_id].remove(job)

    def release_job(self, job: Job) -> None:
        """Requeue `job` if it has no answer, and otherwise its unanswered followers."""
        self._pending.extendleft(self._followers.pop(job.answer_id, ()) if job in self._answered else [job])
        self._in_flight.discard(job)
        self._answered.discard(job)
        self._changed.set()

    def _select_queue(self, machine: str) -> deque[Job] | None:
        if self.is_paused:
            return None
        for owner, queue in self._reserved.items():
            if (owner == machine or owner not in self._machines) and self._peek_job(queue):
                return queue
        while job := self._peek_job(self._pending):
            is_deferrable = job.entry.block > 0 and monotonic() < self.priority_deadline
            if is_deferrable and any(active_job.entry.block == 0 for active_job in self._in_flight):
                return None
            owner = self.affinity.get(job.entry.question, machine)
            if owner == machine or owner not in self._machines:
                return self._pending
            self._reserved[owner].append(self._pending.popleft())
            self._changed.set()
        return None

    def _peek_job(self, queue: deque[Job]) -> Job | None:
        while queue and not self.is_required(queue[0]):
            queue.popleft()
        return queue[0] if queue else None
