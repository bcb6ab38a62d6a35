"""Choose a server's slot count and context size."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from thinkworth.runner.llama.server.cache_size import align_context, estimate_slot_bytes, get_hyperparameter

# CPU throughput gains little above 16 slots, and drops when the last replies leave gaps between active slots.
MAX_SLOTS, MAX_GPU_SLOTS = 16, 32
SLOT_MULTIPLE = 4  # llama.cpp multiplies 4 rows per pass over the weights; each remaining row needs an extra pass
TYPICAL_BYTES_PER_TOKEN = 3
MAX_MEMORY_FRACTION = 0.5
MIN_CONTEXT = 2048


@dataclass(frozen=True)
class SlotConfig:
    slots: int
    context: int  # tokens per slot


def can_truncate_cache(metadata: dict[str, Any]) -> bool:
    """Return whether a cached prompt can be truncated, which recurrent and sliding-window layers do not support."""
    markers = (".ssm.", ".wkv.", ".shortconv.", ".sliding_window")
    return not any(marker in name for name in metadata for marker in markers)


def choose_slot_config(
    metadata: dict[str, Any],
    *,
    prompt_bytes: int,
    max_tokens: int,
    request_count: int,
    spare_bytes: int,
    slots: int | None,
    context: int | None,
    accelerated: bool = False,
    use_upper_bound: bool = True,
    flags: Sequence[str] = (),
    users: int | None = None,
) -> SlotConfig:
    """Fit the prompt and `max_tokens` in each slot, then maximise the slot count. `slots` and `context` override.

    `use_upper_bound` reserves one token per prompt byte, which always suffices but takes longer to clear at startup.
    `users` raises the slot limit, so that each has a slot where memory allows.
    """
    # If memory is insufficient, assume TYPICAL_BYTES_PER_TOKEN, but never reduce `max_tokens`.
    typical_tokens = max(MIN_CONTEXT, prompt_bytes // TYPICAL_BYTES_PER_TOKEN) + max_tokens
    required_tokens = (prompt_bytes if use_upper_bound else prompt_bytes // TYPICAL_BYTES_PER_TOKEN) + max_tokens
    budget_bytes = int(spare_bytes * MAX_MEMORY_FRACTION)
    estimate_bytes = partial(estimate_slot_bytes, metadata, flags=flags)
    token_capacity = bisect_right(range(1, required_tokens + 1), budget_bytes, key=estimate_bytes)
    trained_context = get_hyperparameter(metadata, "context_length", required_tokens)
    token_count = min(required_tokens, max(token_capacity, typical_tokens))
    context = context or min(align_context(token_count), trained_context)
    slot_limit = MAX_GPU_SLOTS if accelerated else MAX_SLOTS
    slot_limit = max(slot_limit, math.ceil((users or 0) / SLOT_MULTIPLE) * SLOT_MULTIPLE)
    slot_count = max(1, min(slot_limit, request_count, budget_bytes // estimate_bytes(context)))
    if SLOT_MULTIPLE < slot_count < request_count:
        slot_count -= slot_count % SLOT_MULTIPLE
    return SlotConfig(slots or slot_count, context)
