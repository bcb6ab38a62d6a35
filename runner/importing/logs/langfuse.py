"""Read Langfuse's traces and observations. The API and the UI use camelCase keys, and blob storage snake_case."""

from collections.abc import Sequence
from typing import Any

from thinkworth.runner.importing.cells.conversation import is_conversation
from thinkworth.runner.importing.column_names import match_name
from thinkworth.runner.importing.logs.records import (
    LoggedRequest,
    convert_messages,
    decode_json,
    decode_object,
    get_first_value,
    list_objects,
    rebuild_body,
)

_TRACE_KEYS = ("bookmarked", "htmlPath", "projectId", "project_id", "observations")


def is_langfuse_export(records: Sequence[dict[str, Any]]) -> bool:
    if not any("input" in record and (_is_observation(record) or _is_trace(record)) for record in records):
        return False
    return not any(key != "output" and match_name(key) == "answer" for key in records[0])  # a dataset made from traces


def is_generation(record: dict[str, Any]) -> bool:
    return str(record.get("type")).upper() == "GENERATION"


def read_langfuse_record(record: dict[str, Any], *, has_generations: bool) -> LoggedRequest | None:
    """Convert a generation. A trace's own input is used only in an export that has no generations."""
    model = get_first_value(record, "model", "providedModelName", "provided_model_name")
    is_request = is_generation(record) if has_generations else not _is_observation(record)
    if not is_request or "embedding" in f"{model} {record.get('name')}".lower():
        return None
    prompt = decode_json(record.get("input"))
    fields = prompt if isinstance(prompt, dict) else {}
    turns = fields.get("messages", prompt)
    if isinstance(turns, str) and turns.strip() and not turns.startswith(("[", "{")):
        turns = [{"role": "user", "content": turns}]
    if not is_conversation(turns):
        return None
    # The OpenAI integration stores `response_format` in the metadata, and LangChain's appends tools as messages.
    parameters = decode_object(get_first_value(record, "modelParameters", "model_parameters")) | fields
    metadata_format = decode_object(record.get("metadata")).get("response_format")
    parameters.setdefault("response_format", metadata_format)
    if tools := [turn["content"] for turn in turns if _is_tool_definition(turn)]:
        parameters["tools"] = tools
    if "tools" not in parameters and (functions := list_objects(fields.get("functions"))):
        parameters["tools"] = [{"type": "function", "function": function} for function in functions]
    messages = convert_messages([turn for turn in turns if not _is_tool_definition(turn)])
    session = get_first_value(record, "sessionId", "session_id", "traceId", "trace_id")
    return LoggedRequest(rebuild_body(model, messages, parameters), record.get("id"), record.get("output"), session)


def _is_observation(record: dict[str, Any]) -> bool:
    has_trace_id = bool(record.keys() & {"traceId", "trace_id"})
    return record.get("type") == "GENERATION" or (has_trace_id and str(record.get("type", "")).isupper())


def _is_trace(record: dict[str, Any]) -> bool:
    return "timestamp" in record and bool(record.keys() & {*_TRACE_KEYS, "sessionId", "userId"})


def _is_tool_definition(turn: dict[str, Any]) -> bool:
    content = turn.get("content")
    return turn.get("role") == "tool" and isinstance(content, dict) and content.get("type") == "function"
