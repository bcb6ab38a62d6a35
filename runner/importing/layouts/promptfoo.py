"""Convert promptfoo tests: variables to cells, and assertions to expected answers."""

import re
from collections.abc import Iterable
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.table import RowError, Table, quote_text
from thinkworth.runner.importing.values import InvalidCell, Record, is_blank, to_text
from thinkworth.runner.questions.question import AnswerType

_CODE_TYPES = r"javascript|fn|eval|python|ruby|webhook|file|package|transform"
_JUDGE_TYPES = (
    r"llm-rubric|grade|similar|factuality|model-graded-[a-z-]+|g-eval|answer-relevance|context-[a-z]+|classifier|"
    r"moderation|select-best|search-rubric|conversation-relevance|pi"
)
_TEXT_TYPES = r"equals|i?contains(?:-any|-all)?|regex|starts-with"
_OTHER_TYPES = (
    r"(?:is|contains)-(?:json|sql|xml|html|refusal|valid-[a-z-]+)|levenshtein|rouge-n|bleu|gleu|meteor|"
    r"perplexity(?:-score)?|cost|latency|finish-reason|word-count"
)
# Any other prefix before a colon is part of the expected text, as in "Note: closed".
_ASSERTION_PATTERN = re.compile(
    rf"((?:not-)?(?:{_CODE_TYPES}|{_JUDGE_TYPES}|{_TEXT_TYPES}|{_OTHER_TYPES}))(?:\([\d.]+\))?(?::(.*)|(?<=\))|(?<=-json)|(?<=-sql)|"
    r"(?<=-xml)|(?<=-html)|(?<=-refusal)|(?<=-call)|(?<=-faithfulness))",
    re.DOTALL,
)
_VARIABLE_PATTERN = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_FILE_REFERENCE_CELL = InvalidCell("references a file, which an import never opens. Inline its text.")
_ASSERTION_HINT = "Use equals, contains, regex, llm-rubric or factuality, or remove the test."
_ANSWER_TYPES: dict[str, AnswerType] = {
    **dict.fromkeys(("llm-rubric", "grade", "model-graded-closedqa"), "rubric"),
    **dict.fromkeys(("factuality", "model-graded-factuality"), "reference"),
    "context-faithfulness": "faithfulness",
}
# The rubric's sentence for each assertion, keyed by its answer type or by its name without the "i" prefix.
_CRITERIA = {
    "rubric": "{}",
    "reference": "The reply is factually consistent with this reference answer: {}",
    "faithfulness": "The context supports every claim in the reply.",
    "equals": "The reply is exactly: {}",
    "starts-with": "The reply starts with: {}",
    "contains": "The reply contains: {}",
    "contains-any": "The reply contains at least one of: {}",
    "contains-all": "The reply contains each of: {}",
}


def extract_tests(configuration: dict[str, Any], table: Table) -> list[Any]:
    """Return the tests of `configuration`, with its defaults applied and its prompt, if single and plain, rendered."""
    tests, defaults = configuration["tests"], configuration.get("defaultTest") or {}
    if not isinstance(tests, list) or not isinstance(defaults, dict) or any(isinstance(test, str) for test in tests):
        raise UserError("The promptfoo configuration's tests are in another file. Import that file instead.")
    prompts = _to_list(configuration.get("prompts"))
    prompt = prompts[0] if len(prompts) == 1 and _is_plain_prompt(prompts[0]) else None
    if prompts and not prompt:
        table.notes.append("The prompts were ignored: only a single inline prompt with plain {{names}} is supported.")
    limits.CELLS.check_value(len(tests) * (len(_get_dict(defaults, "vars")) + len(_to_list(defaults.get("assert")))))
    limits.TOTAL_TEXT.check_value(len(tests) * len(prompt or ""))
    return [_apply_defaults(test, defaults, prompt) if isinstance(test, Record) else test for test in tests]


def _is_plain_prompt(prompt: Any) -> bool:
    if not isinstance(prompt, str) or not _VARIABLE_PATTERN.search(prompt):
        return False
    return not re.search(r"\{[{%#]|^\s*\[", _VARIABLE_PATTERN.sub("", prompt))


def _apply_defaults(test: Record, defaults: dict[str, Any], prompt: str | None) -> Record:
    if "vars" not in test and "assert" not in test:
        return test
    variables = _get_dict(defaults, "vars") | _get_dict(test, "vars")
    test["assert"] = _to_list(defaults.get("assert")) + _to_list(test.get("assert"))
    test["options"] = _get_dict(defaults, "options") | _get_dict(test, "options")
    test["vars"] = variables
    if prompt:
        test["prompt"] = _substitute_variables(prompt, variables)
    return test


def _substitute_variables(pattern: str, variables: dict[str, Any]) -> str:
    if re.search(r"\{\{|\{%", _VARIABLE_PATTERN.sub("", pattern)):
        return InvalidCell("uses template syntax other than plain {{names}}. Inline its value.")
    names = _VARIABLE_PATTERN.findall(pattern)
    for name in names:
        if not isinstance(variables.get(name), str) or _is_file_reference(variables[name]):
            return InvalidCell(f"uses the variable {quote_text(name)}, which is not a string. Define it in the test.")
    limits.FILE_SIZE.check_value(sum(len(variables[name]) for name in names))
    return _VARIABLE_PATTERN.sub(lambda match: variables[match[1]], pattern)


