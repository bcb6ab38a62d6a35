"""Comparison of one JSON field's value with its expected value.

The matchers for replies search a sentence for the expected answer. A field is a value, so all of it must match.
"""

import re
import unicodedata
from fractions import Fraction
from functools import lru_cache
from typing import Any

from thinkworth.runner.questions.language import Language, detect_language
from thinkworth.runner.questions.question import AnswerType, Question
from thinkworth.runner.scoring.matchers.date_time import score_datetime
from thinkworth.runner.scoring.matchers.expression import score_expression
from thinkworth.runner.scoring.matchers.json_value import find_difference, format_json
from thinkworth.runner.scoring.matchers.judged import normalize_wording
from thinkworth.runner.scoring.matchers.literal import score_contains, score_regex
from thinkworth.runner.scoring.matchers.yes_no import parse_expected_boolean
from thinkworth.runner.scoring.models import FieldOutcome, FinalAnswer, select_worst
from thinkworth.runner.scoring.parsing.datetimes import find_dates, find_times
from thinkworth.runner.scoring.parsing.quantities import Quantity, find_quantities
from thinkworth.runner.scoring.parsing.tokenizer import tokenize_words
from thinkworth.runner.scoring.parsing.unit_conversion import PERCENT, convert_value
from thinkworth.runner.scoring.structured import field_names

_MAX_TYPED_LENGTH = 64  # no number or date has more characters
_MIN_SENTENCE_WORDS = 5
_MATCHERS = {"contains": score_contains, "regex": score_regex, "expression": score_expression}
_NULL_PATTERN = re.compile(r"-?|n/?a|nil|none|null|unknown|not (?:specified|provided)|无|未知|未提及|không (?:có|rõ)")
_NEGATIONS = frozenset({"no", "non", "not", "never", "without", "không", "chưa", *"不未无非没"})
_EMAIL_PATTERN = re.compile(r"[^\s@]+@[^\s@]+")
_SEPARATOR_PATTERN = re.compile(r"[\s()#-]")
_CJK_PATTERN = re.compile(r"[\u3040-\u9fff]")
_IDENTIFIER_PATTERN = re.compile(r"(?=.*(?:\d|/..))\S+")
_CODE_PATTERN = re.compile(r"\+?0\d|\+\d[\d ]{6}")  # a leading zero, or a telephone number
_BARE_NUMBER_PATTERN = re.compile(r"[\w.+/-]+")  # as a string, it may be a version or a code
_WORD_PATTERN = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+")
_DIGIT_PATTERN = re.compile(r"\d")
_FRACTIONAL_SECONDS_PATTERN = re.compile(r":\d\d\.(\d*[1-9])")
_DATETIME_SEPARATOR_PATTERN = re.compile(r"[\s,.T]*(?:(?:at|lúc)\s*)?")


def compare_values(
    actual: Any, expected: Any, name: str, declared_type: AnswerType | None, question: Question
) -> FieldOutcome:
    """Compare the values of the field `name` as `declared_type`, or as the type that `expected` implies."""
    if declared_type in ("rubric", "faithfulness"):
        return "review"
    if declared_type != "regex" and find_difference(actual, expected) is None:
        return "correct"
    if declared_type in ("json", "tool_call", "choice"):
        return "wrong"
    if actual in (None, "", [], {}) or expected in (None, "", [], {}):
        return "review" if _may_mean_null(actual) and _may_mean_null(expected) else "wrong"
    if declared_type == "reference":
        return "correct" if normalize_wording(_to_text(actual)) == normalize_wording(_to_text(expected)) else "review"
    if isinstance(actual, dict | list) or isinstance(expected, dict | list):
        return "wrong"
    return _compare_scalars(actual, expected, name, declared_type, question)


def is_sentence(value: Any) -> bool:
    if not isinstance(value, str):
        return False
    return _count_words(value) >= (3 if value.endswith((".", "!", "?", "。")) else _MIN_SENTENCE_WORDS)


def format_value(value: Any, language: Language) -> str:
    """Format `value` with the decimal separator of `language`, so that the JSON number 1.234 is never 1,234."""
    return format_json(value).replace(".", ",") if language == "vi" and isinstance(value, float) else _to_text(value)


