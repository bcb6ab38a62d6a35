"""The transformations that llama-server applies to a request before rendering it (common/chat.cpp)."""

import json
from collections.abc import Callable
from datetime import datetime
from functools import partial
from itertools import combinations
from typing import Any

from thinkworth.runner.templates import transforms
from thinkworth.runner.templates.probes import Body, Message
from thinkworth.runner.templates.rendering.sandbox import Sandbox
from thinkworth.runner.templates.transforms import map_messages, map_tool_arguments, merge_arguments

REMOVES_BOS = "removes the leading BOS, which the tokenizer adds back"
_MAX_CAUSES = 3


def add_date(body: Body, date: datetime) -> Body:
    return _set_defaults(body, date_string=date.strftime("%d %b %Y"), datetime=date.strftime("%b %d %Y"))


def merge_system_message(body: Body) -> Body:
    first_message, *messages = body["messages"]
    if first_message["role"] != "system" or not messages:
        return body
    merged_message = messages[0] | {"content": f"{first_message['content']}\n{messages[0]['content']}"}
    return body | {"messages": [merged_message, *messages[1:]]}


def flatten_content(body: Body) -> Body:
    """Convert null or a list of text parts to a string in each message's content, as llama-server does."""

    def flatten_message(message: Message) -> Message:
        content = message.get("content") or ""
        parts = [part.get("text", "") for part in content] if isinstance(content, list) else [content]
        return message | {"content": "\n".join(map(str, parts))}

    return map_messages(body, flatten_message)


def parse_tool_arguments(body: Body) -> Body:
    return map_tool_arguments(body, _parse_json_arguments)


def _set_defaults(body: Body, **defaults: Any) -> Body:
    return merge_arguments(body, defaults | body.get("chat_template_kwargs", {}))


def _parse_json_arguments(arguments: Any) -> Any:
    try:
        return json.loads(arguments) if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def _preserve_reasoning(body: Body) -> Body:
    pruning_variables = "clear_thinking", "truncate_history_thinking", "drop_thinking"
    return _set_defaults(body, preserve_thinking=True, **dict.fromkeys(pruning_variables, False))


# Each key completes the sentence "The server ...".
SERVER_TRANSFORMS: dict[str, Callable[[Body], Body]] = {
    "sets date_string to today": lambda body: add_date(body, datetime.now()),
    "turns enable_thinking on when a request leaves it out": partial(_set_defaults, enable_thinking=True),
    "turns enable_thinking off when a request leaves it out": partial(_set_defaults, enable_thinking=False),
    "keeps earlier reasoning unless started with --no-reasoning-preserve": _preserve_reasoning,
    "parses tool arguments into objects": parse_tool_arguments,
    "passes tool arguments as JSON strings": transforms.serialize_tool_arguments,
    "merges the system message into the next turn": merge_system_message,
    "passes reasoning under the field name that the family uses": lambda body: map_messages(
        body, transforms.add_reasoning_aliases
    ),
    "passes reasoning as a content block": lambda body: map_messages(body, transforms.to_content_blocks),
}


def explain_difference(sandbox: Sandbox, body: Body, server_prompt: str) -> list[str] | None:
    """Return the fewest known transformations that reproduce `server_prompt` locally, or None."""
    applicable_causes = [cause for cause, transform in SERVER_TRANSFORMS.items() if transform(body) != body]
    for cause_count in range(_MAX_CAUSES + 1):
        for causes in combinations(applicable_causes, cause_count):
            transformed_body = body
            for cause in causes:
                transformed_body = SERVER_TRANSFORMS[cause](transformed_body)
            local_rendering = sandbox.render(transformed_body)
            if local_rendering.error:
                continue
            if local_rendering.prompt == server_prompt:
                return list(causes)
            if local_rendering.prompt == f"{sandbox.template.bos_token}{server_prompt}":
                return [*causes, REMOVES_BOS]
    return None
