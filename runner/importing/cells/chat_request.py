"""Split a chat request body into the fields of a question."""

from typing import Any, NamedTuple

from thinkworth.runner.importing.cells.conversation import Conversation, parse_history, parse_tools, split_messages
from thinkworth.runner.importing.cells.redaction import redact_request
from thinkworth.runner.importing.cells.structured_output import parse_response_format
from thinkworth.runner.importing.table import RowError
from thinkworth.runner.importing.values import parse_structure, to_json_data


class ChatRequest(NamedTuple):
    body: dict[str, Any]  # as logged, without credentials
    conversation: Conversation
    tools: list[dict[str, Any]]
    response_format: dict[str, Any] | None


def replace_question(body: dict[str, Any], text: str) -> dict[str, Any]:
    """Return a copy of the request `body` whose last user message is `text`."""
    messages = list(body["messages"])
    index = max((index for index, message in enumerate(messages) if message.get("role") == "user"), default=-1)
    messages[index] = messages[index] | {"content": text}
    return body | {"messages": messages}


def parse_request(cell: Any) -> ChatRequest:
    if isinstance(cell, ChatRequest):
        return cell
    body = to_json_data(parse_structure(cell), "request")
    if not isinstance(body, dict) or not isinstance(body.get("messages"), list) or not body["messages"]:
        raise RowError('the request must be an object with "messages", as in {"messages": [{"role": "user", …}]}.')
    body = redact_request(body)
    conversation = split_messages(parse_history(body["messages"]))
    if not conversation.question:
        raise RowError("the last user message is empty.")
    tools = parse_tools(body.get("tools") or body.get("functions"))
    return ChatRequest(body, conversation, tools, parse_response_format(body.get("response_format")))
