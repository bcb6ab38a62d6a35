"""Validation of a reply against its request's response schema, in bounded time and with no network access."""

import json
import time
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from datetime import datetime
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from thinkworth.runner.scoring.matchers.literal import SEARCH_TIMEOUT_SECONDS, compile_pattern
from thinkworth.runner.scoring.parsing.json_parser import NOT_JSON, parse_strict_json

if TYPE_CHECKING:
    from jsonschema import FormatChecker, ValidationError
    from jsonschema.protocols import Validator

type Location = tuple[str | int, ...]  # the keys and indexes that lead to a value
type _Keyword = Callable[[Any, Any, Any, dict[str, Any]], Iterable[ValidationError]]

MAX_CPU_SECONDS = 1.0
MAX_SCHEMA_LENGTH = 200_000
_MAX_ERRORS = 1000

_deadline: ContextVar[float] = ContextVar("deadline")  # in the clock of time.thread_time


class Validation(NamedTuple):
    value: Any  # NOT_JSON if the reply is not one JSON value
    is_valid: bool | None  # None if the schema could not be applied
    reason: str = ""
    error_locations: tuple[Location, ...] = ()


def get_schema(response_format: dict[str, Any] | None) -> Any:
    """Return the schema that llama-server derives from `response_format`, or None if it requires no JSON."""
    match response_format:
        case {"type": "json_schema", "json_schema": {"schema": schema}} | {"type": "json_object", "schema": schema}:
            return schema or {"type": "object"}
        case {"type": "json_schema" | "json_object"}:
            return {"type": "object"}
    return None


def get_schema_error(response_format: dict[str, Any] | None) -> str | None:
    """Return the reason that the schema of `response_format` is unusable, as a predicate of "the schema", or None."""
    validator = _create_validator(json.dumps(get_schema(response_format) or {}))
    return validator if isinstance(validator, str) else None


def validate_reply(text: str, schema: Any) -> Validation:
    """Validate all of `text`, as the application that requested `schema` would parse it."""
    from jsonschema.exceptions import best_match
    from referencing.exceptions import Unresolvable

    if (value := parse_strict_json(text)) is NOT_JSON:
        return Validation(value, False, "It is not one JSON value, which the response format requires.")
    if isinstance(validator := _create_validator(json.dumps(schema)), str):
        return Validation(value, None, f"The response schema {validator}.")
    _deadline.set(time.thread_time() + MAX_CPU_SECONDS)
    try:
        errors = [best_match([error]) for error in islice(validator.iter_errors(value), _MAX_ERRORS)]
    except Unresolvable as error:
        return Validation(value, None, f"The response schema refers to “{error.ref}”; put that definition in $defs.")
    except TimeoutError, RecursionError:
        return Validation(value, None, "Validation exceeded its time or depth limit; simplify the response schema.")
    except ValueError as error:
        return Validation(value, None, f"The response schema has a pattern that {error}.")
    if not errors:
        return Validation(value, True)
    reason = f"It violates the response schema at {errors[0].json_path}: {errors[0].message}."
    return Validation(value, False, reason, tuple(tuple(error.absolute_path) for error in errors))


@lru_cache(maxsize=64)
def _create_validator(schema_json: str) -> Validator | str:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    if len(schema_json) > MAX_SCHEMA_LENGTH:
        return f"must have at most {MAX_SCHEMA_LENGTH:,} characters (got {len(schema_json):,})"
    if not isinstance(schema := parse_strict_json(schema_json), dict) or not isinstance(schema.get("$schema", ""), str):
        return "must be a JSON object that nests at most 100 levels, with a string as its $schema"
    # The library evaluates these combinations outside the keywords that have a time limit.
    if '"unevaluated' in schema_json and ('"patternProperties"' in schema_json or '"$dynamicRef"' in schema_json):
        return "combines an unevaluated keyword with patternProperties or $dynamicRef; remove one of them"
    draft = validator_for(schema, default=Draft202012Validator)
    try:
        draft.check_schema(schema, format_checker=None)
    except SchemaError as error:
        return f"is invalid at {error.json_path}: {error.message[:200]}"
    except RecursionError:
        return "nests too deeply; move its inner schemas to $defs"
    # A $schema keyword would switch back to the library's own validator class, which has no time limit.
    schema = json.loads(schema_json, object_hook=_remove_dialect)
    # An explicit registry disables the retrieval of remote references.
    return _extend_draft(draft)(schema, registry=Registry(), format_checker=_create_format_checker())


