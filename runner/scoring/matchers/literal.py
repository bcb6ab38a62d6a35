"""Matchers for the `contains` and `regex` types, which apply the expected answer literally."""

import re
import unicodedata
from functools import lru_cache
from math import prod
from typing import TYPE_CHECKING

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.extraction.final_answer import extract_answer
from thinkworth.runner.scoring.models import FinalAnswer, Score, select_best

if TYPE_CHECKING:
    import regex

SEARCH_TIMEOUT_SECONDS = 0.2
_MAX_PATTERN_LENGTH = 10_000
# `regex` unrolls counted repeats during compilation, which the search timeout does not cover.
_COUNTED_REPEAT = re.compile(r"(\)?)\{(\d{1,12})(?:,\d{0,12})?\}")
_MAX_UNROLLED_SIZE = 100_000


def score_contains(question: Question, answer: FinalAnswer) -> Score:
    text = _fold_case(answer.text)
    for expected in question.answers:
        if _fold_case(expected) in text:
            return Score("correct", expected, "It contains the expected answer.")
    return Score("wrong", answer.text, "It does not contain the expected answer.")


def _fold_case(text: str) -> str:
    return unicodedata.normalize("NFC", text).casefold()


def get_pattern_error(pattern: str) -> str | None:
    compiled_pattern = compile_pattern(pattern)
    return compiled_pattern if isinstance(compiled_pattern, str) else None


@lru_cache(maxsize=256)
def compile_pattern(pattern: str) -> regex.Pattern[str] | str:
    import regex

    repeats = [(bool(is_group), max(int(bound), 1)) for is_group, bound in _COUNTED_REPEAT.findall(pattern)]
    group_factor = prod(bound for is_group, bound in repeats if is_group)
    unrolled_size = group_factor * max(sum(bound for is_group, bound in repeats if not is_group), 1)
    if len(pattern) > _MAX_PATTERN_LENGTH or unrolled_size > _MAX_UNROLLED_SIZE:
        return "is too large a regular expression; shorten it or lower its repeat counts"
    try:
        return regex.compile(unicodedata.normalize("NFC", pattern), cache_pattern=False)
    except (regex.error, RecursionError, ValueError, KeyError) as error:
        return f"is not a valid regular expression ({error}); correct it, or set the type to contains"


def score_regex(question: Question, answer: FinalAnswer) -> Score:
    """Search `answer`, then its explicit final answer, since an anchored pattern excludes the "Answer:" label."""
    normalized_text = unicodedata.normalize("NFC", answer.text)
    score = select_best(_search_pattern(expected, normalized_text) for expected in question.answers)
    if score.outcome == "wrong" and (final_answer := extract_answer(answer.text).answer).is_explicit:
        return select_best(_search_pattern(expected, final_answer.text) for expected in question.answers)
    return score


def _search_pattern(pattern: str, text: str) -> Score:
    compiled_pattern = compile_pattern(pattern)
    if isinstance(compiled_pattern, str):
        return Score("review", None, f"The expected answer {compiled_pattern}.")
    try:
        match = compiled_pattern.search(text, timeout=SEARCH_TIMEOUT_SECONDS, concurrent=True)
    except TimeoutError:
        return Score("review", None, f"The pattern took over {SEARCH_TIMEOUT_SECONDS} s on this reply; simplify it.")
    if match is None:
        return Score("wrong", text, "The pattern does not match.")
    return Score("correct", match[0], "The pattern matches.")
