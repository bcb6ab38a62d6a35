"""Find where a budget would have ended a trace's thinking, and build the request that continues from there."""

from dataclasses import dataclass
from pathlib import Path

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.runs.plan import derive_request_seed
from thinkworth.runner.worker.branching.tokens import (
    TokenizedPrompt,
    is_complete_utf8,
    read_slot_tokens,
    retokenize_reply,
    tokenize_prompt,
)
from thinkworth.runner.worker.jobs.answer_cache import hash_text
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.jobs.thinking_format import ThinkingFormat

# The fields whose effect on a token depends only on the preceding tokens, whether those were generated or sent.
SAMPLING_FIELDS = {*Sampling.model_fields, "frequency_penalty"}


def select_sampling_fields(body: RequestBody) -> RequestBody:
    return {name: value for name, value in body.items() if name in SAMPLING_FIELDS}


@dataclass(frozen=True)
class Branch:
    job: Job
    trace: Trace
    prefix_tokens: list[int] | None = None  # the reply up to its end tag; None if the budget does not affect the trace
    prefix_text: str = ""  # the text between the start tag and the end of `prefix_tokens`

    def build_body(self) -> RequestBody | None:
        """Return the /completion request, or None if `prefix_tokens` reach the token limit."""
        job, thinking_format, prefix_tokens = self.job, self.trace.thinking_format, self.prefix_tokens or []
        if len(prefix_tokens) >= job.max_tokens:
            return None
        return select_sampling_fields(job.body) | {
            "prompt": self.trace.prompt.tokens + prefix_tokens,
            "n_predict": job.max_tokens - len(prefix_tokens),
            # The trace's seed would repeat the random numbers that selected the prefix.
            "seed": derive_request_seed(job.seed, "branch", job.arm.configuration.budget or 0),
            "stop": thinking_format.stop_strings,
            "preserved_tokens": [thinking_format.start_tag, thinking_format.end_tag],
            # A thinking block that the model reopens gets the budget again.
            "reasoning_budget_tokens": job.arm.configuration.budget,
            "reasoning_budget_start_tag": thinking_format.start_tag,
            "reasoning_budget_end_tag": thinking_format.forced_end_tag,
            "reasoning_budget_end_tags": [thinking_format.forced_end_tag, thinking_format.end_tag],
            "reasoning_budget_message": thinking_format.message,
        }


@dataclass(frozen=True)
class Trace:
    answer: AnswerRecord
    thinking_format: ThinkingFormat
    prompt: TokenizedPrompt
    tokens: list[int]

    async def create_branch(self, connection: Connection, job: Job) -> Branch | None:
        """Return the branch for the budget of `job`, or None if it could differ from the server's own reply."""
        thinking_format, prefill_tokens = self.thinking_format, self.prompt.prefill_tokens
        budget = job.arm.configuration.budget or 0
        cut_index = await find_cut_index(connection, prefill_tokens + self.tokens, budget, thinking_format)
        if cut_index is None:
            return Branch(job, self)
        if (kept_count := cut_index - len(prefill_tokens)) < 0:  # the budget is spent within the prompt
            return None
        prefix_tokens = (self.tokens[:kept_count] + thinking_format.forced_tokens)[: job.max_tokens]
        kept_text = self.prompt.prefill + await connection.detokenize_tokens(self.tokens[:kept_count])
        preamble, start_tag, thinking = kept_text.partition(thinking_format.start_tag)
        if preamble.strip() or not start_tag or not self.answer.reasoning.strip().startswith(thinking.strip()):
            return None
        forced_text = await connection.detokenize_tokens(prefix_tokens[kept_count:])
        return Branch(job, self, prefix_tokens, thinking + forced_text)


async def find_cut_index(
    connection: Connection, tokens: list[int], budget: int, thinking_format: ThinkingFormat
) -> int | None:
    """Return how many of `tokens` precede the first forced token, or None if no thinking block exceeds `budget`.

    This follows llama.cpp's common/reasoning-budget.cpp.
    """
    start_tokens, end_tokens, block_start = thinking_format.start_tokens, thinking_format.end_tokens, None
    for count, token in enumerate(tokens, 1):
        if block_start is None:
            block_start = count if tokens[max(0, count - len(start_tokens)) : count] == start_tokens else None
            if block_start and budget == 0:
                return count
        elif tokens[max(block_start, count - len(end_tokens)) : count] == end_tokens:
            block_start = None
        elif count - block_start >= budget and await is_complete_utf8(connection, token):
            return count
    return None


async def load_trace(connection: Connection, job: Job, answer: AnswerRecord, slot_file: Path | None) -> Trace | None:
    """Return the tokenized `answer` to the prompt of `job`, or None if its tokens cannot be verified."""
    thinking_format, text = job.thinking_format, await connection.render_prompt(job.body)
    if not (thinking_format and text and answer.completion_tokens) or answer.prompt_hash not in (None, hash_text(text)):
        return None
    prompt = await tokenize_prompt(connection, text, thinking_format.start_tag)
    if len(prompt.tokens) != answer.prompt_tokens:
        return None
    tokens = read_slot_tokens(slot_file, prompt.tokens, answer.completion_tokens) if slot_file else None
    if tokens is None:
        tokens = await retokenize_reply(connection, prompt, answer, thinking_format)
    return None if tokens is None else Trace(answer, thinking_format, prompt, tokens)
