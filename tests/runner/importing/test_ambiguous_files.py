"""Files that could be misread without any error."""

import json

import pytest
from support.importing import read_questions, read_text

from thinkworth.runner.errors import UserError


@pytest.mark.parametrize(("other_answer", "expected"), [("Paris", "B. C"), ("A", "C. Python")])
def test_letter_or_text_answer_is_resolved_by_other_rows(other_answer, expected):
    question, _ = read_text(f"question,choices,answer\nOldest?,Java|C|Python,C\nCapital?,Paris|Rome,{other_answer}")
    assert (question.answers, question.type) == ((expected,), "choice")


def test_unresolvable_letter_or_text_answer_is_rejected():
    with pytest.raises(UserError, match="matches two choices"):
        read_text("question,choices,answer\nOldest?,Java|C|Python,C")


def test_labelled_text_inherits_context_and_excludes_remarks():
    text = """Context: Line 3 stopped.
Q: Which line?
A: 3
Explanation: it says so.
---
Q: Did it run?
A: no

Context: Mara signed.
Q: Who signed?
A: Mara
"""
    assert [(question.context, question.answers) for question in read_text(text, "pasted")] == [
        ("Line 3 stopped.", ("3",)),
        ("Line 3 stopped.", ("no",)),
        ("Mara signed.", ("Mara",)),
    ]


def test_input_column_matches_case_insensitively():
    assert read_text("Instruction,Input,Output\nAdd them.,2 and 2,4")[0].context == "2 and 2"


def test_numbered_alternative_answers_are_not_choices():
    (question,) = read_text("question,answer,alternative answer 1,alternative answer 2\nWho?,Mara Lind,Mara,Lind")
    assert (question.answers, question.choices) == (("Mara Lind", "Mara", "Lind"), ())


@pytest.mark.parametrize("text", ["When is the next check?", "下次检查是哪一天？", "Lần kiểm tra tới vào ngày nào?"])
def test_date_serial_is_rejected(text):
    with pytest.raises(UserError, match=r"46451 appears to be a date serial\. Enter 2027-03-05"):
        read_text(f"question,answer\n{text},46451")
    assert read_text(f"question,answer,type\n{text},46451,number")[0].answers == ("46451",)


def test_date_serial_in_numeric_question_is_a_number():
    assert read_text('question,answer\n"When the line stopped, how many parts were made?",46451')[0].type == "number"


@pytest.mark.parametrize(
    "first_row",
    ["The grey metal is,copper,tin,zinc,lead,C", "Each test case needs a,question,topic,subject,group,C"],
)
def test_headerless_choices_preserve_the_first_row(first_row):
    questions = read_text(f"{first_row}\nWhich word comes first?,input,output,answer,id,A")
    assert [(len(question.choices), *question.answers) for question in questions] == [(4, "C"), (4, "A")]


@pytest.mark.parametrize("first_cell", ["17", "The depot holds 14 crates."])
def test_headerless_choices_after_another_column_are_not_shifted(first_cell):
    with pytest.raises(UserError, match="--column 'Column 2=question' --column 'Column 6=answer'"):
        read_text(f"{first_cell},Which material was ordered?,copper,tin,zinc,C")


def test_first_row_that_could_be_a_header_is_restored_by_position():
    data = b"Name a metal,iron\nWho?,Mara\nWhy?,wear"
    with pytest.raises(UserError, match="first row as a question, not a header, add --column 'Column 1=question'"):
        read_questions(data, "q.csv")
    questions = read_questions(data, "q.csv", {"Column 1": "question", "Column 2": "answer"})
    assert [question.answers[0] for question in questions] == ["iron", "Mara", "wear"]


def test_headerless_suggestion_ignores_field_paths():
    with pytest.raises(UserError, match="--column 'Column 1=question' --column 'Column 2=answer'"):
        read_text('item,extra\n"{""question"": ""Who?""}",x')


def test_row_of_header_words_does_not_drop_the_rows_above():
    assert len(read_text("Name a grey metal,zinc\ntopic,subject\nName a red metal,copper")) == 3
    with pytest.raises(UserError, match="Row 1: this question is above the header"):
        read_text("Name a grey metal,zinc\nproblem,solution\nName a red metal,copper")


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "rows",
    [
        'question,answer\n"Who said it?,Mara\nWhich belt?,007\nName the pipe of 12",copper\nWhy?,wear',
        'question,answer\nWho said it?,"Mara\nHow long is it?,12"\nWhy?,wear',
        'id,question,answer\n1,"Who said it?,Mara\n2,How long is it?,12"\n3,Why?,wear',
        '"Who said it?,Mara\nName the pipe of 12",copper',
    ],
)
def test_stray_quotes_do_not_merge_rows(rows, separator):
    with pytest.raises(UserError, match="a double quote joins lines"):
        read_text(rows.replace(",", separator))


@pytest.mark.parametrize("text", ["Mara left, and then Tomas.\nWho was last?", "It costs 1,000\nHow much is it?"])
def test_cell_with_a_comma_and_a_line_break_is_one_cell(text):
    assert read_text(f'question,answer\n"{text}",x')[0].question == text


@pytest.mark.parametrize(
    "text",
    [
        "Which metal is grey?,copper,tin,zinc,lead,c\nWhich came second?,copper,tin,zinc,lead,B",
        "Which metal is grey?,copper,tin,zinc,lead,C,\nWhich came second?,copper,tin,zinc,lead,B,",
        "Metals quiz\nWhich metal is grey?,copper,tin,zinc,lead,C\nWhich came second?,copper,tin,zinc,lead,B",
        "Which metal is grey?,copper,tin,zinc,lead,C\nWhich came\tsecond?,copper,tin,zinc,lead,B",
    ],
)
def test_headerless_choices_tolerate_format_variants(text):
    assert [(len(question.choices), question.answers[0].upper()) for question in read_text(text)] == [
        (4, "C"),
        (4, "B"),
    ]


@pytest.mark.parametrize(("column", "expected"), [("any_answer", ("Lee", "Kim")), ("All answers", ('["Lee", "Kim"]',))])
def test_column_named_after_an_answer_field_is_mapped_to_it(column, expected):
    (question,) = read_text(json.dumps({"question": "Which managers signed?", column: ["Lee", "Kim"]}), "q.jsonl")
    assert question.answers == expected
