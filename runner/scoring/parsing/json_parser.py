"""JSON parsing with a depth limit, for a complete text or for values embedded in prose."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

NOT_JSON: Any = object()
MAX_DEPTH = 100  # deeper values are rejected as NOT_JSON

_VALUE_START = re.compile(r'\{\s{0,200}["}]|\[\s{0,200}[-\d"{\[\]tfn]')
_MAX_PARSE_FAILURES = 30  # each failed parse may scan to the end of the reply
_MAX_VALUES = 1000
_DECODER = json.JSONDecoder(strict=False)


def _parse_float(text: str) -> int | float:
    """Parse 1.0 as 1, since JSON Schema treats them as equal. Reject NaN and infinity, which are not JSON."""
    if not math.isfinite(value := float(text)):
        raise ValueError(text)
    return int(value) if value.is_integer() else value


_STRICT_DECODER = json.JSONDecoder(parse_float=_parse_float, parse_constant=_parse_float)


def parse_strict_json(text: str) -> Any:
    return parse_json(text, _STRICT_DECODER)


def parse_json(text: str, decoder: json.JSONDecoder = _DECODER) -> Any:
    try:
        value = decoder.decode(text)
    except ValueError, RecursionError:
        return NOT_JSON
    return NOT_JSON if _exceeds_max_depth(value) else value


def _exceeds_max_depth(value: Any) -> bool:
    """Check nesting iteratively, since the decoder accepts depths that would overflow a recursive comparison."""
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        if not (containers := [item for item in level if isinstance(item, dict | list)]):
            return False
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return True


def iter_json_values(text: str) -> Iterator[tuple[Any, int, int]]:
    """Yield (value, start, end) for each outermost JSON object or array in `text`, skipping malformed ones."""
    position = failure_count = 0
    for _ in range(_MAX_VALUES):
        opening = _VALUE_START.search(text, position)
        if opening is None or failure_count == _MAX_PARSE_FAILURES:
            return
        try:
            value, position = _DECODER.raw_decode(text, opening.start())
            if not _exceeds_max_depth(value):
                yield value, opening.start(), position
        except RecursionError:
            return
        except ValueError as error:
            position = max(getattr(error, "pos", 0), opening.start() + 1)
            failure_count += 1
