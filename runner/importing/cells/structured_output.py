"""Parse the cells that describe a JSON reply: its response format and the answer types of its fields."""

import re
from typing import Any

from thinkworth.runner.importing.cells.expected_answers import parse_answer_type
from thinkworth.runner.importing.table import RowError
from thinkworth.runner.importing.values import is_blank, parse_structure, to_json_data, to_text
from thinkworth.runner.questions.question import AnswerType

_SCHEMA_KEYS = {"type", "properties", "items", "anyOf", "oneOf", "allOf", "enum", "$ref", "$schema"}
_FIELD_TYPE_PATTERN = re.compile(r"([^:=]+)[:=]([^:=]+)")


def parse_response_format(cell: Any) -> dict[str, Any] | None:
    """Return an OpenAI `response_format` for `cell`, which is one already, a JSON Schema or `json_object`."""
    if is_blank(cell):
        return None
    match to_json_data(parse_structure(cell), "response format"):
        case "text" | {"type": "text"}:
            return None
        case "json" | "json_object":
            return {"type": "json_object"}
        case {"type": "json_object" | "json_schema"} as response_format:
            return dict(response_format)
        case {"schema": dict()} as named_schema:
            return {"type": "json_schema", "json_schema": {"name": "response"} | dict(named_schema)}
        case dict(schema) if schema.keys() & _SCHEMA_KEYS:
            return {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
    raise RowError('the response format must be a JSON Schema or an object such as {"type": "json_object"}.')


def parse_field_types(cell: Any) -> dict[str, AnswerType]:
    """Parse answer types by field path, from an object or from text such as "total: number, summary: reference"."""
    if is_blank(cell):
        return {}
    names = parse_structure(cell)
    if isinstance(names, str) and not names.lstrip().startswith("{"):
        matches = [_FIELD_TYPE_PATTERN.fullmatch(part) for part in re.split("[,;|\n]", names) if part.strip()]
        names = {match[1]: match[2] for match in matches if match} if all(matches) else None
    if not isinstance(names, dict):
        raise RowError('field_types must give a type for each field, as in {"total": "number", "summary": "text"}.')
    types = {to_text(path, "field"): parse_answer_type(to_text(name, "field type")) for path, name in names.items()}
    return {path: answer_type for path, answer_type in types.items() if answer_type}
