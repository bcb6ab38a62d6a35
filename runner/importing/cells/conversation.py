"""Convert chat turns and tools from dataset formats to the OpenAI format that llama-server accepts."""

import json
from typing import Any, NamedTuple, TypeGuard

from thinkworth.runner.importing.table import Fix, RowError, quote_text
from thinkworth.runner.importing.values import is_blank, parse_structure, to_json_data, to_text
from thinkworth.runner.questions.question import Message
from thinkworth.runner.scoring.parsing.json_parser import parse_json

_ROLES = {role: role for role in ("system", "user", "assistant", "tool")} | {
    "developer": "system",
    "human": "user",
    "gpt": "assistant",
    "model": "assistant",
    "example_user": "user",  # OpenAI evals stores few-shot examples as named system messages
    "example_assistant": "assistant",
}


class Conversation(NamedTuple):
    system: str
    history: list[Message]
    question: str
    trailing_turns: tuple[Message, ...] = ()


def is_conversation(value: Any) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and bool(value) and all(map(is_turn, value))


def is_turn(value: Any) -> bool:
    return isinstance(value, dict) and ("role" in value or ("from" in value and "value" in value))


def extract_expected_reply(turn: dict[str, Any]) -> Any:
    """Return the text of an assistant's `turn`, or its tool calls as JSON."""
    message = _parse_message(turn)
    if message["role"] != "assistant":
        raise RowError(f"the last message's role must be assistant (got {message['role']}). Add the expected reply.")
    return serialize_tool_calls(message["tool_calls"]) if message.get("tool_calls") else message["content"]


def parse_conversation(turns: list[Any], column: str) -> Conversation:
    """Split `turns` into the system prompt, the history and the question, which is the last user turn."""
    *_, last_turn = messages = [_parse_message(turn) for turn in turns]
    if last_turn["role"] not in ("user", "tool") and any(message["role"] != "system" for message in messages):
        fixes = [
            Fix("expect the last turn as the answer", {f"{column}[:-1]": "question", f"{column}[-1]": "answer"}),
            Fix("leave out the last turn", {f"{column}[:-1]": "question"}),
        ]
        cause = f"the last message's role must be user (got {last_turn['role']}). End the messages with the question."
        raise RowError(cause, [] if column.endswith("]") else fixes)
    return split_messages(messages)


def split_messages(messages: list[Message]) -> Conversation:
    """Split `messages` around the question, which is the last user turn or, if there is none, the last turn."""
    user_indexes = [index for index, message in enumerate(messages) if message["role"] == "user"]
    question_index = user_indexes[-1] if user_indexes else len(messages) - 1
    history, question = messages[:question_index], messages[question_index]["content"] or ""
    system_count = next((index for index, message in enumerate(history) if message["role"] != "system"), len(history))
    system = "\n\n".join(message["content"] or "" for message in history[:system_count])
    return Conversation(system, history[system_count:], question, tuple(messages[question_index + 1 :]))


def parse_history(cell: Any) -> list[Message]:
    if is_blank(turns := parse_structure(cell)):
        return []
    if not is_conversation(turns):
        raise RowError('history must be a list of messages, as in [{"role": "user", "content": "…"}, …].')
    return [_parse_message(turn) for turn in turns]


def _parse_message(turn: dict[str, Any]) -> Message:
    if "role" not in turn:  # ShareGPT turns use "from" and "value"
        turn = {"role": turn["from"], "content": turn["value"]}
    role = to_text(turn["role"], "role").lower()
    if role == "system" and turn.get("name") in ("example_user", "example_assistant"):
        role, turn = turn["name"], {"role": role, "content": turn.get("content")}
    if role not in _ROLES:
        raise RowError(f"a message's role must be system, user, assistant or tool (got {quote_text(role)}).")
    content = turn.get("content")
    if isinstance(content, list):
        if not all(isinstance(part, dict) and "text" in part for part in content):
            raise RowError("a message contains an image or another attachment. Only text is supported.")
        content = "\n".join(to_text(part["text"], "message") for part in content)
    message: Message = to_json_data(turn | {"content": None}, "message")
    return message | {"role": _ROLES[role], "content": None if content is None else to_text(content, "message")}


def parse_tools(cell: Any) -> list[dict[str, Any]]:
    if is_blank(tools := to_json_data(parse_structure(cell), "tools")):
        return []
    functions = [_unwrap_function(tool) for tool in (tools if isinstance(tools, list) else [tools])]
    if not all(functions):
        raise RowError('tools must be function definitions, as in [{"name": "…", "parameters": {…}}, …].')
    return [{"type": "function", "function": function} for function in functions]


def parse_tool_call(value: Any) -> dict[str, Any] | None:
    """Return the name and arguments of a tool call, or None if `value` is not one."""
    if (call := _unwrap_function(to_json_data(parse_structure(value), "tool call"))) is None:
        return None
    arguments: Any = next((call[name] for name in ("arguments", "args", "parameters") if name in call), {})
    return {"name": call["name"], "arguments": arguments}


def serialize_tool_calls(value: Any) -> str | None:
    """Serialize a tool call or a list of calls as JSON. Return None if `value` is neither."""
    structure = parse_structure(value)
    calls = []
    for item in structure if isinstance(structure, list) else [structure]:
        if (call := parse_tool_call(item)) is None:
            return None
        calls.append(call | {"arguments": to_json_data(parse_structure(call["arguments"]), "tool call")})
    expected = calls[0] if len(calls) == 1 else calls
    if isinstance(value, str) and parse_json(value) == expected:
        return value.strip()  # preserve the formatting of equivalent JSON
    return json.dumps(expected, ensure_ascii=False)


def _unwrap_function(value: Any) -> dict[str, Any] | None:
    function = value.get("function", value) if isinstance(value, dict) else None
    return function if isinstance(function, dict) and isinstance(function.get("name"), str) else None
