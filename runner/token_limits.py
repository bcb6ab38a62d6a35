"""Limits on a reply's token count."""

import math

DEFAULT_MAX_TOKENS = 4096


def suggest_max_tokens(max_tokens: float) -> int:
    """Return a power of two that is at least twice `max_tokens` and at least the default."""
    return max(DEFAULT_MAX_TOKENS, 1 << math.ceil(math.log2(2 * max(max_tokens, 1))))
