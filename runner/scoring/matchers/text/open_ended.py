"""Detection of expected answers that allow paraphrase, for which a token mismatch is inconclusive."""

import re

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.models import FinalAnswer
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS

_SENTENCE = re.compile(r"[^\Wa-z\d]\S*(?= .*\b[a-zà-ỹ]{3,}\b)(?: \S+){2,}(?<!\b[A-Z])[.!]|[^\n]{6,}[。！]", re.DOTALL)
_NEGATION = re.compile(r"(?i)\b(?:not|no|cannot|không)\b|n't|[不没无未]")
_LOWERCASE_WORD = re.compile(r"(?<![\w'-])[a-zà-ỹ]{3,}")
_MIN_PROSE_WORDS = 7
_MIN_DESCRIPTION_WORDS = 4  # with this many content words, even a short reply may be a paraphrase
_MAX_LOCATION_ANSWERS = 8  # a longer list of accepted answers is assumed to cover its variants
_CALL = r"^[\w.]+\((?!s\))[a-z\d][^()]*\)$"  # matches O(log n) and print(x), but not the plural "item(s)"
_TEXT_WRAPPER = re.compile(r"\\text(?:bf)?\{([A-Za-z ]+)\}")
_OPERATOR = re.compile(
    rf"{_CALL}|[<>=≤≥≠^√±\\]|[\w)] ?\+ ?[\w(]|^[(\[].*[,;].*[)\]]$|(?:\b|\d)[a-z] ?- ?\d|\d ?- ?\d*[a-z]\b"
)
_FORMULA = re.compile(r"[<>=≤≥≠^√π\\]")


def is_sentence(expected: str) -> bool:
    return expected.endswith((".", "!", "。", "！")) and _SENTENCE.fullmatch(expected) is not None


def is_call(expected: str) -> bool:
    """Return whether the parentheses of `expected` contain an argument, which a reply may not omit."""
    return re.match(_CALL, expected) is not None


def may_be_refusal(question: Question) -> bool:
    """Return whether an accepted answer may itself be a refusal."""
    return question.type == "text" and any(is_sentence(text) and _NEGATION.search(text) for text in question.answers)


def has_operators(expected: str, reply: str) -> bool:
    """Return False if `expected` has operators, which token matching ignores, and `reply` lacks its exact text."""
    return not _OPERATOR.search(expected) or _compact_formula(expected) in _compact_formula(reply)


def _compact_formula(text: str) -> str:
    return "".join(text.casefold().replace("\\", "").split())


def is_description_in_prose(expected: str, answer: FinalAnswer, features: QuestionFeatures) -> bool:
    """Return whether a partial match is unsafe, as in "the portal was retired" for "use the portal"."""
    return _is_prose(answer) and expected[0].isupper() and _count_common_words(expected, features) > 1


def explain_mismatch(question: Question, answer: FinalAnswer, features: QuestionFeatures) -> str | None:
    """Return the reason that a token mismatch is inconclusive, or None if `answer` is wrong."""
    accepted_answers = [_TEXT_WRAPPER.sub(r"\1", expected) for expected in question.answers]
    if all(map(_OPERATOR.search, accepted_answers)) or (answer.is_explicit and _FORMULA.search(answer.text)):
        return "The expected answer or the reply mixes mathematics with words, so the rules cannot compare them."
    min_word_count = 1 if _is_prose(answer) else _MIN_DESCRIPTION_WORDS
    if all(" " in text and _count_common_words(text, features) >= min_word_count for text in accepted_answers):
        return "The expected answer is a description, and the reply may paraphrase it."
    if question.context:  # the passage determines the form of a name
        return None
    is_location = features.expects_location and not features.expects_person
    if is_location and not answer.is_explicit and len(accepted_answers) <= _MAX_LOCATION_ANSWERS:
        return "It may name a location that contains the expected answer, or lies within it."
    if features.expects_person and any(_has_name_variant(expected, answer.text) for expected in accepted_answers):
        return "It has the expected surname and initial, and may be another form of the name."
    return None


def _is_prose(answer: FinalAnswer) -> bool:
    return not answer.is_explicit and answer.text.count(" ") + 1 >= _MIN_PROSE_WORDS


def _count_common_words(expected: str, features: QuestionFeatures) -> int:
    """Count the words of `expected` that are neither names nor stop words."""
    return sum(not STOP_WORDS.issuperset(features.tokenize_text(word)) for word in _LOWERCASE_WORD.findall(expected))


def _has_name_variant(expected: str, text: str) -> bool:
    surname = expected.rpartition(" ")[2]
    if surname == expected or surname not in text or not expected[0].isupper():
        return False
    return re.search(rf"\b{expected[0]}[\w.]{{0,20}}(?: [A-Z][\w.]{{0,20}})? {re.escape(surname)}\b", text) is not None
