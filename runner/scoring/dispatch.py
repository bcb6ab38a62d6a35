"""Matcher selection for expected answers that their stored type does not describe.

The stored type is part of the question's digest and cannot change. Dispatching at scoring time lets rescoring apply the
current scorer.
"""

import re
from dataclasses import replace
from functools import lru_cache

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.answer_types import infer_answer_type, is_padded_integer
from thinkworth.runner.scoring.expressions.detection import is_formula, is_symbolic
from thinkworth.runner.scoring.matchers.item_list import parse_expected_items
from thinkworth.runner.scoring.matchers.numeric import parse_expected_number
from thinkworth.runner.scoring.models import FinalAnswer
from thinkworth.runner.scoring.parsing.quantities import find_quantities
from thinkworth.runner.scoring.parsing.question_features import get_features
from thinkworth.runner.scoring.parsing.unit_conversion import parse_unit

_NUMERIC_ARRAY = re.compile(r"\[[-\d\s.,\[\]]+\]")
_SINGLE_UNIT = re.compile(r"(?i)an? (\w+)")
# AMC answers have the option letter and then its value, as in `\textbf{(D) } 12`.
_LABELLED_OPTION = re.compile(
    r"\$?\\(?:text(?:bf)?|math(?:rm|bf)) ?\{ ?\(([A-E])\)[\\ ~]*+\}(?:\\[ ,;:]|\\q?quad|[ ~])*+([^$]+)\$?"
)
_MULTIPLE_VALUES_CUE = re.compile(
    r"(?i)\b(?:(?:find|enter|list|give|determine) all|roots|solutions|zeros|eigenvalues|values of|commas)\b|所有"
)
# Plain-text notation that the numeric matcher would ignore.
_SYMBOLIC_NUMBER = re.compile(
    r"[√∛π∞!\\]|^±|sqrt|\^|\d_|\d ?[a-z]{1,2}\b|\b[a-z] ?[-+*/]|[-+*/] ?[a-z]\b|^[(\[{].*,"
    r"|^[-\d]+:\d+$|[\d)] ?(?:,|and) ?-?\w+ ?="
    r"|\b(?:sin|cos|tan|ln|log)"
)
_NUMBER_PAIR = re.compile(r"-?\d+,\d+")
_LIST_SEPARATOR = re.compile(r"[,;] |,-| (?:and|or) ")


def split_by_type(question: Question) -> list[Question]:
    """Return `question` once for each comparison that its accepted answers need, with only those answers."""
    if question.type == "list":
        accepted_answers = [parse_expected_items(expected) for expected in question.answers]
        if all(any(map(is_symbolic, items)) and all(map(is_formula, items)) for items in accepted_answers):
            return [_replace_type(question, "expression", tuple(map(", ".join, accepted_answers)))]
    if question.type not in ("text", "number", "expression"):
        return [question]
    if len(question.answers) == 1 and (option := _LABELLED_OPTION.fullmatch(question.answers[0])):
        return [_replace_type(question, "expression", (option[0], *option.groups()))]
    if question.type == "expression":
        return [question]
    answers, is_text = question.answers, question.type == "text"
    if not is_text and _is_solution_pair(question):
        return [_replace_type(question, "expression", answers)]
    is_padded = len(answers) == 1 and is_padded_integer(answers[0], question.question)
    if is_text and (is_padded or all(map(_has_unit, answers))):
        return [_replace_type(question, "number", answers)]
    expressions = _find_expressions(answers)
    if not is_text:  # a symbolic answer may have another inferred type, as `[0, 1]` has, and not be one number
        expressions += tuple(text for text in answers if text not in expressions and _is_unparsed(text, question))
    if not expressions:
        return [question]
    other_answers = tuple(expected for expected in answers if expected not in expressions)
    answer_groups = (("expression", expressions), (question.type, other_answers))
    return [_replace_type(question, answer_type, subset) for answer_type, subset in answer_groups if subset]


@lru_cache(maxsize=16_384)
def _find_expressions(answers: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(text for text in answers if is_symbolic(text) and infer_answer_type(text, "") == "expression")


def _is_unparsed(expected: str, question: Question) -> bool:
    return is_symbolic(expected) and parse_expected_number(expected, get_features(question.question).language) is None


def _has_unit(expected: str) -> bool:
    """Return whether `expected` is a number with a unit, such as `5 GB`."""
    unit = parse_unit(expected.partition(" ")[2]) if expected[0].isdigit() else None
    return unit is not None and infer_answer_type(expected, "") == "number"


def may_be_interval(question: Question) -> bool:
    """Return whether the expected JSON array, such as `[0, 1]`, may be an interval or a vector."""
    return question.type == "json" and all(map(_NUMERIC_ARRAY.fullmatch, question.answers))


def may_need_expression(question: Question, answer: FinalAnswer) -> bool:
    """Return whether `answer` may be an expression that the matcher for `question.type` would misparse."""
    if not answer.is_explicit and len(answer.text) > 40:
        return False
    if question.type == "text":
        is_short = all(len(text) < 4 and text.isascii() and text.islower() for text in question.answers)
        return is_short and all(map(is_formula, question.answers))
    if question.type != "number" or answer.text.strip("()!") in question.answers:  # "42!" is an exclamation
        return False
    if is_number_pair(question) and _LIST_SEPARATOR.search(answer.text):
        return True
    is_calculation = "=" in answer.text and answer.text[0].isdigit() and "√" not in answer.text
    if is_calculation or not _SYMBOLIC_NUMBER.search(answer.text):
        return False
    numbers = find_quantities(answer.text, get_features(question.question).language)
    return len(numbers) != 1 or (numbers[0].start, numbers[0].end) != (0, len(answer.text.rstrip(".")))


def is_number_pair(question: Question) -> bool:
    """Return whether the expected answer, such as `3,4`, may be two integers rather than one number."""
    return _NUMBER_PAIR.fullmatch(question.answers[0]) is not None and not get_features(question.question).is_vietnamese


def _is_solution_pair(question: Question) -> bool:
    """Return whether `question` asks for several values, so that an expected `1,3` is not the decimal 1.3."""
    is_pair = is_number_pair(question) and question.answers[0][-4:-3] != ","
    return is_pair and _MULTIPLE_VALUES_CUE.search(question.question) is not None


def expand_article(question: Question, answer: FinalAnswer) -> Question:
    """Rewrite an expected `a week` as `1 week` if `answer` is a quantity, since text matching ignores the count."""
    match = _SINGLE_UNIT.fullmatch(question.answers[0]) if len(question.answers) == 1 else None
    if question.type != "text" or not match or not parse_unit(match[1]):
        return question
    is_multiple = re.search(rf"\b{match[1]}(?:s\b| and a half)", answer.text, re.IGNORECASE)
    if is_multiple or any(quantity.unit for quantity in find_quantities(answer.text, "en")):
        return _replace_type(question, "number", (f"1 {match[1]}",))
    return question


def expand_reply_article(answer: FinalAnswer) -> FinalAnswer:
    """Rewrite an `answer` such as `An hour.` as `1 hour`."""
    match = _SINGLE_UNIT.fullmatch(answer.text.rstrip("."))
    return replace(answer, text=f"1 {match[1]}") if match and parse_unit(match[1]) else answer


def _replace_type(question: Question, answer_type: str, answers: tuple[str, ...]) -> Question:
    return question.model_copy(update={"type": answer_type, "answers": answers})
