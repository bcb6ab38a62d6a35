"""Context checks on a text match: negation, hedging, enumeration and incidental mention."""

import re
from dataclasses import dataclass

from thinkworth.runner.scoring.matchers.text import attribution
from thinkworth.runner.scoring.models import FinalAnswer, Score
from thinkworth.runner.scoring.parsing import polarity
from thinkworth.runner.scoring.parsing.phrase_search import Phrase, Span, TokenizedText, split_items
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures
from thinkworth.runner.scoring.parsing.tokenizer import STOP_WORDS, is_han, is_number, tokenize_words

HEDGE_REASON = "It offers the expected answer as one of several answers."

_NAME = r"[A-ZĐ]\w{1,30}(?: [A-ZĐ]\w{1,30}){0,3}"
_ANY_NAME = re.compile(rf"(?<![\w']){_NAME}")
_OPENING_NAME = re.compile(rf"{_NAME}(?:[,.;] | \(| [-—] )")
_CODE_SUFFIX = re.compile(r"[-_/]?(?:[A-Z\d]|[a-z](?![a-z]))")
_NAME_SUFFIX = re.compile(r"-[A-Z][a-z]|\.[a-z]{2}")
_TRAILING_NOUN = re.compile(r" ([a-z]{3,20})(?<!ed|ly)(?:\.|$)")  # matches "tensioner" after "drive belt"
_TRAILING_NAME = re.compile(r" (\w+)\.?$")
_CODE_PREFIX = re.compile(r"(?:[A-Z\d][-_/]?|[a-z]_)$")
_CONJUNCTION = r"(?:,? (?:and|&|và) | ?[/、和] ?)"
_CONJUNCTION_AFTER = re.compile(rf"[\"']?{_CONJUNCTION}[\"']?(?P<initial>\w)")
_CONJUNCTION_BEFORE = re.compile(rf"(?P<initial>\w)\w{{0,30}}[\"']?{_CONJUNCTION}[\"']?$")
# Modifiers that change a name's referent: "New York", "vice president", "X's son".
_NAME_MODIFIER = re.compile(r"(?:\b(?:New|(?:North|South|East|West)(?:ern)?|[Vv]ice|[Dd]eputy|[Aa]nti|[Ee]x)[ -]|副)$")
_RELATIVE = re.compile(
    r"(?<='s) (?:assistant|deputy|manager|boss|colleague|friend|successor|wife|husband|son|daughter|brother|sister"
    r"|father|mother)\b|的(?:助手|助理|同事|妻子|丈夫|儿子|女儿|父亲|母亲)|[\u4e00-\u9fff](?<![的了说等签])。?$"
)
_SUBORDINATE_CLAUSE = re.compile(
    r"(?i)\b(?:while|whereas|although|though|after|before|trong khi|mặc dù|sau khi) (?:the )?$"
)
_CONTRAST = re.compile(
    r", (?:but|because|nhưng|while|so|and) | (?:but|because|nhưng) |; |但是?|,(?<=[\u4e00-\u9fff],) "
)
_CONCESSION = re.compile(r"^(?:Although|Though|While) ([^,]{1,200}),", re.MULTILINE)
_ALIAS_PREFIX = re.compile(r"\b(?:also|commonly|often|sometimes) (?:called|(?:known|referred to) as) [^.,;\n]*$")
_LOW_OVERLAP = 0.3  # keyword overlap at or below which a clause is unrelated to the question
_WINDOW = 40  # number of characters scanned before and after a span
_MAX_SHORT_WORDS = 12  # a reply of at most this many words is treated as an explicit answer


