import json

import pytest
from support.importing import list_problems, read_questions, read_record

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.questions import preview_questions

WEATHER = {"name": "weather", "parameters": {"type": "object", "properties": {"days": {"maximum": 7}}}}
CALL = {"name": "weather", "arguments": {"days": 3}}


def read_document(document):
    return read_questions(json.dumps(document).encode(), "q.json")


@pytest.mark.parametrize(
    "document",
    [
        {"version": 1, "tags": ["x"], "questions": [{"q": "Who?", "a": "Mara"}, {"q": "Why?", "a": "wear"}]},
        {"question": ["Who?", "Why?"], "answer": ["Mara", "wear"]},
        {"question": {"0": "Who?", "1": "Why?"}, "answer": {"0": "Mara", "1": "wear"}},
        {"columns": ["question", "answer"], "index": [0, 1], "data": [["Who?", "Mara"], ["Why?", "wear"]]},
        {"first": {"q": "Who?", "a": "Mara"}, "second": {"q": "Why?", "a": "wear"}},
        [["Who?", "Mara"], ["Why?", "wear"]],
    ],
)
def test_json_shapes_import_identically(document):
    assert [(question.question, *question.answers) for question in read_document(document)] == [
        ("Who?", "Mara"),
        ("Why?", "wear"),
    ]


@pytest.mark.parametrize("literal", ["2.10", "1e3", "12345678901234567890", "true", "0"])
def test_json_scalars_are_preserved_verbatim(literal):
    assert read_questions(f'{{"question": "What?", "answer": {literal}}}'.encode(), "q.jsonl")[0].answers == (literal,)


@pytest.mark.parametrize("literal", ["no", "1:30", "007", "2.10", "None", "2027-03-05", "0x1F"])
def test_yaml_scalars_are_preserved_verbatim(literal):
    assert read_questions(f"- question: What?\n  answer: {literal}".encode(), "q.yaml")[0].answers == (literal,)


def test_yaml_anchors_and_merge_keys_are_resolved():
    text = "- &base {context: It ran., question: Who?, answer: Mara}\n- <<: *base\n  question: Whose?"
    question = read_questions(text.replace("Who?", "'Who?'").encode(), "q.yaml")[1]
    assert (question.context, question.question, question.answers) == ("It ran.", "Whose?", ("Mara",))


def test_every_malformed_json_line_is_listed():
    text = (
        '{"q": "A?", "a": 1}\n\n{"q": "B?", "a": \n{"q": "C?"}\n{"q": "D?", "a": 1, "a": 2}\n{"q": "\\ud83d", "a": 1}'
    )
    problems = list_problems(text, "q.jsonl")
    assert [cause.split(":")[0] for cause in problems] == ["Line 3", "Line 4", "Line 5", "Line 6"]
    assert all(
        part in cause for part, cause in zip(["JSON", "empty", "duplicate key", "surrogate"], problems, strict=True)
    )


def test_problem_location_is_line_or_item_number():
    records = [{"q": "A {?", "a": {"text": ["x"]}}, {"q": "B?"}]
    assert list_problems(json.dumps(records, indent=1), "q.json")[0].startswith("Line 10:")
    assert list_problems(json.dumps(records), "q.json")[0].startswith("Item 2:")
    assert list_problems("- q: A?\n  a: x\n\n- q: B?", "q.yaml")[0].startswith("Line 4:")


@pytest.mark.parametrize(("text", "name"), [('[\n{"q": "A?"\n"a": 1}]', "q.json"), ("- q: A?\n\n  a: b: c", "q.yml")])
def test_syntax_error_reports_line_number(text, name):
    with pytest.raises(UserError, match="Line 3: invalid"):
        preview_questions(text.encode(), name)


def test_lone_surrogate_in_field_name_is_rejected():
    with pytest.raises(UserError, match="lone surrogate"):
        read_record({"q": "Who?", "a": "Mara", "\ud800": "x"})


def test_multiple_question_lists_are_rejected():
    with pytest.raises(UserError, match='"train", "test"'):
        read_document({"train": [{"q": "A?", "a": "b"}], "test": [{"q": "C?", "a": "d"}]})


