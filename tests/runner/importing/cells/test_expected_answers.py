"""Import of answer lists, worked solutions and numeric values, verified through the scorer where relevant."""

import json

import pytest
from support.importing import read_questions, read_record
from support.layout_files import get_outcome

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.export import export_questions
from thinkworth.runner.importing.replies import read_replies

OPTIONS = {"choices": ["zinc", "oak", "tin", "wool"]}


@pytest.mark.parametrize("answer", [["A", "C"], ["tin", "zinc"], [0, 2], "A, C", "AC"])
def test_multi_select_requires_every_option(answer):
    question = read_record({"question": "Which are metals? Select all that apply.", "answer": answer} | OPTIONS)
    outcomes = [get_outcome(question, reply) for reply in ("A, C", "C and A", "A", "A, B, C")]
    assert outcomes == ["correct", "correct", "wrong", "wrong"]


@pytest.mark.parametrize("column", ["answer", "answers"])
@pytest.mark.parametrize(
    ("record", "values", "merged_answer"),
    [
        ({"question": "Which is a metal?"} | OPTIONS, ["A", "C"], "A, C"),
        ({"question": "Which is a metal?\nA. zinc\nB. oak\nC. tin"}, ["A", "C"], "A, C"),
        ({"question": "Name the two metals."}, ["zinc", "tin"], '["zinc", "tin"]'),
        ({"question": "Which metals were ordered?"}, ["zinc", "tin"], '["zinc", "tin"]'),
        ({"question": "订购了哪些金属？"}, ["锌", "锡"], '["锌", "锡"]'),
    ],
)
def test_ambiguous_list_is_rejected_until_mapped(column, record, values, merged_answer):
    record = record | {column: values}
    with pytest.raises(UserError, match=f"(?s)all of them or any one.*{column}=all_answers.*{column}=any_answer"):
        read_record(record)
    for field, expected in [("all_answers", (merged_answer,)), ("any_answer", tuple(values))]:
        question = read_record(record, {column: field})
        assert question.answers == expected
        for format in ("csv", "jsonl"):
            assert read_questions(export_questions([question], format), f"q.{format}") == [question]


@pytest.mark.parametrize(
    "record",
    [
        {"question": "Who signed?", "answer": ["Mara", "the manager"]},
        {"question": "Who were the winners?", "answer": ["The Oakby Owls", "Owls"]},
        {"question": "Which metals?", "accepted answers": ["zinc", "tin"]},
    ],
)
def test_unambiguous_alternatives_are_imported(record):
    assert len(read_record(record).answers) == 2


def test_replies_preserve_a_list_as_alternatives():
    row = {"question": "Which metals were ordered?", "answer": ["zinc", "tin"], "response": "zinc"}
    assert read_replies(json.dumps(row).encode(), "r.jsonl")[0].question.answers == ("zinc", "tin")


@pytest.mark.parametrize(
    ("solution", "expected"),
    [
        (r"Halve it. So it is $\boxed{\frac{1}{2}}$.", r"\frac{1}{2}"),
        (r"The roots are $\boxed{\{1, 2\}}$, as $\boxed{\{1, 2\}}$ shows.", r"\{1, 2\}"),
        (r"It is $\boxed 5$.", "5"),
        (r"\fbox{12}", "12"),
        ("2 * 6 = 12. The answer is 12.", "12"),
        ("2 * 6 = 12\nThe answer is: 1.5", "1.5"),
        ("两盒各六个。答案是12。", "12"),
    ],
)
def test_final_answer_is_extracted(solution, expected):
    for column in ("solution", "answer", "output"):
        assert read_record({"problem": "How many?", column: solution}).answers == (expected,)


def test_multiple_boxes_are_rejected_until_mapped():
    record = {"problem": "How many?", "solution": r"First $\boxed{4}$, and then $\boxed{12}$."}
    with pytest.raises(UserError, match="--column solution=worked_solution"):
        read_record(record)
    assert read_record(record, {"solution": "worked_solution"}).answers == ("12",)


def test_solution_without_final_answer_is_rejected():
    record = {"problem": "How many?", "answer": "Each box holds six bolts. Two boxes hold 2 * 6 = 12 bolts."}
    with pytest.raises(UserError, match=r"(?s)marks no final answer.*--column answer=any_answer"):
        read_record(record)
    assert read_record(record, {"answer": "any_answer"}).answers == (record["answer"],)


@pytest.mark.parametrize("text", ["Mỗi thùng nặng bao nhiêu ki-lô-gam?", "How heavy is a crate?"])
def test_numeric_value_is_preserved_in_any_language(text):
    question = read_record({"question": text, "answer": 1.125})
    assert float(question.answers[0]) == 1.125
    assert get_outcome(question, "1,125" if "bao" in text else "1.125") == "correct"
    assert get_outcome(question, "1125") != "correct"


@pytest.mark.parametrize("text", ["The answer is not obvious.", "The answer is yes, because it was signed."])
def test_sentence_about_the_answer_is_not_truncated(text):
    assert read_record({"question": "Why?", "answer": text}).answers == (text,)


def test_boxed_expression_is_scored_as_an_expression():
    question = read_record({"problem": "Expand it.", "solution": r"Multiply out. So we get $\boxed{3x+7}$."})
    assert (question.type, question.answers) == ("expression", ("3x+7",))
    assert [get_outcome(question, answer) for answer in ("7 + 3x", "3x-7")] == ["correct", "wrong"]


def test_type_column_with_unknown_value_maps_to_category():
    question = read_record({"question": "How many?", "answer": "6", "type": "math"})
    assert (question.category, question.type) == ("math", "number")
