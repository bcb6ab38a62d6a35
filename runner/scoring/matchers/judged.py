"""Matchers for the open-ended types, which a judge or a reviewer grades."""

import re
import unicodedata

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.models import FinalAnswer, Score

_PUNCTUATION_TABLE = str.maketrans("‘’“”", "''\"\"")
_BOLD_PATTERN = re.compile(r"(?<!\w)\*\*([^*\n]+)\*\*(?!\w)")
# The group matches a unit symbol, whose case is significant: 5 mW is not 5 MW.
_WORD_PATTERN = re.compile(r"(\d ?[^\W\d]{1,3}\b)|[^\W\d]+")


def normalize_wording(text: str) -> str:
    """Normalize letter case, whitespace, quotation marks, bold markup and the final period of `text`."""
    text = " ".join(unicodedata.normalize("NFC", text).translate(_PUNCTUATION_TABLE).split())
    text = _BOLD_PATTERN.sub(r"\1", text).removesuffix(".").removesuffix("。")
    return _WORD_PATTERN.sub(lambda match: match[1] or match[0].casefold(), text)


def score_open_ended(question: Question, answer: FinalAnswer) -> Score:
    return Score("review", answer.text, "The answer is open-ended, so a judge or a reviewer grades it.")


def score_reference(question: Question, answer: FinalAnswer) -> Score:
    text = normalize_wording(answer.text)
    if not answer.tool_calls and {text, text.removeprefix("answer: ")} & set(map(normalize_wording, question.answers)):
        return Score("correct", answer.text, "It equals the reference answer.")
    return score_open_ended(question, answer)
