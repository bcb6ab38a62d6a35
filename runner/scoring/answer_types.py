"""Type inference and validation of expected answers."""

import re
from collections.abc import Sequence
from functools import lru_cache

from thinkworth.runner.questions.language import Language, detect_language
from thinkworth.runner.questions.question import ANSWERLESS_TYPES, AnswerType, Question
from thinkworth.runner.scoring.expressions.detection import is_symbolic
from thinkworth.runner.scoring.matchers import numeric, yes_no
from thinkworth.runner.scoring.matchers.item_list import parse_expected_items
from thinkworth.runner.scoring.matchers.literal import get_pattern_error
from thinkworth.runner.scoring.matchers.tool_call import parse_expected_calls
from thinkworth.runner.scoring.parsing.datetimes import find_dates, find_times
from thinkworth.runner.scoring.parsing.json_parser import NOT_JSON, parse_json
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.options import parse_options, resolve_letters
from thinkworth.runner.scoring.parsing.quantities import find_quantities

# A leading zero or more than 15 digits indicates an identifier.
_PLAIN_NUMBER = re.compile(r"-?(?:0|[1-9]\d{0,14}|[1-9]\d{0,2}(?:,\d{3}){1,4})(?:\.\d{1,15})?%?")
_CODE = re.compile(r"\+(?:0|\d{5}|\d+ \d)|0\d|\d{16}|\d+[A-Za-z]$(?<![gmsh])|\d+e\d+$")
_VERSION_CUE = re.compile(r"(?i)\b(?:version|firmware|release|section|clause|phiên bản)\b|版本")
_PADDED_INTEGER = re.compile(r"0\d\d")
_COMPUTATION_CUE = re.compile(
    r"(?i)\b(?:find|compute|calculate|determine|evaluate|how many|sum|remainder|value|tính|tìm|bao nhiêu)\b|[求$]|多少"
)
_IDENTIFIER_CUE = re.compile(
    r"(?i)\b(?:code|id|identifier|pin|prefix|extension|serial|badge|room|agent|flight|mã)\b|编号|代码|区号"
)
_YES_NO = re.compile("(?i)yes|no|true|false|是的?|否|不是|对|错|正确|错误|có|không|đúng|sai")
_OPTION_B = re.compile(r"[BbＢ][.):：、）．]")
_DIGIT = re.compile(r"\d")
_ISO_DATE = re.compile(r"[12]\d{3}-(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])")  # a match is always a valid date
# Possible prefixes of a number, date or time. Any other answer is text, and is not parsed.
_TYPED_PREFILTER = re.compile(
    r"(?i)[\W\d]|zero|one|tw[oe]|th[ir]|f[oi][urvf]|six|seven|eight|nine|ten|eleven|jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct"
    r"|nov|dec|usd|rmb|một|hai|ba\b|bốn|năm|sáu|bảy|tám|chín|mười|ngày|tháng|[零一二三四五六七八九十两百负上中下凌早晚]"
)
_MEASURE_WORD = re.compile(r" ?(?:[个位次种份名人件台条只层支幅座家项°]|người|lần|cái|chiếc)?[.。]?")
_MAX_TYPED_LENGTH = 48  # no number or date has more characters
_WORD_PATTERN = re.compile(r"[\u4e00-\u9fff]{2}|(?<!\S)[(\"“]?[^\W\d_][^\s\\^={}]*+(?!\S)")
_SENTENCE_END_PATTERN = re.compile(r"[.!?。！？][\"”')]?\Z")
_MIN_SENTENCE_WORDS, _MIN_LONG_SENTENCE_WORDS = 5, 8


def infer_type(question: str, answers: Sequence[str], choices: Sequence[str] = ()) -> AnswerType:
    """Return the narrowest type of all `answers`. `list`, `regex` and `contains` are never inferred."""
    if choices:
        return "choice"
    options = parse_options(question, ()) if _OPTION_B.search(question) else None
    if options and answers and all(resolve_letters(expected, options) for expected in answers):
        return "choice"
    answer_types: set[AnswerType] = set()
    for expected in answers:
        answer_types.add(infer_answer_type(expected.strip(), question))
        if "text" in answer_types:
            return "text"
    if answer_types == {"expression", "number"}:
        return "expression"
    return answer_types.pop() if len(answer_types) == 1 else "text"


def is_sentence_length(expected: str) -> bool:
    """Return whether `expected` is long enough that a correct reply is unlikely to repeat its words."""
    is_punctuated = _SENTENCE_END_PATTERN.search(expected[-2:])
    return _count_words(expected) >= (_MIN_SENTENCE_WORDS if is_punctuated else _MIN_LONG_SENTENCE_WORDS)


def is_reference_answer(answers: Sequence[str], context: str, *, is_prose_file: bool) -> bool:
    """Return whether the text `answers` are reference answers, which a reply may paraphrase.

    Among short answers, only a full sentence that is not a span of `context` is one.
    """
    if is_prose_file:
        return all(map(is_sentence_length, answers))
    return all(
        _SENTENCE_END_PATTERN.search(expected[-2:])
        and not expected[0].islower()
        and _count_words(expected) >= _MIN_LONG_SENTENCE_WORDS
        and expected not in context
        for expected in answers
    )


def _count_words(text: str) -> int:
    """Count the words at the start of `text`, except numbers and formulas. Two Chinese characters are one word."""
    return len(_WORD_PATTERN.findall(text[:500]))


