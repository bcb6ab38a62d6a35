"""Read promptfoo's results, as JSON or JSON Lines. Each provider and prompt is a configuration.

The fields are those of promptfoo 0.126.
"""

import re
import textwrap
from typing import Annotated, Any

from pydantic import BaseModel, Field
from pydantic.alias_generators import to_camel

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.results.documents import (
    Text,
    TokenCount,
    describe_thinking,
    format_error,
    format_value,
    is_json_with_key,
    parse_json,
    validate_record,
)
from thinkworth.runner.importing.results.promptfoo_tests import (
    Assertion,
    build_question,
    is_model_graded,
    list_assertions,
    regrade_without_thinking,
)
from thinkworth.runner.importing.results.records import (
    MAX_MEASUREMENT,
    Grade,
    ImportedReply,
    ReplySource,
    Usage,
    normalize_finish_reason,
)
from thinkworth.runner.scoring.models import Reply

_THINKING_PREFIX = "Thinking: "  # unless showThinking is false, promptfoo prepends this, the thinking and a blank line
_THINKING_NOTE = (
    "promptfoo graded some replies together with their thinking. Those whose grade could depend on it go to review. "
    "To avoid this, set showThinking: false in each provider's config."
)
_ASSERTION_FAILURE, _ERROR_FAILURE = 1, 2  # values of `failureReason`
_LINE_PATTERN = re.compile(rb"[^\r\n]+")

Milliseconds = Annotated[float, Field(ge=0, le=MAX_MEASUREMENT)]


class _Record(BaseModel, alias_generator=to_camel):
    pass


class _CompletionDetails(_Record):
    reasoning: TokenCount | None = None


class _TokenUsage(_Record):
    prompt: TokenCount | None = None
    completion: TokenCount | None = None
    completion_details: _CompletionDetails | None = None


class _Response(_Record):
    output: Any = None
    error: Text | None = None
    cached: bool = False
    latency_ms: Milliseconds | None = None  # for a cached response, that of the original request
    finish_reason: Text | None = None
    token_usage: _TokenUsage | None = None


class _Provider(_Record):
    id: Text = ""
    label: Text | None = None


class _Prompt(_Record):
    label: Text = ""


class _GradingResult(_Record):
    reason: Any = None
    assertion: dict[str, Any] | None = None
    metadata: dict[str, Any] | None = None
    tokens_used: dict[str, Any] | None = None
    component_results: list[_GradingResult] | None = None


class _TestCase(_Record):
    description: Text | None = None
    vars: dict[Text, Any] = {}
    assertions: list[Any] = Field(default=[], alias="assert")
    metadata: dict[str, Any] | None = None
    options: dict[str, Any] | None = None


class _Result(_Record):
    prompt_idx: int = Field(ge=0)  # index of the provider and prompt
    provider: _Provider = _Provider()
    prompt: _Prompt = _Prompt()
    test_case: _TestCase = _TestCase()
    vars: dict[Text, Any] = {}
    success: bool
    failure_reason: int | None = None
    error: Text | None = None  # also set if an assertion failed
    response: _Response | None = None
    grading_result: _GradingResult | None = None
    latency_ms: Milliseconds | None = None


def read_promptfoo_results(data: bytes, filename: str) -> list[ReplySource] | None:
    """Return a source for each provider and prompt, or None if `data` is not promptfoo's output."""
    if not is_json_with_key(data, "promptIdx") or not (parse_result := _parse_results(data)):
        return None
    items, provider_configs = parse_result
    limits.ROWS.check_value(len(items))
    sources: dict[int, ReplySource] = {}
    entries = []
    for number, item in enumerate(items, 1):
        result = validate_record(_Result, item, f"Result {number}")
        if (index := result.prompt_idx) not in sources:
            sources[index] = ReplySource(filename, _describe_settings(result, provider_configs))
        entries.append((test_index if type(test_index := item.get("testIdx")) is int else 0, result))
    for _, result in sorted(entries, key=lambda entry: entry[0]):  # the file is in order of completion
        sources[result.prompt_idx].replies.append(_read_reply(result, sources[result.prompt_idx]))
    return [sources[index] for index in sorted(sources)]


def _parse_results(data: bytes) -> tuple[list[Any], list[Any]] | None:
    """Return the results and, by `promptIdx`, the providers as configured. JSON Lines output has no providers."""
    try:
        document = parse_json(data)
    except ValueError:
        return _parse_lines(data)
    if isinstance(document, list) or _is_result(document):
        items = document if isinstance(document, list) else [document]
        return (items, []) if items and _is_result(items[0]) else None
    match document:
        case {"results": {"results": list(items)} as summary} if items and _is_result(items[0]):
            match summary, document.get("config"):
                case {"prompts": list(prompts)}, {"providers": [_, *_] as providers}:
                    prompt_count, remainder = divmod(len(prompts), len(providers))
                    return items, [] if remainder else [entry for entry in providers for _ in range(prompt_count)]
            return items, []
        case {"results": list(items)} if items and _is_result(items[0]):
            return items, []
    return None


