"""Matcher that scores a JSON answer field by field."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import accumulate, islice
from typing import Any, NamedTuple

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.extraction.final_answer import extract_answer
from thinkworth.runner.scoring.matchers.item_list import parse_expected_items
from thinkworth.runner.scoring.matchers.json_value import find_difference, format_json
from thinkworth.runner.scoring.models import FieldOutcome, FinalAnswer, Score, select_worst
from thinkworth.runner.scoring.parsing.json_parser import NOT_JSON, iter_json_values, parse_json
from thinkworth.runner.scoring.structured.field_schema import FieldSchema
from thinkworth.runner.scoring.structured.validation import Location, get_schema, get_schema_error
from thinkworth.runner.scoring.structured.values import compare_values, is_sentence

MAX_STORED_FIELDS = 100
MAX_PATH_LENGTH = 120
_MAX_ALIGNED_PAIRS = 2500  # per answer: aligning the items of two arrays compares every pair
_OPAQUE_TYPES = ("json", "tool_call", "reference", "rubric", "faithfulness")  # these apply to a container as a whole
_PATH_NOISE_PATTERN = re.compile(r"\[\*?\]")
_MISSING: Any = object()


class _FieldResult(NamedTuple):
    path: str  # such as "items[].sku"
    outcome: FieldOutcome
    actual: Any = None
    expected: Any = None
    description: str = ""  # replaces the two values in the reason
    is_stored: bool = True  # False for a field that only the reply has


def score_json(question: Question, answer: FinalAnswer) -> Score:
    values = [value for value, _, _ in iter_json_values(answer.text)]
    scores = [_score_values(question, parse_json(expected), values, answer.text) for expected in question.answers]
    return min(scores, key=_rank_score)


def build_failed_outcomes(question: Question) -> dict[str, FieldOutcome] | None:
    """Return the field outcomes of a reply that has no JSON value."""
    expected = parse_json(question.answers[0]) if question.answers else None
    return _collect_outcomes(_JsonComparison(question).compare_roots(NOT_JSON, expected))


def apply_schema_errors(outcomes: dict[str, FieldOutcome], locations: Iterable[Location]) -> dict[str, FieldOutcome]:
    """Return `outcomes` with each field that contains one of `locations` set to wrong."""
    paths = {path for location in locations for path in accumulate(location, _extend_path, initial="")}
    return {path: "wrong" if path in paths else outcome for path, outcome in outcomes.items()}


def _extend_path(path: str, step: str | int) -> str:
    return f"{path}[]" if isinstance(step, int) else f"{path}.{step}" if path else step


def _normalize_path(path: str) -> str:
    return _PATH_NOISE_PATTERN.sub("", path).removeprefix("$.").removeprefix(".")


def _rank_score(score: Score) -> tuple[int, int]:
    wrong_count = list((score.field_outcomes or {}).values()).count("wrong")
    return ("correct", "review", "wrong").index(score.outcome), wrong_count


def _score_values(question: Question, expected: Any, values: list[Any], answer: str) -> Score:
    """Score the last of `values` with the type of `expected`, so that a citation such as [1] is skipped."""
    if isinstance(expected, dict | list):
        values = [value for value in values if type(value) is type(expected)] or values
    else:
        parsed_values = map(parse_json, (answer, extract_answer(answer).answer.text))
        values = [value for value in parsed_values if value is not NOT_JSON][:1]
    if not values:
        return Score("wrong", answer, "It has no valid JSON.")
    results = _JsonComparison(question).compare_roots(values[-1], expected)
    outcome, reason = _get_outcome(results), _explain_results(results)
    if not results:
        outcome, reason = "review", "None of its fields is scored."
    elif outcome == "wrong" and any(find_difference(value, expected) is None for value in values[:-1]):
        results = _defer_failures(results)
        outcome, reason = "review", "It has several JSON values, and the expected answer is not the last."
    return Score(outcome, format_json(values[-1]), reason, field_outcomes=_collect_outcomes(results))


def _get_outcome(results: list[_FieldResult]) -> FieldOutcome:
    return select_worst(result.outcome for result in results)


def _count_failures(results: list[_FieldResult]) -> tuple[int, int]:
    outcomes = [result.outcome for result in results]
    return outcomes.count("wrong"), outcomes.count("review")


def _defer_failures(results: list[_FieldResult]) -> list[_FieldResult]:
    return [result._replace(outcome="review") if result.outcome == "wrong" else result for result in results]


def _collect_outcomes(results: list[_FieldResult]) -> dict[str, FieldOutcome] | None:
    """Return the worst outcome of each named field, over all the items of an array."""
    outcomes: dict[str, FieldOutcome] = {}
    for result in results:
        if result.is_stored and 0 < len(path := _get_field_path(result)) <= MAX_PATH_LENGTH:
            outcomes[path] = select_worst((result.outcome, outcomes.get(path, "correct")))
    return dict(islice(outcomes.items(), MAX_STORED_FIELDS)) or None


def _get_field_path(result: _FieldResult) -> str:
    path = result.path
    while path.endswith("[]"):
        path = path.removesuffix("[]")
    return path


def _explain_results(results: list[_FieldResult]) -> str:
    if (outcome := _get_outcome(results)) == "correct":
        return "Every field matches the expected answer."
    failures = [result for result in results if result.outcome == outcome]
    failure = failures[0]
    description = failure.description
    if failure.actual is _MISSING:
        description = "is missing"
    elif outcome == "review" and is_sentence(failure.expected):
        description = "differs in wording"
    elif not description:
        relation = "not" if outcome == "wrong" else "which may or may not mean"
        description = f"is {format_json(failure.actual)[:60]}, {relation} {format_json(failure.expected)[:60]}"
    path, *other_paths = dict.fromkeys(_get_field_path(result) or "the value" for result in failures)
    detail = f"{path} {description}" + (f" (also {', '.join(other_paths[:5])})" if other_paths else "")
    return (
        f"It differs from the expected answer: {detail}." if outcome == "wrong" else f"No field is wrong, but {detail}."
    )


class _JsonComparison:
    """A recursive comparison of two JSON values. An `actual` of NOT_JSON is wrong in every expected field."""

    def __init__(self, question: Question) -> None:
        self._question = question
        self._declared_types = {
            _normalize_path(path): answer_type for path, answer_type in question.field_types.items()
        }
        self._remaining_pairs = _MAX_ALIGNED_PAIRS

    def compare_roots(self, actual: Any, expected: Any) -> list[_FieldResult]:
        response_format = self._question.response_format
        is_usable = response_format and not get_schema_error(response_format)
        return self._compare_field(
            actual, expected, "", FieldSchema(get_schema(response_format) if is_usable else None)
        )

    def _compare_field(self, actual: Any, expected: Any, path: str, schema: FieldSchema) -> list[_FieldResult]:
        normalized_path = _normalize_path(path)
        declared_type = self._declared_types.get(normalized_path)
        if declared_type == "preference":
            return []
        if declared_type == "list":
            if isinstance(expected, str) and not path.endswith("[]"):
                expected = parse_expected_items(expected)
                actual = parse_expected_items(actual) if isinstance(actual, str) else actual
            if isinstance(expected, list) and expected:
                return self._compare_arrays(actual, expected, path, schema, is_unordered=True)
            declared_type = None
        if expected and declared_type not in _OPAQUE_TYPES:
            if isinstance(expected, dict):
                return self._compare_objects(actual, expected, path, schema)
            if isinstance(expected, list):
                return self._compare_arrays(actual, expected, path, schema, is_unordered=False)
        outcome: FieldOutcome = "wrong"
        if actual is not NOT_JSON and (actual is not _MISSING or not expected):
            answer_type = declared_type or ("choice" if schema.is_enum or not normalized_path else None)
            value = None if actual is _MISSING else actual
            outcome = compare_values(value, expected, normalized_path.rpartition(".")[2], answer_type, self._question)
        return [_FieldResult(path, outcome, actual, expected)]

    def _compare_objects(
        self, actual: Any, expected: dict[str, Any], path: str, schema: FieldSchema
    ) -> list[_FieldResult]:
        results = [] if isinstance(actual, dict) else [_FieldResult(path, "wrong", actual, expected, is_stored=False)]
        names = dict.fromkeys([*expected, *schema.property_names])
        for name in names:
            child_path, child_schema = _extend_path(path, name), schema.get_child(name)
            is_required = name in schema.required_names
            if name not in expected and is_required and not child_schema.is_nullable:
                continue  # the reply must have a value, and the expected answer has none to compare it with
            value = actual.get(name, _MISSING) if isinstance(actual, dict) else NOT_JSON
            child_results = self._compare_field(value, expected.get(name), child_path, child_schema)
            if is_required and value is _MISSING:
                child_results = [result._replace(outcome="wrong") for result in child_results]
            results += child_results
        for name, value in actual.items() if isinstance(actual, dict) else ():
            child_path = _extend_path(path, name)
            if name not in names and self._declared_types.get(_normalize_path(child_path)) != "preference":
                outcome: FieldOutcome = "review" if value is None else "wrong"
                results.append(_FieldResult(child_path, outcome, description="is unexpected", is_stored=False))
        return results

    def _compare_arrays(
        self, actual: Any, expected: list[Any], path: str, schema: FieldSchema, *, is_unordered: bool
    ) -> list[_FieldResult]:
        def compare_items(item_pairs: Iterable[tuple[Any, Any]]) -> list[_FieldResult]:
            item_schema = schema.get_child(None)
            return [result for pair in item_pairs for result in self._compare_field(*pair, f"{path}[]", item_schema)]

        if not isinstance(actual, list) or len(actual) != len(expected):
            is_prose = isinstance(actual, list) and actual and all(map(is_sentence, [*actual, *expected]))
            if is_prose and not schema.get_child(None).is_enum:  # the same points may be divided differently
                return [_FieldResult(path, "review", description="differs in wording")]
            return [
                _FieldResult(path, "wrong", actual, expected),
                *compare_items((NOT_JSON, item) for item in expected),
            ]
        results = compare_items(zip(actual, expected, strict=True))
        # Numbers, and the scalars of a top-level array, are a vector or a sequence unless declared a list.
        may_be_unordered = is_unordered or any(isinstance(item, (dict, str) if path else dict) for item in expected)
        if may_be_unordered and len(expected) > 1 and _get_outcome(results) != "correct":
            if (item_pairs := self._align_items(actual, expected, f"{path}[]", schema.get_child(None))) is None:
                return [
                    _FieldResult(path, "review", description="has too many differing items"),
                    *_defer_failures(results),
                ]
            if _count_failures(aligned_results := compare_items(item_pairs)) < _count_failures(results):
                order_results = (
                    [] if is_unordered else [_FieldResult(path, "review", description="is in another order")]
                )
                results = order_results + aligned_results
        return [*results, _FieldResult(path, _get_outcome(results), actual, expected)]

    def _align_items(
        self, actual: list[Any], expected: list[Any], path: str, schema: FieldSchema
    ) -> list[tuple[Any, Any]] | None:
        """Pair identical items, then the others greedily by similarity. Return None if too many are not identical."""
        items_by_json = defaultdict(list)
        for item in actual:
            items_by_json[json.dumps(item, sort_keys=True)].append(item)
        item_pairs, expected_items = [], {}
        for index, item in enumerate(expected):
            if identical_items := items_by_json.get(json.dumps(item, sort_keys=True)):
                item_pairs.append((identical_items.pop(), item))
            else:
                expected_items[index] = item
        actual_items = dict(enumerate(item for items in items_by_json.values() for item in items))
        self._remaining_pairs -= len(actual_items) ** 2
        if self._remaining_pairs < 0:
            return None
        for _, actual_index, expected_index in sorted(
            (_count_failures(self._compare_field(actual_item, expected_item, path, schema)), actual_index, index)
            for actual_index, actual_item in actual_items.items()
            for index, expected_item in expected_items.items()
        ):
            if actual_index in actual_items and expected_index in expected_items:
                item_pairs.append((actual_items.pop(actual_index), expected_items.pop(expected_index)))
        return item_pairs