def build_cells(test: dict[str, Any]) -> dict[str, Any]:
    variables = _get_dict(test, "vars")
    assertions = _to_list(test.get("assert"))
    if "transform" in _get_dict(test, "options"):
        assertions = [{"type": "transform"}]
    assertions = [
        item | {"value": _substitute_variables(item["value"], variables)}
        if isinstance(item, dict) and isinstance(item.get("value"), str)
        else item
        for item in assertions
    ]
    if "prompt" in test:
        cells = {"question": test["prompt"]}
        if any(isinstance(item, dict) and item.get("type") == "context-faithfulness" for item in assertions):
            cells = _split_context(test["prompt"], variables.get("context"))
    else:
        cells = variables | {name: _FILE_REFERENCE_CELL for name in variables if _is_file_reference(variables[name])}
    return cells | {"metadata": _get_dict(test, "metadata")} | ({"assert": assertions} if assertions else {})


def _split_context(prompt: str, context: Any) -> dict[str, Any]:
    """Split a rendered `prompt` after the variable `context`, or before it if the prompt ends with it."""
    if isinstance(prompt, InvalidCell) or not isinstance(context, str) or is_blank(context) or context not in prompt:
        return {"question": prompt}
    prefix, _, suffix = prompt.partition(context)
    if is_blank(suffix):
        return {"context": context, "question": prefix}
    return {"context": prefix + context, "question": suffix}


def _is_file_reference(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("file://", "package:"))


def _get_dict(parent: dict[str, Any], key: str) -> dict[str, Any]:
    return value if isinstance(value := parent.get(key), dict) else {}


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if is_blank(value) else [value]


def convert_assertions(cells: Iterable[Any]) -> tuple[list[str], AnswerType | None]:
    """Convert the assertions in `cells` to equivalent accepted answers and a type. All assertions are required."""
    assertions = [_parse_assertion(item) for cell in cells for item in _to_list(cell)]
    if not assertions:
        return [], None
    if len(assertions) > 1 and any(name in _ANSWER_TYPES for name, _ in assertions):
        return [_build_rubric(assertions)], "rubric"
    if len(assertions) == 1:
        name, values = assertions[0]
        if name in _ANSWER_TYPES:
            return values, _ANSWER_TYPES[name]
        if name == "equals":
            return values, None
        if name == "regex":
            return values, "regex"
        if name.removeprefix("i") in ("contains", "contains-any"):
            return values, "contains"
    return ["^" + "".join(_build_lookahead(name, values) for name, values in assertions)], "regex"


def _build_rubric(assertions: list[tuple[str, list[str]]]) -> str:
    if any(name == "regex" for name, _ in assertions):
        raise RowError("a regex assertion cannot be combined with one that a model grades. Split the test in two.")
    criteria = (
        _CRITERIA[_ANSWER_TYPES.get(name) or name.removeprefix("i")].format(", ".join(values))
        for name, values in assertions
    )
    return "\n- ".join(["All of these must hold:", *criteria])


def _parse_assertion(item: Any) -> tuple[str, list[str]]:
    if isinstance(item, dict):
        name = "transform" if "transform" in item else to_text(item.get("type"), "assertion's type")
        value = item.get("value")
        if _is_file_reference(value) and _is_supported(name):
            name = "file"
    elif match := _ASSERTION_PATTERN.fullmatch(text := to_text(item, "assertion")):
        name, value = match[1], match[2]
    else:
        name, value = "equals", text
    if not _is_supported(name):
        raise RowError(f"the promptfoo assertion {quote_text(name)} {_describe_rejection(name)}. {_ASSERTION_HINT}")
    if _ANSWER_TYPES.get(name) == "faithfulness":
        return name, []
    parts: list[Any] = [value]
    if name.endswith(("-any", "-all")):  # promptfoo defines these values as comma-separated lists
        parts = value if isinstance(value, list) else to_text(value, "assertion").split(",")
    if not (values := [text for part in parts if (text := to_text(part, "assertion"))]):
        raise RowError(f"the promptfoo assertion {quote_text(name)} has no value. Set it to the expected text.")
    return name, values


def _is_supported(name: str) -> bool:
    return name in _ANSWER_TYPES or bool(re.fullmatch(_TEXT_TYPES, name))


def _describe_rejection(name: str) -> str:
    if re.fullmatch(_CODE_TYPES, name.removeprefix("not-")):
        return "runs code or reads another file, which an import never does"
    if re.fullmatch(_JUDGE_TYPES, name.removeprefix("not-")):
        return "is graded by a model in a way that is not supported"
    return "has no expected answer"


def _build_lookahead(name: str, values: list[str]) -> str:
    patterns = values if name == "regex" else [re.escape(value) for value in values]
    if name == "equals":
        return rf"(?={patterns[0]}\Z)"
    if name == "starts-with":
        return f"(?={patterns[0]})"
    group_prefix = "(?i:" if name.startswith("i") else "(?:"
    required_patterns = patterns if name.endswith("-all") else ["|".join(patterns)]
    return "".join(rf"(?=[\s\S]*?{group_prefix}{pattern}))" for pattern in required_patterns)