def test_squad_2_adds_unanswerable_instruction_to_every_question():
    answers = [{"text": text, "answer_start": 0} for text in ("Mara", "Mara", "Mara Lind")]
    qas = [
        {"id": "a", "question": "Who?", "answers": answers, "is_impossible": False},
        {"id": "b", "question": "Why?", "answers": [], "plausible_answers": answers, "is_impossible": True},
    ]
    questions = read_document({"data": [{"title": "T", "paragraphs": [{"context": "Mara Lind ran.", "qas": qas}]}]})
    assert [question.answers for question in questions] == [("Mara", "Mara Lind"), ("unanswerable",)]
    assert all(
        question.context == "Mara Lind ran." and question.question.endswith('answer "unanswerable".')
        for question in questions
    )


def test_flat_squad_detects_unanswerable_questions():
    rows = [{"question": "Who?", "answers": {"text": text, "answer_start": []}} for text in (["Mara"], [])]
    assert [question.answers for question in read_document(rows)] == [("Mara",), ("unanswerable",)]
    with pytest.raises(UserError, match="answer is empty"):
        read_document(rows[1:])


def test_gsm8k_final_answer_is_extracted():
    assert read_record({"question": "How many?", "answer": "2 * 600 = <<1200>>\n#### 1,200"}).answers == ("1,200",)


def test_inspect_metadata_sets_only_the_category():
    record = {"id": 7, "input": "Which?", "choices": ["x", "y"], "target": "B"}
    question = read_record(record | {"metadata": {"category": "parts", "type": "json", "context": "unseen"}})
    assert (question.id, question.category, question.context) == ("7", "parts", "")
    assert (question.choices, question.answers, question.type) == (("x", "y"), ("B",), "choice")


def test_index_base_is_inferred_from_all_rows():
    rows = [{"question": "Which?", "choices": choices, "answer": index} for choices, index in [("123", 1), ("xyz", 0)]]
    assert [
        question.answers for question in read_document([row | {"choices": list(row["choices"])} for row in rows])
    ] == [
        ("B",),
        ("A",),
    ]


def test_choice_labels_are_converted_to_letters():
    choices = {"text": ["x", "y"], "label": ["1", "2"]}
    assert read_record({"question": "Which?", "choices": choices, "answerKey": "2"}).answers == ("B",)


def test_openai_evals_examples_become_history():
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "system", "name": "example_user", "content": "1+1?"},
        {"role": "system", "name": "example_assistant", "content": "2"},
        {"role": "user", "content": [{"type": "text", "text": "2+2?"}]},
    ]
    question = read_record({"input": turns, "ideal": ["4", "four"]})
    assert (question.system, question.question, question.answers) == ("Be brief.", "2+2?", ("4", "four"))
    assert question.history == ({"role": "user", "content": "1+1?"}, {"role": "assistant", "content": "2"})


@pytest.mark.parametrize(
    ("turn", "cause"),
    [
        ({"role": "user", "content": [{"type": "image_url", "image_url": "x"}]}, "image"),
        ({"role": "assistant", "content": "Hi"}, "role must be user"),
        ({"role": "narrator", "content": "Hi"}, "narrator"),
    ],
)
def test_unsupported_messages_are_rejected(turn, cause):
    with pytest.raises(UserError, match=cause):
        read_record({"input": [turn], "ideal": "x"})


def test_input_with_instruction_maps_to_context():
    question = read_record({"instruction": "Who ran?", "input": "Mara ran.", "output": "Mara"})
    assert (question.context, question.question) == ("Mara ran.", "Who ran?")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"answer": CALL}, CALL),
        ({"answer": [{"type": "function", "function": {"name": "weather", "arguments": '{"days": 3}'}}]}, CALL),
        ({"answer": [CALL, CALL]}, [CALL, CALL]),
        ({"answers": [json.dumps(CALL)]}, CALL),
    ],
)
def test_tools_and_expected_call_are_normalized(fields, expected):
    question = read_record({"question": "Forecast?", "tools": [WEATHER]} | fields)
    assert (question.type, [json.loads(answer) for answer in question.answers]) == ("tool_call", [expected])
    assert question.tools == ({"type": "function", "function": WEATHER},)


@pytest.mark.parametrize(
    ("fields", "answer_type", "expected"),
    [
        ({"answer": {"n": 2, "code": "007", "ok": True}}, "json", {"n": 2, "code": "007", "ok": True}),
        ({"answer": [1, 2], "type": "json"}, "json", [1, 2]),
        ({"answer": ["red", "green"], "type": "list"}, "list", ["red", "green"]),
    ],
)
def test_structured_value_is_one_answer(fields, answer_type, expected):
    question = read_record({"question": "What?"} | fields)
    assert (question.type, [json.loads(answer) for answer in question.answers]) == (answer_type, [expected])
