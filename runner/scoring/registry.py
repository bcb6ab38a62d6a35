"""The scorer interface, and the registry of scorers by answer type."""

from typing import NamedTuple, Protocol

from thinkworth.runner.questions.question import AnswerType, Question
from thinkworth.runner.scoring.matchers.choice import score_choice
from thinkworth.runner.scoring.matchers.date_time import score_datetime
from thinkworth.runner.scoring.matchers.expression import score_expression
from thinkworth.runner.scoring.matchers.item_list import score_list
from thinkworth.runner.scoring.matchers.judged import score_open_ended, score_reference
from thinkworth.runner.scoring.matchers.literal import score_contains, score_regex
from thinkworth.runner.scoring.matchers.numeric import score_number
from thinkworth.runner.scoring.matchers.text.matcher import score_text
from thinkworth.runner.scoring.matchers.tool_call import score_tool_call
from thinkworth.runner.scoring.matchers.yes_no import score_yes_no
from thinkworth.runner.scoring.models import FinalAnswer, Score
from thinkworth.runner.scoring.structured.fields import score_json


class Scorer(Protocol):
    def __call__(self, question: Question, answer: FinalAnswer) -> Score:
        """Score `answer` against `question`, which includes its context. Must be thread-safe."""


class ScorerSpec(NamedTuple):
    score: Scorer
    needs_full_reply: bool = False  # if True, `score` receives the whole reply except its thinking, without extraction
    accepts_tool_calls: bool = False  # if True, a reply that has only tool calls is an answer


SCORERS: dict[AnswerType, ScorerSpec] = {
    "number": ScorerSpec(score_number),
    "expression": ScorerSpec(score_expression),
    "text": ScorerSpec(score_text),
    "choice": ScorerSpec(score_choice),
    "yes_no": ScorerSpec(score_yes_no),
    "date": ScorerSpec(score_datetime),
    "time": ScorerSpec(score_datetime),
    "datetime": ScorerSpec(score_datetime),
    "list": ScorerSpec(score_list),
    "regex": ScorerSpec(score_regex, needs_full_reply=True),
    "contains": ScorerSpec(score_contains, needs_full_reply=True),
    "json": ScorerSpec(score_json, needs_full_reply=True),
    "tool_call": ScorerSpec(score_tool_call, needs_full_reply=True, accepts_tool_calls=True),
    "reference": ScorerSpec(score_reference, needs_full_reply=True, accepts_tool_calls=True),
    "rubric": ScorerSpec(score_open_ended, needs_full_reply=True, accepts_tool_calls=True),
    "faithfulness": ScorerSpec(score_open_ended, needs_full_reply=True, accepts_tool_calls=True),
    "preference": ScorerSpec(score_open_ended, needs_full_reply=True, accepts_tool_calls=True),
}
