"""Fuzzy matching for replies without an exact match. Similarity usually yields `review`, rarely `correct`."""

import re
from collections.abc import Callable
from functools import cache, partial

from thinkworth.runner.scoring.models import Score
from thinkworth.runner.scoring.parsing.phrase_search import Phrase, TokenizedText, split_items, tokenize_phrase
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS, is_han, is_number, strip_accents

_NEXT_NAME = re.compile(r" [A-Z][a-z]")
_MIN_SIMILARITY = 0.75  # normalized Levenshtein similarity
_STEM_LENGTH = 5  # length of a shared prefix, as in "distil" and "distillation"
_DESCRIPTION_WORDS = 4  # an expected answer with this many words may be paraphrased
_STRICT_ANSWER_COUNT = 4  # with at least this many accepted answers, a 50% overlap occurs by chance
_EXHAUSTIVE_ANSWER_COUNT = 24  # with at least this many accepted answers, partial matches occur by chance

_MISMATCH = Score("wrong", None, "It differs from the expected answer.")


def is_similar(expected: str, reply: TokenizedText, features: QuestionFeatures) -> bool:
    return FuzzyMatcher(reply, features, answer_count=1).score_similarity(expected).outcome != "wrong"


class FuzzyMatcher:
    """Approximate matcher of one tokenized reply against each accepted answer."""

    def __init__(self, reply: TokenizedText, features: QuestionFeatures, answer_count: int) -> None:
        self._reply, self._features, self._is_strict = reply, features, answer_count >= _STRICT_ANSWER_COUNT
        self._is_exhaustive = answer_count >= _EXHAUSTIVE_ANSWER_COUNT
        self._novel_words = features.get_novel_words(reply.tokens)
        self._keywords = self._novel_words or tuple(word for word in reply.tokens if word not in STOP_WORDS)
        self._vocabulary = set(self._keywords)
        self._similarity_cache: dict[str, bool] = {}  # accepted answers often share words
        self._stems = {word[:length] for word in self._vocabulary for length in (_STEM_LENGTH - 1, _STEM_LENGTH)}

    def score_similarity(self, expected: str) -> Score:
        reply, features = self._reply, self._features
        phrase = tokenize_phrase(expected, features.is_vietnamese)
        if not phrase:
            return _request_review("It has the expected symbols among others.") if expected in reply.text else _MISMATCH
        if not STOP_WORDS.issuperset(phrase) and reply.find_spans(phrase):
            return _request_review("It differs from the expected answer by a suffix.")
        expected_words = features.get_novel_words(phrase)
        is_plain_question = not features.has_negation and not features.has_alternatives
        if expected_words and self._novel_words == expected_words and is_plain_question:
            return Score("correct", None, "It equals the expected answer, apart from words in the question.")
        expected_words = expected_words or phrase
        if not self._keywords or _has_number_conflict(expected_words, self._keywords):
            return _MISMATCH
        if not self._is_strict and _is_other_script(expected_words, self._keywords):
            return _request_review("It is in another script than the expected answer, and may be a translation.")
        if features.is_vietnamese and reply.text.isascii():
            expected_words = tuple(map(strip_accents, expected_words))
        return self._score_overlap(expected, expected_words)

    def _score_overlap(self, expected: str, expected_words: Phrase) -> Score:
        reply_words = self._vocabulary
        matches = [word for word in expected_words if word in reply_words]
        if self._is_strict and not matches and not all(map(self._has_similar_word, expected_words)):
            return _MISMATCH
        if self._is_exhaustive and len(matches) < len(expected_words) and len(reply_words) > _DESCRIPTION_WORDS:
            return _MISMATCH
        similar_words = [word for word in expected_words if word not in reply_words and self._has_similar_word(word)]
        if len(matches) > 1:  # count only words in one sentence, to exclude chance matches
            matches = max(
                ([word for word in matches if word in words] for words in self._reply.sentence_words), key=len
            )
        match_count = len(matches) + len(similar_words)
        if match_count == len(expected_words):
            return _request_review("It has the expected words, but spelt or arranged differently.")
        if matches and reply_words <= set(expected_words):
            return _request_review("It gives only part of the expected answer.")
        if self._is_strict:
            has_overlap = len(matches) * 2 > len(expected_words)
        else:
            has_overlap = match_count * (3 if len(expected_words) >= _DESCRIPTION_WORDS else 2) >= len(expected_words)
        if has_overlap and not _has_different_name(expected, {*matches, *similar_words}, self._reply):
            return _request_review("It shares some of the expected words.")
        return _MISMATCH

    def _has_similar_word(self, word: str) -> bool:
        if len(word) < 4 or is_number(word):
            return False
        if word not in self._similarity_cache:
            has_stem = word[:_STEM_LENGTH] in self._stems
            self._similarity_cache[word] = has_stem or _load_spelling_matcher()(word, self._vocabulary) is not None
        return self._similarity_cache[word]


def _request_review(reason: str) -> Score:
    return Score("review", None, reason)


def _has_number_conflict(expected_words: Phrase, reply_words: Phrase) -> bool:
    """Return whether both phrases have numbers and share none, as "line 3" and "line 13" do."""
    if len(reply_words) > len(expected_words) + 2:
        return False
    expected_numbers, reply_numbers = set(filter(is_number, expected_words)), set(filter(is_number, reply_words))
    return bool(expected_numbers and reply_numbers) and not expected_numbers & reply_numbers


def _is_other_script(expected_words: Phrase, reply_words: Phrase) -> bool:
    has_number = is_number(expected_words[0]) or is_number(reply_words[0])
    return not has_number and all(is_han(word) != is_han(expected_words[0]) for word in reply_words)


def _has_different_name(expected: str, matches: set[str], reply: TokenizedText) -> bool:
    """Return whether `reply` changes a name (Prince Philip for Prince Charles) or omits one from a list."""
    names = [tokenize_phrase(item, reply.is_vietnamese) for item in split_items(expected) if item[0].isupper()]
    if len(names) > 1 and " and " in expected:
        return any(matches.isdisjoint(name) and reply.vocabulary.isdisjoint(name) for name in names)
    if len(names) != 1 or len(names[0]) != 2 or matches != {names[0][0]}:
        return False
    return all(_NEXT_NAME.match(reply.text, end) for _, end in reply.find_spans(names[0][:1]) or [(0, len(reply.text))])


@cache
def _load_spelling_matcher() -> Callable[[str, set[str]], object]:
    from rapidfuzz import distance, process

    similarity = distance.Levenshtein.normalized_similarity
    return partial(process.extractOne, scorer=similarity, score_cutoff=_MIN_SIMILARITY)
