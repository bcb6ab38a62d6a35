"""Matcher for yes/no answers."""

import re

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.models import FinalAnswer, Score
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.polarity import split_sentences
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures, get_features
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS, drop_stop_words, tokenize_words

_YES = r"yes|yeah|yep|true|correct|(?:dạ )?có|đúng(?: vậy| rồi)?|phải|vâng|rồi|是的?|对的?|有|正确|会|能|可以"
_NO = (
    r"(?:absolutely|certainly|definitely|of course) not|not at all|dạ không"
    r"|no|nope|false|incorrect|not (?:true|correct)|không(?: phải| đúng| có)?|sai|chưa"
    r"|不(?:是的?|对|正确|会|能|可以)?|否|没有?|错误?的?"
)
_WORD = rf"(?:(?P<no>{_NO})|(?P<yes>{_YES}))"
_EXPECTED_PATTERN = re.compile(rf"(?i)(?:{_WORD}|(?P<y>y|1)|n|0)[.。!]?")
# The word must end a clause: "No one stopped it" and "是三号线" are not yes/no answers.
_WORD_END = r"(?=[\"']?(?: ?[,.;:!。(—]| -| ?$| (?:it|he|she|they|there|because|and|but|or)\b))"
_LEADING_PATTERN = re.compile(rf"(?i)\W{{0,3}}{_WORD}(?:{_WORD_END}|(?<=yes)\b|(?<=是的))")
_TRAILING_PATTERN = re.compile(
    rf"(?i)(?:[,:] |\b(?:so|is|be|say|là|therefore) |所以|因此|(?:说法|陈述)是?)[\"']?{_WORD}(?=[\"']?(?:[,.!。]|$))"
)
_BOTH_PATTERN = re.compile(
    r"(?i)\b(?:yes ?(?:and|or|/) ?no|true ?(?:or|/) ?false|có hoặc không)\b(?! one)|是或否|是/否"
)
_NEGATION_WORDS = "not never didn't doesn't don't isn't wasn't weren't aren't hasn't 不 没 未"
_NEGATIONS = frozenset(tokenize_words(_NEGATION_WORDS) + tokenize_words("không chưa", is_vietnamese=True))
_AFFIRMATION = re.compile(r"(?i)(?:it|he|she|they) (?:did|does|do|is|was|were|are|has|have)\.?")


def parse_expected_boolean(expected: str) -> bool | None:
    match = _EXPECTED_PATTERN.fullmatch(strip_markup(expected))
    return bool(match["yes"] or match["y"]) if match else None


def score_yes_no(question: Question, answer: FinalAnswer) -> Score:
    values = _find_explicit_values(answer) or _infer_values(answer.text, get_features(question.question))
    if _BOTH_PATTERN.match(answer.text.removeprefix("either ")):
        return Score("wrong", answer.text, "It says both yes and no.")
    if len(values) != 1:
        return Score("review", answer.text, "It does not plainly say yes or no.")
    [(value, words)] = values.items()
    if value in map(parse_expected_boolean, question.answers):
        return Score("correct", words, "It agrees with the expected answer.")
    return Score("wrong", words, "It says the opposite of the expected answer.")


def _find_explicit_values(answer: FinalAnswer) -> dict[bool, str]:
    """Map each boolean value that `answer` states to the word that states it."""
    if answer.text in ("Y", "N"):
        return {answer.text == "Y": answer.text}
    sentences = split_sentences(answer.text) or [""]
    opening = _LEADING_PATTERN.match(sentences[0])
    is_conclusive = opening and (answer.is_explicit or len(sentences) == 1)
    matches = list(filter(None, (opening, None if is_conclusive else _match_boolean(sentences[-1]))))
    matches = matches or list(filter(None, map(_match_boolean, sentences)))
    return {match["yes"] is not None: match["yes"] or match["no"] for match in matches}


def _match_boolean(sentence: str) -> re.Match[str] | None:
    return _LEADING_PATTERN.match(sentence) or _TRAILING_PATTERN.search(sentence)


def _infer_values(text: str, features: QuestionFeatures) -> dict[bool, str]:
    """Infer a boolean from "it did", or from an affirmed or negated restatement of the question."""
    if features.has_negation:
        return {}
    if _AFFIRMATION.fullmatch(text):
        return {True: text}
    reply_words = drop_stop_words(features.tokenize_text(text), STOP_WORDS)
    question_words = drop_stop_words(features.tokenize_text(features.request), STOP_WORDS)
    if reply_words and reply_words == question_words and text.endswith((".", "。")) and not features.has_alternatives:
        return {True: text}
    novel_words = [word for word in reply_words if word in _NEGATIONS or word not in features.keywords]
    return {False: text} if len(novel_words) == 1 and novel_words[0] in _NEGATIONS else {}
