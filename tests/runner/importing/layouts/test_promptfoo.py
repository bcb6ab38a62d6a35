import re

import pytest
from support.importing import list_problems, read_questions, read_record

from thinkworth.runner.importing.questions import preview_questions


@pytest.mark.parametrize(
    ("cell", "answer_type", "answers"),
    [
        ("Paris", "text", ("Paris",)),
        ("Note: closed", "text", ("Note: closed",)),
        ("python", "text", ("python",)),
        ("equals: 42", "number", ("42",)),
        ("icontains: a, b", "contains", ("a, b",)),
        ("contains-any: a, b", "contains", ("a", "b")),
        (r"regex:^\d+$", "regex", (r"^\d+$",)),
    ],
)
def test_promptfoo_cell_sets_answers_and_type(cell, answer_type, answers):
    (question,) = read_questions(f'city,__metadata:category,__expected\nWhere?,geo,"{cell}"'.encode(), "q.csv")
    assert (question.question, question.category, question.type, question.answers) == (
        "Where?",
        "geo",
        answer_type,
        answers,
    )


def test_multiple_promptfoo_assertions_are_all_required():
    text = 'q,__expected1,__expected2,__expected3\nWho?,"contains-all: a.b, c",icontains: mara,'
    (pattern,) = read_questions(text.encode(), "q.csv")[0].answers
    replies = ["c\nMARA a.b", "c Mara axb", "a.b c", "Mara a.b"]
    assert [bool(re.search(pattern, reply)) for reply in replies] == [True, False, False, False]


@pytest.mark.parametrize(
    "cell",
    [
        "javascript: 1",
        "fn:1",
        "python: 1",
        "file://a.py",
        "similar(0.8):hi",
        "is-json",
        "not-equals:x",
    ],
)
def test_unsupported_promptfoo_assertion_is_rejected_by_name(cell):
    name = re.match(r"[a-z-]+", cell)[0]
    assert f'Row 2: the promptfoo assertion "{name}"' in list_problems(f"q,__expected\nWho?,{cell}", "q.csv")[0]


PROMPTFOO = """\
prompts: ["What is the capital of {{ country }}?"]
defaultTest:
  assert: [{type: equals, value: "{{capital}}"}]
tests:
  - vars: {country: France, capital: Paris}
    metadata: {category: geo}
  - vars: {country: Peru, capital: Lima}
    assert: [{type: similar, value: polite}]
  - vars: {country: "file://country.txt", capital: Rome}
"""


def test_promptfoo_config_applies_prompt_and_defaults():
    preview = preview_questions(PROMPTFOO.encode(), "pasted")
    (question,) = preview.questions
    assert (question.question, question.answers) == ("What is the capital of France?", ("Paris",))
    assert question.category == "geo"
    assert [problem.row for problem in preview.problems] == [7, 9]
    assert "graded by a model" in preview.problems[0].cause


def test_promptfoo_test_list_is_imported():
    question = read_record(
        {"vars": {"context": "It ran.", "query": "What?"}, "assert": [{"type": "contains", "value": "ran"}]}
    )
    assert (question.context, question.question, question.type) == ("It ran.", "What?", "contains")
