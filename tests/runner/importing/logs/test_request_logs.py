import csv
import io
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.importing import read_questions

from thinkworth.runner.importing.export import export_questions
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.questions.clusters import find_clusters

FUNCTION = {"name": "find_order", "parameters": {"type": "object", "properties": {"password": {"type": "string"}}}}
CALL = {"id": "c1", "type": "function", "function": {"name": "find_order", "arguments": '{"number": 7}'}}
MESSAGES = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where is order 7?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
]
PARAMETERS = {"temperature": 0.2, "max_tokens": 50, "stop": ["END"], "response_format": {"type": "json_object"}}
TOOLS = [{"type": "function", "function": FUNCTION}]
BODY = {"model": "m", "messages": MESSAGES, **PARAMETERS, "tools": TOOLS}
COMPLETION = {"choices": [{"message": {"role": "assistant", "content": "It has shipped."}}]}
API_KEY = "sk-" + "a1" * 12
GENERATION = {
    "id": "g1",
    "traceId": "t1",
    "type": "GENERATION",
    "model": "m",
    "input": {"messages": MESSAGES, "tools": TOOLS},
    "output": COMPLETION["choices"][0]["message"],
    "modelParameters": {"temperature": "0.2", "max_tokens": 50, "max_completion_tokens": "inf", "stop": '["END"]'},
    "metadata": {"response_format": {"type": "json_object"}},
}
SPAN_PARAMETERS = {
    "gen_ai.request.model": {"stringValue": "m"},
    "gen_ai.request.temperature": {"doubleValue": 0.2},
    "gen_ai.request.max_tokens": {"intValue": "50"},
    "gen_ai.request.stop_sequences": {"arrayValue": {"values": [{"stringValue": "END"}]}},
    "gen_ai.output.type": {"stringValue": "json"},
    "gen_ai.tool.definitions": json.dumps([{"type": "function", **FUNCTION}]),
}
PART_ATTRIBUTES = {
    "gen_ai.system_instructions": json.dumps([{"type": "text", "content": "Be brief."}]),
    "gen_ai.input.messages": json.dumps(
        [
            {"role": "user", "parts": [{"type": "text", "content": "Where is order 7?"}]},
            {
                "role": "assistant",
                "parts": [{"type": "tool_call", "id": "c1", "name": "find_order", "arguments": {"number": 7}}],
            },
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "response": "shipped"}]},
        ]
    ),
}
INDEXED_ATTRIBUTES = {
    f"gen_ai.prompt.{index}.{key}": value
    for index, message in enumerate(MESSAGES)
    for key, value in message.items()
    if isinstance(value, str)
} | {f"gen_ai.prompt.2.tool_calls.0.{key}": value for key, value in ({"id": "c1"} | CALL["function"]).items()}


def encode_attributes(attributes):
    return [
        {"key": key, "value": {"stringValue": value} if isinstance(value, str) else value}
        for key, value in attributes.items()
    ]


def build_trace(attributes, events=()):
    span = {
        "traceId": "t",
        "spanId": "s",
        "attributes": encode_attributes(SPAN_PARAMETERS | attributes),
        "events": events,
    }
    return {"resourceSpans": [{"scopeSpans": [{"spans": [span, {"spanId": "http", "name": "GET /"}]}]}]}


def build_events():
    return [
        {
            "name": f"gen_ai.{message['role']}.message",
            "attributes": encode_attributes({"gen_ai.event.content": json.dumps(message)}),
        }
        for message in MESSAGES
    ]


def build_log_records():
    records = [event | {"traceId": "t", "spanId": "s"} for event in build_events()]
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": records}]}]}


def build_body(text, **fields):
    return {"model": "m", "messages": [{"role": "user", "content": text}]} | fields


def preview_log(records, mapping=None, **kwargs):
    return preview_questions("\n".join(map(json.dumps, records)).encode(), "log.jsonl", mapping, **kwargs)


LOGS = {
    "bare": [BODY],
    "bare with reply": [{"timestamp": "2027-01-01", **BODY, "response": COMPLETION}],
    "pair": [{"request": BODY, "response": COMPLETION}],
    "http": [{"request": {"headers": {"Authorization": API_KEY}, "body": json.dumps(BODY)}}],
    "batch": [{"custom_id": "r1", "method": "POST", "url": "/v1/chat/completions", "body": BODY}],
    "litellm": [
        {
            "call_type": "acompletion",
            "model": "m",
            "messages": MESSAGES,
            "model_parameters": PARAMETERS | {"tools": TOOLS},
            "metadata": {"user_api_key": API_KEY},
        }
    ],
    "langfuse": [{"id": "s1", "traceId": "t1", "type": "SPAN", "input": "Where?"}, GENERATION],
    "langfuse page": [{"data": [GENERATION], "meta": {"page": 1}}],
    "langfuse trace": [{"trace": {"id": "t1"}, "observations": [GENERATION], "scores": [{"name": "a"}]}],
    "span": [build_trace(PART_ATTRIBUTES)],
    "indexed span": [build_trace(INDEXED_ATTRIBUTES)],
    "span events": [build_trace({}, build_events())],
    "log records": [build_log_records(), build_trace({})],
}


@pytest.mark.parametrize("name", LOGS)
def test_every_format_yields_the_same_request(name):
    preview = preview_log(LOGS[name])
    (question,) = preview.questions
    assert (preview.problems, question.request) == ([], BODY)
    assert (question.system, question.question, question.type, question.answers) == (
        "Be brief.",
        "Where is order 7?",
        "preference",
        (),
    )
    assert (list(question.trailing_turns), list(question.tools)) == (MESSAGES[2:], TOOLS)
    assert question.response_format == {"type": "json_object"}
    assert "1 of 1 question is open-ended" in preview.notes[-1]


