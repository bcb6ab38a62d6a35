import json

import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.replies import read_replies
from thinkworth.runner.scoring.models import Reply

ROW = {"id": "a", "question": "How many?", "answer": "6", "response": "6"}


def read_rows(*rows):
    return read_replies("\n".join(map(json.dumps, rows)).encode(), "replies.jsonl")


def test_duplicate_id_in_one_configuration_increments_repeat():
    replies = read_rows(ROW, ROW | {"configuration": "on"}, ROW, ROW | {"id": "b"})
    assert [(reply.question.id, reply.configuration, reply.repeat) for reply in replies] == [
        ("a", "default", 0),
        ("a", "on", 0),
        ("a", "default", 1),
        ("b", "default", 0),
    ]


def test_reply_is_preserved_and_extra_fields_are_ignored():
    fields = {"kind": "sign", "right": True, "expected": "7", "options": {"seed": 1}, "topic": ["x"], "thinking": True}
    (imported_reply,) = read_rows(
        ROW | fields | {"response": " 6\r\n\ud83d", "reasoning": "Hm. ", "finish_reason": "length"}
    )
    assert imported_reply.reply == Reply(" 6\r\n\ufffd", "Hm. ", "length")
    assert (imported_reply.question.answers, imported_reply.question.category) == (("6",), "general")


def test_an_empty_response_is_valid_but_a_missing_one_is_not():
    assert [
        imported_reply.reply.content for imported_reply in read_rows(ROW | {"response": ""}, ROW | {"response": None})
    ] == [
        "",
        "",
    ]
    with pytest.raises(UserError, match="Line 2: the response field is missing"):
        read_rows(ROW, {"id": "b", "question": "Who?", "answer": "Mara", "respnse": "Mara"})


@pytest.mark.parametrize("field", ["question", "answer", "context"])
def test_conflicting_rows_with_same_id_are_rejected(field):
    with pytest.raises(UserError, match=f'Line 2: id "a" has a different {field} in line 1'):
        read_rows(ROW, ROW | {field: "7"})


def test_replies_without_ids_are_matched_by_question():
    text = "configuration,question,answer,output\noff,Who?,Mara,Mara\noff,Why?,wear,\non,Who?,Mara,Tomas"
    replies = read_replies(text.encode(), "replies.csv")
    assert [(imported_reply.question.id, imported_reply.reply.content) for imported_reply in replies] == [
        ("q1", "Mara"),
        ("q2", ""),
        ("q1", "Tomas"),
    ]


def test_tool_call_arguments_are_serialized():
    call = {"name": "stop", "arguments": {"line": 3}}
    (imported_reply,) = read_rows(ROW | {"answer": call, "response": None, "tool_calls": [{"function": call}]})
    assert imported_reply.question.type == "tool_call"
    assert imported_reply.reply.tool_calls == ({"name": "stop", "arguments": '{"line": 3}'},)
