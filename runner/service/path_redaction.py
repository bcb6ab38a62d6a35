"""Path redaction: exported data contains file names but no directories."""

import re
from collections.abc import Iterable
from itertools import count
from pathlib import PureWindowsPath
from typing import Any

from pydantic import BaseModel

from thinkworth.runner.llama.server.flags import get_flag_value, list_paths
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import RunSpec

# These fields contain user text that is sent to the model, so they are never redacted.
_VERBATIM_FIELDS = {"text", "template_text", "own_template_text", "prompt", "system", "budget_message", "request"}
_VERBATIM_FIELDS |= {"layout", "response_format", "prompt_options", "example_request"}
# The pattern spans from a path's first slash to the last slash on its line, since directory names can contain spaces.
_DIRECTORY_PATTERN = re.compile(r"(?<![\w:/\\])(?:[A-Za-z]:|~)?[/\\](?=\S)[^\n]*[/\\]")


def get_file_name(path: str) -> str:
    return PureWindowsPath(path).name  # PureWindowsPath splits on both slash and backslash


def redact_directories(message: str) -> str:
    """Remove directories from `message`, an error or log text that can contain any path."""
    return _DIRECTORY_PATTERN.sub("", message)


class PathRedactor:
    """Replaces each path used by one run with its file name."""

    def __init__(self, spec: RunSpec, all_metadata: Iterable[ConfigurationMetadata], question_source: str) -> None:
        self._replacements: dict[str, str] = {}
        for model in dict.fromkeys(configuration.model or "" for configuration in spec.configurations):
            if (model_path := PureWindowsPath(model)).anchor:
                self._replacements[model] = self._make_unique_name(model_path)
        if spec.judge and PureWindowsPath(spec.judge).anchor:
            self._replacements.setdefault(spec.judge, get_file_name(spec.judge))
        for configuration in spec.configurations:
            if (template := configuration.template) and template.source.startswith("file "):
                self._replacements[template.source] = f"file {get_file_name(template.source.removeprefix('file '))}"
            for _, argument in list_paths(configuration.flags):
                if PureWindowsPath(argument).anchor:
                    self._replacements.setdefault(argument, get_file_name(argument))
        for metadata in all_metadata:
            for path in filter(None, [*metadata.command[:1], get_flag_value(metadata.command, "--model")]):
                self._replacements.setdefault(path, get_file_name(path))
        if PureWindowsPath(question_source).anchor:
            self._replacements[question_source] = get_file_name(question_source)
        sorted_paths = sorted(self._replacements, key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, sorted_paths)) or "(?!)")

    def redact_text(self, text: str) -> str:
        return self._pattern.sub(lambda match: self._replacements[match[0]], text)

    def redact_record[M: BaseModel](self, record: M) -> M:
        return type(record).model_validate(self._redact_value(record.model_dump()))

    def _redact_value(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                self._redact_value(key): item if key in _VERBATIM_FIELDS else self._redact_value(item)
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._redact_value(item) for item in value]
        return self.redact_text(value) if isinstance(value, str) else value

    def _make_unique_name(self, path: PureWindowsPath) -> str:
        """Return an unused file name for `path`, so that same-named models in different directories stay distinct."""
        names = (path.name if number == 1 else f"{path.stem} ({number}){path.suffix}" for number in count(1))
        return next(name for name in names if name not in self._replacements.values())
