"""Interpret the test of a promptfoo result: its variables as a question, and its assertions as the expected answer."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.column_names import match_columns
from thinkworth.runner.importing.results.documents import format_value
from thinkworth.runner.questions.question import DEFAULT_CATEGORY, AnswerType, Question

MAX_EXPANSION_FACTOR = 5

_MODEL_GRADED_PATTERN = re.compile(
    r"(?:not-)?(?:[a-z]+-rubric|model-graded-.+|factuality|g-eval|(?:answer|conversation)-relevance|context-.+|"
    r"similar(?::.+)?|classifier|moderation|select-best|pi|trajectory:goal-success)"
)
_COST_TYPES = ("cost", "latency")
_REFERENCE_TYPES = ("equals", "factuality", "model-graded-factuality", "similar")
_VARIABLE_PATTERN = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_TEXT_CHECKS: dict[str, Callable[[str, list[str]], bool]] = {
    "equals": lambda text, values: [text] == values,
    "contains": lambda text, values: all(value in text for value in values),
    "contains-all": lambda text, values: all(value in text for value in values),
    "contains-any": lambda text, values: any(value in text for value in values),
}


class Assertion(NamedTuple):
    type: str
    values: list[str]
    provider: Any = None  # the grader that the assertion names
    is_recheckable: bool = (
        False  # True if the assertion checks the unchanged reply against literal `values`, and the test must pass it
    )


def is_model_graded(assertion: Assertion) -> bool:
    return bool(_MODEL_GRADED_PATTERN.fullmatch(assertion.type))


def list_assertions(items: list[Any], variables: Mapping[str, str], *, is_nested: bool = False) -> list[Assertion]:
    """Flatten the assertions that check the reply's content, and substitute `variables` in their values."""
    expanded_length = sum(len(variables.get(name, "")) for name in _VARIABLE_PATTERN.findall(format_value(items)))
    if expanded_length > MAX_EXPANSION_FACTOR * sum(map(len, variables.values())) + 1000:
        variables = {}  # repeated references to a long variable would exhaust memory
    assertions = []
    for item in items:
        if not isinstance(item, dict) or (name := format_value(item.get("type"))) in _COST_TYPES:
            continue
        if isinstance(children := item.get("assert"), list):
            assertions += list_assertions(children, variables, is_nested=True)
            continue
        value = item.get("value")
        parts = [] if value is None else value if isinstance(value, list) else [value]
        values = [_substitute_variables(format_value(part), variables) for part in parts]
        is_literal = not any("{{" in text or text.startswith(("file://", "package:")) for text in values)
        has_own_syntax = isinstance(value, dict) or name.endswith(("-any", "-all")) != isinstance(value, list)
        is_recheckable = is_literal and not (is_nested or has_own_syntax) and item.keys() <= {"type", "value", "metric"}
        assertions.append(Assertion(name, values, item.get("provider"), is_recheckable))
    return assertions


def _substitute_variables(text: str, variables: Mapping[str, str]) -> str:
    return _VARIABLE_PATTERN.sub(lambda match: variables.get(match[1], match[0]), text)


def regrade_without_thinking(assertions: list[Assertion], shortest_answer: str, longest_answer: str) -> bool | None:
    """Apply text `assertions` to the bounds of a reply's answer. Return None unless both bounds get the same grade."""
    grades = set()
    for assertion in assertions:
        normalize_case = str.lower if assertion.type.startswith("icontains") else str
        if not (assertion.is_recheckable and (check := _TEXT_CHECKS.get(assertion.type.removeprefix("i")))):
            return None
        values = list(map(normalize_case, assertion.values))
        results = {check(normalize_case(answer), values) for answer in (shortest_answer, longest_answer)}
        grades.add(results.pop() if len(results) == 1 else None)
    return False if False in grades else True if grades == {True} else None


def build_question(
    variables: Mapping[str, str], assertions: list[Assertion], metadata: Mapping[str, Any], description: str | None
) -> Question:
    """Build a question from a test's variables, since the rendered prompt differs between configurations."""
    fields = _match_variables(tuple(variables))
    values = {field: variables[name] for name, field in fields.items() if field}
    inputs = [f"{name}: {text}" for name, text in variables.items() if not fields[name]]
    if len(inputs) == 1 and "question" not in values:
        inputs = [text for name, text in variables.items() if not fields[name]]
    text = "\n".join(filter(None, [*inputs, values.get("question")])).strip()
    labels = {
        key: format_value(value) for key in ("category", "group") if (value := metadata.get(key, values.get(key)))
    }
    answers, answer_type = _describe_expectation(assertions)
    return Question(
        id="",
        category=labels.get("category", DEFAULT_CATEGORY),
        group=labels.get("group"),
        context=values.get("context", ""),
        question=text or description or "A test without variables",
        answers=answers,
        type=answer_type,
    )


@lru_cache(maxsize=64)
def _match_variables(names: tuple[str, ...]) -> dict[str, str | None]:
    limits.COLUMNS.check_value(len(names))
    fields = ("question", "context", "category", "answer")
    mapping = match_columns(names, fields).mapping
    # An unmatched variable is part of the question, as is every variable that shares its field with another.
    return {
        name: field if field in fields and list(mapping.values()).count(field) == 1 else None
        for name, field in mapping.items()
    }


def _describe_expectation(assertions: list[Assertion]) -> tuple[tuple[str, ...], AnswerType]:
    if not assertions:
        return (), "preference"
    first_type, first_values, *_ = assertions[0]
    if len(assertions) == len(first_values) == 1 and first_type in _REFERENCE_TYPES and first_values[0].strip():
        return (first_values[0],), "reference"
    lines = (
        "; ".join(values) if name == "llm-rubric" and any(map(str.strip, values)) else f"{name}: {'; '.join(values)}"
        for name, values, *_ in assertions
    )
    return ("\n".join(lines),), "rubric"
