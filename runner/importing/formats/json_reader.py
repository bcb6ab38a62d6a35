"""Read JSON and JSON Lines, preserving number literals and each object's line number."""

import json
import re
from collections.abc import Iterator
from itertools import repeat
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.layouts.documents import read_document
from thinkworth.runner.importing.table import DocumentReader, Row, Table
from thinkworth.runner.importing.values import BRACKET_PATTERN, PlainScalar, Record, check_nesting

_SEPARATOR_PATTERN = re.compile(r"[\s,\ufeff]*")
_OBJECT_LINE_PATTERN = re.compile(r"^\{.*\}[ \t,]*\r?$", re.MULTILINE)


class _Decoder(json.JSONDecoder):
    def __init__(self, lines: Iterator[int]) -> None:
        self.lines = lines  # start line of each remaining object, in closing order
        super().__init__(
            object_pairs_hook=lambda pairs: Record(pairs, next(self.lines)),
            parse_int=PlainScalar,
            parse_float=PlainScalar,
            parse_constant=lambda name: None,  # pandas writes NaN for an empty cell
            strict=False,
        )

    def decode_values(self, text: str) -> list[Any]:
        values, offset = [], 0
        while (match := _SEPARATOR_PATTERN.match(text, offset)) and match.end() < len(text):
            value, offset = self.raw_decode(text, match.end())
            values.append(value)
            limits.ROWS.check_value(len(values))
        return values


def parse_json_values(text: str) -> list[Any]:
    return _Decoder(iter(_locate_objects(text))).decode_values(text)


def read_json(text: str, document_reader: DocumentReader = read_document) -> Table:
    limits.CELLS.check_value(text.count(","))
    try:
        values = parse_json_values(text)
    except json.JSONDecodeError as error:
        if text.lstrip().startswith("{") and _OBJECT_LINE_PATTERN.search(text) and text.count("\n") > 1:
            return _read_line_by_line(text, document_reader)
        raise UserError(f"Line {error.lineno}: {_describe_error(error)}") from None
    return document_reader(values[0] if len(values) == 1 else values, Table(unit="line", is_flat=False))


def _locate_objects(text: str) -> list[int]:
    """Return each object's start line, in closing order. Also check the nesting limit, before the parser recurses."""
    lines, stack = [], []
    line, offset = 1, 0
    for bracket_count, match in enumerate(BRACKET_PATTERN.finditer(text)):
        bracket = match[1]
        if bracket in ("{", "["):
            line += text.count("\n", offset, match.end())
            offset = match.end()
            stack.append(line)
            limits.NESTING.check_value(len(stack))
            limits.CELLS.check_value(bracket_count)
        elif bracket in ("}", "]") and stack:
            start_line = stack.pop()
            if bracket == "}":
                lines.append(start_line)
        else:
            break
    return lines


def _read_line_by_line(text: str, document_reader: DocumentReader) -> Table:
    """Parse each line separately, which is slower but reports every malformed line."""
    table = Table(unit="line", is_flat=False)
    limits.CELLS.check_value(text.count("\n"))
    decoder = _Decoder(repeat(0))
    values = []
    for line_number, line in enumerate(text.split("\n"), 1):
        decoder.lines = repeat(line_number)
        check_nesting(line)  # the scan of the full text stopped at the first malformed line
        try:
            values += decoder.decode_values(line)
        except json.JSONDecodeError as error:
            table.reject_row(Row(line_number, {}), _describe_error(error))
        limits.ROWS.check_value(len(values))
    return document_reader(values, table)


def _describe_error(error: json.JSONDecodeError) -> str:
    reason = error.msg.removesuffix(" at").removesuffix(" starting")
    return f"invalid JSON ({reason}, at column {error.colno}). Check its quotes, commas and brackets."
