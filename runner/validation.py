"""Convert pydantic validation errors to user-facing messages."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from thinkworth.runner.errors import UserError

_MESSAGES = {
    "extra_forbidden": "no such setting; check its spelling",
    "missing": "is missing",
    "value_error": "{error}",
    "json_invalid": "is not valid JSON ({error})",
    "literal_error": "must be {expected}",
    "greater_than": "must be greater than {gt} (got {input!s:.40})",
    "greater_than_equal": "must be at least {ge} (got {input!s:.40})",
    "less_than": "must be less than {lt} (got {input!s:.40})",
    "less_than_equal": "must be at most {le} (got {input!s:.40})",
    "finite_number": "must be a finite number",
    "string_too_short": "must not be empty",
    "string_too_long": "must have at most {max_length} characters (got {input_length})",
    "string_unicode": "has a character that is not valid Unicode",
    "too_short": "must have at least {min_length} (got {actual_length})",
    "too_long": "must have at most {max_length} (got {actual_length})",
}
# The keys are prefixes of pydantic error types, as in int_parsing and list_type.
_TYPE_NAMES = {
    "int": "an integer",
    "float": "a number",
    "bool": "true or false",
    "string": "text",
    "list": "a list",
    "tuple": "a list",
    "dict": "an object",
    "model": "an object",
    "datetime": "a date and time",
}


def describe_error(error: ErrorDetails) -> str:
    """Return the message that follows the field name. Pydantic's own text exposes Python type names."""
    if message := _MESSAGES.get(error["type"]):
        input_length = len(error["input"]) if isinstance(error["input"], str) else None
        return message.format(**error.get("ctx", {}), input=error["input"], input_length=input_length)
    type_name = _TYPE_NAMES.get(error["type"].partition("_")[0])
    return f"must be {type_name}" if type_name else "has a value that is not allowed"


@contextmanager
def translate_validation_errors(subject: str) -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        lines = []
        for details in error.errors()[:10]:
            location = ".".join(str(part + 1) if isinstance(part, int) else part for part in details["loc"])
            lines.append(f"{location}: {describe_error(details)}" if location else describe_error(details))
        raise UserError(f"Correct {subject}:\n" + "\n".join(f"  {line}" for line in lines)) from error
