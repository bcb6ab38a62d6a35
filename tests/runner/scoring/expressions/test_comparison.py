"""Seeded property tests: a mutated expression is never `correct`, and one with reordered terms always is."""

import random
import re

import pytest
from support.scoring_cases import get_outcome

# Each # becomes a distinct integer of at least 2, so that no mutation can preserve the value.
EXPRESSION_FORMATS = [
    "#x + #", "#x^2 - #x + #", r"\frac{#x - #}{#}", r"# + #\sqrt{#}", "# - #i", "#(x + #) - #y", r"#\pi - #",
    "y = #x - #", "#x + #y = #", "#x - # < #y", r"-# < x \le #", "(-#, #]", r"(-\infty, -#) \cup [#, \infty)",
    "(#, -#, #)", r"\{#, -#\}", "(#, -#), (-#, #)", r"\begin{pmatrix} # & -# \\ # & # \end{pmatrix}", "2^{n - #} + #",
    r"x = -# \text{ or } x = #", r"#\sin(x - #)",
]  # fmt: skip
SWAPS = {"+": "-", "-": "+", "<": ">", "[": "(", "]": ")"}
PRIMES = [2, 3, 5, 7, 11, 13, 17, 19, 23]


def generate_expression(expression_format, rng):
    numbers = iter(rng.sample(PRIMES, len(PRIMES)))
    return re.sub("#", lambda _: str(next(numbers)), expression_format)


def list_mutations(expected):
    mutations = [
        expected[:index] + SWAPS[char] + expected[index + 1 :] for index, char in enumerate(expected) if char in SWAPS
    ]
    mutations += [
        expected[: match.start()] + str(int(match[0]) + 1) + expected[match.end() :]
        for match in re.finditer(r"\d+", expected)
    ]
    if "," in expected:
        mutations += [
            expected.replace("(", "[", 1),
            expected.replace(")", "]", 1),
            expected.replace(r"\{", "(").replace(r"\}", ")"),
        ]
    else:
        mutations += [expected.replace("(", " ").replace(")", " "), expected.replace(r"\le", "<")]
    return [mutation for mutation in mutations if mutation != expected]


@pytest.mark.parametrize("expression_format", EXPRESSION_FORMATS)
def test_changed_sign_coefficient_or_bracket_is_never_correct(expression_format):
    rng = random.Random(expression_format)
    for _ in range(2):
        expected = generate_expression(expression_format, rng)
        outcomes = {
            answer: get_outcome("What is it?", expected, rf"\boxed{{{answer}}}") for answer in list_mutations(expected)
        }
        assert "correct" not in outcomes.values(), (expected, outcomes)
        assert list(outcomes.values()).count("wrong") >= len(outcomes) / 4, (expected, outcomes)


def test_reordered_terms_are_correct():
    rng = random.Random(0)
    for _ in range(20):
        factors = rng.sample(["", "x", "x^2", "xy", r"\sqrt{2}", r"\pi", "i", r"\sin(x)"], 3)
        terms = [f"{rng.choice('+-')} {rng.choice(PRIMES)}{factor}" for factor in factors]
        expected, answer = (" ".join(order).removeprefix("+ ") for order in (terms, terms[::-1]))
        assert get_outcome("What is it?", expected, f"Answer: {answer}") == "correct", (expected, answer)