def test_langfuse_csv_with_json_text_is_read():
    stream = io.StringIO()
    cells = [value if isinstance(value, str) else json.dumps(json.dumps(value)) for value in GENERATION.values()]
    csv.writer(stream).writerows([GENERATION, cells])
    assert read_questions(stream.getvalue().encode(), "export.csv")[0].request == BODY


def test_body_keeps_key_order_unknown_fields_and_content_parts():
    body = {"top_k": 3, "metadata": {"a": "007"}} | build_body([{"type": "text", "text": " Hi\r\n"}], mirostat=2)
    (question,) = preview_log([body]).questions
    assert (json.dumps(question.request), question.question) == (json.dumps(body), "Hi")


def test_credentials_are_never_stored():
    secrets = {"api_key": "s3cret", "extra_headers": {"X": "s3cret"}, "metadata": {"headers": {"cookie": "s3cret"}}}
    preview = preview_log([build_body(f"Why does {API_KEY} fail?", **secrets)])
    assert preview.questions[0].request == build_body("Why does [API key removed] fail?", metadata={})
    assert API_KEY not in preview.questions[0].model_dump_json()
    assert "Replaced an API key in the text of 1 request." in preview.notes


def test_duplicates_and_unusable_records_are_counted():
    image = build_body([{"type": "image_url", "image_url": {"url": "x"}}])
    duplicate = build_body("A?", model="other", stream=True, user="u2", request_id="r2")
    records = [build_body("A?"), duplicate, build_body("A?", temperature=1), {"model": "e", "input": "A"}, image, image]
    preview = preview_log(records)
    assert (len(preview.questions), preview.problems) == (2, [])
    assert preview.notes[:3] == [
        "Read 3 chat requests from a request log. Removed 1 duplicate, which leaves 2.",
        "Skipped 2 records, the first at line 5: a message contains an image or another attachment. "
        "Only text is supported.",
        "Skipped 1 record, the first at line 4: it is not a chat request.",
    ]


@pytest.mark.parametrize(
    ("record", "cause"),
    [(build_body([{"type": "image_url"}]), "image"), (build_trace({"gen_ai.operation.name": "chat"}), "capture")],
)
def test_log_without_usable_request_is_rejected(record, cause):
    assert cause in preview_log([record]).problems[0].cause


def test_log_is_shuffled_and_larger_sample_extends_smaller():
    records = [build_body(f"{number}?") for number in range(50)]
    questions, sample = preview_log(records).questions, preview_log(records, sample_size=10)
    assert sample.questions == questions[:10] != preview_log(records, sample_size=10, seed=1).questions
    assert max(int(question.question[:-1]) for question in sample.questions) > 25
    assert "Sampled 10 of 50 questions at random, with seed 0." in sample.notes


def test_logged_reply_is_expected_only_if_mapped():
    reply = {"role": "assistant", "content": "It has shipped."}
    for record in ({"request": BODY, "response": COMPLETION}, BODY | {"messages": [*MESSAGES, reply]}):
        assert "has shipped" not in preview_log([record]).questions[0].model_dump_json()
        assert preview_log([record], {"logged reply": "answer"}).questions[0].answers == ("It has shipped.",)


def test_annotations_beside_a_request_are_read():
    (question,) = preview_log([BODY | {"expected": "shipped", "category": "orders", "group": "g"}]).questions
    assert (question.request, question.answers, question.category, question.group) == (
        BODY,
        ("shipped",),
        "orders",
        "g",
    )


def test_session_is_one_cluster_unless_most_requests_have_it():
    for sessions, cluster_count in (("aabbcd", 4), ("aaaaaa", 6)):
        records = [{"session_id": name, "request": build_body(f"{index}?")} for index, name in enumerate(sessions)]
        assert len(set(find_clusters(preview_log(records).questions))) == cluster_count


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_log_round_trips_through_export(format):
    questions = preview_log([BODY, build_body("=1+1?")]).questions
    assert read_questions(export_questions(questions, format), f"set.{format}") == questions


def list_paths(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [path, *(subpath for key, child in children for subpath in list_paths(child, (*path, key)))]


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(LOGS)), st.sampled_from([None, True, 1, "", "x", [], [1], {}, [{}], {"a": 1}]), st.data())
def test_damaged_log_yields_questions_or_problems(name, value, data):
    records = parent = json.loads(json.dumps(LOGS[name]))
    *parent_path, key = data.draw(st.sampled_from([path for path in list_paths(records) if path[1:]]))
    for step in parent_path:
        parent = parent[step]
    parent[key] = value
    preview = preview_log([*records, *records])
    assert preview.questions or preview.problems


def test_schema_property_named_like_a_secret_is_kept():
    schema = {"json": {"properties": {"header": {}}}}
    body = {"model": "m", "messages": [{"role": "user", "content": "Why?"}], "structured_outputs": schema}
    assert preview_questions(json.dumps(body).encode(), "log.jsonl").questions[0].request == body


@pytest.mark.parametrize(("schema", "is_response_format"), [({"users": ["id"]}, False), ({"type": "object"}, True)])
def test_schema_column_is_a_response_format_only_if_it_is_a_json_schema(schema, is_response_format):
    row = {"question": "How many users?", "answer": "3", "schema": schema}
    preview = preview_questions(json.dumps(row).encode(), "q.jsonl", {"answer": "answer"})
    assert bool(preview.questions[0].response_format) == is_response_format
