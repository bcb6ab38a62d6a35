"""The probe conversations that templates are tested with."""

from typing import Any

# A chat request: `messages`, and optionally `tools` and `chat_template_kwargs`.
Body = dict[str, Any]
Message = dict[str, Any]

INSTRUCTIONS = "You help the staff of a bakery."
QUESTION = "How many rolls are on 17 trays of 6?"
ANSWER = "There are 102 rolls."
FOLLOW_UP = "And if 12 are sold?"
CITY = "Hanoi"

_EARLIER_TURNS: list[Message] = [
    {"role": "user", "content": QUESTION},
    {
        "role": "assistant",
        "reasoning_content": "Each tray holds 6 rolls and there are 17 trays. Ten trays hold 60 and the other seven "
        "hold 42, so together they hold 102. To check, 102 divided by 6 is 17.",
        "content": ANSWER,
    },
    {"role": "user", "content": FOLLOW_UP},
    {
        "role": "assistant",
        "reasoning_content": "We had 102 and 12 are gone, which is two whole trays. Fifteen trays of 6 remain, and "
        "that makes 90. Subtracting gives the same.",
        "content": "Then 90 are left.",
    },
]

_WEATHER_TOOL = {
    "type": "function",
    "function": {
        "name": "get_weather",
        "description": "Look up the weather in a city.",
        "parameters": {
            "type": "object",
            "properties": {"city": {"type": "string", "description": "The name of the city."}},
            "required": ["city"],
        },
    },
}


def _build_step(call_id: str, city: str, reasoning: str, result: str) -> list[Message]:
    call = {"type": "function", "function": {"name": "get_weather", "arguments": {"city": city}}, "id": call_id}
    return [
        {"role": "assistant", "reasoning_content": reasoning, "content": "", "tool_calls": [call]},
        {"role": "tool", "name": "get_weather", "tool_call_id": call_id, "content": result},
    ]


PROBES: dict[str, Body] = {
    "plain": {"messages": _EARLIER_TURNS[:1]},
    "system": {"messages": [{"role": "system", "content": INSTRUCTIONS}, _EARLIER_TURNS[0]]},
    "multi-turn": {"messages": [*_EARLIER_TURNS, {"role": "user", "content": "How many bags of 5 does that fill?"}]},
    "tool-loop": {
        "messages": [
            *_EARLIER_TURNS,
            {"role": "user", "content": "Which of our two shops has the drier day?"},
            # Mistral's templates require ids of nine characters.
            *_build_step("call00001", CITY, "I need the weather at both shops, the northern one first.", "Heavy rain"),
            *_build_step("call00002", "Hue", "It is wet in the north. Now for the other shop.", "Clear skies"),
        ],
        "tools": [_WEATHER_TOOL],
    },
}


def get_message_kind(message: Message) -> str:
    return "tool result" if message["role"] == "tool" else f"{message['role']} message"
