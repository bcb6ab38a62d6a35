import json

import pytest
from support.importing import list_problems, read_questions, read_record, read_text

from thinkworth.runner.importing.export import export_questions
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.service.questions.grid import NUMBER_COLUMN, parse_rows, to_cells
from thinkworth.runner.service.questions.rows import compute_digest

SENTENCE = "Open the settings page and choose a new password."
SCHEMA = {"type": "object", "properties": {"total": {"type": "number"}}}


def list_types(answers, **fields):
    records = [{"question": f"{index}?", "answer": answer} | fields for index, answer in enumerate(answers)]
    return [question.type for question in read_text(json.dumps(records), "q.json")]


def test_sentence_answers_are_references():
    sentences = [
        SENTENCE,
        "go to billing and pick the plan that you want",
        "请打开设置页面，然后选择新密码。",
        "Yes, it is always free.",
    ]
    with_figures = "Refunds take 5 days, so expect the money by day 7."
    assert list_types([*sentences, with_figures, "Oslo", "3"]) == ["reference"] * 5 + ["text", "number"]


def test_sentence_among_short_answers_is_reference_unless_it_is_a_span():
    assert list_types([SENTENCE, "Oslo", "Lima"]) == ["reference", "text", "text"]
    assert list_types([SENTENCE, "Oslo", "Lima"], context=f"Help. {SENTENCE}") == ["text"] * 3


@pytest.mark.parametrize("text", ["question\nWhy?", "id,question,topic,timestamp\n1,Why?,a,2027-01-01"])
def test_file_without_answer_column_is_preference(text):
    preview = preview_questions(text.encode(), "q.csv")
    assert (preview.problems, preview.questions[0].type, preview.questions[0].answers) == ([], "preference", ())
    assert "without one, people must grade them" in preview.notes[-1]


@pytest.mark.parametrize("text", ["question,Lösung\nWhy?,x", "question,response\nWhy?,x", "question,choices\nWhy?,a|b"])
def test_possible_answer_column_must_be_confirmed(text):
    (problem,) = preview_questions(text.encode(), "q.csv").problems
    assert "No column maps to answer" in problem.cause
    assert read_text(text, mapping=problem.fixes[-1].mapping)[0].type == "preference"


def test_rubric_takes_precedence_and_includes_answer():
    questions = read_text("question,rubric,answer\nA?,Is polite,\nB?,Is brief,42\nC?,,42")
    assert [(question.type, *question.answers) for question in questions] == [
        ("rubric", "Is polite"),
        ("rubric", "Is brief\n\nReference answer: 42"),
        ("number", "42"),
    ]


def test_faithfulness_needs_a_source():
    (problem,) = list_problems("question,context,type\nA?,It ran.,faithfulness\nB?,,faithfulness")
    assert problem.startswith("Row 3: the type faithfulness needs a context")


@pytest.mark.parametrize(
    ("cells", "answer_type", "answers"),
    [
        ("llm-rubric: Is kind,", "rubric", ("Is kind",)),
        ("factuality: Paris,", "reference", ("Paris",)),
        ("context-faithfulness,", "faithfulness", ()),
        (f"equals: {SENTENCE},", "text", (SENTENCE,)),
        (
            "llm-rubric: Is kind,icontains: sorry",
            "rubric",
            ("All of these must hold:\n- Is kind\n- The reply contains: sorry",),
        ),
    ],
)
def test_promptfoo_model_graded_assertions_are_imported(cells, answer_type, answers):
    (question,) = read_text(f"query,context,__expected1,__expected2\nWhy?,It ran.,{cells}")
    assert (question.type, question.answers) == (answer_type, answers)


def test_promptfoo_faithfulness_finds_context_in_prompt():
    test = {"vars": {"context": "It ran.", "query": "Why?"}, "assert": [{"type": "context-faithfulness"}]}
    (question,) = read_text(json.dumps({"prompts": ["Notes: {{context}}\n\n{{query}}"], "tests": [test]}), "q.json")
    assert (question.context, question.question, question.type) == ("Notes: It ran.", "Why?", "faithfulness")


def read_structured_question():
    fields = {"schema": SCHEMA, "field_types": "total: number", "group": "g", "tone": "dry", "email": "a@b.c"}
    return read_record({"question": "Total?", "answer": {"total": 3}} | fields, {"tone": "variable"})


def test_new_columns_are_read():
    question = read_structured_question()
    assert question.response_format == {"type": "json_schema", "json_schema": {"name": "response", "schema": SCHEMA}}
    assert (question.field_types, question.group, question.variables) == ({"total": "number"}, "g", {"tone": "dry"})
    assert compute_digest(question) == compute_digest(question.model_copy(update={"group": None}))


def test_invalid_schema_is_rejected():
    (problem,) = list_problems('question,schema\nA?,"{""type"": ""objct""}"')
    assert problem.startswith("Row 2: the schema")


def test_text_columns_with_new_names_are_ignored():
    question = read_record({"question": "A?", "answer": "x", "request": "refund", "schema": "v2", "variables": "n"})
    assert question == read_record({"question": "A?", "answer": "x"})


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_open_ended_questions_round_trip(format):
    rows = f"id,question,context,answer,rubric,type\n1,A?,,{SENTENCE},,\n2,B?,,,a | b,\n3,C?,It ran.,,,faithfulness"
    questions = [read_structured_question(), *read_text(rows)]
    assert read_questions(export_questions(questions, format), f"set.{format}") == questions


def test_grid_edit_updates_logged_request():
    question = read_record({"model": "m", "messages": [{"role": "user", "content": "A?"}], "seed": 1})
    row = to_cells(question) | {NUMBER_COLUMN: "1", "question": "B?", "answer": SENTENCE}
    revision, errors = parse_rows([row], {0: question})
    assert (errors, revision.replaced[0].type) == ([], "reference")
    assert revision.replaced[0].request == {"model": "m", "messages": [{"role": "user", "content": "B?"}], "seed": 1}
