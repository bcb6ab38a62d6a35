"""Matcher for names and phrases, independent of reply length."""

import re
from dataclasses import replace
from functools import lru_cache
from itertools import chain

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.matchers.text import open_ended
from thinkworth.runner.scoring.matchers.text.context_checks import HEDGE_REASON, MatchContext
from thinkworth.runner.scoring.matchers.text.fuzzy import FuzzyMatcher
from thinkworth.runner.scoring.matchers.text.nationalities import list_adjectives
from thinkworth.runner.scoring.matchers.text.short_forms import find_short_spans
from thinkworth.runner.scoring.models import FinalAnswer, Score, select_best
from thinkworth.runner.scoring.parsing import phrase_search
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.phrase_search import Phrase, Span, TokenizedText, split_items, tokenize_phrase
from thinkworth.runner.scoring.parsing.polarity import OR_PATTERN
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures, get_features
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS

_BRACKETS = re.compile(r" ?\([^()]{0,200}(?:\)|$)")
_ACRONYM = re.compile(r"\(([A-Z]{3,8})\)")
_NAME_ALTERNATIVES = re.compile(r"([A-Z][^,]{2,60}) or ([A-Z][^,]{2,60})")
_LOCATION_AND_REGION = re.compile(r"([A-Z][^,]{2,60}), [A-Z][^,]{1,30}")
_ACCENTED_WORD = re.compile(r"\b[A-Za-z]++(?:[À-ž]++[a-z]++)+\b")
_NEXT_LOWERCASE_WORD = re.compile(r" (?!is\b)[a-z]")
_MIN_STRIPPED_LENGTH = 5  # a string with fewer letters may be a different word
_NOT_FOUND = Score("wrong", None, "It does not contain the expected answer.")
_MAX_SCORED_SPANS = 6  # spans scored per accepted answer, half from each end of the reply


def score_text(question: Question, answer: FinalAnswer) -> Score:
    if answer.text.casefold().rstrip(".。") in map(str.casefold, question.answers):
        return Score("correct", answer.text, "It equals the expected answer.")
    features = get_features(question.question)
    variants = _expand_variants(question.answers, features.expects_location, "nationality" in features.keywords)
    if features.language == "en" and not answer.text.isascii():
        variants += _restore_accents(variants, answer.text)
    reply = TokenizedText(answer.text, features.is_vietnamese)
    if all(map(open_ended.is_sentence, question.answers)) and not reply.contains_any(variants):
        return Score("review", answer.text, "The expected answer is a sentence, which it may paraphrase or contradict.")
    context = MatchContext(reply, answer, features, variants)
    candidates = [text for text in variants if reply.may_contain(tokenize_phrase(text, features.is_vietnamese))]
    score = select_best(_score_full_form(text, context, allow_typos=not question.context) for text in candidates)
    if score.extracted is None:
        score = select_best(_score_short_form(text, context, question.context) for text in candidates)
    if score.extracted is None:
        score = select_best(map(FuzzyMatcher(reply, features, len(question.answers)).score_similarity, variants))
        if score.outcome == "wrong" and (reason := open_ended.explain_mismatch(question, answer, features)):
            score = Score("review", None, reason)
    if score.outcome == "correct" and not any(open_ended.has_operators(text, answer.text) for text in variants):
        score = Score("review", score.extracted, "It has the expected words, but not their operators or brackets.")
    return Score(score.outcome, answer.text if answer.is_explicit else score.extracted or answer.text, score.reason)


def _restore_accents(accepted_answers: tuple[str, ...], reply: str) -> tuple[str, ...]:
    """Restore accented letters that a lossy export dropped ("Dsseldorf"), using the spelling in `reply`."""
    spellings = {word.encode("ascii", "ignore").decode().lower(): word for word in _ACCENTED_WORD.findall(reply)}
    spellings = {ascii_word: word for ascii_word, word in spellings.items() if len(ascii_word) >= _MIN_STRIPPED_LENGTH}
    variants = (" ".join(spellings.get(word.lower(), word) for word in text.split(" ")) for text in accepted_answers)
    return tuple(text for text in variants if text not in accepted_answers) if spellings else ()


@lru_cache(maxsize=4096)
def _expand_variants(accepted_answers: tuple[str, ...], is_location: bool, is_nationality: bool) -> tuple[str, ...]:
    variants = [variant for expected in accepted_answers for variant in _list_variants(expected, is_location)]
    if is_nationality:
        variants += [adjective for country in variants for adjective in list_adjectives(country)]
    return tuple(dict.fromkeys(variants))


