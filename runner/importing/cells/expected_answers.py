"""Parse a row's accepted answers and answer type."""

import difflib
import json
import re
from collections.abc import Sequence
from datetime import date, timedelta
from functools import lru_cache
from typing import Any, NamedTuple

from thinkworth.runner.importing.cells.conversation import extract_expected_reply, is_turn, serialize_tool_calls
from thinkworth.runner.importing.cells.solutions import extract_final_answer
from thinkworth.runner.importing.column_names import is_plural_column, is_supplementary_column, normalize_name
from thinkworth.runner.importing.table import Fix, RowError, quote_text
from thinkworth.runner.importing.values import PlainScalar, check_nesting, dump_json, is_blank, parse_structure, to_text
from thinkworth.runner.questions.language import Language
from thinkworth.runner.questions.question import AnswerType

_TYPE_NAMES: dict[AnswerType, str] = {
    "number": "numeric, numerical, integer, int, float, decimal, 数字, 数值, số",
    "expression": "formula, latex, 表达式, 公式, biểu thức",
    "text": "string, str, 文本, 文字, văn bản, chữ",
    "choice": "multiple choice, mcq, 选择, 选择题, 单选, 单选题, trắc nghiệm, lựa chọn",
    "yes_no": "yes or no, boolean, bool, true false, 是否, 判断, 判断题, đúng sai, có không",
    "date": "日期, ngày",
    "time": "时间, giờ",
    "datetime": "date and time, 日期时间, ngày giờ",
    "list": "列表, danh sách",
    "regex": "regexp, regular expression, pattern, 正则, 正则表达式",
    "contains": "includes, 包含, chứa",
    "json": "json",
    "tool_call": "tool, function call, 工具调用, gọi công cụ",
    "reference": "reference answer",
    "rubric": "llm rubric",
    "faithfulness": "context faithfulness",
    "preference": "pairwise preference",
}
_TYPES = {normalize_name(name): key for key, names in _TYPE_NAMES.items() for name in [key, *names.split(", ")]}
_PLAIN_ANSWER_PATTERN = re.compile(r"[\w.,%-]{1,20}(?: [\w.,%-]{1,20}){0,2}", re.ASCII)
_WRAPPER_KEY = re.compile(r"(?:\w+_)?(?:answers?|text|spans?|value|label|aliases|ground_truth|target)", re.IGNORECASE)
_THREE_DECIMALS_PATTERN = re.compile(r"(?<![\d.])[1-9]\d{0,2}\.\d{3}(?![\d.])")
_STRING_LIST_PATTERN = re.compile(r"""\[\s*['"“]""")
_DATE_QUESTION_PATTERN = re.compile(
    r"(?:^|[.?!] )(?:(?:by|until|since) )?when\b[^,]*\?|\b(?:what|which) (?:is the |was the )?(?:date|day)\b"
    r"|什么时候|何时|哪一?天|日期|几月几|ngày nào|khi nào|bao giờ",
    re.IGNORECASE,
)
_SERIAL_EPOCH, _SERIAL_YEARS = date(1899, 12, 30), range(1990, 2061)


class ExpectedAnswer(NamedTuple):
    answers: list[str]
    type: AnswerType | None  # None if the answer type must be inferred
    list_column: str | None = None  # name of the column that lists several answers, unless they are alternatives
    requires_all: bool = False  # True if `list_column` is mapped to all_answers
    is_typed: bool = False  # True if `answers` came from numeric cells or unquoted scalars


class AnswerCell(NamedTuple):
    column: str
    value: Any
    field: str = "answer"  # one of ANSWER_FIELDS


def parse_answer_type(name: str) -> AnswerType | None:
    if not name or name.lower() == "auto":
        return None
    if answer_type := _TYPES.get(normalize_name(name)):
        return answer_type
    raise RowError(f"the answer type must be empty or one of {', '.join(_TYPE_NAMES)} (got {quote_text(name)}).")


@lru_cache(maxsize=1024)
def resembles_answer_type(name: str) -> bool:
    return bool(difflib.get_close_matches(normalize_name(name), [*_TYPES, "auto"], cutoff=0.8))


