import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.replies import read_replies, read_reply_files
from thinkworth.runner.importing.results import cells
from thinkworth.runner.importing.results.records import Grade, Usage
from thinkworth.runner.importing.table import RowError


def encode_rows(*rows):
    return "\n".join(map(json.dumps, rows)).encode()


def list_configurations(files):
    replies = read_reply_files((name, encode_rows(*rows)) for name, rows in files.items()).replies
    return [(reply.configuration, reply.question.id, reply.repeat) for reply in replies]


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([True, 1, 1.0, "TRUE", " Pass ", "correct", "C", "Yes", "1,0"], True),
        ([False, 0, 0.0, "False", "FAIL", "Incorrect", "I", "no"], False),
    ],
)
def test_grade_needs_only_an_id(values, expected):
    replies = read_replies(encode_rows(*({"id": n, "grade": value} for n, value in enumerate(values))), "r.jsonl")
    assert [reply.grade for reply in replies] == [Grade(expected)] * len(values)
    assert len({reply.question.question for reply in replies}) == len(values)  # or they would be one cluster


@pytest.mark.parametrize("value", [0.5, "P", "partial", 2, -1, 10, "1.000", "A"])
def test_partial_or_unknown_grade_is_rejected(value):
    with pytest.raises(UserError, match=r"(?s)Line 2: grade must be true or false.*--column grade="):
        read_replies(encode_rows({"id": 1, "grade": 1}, {"id": 2, "grade": value}), "r.jsonl")


def test_blank_grade_needs_a_response_or_a_failure():
    with pytest.raises(UserError, match="Row 3: the row has neither a grade nor a response"):
        read_replies(b"id,grade,finish_reason\n1,pass,stop\n2,,stop\n3,,timeout\n", "r.csv")


def test_spreadsheet_row_has_grade_costs_and_group():
    text = "ID;Grade;Judge;Prompt tokens;Completion tokens;latency_ms;Group\n7;pass;big-model;1,200;30.0;1234,5;manual"
    (reply,) = read_replies(text.encode(), "r.csv")
    assert (reply.grade, reply.usage) == (Grade(True, "big-model"), Usage(1200, 30, None, 1234.5))
    assert (reply.question.group, reply.question.type) == ("manual", "rubric")


@pytest.mark.parametrize(
    ("field", "value"),
    [("latency_ms", "1,234"), ("latency_ms", -1), ("latency_ms", "1e999"), ("latency_ms", "2 s")]
    + [("prompt_tokens", value) for value in (1.5, "1.200", -3, 2**31, "²", "9" * 5000)],
)
def test_ambiguous_or_invalid_cost_is_rejected(field, value):
    with pytest.raises(UserError, match=f"{field} must be"):
        read_replies(encode_rows({"id": 1, "grade": 1, field: value}), "r.jsonl")


def test_latency_with_three_decimals_needs_evidence_of_a_decimal_point():
    with pytest.raises(UserError, match=r"written as 8000 or 8\.0000"):
        read_replies(b"id;grade;latency_ms\n1;pass;8.000\n2;pass;950", "r.csv")
    assert read_replies(b"id,grade,Latency (ms)\n1,pass,8.125\n2,pass,9.5", "r.csv")[0].usage.latency_ms == 8.125
    assert read_replies(encode_rows({"id": 1, "grade": 1, "latency_ms": 8.125}), "r.jsonl")[0].usage.latency_ms == 8.125


def test_latency_in_an_unknown_unit_is_ignored_with_a_note():
    (reply,), (note,) = read_reply_files([("r.csv", b"id,grade,latency\n1,pass,8")])
    assert reply.usage.latency_ms is None and note.startswith('Ignored "latency"')


@settings(derandomize=True, database=None)
@given(st.floats(0, 2e9), st.integers(0, 2**31 - 1), st.text("0123456789.,e- ²", max_size=12))
def test_costs_round_trip_and_other_text_raises_row_error(latency, count, text):
    assert cells.parse_latency(repr(latency)) == latency
    assert {cells.parse_token_count(form, "n") for form in (str(count), f"{count:,}", f"{count}.0")} == {count}
    try:
        assert (cells.parse_latency(text) or 0) >= 0
        assert (cells.parse_token_count(text, "n") or 0) >= 0
    except RowError as error:
        assert "must be" in str(error)


def test_rows_without_answers_are_open_ended_and_matched_by_their_messages():
    def build_row(system, configuration):
        messages = [{"role": "system", "content": system}, {"role": "user", "content": "Hello"}]
        return {"messages": messages, "configuration": configuration, "response": "Hi"}

    rows = [build_row(system, name) for system in ("Be brief.", "Be warm.") for name in ("off", "on")]
    replies, notes = read_reply_files([("r.jsonl", encode_rows(*rows))])
    assert [(reply.question.id, reply.question.type) for reply in replies] == [
        (question_id, "preference") for question_id in ("q1", "q1", "q2", "q2")
    ]
    assert notes == ["With no expected answer or grade, 4 answers will be compared in review."]


def test_graded_transcript_ends_with_the_reply():
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    (reply,) = read_replies(encode_rows({"messages": messages, "grade": "pass"}), "r.jsonl")
    assert (reply.question.question, reply.question.type, reply.reply.content) == ("Hello", "rubric", "Hi")


def test_files_are_named_only_where_the_configuration_does_not_distinguish_them():
    row, named_row = {"id": "a", "grade": 1}, {"id": "a", "grade": 1, "model": "m"}
    assert list_configurations({"on.json": [row], "off.json": [row]}) == [("on", "a", 0), ("off", "a", 0)]
    assert list_configurations({"on.json": [named_row], "off.json": [named_row]}) == [("on", "a", 0), ("off", "a", 0)]
    assert list_configurations({"x/r.json": [row], "y/r.json": [row]}) == [("x/r.json", "a", 0), ("y/r.json", "a", 0)]
    parts = {"1.json": [named_row], "2.json": [named_row | {"id": "b"}]}
    assert list_configurations(parts) == [("m", "a", 0), ("m", "b", 0)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ({"id": "a", "question": "Why?"}, 'Id "a" has a different question in on.json than in off.json'),
        ({"id": "b", "question": "Who?"}, "no question in common"),
        ({"question": "Who?"}, "off.json has ids and on.json has none"),
    ],
)
def test_files_with_other_questions_are_rejected(row, message):
    with pytest.raises(UserError, match=message):
        list_configurations(
            {"off.json": [{"id": "a", "question": "Who?", "grade": 1}], "on.json": [row | {"grade": 1}]}
        )


def test_repeated_question_is_reused_only_if_its_cells_have_the_same_types():
    question = '"question": "Kết quả là bao nhiêu?", "response": "x"'
    data = "\n".join(f'{{{question}, "configuration": "{name}", "answer": 1.125}}' for name in "ab")
    first, second = read_replies(data.encode(), "replies.jsonl")
    assert first.question.answers == second.question.answers == ("1.1250",)

    data += f'\n{{{question}, "configuration": "c", "answer": "1.125"}}'  # in Vietnamese text, this is 1125
    with pytest.raises(UserError, match="different answer in line 1"):
        read_replies(data.encode(), "replies.jsonl")
