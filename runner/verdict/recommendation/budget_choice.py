"""Choose thinking budgets from the lengths of unlimited replies. Whether a reply is correct plays no part."""

import numpy as np

from thinkworth.runner.verdict.statistics.clustered_scores import Floats

MIN_SHORTENED_FRACTION = 0.15  # a sweep's largest budget shortens at least this fraction of the traces
MIN_RANGE_RATIO = 4  # a sweep's smallest budget is this many times below its largest, and below the lower quartile
MIN_RECOVERED_FRACTION = 0.8
# A model whose thinking is cut short continues in its answer, so the answers of unlimited replies understate the need.
MIN_ANSWER_FRACTION = 1 / 8
CLOSING_TOKENS = 24  # the default budget message and the thinking tags
ROUND_BUDGETS = tuple(multiple * 2**power for power in range(3, 19) for multiple in (2, 3))


def list_feasible_budgets(answer_lengths: Floats, max_tokens: float) -> list[int]:
    """Return the round budgets that leave room under `max_tokens` for the p90 of `answer_lengths`, ascending."""
    known_lengths = answer_lengths[np.isfinite(answer_lengths)]
    answer_tokens = max(np.quantile(known_lengths, 0.9) if len(known_lengths) else 0, MIN_ANSWER_FRACTION * max_tokens)
    return [budget for budget in ROUND_BUDGETS if budget + CLOSING_TOKENS + answer_tokens <= max_tokens]


def choose_sweep_budgets(thinking_lengths: Floats, feasible_budgets: list[int], max_count: int) -> list[int]:
    """Return up to `max_count` of `feasible_budgets`, spread logarithmically over `thinking_lengths`."""
    lengths = thinking_lengths[thinking_lengths > 0]
    if not (budgets := _filter_shortening_budgets(feasible_budgets, lengths, MIN_SHORTENED_FRACTION)):
        return []
    max_smallest_budget = min(budgets[-1], np.quantile(lengths, 0.25)) / MIN_RANGE_RATIO
    first_index = max(int(np.searchsorted(budgets, max_smallest_budget, side="right")) - 1, 0)
    indexes = np.linspace(len(budgets) - 1, first_index, max_count).round().astype(int)
    return sorted({budgets[index] for index in indexes})


def choose_recovery_budget(thinking_lengths: Floats, feasible_budgets: list[int]) -> int | None:
    """Return the largest of `feasible_budgets` that ends most of the unanswered traces in `thinking_lengths`."""
    lengths = thinking_lengths[thinking_lengths > ROUND_BUDGETS[0]]
    return max(_filter_shortening_budgets(feasible_budgets, lengths, MIN_RECOVERED_FRACTION), default=None)


def _filter_shortening_budgets(budgets: list[int], lengths: Floats, min_fraction: float) -> list[int]:
    return [budget for budget in budgets if len(lengths) and np.mean(lengths > budget) >= min_fraction]
