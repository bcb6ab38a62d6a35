"""Select a run's questions for a load test, and defeat the server's prompt cache for them."""

import random
import secrets
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.questions.prompt import SYSTEM_ROLES
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.worker.jobs.job import Arm, Job, create_jobs

MAX_JOBS = 512


def sample_jobs(assignment: Assignment, arm: Arm) -> list[Job]:
    """Return a seeded random sample of the run's questions, in the same order for every configuration."""
    spec = assignment.spec.model_copy(update={"repeats": 1})
    entries = random.Random(spec.seed).sample(assignment.plan, min(len(assignment.plan), MAX_JOBS))
    jobs = create_jobs(assignment.model_copy(update={"spec": spec, "plan": entries}), [arm], ())
    jobs_by_question = {job.entry.question: job for job in jobs}
    return [jobs_by_question[entry.question] for entry in entries]


def count_shared_messages(bodies: Sequence[RequestBody]) -> int:
    """Count the leading system messages that all `bodies` share. A deployed server has those cached too."""

    def is_shared(messages: tuple[dict[str, Any], ...]) -> bool:
        return messages[0]["role"] in SYSTEM_ROLES and all(message == messages[0] for message in messages)

    return len(list(takewhile(is_shared, zip(*(body["messages"][:-1] for body in bodies), strict=False))))


def add_nonce(body: RequestBody, shared_count: int) -> RequestBody:
    """Prefix a nonce to the first message with content after `shared_count`, so that no cache matches beyond it.

    `cache_prompt: false` would also discard the shared system prompt, and only llama-server supports it.
    """
    messages, nonce = list(body["messages"]), f"[{secrets.token_hex(2)}] "
    for index, message in enumerate(messages[shared_count:], shared_count):
        if content := message.get("content"):
            content = nonce + content if isinstance(content, str) else [{"type": "text", "text": nonce}, *content]
            messages[index] = message | {"content": content}
            break
    return body | {"messages": messages}
