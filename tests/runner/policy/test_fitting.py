"""Choosing a threshold, and claiming an advantage."""

import random

import numpy as np
import pytest
from support.policies import LOOKUPS, ROUTES, SUMS, build_outcomes, fit_example, fit_texts, make_request, make_texts

from thinkworth.runner.policy.advantage import estimate_advantages
from thinkworth.runner.policy.outcomes import predict_tokens
from thinkworth.runner.policy.passages import split_recurring_prompts
from thinkworth.runner.policy.router import Policy, Route
from thinkworth.runner.questions.question import Question


def test_policy_thinks_only_where_it_pays():
    fit = fit_example()
    assert (fit.recommendation, fit.beats_random, fit.best_fixed) == ("policy", True, "on")
    assert 0.4 < fit.prediction.saving.value < 0.55
    assert fit.prediction.loss.value < fit.prediction.loss.high <= 0.05
    assert fit.fresh_tokens.low < fit.prediction.tokens < fit.fresh_tokens.high
    assert [point.tokens for point in fit.curve if point.is_chosen] == [fit.prediction.tokens]
    assert set(fit.examples["on"]) <= set(make_texts(120)[::2])


def test_policy_uses_budget_that_suffices():
    routes = [ROUTES[0], Route("64", "64", {"thinking_budget_tokens": 64}), ROUTES[1]]
    texts = [f"{kind} number {index}" for index in range(60) for kind in ("Look up", "Add", "Prove")]
    codes = {"off": "+--" * 60, "64": "++-" * 60, "on": "+" * 180}
    policy = Policy(fit_texts(texts, codes, routes=routes, tokens={"off": 10, "64": 80, "on": 500}).policy)
    assert [policy.choose(make_request(text)) for text in texts[:3]] == ["off", "64", "on"]


@pytest.mark.parametrize(
    ("off", "on", "expected"),
    [("+" * 120, "+" * 120, "off"), ("-" * 120, "+" * 120, "on"), ("+-+" * 40, "+--" * 40, "off")],
)
def test_file_routes_everything_to_unbeaten_fixed_setting(off, on, expected):
    fit = fit_texts(make_texts(120), {"off": off, "on": on})
    assert (fit.recommendation, fit.beats_random, fit.best_fixed) == ("fixed", False, expected)
    assert fit.policy["terms"] == []
    assert {Policy(fit.policy).choose(make_request(text)) for text in (*SUMS, *LOOKUPS)} == {expected}


def test_words_that_identify_passages_give_no_advantage():
    generator = random.Random(0)
    words = ["".join(generator.choices("abcdefgh", k=9)) for _ in range(30)]
    texts, codes = [f"What is {word}?" for word in np.repeat(words, 6)], {"off": "------++++++" * 15, "on": "+" * 180}
    assert fit_texts(texts, codes, 0.2).beats_random
    assert not fit_texts(texts, codes, 0.2, columns={"passage": np.arange(180) // 6}).beats_random


def test_shared_text_is_a_prompt_only_among_independent_questions():
    questions = [Question(id="", question=text, answers=()) for text in make_texts(40)]
    passages = [0] * 20 + [*range(1, 21)]
    assert split_recurring_prompts(questions, passages) == [*range(40)]
    assert split_recurring_prompts(questions, [0] * 20 + [1] * 20) == [0] * 20 + [1] * 20
    grouped_questions = [question.model_copy(update={"group": "a"}) for question in questions[:20]]
    assert split_recurring_prompts(grouped_questions + questions[20:], passages) == passages


def test_best_of_many_random_routings_is_rarely_significant():
    generator, claim_count = np.random.default_rng(0), 0
    codes = {name: "".join(generator.choice(["+", "-"], 200, p=[p, 1 - p])) for name, p in (("off", 0.5), ("on", 0.8))}
    outcomes = build_outcomes(codes, {"off": 10, "on": generator.lognormal(5, 1, 200)})
    for _ in range(30):
        routings = list((generator.random(200) > np.linspace(0.1, 0.9, 9)[:, None]).astype(int))
        claim_count += any(advantage.low > 0 for advantage in estimate_advantages(outcomes, routings))
    assert claim_count <= 1


@pytest.mark.parametrize("unknown_code", "e?")
def test_loss_bound_assumes_worst_for_errors_and_ungraded_answers(unknown_code):
    codes, tokens = {"off": "-" * 20 + "+" * 380, "on": "-" * 20 + "+" * 380}, {"off": 10, "on": 100}
    routing = np.zeros(400, int)
    assert build_outcomes(codes, tokens).is_loss_within(routing, 1, 0.02)
    outcomes = build_outcomes(codes | {"on": unknown_code * 20 + "+" * 380}, tokens)
    assert not outcomes.is_loss_within(routing, 1, 0.02)
    assert outcomes.estimate_loss(routing, 1).high > 0.05


def test_repeats_are_not_independent_questions():
    columns = {"question": np.arange(400) // 10, "passage": np.arange(400) // 10, "repeat": np.arange(400) % 10}
    outcomes = build_outcomes({"off": "+" * 400, "on": "+" * 400}, {"off": [10, 30] * 200, "on": 99}, columns=columns)
    routing = outcomes.create_fixed_routing(0)
    assert not outcomes.is_loss_within(routing, 1, 0.02)
    statistics = outcomes.summarize_tokens(routing)
    assert (statistics.mean, statistics.request_variance) == pytest.approx((20, 100))
    assert predict_tokens(statistics, 100).high == pytest.approx(22.1, abs=0.1)
