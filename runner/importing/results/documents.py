"""Shared parts of the Inspect and promptfoo readers: bounded JSON parsing, field types and thinking settings."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, Field, ValidationError

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.results.records import MAX_MEASUREMENT, replace_surrogates
from thinkworth.runner.importing.table import quote_text
from thinkworth.runner.importing.values import check_nesting

MAX_ERROR_LENGTH = 300
_JSON_START_PATTERN = re.compile(rb"(?:\xef\xbb\xbf)?[\s\[]*\{")

Text = Annotated[str, AfterValidator(replace_surrogates)]
TokenCount = Annotated[int, Field(ge=0, le=MAX_MEASUREMENT)]

# The format of a configuration's name part, by the key of a request setting at any depth.
_THINKING_FORMATS = {
    "enable_thinking": "thinking {}",
    "thinking": "thinking {}",
    "think": "thinking {}",
    "reasoning_enabled": "thinking {}",
    "reasoning_effort": "effort {}",
    "effort": "effort {}",
    "reasoning_tokens": "budget {}",
    "budget_tokens": "budget {}",
    "thinking_budget": "budget {}",
    "thinking_budget_tokens": "budget {}",
}


def is_json_with_key(data: bytes, key: str) -> bool:
    """Return whether `data` starts like JSON and contains `key`. This check avoids parsing other files."""
    return bool(_JSON_START_PATTERN.match(data)) and f'"{key}"'.encode() in data


def parse_json(data: bytes) -> Any:
    """Parse one JSON value. Raise ValueError if it is malformed, and UserError if it exceeds a limit."""
    text = data.decode("utf-8-sig")
    limits.CELLS.check_value(text.count(","))
    check_nesting(text)
    return json.loads(text)


def validate_record[T: BaseModel](model: type[T], value: Any, location: str) -> T:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        detail = error.errors(include_input=False)[0]
        path = f" at {quote_text('.'.join(map(str, detail['loc'])))}" if detail["loc"] else ""
        raise UserError(f"{location} is invalid{path} ({detail['msg']}). Use the file as the tool wrote it.") from None


def format_value(value: Any) -> str:
    """Return a string unchanged, and any other `value` as JSON."""
    return replace_surrogates(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def format_error(tool: str, message: str) -> str:
    return f"{tool} reports: {' '.join(message[:MAX_ERROR_LENGTH].split())}"


def describe_thinking(*settings: Mapping[str, Any]) -> str:
    """Describe the thinking settings in a request's `settings`, such as "thinking on, budget 256"."""
    values = {key: value for mapping in settings for key, value in _iter_thinking_settings(mapping)}
    return ", ".join(dict.fromkeys(_THINKING_FORMATS[key].format(value) for key, value in values.items()))


def _iter_thinking_settings(settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in settings.items():
        if isinstance(value, dict):
            if key == "thinking" and "type" in value:
                yield key, "off" if value["type"] == "disabled" else "on"
            yield from _iter_thinking_settings(value)
        elif key in _THINKING_FORMATS and value is not None:
            yield key, ("on" if value else "off") if isinstance(value, bool) else format_value(value)[:20]