def parse_expected_answer(
    cells: Sequence[AnswerCell], answer_type: AnswerType | None, is_flat: bool, has_tools: bool, is_strict: bool
) -> ExpectedAnswer:
    """Collect the answers from `cells`. A comma is never a separator: "Paris, France" is one answer.

    With `is_strict`, an ambiguous worked solution or object raises RowError.
    """
    if len(cells) == 1 and cells[0].field == "answer":  # fast path: one short answer
        value = cells[0].value
        if type(value) in (str, PlainScalar) and _PLAIN_ANSWER_PATTERN.fullmatch(value):
            return ExpectedAnswer([str(value)], answer_type, is_typed=isinstance(value, PlainScalar))
    cells = [_unwrap_cell(cell, parses_text=is_flat and answer_type is None) for cell in cells]
    if answer_type == "tool_call" or (answer_type is None and has_tools):
        calls = [serialize_tool_calls(value) for cell in cells for value in _list_expected_calls(cell)]
        if calls and all(calls):
            return ExpectedAnswer(list(filter(None, calls)), "tool_call")
    values, list_column, requires_all = [], None, False
    for cell in cells:
        cell_values = _read_answer_cell(cell, answer_type, is_flat, is_strict)
        values += cell_values
        if len(cell_values) > 1 and (cell.field == "all_answers" or _is_undeclared_list(cell, answer_type)):
            list_column, requires_all = cell.column, cell.field == "all_answers"
    if answer_type is None and any(isinstance(value, list) for value in values):
        answer_type, list_column = "list", None
    answers = list(dict.fromkeys(text for value in values if (text := _serialize_answer(value, answer_type))))
    is_typed = bool(values) and all(isinstance(value, PlainScalar) for value in values)
    return ExpectedAnswer(answers, answer_type, list_column if answers[1:] else None, requires_all, is_typed)


def normalize_number(answer: str, language: Language) -> str:
    """Format a numeric cell's `answer` so that the scorer parses the same value in `language`."""
    if language == "vi" and _THREE_DECIMALS_PATTERN.search(answer):  # in Vietnamese text, 1.125 is 1125
        return _THREE_DECIMALS_PATTERN.sub(r"\g<0>0", answer)
    return answer.removesuffix(".0")


def _unwrap_cell(cell: AnswerCell, *, parses_text: bool) -> AnswerCell:
    """Replace an assistant's turn by its reply. With `parses_text`, also parse an object that may wrap the answer."""
    value = parse_structure(cell.value) if parses_text and cell.field == "answer" else cell.value
    if isinstance(value, str):
        return cell
    turn = value[0] if isinstance(value, list) and len(value) == 1 else value
    if is_turn(turn) and not turn.keys().isdisjoint(("content", "value", "tool_calls")):
        return cell._replace(value=extract_expected_reply(turn))
    if isinstance(value, dict) and any(_WRAPPER_KEY.fullmatch(str(key)) for key in value):
        return cell._replace(value=value)
    return cell


def _read_answer_cell(cell: AnswerCell, answer_type: AnswerType | None, is_flat: bool, is_strict: bool) -> list[Any]:
    column, value, field = cell
    if field == "boolean":
        text = to_text(value, "answer")
        return [{"1": "yes", "0": "no"}.get(text.removesuffix(".0"), text)]
    if field in ("any_answer", "all_answers"):
        is_list_text = is_flat and isinstance(value, str) and (field == "all_answers" or is_plural_column(column))
        column = "answers" if is_list_text or not isinstance(value, str) else column
        return _list_alternatives(value, column, answer_type, is_flat)
    values = _list_alternatives(value, column, answer_type, is_flat)
    if is_strict and answer_type is None and values and isinstance(values[0], dict):
        _reject_wrapped_answer(values[0], column)
    is_declared = field == "worked_solution"
    if not is_declared and answer_type not in (None, "number", "expression"):
        return values
    return [
        extract_final_answer(item, column, is_declared=is_declared, is_strict=is_strict and answer_type is None)
        if type(item) is str or (isinstance(item, PlainScalar) and " " in item)
        else item
        for item in values
    ]


def _is_undeclared_list(cell: AnswerCell, answer_type: AnswerType | None) -> bool:
    """Return whether the file does not declare the values of `cell` to be alternatives."""
    if cell.field == "any_answer" or is_supplementary_column(cell.column) or "accept" in cell.column.casefold():
        return False
    if answer_type is not None and (answer_type != "choice" or is_plural_column(cell.column)):  # export format
        return False
    value = parse_structure(cell.value)
    return not isinstance(value[0] if isinstance(value, list) else value, dict)  # SQuAD and TriviaQA list alternatives


