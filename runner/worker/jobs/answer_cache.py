"""Reuse stored answers to identical requests, and deduplicate identical requests within a run."""

import asyncio
import hashlib
import json
import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from thinkworth.db.answers import SCORE_FIELDS
from thinkworth.db.tables import AnswerId, AnswerRecord
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.worker.jobs.answer_records import apply_score, to_reply
from thinkworth.runner.worker.jobs.job import Arm, Job

CACHE_LOOKUP_SIZE = 2000


class AnswerStore(Protocol):
    def list_matching_metadata(self, fingerprint: str) -> list[ConfigurationMetadata]: ...

    def find_cached_answers(self, fingerprint: str, hashes: list[str]) -> list[AnswerRecord]: ...


def hash_text(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).hexdigest()


def hash_request(job: Job, identity: str) -> str:
    # A logged request does not contain the job's seed, without which all its repeats would share one stored answer.
    sample_id = [job.seed] if job.arm.configuration.verbatim else []
    return hash_text(json.dumps([identity, job.arm.metadata.fingerprint, job.body, *sample_id]))


def is_reusable(answer: AnswerRecord, job: Job) -> bool:
    """Return False for an error or a reply truncated by the context size, which a larger context might complete."""
    is_at_limit = (answer.completion_tokens or 0) >= job.max_tokens
    return answer.outcome != "error" and (answer.finish_reason != "length" or is_at_limit)


def copy_answer(job: Job, answer: AnswerRecord, identity: str | None) -> AnswerRecord:
    """Copy `answer`, with its score, for `job`."""
    copy = AnswerRecord(**{name: getattr(answer, name) for name in AnswerRecord.model_fields})
    copy.run_id, (copy.configuration, copy.question, copy.repeat) = job.run_id, job.answer_id
    copy.request_hash = hash_request(job, identity) if identity and answer.request_hash else None
    if answer.beside == 0 and answer.run_id != job.run_id and job.arm.metadata.slots != 1:
        copy.machine_ms = None  # an isolated request uses more machine time than a batched one
    if answer.outcome != "error":
        copy.reused_from = answer.reused_from or answer.run_id
    return copy


class AnswerCache:
    def __init__(self, store: AnswerStore, hash_prompts: Callable[[list[Job]], Awaitable[list[str | None]]]) -> None:
        self._store, self._hash_prompts = store, hash_prompts
        self._scores: dict[tuple[int, str], dict[str, object]] = {}  # keyed by (question, reply hash)

    async def list_matching_metadata(self, arm: Arm) -> list[ConfigurationMetadata]:
        return await asyncio.to_thread(self._store.list_matching_metadata, arm.metadata.fingerprint or "")

    async def load_answers(self, jobs: Sequence[Job], identity: str) -> list[AnswerRecord]:
        """Return rescored copies of the stored answers to `jobs`, which share one arm."""
        matches = await self.find_answers(jobs, identity)
        copies = (self._rescore_answer(copy_answer(job, answer, identity), job) for job, answer in matches)
        return await asyncio.to_thread(list, copies)  # runs the scorer off the event loop

    async def find_answers(self, jobs: Sequence[Job], identity: str) -> list[tuple[Job, AnswerRecord]]:
        """Return the stored answers whose request hash and rendered prompt both match a job. `jobs` share one arm."""
        job_index, metadata = {hash_request(job, identity): job for job in jobs}, jobs[0].arm.metadata
        answers = await asyncio.to_thread(self._store.find_cached_answers, metadata.fingerprint or "", list(job_index))
        hits = [job_index[answer.request_hash or ""] for answer in answers]
        prompt_hashes = await self._hash_prompts(hits) if hits else []
        return [
            (job, answer)
            for job, answer, prompt_hash in zip(hits, answers, prompt_hashes, strict=True)
            if prompt_hash and prompt_hash == answer.prompt_hash
            if (answer.prompt_tokens or 0) + (answer.completion_tokens or 0) <= (metadata.context or math.inf)
        ]

    def _rescore_answer(self, answer: AnswerRecord, job: Job) -> AnswerRecord:
        """Score each distinct reply once, since the expected answer or the scorer may have changed."""
        if (key := (answer.question, hash_text(repr((to_reply(answer), job.response_format))))) not in self._scores:
            apply_score(answer, job.question, job.arm.configuration)
            self._scores[key] = {name: getattr(answer, name) for name in SCORE_FIELDS}
        for name, value in self._scores[key].items():
            setattr(answer, name, value)
        return answer

    async def find_duplicate_jobs(self, jobs: Sequence[Job]) -> dict[AnswerId, list[Job]]:
        """Map each original job's ID to the jobs with the same prompt, sampling and seed."""
        jobs_by_id: dict[object, Job] = {job.answer_id: job for job in jobs}
        pairs = [(job, match) for job in jobs if (match := jobs_by_id.get((job.arm.duplicate_of, *job.answer_id[1:])))]
        hashes = await self._hash_prompts([job for pair in pairs for job in pair]) if pairs else []
        duplicates: dict[AnswerId, list[Job]] = defaultdict(list)
        for (job, source_job), job_hash, source_hash in zip(pairs, hashes[::2], hashes[1::2], strict=True):
            if job_hash and job_hash == source_hash:
                duplicates[source_job.answer_id].append(job)
        return duplicates
