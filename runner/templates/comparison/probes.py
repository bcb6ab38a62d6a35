"""The requests that are rendered through a template and its reference.

Each conversation is combined with each encoding that clients use. The reference's own variables and search strings
add requests for the branches that only its family has.
"""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from thinkworth.runner.templates import transforms
from thinkworth.runner.templates.analysis.profile import TemplateProfile
from thinkworth.runner.templates.comparison.prompt_diff import extract_texts
from thinkworth.runner.templates.markers import OPENER, find_thinking_tags
from thinkworth.runner.templates.probes import INSTRUCTIONS, PROBES, Body, Message
from thinkworth.runner.templates.rendering.sandbox import Sandbox
from thinkworth.runner.templates.transforms import map_messages, merge_arguments, remove_reasoning, to_text_block

MAX_VARIABLES = MAX_SEARCH_STRINGS = 8
_REQUEST_VARIABLES = {"messages", "tools", "add_generation_prompt", "bos_token", "eos_token", "strftime_now"}
_SAMPLE_TEXT = "sample setting"
# Sample values for the variables that are neither booleans nor strings.
_STRUCTURED_VALUES: dict[str, list[Any]] = {
    "documents": [[{"doc_id": 1, "title": "Opening hours", "text": "We open at six."}]],
    "builtin_tools": [["browser", "python", "code_interpreter", "get_weather"]],
    "controls": [{"citations": True, "hallucinations": True, "length": "short"}],
    "thinking_budget": [300, 512, 1024, 2048, 4096, 8192, 16384, 20000],
}
# A plain identifier is a dictionary key, as in `'tool_calls' in message`.
_MESSAGE_KEYWORD = re.compile(r"(?!\w+$)\S{3,40}")


class Probe(NamedTuple):
    name: str
    body: Body
    texts: dict[str, str]  # The result of `extract_texts` for the conversation before any re-encoding.


def _build_message(role: str, content: str, reasoning: str = "", **fields: Any) -> Message:
    return {"role": role, "content": content, **({"reasoning_content": reasoning} if reasoning else {}), **fields}


def _build_tool_step(content: str, reasoning: str, calls: dict[str, tuple[str, dict[str, Any], str]]) -> list[Message]:
    """Return an assistant message and its tool results. `calls` maps an id to a name, arguments and a result."""
    tool_calls = [
        {"type": "function", "function": {"name": name, "arguments": arguments}, "id": call_id}
        for call_id, (name, arguments, _) in calls.items()
    ]
    results = [_build_message("tool", text, name=name, tool_call_id=key) for key, (name, _, text) in calls.items()]
    return [_build_message("assistant", content, reasoning, tool_calls=tool_calls), *results]


def _build_tool(name: str, description: str, properties: dict[str, Any], required: list[str]) -> dict[str, Any]:
    parameters = {"type": "object", "properties": properties, "required": required}
    return {"type": "function", "function": {"name": name, "description": description, "parameters": parameters}}


_ADDRESS_SCHEMA = {"street": {"type": "string", "description": "街道和门牌号"}, "floor": {"type": "integer"}}
_ORDER_SCHEMA = {
    "product": {"type": "string", "description": "要订购的商品名称"},
    "count": {"type": "integer", "description": "How many to order.", "default": 1, "minimum": 1},
    "size": {"type": "string", "enum": ["小份", "large"], "default": "小份"},
    "urgent": {"type": "boolean"},
    "price": {"type": ["number", "null"]},
    "labels": {"type": "array", "items": {"type": "string", "enum": ["không đường", "sliced"]}},
    "weights": {"type": "array", "items": {"type": "number"}},
    "stops": {"type": "array", "items": {"type": "object", "properties": _ADDRESS_SCHEMA, "required": ["street"]}},
    "address": {"type": "object", "properties": _ADDRESS_SCHEMA, "required": ["street", "floor"]},
    "remark": {"type": "string", "nullable": True},
    "batch": {"oneOf": [{"type": "string"}, {"type": "number"}]},
}
_ORDER_ARGUMENTS = {
    "product": "全麦面包和牛角包",
    "count": 40,
    "urgent": True,
    "price": 2.5,
    "labels": ["không đường", "sliced"],
    "address": {"street": "长安街十二号", "floor": 2},
    "remark": 'Ring twice & wait.\nThe sign says "Baker\'s" <here>.',
    "batch": None,
}
_TOOLS = [
    *PROBES["tool-loop"]["tools"],
    _build_tool("place_order", "向供应商下订单", _ORDER_SCHEMA, ["product", "count"]),
    _build_tool("list_stock", "List what is in stock.", {}, []),
]
_SYSTEM = _build_message("system", INSTRUCTIONS)
_QUESTION, _ANSWER, _FOLLOW_UP, _SECOND_ANSWER, _LAST_QUESTION = PROBES["multi-turn"]["messages"]
_ORDER_STEP = _build_tool_step(
    "I am placing the order.",
    "The shelves are empty, so order more.",
    {"call00003": ("place_order", _ORDER_ARGUMENTS, '{"status": "订单已经确认", "days": 2}')},
)
_PARALLEL_STEP = _build_tool_step(
    "",
    "These three do not depend on each other.",
    {
        "call00004": ("get_weather", {"city": "Đà Nẵng"}, "A light breeze"),
        "call00005": ("list_stock", {}, "Nine sacks of flour"),
        "call00006": ("get_weather", {"city": "Cần Thơ"}, "Thunder by evening"),
    },
)
_DELIVERY_NOTE = "\t今天送来两袋面粉。\r\n" + "One crate of rye. " * 120
_LONG_QUESTION = _build_message("user", f'Read this delivery note.\n\n{_DELIVERY_NOTE}\nIs it <b>"late"</b> & short?')
_LATE_SYSTEM = _build_message("system", "Reply in one sentence from now on.")

