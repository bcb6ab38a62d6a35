"""The policy file's format and its validation, which avoids pydantic because importing it would slow `load_policy`."""

from collections.abc import Callable
from typing import Any

from thinkworth.runner.policy.errors import PolicyError
from thinkworth.runner.policy.switch import TEMPLATE_ARGUMENTS, select_thinking_fields

FORMAT_NAME, FORMAT_VERSION = "thinkworth-policy", 1
MAX_FILE_SIZE = 4_000_000  # bytes
MAX_ROUTES = 64
# These limits bound the time of `apply`, which strips each suffix and copies a route's fields for every request.
MAX_SUFFIXES, MAX_FIELD_COUNT, MAX_FIELD_DEPTH = 64, 16, 3
MAX_QUESTION_HASHES = 2000  # a larger fit stores the smallest hashes, which are a random sample of its questions
MAX_MAGNITUDE = 1e12  # sums of such numbers cannot overflow


def validate_document(document: Any, source: str) -> None:
    """Raise PolicyError unless `document` is a policy that this release can apply. `source` names it in messages."""
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise PolicyError(f"{source} is not a Thinkworth policy. Use the file that fitting a policy writes.")
    if type(version := document.get("version")) is int and version > FORMAT_VERSION:
        raise PolicyError(
            f"{source} has policy format {version}, and this release reads format {FORMAT_VERSION}. "
            "Upgrade Thinkworth, or fit the policy again with this release."
        )

    def check_field(name: str, is_valid: Callable[[Any], object]) -> None:
        if name not in document or not is_valid(document[name]):
            raise create_damage_error(source, f"{name} is missing or invalid")

    check_field("version", lambda value: value == FORMAT_VERSION)
    check_field("routes", lambda routes: _is_list_of(routes, _is_route) and 1 <= len(routes) <= MAX_ROUTES)
    route_count = len(document["routes"])
    check_field("default_route", lambda index: type(index) is int and 0 <= index < route_count)
    check_field("measured_on", lambda origin: isinstance(origin, dict) and all(map(_is_scalar, origin.values())))
    check_field("ignored_suffixes", lambda suffixes: _is_list_of(suffixes, _is_text) and len(suffixes) <= MAX_SUFFIXES)
    check_field("skips_passage", lambda value: isinstance(value, bool))
    check_field("question_hashes", lambda hashes: _is_list_of(hashes, _is_number))
    check_field("token_price", _is_number)
    check_field("min_coverage", _is_number)
    check_field("terms", lambda terms: _is_list_of(terms, _is_text) and len(set(terms)) == len(terms))

    def is_weight_row(row: Any) -> bool:
        return _is_list_of(row, _is_number) and len(row) == len(document["terms"]) + 1

    for name in ("gain_weights", "cost_weights"):
        check_field(name, lambda rows: _is_list_of(rows, is_weight_row) and len(rows) == route_count)


def create_damage_error(source: str, cause: str) -> PolicyError:
    return PolicyError(f"{source} is damaged: {cause}. Copy the policy file again, or fit a new one.")


def _is_route(route: Any) -> bool:
    if not (isinstance(route, dict) and _is_text(route.get("configuration")) and _is_text(route.get("thinking"))):
        return False
    fields = route.get("fields")
    if not (isinstance(fields, dict) and _is_field_value(fields, MAX_FIELD_DEPTH)):
        return False
    return select_thinking_fields(fields) == fields and isinstance(fields.get(TEMPLATE_ARGUMENTS, {}), dict)


def _is_field_value(value: Any, max_depth: int) -> bool:
    """Return whether `value` is a scalar, or a small dict that is nested at most `max_depth` levels deep."""
    if not isinstance(value, dict):
        return isinstance(value, bool) or _is_scalar(value)
    is_within_limits = max_depth > 0 and len(value) <= MAX_FIELD_COUNT
    return is_within_limits and all(_is_field_value(element, max_depth - 1) for element in value.values())


def _is_list_of(value: Any, is_valid: Callable[[Any], bool]) -> bool:
    return isinstance(value, list) and all(map(is_valid, value))


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _is_number(value: Any) -> bool:
    return type(value) in (float, int) and abs(value) <= MAX_MAGNITUDE  # False for NaN


def _is_scalar(value: Any) -> bool:
    return value is None or _is_text(value) or _is_number(value)
