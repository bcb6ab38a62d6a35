"""Run settings from a TOML file, command-line options or both. TOML keys match the option names."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, field_validator

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import normalize_url
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.resolver import resolve_model_id
from thinkworth.runner.runs.settings import (
    DEFAULT_PROMPT,
    OperatorSettings,
    PromptEntry,
    PromptVariant,
    SharedSettings,
    UnresolvedGrid,
)
from thinkworth.runner.validation import translate_validation_errors

# The TOML keys and options that differ from their field names.
_ALIASES = {"models": "model", "servers": "server", "templates": "template", "prompts": "prompt"}
_ALIASES |= {"time_limit_s": "time_limit"}
_PATH_KEYS = ("questions", "judge", "system_file", "layout_file", "response_schema", "policy")
_SERVER_URL_PATTERN = re.compile(r"\w+://.*|(?:[\w.-]+|\[[\w:]+\]):\d+(?:[/#].*)?")


def is_file(path: Path) -> bool:
    return len(path.name) < 256 and path.is_file()


def _parse_list(raw_value: object) -> list[str]:
    """Parse a value or list of values, splitting on commas unless the value is an existing file's path."""
    values = map(str, raw_value if isinstance(raw_value, list) else [raw_value])
    parts = [part for value in values for part in ([value] if is_file(Path(value)) else value.split(","))]
    return [part.strip() for part in parts if part.strip()]


def _parse_prompts(raw_value: object) -> list[Any]:
    """Parse like `_parse_list`, but keep `[[prompt]]` tables."""
    values = raw_value if isinstance(raw_value, list) else [raw_value]
    return [part for value in values for part in ([value] if isinstance(value, dict) else _parse_list(value))]


def _parse_column_options(value: object) -> object:
    """Accept one NAME=FIELD, a list of them, or a TOML table of fields by name."""
    if isinstance(value, dict):
        return [f"{name}={field}" for name, field in value.items()]
    return [value] if isinstance(value, str) else value


def _parse_duration(value: object) -> float:
    """Parse a duration such as 1h30m into seconds. A number without a unit is ambiguous and is rejected."""
    term_pattern = r"(\d+(?:\.\d+)?) ?(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?) ?"
    if not re.fullmatch(f"(?:{term_pattern})+", text := str(value).strip().lower()):
        raise ValueError(f"{value!r} is not a duration with a unit; write it like 90s, 20m or 1h30m")
    return sum(float(number) * {"h": 3600, "m": 60, "s": 1}[unit[0]] for number, unit in re.findall(term_pattern, text))


class PromptTable(PromptVariant, frozen=True):
    """A `[[prompt]]` table."""

    layout_file: str | None = None
    system_file: str | None = None


class ConfigurationTable(Sampling, UnresolvedGrid, frozen=True, alias_generator=lambda name: _ALIASES.get(name, name)):
    """A `[[configuration]]` table. It inherits unset fields from the top level."""

    flags: str = Field(default="", description='Further llama-server flags, such as "-ctk q8_0".')
    prompts: list[PromptEntry[PromptTable]] = Field(  # type: ignore[assignment]
        default=[DEFAULT_PROMPT], description="default, step-by-step or files with a Jinja layout, to compare."
    )
    system_file: str | None = Field(default=None, description="A file that contains the system prompt.")
    response_schema: dict[str, Any] | str | None = Field(  # type: ignore[assignment]
        default=None, description="A JSON Schema file for every reply, sent as response_format."
    )
    policy: dict[str, Any] | str | None = Field(  # type: ignore[assignment]
        default=None, description="A routing policy's file, to measure beside the thinking modes."
    )

    _split_prompts = field_validator("prompts", mode="before")(_parse_prompts)
    _split_lists = field_validator("models", "servers", "templates", "thinking", mode="before")(_parse_list)


class FileSettings(OperatorSettings, ConfigurationTable, SharedSettings, frozen=True):
    sheet: str | None = Field(default=None, description="The sheet to read, if a workbook has several with questions.")
    column: Annotated[list[str], BeforeValidator(_parse_column_options)] = []
    min_accuracy: float | None = Field(
        default=None, description="Exit 1 if the chosen or recommended configuration scores under this, such as 0.8."
    )
    max_p95_s: float | None = Field(
        default=None, description="Exit 1 if that configuration's p95 latency is over this, at the run's load."
    )
    no_worse_than: Annotated[str, BeforeValidator(str)] | None = Field(
        default=None, description="Exit 1 if a configuration is clearly worse than it was in that run."
    )
    configuration: list[ConfigurationTable] = []

    _convert_duration = field_validator("time_limit_s", mode="before")(_parse_duration)


def read_settings(file: Path | None, options: dict[str, Any]) -> FileSettings:
    """Merge `options`, which have the keys of a TOML file, over the top level of `file`, and validate the result."""
    file_settings = _read_toml(file) if file else {}
    overrides = {name: value for name, value in options.items() if value is not None and name != "criteria"}
    for alternatives in ({"model", "server"}, {"system", "system_file"}):
        if overrides.keys() & alternatives:
            file_settings = {name: value for name, value in file_settings.items() if name not in alternatives}
    with translate_validation_errors(f"{file} or the options" if file else "the options"):
        settings = FileSettings.model_validate(file_settings | overrides)
    criteria = settings.criteria.with_updates(options.get("criteria", {}))
    return settings.model_copy(update={"criteria": criteria, "judge": _resolve_judge(settings.judge)})


def _resolve_judge(judge: str | None) -> str | None:
    """Return a normalized server URL or a model ID."""
    if not judge:
        return None
    return normalize_url(judge) if _SERVER_URL_PATTERN.fullmatch(judge.strip()) else resolve_model_id(judge)


def _read_toml(file: Path) -> dict[str, Any]:
    try:
        file_settings = tomllib.loads(file.read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise UserError(f"{file} is not valid TOML: {error}. Correct it and try again.") from error

    def resolve_path(value: str) -> str:
        """Resolve `value` relative to the TOML file's directory, if a file exists there."""
        return str(file.parent / value) if is_file(file.parent / value) else value

    def resolve_table(table: Any) -> Any:
        if not isinstance(table, dict):
            return resolve_path(table) if isinstance(table, str) else table
        for key, value in table.items():
            if key in ("model", "template"):
                table[key] = list(map(resolve_path, _parse_list(value)))
            elif key == "prompt":
                table[key] = list(map(resolve_table, _parse_prompts(value)))
            elif key == "configuration" and isinstance(value, list):
                table[key] = list(map(resolve_table, value))
            elif key in _PATH_KEYS and isinstance(value, str):
                table[key] = resolve_path(value)
        return table

    resolve_table(file_settings)
    return file_settings
