import json

import pytest
from support.scoring_cases import build_question

from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply
from thinkworth.runner.scoring.structured import validation
from thinkworth.runner.scoring.structured.validation import get_schema_error, validate_reply

JSON_OBJECT = {"type": "json_object"}
SLOW_PATTERN, SLOW_TEXT = "^(a|aa)+$", "a" * 60 + "!"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"


@pytest.mark.parametrize(
    ("schema", "text", "is_valid"),
    [
        ({"type": "integer"}, "1.0", True),
        ({"type": "number"}, "NaN", False),
        ({"type": "object"}, '```json\n{"a": 1}\n```', False),
        ({"type": "object"}, '{"a": "line\nbreak"}', False),
        ({"type": "array"}, "[" * 5000 + "]" * 5000, False),
        ({"pattern": r"^\p{L}+$"}, '"é"', True),
        ({"pattern": r"^\d+$"}, '"1a"', False),
        ({"format": "date"}, '"5 March 2027"', False),
        ({"format": "date-time"}, '"2027-03-05T13:00:00Z"', True),
        ({"format": "date-time"}, '"2027-03-05"', False),
        ({"uniqueItems": True}, '[{"a": 1, "b": 2}, {"b": 2.0, "a": 1}]', False),
        ({"uniqueItems": True}, "[1, true]", True),
        ({"patternProperties": {"^x": {"type": "integer"}}, "additionalProperties": False}, '{"x1": 1}', True),
        ({"patternProperties": {"^x": {"type": "integer"}}, "additionalProperties": False}, '{"x1": ""}', False),
        ({"patternProperties": {"^x": {"type": "integer"}}, "additionalProperties": False}, '{"y": 1}', False),
        ({"$schema": DRAFT_7, "items": [{"type": "string"}]}, "[1]", False),
    ],
    ids=lambda value: str(value)[:40],
)
def test_reply_is_validated_as_a_whole(schema, text, is_valid):
    assert validate_reply(text, schema).is_valid is is_valid


def build_exponential_schema():
    levels = {f"d{index}": {"allOf": [{"$ref": f"#/$defs/d{index + 1}"}] * 2} for index in range(40)}
    return {"$ref": "#/$defs/d0", "$defs": levels | {"d40": {}}}


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"properties": {"a": {"$schema": DRAFT_7, "pattern": SLOW_PATTERN}}}, "limit"),
        ({"additionalProperties": False, "patternProperties": {SLOW_PATTERN: {}}, "properties": {"a": {}}}, "limit"),
        (build_exponential_schema(), "limit"),
        ({"$ref": "#"}, "limit"),
        ({"properties": {"a": {"pattern": "("}}}, "not a valid regular expression"),
        ({"type": "dict"}, "is invalid at $.type"),
    ],
)
def test_unusable_schema_sends_a_matching_reply_to_review(monkeypatch, schema, message):
    monkeypatch.setattr(validation, "MAX_CPU_SECONDS", 0.05)
    monkeypatch.setattr(validation, "SEARCH_TIMEOUT_SECONDS", 0.02)
    text = json.dumps({"a": SLOW_TEXT, SLOW_TEXT: 1})
    score = score_reply(build_question("Extract.", text, response_format=JSON_OBJECT | {"schema": schema}), Reply(text))
    assert (score.outcome, score.schema_valid) == ("review", None)
    assert message in score.reason


def test_external_reference_is_not_retrieved(tmp_path):
    (path := tmp_path / "schema.json").write_text('{"type": "object"}')
    result = validate_reply("{}", {"$ref": path.as_uri()})
    assert result.is_valid is None and path.as_uri() in result.reason


def test_schema_error_names_its_location():
    assert get_schema_error(JSON_OBJECT) is None
    assert "$.required" in get_schema_error(JSON_OBJECT | {"schema": {"required": "a"}})


@pytest.mark.parametrize(
    ("answer_type", "reply", "outcome", "is_valid"),
    [
        ("preference", Reply('<think>Hm.</think>{"a": 1}'), "review", True),
        ("preference", Reply("Sure."), "wrong", False),
        ("rubric", Reply("[1]"), "wrong", False),
        ("rubric", Reply('{"a": 1', finish_reason="length"), "cut_off", False),
        ("rubric", Reply("", tool_calls=({"name": "f", "arguments": "{}"},)), "review", None),
        ("number", Reply("Answer: 6"), "wrong", False),
        ("number", Reply('{"count": 6}'), "correct", True),
        ("number", Reply('{"answer": 6, "steps": "2 + 2 = 4"}'), "correct", True),
        ("number", Reply('{"answer": 4, "steps": "3 + 3 = 6"}'), "wrong", True),
    ],
)
def test_response_format_applies_to_every_answer_type(answer_type, reply, outcome, is_valid):
    score = score_reply(build_question("How many?", "6", type=answer_type, response_format=JSON_OBJECT), reply)
    assert (score.outcome, score.schema_valid) == (outcome, is_valid)
