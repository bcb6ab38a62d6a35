import pytest
from support.scoring_cases import get_outcome

from thinkworth.runner.scoring.models import Reply

CALL = '{"name": "weather", "arguments": {"city": "Hanoi", "days": 2}}'
ARGUMENTS = '{"days": 2, "city": "Hanoi"}'
PROPERTIES = {"city": {}, "days": {}, "unit": {"default": "C"}, "language": {}}
TOOLS = ({"type": "function", "function": {"name": "weather", "parameters": {"properties": PROPERTIES}}},)


@pytest.mark.parametrize(
    "reply",
    [
        Reply("", tool_calls=({"name": "weather", "arguments": ARGUMENTS},)),
        f"<tool_call>\n{CALL}\n</tool_call>",
        f'<|python_tag|>{{"name": "weather", "parameters": {ARGUMENTS}}}',
        f"[TOOL_CALLS][{CALL}]",
        f"[TOOL_CALLS]weather[ARGS]{ARGUMENTS}",
        f"<function=weather>{ARGUMENTS}</function>",
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>weather<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜>",
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜>",
        f"<|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|>",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.weather"
        f" <|constrain|>json<|message|>{ARGUMENTS}<|call|>",
        "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant to=functions.weather<|channel|>commentary"
        f" json<|message|>{ARGUMENTS}<|call|>",
        "<tool_call>\n<function=weather>\n<parameter=city>\nHanoi\n</parameter>\n<parameter=days>\n2\n</parameter>\n</function>",
        "<tool_call>weather\n<arg_key>city</arg_key>\n<arg_value>Hanoi</arg_value><arg_key>days</arg_key><arg_value>2</arg_value>",
        '<|tool_call>call:weather{city:<|"|>Hanoi<|"|>,days:2}<tool_call|>',
        '[weather(city="Hanoi", days=2)]',
        '{"name": "weather", "arguments": {"city": "Hanoi", "days": 2, "unit": "C"}}',
    ],
)
def test_tool_call_is_parsed_in_every_notation(reply):
    assert get_outcome("Weather?", CALL, reply, tools=TOOLS) == "correct"
    assert get_outcome("Weather?", CALL.replace("2", "3"), reply, tools=TOOLS) == "wrong"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        (CALL.replace("weather", "climate"), "wrong"),
        (CALL.replace("2", '"2"'), "wrong"),
        (CALL.replace("2", '2, "unit": "F"'), "wrong"),
        (CALL.replace("2", '2, "invented": 1'), "wrong"),
        (CALL.replace("2", '2, "language": "en"'), "review"),
        (CALL.replace("Hanoi", "hanoi"), "review"),
        (CALL + CALL.replace("Hanoi", "Hue"), "review"),
        (f"<think>{CALL}</think>It is sunny.", "wrong"),
        (Reply("", tool_calls=({"name": "weather", "arguments": '{"city": '},)), "wrong"),
    ],
)
def test_mismatched_tool_call_has_expected_outcome(reply, outcome):
    assert get_outcome("Weather?", CALL, reply, tools=TOOLS) == outcome
