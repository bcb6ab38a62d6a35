"""The expected result of each file in the public `layouts` directory."""

import json
from string import ascii_uppercase

from support.helpers import SHARED_DATA

from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply

LAYOUT_FILES = sorted(path.name for path in SHARED_DATA.glob("layouts/*") if path.name != "expected.json")
REJECTED_FILE = "uncalculated_formula.xlsx"
REJECTION_CAUSE = "Row 2: the answer cell has a formula that was never calculated"


def get_outcome(question, answer):
    return score_reply(question, Reply(f"Answer: {answer}")).outcome


def assert_expected_result(name, questions):
    question = questions[0]
    if name == "multi_select.jsonl":
        assert question.answers == ("A, C",)
        assert [get_outcome(question, answer) for answer in ("A, C", "A")] == ["correct", "wrong"]
    elif name == "numeric_cells.xlsx":
        assert [float(question.answers[0]) for question in questions] == [1.125, 1250, 12.5]
        assert list(map(get_outcome, questions, ["1,125", "1250", "12.5"], strict=True)) == ["correct"] * 3
        assert list(map(get_outcome, questions, ["1125", "1,25", "13"], strict=True)) == ["wrong"] * 3
    else:
        expected = json.loads((SHARED_DATA / "layouts" / "expected.json").read_text())[name]
        (answer,) = question.answers
        assert (question.choices[ascii_uppercase.index(answer)] if question.choices else answer) == expected["answer"]
        assert expected["prompt_contains"] in build_messages(question)[-1]["content"]
        assert get_outcome(question, expected["answer"]) == "correct"
