"""Matcher for multiple-choice answers, selected by option letter or option text."""

import re
from string import ascii_uppercase

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.expressions.detection import is_symbolic
from thinkworth.runner.scoring.matchers.text.fuzzy import is_similar
from thinkworth.runner.scoring.models import FinalAnswer, Score
from thinkworth.runner.scoring.parsing import polarity
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.options import parse_options, resolve_letters
from thinkworth.runner.scoring.parsing.phrase_search import Span, TokenizedText, tokenize_phrase
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures, get_features
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS

_LATIN = "A-Za-zÀ-ỹ"
_LETTER = re.compile(
    # "A" before a lowercase word is an article, unless that word is in the exception list; "I" is a pronoun.
    rf"(?<![{_LATIN}\d'°-])"
    r"(?!A (?!(?:is|was|and|or|because|since|seems|would|should|but|là|và|hoặc|vì|đúng)\b)[a-z]|I[ '][a-z])"
    rf"(?P<upper>[A-Z])(?![{_LATIN}\d'+#]|[-.]\w(?<![\u4e00-\u9fff]))"
    r"|(?:^|\(|\b[Oo]ption |\b[Cc]hoice )(?P<lower>[a-z])(?=[.):]|$| is\b)"
)
_LETTER_SEQUENCE = re.compile(r"\(?([A-Z]{2,8})\)?[.。]?")
_LEADING_LETTER = re.compile(r"\(?[A-Z](?:[.):]|$)")
_JOINED_LETTERS = re.compile(r"\b[A-Z](?:(?:,? (?:or|nor|and|và|hoặc) |, |[、和或])[A-Z]\b){1,8}", re.ASCII)
_SELECTION_CUE = re.compile(
    r"(?i)\b(?:(?<!not )(?:correct|right|true)|best|answer|choose|pick|select|go with|chọn|(?<!không )đúng)\b"
    r"|(?<!不)正确|选(?!项)"
)
_REJECTION_CUE = re.compile(r"(?i)\b(?:incorrect|wrong|false|not|sai|không)\b|n't|错|不")
_REASON = re.compile(r"(?i)\b(?:because|since|while|whereas|as|vì)\b|因为|\(not\b")
_MAX_SENTENCES = 100

Letters = frozenset[str]


def score_choice(question: Question, answer: FinalAnswer) -> Score:
    features = get_features(question.question)
    options = parse_options(question.question, question.choices)
    accepted_letters = [resolve_letters(expected, options) for expected in question.answers]
    parser = _SelectionParser({letter: strip_markup(text) for letter, text in options.items()}, features)
    selections = parser.parse_selections(answer)
    if not selections:
        reply = TokenizedText(answer.text, features.is_vietnamese)
        expected_texts = (options[letter] for expected in accepted_letters for letter in expected if letter in options)
        if any(is_similar(text, reply, features) for text in expected_texts):
            return Score("review", answer.text, "It names no option, but its words are like the expected option's.")
        return Score("wrong" if answer.is_explicit else "no_answer", answer.text, "It picks none of the options.")
    extracted = " / ".join(", ".join(sorted(selection)) for selection in selections)
    is_hedged = len(selections[0]) > 1 and polarity.OR_PATTERN.search(answer.text)
    if len(selections) == 1 and selections[0] in accepted_letters and not is_hedged:
        return Score("correct", extracted, "It picks the expected option.")
    if not any(expected <= frozenset().union(*selections) for expected in accepted_letters):
        return Score("wrong", extracted, "It picks an option other than the expected answer.")
    if len(selections) == 1 and answer.is_explicit and len(answer.text) < 20:
        return Score("wrong", extracted, "It picks more options than expected.")
    return Score("review", extracted, "It names several options, and the rules cannot tell which it picks.")


