"""Scorers that users write in Python. Only the process that has the function can score with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from thinkworth.db.tables import PENDING_REASON
from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.extraction.thinking import split_thinking
from thinkworth.runner.scoring.models import Reply, Score
from thinkworth.runner.scoring.scorer import format_field, score_incomplete_reply


@dataclass(frozen=True, slots=True)
class ScorerReply:
    """A complete reply without its thinking."""

    text: str
    tool_calls: tuple[dict[str, Any], ...] = ()  # each call is {"name": …, "arguments": JSON text}


# True is correct, False is wrong and None is `review`. A pair adds the reason.
type ScorerResult = bool | tuple[bool | None, str] | None
type ScorerFunction = Callable[[Question, ScorerReply], ScorerResult]


def defer_score(reply: Reply) -> Score:
    """Return the score that `reply` has until the custom scorer sees it. A cut-off or empty reply's is final."""
    split_reply = split_thinking(reply.content, reply.starts_in_thinking)
    return score_incomplete_reply(reply, split_reply) or Score("review", None, PENDING_REASON)


@dataclass(frozen=True)
class CustomScorer:
    name: str
    function: ScorerFunction

    def score_reply(self, question: Question, reply: ScorerReply) -> Score:
        """Call the function. An exception or an invalid return value gives `review`, with the cause."""
        try:
            score = self._convert_result(self.function(question, reply))
        except Exception as error:
            score = Score("review", None, f'The scorer "{self.name}" raised {type(error).__name__}: {error}')
        return Score(score.outcome, None, format_field(score.reason))

    def _convert_result(self, result: object) -> Score:
        import numpy as np

        subject = f'The scorer "{self.name}"'
        match result:
            case tuple((grade, str(reason))):
                detail = f": {reason}" if reason.strip() else "."
            case _:
                grade, detail = result, "."
        if grade is None:
            return Score("review", None, f"{subject} returned None{detail}")
        # A number is refused: 0 and 1 may be an index, a count or partial credit.
        if not isinstance(grade, bool | np.bool_):
            expected_values = "True, False or None, optionally paired with a reason"
            return Score("review", None, f"{subject} must return {expected_values} (got {result!r:.80}).")
        if grade:
            return Score("correct", None, f"{subject} grades it as correct{detail}")
        return Score("wrong", None, f"{subject} grades it as wrong{detail}")