def _count_words(text: str) -> int:
    return max(len(text.split()), len(_CJK_PATTERN.findall(text)) // 2)


def _compare_scalars(
    actual: Any, expected: Any, name: str, declared_type: AnswerType | None, question: Question
) -> FieldOutcome:
    actual_text, expected_text = _to_text(actual), _to_text(expected)
    if declared_type in _MATCHERS:
        return _run_matcher(declared_type, actual_text, expected_text, question)
    if declared_type is None and field_names.is_identifier_name(name):
        outcome = _compare_identifiers(actual_text, expected_text, name)
        return "review" if outcome == "wrong" and is_sentence(expected) else outcome
    language = detect_language(question.question)
    may_be_boolean = isinstance(actual, bool) and expected_text.isalpha()  # in any language
    answer_type = declared_type or ("yes_no" if may_be_boolean else _infer_type(expected, language))
    if answer_type == "yes_no" and (expected_boolean := parse_expected_boolean(expected_text)) is not None:
        is_comparable = declared_type or isinstance(actual, str | bool)
        return "correct" if is_comparable and parse_expected_boolean(actual_text) == expected_boolean else "wrong"
    if answer_type == "number" and not isinstance(actual, str) and not isinstance(expected, str):
        return "wrong"
    if answer_type == "number":
        number_texts = format_value(actual, language), format_value(expected, language)
        outcome = _compare_numbers(*number_texts, language, is_declared=declared_type is not None)
        is_certain = declared_type or not isinstance(expected, str) or field_names.is_quantity_name(name)
        may_be_code = not is_certain and actual_text != expected_text and _BARE_NUMBER_PATTERN.fullmatch(expected_text)
        return select_worst((outcome, "review")) if may_be_code else outcome
    if answer_type in ("date", "time", "datetime"):
        return _compare_datetimes(actual_text, expected_text, answer_type, question)
    if _EMAIL_PATTERN.fullmatch(expected_text):
        return "correct" if actual_text.strip().lower() == expected_text.lower() else "wrong"
    is_identifier = _IDENTIFIER_PATTERN.fullmatch(expected_text) and expected_text.isascii()
    if declared_type is None and (is_identifier or _SEPARATOR_PATTERN.sub("", expected_text).lstrip("+").isdigit()):
        return _compare_identifiers(actual_text, expected_text, name)
    return _compare_texts(actual_text, expected_text, name)


def _compare_identifiers(actual: str, expected: str, name: str) -> FieldOutcome:
    if actual.strip() == expected.strip():
        return "correct"
    if _SEPARATOR_PATTERN.sub("", actual) != _SEPARATOR_PATTERN.sub("", expected):
        return "wrong"
    return "correct" if field_names.is_grouped_digits_name(name) else "review"


def _to_text(value: Any) -> str:
    return value if isinstance(value, str) else format_json(value)


def _may_mean_null(value: Any) -> bool:
    return value in (None, [], {}) or (
        isinstance(value, str) and bool(_NULL_PATTERN.fullmatch(normalize_wording(value)))
    )


def _infer_type(expected: Any, language: Language) -> AnswerType:
    if isinstance(expected, bool) or _to_text(expected).lower() in ("yes", "no", "true", "false"):
        return "yes_no"
    if not isinstance(expected, str):
        return "number"
    if len(expected) > _MAX_TYPED_LENGTH or not _DIGIT_PATTERN.search(expected):
        return "text"
    quantity = _parse_quantity(expected, language)
    is_number = quantity and _is_whole_text(quantity, expected) and not _CODE_PATTERN.match(expected)
    if is_number and not expected.endswith("pm"):  # "1 pm" is not a picometer
        return "number"
    return _infer_datetime_type(expected, language) or "text"


@lru_cache(maxsize=4096)
def _parse_quantity(text: str, language: Language) -> Quantity | None:
    quantities = find_quantities(text, language) if len(text) <= _MAX_TYPED_LENGTH else []
    return quantities[0] if len(quantities) == 1 else None


def _is_whole_text(quantity: Quantity, text: str) -> bool:
    return not (text[: quantity.start] + text[quantity.end :]).strip(" .")


def _compare_numbers(actual_text: str, expected_text: str, language: Language, *, is_declared: bool) -> FieldOutcome:
    actual, expected = _parse_quantity(actual_text, language), _parse_quantity(expected_text, language)
    if expected is None:
        return "review"
    if actual is None or (not is_declared and _CODE_PATTERN.match(actual_text)):
        return "wrong"
    values, units = [actual.value], [unit for unit in (actual.unit, expected.unit) if unit]
    if len(units) == 2:
        values = convert_value(actual.value, *units)
    # A currency symbol on one side only is formatting. Any other unit, even cents, may not be the implied one.
    has_known_unit = len(units) != 1 or (units[0].dimension == "currency" and units[0].size == 1)
    is_whole = _is_whole_text(actual, actual_text) and _is_whole_text(expected, expected_text)
    if values == [expected.value] and has_known_unit and is_whole:
        return "correct"
    if len(units) == 1 and (units[0] == PERCENT or units[0].dimension == "currency"):
        scale = Fraction(1, 100) if units[0] == PERCENT else units[0].size
        values += [actual.value * scale if actual.unit else actual.value / scale]
    if any(text.startswith("(") for text in (actual_text, expected_text)):  # an accountant's negative amount
        values += [-value for value in values]
    is_ambiguous = actual.alternative_value == expected.value or expected.alternative_value in values
    return "review" if expected.value in values or is_ambiguous else "wrong"


@lru_cache(maxsize=4096)
def _infer_datetime_type(text: str, language: Language) -> AnswerType | None:
    """Return the type of `text` if it is one date, one time or both, and nothing else."""
    if len(text) > _MAX_TYPED_LENGTH:
        return None
    dates, times = find_dates(text, language)[:1], find_times(text)[:1]
    spans = [range(match.start, match.end) for match in dates + times]
    remainder = "".join(character for index, character in enumerate(text) if not any(index in span for span in spans))
    if not spans or not _DATETIME_SEPARATOR_PATTERN.fullmatch(remainder):
        return None
    return "datetime" if dates and times else "date" if dates else "time"


def _compare_datetimes(actual: str, expected: str, answer_type: AnswerType, question: Question) -> FieldOutcome:
    language = detect_language(question.question)
    expected_type, actual_type = (_infer_datetime_type(text, language) for text in (expected, actual))
    if expected_type is None or answer_type not in expected_type:  # the declared type does not fit `expected`
        return "review"
    if actual_type is None and not _DIGIT_PATTERN.search(actual):
        return "wrong"
    outcome = _run_matcher(answer_type, actual, expected, question)
    if outcome != "correct":
        return outcome
    if actual_type is None or (actual_type != expected_type and actual_type != answer_type):
        return "review"
    time_details = [
        (_FRACTIONAL_SECONDS_PATTERN.findall(text), [match.zone for match in find_times(text)])
        for text in (actual, expected)
    ]
    # The matcher accepts a value that is more specific than expected, so it is also applied in reverse.
    is_equal = _run_matcher(answer_type, expected, actual, question) == "correct"
    return "correct" if is_equal and (answer_type == "date" or time_details[0] == time_details[1]) else "review"


def _run_matcher(answer_type: AnswerType, actual: str, expected: str, question: Question) -> FieldOutcome:
    field_question = question.model_copy(update={"type": answer_type, "answers": (expected,), "context": ""})
    outcome = _MATCHERS.get(answer_type, score_datetime)(field_question, FinalAnswer(actual, is_explicit=True)).outcome
    return outcome if outcome in ("correct", "review") else "wrong"


def _compare_texts(actual: str, expected: str, name: str) -> FieldOutcome:
    if normalize_wording(actual) == normalize_wording(expected):
        return "correct"
    if not any(map(str.isalpha, actual)):
        return "wrong"
    if is_sentence(expected) or (field_names.is_free_text_name(name) and _count_words(expected) > 1):
        return "review"
    is_similar = tokenize_words(actual) == tokenize_words(expected) or _may_be_same_name(actual, expected)
    return "review" if is_similar else "wrong"


def _may_be_same_name(actual: str, expected: str) -> bool:
    """Return whether one proper name omits or abbreviates words of the other, as "Acme Corp" does."""
    texts = (unicodedata.normalize("NFKC", text).casefold() for text in (actual, expected))
    short_words, long_words = sorted(map(_WORD_PATTERN.findall, texts), key=len)
    is_proper_name = expected != expected.lower() or _CJK_PATTERN.search(expected)
    if not is_proper_name or len(long_words) < 2 or _NEGATIONS & (set(short_words) ^ set(long_words)):
        return False
    remaining_words = iter(long_words)
    return all(any(_may_be_same_word(word, other) for other in remaining_words) for word in short_words)


def _may_be_same_word(left: str, right: str) -> bool:
    return left == right or ((left + right).isalpha() and (left.startswith(right) or right.startswith(left)))
