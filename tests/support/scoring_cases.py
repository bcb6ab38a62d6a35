"""Helpers for tables of replies and their expected outcomes. All outcomes are model-labelled."""

import re

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.answer_types import infer_type
from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply

EXPECTED_BY_TYPE = {
    "number": "6", "text": "Mara Lind", "choice": "A", "yes_no": "yes", "date": "2027-03-05", "time": "13:00",
    "datetime": "2027-03-05 13:00", "list": "red, 3", "regex": "[a-z]+", "contains": "a", "json": '{"a": 1}',
    "tool_call": '{"name": "f", "arguments": {"a": 1}}', "expression": "x+1", "reference": "Call the desk.",
}  # fmt: skip


def parse_table(text):
    r"""Parse one case per line, with " | " between cells and \n for a line break."""
    return [tuple(re.sub(r"\\n", "\n", line).split(" | ")) for line in text.strip().splitlines()]


def build_question(question, expected, **fields):
    answers = (expected,) if isinstance(expected, str) else tuple(expected)
    fields.setdefault("type", infer_type(question, answers, fields.get("choices", ())))
    return Question(id="q", question=question, answers=answers, **fields)


def get_outcome(question, expected, reply, **fields):
    score = score_reply(build_question(question, expected, **fields), Reply(reply) if isinstance(reply, str) else reply)
    assert "could not read" not in score.reason
    return score.outcome
