"""Value types for generated documents and their expected answers."""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

from thinkworth.runner.questions.question import AnswerType


class FormattedInt(int):
    """An amount of money, a date or a time: an integer that formats as localized `text`."""

    text: str
    type: AnswerType
    expected: str

    def __new__(cls, value: int, text: str, answer_type: AnswerType, expected: str) -> Self:
        instance = super().__new__(cls, value)
        instance.text, instance.type, instance.expected = text, answer_type, expected
        return instance

    def __format__(self, spec: str) -> str:
        return self.text


@dataclass(slots=True)
class Name:
    """The accepted forms of a name. Documents use `forms[0]`."""

    forms: tuple[str, ...]

    def __format__(self, spec: str) -> str:
        return self.forms[0]


Answer = int | Name
AnswersByTopic = dict[str, Answer]  # expected answers, keyed by the question's TOML key


class Facts(NamedTuple):
    """One document: its rows are the fields `a`, `b` and `c`, and each category has easy, medium and hard answers."""

    fields: dict[str, object]
    extraction: tuple[AnswersByTopic, AnswersByTopic, AnswersByTopic]
    cross_paragraph: tuple[AnswersByTopic, AnswersByTopic, AnswersByTopic]
    arithmetic: tuple[AnswersByTopic, AnswersByTopic, AnswersByTopic]


@cache
def make_time(minutes: int) -> FormattedInt:
    text = f"{minutes // 60:02}:{minutes % 60:02}"
    return FormattedInt(minutes, text, "time", text)


def serialize_answer(answer: Answer) -> tuple[AnswerType, tuple[str, ...]]:
    if isinstance(answer, Name):
        return "text", answer.forms
    if isinstance(answer, FormattedInt):
        return answer.type, (answer.expected,)
    return "number", (str(answer),)
