"""Replace the thinking fields of a chat request. Like every module that `router` imports, it loads no library."""

import re
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

# The names that servers and templates read to switch or limit thinking, at the top level or in chat_template_kwargs.
THINKING_FIELDS = {
    "enable_thinking", "think", "thinking", "thinking_budget", "thinking_budget_tokens", "thinking_token_budget",
    "reasoning", "reasoning_budget", "reasoning_budget_message", "reasoning_budget_tokens", "reasoning_effort",
}  # fmt: skip
TEMPLATE_ARGUMENTS = "chat_template_kwargs"
# The lookbehind follows the slash, so that the search can skip to each slash in a long prompt.
DIRECTIVE_PATTERN = re.compile(r"/(?<![\w/<]/)(?:no_)?think(?![\w/-])")


def get_field(message: object, name: str) -> Any:
    """Return a field of a message or content part, which an SDK may give as an object instead of a dict."""
    return message.get(name) if isinstance(message, dict | Mapping) else getattr(message, name, None)


def is_system_message(message: object) -> bool:
    return get_field(message, "role") in ("system", "developer")


def select_thinking_fields(body: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name in THINKING_FIELDS or name == TEMPLATE_ARGUMENTS}


def replace_thinking_fields(body: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return `body` with `fields` instead of its own thinking fields. Its other template arguments are preserved."""
    new_body = _remove_thinking_fields(body) | deepcopy(dict(fields))
    if isinstance(arguments := body.get(TEMPLATE_ARGUMENTS), Mapping):
        new_body[TEMPLATE_ARGUMENTS] = _remove_thinking_fields(arguments) | deepcopy(fields.get(TEMPLATE_ARGUMENTS, {}))
    return new_body


def _remove_thinking_fields(body: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in body.items() if name not in THINKING_FIELDS}


def set_directive(message: Any, mode: str) -> Any:
    """Set /think or /no_think in a system message, where it takes precedence over the request's thinking switch."""

    def replace_directive(text: Any) -> Any:
        directive = "/no_think" if mode == "off" else "/think"
        return DIRECTIVE_PATTERN.sub(directive, text) if isinstance(text, str) else text

    def replace_in_part(part: Any) -> Any:
        return part | {"text": replace_directive(part["text"])} if isinstance(part, dict) and "text" in part else part

    if not isinstance(message, dict) or not is_system_message(message) or not (content := message.get("content")):
        return message
    if isinstance(content, list):
        return message | {"content": list(map(replace_in_part, content))}
    return message | {"content": replace_directive(content)}
