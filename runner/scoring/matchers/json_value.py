"""Exact comparison and formatting of JSON values."""

import json
import unicodedata
from typing import Any


def find_difference(actual: Any, expected: Any, path: str = "") -> str | None:
    """Describe the first difference, or return None. Key order is ignored, array order is not, and true is not 1."""
    has_same_kind = isinstance(actual, bool) == isinstance(expected, bool)
    if isinstance(actual, dict) and isinstance(expected, dict):
        for name in sorted(actual.keys() ^ expected.keys()):
            return f"{path}.{name} is {'missing' if name in expected else 'unexpected'}".lstrip(".")
        differences = (find_difference(actual[name], expected[name], f"{path}.{name}") for name in expected)
    elif isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        differences = (find_difference(item, expected[index], f"{path}[{index}]") for index, item in enumerate(actual))
    elif has_same_kind and _normalize_text(actual) == _normalize_text(expected):
        return None
    else:
        return f"{path.lstrip('.') or 'the value'} is {format_json(actual)[:60]}, not {format_json(expected)[:60]}"
    return next(filter(None, differences), None)


def _normalize_text(value: Any) -> Any:
    return unicodedata.normalize("NFC", value) if isinstance(value, str) else value


def format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
