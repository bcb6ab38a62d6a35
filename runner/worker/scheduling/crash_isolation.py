"""Identify the request that crashes a server, by sending each suspect in isolation."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Collection, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Self

from thinkworth.db.tables import AnswerId
from thinkworth.runner.errors import UserError
from thinkworth.runner.logs import logger
from thinkworth.runner.runs.metadata import ConfigurationMetadata, CrashSuspects
from thinkworth.runner.worker.jobs.job import Job

# A single crash may be unrelated, such as an OOM kill, so each step requires two.
CRASHES_BEFORE_ISOLATION = 2
ISOLATED_CRASHES_BEFORE_ERROR = 2
MAX_TIMING_CRASHES = 2  # calibration crashes allowed on the same questions
MAX_CONSECUTIVE_CRASH_CAUSES = 8


@dataclass
class CrashLog:
    """Counts of the server crashes that each job was in flight for. Persists across restarts and resumes."""

    in_batch: Counter[AnswerId] = field(default_factory=Counter)
    isolated: Counter[AnswerId] = field(default_factory=Counter)
    while_timing: set[int] = field(default_factory=set)  # positions of questions that crashed calibration
    timing_crash_count: int = 0
    consecutive_causes: set[int] = field(default_factory=set)  # question positions

    @classmethod
    def from_metadata(cls, metadata_by_position: Mapping[int, ConfigurationMetadata]) -> Self:
        log = cls()
        for position, metadata in metadata_by_position.items():
            if suspects := metadata.crash_suspects:
                for question, repeat, batch_count, isolated_count in suspects.crash_counts:
                    answer_id = AnswerId(position, question, repeat)
                    log.in_batch[answer_id], log.isolated[answer_id] = batch_count, isolated_count
                log.while_timing.update(suspects.timed_questions)
        log.timing_crash_count = MAX_TIMING_CRASHES if log.while_timing else 0
        return log

    def export_suspects(self, position: int) -> CrashSuspects:
        crash_counts = [
            (answer_id.question, answer_id.repeat, batch_count, self.isolated[answer_id])
            for answer_id, batch_count in sorted(self.in_batch.items())
            if answer_id.configuration == position
        ]
        return CrashSuspects(crash_counts=crash_counts, timed_questions=sorted(self.while_timing))

    def record_crash(self, answer_ids: Collection[AnswerId], *, is_isolated: bool) -> None:
        logger.warning("The server was lost with %d requests in flight (isolated: %s).", len(answer_ids), is_isolated)
        (self.isolated if is_isolated else self.in_batch).update(answer_ids)

    @property
    def evidence_count(self) -> int:
        """The number of crashes that narrowed the search. Bounded, since a crash cause is not sent again."""
        return self.in_batch.total() + self.isolated.total() + min(self.timing_crash_count, MAX_TIMING_CRASHES)

    def exclude_timing_suspects(self, jobs: list[Job]) -> list[Job]:
        """Exclude questions that crashed calibration. If none remain, allow them until MAX_TIMING_CRASHES."""
        candidates = [job for job in jobs if job.entry.question not in self.while_timing]
        return candidates or ([] if self.timing_crash_count >= MAX_TIMING_CRASHES else jobs)

    def record_timing_crash(self, jobs: Iterable[Job]) -> None:
        self.while_timing.update(job.entry.question for job in jobs)
        self.timing_crash_count += 1

    def isolate_job(self, answer_id: AnswerId) -> None:
        self.in_batch[answer_id] = CRASHES_BEFORE_ISOLATION

    def needs_isolation(self, answer_id: AnswerId) -> bool:
        return self.in_batch[answer_id] >= CRASHES_BEFORE_ISOLATION

    def is_crash_cause(self, answer_id: AnswerId) -> bool:
        return self.isolated[answer_id] >= ISOLATED_CRASHES_BEFORE_ERROR

    def record_answer(self, answer_id: AnswerId) -> None:
        """Raise UserError at MAX_CONSECUTIVE_CRASH_CAUSES questions, which indicates a server failure."""
        is_crash_cause = self.is_crash_cause(answer_id)
        self.consecutive_causes = self.consecutive_causes | {answer_id.question} if is_crash_cause else set()
        if len(self.consecutive_causes) >= MAX_CONSECUTIVE_CRASH_CAUSES:
            raise UserError(
                f"The server crashed on each of {len(self.consecutive_causes)} consecutive questions, sent alone. "
                "Check its log and its memory, then resume the run."
            )

    def merge_counts(self, other_log: CrashLog) -> None:
        self.in_batch |= other_log.in_batch
        self.isolated |= other_log.isolated


class ReadWriteLock:
    """A fair readers-writer lock for asyncio: a waiting exclusive holder blocks new shared holders."""

    def __init__(self) -> None:
        self._entry_lock = asyncio.Lock()
        self._shared_count = 0
        self._is_idle = asyncio.Event()
        self._is_idle.set()

    @asynccontextmanager
    async def acquire(self, *, exclusive: bool) -> AsyncIterator[None]:
        async with self._entry_lock:
            if exclusive:
                await self._is_idle.wait()
                yield
                return
            self._shared_count += 1
            self._is_idle.clear()
        try:
            yield
        finally:
            self._shared_count -= 1
            if not self._shared_count:
                self._is_idle.set()
