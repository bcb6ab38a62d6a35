"""Widgets that take their default, bounds and help text from a run setting."""

from collections.abc import Callable
from itertools import product
from typing import Any

from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.service.queue.submission import RunOptions, RunRequest
from thinkworth.runner.verdict.inputs import Criteria

DEFAULTS = RunRequest()
_FIELDS = RunRequest.model_fields | Sampling.model_fields | Criteria.model_fields
_BOUND_ARGUMENTS = {"ge": "min_value", "gt": "min_value", "le": "max_value", "max_length": "max_chars"}


def render_input(widget: Callable[..., Any], name: str, label: str, hint: str = "", **kwargs: Any) -> dict[str, Any]:
    """Render `widget` for the setting `name`, and return `{name: value}`. A disabled widget returns the default."""
    field, is_float = _FIELDS[name], isinstance(kwargs.get("step"), float)
    arguments: dict[str, Any] = {"key": f"new_run_{name}", "help": f"{field.description} {hint}".strip()}
    arguments |= {"default": field.default, "select_all": False} if "options" in kwargs else {"value": field.default}
    for constraint, (kind, argument) in product(field.metadata, _BOUND_ARGUMENTS.items()):
        if (bound := getattr(constraint, kind, None)) is not None:
            bound += (0.01 if is_float else 1) if kind == "gt" else 0  # min_value is inclusive
            arguments[argument] = float(bound) if is_float else bound
    value = widget(label, **arguments | kwargs)
    return {name: field.default if kwargs.get("disabled") else value}


def format_target(name: str, options: RunOptions) -> str:
    return f"the server at {name}" if name in options.servers else get_short_name(name)