def _remove_dialect(schema: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in schema.items() if key != "$schema" or not isinstance(value, str)}


def _create_format_checker() -> FormatChecker:
    from jsonschema import FormatChecker

    def is_datetime(value: object) -> bool:
        return not isinstance(value, str) or (value[10:11] == "T" and bool(datetime.fromisoformat(value)))

    checker = FormatChecker(["date", "uuid"])
    checker.checks("date-time", raises=ValueError)(is_datetime)
    return checker


@cache
def _extend_draft(draft: type[Validator]) -> type[Validator]:
    """Return `draft` with a deadline on every keyword, and replacements for those that can exceed it alone."""
    from jsonschema import validators

    keywords: dict[str, Any] = dict(draft.VALIDATORS)
    check_remaining_properties = keywords["additionalProperties"]

    def check_additional_properties(validator: Any, subschema: Any, instance: Any, schema: dict[str, Any]) -> Any:
        if isinstance(instance, dict) and (patterns := schema.get("patternProperties")):
            names = (name for name in instance if not any(_matches_pattern(pattern, name) for pattern in patterns))
            instance = {name: instance[name] for name in names}
        return check_remaining_properties(validator, subschema, instance, {"properties": schema.get("properties", {})})

    keywords |= {
        "additionalProperties": check_additional_properties,
        "pattern": _check_pattern,
        "patternProperties": _check_pattern_properties,
        "uniqueItems": _check_unique_items,
    }
    extend: Callable[..., type[Validator]] = validators.extend
    return extend(draft, {name: _add_deadline(keyword) for name, keyword in keywords.items()})


def _add_deadline(keyword: _Keyword) -> _Keyword:
    def check_keyword(validator: Any, value: Any, instance: Any, schema: dict[str, Any]) -> Iterable[ValidationError]:
        _check_deadline()
        return keyword(validator, value, instance, schema)

    return check_keyword


def _check_deadline() -> None:
    if time.thread_time() > _deadline.get():
        raise TimeoutError


def _matches_pattern(pattern: str, text: str) -> bool:
    _check_deadline()
    if isinstance(compiled_pattern := compile_pattern(pattern), str):
        raise ValueError(compiled_pattern.partition(";")[0])
    return compiled_pattern.search(text, timeout=SEARCH_TIMEOUT_SECONDS, concurrent=True) is not None


def _check_pattern(validator: Any, pattern: str, instance: Any, schema: Any) -> Iterator[ValidationError]:
    from jsonschema import ValidationError

    if isinstance(instance, str) and not _matches_pattern(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _check_pattern_properties(validator: Any, subschemas: Any, instance: Any, schema: Any) -> Iterator[ValidationError]:
    for name, value in instance.items() if isinstance(instance, dict) else ():
        for pattern, subschema in subschemas.items():
            if _matches_pattern(pattern, name):
                yield from validator.descend(value, subschema, path=name, schema_path=pattern)


def _check_unique_items(validator: Any, is_required: bool, instance: Any, schema: Any) -> Iterator[ValidationError]:
    """Check uniqueness in linear time. The library's check is quadratic for objects."""
    from jsonschema import ValidationError

    items = instance if is_required and isinstance(instance, list) else []
    if len({json.dumps(item, sort_keys=True) for item in items}) < len(items):
        yield ValidationError("the array has duplicate items")
