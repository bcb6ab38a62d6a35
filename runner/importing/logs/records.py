"""The record that every log format is converted to, and the conversions that the formats share."""

import json
from contextlib import suppress
from typing import Any, NamedTuple

from thinkworth.runner.importing.table import RowError
from thinkworth.runner.importing.values import PlainScalar, is_blank, parse_structure, to_json_data

NUMERIC_PARAMETERS = (
    *("temperature", "top_p", "top_k", "min_p", "max_tokens", "max_completion_tokens"),
    *("frequency_penalty", "presence_penalty", "seed", "n"),
)
OTHER_PARAMETERS = (
    *("stop", "tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("logit_bias", "reasoning_effort", "chat_template_kwargs"),
)


class LoggedRequest(NamedTuple):
    body: dict[str, Any]  # a chat completion request in the OpenAI format
    id: Any = None
    reply: Any = None  # a chat completion, a message or text
    session: Any = None  # id of the conversation or trace


def get_first_value(record: dict[str, Any], *keys: str) -> Any:
    """Return the first value at one of `keys` that is not blank, or None."""
    return next((record[key] for key in keys if not is_blank(record.get(key))), None)


def decode_json(value: Any) -> Any:
    """Parse `value` if it is a list or object serialized once or, as in CSV exports, twice."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            value = json.loads(value)
    return parse_structure(value)


def decode_object(value: Any) -> dict[str, Any]:
    return record if isinstance(record := decode_json(value), dict) else {}


def list_objects(value: Any) -> list[dict[str, Any]]:
    items = decode_json(value)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def rebuild_body(model: Any, messages: list[dict[str, Any]], parameters: dict[str, Any]) -> dict[str, Any]:
    """Build a request body from a trace's fields. Traces store parameters as text, and "no limit" as infinity."""
    body = ({"model": model} if model else {}) | {"messages": messages}
    for name, value in parameters.items():
        if name in NUMERIC_PARAMETERS:
            if isinstance(number := to_json_data(PlainScalar(value), name), int | float):
                body[name] = number
        elif name in OTHER_PARAMETERS and not is_blank(value) and value != "None":
            is_boolean = name == "parallel_tool_calls"
            body[name] = PlainScalar(value) if is_boolean else parse_structure(value)
    return body


def convert_messages(turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Convert the `turns` that have OpenTelemetry's `parts` to OpenAI messages. Other turns are unchanged."""
    return [message for turn in turns for message in (_convert_parts(turn) if "parts" in turn else [turn])]


def build_tool_call(call_id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    function = {"name": name, "arguments": _serialize_value({} if arguments is None else arguments)}
    return ({"id": call_id} if call_id else {}) | {"type": "function", "function": function}


def _convert_parts(turn: dict[str, Any]) -> list[dict[str, Any]]:
    texts, calls, messages = [], [], []
    for part in list_objects(turn["parts"]):
        match part.get("type", "text"):
            case "text":
                texts.append(_serialize_value(part.get("content", part.get("text", ""))))
            case "tool_call":
                calls.append(build_tool_call(part.get("id"), part.get("name"), part.get("arguments")))
            case "tool_call_response":
                content = _serialize_value(part.get("response", part.get("result", "")))
                messages.append({"role": "tool", "tool_call_id": part.get("id") or "", "content": content})
            case "reasoning":
                pass
            case _:
                raise RowError("a message contains an image or another attachment. Only text is supported.")
    if texts or calls:
        message = {"role": turn.get("role"), "content": "\n".join(texts) if texts else None}
        messages.append(message | ({"tool_calls": calls} if calls else {}))
    return messages


def _serialize_value(value: Any) -> str:
    return str(value) if isinstance(value, str) else json.dumps(to_json_data(value, "message"), ensure_ascii=False)
