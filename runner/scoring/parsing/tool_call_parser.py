"""Parsing of tool calls from the server's structured output or from a model's native notation."""

import ast
import re
from collections.abc import Collection, Iterator
from itertools import batched, islice
from typing import Any, NamedTuple

from thinkworth.runner.scoring.parsing.json_parser import NOT_JSON, iter_json_values, parse_json

_NAME = r"([\w.-]{1,100})"
# Matches the Qwen3.5, Nemotron and Seed-OSS format, or the GLM format. Argument values are unquoted text.
_TAGGED_CALL = re.compile(
    rf"<function={_NAME}>(?!\s{{0,9}}\{{)|<tool_call>\s{{0,9}}{_NAME}\s{{0,9}}(?=<arg_key>|</tool_call>)"
)
_TAGGED_ARGUMENT = re.compile(rf"<parameter={_NAME}>|<arg_key>{_NAME}</arg_key>\s{{0,9}}<arg_value>")
_ARGUMENT_END = re.compile(r"</parameter>|</arg_value>|</function>")
# Mistral, DeepSeek, Kimi, gpt-oss and Llama put the name just before a JSON object.
_NAME_PREFIX = re.compile(
    r"(?:\[TOOL_CALLS\]|functions\.|<function=|<｜tool▁call▁begin｜>(?!function<)|function<｜tool▁sep｜>)([\w-]{1,100})[^{}]{0,80}$"
)
_GEMMA_CALL = re.compile(rf"<\|tool_call>call:{_NAME}")
_GEMMA_QUOTE = '<|"|>'
_BARE_KEY = re.compile(r"(?<=[{,])\s{0,9}(\w{1,100}):")
_PYTHON_CALL = re.compile(r"(?<![\w.])(\w{1,100})\((?:[^()\"']|\"[^\"\n]{0,500}\"|'[^'\n]{0,500}'){0,500}+\)")
_MAX_CALLS = 100
_MAX_PYTHON_LENGTH = 20_000


class ToolCall(NamedTuple):
    name: str
    arguments: Any  # NOT_JSON if parsing failed
    is_untyped: bool = False  # True if the notation does not distinguish 5 from "5"


def parse_call(value: Any) -> ToolCall | None:
    """Parse {"name": …, "arguments": …}, optionally inside OpenAI's "function" wrapper."""
    if isinstance(value, dict) and isinstance(value.get("function"), dict):
        value = value["function"]
    if not isinstance(value, dict) or not isinstance(value.get("name"), str):
        return None
    arguments = value.get("arguments", value.get("parameters")) or {}
    return ToolCall(value["name"], parse_json(arguments) if isinstance(arguments, str) else arguments)


def find_calls(text: str, tool_names: Collection[str]) -> list[ToolCall]:
    notations = [_parse_tagged_calls(text), _parse_gemma_calls(text)]
    notations += [_parse_json_calls(text, tool_names), _parse_python_calls(text, tool_names)]
    return next(filter(None, (list(islice(calls, _MAX_CALLS)) for calls in notations)), [])


def _parse_tagged_calls(text: str) -> Iterator[ToolCall]:
    for qwen_name, glm_name, body in batched(_TAGGED_CALL.split(text)[1:], 3, strict=True):
        arguments = {
            qwen_key or glm_key: _ARGUMENT_END.split(value, maxsplit=1)[0].strip("\n")
            for qwen_key, glm_key, value in batched(_TAGGED_ARGUMENT.split(body)[1:], 3, strict=True)
        }
        yield ToolCall(qwen_name or glm_name, arguments, is_untyped=True)


def _parse_gemma_calls(text: str) -> Iterator[ToolCall]:
    for name, body in batched(_GEMMA_CALL.split(text)[1:], 2, strict=True):
        parts = body.partition("<tool_call|>")[0].split(_GEMMA_QUOTE)
        parts[::2] = [_BARE_KEY.sub(r'"\1":', part) for part in parts[::2]]
        parts[1::2] = [part.replace("\\", "\\\\").replace('"', '\\"') for part in parts[1::2]]
        yield ToolCall(name, parse_json('"'.join(parts)))


def _parse_json_calls(text: str, tool_names: Collection[str]) -> Iterator[ToolCall]:
    for value, start, _ in iter_json_values(text):
        if match := _NAME_PREFIX.search(text, max(start - 200, 0), start):
            yield ToolCall(match[1], value)
            continue
        items = value.get("tool_calls", [value]) if isinstance(value, dict) else value
        for item in items if isinstance(items, list) else ():
            call = parse_call(item)
            if call and (call.name in tool_names or call.arguments):  # an ordinary object may also have a "name"
                yield call


def _parse_python_calls(text: str, tool_names: Collection[str]) -> Iterator[ToolCall]:
    """Parse Llama 3.2's get_weather(city="Hanoi") notation. Arguments must be literals; no code is executed."""
    for match in _PYTHON_CALL.finditer(text[-_MAX_PYTHON_LENGTH:]):
        if match[1] not in tool_names:
            continue
        try:
            call = ast.parse(match[0], mode="eval").body
            if isinstance(call, ast.Call) and not call.args:
                arguments = {keyword.arg or "": ast.literal_eval(keyword.value) for keyword in call.keywords}
                yield ToolCall(match[1], arguments)
        except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
            yield ToolCall(match[1], NOT_JSON)