class _SelectionParser:
    def __init__(self, options: dict[str, str], features: QuestionFeatures) -> None:
        # Tokenization drops operators, so a symbolic option is matched by its exact text.
        self._formulas = {"".join(text.split()): letter for letter, text in options.items() if is_symbolic(text)}
        phrases = ((letter, tokenize_phrase(text, features.is_vietnamese)) for letter, text in options.items())
        self._phrases = [
            (letter, phrase)
            for letter, phrase in phrases
            if letter not in self._formulas.values() and not STOP_WORDS.issuperset(phrase)
        ]
        self._letters_by_text = {text.casefold(): letter for letter, text in options.items()}
        self._letters = options.keys() or set(ascii_uppercase)
        self._features = features

    def parse_selections(self, answer: FinalAnswer) -> list[Letters]:
        """Return the selected option letters, with one entry per interpretation of `answer`."""
        answer_text = answer.text.rstrip(".。")
        if answer_text.upper() in self._letters:
            return [frozenset(answer_text.upper())]
        compact_text = "".join(answer_text.split())
        if letter := self._letters_by_text.get(answer_text.casefold()) or self._formulas.get(compact_text):
            return [frozenset(letter)]
        if (match := _LETTER_SEQUENCE.fullmatch(answer_text)) and set(match[1]) <= self._letters:
            return [frozenset(match[1])]
        sentences = polarity.split_sentences(answer.text)[-_MAX_SENTENCES:]
        parses = [(sentence, selections) for sentence in sentences if (selections := self._parse_sentence(sentence))]
        if answer.is_explicit and parses:
            is_list = all(len(selections) == 1 for _, selections in parses) and "\n" in answer.text
            return [frozenset().union(*(selections[0] for _, selections in parses))] if is_list else parses[0][1]
        return self._parse_prose(parses, answer)

    def _parse_prose(self, parses: list[tuple[str, list[Letters]]], answer: FinalAnswer) -> list[Letters]:
        affirmations = [entry for entry in parses if not _REJECTION_CUE.search(_REASON.split(entry[0])[0])] or parses
        for sentence, selections in reversed(affirmations):
            if _SELECTION_CUE.search(sentence) or polarity.CONCLUSION_PATTERN.search(sentence):
                return selections
        candidates = list(dict.fromkeys(selection for _, selections in affirmations for selection in selections))
        bold_selections = {selection for span in answer.bold_spans[-30:] for selection in self._parse_sentence(span)}
        if len(bold_selections) == 1 and bold_selections.issubset(candidates):
            return list(bold_selections)
        labelled_sentences = [sentence for sentence, _ in parses if _LEADING_LETTER.match(sentence)]
        if len(labelled_sentences) == 1 and answer.text.startswith(labelled_sentences[0]):
            return parses[0][1]  # the selection precedes its explanation
        return candidates

    def _parse_sentence(self, sentence: str) -> list[Letters]:
        """Return the selections in `sentence`: two if its letter and its option text disagree."""
        for text in (_REASON.split(sentence)[0], sentence):
            text_matches = self._find_option_texts(text)
            letter_matches = [
                (letter, match.span(match.lastgroup or 0))
                for match in _LETTER.finditer(text)
                if (letter := (match["upper"] or match["lower"]).upper()) in self._letters
                and not any(start <= match.start() < end and end - start > 1 for _, (start, end) in text_matches)
            ]
            rejections = {letter for letter, span in letter_matches + text_matches if self._is_rejected(text, span)}
            for match in _JOINED_LETTERS.finditer(text):  # "not A or C" rejects both
                rejections.update(filter(str.isupper, match[0]) if self._is_rejected(text, match.span()) else ())
            letters = frozenset(letter for letter, _ in letter_matches) - rejections
            text_letters = frozenset(letter for letter, _ in text_matches) - rejections
            if letters & text_letters:
                return [letters]
            if letters or text_letters:
                return list(filter(None, (letters, text_letters)))
        return []

    def _find_option_texts(self, text: str) -> list[tuple[str, Span]]:
        """Return the letter and span of each option text in `text`, excluding spans nested in a longer one."""
        tokenized_text = TokenizedText(text, self._features.is_vietnamese)
        matches = [(letter, span) for letter, phrase in self._phrases for span in tokenized_text.find_spans(phrase)[:5]]
        return [
            (letter, span)
            for letter, span in matches
            if not any(parent != span and parent[0] <= span[0] and span[1] <= parent[1] for _, parent in matches)
        ]

    def _is_rejected(self, text: str, span: Span) -> bool:
        is_denied = not self._features.has_negation and polarity.is_denied(text, span[1])
        return is_denied or polarity.is_negated(text, *span)
