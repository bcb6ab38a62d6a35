"""Input and output types of the scorer."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

Outcome = Literal["correct", "wrong", "review", "cut_off", "no_answer", "error"]
FieldOutcome = Literal["correct", "review", "wrong"]  # ordered from best to worst


@dataclass(frozen=True, slots=True)
class Reply:
    """A raw server reply. `content` may contain thinking that the server did not separate."""

    content: str
    reasoning: str = ""
    finish_reason: str | None = None
    tool_calls: tuple[dict[str, Any], ...] = ()  # each call is {"name": …, "arguments": JSON text}
    starts_in_thinking: bool = False  # the prompt opened a thinking block that the server did not separate


@dataclass(frozen=True, slots=True)
class FinalAnswer:
    """The part of a reply that a scorer receives. It never includes thinking."""

    text: str
    is_explicit: bool = False  # True if `text` was labelled or boxed; if False, `text` is the entire reply
    bold_spans: tuple[str, ...] = ()
    tool_calls: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True, slots=True)
class Score:
    outcome: Outcome
    extracted: str | None
    reason: str  # a single-line explanation of `outcome`
    schema_valid: bool | None = None  # None if there is no response schema, or it could not be applied
    field_outcomes: dict[str, FieldOutcome] | None = None  # by field path; None unless the expected answer has fields


def select_worst(outcomes: Iterable[FieldOutcome]) -> FieldOutcome:
    return max(outcomes, key=("correct", "review", "wrong").index, default="correct")


def select_best(scores: Iterable[Score]) -> Score:
    """Return the best of `scores`, since matching any one accepted answer suffices."""
    best_score = None
    for score in scores:
        if score.outcome == "correct":
            return score
        if best_score is None or (score.outcome == "review" != best_score.outcome):
            best_score = score
    return best_score or Score("review", None, "The question has no valid expected answer.")
