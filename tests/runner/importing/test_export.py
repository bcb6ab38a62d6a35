import csv
import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.importing import read_questions

from thinkworth.runner.importing.export import build_starter_file, escape_formula, export_questions
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.questions.question import Question
from thinkworth.runner.questions.suite.generator import generate

TOOL = {"type": "function", "function": {"name": "stop", "parameters": {"type": "object", "minProperties": 1}}}
TURNS = ({"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"})
QUESTIONS = [
    Question(id="-1", category="@x", context="=A1\n\nb", question="+1?", answers=("=1+1", "'=2")),
    Question(id="2", question="Rate?", answers=("-2.10",), type="number", tolerance="2%", system="Be brief."),
    Question(id="3", question="Which?", answers=("B",), type="choice", choices=("a | b", "c, d"), history=TURNS),
    Question(id="4", question="Stop it.", answers=('{"name":"stop","arguments":{}}',), type="tool_call", tools=(TOOL,)),
    Question(id="5", question="As JSON?", answers=('["a", "b"]',), type="json"),
    Question(id="6", question="Colours?", answers=("red, green", '["a, b", "c"]'), type="list"),
    Question(id="7", question="Code?", answers=("[ab]|c",), type="regex"),
    Question(id="8", question="Version?", answers=("2.10",), type="text"),
    Question(id="9", question="Which?", answers=("2",), type="choice", choices=("2", "4")),
]


def round_trip_questions(questions, format):
    return read_questions(export_questions(questions, format), f"set.{format}")


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_export_round_trips(format):
    assert round_trip_questions(QUESTIONS, format) == QUESTIONS


@pytest.mark.parametrize("format", ["csv", "jsonl"])
def test_builtin_suite_round_trips(format):
    questions = generate(120)
    assert round_trip_questions(questions, format) == questions


FRAGMENTS = st.sampled_from([*"ab王é'\"=+-@,;|[]{}\\ \n\t", "#### ", '["a"]', "answer_start", "```"])
TEXTS = st.lists(FRAGMENTS, max_size=6).map("".join).map(str.strip).filter(bool)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(TEXTS, TEXTS, st.lists(TEXTS, min_size=1, max_size=2, unique=True), st.sampled_from(["csv", "jsonl"]))
def test_arbitrary_text_round_trips(context, question_text, answers, format):
    questions = [Question(id="a", context=context, question=question_text, answers=tuple(answers))]
    assert round_trip_questions(questions, format) == questions


def test_no_exported_cell_is_a_formula():
    rows = csv.reader(io.StringIO(export_questions(QUESTIONS, "csv").decode("utf-8-sig")))
    assert [cell for row in rows for cell in row if cell.startswith(tuple("=+-@"))] == ["-1", "-2.10"]


@pytest.mark.parametrize("formula", ["=1+1", "+A1", "-1+1", "@SUM(A1)", "\t=1", " =1", "\n=1", "＝1"])
def test_formulas_are_escaped(formula):
    assert escape_formula(formula) == f"'{formula}"


def test_starter_file_imports_with_every_column_mapped():
    preview = preview_questions(build_starter_file(), "starter.csv")
    assert (preview.problems, preview.notes) == ([], [])
    assert [question.type for question in preview.questions] == ["text", "yes_no", "choice", "number", "number", "list"]