def _reject_wrapped_answer(record: dict[str, Any], column: str) -> None:
    if keys := [key for key in record if _WRAPPER_KEY.fullmatch(str(key))]:
        fixes = [Fix(f"expect {quote_text(f'{column}.{key}')}", {f"{column}.{key}": "answer"}) for key in keys]
        fixes.append(Fix("expect the whole object as JSON", {column: "any_answer"}))
        raise RowError("the answer is an object, which could be expected JSON or a wrapper. Map it explicitly.", fixes)


def reject_date_serials(question: str, answers: Sequence[str]) -> None:
    """Raise RowError if an answer to a date `question` is a spreadsheet date serial, which no reply would match."""
    for answer in answers:
        if len(answer) == 5 and answer.isdecimal() and _DATE_QUESTION_PATTERN.search(question[-300:]):
            day = _SERIAL_EPOCH + timedelta(days=int(answer))
            if day.year in _SERIAL_YEARS:
                raise RowError(f"the answer {answer} appears to be a date serial. Enter {day}, or set type to number.")


def _list_expected_calls(cell: AnswerCell) -> list[Any]:
    """List the alternatives in `cell`. A list of calls is one answer under "answer", and several under "answers"."""
    value = parse_structure(cell.value)
    if isinstance(value, list) and (is_plural_column(cell.column) or all(isinstance(item, str) for item in value)):
        return value
    return [] if is_blank(value) else [value]


def _list_alternatives(cell: Any, column: str, answer_type: AnswerType | None, is_flat: bool) -> list[Any]:
    if isinstance(cell, PlainScalar) and "|" not in cell:
        return [cell]
    if isinstance(cell, str):
        return _split_alternatives(to_text(cell, "answer"), column, answer_type, is_flat)
    if is_blank(cell):
        return []
    if answer_type in ("json", "list") and not is_plural_column(column):
        # `cell` is one answer, unless each item is itself a complete list or JSON value.
        markers = ("{", "[") if answer_type == "json" else (",", ";", "、", "，")
        are_alternatives = isinstance(cell, list) and all(
            (isinstance(item, str) and any(marker in item for marker in markers))
            or (answer_type == "list" and type(item) is list)
            for item in cell
        )
        return cell if are_alternatives else [cell]
    if answer_type == "json":
        return cell if isinstance(cell, list) else [cell]
    return [answer for item in (cell if isinstance(cell, list) else [cell]) for answer in _unwrap_answers(item)]


def _split_alternatives(text: str, column: str, answer_type: AnswerType | None, is_flat: bool) -> list[Any]:
    if is_flat and text.startswith(("[", "{")):
        is_plural = is_plural_column(column) and text.startswith("[")
        is_list = answer_type not in ("regex", "json") and bool(_STRING_LIST_PATTERN.match(text)) and text.endswith("]")
        if is_plural or is_list or "answer_start" in text:
            if not isinstance(structure := parse_structure(text), str):
                return _list_alternatives(structure, column, answer_type, is_flat=False)
            if is_list or "answer_start" in text:
                raise RowError('the answer is a malformed list. Use JSON, as in ["first", "second"].')
    if is_flat and "|" in text and is_plural_column(column) and answer_type not in ("regex", "json", "tool_call"):
        return text.split("|")
    return [text] if text else []


def _unwrap_answers(item: Any) -> list[Any]:
    """Return the answers inside an annotated span (SQuAD), a value with aliases (TriviaQA) or a date's parts (DROP)."""
    if not isinstance(item, dict):
        return [item]
    if "text" in item and item.keys() <= {"text", "answer_start", "answer_end"}:
        return item["text"] if isinstance(item["text"], list) else [item["text"]]
    if item.keys() == {"day", "month", "year"} and all(type(part) is str for part in item.values()):
        return [text] if (text := " ".join(filter(None, [item["day"], item["month"], item["year"]]))) else []
    record = {str(key).casefold(): value for key, value in item.items()}
    if "value" in record and isinstance(record.get("aliases"), list):
        return [record["value"], *record["aliases"]]
    return [item]


def _serialize_answer(value: Any, answer_type: AnswerType | None) -> str:
    if answer_type == "list" and isinstance(value, list):
        return json.dumps([to_text(item, "answer") for item in value], ensure_ascii=False)
    if answer_type in (None, "json", "tool_call") and isinstance(value, list | dict):
        return dump_json(value, "answer")
    if (text := to_text(value, "answer")).startswith(("[", "{")):
        check_nesting(text)
    return text
