"""Evaluate each shared prompt prefix once, and copy it to the other slots through llama-server's slot files."""

import asyncio
import hashlib
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.dialects import set_max_tokens
from thinkworth.runner.llama.server.slot_file import read_cached_tokens
from thinkworth.runner.worker.jobs.job import Job

DEEP_FILE_NAME = "deep.slot"
MIN_DEEP_TOKENS, MAX_DEEP_TOKENS = 256, 4096
DEEP_GROWTH_FACTOR = 1.25  # bounds the number of saves, each of which pauses the server


class Prefix(NamedTuple):
    sample_prompt: str  # equal for configurations that differ only in budget or sampling
    passage: int
    block: int

    @classmethod
    def from_job(cls, job: Job) -> Prefix:
        return cls(job.arm.metadata.prompt, job.entry.passage, job.entry.block)

    @property
    def file_name(self) -> str:
        return f"{hashlib.sha256(self.sample_prompt.encode()).hexdigest()[:16]}-{self.passage}-{self.block}.slot"


class PrefixCache:
    """Slot files by prefix. The server compares tokens before reuse, so a wrong entry costs only time."""

    def __init__(self, connection: Connection, directory: Path, send_request: Callable[..., Awaitable[object]]) -> None:
        self._connection, self._directory, self._send = connection, directory, send_request
        self._reference_counts: Counter[Prefix] = Counter()
        self._saved: dict[Prefix, asyncio.Event] = {}
        # One prefix per sample prompt. It is never evicted, since it contains the shared system prompt.
        self._base_prefixes: dict[str, Prefix] = {}
        self._loaded: dict[int, Prefix] = {}
        self._deep_token_count = 0

    def register_jobs(self, jobs: Iterable[Job]) -> None:
        self._reference_counts.update(Prefix.from_job(job) for job in jobs if job.leader_id is None)

    async def save_slot(self, slot: int, job: Job) -> None:
        """Save `slot`, which has just evaluated the prompt of `job` for calibration."""
        self._loaded[slot] = prefix = Prefix.from_job(job)
        self._base_prefixes.setdefault(prefix.sample_prompt, prefix)
        await self._connection.run_slot_action(slot, "save", prefix.file_name)
        self._saved.setdefault(prefix, asyncio.Event()).set()

    async def save_trace(self, slot: int, file_name: str) -> Path:
        await self._connection.run_slot_action(slot, "save", file_name)
        return self._directory / file_name

    async def restore_trace(self, slot: int, job: Job, file_name: str) -> None:
        self._loaded[slot] = Prefix.from_job(job)
        await self._connection.run_slot_action(slot, "restore", file_name)

    def delete_trace(self, file_name: str) -> None:
        (self._directory / file_name).unlink(missing_ok=True)

    async def save_if_deepest(self, slot: int, token_count: int) -> None:
        """Save `slot`, which holds `token_count` tokens, if that far exceeds the saved context."""
        min_count = max(MIN_DEEP_TOKENS, self._deep_token_count * DEEP_GROWTH_FACTOR)
        if token_count >= min_count and self._deep_token_count < MAX_DEEP_TOKENS:
            self._deep_token_count = token_count
            await self._connection.run_slot_action(slot, "save", DEEP_FILE_NAME)

    async def restore_deepest(self, slot: int) -> list[int]:
        """Load the deepest saved context into `slot`, and return its tokens. Return [] if there is none."""
        if tokens := read_cached_tokens(self._directory / DEEP_FILE_NAME):
            self._loaded.pop(slot, None)
            await self._connection.run_slot_action(slot, "restore", DEEP_FILE_NAME)
        return tokens

    async def warm_slot(self, slot: int, job: Job, *, should_consume: bool = True) -> None:
        """Load the longest cached prefix of `job` into `slot`. `should_consume` releases the job's reference."""
        prefix, loaded_prefix = Prefix.from_job(job), self._loaded.get(slot)
        if loaded_prefix != prefix and prefix in self._saved:
            await self._restore_slot(slot, prefix)
        elif loaded_prefix != prefix:
            await self._evaluate_prefix(slot, job, loaded_prefix)
        self._loaded[slot] = prefix
        if should_consume and job.leader_id is None:
            self._reference_counts[prefix] -= 1
            self._evict_prefixes(prefix.block)

    async def _evaluate_prefix(self, slot: int, job: Job, loaded_prefix: Prefix | None) -> None:
        prefix, saved_event = Prefix.from_job(job), asyncio.Event()
        base_prefix = self._base_prefixes.setdefault(prefix.sample_prompt, prefix)
        if should_save := base_prefix == prefix or self._reference_counts[prefix] > 1:
            self._saved[prefix] = saved_event
        try:
            if base_prefix != prefix and (loaded_prefix is None or loaded_prefix.sample_prompt != prefix.sample_prompt):
                await self._restore_slot(slot, base_prefix)
            if should_save:
                await self._send(set_max_tokens(job.body, 1) | {"id_slot": slot})
                await self._connection.run_slot_action(slot, "save", prefix.file_name)
        finally:
            saved_event.set()

    async def _restore_slot(self, slot: int, prefix: Prefix) -> None:
        await self._saved[prefix].wait()
        await self._connection.run_slot_action(slot, "restore", prefix.file_name)

    def _evict_prefixes(self, block: int) -> None:
        """Delete unreferenced files, and those of old blocks, whose jobs early stopping may skip."""
        for prefix, saved_event in list(self._saved.items()):
            is_unused = self._reference_counts[prefix] <= 0 or prefix.block < block - 8
            if is_unused and saved_event.is_set() and prefix != self._base_prefixes[prefix.sample_prompt]:
                del self._saved[prefix]
                (self._directory / prefix.file_name).unlink(missing_ok=True)
