"""Resolve the operator's settings into grids: normalize the models and servers, and load the files that they name."""

import re
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.api_keys import KeysByOrigin, ServerCredentials, create_server
from thinkworth.runner.llama.client.endpoint import normalize_url
from thinkworth.runner.llama.models.presets import DEFAULT_MODEL, Sampling
from thinkworth.runner.llama.models.resolver import resolve_model_id
from thinkworth.runner.llama.server.flags import parse_flags
from thinkworth.runner.paths import expand_path
from thinkworth.runner.policy.router import load_policy
from thinkworth.runner.runs.grid import Grid, resolve_prompt
from thinkworth.runner.runs.response_schema import parse_schema
from thinkworth.runner.runs.settings import (
    BUILT_IN_PROMPTS,
    MAX_PROMPT_NAME_LENGTH,
    OWN_TEMPLATE,
    GridSettings,
    PromptVariant,
)
from thinkworth.runner.runs.settings_file import ConfigurationTable, FileSettings, PromptTable, is_file
from thinkworth.runner.runs.spec import TemplateChoice
from thinkworth.runner.templates.checks.report import check_template
from thinkworth.runner.templates.loader import load_template
from thinkworth.runner.validation import translate_validation_errors

MAX_TEXT_FILE_LENGTH = 10_000_000
_TEXT_FILE_PATTERN = re.compile(
    r"file://\S+|(?a:[\w@~.:/\\-]+)\.(?:txt|md|markdown|prompt|jinja2?|j2|json|ya?ml)", re.IGNORECASE
)


def build_grids(settings: FileSettings) -> list[Grid]:
    defaults, tables = {name: getattr(settings, name) for name in ConfigurationTable.model_fields} | {"name": ""}, []
    for table in settings.configuration or [ConfigurationTable()]:
        overrides = {name: getattr(table, name) for name in table.model_fields_set}
        resets: dict[str, Any] = {"models": [], "servers": []} if overrides.keys() & {"models", "servers"} else {}
        resets |= {"system": None, "system_file": None} if overrides.keys() & {"system", "system_file"} else {}
        tables.append(table.model_copy(update=defaults | resets | overrides))
    urls = [*(url for table in tables for url in table.servers), *filter(None, [settings.judge_server])]
    api_keys = ServerCredentials.from_environment().bind_to_origins(urls)
    return [_build_grid(table, api_keys) for table in tables]


def _build_grid(table: ConfigurationTable, api_keys: KeysByOrigin) -> Grid:
    _reject_file_path("budget_message", table.budget_message)
    models = [resolve_model_id(model) for model in table.models or ([] if table.servers else [DEFAULT_MODEL])]
    if isinstance(schema := table.response_schema, str):
        schema = parse_schema(_read_text_file("response_schema", schema), f"The response schema {schema}")
    updates: dict[str, Any] = {"models": models, "system": _load_text("system", table.system, table.system_file)}
    if isinstance(table.policy, str):
        updates["policy"] = load_policy(expand_path(table.policy)).document
    return Grid(
        **table.model_copy(update=updates | {"response_schema": schema}).select_fields(GridSettings),
        prompts=list(map(_load_prompt, table.prompts)),
        servers=[create_server(normalize_url(url), api_keys) for url in table.servers],
        templates=[_load_template_choice(location) for location in table.templates],
        sampling=Sampling(**table.select_fields(Sampling)),
        flags=parse_flags(table.flags),
        name=table.name,
    )


def _load_prompt(entry: str | PromptTable) -> PromptVariant:
    if isinstance(entry, str):
        if entry in BUILT_IN_PROMPTS or not (is_file(expand_path(entry)) or _TEXT_FILE_PATTERN.fullmatch(entry)):
            return resolve_prompt(entry)
        entry = PromptTable(name=expand_path(entry).stem[:MAX_PROMPT_NAME_LENGTH], layout_file=entry)
    with translate_validation_errors(f"the prompt {entry.name!r}"):
        return PromptVariant(
            name=entry.name,
            layout=_load_text("layout", entry.layout, entry.layout_file),
            system=_load_text("system", entry.system, entry.system_file),
        )


def _load_text(setting: str, text: str | None, file: str | None) -> str | None:
    """Return `text`, or the contents of `file`."""
    if file is None:
        _reject_file_path(setting, text)
        return text
    if text is not None:
        raise UserError(f"Both {setting} and {setting}_file are set. Remove one of them.")
    return _read_text_file(f"{setting}_file", file)


def _read_text_file(setting: str, file: str) -> str:
    try:
        with expand_path(file).open(encoding="utf-8-sig") as stream:
            text = stream.read(MAX_TEXT_FILE_LENGTH + 1)
    except OSError as error:
        raise UserError(f"Cannot read {file}: {error.strerror}. Check the path in {setting}.") from error
    except UnicodeError as error:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    if not text.strip() or len(text) > MAX_TEXT_FILE_LENGTH:
        raise UserError(f"{file} must have 1 to {MAX_TEXT_FILE_LENGTH:,} characters. Check the path in {setting}.")
    return text.strip()


def _reject_file_path(setting: str, text: str | None) -> None:
    """Reject a path given as prompt text: the model would receive the path instead of the file's contents."""
    value = (text or "").strip()
    if "\n" in value or "\0" in value:
        return
    if _TEXT_FILE_PATTERN.fullmatch(value) or (is_file(expand_path(value)) and re.search(r"[./]", value)):
        advice = "Paste the file's text" if setting == "budget_message" else f"Give the path as {setting}_file"
        raise UserError(f"{setting} is {value!r}, which is a file path, but it must be the text itself. {advice}.")


def _load_template_choice(location: str) -> TemplateChoice:
    if location.lower() in (OWN_TEMPLATE, "own"):
        return TemplateChoice()
    template = load_template(location)
    check_template(template)  # reports a syntax error before anything is downloaded or queued
    source = f"{template.source} {location}" if template.source in ("file", "hub", "server") else template.source
    return TemplateChoice(name=template.name, source=source, text=template.text)