CONVERSATIONS: dict[str, Body] = PROBES | {
    "system-multi-turn": {"messages": [_SYSTEM, _QUESTION, _ANSWER, _LONG_QUESTION]},
    "tools": {"messages": [_SYSTEM, _QUESTION], "tools": _TOOLS},
    "tool-call": {"messages": [_QUESTION, *_ORDER_STEP], "tools": _TOOLS[1:2]},
    "parallel-calls": {"messages": [_QUESTION, *_PARALLEL_STEP], "tools": _TOOLS[::2]},
    "after-tools": {
        "messages": [_SYSTEM, _QUESTION, *_ORDER_STEP, _ANSWER, _FOLLOW_UP, _SECOND_ANSWER, _LAST_QUESTION],
        "tools": _TOOLS[1:2],
    },
    "finished": {"messages": [_QUESTION, _ANSWER, _FOLLOW_UP, _SECOND_ANSWER], "add_generation_prompt": False},
    "finished-tools": {"messages": [_QUESTION, *_ORDER_STEP, _ANSWER], "add_generation_prompt": False},
    "pending-call": {"messages": [_QUESTION, _PARALLEL_STEP[0] | {"content": "Let me look those up."}]},
    "repeated-roles": {"messages": [_QUESTION, _FOLLOW_UP, _ANSWER, _SECOND_ANSWER, _LAST_QUESTION]},
}
# These conversations are rendered in the default encoding only.
_RARE_CONVERSATIONS: dict[str, Body] = {
    "late-system": {"messages": [_SYSTEM, _QUESTION, _ANSWER, _LATE_SYSTEM, _FOLLOW_UP]},
    "two-system": {"messages": [_SYSTEM, _LATE_SYSTEM, _QUESTION]},
    "empty-system": {"messages": [_SYSTEM | {"content": ""}, _QUESTION]},
    "system-only": {"messages": [_SYSTEM]},
    "developer": {"messages": [_SYSTEM | {"role": "developer"}, _QUESTION]},
    "assistant-first": {"messages": [_ANSWER, _FOLLOW_UP]},
    "assistant-last": {"messages": [_QUESTION, _ANSWER]},
    "empty-messages": {"messages": [_QUESTION, _ANSWER | {"content": ""}, _FOLLOW_UP | {"content": ""}]},
    "question-after-result": {"messages": [_QUESTION, *_ORDER_STEP, _FOLLOW_UP], "tools": _TOOLS[1:2]},
    "no-generation-prompt": {"messages": [_SYSTEM, _QUESTION], "add_generation_prompt": False},
    "image": {"messages": [_QUESTION | {"content": [{"type": "image"}, *to_text_block(_QUESTION)["content"]]}]},
}


def _pad_texts(message: Message) -> Message:
    return message | {key: f"\n {message[key]} \n" for key in ("content", "reasoning_content") if key in message}


def _add_special_characters(message: Message) -> Message:
    keys = [key for key in ("content", "reasoning_content") if message.get(key)]
    return message | {key: f'{message[key]}\n\n"It\'s" 1 < 2 & 好' for key in keys}


def _use_content_blocks(message: Message) -> Message:
    message = to_text_block(transforms.to_content_blocks(_pad_texts(message)))
    return message | {"content": [*message["content"], {"type": "text", "text": "P.S."}]}


def _use_empty_fields(message: Message) -> Message:
    return {"tool_calls": []} | message | {"reasoning_content": ""} if message["role"] == "assistant" else message


def _append_text(role: str, text: str, message: Message) -> Message:
    return message | {"content": f"{message['content']} {text}"} if message["role"] == role else message


