import pytest
from support.scoring_cases import build_question

from thinkworth.runner.scoring.answer_types import get_answer_error, infer_type

ANSWERS_BY_TYPE = {
    "number": [
        "6",
        "-0.5",
        "12%",
        "1,250",
        "$29.00",
        "3/4",
        "2.5 million",
        "17 seconds",
        "four",
        "500万",
        "1685年",
        "56,2%",
    ],
    "text": [
        "007",
        "None",
        "B",
        "WO-0042",
        "1.2.3",
        "1950s",
        "2A",
        "May",
        "Seven Samurai",
        "23–16",
        "三号产线",
        "+84 912 345 678",
        "12345678901234567890",
        "555-1234",
        "[citation needed]",
        "NaN",
        "一般",
        "4K",
        "10.0.0.1",
    ],
    "yes_no": ["Yes", "no", "TRUE", "是", "Không"],
    "date": [
        "2027-03-05",
        "01/02/2024",
        "5 March 2027",
        "25/03/2027",
        "2027年3月5日",
        "ngày 5 tháng 3 năm 2027",
        "October 2016",
    ],
    "time": ["13:00", "1:30 pm", "9am"],
    "datetime": ["2027-03-05 13:00", "2027-03-05T13:00:00", "5 March 2027 at 1 pm"],
    "json": ['{"a": 1}', "[1, 2]"],
    "tool_call": ['{"name": "f", "arguments": {}}'],
}


@pytest.mark.parametrize(
    ("expected", "answer_type"),
    [(answer, answer_type) for answer_type, accepted_answers in ANSWERS_BY_TYPE.items() for answer in accepted_answers],
)
def test_expected_answer_is_valid_for_inferred_type(expected, answer_type):
    assert infer_type("What is it?", [expected]) == answer_type
    assert get_answer_error(build_question("What is it?", expected)) is None


@pytest.mark.parametrize(
    ("question", "answers", "answer_type"),
    [
        ("Which?\nA. red\nB. blue", ["B"], "choice"),
        ("Which? A) red B) blue", ["blue"], "choice"),
        ("哪个？A、红 B、蓝", ["B"], "choice"),
        ("Did A. Lind or B. Berg sign?", ["Berg"], "text"),
        ("Which firmware version is installed?", ["2.10"], "text"),
        ("How old?", ["74", "seventy-four"], "number"),
        ("Which?", ["74", "unknown"], "text"),
    ],
)
def test_inference_uses_question_and_all_answers(question, answers, answer_type):
    assert infer_type(question, answers) == answer_type


@pytest.mark.parametrize(
    ("expected", "fields", "cause"),
    [
        ("many", {"type": "number"}, "not one number"),
        ("6 or 8", {"type": "number"}, "not one number"),
        ("6", {"tolerance": "-1"}, "tolerance"),
        ("Paris", {"tolerance": "1"}, "only to numbers"),
        ("(", {"type": "regex"}, "not a valid regular expression"),
        ("((a{999}){999}){999}", {"type": "regex"}, "too large"),
        ("E", {"choices": ("x", "y")}, "from A to B"),
        ("blue", {"type": "choice"}, "lists no choices"),
        ("{a: 1}", {"type": "json"}, "not valid JSON"),
        ("[" * 100_000, {"type": "json"}, "not valid JSON"),
        ('{"a": 1}', {"type": "tool_call"}, "not a tool call"),
        ('{"name": "f", "arguments": {}}', {"tools": ({"function": {"name": "g"}},)}, "not among"),
        ("2027-02-30", {"type": "date"}, "not one date"),
        ("25:00", {"type": "time"}, "time of day"),
        ("maybe", {"type": "yes_no"}, "neither yes nor no"),
        (" ", {}, "empty"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_invalid_expected_answer_error_names_cause(expected, fields, cause):
    assert cause in get_answer_error(build_question("What is it?", expected, **fields))