def _parse_lines(data: bytes) -> tuple[list[Any], list[Any]] | None:
    items: list[Any] = []
    for line in filter(bytes.strip, (match[0] for match in _LINE_PATTERN.finditer(data))):
        try:
            items.append(parse_json(line))
        except ValueError:
            if items:
                raise UserError(f"Result {len(items) + 1} is not valid JSON. Export the results again.") from None
        if not (items and _is_result(items[0])):
            return None
        limits.ROWS.check_value(len(items))
    return items, []


def _is_result(item: Any) -> bool:
    return isinstance(item, dict) and "promptIdx" in item and "success" in item


def _describe_settings(result: _Result, provider_configs: list[Any]) -> dict[str, str]:
    provider, thinking = result.provider, ""
    match provider_configs[result.prompt_idx : result.prompt_idx + 1]:
        case [{"id": provider.id, "config": dict(config)}]:
            thinking = describe_thinking(config)
    return {
        "model": provider.label or provider.id,
        "thinking": thinking,
        "prompt": textwrap.shorten(result.prompt.label[:200], 60, placeholder="…"),
        "column": f"column {result.prompt_idx + 1}",
    }


def _read_reply(result: _Result, source: ReplySource) -> ImportedReply:
    test, response = result.test_case, result.response or _Response()
    variables = {name: format_value(value) for name, value in (result.vars or test.vars).items()}
    components = _list_components(result.grading_result)
    assertions = list_assertions(test.assertions, variables)
    question = build_question(variables, assertions, test.metadata or {}, test.description)
    has_error = result.error and not result.grading_result and result.failure_reason != _ASSERTION_FAILURE
    if result.failure_reason == _ERROR_FAILURE or response.error or has_error:
        message = response.error or result.error or "the request failed"
        return ImportedReply(question, Reply(""), error=format_error("promptfoo", message))
    assertions = assertions or list_assertions([component.assertion for component in components], variables)
    grade = _read_grade(result, assertions, components)
    content, reasoning = "" if response.output is None else format_value(response.output), ""
    if content.startswith(_THINKING_PREFIX) and "\n\n" in content:
        # The thinking may have blank lines too, so the answer is at least the last part and at most all but the first.
        thinking, longest_answer = content.removeprefix(_THINKING_PREFIX).split("\n\n", 1)
        shortest_answer = longest_answer.rpartition("\n\n")[2]
        content, reasoning = longest_answer, thinking
        if grade and not grade.judge:
            grade = Grade(regrade_without_thinking(assertions, shortest_answer, longest_answer))
            source.notes = [_THINKING_NOTE]
    reply = Reply(content, reasoning, normalize_finish_reason(response.finish_reason))
    return ImportedReply(question, reply, grade, _read_usage(result, response))


def _list_components(result: _GradingResult | None) -> list[_GradingResult]:
    children = (result.component_results or ()) if result else ()
    return [result, *(component for child in children for component in _list_components(child))] if result else []


def _read_grade(result: _Result, assertions: list[Assertion], components: list[_GradingResult]) -> Grade | None:
    """Return the result's grade, or None if no assertion checks the reply, though promptfoo passes it."""
    if any((component.assertion or {}).get("type") == "human" for component in components):
        return Grade(result.success)  # a user rated it in promptfoo's viewer
    if not assertions and (result.test_case.assertions or any(part.reason == "No assertions" for part in components)):
        return None
    if any((component.metadata or {}).get("graderError") for component in components):
        return Grade(None)
    model_assertion = next((assertion for assertion in assertions if is_model_graded(assertion)), None)
    if not (model_assertion or any((component.tokens_used or {}).get("total") for component in components)):
        return Grade(result.success)
    match (model_assertion and model_assertion.provider) or (result.test_case.options or {}).get("provider"):
        case str(name) | {"id": str(name)} | {"text": str(name) | {"id": str(name)}} if name:
            return Grade(result.success, format_value(name))
    return Grade(result.success, "promptfoo's default grader")


def _read_usage(result: _Result, response: _Response) -> Usage:
    """Read the costs. A cache hit's own time and its zero token counts are not the model's costs."""
    tokens = response.token_usage or _TokenUsage()
    latency_ms = response.latency_ms if response.cached or result.latency_ms is None else result.latency_ms
    if not (tokens.prompt or tokens.completion):
        return Usage(latency_ms=latency_ms)
    thinking_tokens = tokens.completion_details.reasoning if tokens.completion_details else None
    return Usage(tokens.prompt, tokens.completion, thinking_tokens or None, latency_ms)