def _list_encodings(reference: TemplateProfile) -> dict[str, Callable[[Body], Body]]:
    prompts = reference.plain.prompt + reference.thinking_off.prompt + reference.renderings["tool-loop"].prompt
    opener, closer = find_thinking_tags(prompts) or ("", None)
    opener, closer = (opener, closer) if closer else ("<think>", "</think>")
    to_inline = partial(transforms.move_reasoning_inline, opener=opener, closer=closer)
    encoders: dict[str, Callable[[Message], Message]] = {
        "no reasoning": remove_reasoning,
        "inline reasoning": to_inline,
        "reasoning in every field": transforms.add_reasoning_aliases,
        "padded text": _pad_texts,
        "padded inline reasoning": lambda message: to_inline(_pad_texts(message)),
        "special characters": _add_special_characters,
        "null content": lambda message: message | {"content": message["content"] or None},
        "empty fields": _use_empty_fields,
        "one content block": to_text_block,
        "content blocks": _use_content_blocks,
    }
    encodings = {name: partial(map_messages, transform=transform) for name, transform in encoders.items()}
    return {**encodings, "string arguments": transforms.serialize_tool_arguments}


def _generate_conversations(reference: TemplateProfile, sandbox: Sandbox) -> Iterator[Probe]:
    conversations = CONVERSATIONS | _RARE_CONVERSATIONS
    probes = {name: Probe(name, body, extract_texts(body)) for name, body in conversations.items()}
    yield from probes.values()
    for encoding, encode in _list_encodings(reference).items():
        for name, body in CONVERSATIONS.items():
            if (encoded_body := encode(body)) != body:
                yield Probe(f"{name} with {encoding}", encoded_body, probes[name].texts)
    body = {"messages": [_SYSTEM, _QUESTION, remove_reasoning(_ANSWER), _FOLLOW_UP]}
    texts = extract_texts({"messages": [_SYSTEM, _QUESTION, _FOLLOW_UP]})
    keywords = [text for text in sandbox.search_strings if _MESSAGE_KEYWORD.fullmatch(text) and not OPENER.match(text)]
    for keyword in keywords[:MAX_SEARCH_STRINGS]:
        for role in ("system", "user", "assistant"):
            keyword_body = map_messages(body, partial(_append_text, role, keyword))
            yield Probe(f"{keyword} in the {role} message", keyword_body, texts)
    if "<tool_response>" in keywords:
        # Qwen's templates read a user message in these tags as a tool result.
        wrapped_message = _build_message("user", "<tool_response>\nHeavy rain\n</tool_response>")
        texts = extract_texts({"messages": [_QUESTION, _ANSWER, wrapped_message | {"role": "tool"}]})
        yield Probe("tool result as a user message", {"messages": [_QUESTION, _ANSWER, wrapped_message]}, texts)


def _list_values(name: str, sandbox: Sandbox) -> list[Any]:
    """Return sample values for the variable `name`: a string if the template prints it, else booleans."""
    if name in _STRUCTURED_VALUES:
        return _STRUCTURED_VALUES[name]
    prompt = sandbox.render(merge_arguments(CONVERSATIONS["tools"], {name: _SAMPLE_TEXT})).prompt
    return [_SAMPLE_TEXT] if _SAMPLE_TEXT in prompt else [True, False]


def _generate_settings(reference: TemplateProfile, sandbox: Sandbox, template_variables: list[str]) -> Iterator[Body]:
    switch = reference.switch
    yield from map(switch.build_effort_arguments, switch.effort_levels)
    # An assigned variable that only the reference has may be a local that the edit renamed.
    excluded_names = _REQUEST_VARIABLES | (set(sandbox.assigned_variables) - set(template_variables))
    excluded_names |= {switch.effort_variable or "", *switch.build_arguments(on=True)} - set(_STRUCTURED_VALUES)
    for name in [name for name in sandbox.variables if name not in excluded_names][:MAX_VARIABLES]:
        yield from ({name: value} for value in _list_values(name, sandbox))


def generate_probes(reference: TemplateProfile, sandbox: Sandbox, template_variables: list[str]) -> Iterator[Probe]:
    """Yield the probes, simplest first. `sandbox` renders the reference."""
    modes = {mode: reference.switch.build_arguments(on=mode == "on") for mode in ("on", "off")}
    if not reference.switch.toggles and "enable_thinking" not in template_variables:
        del modes["off"]
    for probe in _generate_conversations(reference, sandbox):
        for mode, arguments in modes.items():
            yield Probe(f"{probe.name}, thinking {mode}", merge_arguments(probe.body, arguments), probe.texts)
    for arguments in _generate_settings(reference, sandbox, template_variables):
        setting = ", ".join(f"{name} = {value!r}" for name, value in arguments.items())
        for name in ("plain", "tools", "tool-loop", "after-tools"):
            body = CONVERSATIONS[name]
            yield Probe(f"{name}, {setting}", merge_arguments(body, modes["on"] | arguments), extract_texts(body))
