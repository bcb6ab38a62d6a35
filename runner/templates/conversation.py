"""Parse a user-supplied conversation."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from thinkworth.runner.errors import UserError
from thinkworth.runner.templates.probes import Body
from thinkworth.runner.templates.rendering.sandbox_process import quote_line
from thinkworth.runner.validation import describe_error


class _Function(BaseModel):
    name: str


class _ToolOrCall(BaseModel):
    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | list[dict[str, Any]] | None = None
    reasoning_content: str | None = None
    tool_calls: list[_ToolOrCall] | None = None


class _Request(BaseModel):
    messages: list[_Message]
    tools: list[_ToolOrCall] | None = None
    chat_template_kwargs: dict[str, Any] = {}
    add_generation_prompt: bool = True


def parse_conversation(data: str | bytes, name: str = "The conversation") -> Body:
    """Parse a JSON list of messages or a chat request, retaining only the fields that affect the prompt."""
    hint = 'Give a list such as [{"role": "user", "content": "Hello"}], or a request with "messages".'
    try:
        document = json.loads(data)
        body = document if isinstance(document, dict) else {"messages": document}
        request = _Request.model_validate(body)
    except ValidationError as error:
        first_error = error.errors()[0]
        field_path = " ".join(str(part + 1 if isinstance(part, int) else part) for part in first_error["loc"][:3])
        raise UserError(f"{name} is invalid: {field_path} {describe_error(first_error)}. {hint}") from error
    except json.JSONDecodeError as error:
        location = f"(line {error.lineno}, column {error.colno}){quote_line(error.doc, error.lineno)}"
        raise UserError(f"{name} is not JSON: {error.msg} {location}. {hint}") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name} is not JSON: {error}. {hint}") from error
    if not request.messages:
        raise UserError(f"{name} has no messages. {hint}")
    return {field: body[field] for field in _Request.model_fields if field in body}
