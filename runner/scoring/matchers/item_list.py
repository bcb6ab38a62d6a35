"""Matcher for unordered list answers."""

import re
from dataclasses import replace

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.matchers.text.fuzzy import is_similar
from thinkworth.runner.scoring.models import FinalAnswer, Score, select_best
from thinkworth.runner.scoring.parsing.json_parser import parse_json
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.phrase_search import Phrase, TokenizedText, split_items, tokenize_phrase
from thinkworth.runner.scoring.parsing.polarity import OR_PATTERN, is_denied, split_sentences
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures, get_features
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS

_PARENTHETICAL = re.compile(r"\([^()]{0,200}\)|\b(?:but )?not [^,;\n]{1,60}")
_PREAMBLE = re.compile(r"^[^\n:]{0,200}:(?!\d)")
_COMMA_IN_NUMBER = re.compile(r"(?<=\d),(?=\d)")
_MAX_ITEM_WORDS = 4  # a longer item may be commentary


def parse_expected_items(expected: str) -> list[str]:
    """Split `expected` into items. The items of a JSON array may contain commas."""
    json_value = parse_json(expected)
    return [str(item) for item in json_value] if isinstance(json_value, list) else split_items(strip_markup(expected))


def score_list(question: Question, answer: FinalAnswer) -> Score:
    features = get_features(question.question)
    return select_best(_score_items(parse_expected_items(text), answer, features) for text in question.answers)


def _score_items(items: list[str], answer: FinalAnswer, features: QuestionFeatures) -> Score:
    if not any(_COMMA_IN_NUMBER.search(item) for item in items):
        answer = replace(answer, text=_COMMA_IN_NUMBER.sub(", ", answer.text))
    reply = TokenizedText(answer.text, features.is_vietnamese)
    phrases = [tokenize_phrase(item, features.is_vietnamese) for item in items]
    missing_items = [item for item, phrase in zip(items, phrases, strict=True) if not reply.affirms_phrase(phrase)]
    extra_items = _find_extra_items(phrases, answer, features)
    if missing_items:
        extra_texts = [TokenizedText(" ".join(item), features.is_vietnamese) for item in extra_items[:50]]
        are_similar = all(any(is_similar(item, text, features) for text in extra_texts) for item in missing_items)
        return Score("review" if are_similar else "wrong", answer.text, f"It lacks “{missing_items[0]}”.")
    if extra_items:
        is_single_list = answer.is_explicit or len(split_sentences(answer.text)) == 1
        is_certain = is_single_list and max(map(len, extra_items)) <= _MAX_ITEM_WORDS
        reason = f"It adds “{' '.join(extra_items[0])}” to the expected items."
        return Score("wrong" if is_certain else "review", answer.text, reason)
    end_indexes = (end for phrase in phrases for _, end in reply.find_spans(phrase))
    if not features.has_negation and any(is_denied(answer.text, end) for end in end_indexes):
        return Score("review", answer.text, "It names the expected items, and then denies something of one.")
    if OR_PATTERN.search(answer.text) and not any(OR_PATTERN.search(item) for item in items):
        return Score("review", answer.text, "It offers items as alternatives.")
    return Score("correct", answer.text, "It gives the expected items and no others.")


def _find_extra_items(phrases: list[Phrase], answer: FinalAnswer, features: QuestionFeatures) -> list[Phrase]:
    """Return the items of `answer` that are not in `phrases`, skipping long sentences with no expected word."""
    expected_words = {word for phrase in phrases for word in phrase}
    extra_items = []
    for sentence in split_sentences(_PARENTHETICAL.sub("", _PREAMBLE.sub("", answer.text))):
        items = [tokenize_phrase(item, features.is_vietnamese) for item in split_items(sentence)]
        is_long = len(tokenize_phrase(sentence, features.is_vietnamese)) > _MAX_ITEM_WORDS
        if is_long and all(map(expected_words.isdisjoint, items)):
            continue
        for item in items:
            novel_words = features.get_novel_words(item)
            is_known = (expected_words | STOP_WORDS).issuperset(novel_words or item)
            if (novel_words or len(items) > 1) and not is_known and not _contains_phrase(item, phrases):
                extra_items.append(item)
    return extra_items


def _contains_phrase(item: Phrase, phrases: list[Phrase]) -> bool:
    padded_text = f" {' '.join(item)} "
    return any(f" {' '.join(phrase)} " in padded_text or "".join(phrase) == "".join(item) for phrase in phrases)
