"""Transformations of a chat request or of one message. Each returns a copy."""

import json
from collections.abc import Callable
from typing import Any

from thinkworth.runner.templates.probes import Body, Message, get_message_kind


def merge_arguments(body: Body, arguments: dict[str, Any]) -> Body:
    return body | {"chat_template_kwargs": body.get("chat_template_kwargs", {}) | arguments}


def map_messages(body: Body, transform: Callable[[Message], Message]) -> Body:
    return body | {"messages": [transform(message) for message in body["messages"]]}


def map_tool_arguments(body: Body, transform: Callable[[Any], Any]) -> Body:
    def transform_message(message: Message) -> Message:
        calls = [
            call | {"function": call["function"] | {"arguments": transform(call["function"].get("arguments", {}))}}
            for call in message.get("tool_calls") or []
        ]
        return message | {"tool_calls": calls} if calls else message

    return map_messages(body, transform_message)


def serialize_tool_arguments(body: Body) -> Body:
    """Encode the tool arguments of `body` as compact JSON strings, as llama-server does."""
    encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
    return map_tool_arguments(body, lambda value: value if isinstance(value, str) else encode(value))


def remove_reasoning(message: Message) -> Message:
    return {key: value for key, value in message.items() if key != "reasoning_content"}


def move_reasoning_inline(message: Message, opener: str, closer: str) -> Message:
    if "reasoning_content" not in message:
        return message
    content = f"{opener}\n{message['reasoning_content']}\n{closer}\n\n{message['content']}"
    return remove_reasoning(message) | {"content": content}


def add_reasoning_aliases(message: Message) -> Message:
    reasoning = message.get("reasoning_content")
    return message | {"reasoning": reasoning, "thinking": reasoning} if reasoning else message


def to_content_blocks(message: Message) -> Message:
    if not message.get("reasoning_content"):
        return message
    blocks = [{"type": "thinking", "thinking": message["reasoning_content"]}]
    return remove_reasoning(message) | {"content": [*blocks, {"type": "text", "text": message.get("content") or ""}]}


def to_text_block(message: Message) -> Message:
    content = message.get("content")
    return message | {"content": [{"type": "text", "text": content}]} if isinstance(content, str) else message


def add_sentinels(body: Body) -> tuple[Body, dict[str, str]]:
    """Add a unique sentinel to each part of `body`. Return the new body and a map from sentinel to part."""
    sentinels: dict[str, str] = {}

    def create_sentinel(part: str) -> str:
        sentinel = f"trace{len(sentinels)}x"
        sentinels[sentinel] = part
        return sentinel

    def append_sentinel(message: Message) -> Message:
        content = message.get("content")
        # Several families treat a tool call's content as reasoning, and prune it by design.
        if not content or message.get("tool_calls"):
            return message
        sentinel = create_sentinel(get_message_kind(message))
        if isinstance(content, list):
            return message | {"content": [*content, {"type": "text", "text": sentinel}]}
        return message | {"content": f"{content} {sentinel}"}

    tools = [
        tool | {"function": tool.get("function", {}) | {"name": create_sentinel("tool definition")}}
        for tool in body.get("tools") or []
    ]
    body = map_tool_arguments(body, lambda _: {"city": create_sentinel("tool call")})
    return map_messages(body, append_sentinel) | ({"tools": tools} if tools else {}), sentinels