@dataclass(frozen=True, slots=True)
class MatchContext:
    reply: TokenizedText
    answer: FinalAnswer
    features: QuestionFeatures
    accepted_answers: tuple[str, ...]

    @property
    def _is_short(self) -> bool:
        return self.answer.is_explicit or len(self.reply.tokens) <= _MAX_SHORT_WORDS

    def score_span(self, phrase: Phrase, span: Span) -> Score:
        text, (start, end) = self.reply.text, span
        matched_text, has_negation = text[start:end], self.features.has_negation
        if polarity.is_negated(text, start, end):
            return Score("review" if has_negation else "wrong", matched_text, "It negates the expected answer.")
        if polarity.is_denied(text, end) and not has_negation:
            return Score("review", matched_text, "It names the expected answer, and then denies something of it.")
        if self._is_hedged(span) or (polarity.has_alternative(text, start, end) and self._has_other_alternative(span)):
            is_certain = self._is_short and polarity.HEDGE_PATTERN.search(text)
            return Score("wrong" if is_certain else "review", matched_text, HEDGE_REASON)
        for predicate, reason in (
            (self._is_unasserted, "It names the expected answer, but does not give it as its own answer."),
            (self._is_partial_name, "The expected answer is only part of a longer name or code."),
            (self._is_listed, "It lists the expected answer with other answers."),
            (self._repeats_question, "It may only repeat the expected answer from the question."),
            (self._is_incidental, "It mentions the expected answer, but seems to answer with something else."),
        ):
            if predicate(phrase, span):
                return Score("review", matched_text, reason)
        return Score("correct", matched_text, "It gives the expected answer.")

    def _is_unasserted(self, phrase: Phrase, span: Span) -> bool:
        text, (start, end) = self.reply.text, span
        is_source = self.features.expects_person and attribution.is_cited(text, start)
        if is_source and self._has_novel_name(text[end : end + _WINDOW]):
            return True
        return attribution.is_unasserted(text, start, end, self.features)

    def _is_hedged(self, span: Span) -> bool:
        """Return whether `span` is one of several alternatives, as in "It could be X. It could also be Y"."""
        text, (start, end) = self.reply.text, span
        hedge = polarity.HEDGE_PATTERN.search(text, max(start - 16, 0), start)
        is_first = hedge and polarity.ALTERNATIVE_PATTERN.search(text, end, end + 80)
        return bool(is_first or polarity.ALTERNATIVE_PATTERN.search(text, max(start - 24, 1), start))

    def _has_other_alternative(self, span: Span) -> bool:
        """Return whether an "or" beside `span` adds more than an accepted answer, an alias or a description."""
        text, (start, end) = self.reply.text, span
        if _ALIAS_PREFIX.search(text, max(start - 2 * _WINDOW, 0), start):
            return False
        window = f"{text[max(start - _WINDOW, 0) : start]}\n{text[end : end + _WINDOW]}"
        is_description = not self._is_short and text[start].islower() and not polarity.HEDGE_PATTERN.search(window)
        if is_description and " or the " not in window + text[start - 8 : start]:
            return False
        return not TokenizedText(window, self.features.is_vietnamese).contains_any(self.accepted_answers)

    def _is_partial_name(self, phrase: Phrase, span: Span) -> bool:
        text, (start, end) = self.reply.text, span
        window_start = max(start - _WINDOW, 0)
        is_code = any(map(is_number, phrase)) and not is_han(text[start]) and not is_han(text[end - 1])
        if is_code and (_CODE_SUFFIX.match(text, end) or _CODE_PREFIX.search(text, window_start, start)):
            return True
        if _NAME_SUFFIX.match(text, end) and (self.features.expects_person or text[end] == "."):
            return True
        is_longer_name = self.answer.is_explicit and (word := _TRAILING_NAME.match(text, end)) and word[1].istitle()
        if self.features.expects_person and (is_longer_name or _RELATIVE.match(text, end)):
            return True
        head_noun = text[start:end].islower() and not self.features.is_vietnamese and _TRAILING_NOUN.match(text, end)
        if head_noun and len(phrase) > 1 and self.features.get_novel_words(tokenize_words(head_noun[1])):
            return True
        modifier = _NAME_MODIFIER.search(text, window_start, start)
        return modifier is not None and not self.features.keywords.issuperset(tokenize_words(modifier[0]))

    def _is_listed(self, phrase: Phrase, span: Span) -> bool:
        text, (start, end) = self.reply.text, span
        if len(self.reply.tokens) > _MAX_SHORT_WORDS:
            return False
        remainder, expects_person = f"{text[:start]}\n{text[end:]}", self.features.expects_person
        match = _CONJUNCTION_AFTER.match(text, end) or _CONJUNCTION_BEFORE.search(text, max(start - _WINDOW, 0), start)
        if match:
            has_other_name = expects_person and match["initial"].isupper() and self._has_novel_name(remainder)
            return self.answer.is_explicit or has_other_name
        # One comma may introduce a region or title; two commas, or a second personal name, indicate a list.
        items = split_items(remainder)
        are_similar = all(_ANY_NAME.fullmatch(item) or (len(items) > 1 and item.count(" ") < 2) for item in items)
        return self.answer.is_explicit and "," in text and are_similar and len(items) > (not expects_person)

    def _repeats_question(self, phrase: Phrase, span: Span) -> bool:
        """Return whether `span` may only repeat the question, as when the other option of "X or Y?" precedes it."""
        request, is_vietnamese = self.features.request, self.features.is_vietnamese
        if not (self.features.keywords | STOP_WORDS).issuperset(phrase):
            return False
        if not self.features.has_alternatives:
            return not self._is_short and bool(TokenizedText(request, is_vietnamese).find_spans(phrase))
        *_, head, tail = (tokenize_words(part, is_vietnamese) for part in polarity.OR_PATTERN.split(request))
        competitors = {*head[-1:], *[word for word in tail if word not in STOP_WORDS][:2]} - {*phrase, *STOP_WORDS}
        spans = (other_span for word in competitors for other_span in self.reply.find_spans((word,)))
        return any(end <= span[0] and not polarity.is_negated(self.reply.text, start, end) for start, end in spans)

    def _is_incidental(self, phrase: Phrase, span: Span) -> bool:
        """Return whether another name starts or ends the reply, or is in a clause with higher keyword overlap."""
        text, (start, end) = self.reply.text, span
        matched_text = text[start:end]
        if matched_text[0].isupper():
            opening_name = _OPENING_NAME.match(text, 0, start) if self.answer.is_explicit else None
            clause_prefix = opening_name or _SUBORDINATE_CLAUSE.search(text, max(start - _WINDOW, 0), start)
            if clause_prefix and self._has_novel_name(text[:start]):
                return True
        if any(matched_text in bold_span for bold_span in self.answer.bold_spans if bold_span in text):
            return False
        clauses = polarity.split_sentences(_CONCESSION.sub(r"\1;", text))
        if not matched_text[0].islower():  # a description may span several clauses; a name cannot
            clauses = [clause for sentence in clauses for clause in _CONTRAST.split(sentence)]
        matching_clauses = [clause for clause in clauses if matched_text in clause]
        if len(matching_clauses) in (0, len(clauses)):
            return False
        overlap = max(map(self.features.compute_overlap, matching_clauses[:20]))
        if polarity.CONCLUSION_PATTERN.search(clauses[-1]):
            return clauses[-1] not in matching_clauses and self.features.compute_overlap(clauses[-1]) > overlap
        if overlap > _LOW_OVERLAP and not any(map(is_number, self.features.tokenize_text(matched_text))):
            return False  # no other clause can rank higher
        if self._is_standalone(matching_clauses[0], phrase):
            return False
        competitors = (clause for clause in clauses[:20] if clause not in matching_clauses)
        return any(self._is_better_clause(clause, overlap, matched_text) for clause in competitors)

    def _is_better_clause(self, clause: str, overlap: float, matched_text: str) -> bool:
        """Return whether `clause` exceeds the keyword `overlap` of the match, and has an answer of the same kind."""
        if (clause_overlap := self.features.compute_overlap(clause)) <= overlap:
            return False
        tokens, clause_tokens = set(self.features.tokenize_text(matched_text)), set(self.features.tokenize_text(clause))
        words = {token for token in tokens if not is_number(token)}
        if words and words < tokens and words <= clause_tokens and any(map(is_number, clause_tokens)):
            return True  # `clause` has another number, such as "line 5" for an expected "line 3"
        if matched_text[0].isupper():
            return self._has_novel_name(clause) and (overlap == 0 or (overlap <= _LOW_OVERLAP and clause_overlap > 0.6))
        return overlap <= _LOW_OVERLAP and clause_overlap > 0.6 and matched_text.isascii()

    def _is_standalone(self, clause: str, phrase: Phrase) -> bool:
        """Return whether `clause` only states `phrase`, as in "X." or "The one you mean is X."."""
        tokens = self.features.tokenize_text(clause)
        return (STOP_WORDS | set(phrase)).issuperset(tokens) or tokens[-len(phrase) - 1 :] == ("is", *phrase)

    def _has_novel_name(self, text: str) -> bool:
        known_words = self.features.keywords | STOP_WORDS
        names = (name for name in _ANY_NAME.finditer(text) if name.start() or " " in name[0])
        return any(not known_words.issuperset(self.features.tokenize_text(name[0])) for name in names)