def _list_variants(expected: str, is_location: bool) -> tuple[str, ...]:
    """List `expected` and its variants: without a parenthetical or region, its acronym, or an operand of "or"."""
    text = strip_markup(expected) or expected
    has_note = "(" in text and not open_ended.is_call(text)
    short_forms = [_BRACKETS.sub("", text).strip(), *_ACRONYM.findall(text)] if has_note else []
    region = is_location and " and " not in text and _LOCATION_AND_REGION.fullmatch(text)
    if match := _NAME_ALTERNATIVES.fullmatch(text) or region:
        short_forms += match.groups()
    return tuple(filter(None, (text, *short_forms)))


def _score_full_form(expected: str, context: MatchContext, allow_typos: bool) -> Score:
    """Score the occurrences of `expected` in the reply. `extracted` is None if there are none."""
    reply, features = context.reply, context.features
    phrase = tokenize_phrase(expected, features.is_vietnamese)
    spans = _find_exact_spans(expected, phrase, reply, features)
    if not spans and (list_score := _score_items(expected, context)):
        return list_score
    return _score_spans(spans or reply.find_loose_spans(phrase, allow_typos), phrase, context)


def _score_short_form(expected: str, context: MatchContext, passage: str) -> Score:
    phrase = tokenize_phrase(expected, context.features.is_vietnamese)
    score = _score_spans(find_short_spans(expected, phrase, context.reply, context.features, passage), phrase, context)
    if score.outcome == "correct" and open_ended.is_description_in_prose(expected, context.answer, context.features):
        return Score("review", score.extracted, "It has only part of the expected answer, among other words.")
    return replace(score, reason="It abbreviates the expected answer.") if score.outcome == "correct" else score


def _score_spans(spans: list[Span], phrase: Phrase, context: MatchContext) -> Score:
    if not spans:
        return _NOT_FOUND
    spans[_MAX_SCORED_SPANS // 2 : -_MAX_SCORED_SPANS // 2] = []
    first_score = context.score_span(phrase, spans[0])
    if first_score.reason == HEDGE_REASON or len(spans) == 1:
        return first_score
    last_score = context.score_span(phrase, spans[-1])
    score = select_best(chain((first_score, last_score), (context.score_span(phrase, span) for span in spans[1:-1])))
    if score.outcome == "correct" and last_score.outcome == "wrong":
        return Score("review", score.extracted, "It both gives the expected answer and denies it.")
    return score


def _find_exact_spans(expected: str, phrase: Phrase, reply: TokenizedText, features: QuestionFeatures) -> list[Span]:
    spans = reply.find_spans(phrase)
    if expected == "I":  # before a lowercase word, "I" is a pronoun
        return [(start, end) for start, end in spans if not _NEXT_LOWERCASE_WORD.match(reply.text, end)]
    if spans and STOP_WORDS.issuperset(phrase) and phrase != tokenize_phrase(reply.text, features.is_vietnamese):
        # Answers made of stop words ("The Who", "A") are matched case-sensitively.
        return [(start, end) for start, end in spans if start and expected.endswith(reply.text[start:end])]
    if spans and features.expects_person and expected[0].isupper() and not expected.startswith("The "):
        # Tokenization strips plural suffixes, but "Roberts" must not match "Robert".
        number_variants = {expected.casefold() + "s", expected.casefold().removesuffix("s")} - {expected.casefold()}
        return [(start, end) for start, end in spans if reply.text[start:end].casefold() not in number_variants]
    return spans


def _score_items(expected: str, context: MatchContext) -> Score | None:
    """Score an `expected` such as "red, blue and green" item by item. Return None if an item is missing."""
    reply, answer = context.reply, context.answer
    items = phrase_search.tokenize_items(expected, reply.is_vietnamese)
    if len(items) < 2 or not all(reply.affirms_phrase(item) for item in items):
        return None
    spans = [reply.find_spans(item)[0] for item in items]
    extracted = reply.text[min(spans)[0] : max(spans)[1]]
    if context.features.expects_order and spans != sorted(spans):
        return Score("wrong" if answer.is_explicit else "review", extracted, "Its items are in another order.")
    has_extra_items = answer.is_explicit and len(split_items(_BRACKETS.sub("", reply.text))) > len(items)
    if has_extra_items or OR_PATTERN.search(extracted):
        return Score("review", extracted, "It has the expected items, with others or as alternatives.")
    return Score("correct", extracted, "It gives every item of the expected answer.")
