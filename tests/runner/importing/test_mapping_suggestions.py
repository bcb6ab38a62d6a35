"""Typical user files: irrelevant columns are ignored, and ambiguous content is rejected."""

import json

import pytest
from support.importing import read_questions

from thinkworth.runner.importing.questions import preview_questions


def preview_record(record, mapping=None):
    return preview_questions(json.dumps(record).encode(), "questions.jsonl", mapping)


@pytest.mark.parametrize(
    "extra_columns",
    [
        {"Why it matters": "Customers ask this every week of the year."},
        {"filename": "animals.pdf"},
        {"week1": "pass", "week2": "fail"},
        {"model_a": "4", "model_b": "3"},
        {"GPT-4": "A cat has four legs in all."},
        {"description": "Checks that the model knows common animals."},
    ],
)
def test_irrelevant_columns_are_ignored(extra_columns):
    preview = preview_record({"question": "How many legs has a cat?", "answer": "4"} | extra_columns)
    assert not preview.problems
    assert [(question.context, question.answers) for question in preview.questions] == [("", ("4",))]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (
            {"question": "How many eggs?", "description": "We have 3 boxes of 6 eggs each."},
            "appears to contain context",
        ),
        ({"question": "How many rows has the attached table?", "file_name": "a.xlsx"}, "attachments"),
    ],
)
def test_unmapped_input_column_is_rejected(record, cause):
    (problem,) = preview_record(record | {"answer": 18}).problems
    assert cause in problem.cause


@pytest.mark.parametrize(
    "record",
    [
        {"question": "Name the primary colours of light.", "answer": ["red", "green", "blue"]},
        {"question": "Sort by size: ox, ant", "answer": ["ant", "ox"]},
        {"question": "Solve x^2-5x+6=0", "answer": [2, 3]},
        {"question": "Extract the cities: Lima is far from Oslo.", "answer": ["Lima", "Oslo"]},
        {"question": "Who scored?", "passage": "Al and Bo scored.", "answers_spans": {"spans": ["Al", "Bo"]}},
    ],
)
def test_ambiguous_list_is_resolved_by_either_fix(record):
    (problem,) = preview_record(record).problems
    list_question, any_question = (preview_record(record, fix.mapping).questions[0] for fix in problem.fixes)
    assert (list_question.type, len(list_question.answers)) == ("list", 1)
    assert list(any_question.answers) == json.loads(list_question.answers[0])


@pytest.mark.parametrize(
    "solution",
    ["Tom has 5 pens. He buys 3 more, so he has 8.", "We have $2x=4$, so $x=2$.", "5 + 3 = 8\n8 * 2 = 16"],
)
def test_short_unmarked_solution_is_rejected(solution):
    (problem,) = preview_record({"question": "What is the result?", "answer": solution}).problems
    assert "worked solution" in problem.cause


def test_row_numbers_are_not_suggested_as_answers():
    data = b"1,What is the capital of France?,Paris\n2,What is the capital of Peru?,Lima\n"
    fix = preview_questions(data, "questions.csv").problems[0].fixes[0]
    assert [question.answers for question in read_questions(data, "q.csv", fix.mapping)] == [("Paris",), ("Lima",)]


def test_french_in_windows_1252_is_read():
    text = "question,answer\nQuelle est la capitale de l'Égypte ?,Le Caire\nOù est né Molière ?,à Paris\n"
    assert read_questions(text.encode("cp1252"), "questions.csv")[1].answers == ("à Paris",)
