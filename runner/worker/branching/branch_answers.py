"""Record a branch with the tokens and times that its budget would have taken as a separate request."""

import json

from thinkworth.db.answers import BRANCH_KEY
from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.llama.client.stream import Completion
from thinkworth.runner.worker.branching.trace import Branch
from thinkworth.runner.worker.jobs.answer_cache import copy_answer
from thinkworth.runner.worker.jobs.answer_records import apply_score


def join_completion(branch: Branch, continuation: Completion) -> Completion:
    """Return the whole reply: the prefix of `branch` and `continuation`, split as the chat parser splits it."""
    reasoning, content = branch.trace.thinking_format.split_reply(branch.prefix_text + continuation.content)
    prefix_count = len(branch.prefix_tokens or ())
    token_count = prefix_count + (continuation.completion_tokens or 0)
    return Completion(
        content_parts=[(content, 0)],
        reasoning_parts=[reasoning],
        finish_reason=continuation.finish_reason,
        usage={"prompt_tokens": len(branch.trace.prompt.tokens), "completion_tokens": token_count},
        timing_history=continuation.timing_history,
        chunk_count=prefix_count + continuation.chunk_count,
    )


def charge_branch(answer: AnswerRecord, branch: Branch) -> None:
    """Replace the continuation's times on `answer` with those of its whole reply, at the trace's speed."""
    trace, prefix_count = branch.trace.answer, len(branch.prefix_tokens or ())
    _add_branch_timings(answer, prefix_count, answer.machine_ms or 0)
    has_answer = answer.first_answer_ms is not None
    answer.cached_tokens, answer.beside, answer.first_token_ms = trace.cached_tokens, trace.beside, trace.first_token_ms
    answer.machine = trace.machine  # the analysis excludes times by machine, and these times are the trace's
    answer.first_answer_ms = answer.total_ms = answer.machine_ms = None
    if trace.first_token_ms is None or not trace.total_ms:
        return
    token_ms = (trace.total_ms - trace.first_token_ms) / max(1, (trace.completion_tokens or 0) - 1)
    answer.total_ms = trace.first_token_ms + ((answer.completion_tokens or 1) - 1) * token_ms
    if has_answer:  # a thinking block that the model reopens also precedes the answer
        answer_index = max(prefix_count, answer.thinking_tokens or 0)
        answer.first_answer_ms = min(trace.first_token_ms + answer_index * token_ms, answer.total_ms)
    if trace.machine_ms is not None:
        answer.machine_ms = trace.machine_ms * answer.total_ms / trace.total_ms


def copy_trace(branch: Branch, identity: str | None) -> AnswerRecord:
    """Return the trace as the answer of a budget that it did not exceed. Scoring can take seconds."""
    answer = copy_answer(branch.job, branch.trace.answer, identity)
    answer.reused_from = None
    _add_branch_timings(answer, answer.completion_tokens or 0, 0)
    apply_score(answer, branch.job.question, branch.job.arm.configuration)  # a stored trace's score may be outdated
    return answer


def get_elapsed_ms(answer: AnswerRecord) -> float | None:
    """Return the machine time that `answer` took in this run, which for a branch is less than `machine_ms`."""
    if not answer.timings or BRANCH_KEY not in answer.timings:
        return answer.machine_ms
    return float(json.loads(answer.timings)[BRANCH_KEY]["machine_ms"])


def _add_branch_timings(answer: AnswerRecord, prefix_count: int, machine_ms: float) -> None:
    branch_timings = {BRANCH_KEY: {"prefix_tokens": prefix_count, "machine_ms": machine_ms}}
    answer.timings = json.dumps(json.loads(answer.timings or "{}") | branch_timings)
