"""Validate a JSON Schema, and convert it to the `response_format` of a chat request."""

import json
from collections.abc import Iterator
from typing import Any

from thinkworth.runner.errors import UserError

MAX_SCHEMA_DEPTH = 64


def parse_schema(text: str, subject: str) -> dict[str, Any]:
    try:
        schema = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{subject} is not valid JSON: {error}. Correct it and try again.") from error
    if not isinstance(schema, dict):
        raise UserError(f'{subject} must be a JSON Schema object, such as {{"type": "object"}}.')
    return schema


def to_response_format(schema: dict[str, Any]) -> dict[str, Any]:
    """Wrap `schema`, unless it is already a whole `response_format` or its `json_schema` field."""
    if schema.get("type") in ("json_schema", "json_object"):
        return schema
    wrapper = schema if "schema" in schema and "type" not in schema else {"schema": schema}
    return {"type": "json_schema", "json_schema": {"name": "response"} | wrapper}


def check_response_format(response_format: dict[str, Any]) -> None:
    """Raise UserError unless the schema in `response_format` is valid and self-contained."""
    from jsonschema import Draft202012Validator
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    from thinkworth.runner.scoring.structured.validation import get_schema, get_schema_error

    references, schema = list(_find_references(response_format, 0)), get_schema(response_format) or {}
    if cause := get_schema_error(response_format):
        raise UserError(f"The response schema {cause}.")
    if schema.keys().isdisjoint(Draft202012Validator.VALIDATORS):  # such a schema accepts any value
        raise UserError('The response schema has no keyword such as "type". Give a JSON Schema, not an example reply.')
    resolver = Registry[Any]().with_resource("", DRAFT202012.create_resource(schema)).resolver()
    for reference in references:
        if not reference.startswith("#"):
            raise UserError(f"The response schema has the remote $ref {reference!r}. Copy that schema into $defs.")
        try:
            resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError) as error:
            raise UserError(f"The response schema has nothing at the $ref {reference!r}. Correct it.") from error


def _find_references(value: object, depth: int) -> Iterator[str]:
    if depth > MAX_SCHEMA_DEPTH:
        raise UserError(f"The response schema must have at most {MAX_SCHEMA_DEPTH} levels of nesting.")
    if isinstance(value, dict):
        yield from (value[key] for key in ("$ref", "$dynamicRef") if isinstance(value.get(key), str))
    for child in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _find_references(child, depth + 1)
