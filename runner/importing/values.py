"""Cell values. Scalars such as 007, 2.10 and `no` remain strings until a field requires conversion."""

import ast
import json
import re
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.table import RowError

_JSON_LITERAL = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?|(?i:true|false)")
# Matches the next bracket outside string literals. A captured quote indicates an unterminated string.
BRACKET_PATTERN = re.compile(r'(?:[^"{}\[\]]++|"(?:[^"\\]++|\\.)*+")*+([{}\[\]"]|\Z)', re.DOTALL)
_MAX_LITERAL_LENGTH = 100_000  # Python's parser allocates about 100 bytes per input byte
_WHITESPACE = " \t\n\u00a0\u3000\u200b\ufeff"
SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")


class PlainScalar(str):
    """An unquoted JSON or YAML scalar, or a numeric cell. Its decimal separator is a point in every language."""

    __slots__ = ()


class InvalidCell(str):
    """A cell with no usable value. The string is the cause, reported only if the column is mapped."""

    __slots__ = ()


class Record(dict[str, Any]):
    """An object of a JSON or YAML file."""

    __slots__ = ("duplicate_key", "line")

    def __init__(self, pairs: Sequence[tuple[str, Any]], line: int) -> None:
        self.update(pairs)
        self.line = line
        self.duplicate_key: str | None = None  # parsers silently drop one of a duplicate key's values
        if len(self) < len(pairs):
            first_indexes: dict[str, int] = {}
            for index, (key, _) in enumerate(pairs):
                if first_indexes.setdefault(key, index) != index:
                    self.duplicate_key = key


def to_text(value: Any, field: str) -> str:
    """Convert `value` to text, normalizing line endings, Unicode form and surrounding whitespace."""
    if type(value) is not str:
        if value is None:
            return ""
        if isinstance(value, InvalidCell):
            raise RowError(f"the {field} cell {value}")
        if isinstance(value, list | dict):
            raise RowError(f"the {field} must be a string (got a list or an object). Enclose it in quotes.")
        value = json.dumps(value) if isinstance(value, bool) else str(value)
    text: str = value
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if not text.isascii():
        if SURROGATE_PATTERN.search(text):
            raise RowError(f"the {field} contains a lone surrogate (\\ud800 to \\udfff). Retype the character.")
        text = unicodedata.normalize("NFC", text)
    stripped_text = text.strip(_WHITESPACE)
    if len(stripped_text) < len(text) and ("\n " in stripped_text or "\n\t" in stripped_text):
        return text.rstrip(_WHITESPACE).lstrip("\n")  # preserve the indentation of a code block's first line
    return stripped_text


def is_blank(value: Any) -> bool:
    return not value.strip(_WHITESPACE) if isinstance(value, str) else value is None or value == []


def to_json_data(value: Any, field: str, depth: int = 0) -> Any:
    """Convert `value` to plain JSON data, for tools, turns and JSON answers."""
    limits.NESTING.check_value(depth)
    if isinstance(value, dict):
        # Most keys and values are ASCII strings that need no conversion, and a call for each doubles the time.
        return {
            key if type(key) is str and key.isascii() and key.isidentifier() else to_text(key, field): (
                item if type(item) is str and item.isascii() else to_json_data(item, field, depth + 1)
            )
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [to_json_data(item, field, depth + 1) for item in value]
    if isinstance(value, PlainScalar) and _JSON_LITERAL.fullmatch(value):
        return json.loads(value.lower())
    if value is None or isinstance(value, int | float):
        return value
    to_text(value, field)  # validation only: whitespace inside data is preserved
    return str(value)


def dump_json(value: Any, field: str) -> str:
    return json.dumps(to_json_data(value, field), ensure_ascii=False)


def check_nesting(text: str) -> None:
    """Reject JSON `text` that exceeds the nesting limit. The parser's own limit depends on the stack size."""
    if text.count("[") + text.count("{") > limits.NESTING.maximum:
        depth = 0
        for match in BRACKET_PATTERN.finditer(text):
            if match[1] in ('"', ""):
                return
            depth += 1 if match[1] in "[{" else -1
            limits.NESTING.check_value(depth)


def parse_structure(value: Any) -> Any:
    """Parse a list or object serialized as JSON or as a Python literal (pandas). Return any other `value` unchanged."""
    if not isinstance(value, str) or not (text := value.strip()).startswith(("[", "{")):
        return value
    check_nesting(text)
    try:
        return json.loads(
            text, parse_int=PlainScalar, parse_float=PlainScalar, parse_constant=PlainScalar, strict=False
        )
    except ValueError:
        # Python would concatenate the items of NumPy's ['a' 'b'].
        if len(text) > _MAX_LITERAL_LENGTH or re.search(r"""['"]\s+['"]""", text):
            return value
    try:
        with warnings.catch_warnings(action="ignore"):
            structure = ast.literal_eval(text)
    except ValueError, SyntaxError, TypeError, MemoryError, RecursionError:
        return value
    return structure if isinstance(structure, list | dict) else value
