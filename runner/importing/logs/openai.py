"""Read OpenAI-style logs: bare request bodies, request and response pairs, batch files and LiteLLM's payloads."""

import re
from collections.abc import Sequence
from typing import Any

from thinkworth.runner.importing.cells.conversation import is_conversation
from thinkworth.runner.importing.column_names import match_name
from thinkworth.runner.importing.logs.records import (
    NUMERIC_PARAMETERS,
    LoggedRequest,
    decode_json,
    decode_object,
    get_first_value,
    rebuild_body,
)
from thinkworth.runner.importing.values import PlainScalar, is_blank

_BODY_KEYS = ("request", "body", "request_body", "requestBody", "proxy_server_request", "payload", "params", "kwargs")
_REPLY_KEYS = ("response", "response_body", "responseBody", "reply", "completion", "output", "choices")
_ID_KEYS = ("custom_id", "request_id", "id")
_SESSION_KEYS = ("conversation_id", "session_id", "thread_id")
_LITELLM_KEYS = ("model_parameters", "optional_params", "call_type", "litellm_params")
_REQUEST_KEYS = (*NUMERIC_PARAMETERS, "stop", "stream")  # a dataset has none of these
# A logger adds these fields beside a bare body's own fields.
_LOGGER_KEY_PATTERN = re.compile(
    r"(?:trace|span)_?id|timestamp|ts|time|date|created(?:_at)?|(?:latency|duration|elapsed)(?:_m?s)?|usage|cost"
    r"|status(?:_code)?|level|url|path|endpoint|method|(?:client_)?ip|finish_reason|error|metadata\..+",
    re.IGNORECASE,
)
_ANSWER_KEY_PATTERN = re.compile(r"answer|antwort|gold|truth|expect|ideal|correct|target|label", re.IGNORECASE)
_ANNOTATION_FIELDS = ("answer", "rubric", "category", "group")


def is_openai_log(records: Sequence[dict[str, Any]]) -> bool:
    """Return whether `records` are requests, as opposed to a dataset whose rows have messages and expected answers."""
    if any(_find_wrapped_body(record) for record in records):
        return True
    chats = [record for record in records if _has_messages(record)]
    return 2 * sum(map(_is_request, chats)) > len(chats)


def has_appended_replies(records: Sequence[dict[str, Any]]) -> bool:
    """Return whether most `records` end their messages with the reply. In other logs, that turn is a prefill."""
    chats = [record for record in records if _has_messages(record) and not get_first_value(record, *_REPLY_KEYS)]
    return 2 * sum(map(_ends_with_assistant, chats)) > len(records)


def list_annotation_keys(record: dict[str, Any]) -> list[str]:
    """List the keys that a user added to `record` for evaluation, such as an expected answer or a category."""
    return [key for key in record if key not in _REPLY_KEYS and match_name(key) in _ANNOTATION_FIELDS]


def read_openai_record(record: dict[str, Any], *, has_appended_reply: bool) -> LoggedRequest | None:
    reply = get_first_value(record, *_REPLY_KEYS)
    if wrapped_body := _find_wrapped_body(record):
        body = dict(wrapped_body)
    elif not _has_messages(record):
        return None
    elif record.keys() & _LITELLM_KEYS:
        parameters = decode_object(get_first_value(record, "model_parameters", "optional_params"))
        parameters = parameters | decode_object(parameters.get("extra_body"))
        body = rebuild_body(record.get("model"), decode_json(record["messages"]), parameters)
    else:
        body = _extract_bare_body(record)
        if has_appended_reply and _ends_with_assistant(body):
            *body["messages"], reply = body["messages"]
    body["messages"] = decode_json(body["messages"])
    body |= decode_object(body.pop("extra_body", None))  # the OpenAI SDK merges `extra_body` into the request
    if system := body.pop("system", None):  # Anthropic's field, which a chat completions server would ignore
        body["messages"] = [{"role": "system", "content": system}, *body["messages"]]
    return LoggedRequest(body, get_first_value(record, *_ID_KEYS), reply, get_first_value(record, *_SESSION_KEYS))


def _has_messages(record: dict[str, Any]) -> bool:
    return is_conversation(decode_json(record.get("messages")))


def _ends_with_assistant(record: dict[str, Any]) -> bool:
    last_turn = decode_json(record["messages"])[-1]
    return last_turn.get("role", last_turn.get("from")) in ("assistant", "gpt", "model")


def _find_wrapped_body(record: dict[str, Any], max_depth: int = 2) -> dict[str, Any] | None:
    for key in _BODY_KEYS if max_depth else ():
        child = decode_object(record.get(key))
        if child and (body := child if _has_messages(child) else _find_wrapped_body(child, max_depth - 1)):
            return body
    return None


def _is_logger_key(key: str) -> bool:
    return key in (*_REPLY_KEYS, *_ID_KEYS, *_SESSION_KEYS) or bool(_LOGGER_KEY_PATTERN.fullmatch(key))


def _is_request(record: dict[str, Any]) -> bool:
    if record.keys() & {*_REQUEST_KEYS, *_LITELLM_KEYS}:
        return True
    if _ends_with_assistant(record) or any(map(_ANSWER_KEY_PATTERN.search, record)):
        return False
    if "model" in record:
        return not any(match_name(key) == "answer" for key in list_annotation_keys(record))
    known_keys = ("messages", "tools", "tool_choice", "response_format", "metadata", "user", "category", "group")
    return all(key in known_keys or (_is_logger_key(key) and match_name(key) != "answer") for key in record)


def _extract_bare_body(record: dict[str, Any]) -> dict[str, Any]:
    annotation_keys = list_annotation_keys(record)
    body = {key: value for key, value in record.items() if key not in annotation_keys and not _is_logger_key(key)}
    if isinstance(body["messages"], str):  # a table's row, whose cells are all text
        body = {key: decode_json(value) for key, value in body.items() if not is_blank(value)}
        body |= {key: PlainScalar(body[key]) for key in body.keys() & {*NUMERIC_PARAMETERS, "stream"}}
    return body
