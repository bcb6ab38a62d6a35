"""Read spans and events in OpenTelemetry's GenAI conventions, from OTLP JSON or an SDK's console exporter."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from thinkworth.runner.importing.cells.structured_output import parse_response_format
from thinkworth.runner.importing.logs.records import (
    LoggedRequest,
    build_tool_call,
    convert_messages,
    decode_object,
    get_first_value,
    list_objects,
    rebuild_body,
)
from thinkworth.runner.importing.table import Row, RowError
from thinkworth.runner.importing.values import PlainScalar

_CHAT_OPERATIONS = (None, "chat", "generate_content", "text_completion")
_PARAMETER_NAMES = {"stop_sequences": "stop", "choice.count": "n"}
_INDEXED_KEY_PATTERN = re.compile(r"(\d{1,6})\.(.+)")
_MESSAGE_EVENT_PATTERN = re.compile(r"gen_ai\.(system|user|assistant|tool)\.message")


def is_opentelemetry_export(records: Sequence[dict[str, Any]]) -> bool:
    return any(
        record.keys() & {"resourceSpans", "resourceLogs"}
        or any(key.startswith("gen_ai.") for key in _decode_attributes(record.get("attributes")))
        for record in records
    )


def collect_spans(rows: Sequence[Row]) -> list[Row]:
    """Return one row per span, with decoded `attributes` and `events`. Log records join the span that they name."""
    spans: dict[object, Row] = {}
    for row in rows:
        for item, is_event in _iter_items(row.cells):
            context = decode_object(item.get("context")) | item
            span_id, trace_id = (get_first_value(context, f"{name}Id", f"{name}_id") for name in ("span", "trace"))
            cells = {"id": span_id, "trace_id": trace_id, "attributes": {}, "events": []}
            key = (str(trace_id), str(span_id)) if span_id else len(spans)
            span = spans.setdefault(key, Row(getattr(item, "line", row.number), cells)).cells
            span["attributes"] |= _decode_attributes(item.get("attributes"))
            for event in [item] if is_event else list_objects(item.get("events")):
                attributes = _decode_attributes(event.get("attributes"))
                name = get_first_value(event, "eventName", "event_name", "name") or attributes.get("event.name")
                body = decode_object(_decode_value(event.get("body")) or attributes.get("gen_ai.event.content"))
                span["events"].append((str(name), body or attributes))
                span["attributes"] = attributes | span["attributes"]
    return list(spans.values())


def read_span(span: dict[str, Any]) -> LoggedRequest | None:
    attributes = span["attributes"]
    operation = get_first_value(attributes, "gen_ai.operation.name", "llm.request.type")
    if operation not in _CHAT_OPERATIONS:
        return None
    messages = convert_messages(list_objects(get_first_value(attributes, "gen_ai.input.messages", "gen_ai.prompt")))
    messages = messages or list(map(_build_message, _list_indexed(attributes, "gen_ai.prompt.")))
    messages = messages or [
        _build_message({"role": match[1]} | fields)
        for name, fields in span["events"]
        if (match := _MESSAGE_EVENT_PATTERN.fullmatch(name))
    ]
    if not messages:
        if operation:
            raise RowError("the span has no messages. Enable the capture of message content in the instrumentation.")
        return None
    if (instructions := attributes.get("gen_ai.system_instructions")) and messages[0].get("role") != "system":
        parts = list_objects(instructions) or [{"content": instructions}]
        messages = [*convert_messages([{"role": "system", "parts": parts}]), *messages]
    body = rebuild_body(attributes.get("gen_ai.request.model"), messages, _read_parameters(attributes))
    reply = get_first_value(attributes, "gen_ai.output.messages", "gen_ai.completion.0.content", "gen_ai.completion")
    reply = reply or next((fields for name, fields in span["events"] if name == "gen_ai.choice"), None)
    session = get_first_value(attributes, "gen_ai.conversation.id", "session.id") or span["trace_id"]
    return LoggedRequest(body, span["id"], reply, session)


def _iter_items(record: dict[str, Any]) -> Iterator[tuple[dict[str, Any], bool]]:
    """Yield each span or log record in `record`, and whether it is a log record."""
    if not record.keys() & {"resourceSpans", "resourceLogs"}:
        yield record, "body" in record
    for signal, item_key in (("Spans", "spans"), ("Logs", "logRecords")):
        for resource in list_objects(record.get(f"resource{signal}")):
            for scope in list_objects(resource.get(f"scope{signal}")):
                yield from ((item, signal == "Logs") for item in list_objects(scope.get(item_key)))


def _decode_attributes(attributes: Any) -> dict[str, Any]:
    pairs = list_objects(attributes)
    return {str(pair.get("key")): _decode_value(pair.get("value")) for pair in pairs} or decode_object(attributes)


def _decode_value(value: Any) -> Any:
    """Unwrap an OTLP AnyValue. Any other `value` is returned unchanged."""
    match value:
        case {"stringValue": scalar} | {"boolValue": scalar}:
            return scalar
        case {"intValue": number} | {"doubleValue": number}:  # OTLP JSON writes 64-bit integers as strings
            return PlainScalar(number)
        case {"arrayValue": dict(array)}:
            return list(map(_decode_value, list_objects(array.get("values"))))
        case {"kvlistValue": dict(pairs)}:
            return _decode_attributes(pairs.get("values"))
    return None if value == {} else value


def _list_indexed(attributes: dict[str, Any], prefix: str) -> list[dict[str, Any]]:
    """Collect the attributes named `prefix`N.KEY into a list of objects, ordered by N."""
    items: dict[int, dict[str, Any]] = defaultdict(dict)
    for key, value in attributes.items():
        if key.startswith(prefix) and (match := _INDEXED_KEY_PATTERN.fullmatch(key, len(prefix))):
            items[int(match[1])][match[2].removeprefix("function.")] = value
    return [items[index] for index in sorted(items)]


def _build_message(fields: dict[str, Any]) -> dict[str, Any]:
    """Build a message from the `fields` of an event or of indexed attributes."""
    content = fields.get("content")
    if (parts := list_objects(content)) and all(part.get("type") in ("text", "image_url") for part in parts):
        content = parts
    message = {"role": fields.get("role", "user"), "content": content}
    calls = _list_indexed(fields, "tool_calls.")
    calls = calls or [call | decode_object(call.get("function")) for call in list_objects(fields.get("tool_calls"))]
    if calls:
        message["tool_calls"] = [build_tool_call(*map(call.get, ("id", "name", "arguments"))) for call in calls]
    if message["role"] == "tool" and (call_id := get_first_value(fields, "tool_call_id", "id")):
        message["tool_call_id"] = call_id
    return message


def _read_parameters(attributes: dict[str, Any]) -> dict[str, Any]:
    parameters = {
        _PARAMETER_NAMES.get(name, name): value
        for key, value in attributes.items()
        if (name := key.removeprefix("gen_ai.request.").removeprefix("llm.")) != key
    }
    definitions = list_objects(attributes.get("gen_ai.tool.definitions"))
    if definitions := definitions or _list_indexed(attributes, "llm.request.functions."):
        parameters["tools"] = list(map(_build_tool, definitions))
    if schema := parameters.get("structured_output_schema"):
        parameters["response_format"] = parse_response_format(schema)
    elif attributes.get("gen_ai.output.type") == "json":
        parameters.setdefault("response_format", {"type": "json_object"})
    return parameters


def _build_tool(definition: dict[str, Any]) -> dict[str, Any]:
    function = decode_object(definition.get("function")) or definition
    function = {key: decode_object(value) if key == "parameters" else value for key, value in function.items()}
    return {"type": "function", "function": {key: value for key, value in function.items() if key != "type"}}
