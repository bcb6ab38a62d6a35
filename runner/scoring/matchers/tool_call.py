"""Matcher for tool calls, by function name and arguments."""

from typing import Any

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.matchers.json_value import find_difference, format_json
from thinkworth.runner.scoring.models import FinalAnswer, Score, select_best
from thinkworth.runner.scoring.parsing.json_parser import NOT_JSON, parse_json
from thinkworth.runner.scoring.parsing.tool_call_parser import ToolCall, find_calls, parse_call

_PYTHON_LITERALS = {"True": "true", "False": "false", "None": "null"}


def parse_expected_calls(expected: str) -> list[ToolCall]:
    """Parse `expected` as one call or an array of required calls. Return [] if it is neither."""
    value = parse_json(expected)
    calls = [parse_call(item) for item in (value if isinstance(value, list) else [value])]
    valid_calls = [call for call in calls if call and isinstance(call.arguments, dict)]
    return valid_calls if len(valid_calls) == len(calls) else []


def score_tool_call(question: Question, answer: FinalAnswer) -> Score:
    accepted_answers = [parse_expected_calls(expected) for expected in question.answers]
    tools = {tool.get("name"): tool for tool in (entry.get("function", entry) for entry in question.tools)}
    names = {*tools, *(call.name for expected in accepted_answers for call in expected)}
    calls = list(filter(None, map(parse_call, answer.tool_calls))) or find_calls(answer.text, names)
    if not calls:
        return Score("wrong", answer.text, "It calls no tool.")
    calls = [call for index, call in enumerate(calls) if call not in calls[:index]]
    extracted = "; ".join(
        f"{call.name}({'?' if call.arguments is NOT_JSON else format_json(call.arguments)})" for call in calls
    )
    score = select_best(_score_calls(expected, calls, tools) for expected in accepted_answers)
    return Score(score.outcome, extracted, score.reason)


def _score_calls(expected: list[ToolCall], calls: list[ToolCall], tools: dict[str, Any]) -> Score:
    scores = []
    for expected_call in expected:
        candidates = [call for call in calls if call.name == expected_call.name] or calls
        tool = tools.get(expected_call.name, {})
        scores.append(select_best(_compare_calls(call, expected_call, tool) for call in candidates))
    worst_score = min(scores, key=lambda score: ("wrong", "review", "correct").index(score.outcome))
    if worst_score.outcome == "correct" and len(calls) > len(expected):
        return Score("review", None, "It makes the expected call, and others too.")
    return worst_score


def _compare_calls(call: ToolCall, expected_call: ToolCall, tool: dict[str, Any]) -> Score:
    if call.name != expected_call.name:
        return Score("wrong", None, f"It calls {call.name}, not {expected_call.name}.")
    if not isinstance(call.arguments, dict):
        return Score("wrong", None, "Its arguments are not a JSON object.")
    properties = tool.get("parameters", {}).get("properties", {})
    schemas = {name: schema for name, schema in properties.items() if isinstance(schema, dict)}
    defaults = {name: schema["default"] for name, schema in schemas.items() if "default" in schema}
    expected = defaults | expected_call.arguments
    actual = defaults | {
        name: _coerce_argument(value, expected.get(name)) if call.is_untyped else value
        for name, value in call.arguments.items()
        if value is not None or name in expected_call.arguments
    }
    difference = find_difference(actual, expected)
    if difference is None:
        return Score("correct", None, "It makes the expected call.")
    # Whether optional arguments and letter case matter depends on the tool, so such differences yield `review`.
    actual = {name: value for name, value in actual.items() if name in expected or name not in properties}
    is_near_match = find_difference(_normalize_arguments(actual), _normalize_arguments(expected)) is None
    return Score("review" if is_near_match else "wrong", None, f"Its arguments are not as expected: {difference}.")


def _coerce_argument(text: str, expected: Any) -> Any:
    value = text if isinstance(expected, str) else parse_json(_PYTHON_LITERALS.get(text, text))
    return text if value is NOT_JSON else value


def _normalize_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    return {name: value.strip().casefold() if isinstance(value, str) else value for name, value in arguments.items()}
