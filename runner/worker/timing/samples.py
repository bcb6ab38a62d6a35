"""Convert timing samples to a latency profile with an error estimate."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import batched, pairwise

from thinkworth.runner.llama.client.stream import Completion
from thinkworth.runner.runs.metadata import MAX_CONTENTION, LatencyProfile

STEPS_PER_BLOCK = 8  # adjacent steps are correlated, so the error is estimated from blocks
MIN_TIMED_CHUNKS = 4
TYPICAL_REPLY_TOKENS = 64
# Student's t at 95%, by degrees of freedom. A table avoids importing SciPy in the worker.
_T_QUANTILES = {1: 12.71, 2: 4.3, 3: 3.18, 4: 2.78, 5: 2.57, 7: 2.36, 10: 2.23, 20: 2.09}


@dataclass(frozen=True)
class TimingSample:
    overhead_ms: float
    prompt_tokens: int  # tokens evaluated with a cold cache; 0 for a cached prompt
    prompt_ms: float
    blocks: list[tuple[float, float]]  # (milliseconds, tokens) of generation
    depth: float  # tokens in the context, halfway through generation
    contention: float | None

    @property
    def is_contended(self) -> bool:
        return (self.contention or 0) > MAX_CONTENTION

    @property
    def token_ms(self) -> float:
        return sum(ms for ms, _ in self.blocks) / sum(tokens for _, tokens in self.blocks)


def parse_sample(reply: Completion, contention: float | None, *, is_cold: bool) -> TimingSample | None:
    """Parse the server's timings, or the client's if there are none. Subtract contention up to MAX_CONTENTION."""
    scale = 1 - contention if contention and contention <= MAX_CONTENTION else 1
    if reply.timings:
        prompt_tokens, prompt_ms = reply.timings["prompt_n"], reply.timings["prompt_ms"]
        overhead_ms = max(0, (reply.total_ms or 0) - prompt_ms - reply.timings["predicted_ms"])
        depth = prompt_tokens + reply.timings.get("cache_n", 0) + reply.timings["predicted_n"] / 2
        blocks = _split_into_blocks(reply, scale)
    elif reply.first_token_ms and reply.last_token_ms and reply.chunk_count >= MIN_TIMED_CHUNKS:
        prompt_tokens, token_count = reply.usage["prompt_tokens"], reply.usage["completion_tokens"]
        overhead_ms, prompt_ms, depth = 0, reply.first_token_ms, prompt_tokens + token_count / 2
        if reply.reasoning_tokens and not reply.reasoning:  # hidden thinking precedes the first chunk
            return None
        blocks = [((reply.last_token_ms - reply.first_token_ms) * scale, token_count - 1)]
    else:  # too few chunks to measure token speed
        return None
    if not blocks or min(min(block) for block in blocks) <= 0:
        return None
    return TimingSample(overhead_ms, prompt_tokens if is_cold else 0, prompt_ms * scale, blocks, depth, contention)


def _split_into_blocks(reply: Completion, scale: float) -> list[tuple[float, float]]:
    # Tokens that speculative decoding accepts in one step share a timestamp, so they form one step.
    tokens_by_time = {timings["predicted_ms"]: timings["predicted_n"] for timings in reply.timing_history}
    steps = [(end - start, last - first) for (start, first), (end, last) in pairwise(tokens_by_time.items())]
    if not (steps := [(ms, tokens) for ms, tokens in steps if tokens > 0]):
        # The first token is produced by prompt evaluation, outside predicted_ms.
        return [(reply.timings["predicted_ms"] * scale, reply.timings["predicted_n"] - 1)]
    blocks: list[tuple[float, float]] = []
    for block in batched(steps, STEPS_PER_BLOCK, strict=False):
        block_ms, token_count = map(sum, zip(*block, strict=True))
        if reply.timings.get("draft_n"):
            blocks.append((block_ms * scale, token_count))
        else:  # without drafts, steps have equal duration, so the median discards interrupted steps
            median_ms = statistics.median(ms / tokens for ms, tokens in block) * token_count
            blocks.append((min(median_ms, block_ms * scale), token_count))  # steady load delays every step
    return blocks


def summarize_samples(samples: Sequence[TimingSample]) -> LatencyProfile:
    """Combine the uncontended samples or, if those include no cold prompt, all of them."""
    valid_samples = [sample for sample in samples if not sample.is_contended]
    used_samples = valid_samples if any(sample.prompt_tokens for sample in valid_samples) else samples
    blocks = [block for sample in used_samples for block in sample.blocks]
    token_ms, token_error = _estimate_ratio(blocks)
    # Contention only slows a prompt, so the fastest sample is the estimate and the second fastest bounds its error.
    cold_samples = [sample for sample in used_samples if sample.prompt_tokens]
    cold_samples.sort(key=lambda sample: sample.prompt_ms / sample.prompt_tokens)
    rates = [sample.prompt_ms / sample.prompt_tokens for sample in cold_samples]
    prompt_error = rates[1] / rates[0] - 1 if len(rates) > 1 and rates[0] else token_error
    prompt_weight = cold_samples[0].prompt_ms / (cold_samples[0].prompt_ms + TYPICAL_REPLY_TOKENS * token_ms)
    return LatencyProfile(
        overhead_ms=min(sample.overhead_ms for sample in used_samples),
        prompt_token_ms=rates[0],
        token_ms=token_ms,
        depth=cold_samples[0].depth,
        sample_tokens=round(sum(tokens for _, tokens in blocks)),
        relative_error=max(token_error, prompt_weight * prompt_error + (1 - prompt_weight) * token_error),
        contention=max(sample.contention or 0 for sample in used_samples),
    )


def _estimate_ratio(blocks: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """Return milliseconds per token and the relative half-width of its 95% interval (a ratio estimator)."""
    total_ms = sum(ms for ms, _ in blocks)
    ratio = total_ms / sum(tokens for _, tokens in blocks)
    if len(blocks) < 2:
        return ratio, 1
    standard_error = statistics.stdev(ms - ratio * tokens for ms, tokens in blocks) * len(blocks) ** 0.5 / total_ms
    return ratio, _T_QUANTILES[max(degrees for degrees in _T_QUANTILES if degrees < len(blocks))] * standard_error
