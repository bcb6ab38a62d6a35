import numpy as np
import pytest

from thinkworth.runner.verdict.recommendation.budget_choice import (
    ROUND_BUDGETS,
    choose_recovery_budget,
    choose_sweep_budgets,
    list_feasible_budgets,
)


def choose_budgets(thinking_lengths, max_tokens, answer_tokens=50):
    feasible_budgets = list_feasible_budgets(np.array([float(answer_tokens)]), max_tokens)
    return choose_sweep_budgets(np.array(thinking_lengths, float), feasible_budgets, 5)


@pytest.mark.parametrize(
    ("thinking_lengths", "max_tokens", "expected_budgets"),
    [
        (range(100, 2000, 100), 4096, [128, 256, 512, 768, 1536]),
        ([300] * 19 + [4000], 4096, [64, 96, 128, 192, 256]),  # one outlier does not set the largest budget
        ([512] * 20, 512, [96, 128, 192, 256, 384]),  # every reply reached the cap
        ([0] * 10 + [30] * 10, 4096, [16, 24]),
        ([10] * 20, 4096, []),
        ([0, np.nan], 4096, []),
        ([60] * 20, 60, []),
    ],
)
def test_sweep_budgets_follow_thinking_lengths(thinking_lengths, max_tokens, expected_budgets):
    assert choose_budgets(thinking_lengths, max_tokens) == expected_budgets


def test_sweep_budgets_are_round_shorten_traces_and_leave_room_for_the_answer():
    generator = np.random.default_rng(0)
    for _ in range(100):
        max_tokens, answer_tokens = int(2 ** generator.uniform(9, 15)), int(generator.integers(1, 200))
        lengths = np.minimum(generator.lognormal(generator.uniform(5, 9), generator.uniform(0.1, 1), 30), max_tokens)
        budgets = choose_budgets(lengths, max_tokens, answer_tokens)
        assert len(budgets) == 5
        assert set(budgets) <= set(ROUND_BUDGETS)
        assert budgets[-1] + answer_tokens < max_tokens
        assert np.mean(lengths > budgets[-1]) >= 0.15


def test_recovery_budget_ignores_traces_that_no_budget_shortens():
    assert choose_recovery_budget(np.array([3.0, 700, 1500]), [64, 512, 1024]) == 512
    assert choose_recovery_budget(np.array([3.0]), [64, 512, 1024]) is None
