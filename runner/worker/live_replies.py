"""Bounded snapshots of the replies that are streaming."""

import heapq
from collections.abc import Iterable

from thinkworth.runner.llama.client.stream import Completion, fix_surrogates
from thinkworth.runner.runs.protocol import MAX_EXCERPT_LENGTH, MAX_LIVE_REPLIES, LiveReply
from thinkworth.runner.worker.jobs.job import Job

MIN_STREAM_MS = 2000  # a faster reply ends before a page could show it

type Stream = tuple[Job, Completion]


def snapshot_replies(streams: Iterable[Stream]) -> list[LiveReply]:
    """Return the slow streams of the earliest blocks, in a stable order. It is safe to call from another thread."""
    slow_streams = [stream for stream in streams if (stream[1].last_token_ms or 0) >= MIN_STREAM_MS]
    first_streams = heapq.nsmallest(
        MAX_LIVE_REPLIES, slow_streams, key=lambda stream: (stream[0].entry.block, stream[0].answer_id)
    )
    return [_snapshot_reply(job, completion) for job, completion in first_streams]


def _snapshot_reply(job: Job, completion: Completion) -> LiveReply:
    answer_parts = [text for text, _ in completion.content_parts[-MAX_EXCERPT_LENGTH:]]
    text = "".join(answer_parts or completion.reasoning_parts[-MAX_EXCERPT_LENGTH:])
    return LiveReply(
        configuration=job.arm.position,
        question=job.entry.question,
        repeat=job.repeat,
        block=job.entry.block,
        question_text=job.question.question[:MAX_EXCERPT_LENGTH],
        token_count=completion.chunk_count,
        is_thinking=bool(completion.reasoning_parts) and not answer_parts,
        text=fix_surrogates(text[-MAX_EXCERPT_LENGTH:]),
    )