def is_padded_integer(expected: str, question: str) -> bool:
    """Return whether `expected` is an integer zero-padded to three digits (AIME format), and not an identifier."""
    if not _PADDED_INTEGER.fullmatch(expected):
        return False
    return _COMPUTATION_CUE.search(question) is not None and not _IDENTIFIER_CUE.search(question[-120:])


def infer_answer_type(expected: str, question: str) -> AnswerType:
    if is_padded_integer(expected, question):
        return "number"
    if _PLAIN_NUMBER.fullmatch(expected):
        return "text" if "." in expected and expected[-1] != "%" and _VERSION_CUE.search(question[-80:]) else "number"
    if _ISO_DATE.fullmatch(expected):
        return "date"
    if _YES_NO.fullmatch(expected.rstrip(".。")):
        return "number" if expected.lower() == "không" and "bao nhiêu" in question else "yes_no"
    if expected.startswith(("{", "[")) and (value := parse_json(expected)) is not NOT_JSON:
        return "tool_call" if isinstance(value, dict) and value.keys() == {"name", "arguments"} else "json"
    may_be_typed = len(expected) <= _MAX_TYPED_LENGTH and _TYPED_PREFILTER.match(expected) and "$,$" not in expected
    answer_type = _infer_parsed_type(expected, detect_language(question)) if may_be_typed else "text"
    return "expression" if answer_type == "text" and is_symbolic(expected) else answer_type


@lru_cache(maxsize=16_384)
def _infer_parsed_type(expected: str, language: Language) -> AnswerType:
    text = strip_markup(expected).removeprefix("năm ") if expected[-1].isdigit() else strip_markup(expected)
    quantities = find_quantities(text, language)
    if len(quantities) == 1 and quantities[0].start == 0 and _MEASURE_WORD.fullmatch(text, quantities[0].end):
        return "text" if _CODE.match(text) or re.fullmatch(r"\d+0s|\d+(?:st|nd|rd|th)", text) else "number"
    if not _DIGIT.search(text) or (not quantities and ":" not in text and "." not in text):
        return "text"
    dates, times = find_dates(text, language)[:1], find_times(text)[:1]
    unparsed_length = len(text) - sum(match.end - match.start for match in dates + times)
    if not -1 < unparsed_length <= (5 if dates and times else 1):
        return "text"
    return "datetime" if dates and times else "date" if dates else "time" if times else "text"


def get_answer_error(question: Question) -> str | None:
    """Return the reason that `question` cannot be scored and how to correct it, or None if it is valid."""
    if question.type in ANSWERLESS_TYPES:
        has_source = question.context or question.system or question.history or question.trailing_turns
        if question.type == "faithfulness" and not has_source:
            return "the type faithfulness needs a context or a conversation; add one, or choose another type"
        return None
    if not question.answers or not all(map(str.strip, question.answers)):
        return "the answer is empty"
    if question.tolerance and question.tolerance.strip():
        if numeric.parse_tolerance(question.tolerance) is None:
            return f"tolerance must be an amount such as 0.5 or a percentage such as 2% (got “{question.tolerance}”)"
        if question.type not in ("number", "expression"):
            return f"tolerance applies only to numbers and expressions (got type {question.type}); remove it"
    for expected in question.answers if question.type not in ("text", "contains", "expression") else ():
        if error := _get_type_error(expected, question):
            return f"the answer “{expected[:60]}” {error}"
    return None


def _get_type_error(expected: str, question: Question) -> str | None:
    match question.type:
        case "number" if not _PLAIN_NUMBER.fullmatch(expected) and not is_symbolic(expected):
            language = detect_language(question.question)
            if len(expected) > 1000 or numeric.parse_expected_number(expected, language) is None:
                return "is not one number; correct it, or set the type to text"
        case "choice":
            return _get_choice_error(expected, question)
        case "yes_no" if yes_no.parse_expected_boolean(expected) is None:
            return "is neither yes nor no; correct it, or set the type to text"
        case "date" if _ISO_DATE.fullmatch(expected):
            return None
        case "date" | "time" | "datetime":
            return _get_datetime_error(strip_markup(expected), question)
        case "list" if not parse_expected_items(expected):
            return "has no items; separate them with commas"
        case "regex":
            return get_pattern_error(expected)
        case "json" if parse_json(expected) is NOT_JSON:
            return "is not valid JSON; check its quotation marks and commas, and that it nests at most 100 levels"
        case "tool_call":
            return _get_call_error(expected, question)
    return None


def _get_choice_error(expected: str, question: Question) -> str | None:
    if len(question.choices) > 26:
        return f"has {len(question.choices)} choices; reduce them to at most 26, one per letter"
    options = parse_options(question.question, question.choices)
    if resolve_letters(expected, options):
        return None
    if not options:
        return "is not a letter, and the question lists no choices; add them, or set the type to text"
    return f"is none of the choices; give a letter from A to {max(options)}, or a choice's text"


def _get_datetime_error(expected: str, question: Question) -> str | None:
    if "date" in question.type and len(find_dates(expected, detect_language(question.question))) != 1:
        return "is not one date; write it as year-month-day, such as 2027-03-05"
    if "time" in question.type and len(find_times(expected)) != 1:
        return "does not give one time of day; write it as 13:30"
    return None


def _get_call_error(expected: str, question: Question) -> str | None:
    calls = parse_expected_calls(expected)
    if not calls:
        return 'is not a tool call; write it as {"name": "…", "arguments": {…}}'
    tool_names = {tool.get("function", tool).get("name") for tool in question.tools}
    for call in calls:
        if tool_names and call.name not in tool_names:
            return f"calls {call.name}, which is not among the question's tools; add it to tools"
    return None
