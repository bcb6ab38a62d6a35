"""Matching of unambiguous short forms of an expected answer: a surname, or most of a long phrase."""

import re

from thinkworth.runner.scoring.parsing.phrase_search import Phrase, Span, TokenizedText, split_items
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS, find_words, is_number, tokenize_words

_FULL_NAME = re.compile(r"(?:[A-Z][\w.'-]{0,30} ){1,3}[A-Z][a-z][\w']{1,30}")
# Words that a short form may not drop, since they distinguish two referents.
_DISTINGUISHING_WORDS = tokenize_words(
    "not no non without left right upper lower top bottom front rear back inner outer north south east west new old"
    " before after until since early late mid over under more less high low large small last next vice deputy jr sr"
)
_WORDS_BEFORE = re.compile(r"(?:\b\w{1,30}[ -]){1,6}$")
_WORDS_AFTER = re.compile(r"(?:[ -]\w{1,30}){1,6}")
_MAX_PHRASE_WORDS = 12
_MAX_CONTEXT_LENGTH = 50_000


def find_short_spans(
    expected: str, phrase: Phrase, reply: TokenizedText, features: QuestionFeatures, context: str
) -> list[Span]:
    """Return the spans of a short form of `phrase`. English only: Chinese and Vietnamese tokens are subwords."""
    if features.language != "en" or not 1 < len(phrase) <= _MAX_PHRASE_WORDS or reply.vocabulary.isdisjoint(phrase):
        return []
    is_name = features.expects_person and _FULL_NAME.fullmatch(expected) is not None
    for short_form, omission, is_prefix in _list_truncations(phrase, features, is_name):
        spans = reply.find_spans(short_form)
        if len(features.get_novel_words(short_form)) == 1 and not is_name:  # a lowercase word may be incidental
            spans = [(start, end) for start, end in spans if end - start > 2 and reply.text[start].isupper()]
        if not spans or len(split_items(expected)) > 1:
            continue
        passage = TokenizedText(context[:_MAX_CONTEXT_LENGTH], False)
        if not any(_has_competitor(text, short_form, omission, is_prefix, is_name) for text in (reply, passage)):
            return spans
    return []


def _list_truncations(phrase: Phrase, features: QuestionFeatures, is_name: bool) -> list[tuple[Phrase, Phrase, bool]]:
    """List the valid truncations of `phrase` as (short_form, omission, is_prefix)."""
    indexes = [len(phrase) - 1] if is_name else range(1, len(phrase))
    truncations = [(phrase[index:], phrase[:index], True) for index in indexes]
    truncations += [(phrase[:index], phrase[index:], False) for index in indexes if not is_name]
    return [
        (short_form, omission, is_prefix)
        for short_form, omission, is_prefix in truncations
        if not any(word in _DISTINGUISHING_WORDS or is_number(word) for word in omission)
        and (is_name or all(len(word) > 1 for word in omission))  # a single letter is a label, as in "grade A"
        and len(features.get_novel_words(short_form)) >= _get_min_length(features.get_novel_words(omission), is_name)
    ]


def _get_min_length(dropped_keywords: Phrase, is_name: bool) -> int:
    """Return the minimum count of retained words: 1 for a surname, or if the question has the dropped words."""
    return 1 if is_name or not dropped_keywords else max(2, len(dropped_keywords))


def _has_competitor(text: TokenizedText, short_form: Phrase, omission: Phrase, is_prefix: bool, is_name: bool) -> bool:
    """Return whether `text` substitutes another word for `omission`, as in Erik Lind for Mara Lind."""
    for start, end in text.find_spans(short_form):
        prefix_match = _WORDS_BEFORE.search(text.text, max(start - 80, 0), start) if is_prefix else None
        if not (match := prefix_match if is_prefix else _WORDS_AFTER.match(text.text, end)):
            continue
        neighbors = find_words(match[0])[:: -1 if is_prefix else 1]
        neighbor = next((word for word in neighbors if word.token not in omission), None)
        if neighbor and neighbor.token not in STOP_WORDS and (not is_name or match[0][neighbor.start].isupper()):
            return True
    return False
