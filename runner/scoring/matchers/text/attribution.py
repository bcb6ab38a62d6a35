"""Detection of unasserted mentions: "not the supervisor, X", "I doubt that X" or "X refused to sign"."""

import re

from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS, tokenize_words

_WINDOW = 64  # number of characters scanned before a span
_NEGATION_PREFILTER = re.compile(r"[Nn]ot |n't|never|[不并]|hông")
_NEGATED_WORDS = re.compile(r"(?:\b[Nn]ot|n't|\bnever) (?:(?:need|have|get|able) to )?(?P<words>(?:[a-z]+ ){1,5})$")
_NEGATED_ROLE = re.compile(
    r"(?:\b[Nn]ot|n't) (?:(?!(?:but|only|just|is|was|until|than|as|and|except|without|[a-z]+ly)\b)"
    r"[a-z]+(?: |, | \()){1,5}$"
    r"|(?:不是|并非)(?:(?![而是])[\u4e00-\u9fff]){1,5}$|[Kk]hông phải (?:là )?(?:(?!mà |là )[a-zà-ỹ]+,? ){1,3}$"
)
_CLAUSE_END = re.compile(r"[.,;!)。]|$")
_UNASSERTED_PREFIX = re.compile(
    r"(?:\b(?:(?:I doubt|doubtful|unlikely|no (?:evidence|sign|record|indication)|not true) that|unclear (?:whether|if)"
    r"|(?:might|may|would) (?:think|expect|assume)(?: that)?|(?:first|initially) (?:I )?thought)(?: it (?:is|was))?"
    r"|\b(?:reports? to|(?:assistant|deputy|colleague) (?:of|to)|(?:far|apart|aside) from"
    r"|(?:which|that) (?:replace|supersede)[sd]))"
    r" (?:the )?$"
)
_UNASSERTED_SUFFIX = re.compile(
    r" (?:(?:refused|declined|forgot|(?:was|were) (?:supposed|meant)) to|(?:was|were) (?:fine|intact|absent))\b"
    r"|拒绝|本应| (?:đã )?từ chối"
)
_CITATION_PREFIX = re.compile(r"\b(?:[Aa]ccording to|Theo) $")


def is_unasserted(text: str, start: int, end: int, features: QuestionFeatures) -> bool:
    """Return whether `text[start:end]` is mentioned but not asserted, ignoring cues that the question contains."""
    prefix = text[max(start - _WINDOW, 0) : start]
    if match := _UNASSERTED_PREFIX.search(prefix) or _UNASSERTED_SUFFIX.match(text, end):
        return features.keywords.isdisjoint(features.tokenize_text(match[0]))
    if features.has_negation or not _NEGATION_PREFILTER.search(prefix):
        return False
    if (negation := _NEGATED_WORDS.search(prefix)) and _restates_question(negation["words"], features):
        return True
    is_name = not text[start].islower()
    return bool(is_name and _CLAUSE_END.match(text, end) and _NEGATED_ROLE.search(prefix))


def is_cited(text: str, start: int) -> bool:
    """Return whether "according to" precedes `start`."""
    return _CITATION_PREFIX.search(text, max(start - 16, 0), start) is not None


def _restates_question(words: str, features: QuestionFeatures) -> bool:
    """Return whether `words` only restates the question, like "replace the" for "Which part was replaced?"."""
    content_words = set(tokenize_words(words)) - STOP_WORDS
    return all(any(keyword.startswith(word) for keyword in features.keywords) for word in content_words)
