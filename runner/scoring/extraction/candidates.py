"""Selection of the answer among a reply's candidate numbers, dates or times.

Selection uses the reply's text. If several candidates remain and only some match, the outcome is `review`.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from itertools import filterfalse, pairwise
from typing import NamedTuple

from thinkworth.runner.scoring.models import FinalAnswer, Score
from thinkworth.runner.scoring.parsing import polarity
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures

_PARENTHETICAL = re.compile(
    r"(?i)\([^()]{0,200}\)|(?:\b(?:because|since|bởi vì)\b|因为).{0,400}|^after [a-z]+ing [^,=]{1,80}, "
)
_VERIFICATION_PREFIX = re.compile(
    r"(?i)(?:check|verification|to (?:check|verify)|验算|检验|验证|thử lại|kiểm tra lại)[:,]"
)
_RANGE = re.compile(r" ?(?:-|~|to|through|until|到|至|đến|tới) ?")
_RANGE_PREFIX = re.compile(r"(?i)(?:between|giữa|介于) ?$")
_LIST_SEPARATOR = re.compile(r", ?|,? (?:and|và) | ?[/、和] ?")
_RESTATEMENT = re.compile(r" \w{1,20},? \(?or ")  # matches " parts, or " in "8 parts, or 20%"
_VALUE_END = re.compile(r" ?[,;(—]| - | out of |\.?$")
_CALCULATION_END = re.compile(r"[,;:] |\b(?:so|and|then|or|which)\b")
_EQUALS_SIGN = re.compile(r"[=≈]|\bequals\b|等于")
_OPERATOR_BEFORE = re.compile(r"(?:[+×÷*/^√±]|[\d)] ?[x-] ) ?\(?$")
_OPERATOR_AFTER = re.compile(r"\)? ?(?:[+×÷*^/] ?[\d($]|[π√]|[x-] [\d($])")
_MAX_ALTERNATIVE_GAP = 24  # maximum character count between two candidates joined by "or"
_HEDGE_REASON = "It offers more than one answer."
_HIGH_OVERLAP = 0.6  # keyword overlap above which a sentence restates the question
MAX_CANDIDATES = 50  # only this many trailing candidates of a sentence are scored
_MAX_SENTENCES = 40  # this many sentences are parsed at each end of a reply


@dataclass(frozen=True, slots=True)
class AnswerCandidate:
    value: Hashable
    start: int
    end: int
    score: Score  # the reply's score if this candidate is selected
    kind: Hashable = None  # adjacent candidates of different kinds ("20% or 8 parts") restate one answer
    is_in_question: bool = False
    has_expected_form: bool = False  # `value` has the unit or form that the question requires
    is_weak: bool = False  # `value` may be a label, a date or a common word
    is_secondary: bool = False  # `value` is a rate, subtotal or superseded value, as in "6 per line"
    is_computed: bool = False  # `value` is the result of a calculation


Predicate = Callable[[AnswerCandidate], bool]
CandidateFinder = Callable[[str], list[AnswerCandidate]]


class _Statement(NamedTuple):
    """A sentence with its candidates, and the reply's score if this sentence is selected."""

    text: str
    candidates: list[AnswerCandidate]
    score: Score

    @property
    def is_calculation(self) -> bool:
        return "=" in self.text

    @property
    def is_standalone(self) -> bool:
        """Whether the sentence is one value with minimal text, as in "6 hours." or "6, since…"."""
        candidate = self.candidates[0]
        is_short = len(self.text[candidate.end :].split()) < 2
        return candidate.start < 3 and not self.is_calculation and (is_short or _is_standalone(self.text, candidate))

    def states_answer(self, features: QuestionFeatures) -> bool:
        return self.is_standalone or (not self.is_calculation and features.compute_overlap(self.text) > _HIGH_OVERLAP)

    def is_relevant(self, features: QuestionFeatures) -> bool:
        """Return False if all candidates are weak, unless the sentence is a calculation or states the answer."""
        is_strong = any(candidate.has_expected_form or not candidate.is_weak for candidate in self.candidates)
        return self.is_calculation or is_strong or self.states_answer(features)


def score_candidates(answer: FinalAnswer, features: QuestionFeatures, find_candidates: CandidateFinder) -> Score | None:
    """Select and score the candidate that `answer` asserts. Return None if there are no candidates."""
    sentences = polarity.split_sentences(answer.text)
    if len(sentences) > 2 * _MAX_SENTENCES:
        sentences[_MAX_SENTENCES:-_MAX_SENTENCES] = []
    statements = [
        _Statement(sentence, candidates, _score_sentence(sentence, candidates, answer, find_candidates))
        for sentence in sentences
        if (candidates := find_candidates(sentence))
    ]
    statements[1:] = filterfalse(_is_verification, statements[1:])
    statements = [statement for statement in statements if statement.is_relevant(features)] or statements
    if len(statements) < 2:
        return statements[0].score if statements else None
    for statement_a, statement_b in pairwise(statements):
        is_disagreement = (statement_a.score.outcome == "correct") != (statement_b.score.outcome == "correct")
        if is_disagreement and polarity.ALTERNATIVE_PATTERN.search(statement_b.text):
            return Score("wrong", f"{statement_a.score.extracted} or {statement_b.score.extracted}", _HEDGE_REASON)
    head = statements[0] if statements[0].text == sentences[0] else None
    if answer.is_explicit and statements[0].is_standalone:
        return statements[0].score
    return _score_by_conclusion(statements, head, features) or _score_by_position(statements, head, features)


def _is_verification(statement: _Statement) -> bool:
    return statement.is_calculation and _VERIFICATION_PREFIX.match(statement.text) is not None


def _score_by_conclusion(
    statements: list[_Statement], head: _Statement | None, features: QuestionFeatures
) -> Score | None:
    """Score a "so…" statement with no later calculation. Return `review` if it contradicts a correct `head`."""
    for statement in reversed(statements[-3:]):
        if polarity.CONCLUSION_PATTERN.search(statement.text):
            if head and head.score.outcome == "correct" != statement.score.outcome and head.states_answer(features):
                return _flag_ambiguity(head.score)
            return statement.score
        if statement.is_calculation:
            break
    return None


def _score_by_position(statements: list[_Statement], head: _Statement | None, features: QuestionFeatures) -> Score:
    """Score the last novel statement, or the first (`head`) if that is standalone or has higher keyword overlap."""
    if head and head.is_standalone:
        return head.score
    novel_statements = [
        statement
        for statement in statements
        if statement.is_calculation or not all(candidate.is_in_question for candidate in statement.candidates)
    ] or statements
    selection = novel_statements[-1]
    if selection.is_calculation and selection.score.outcome == "correct":
        return selection.score
    is_first_novel = head is novel_statements[0] and not novel_statements[0].is_calculation
    if is_first_novel and features.compute_overlap(novel_statements[0].text) > features.compute_overlap(selection.text):
        selection = novel_statements[0]
    competitors = (item.score for item in (*novel_statements, statements[0], statements[-1]) if not item.is_calculation)
    competitor = next((score for score in competitors if score.outcome != "wrong"), None)
    return _flag_ambiguity(competitor) if selection.score.outcome == "wrong" and competitor else selection.score


def _flag_ambiguity(score: Score) -> Score:
    return Score("review", score.extracted, "It has the expected answer among other values, with no clear choice.")


def _score_sentence(
    text: str, candidates: list[AnswerCandidate], answer: FinalAnswer, find_candidates: CandidateFinder
) -> Score:
    assertions = [
        candidate for candidate in candidates if not polarity.is_negated(text, candidate.start, candidate.end)
    ]
    if not assertions:
        return Score("wrong", text, "It only says what the answer is not.")
    results = _drop_operands(text, assertions)
    is_operand_match = not _EQUALS_SIGN.search(text) and _has_match(assertions) and not _has_match(results)
    if not results or (is_operand_match and not _is_standalone(text, results[0])):
        return Score("review", text, "It leaves a calculation unfinished.")
    if len(results) == 1:
        return results[0].score
    if hedge := _score_hedge(text, results):
        return hedge
    eligible_candidates = _filter_candidates(results, _build_strict_filters(text, answer, find_candidates))
    last_result = next((candidate for candidate in reversed(eligible_candidates) if candidate.is_computed), None)
    preferences: tuple[Predicate, ...] = (
        lambda candidate: candidate.is_computed,
        lambda candidate: not candidate.is_secondary,
        lambda candidate: candidate.has_expected_form and not candidate.is_in_question,
        lambda candidate: candidate is last_result,
        lambda candidate: candidate.has_expected_form,
        lambda candidate: not candidate.is_in_question,
        lambda candidate: answer.is_explicit and candidate.start < 3,
    )
    best_set = _filter_candidates(eligible_candidates, preferences)
    if len({candidate.score.outcome for candidate in best_set}) == 1 and best_set[-1].score.outcome != "wrong":
        return best_set[-1].score
    match = next((candidate for candidate in eligible_candidates if candidate.score.outcome != "wrong"), None)
    return _flag_ambiguity(match.score) if match else best_set[-1].score


def _has_match(candidates: list[AnswerCandidate]) -> bool:
    return any(candidate.score.outcome != "wrong" for candidate in candidates)


def _filter_candidates(candidates: list[AnswerCandidate], predicates: Iterable[Predicate]) -> list[AnswerCandidate]:
    """Apply `predicates` in order, skipping any that would remove every candidate."""
    for predicate in predicates:
        candidates = list(filter(predicate, candidates)) or candidates
    return candidates


def _build_strict_filters(text: str, answer: FinalAnswer, find_candidates: CandidateFinder) -> tuple[Predicate, ...]:
    """Return the predicates that exclude candidates; `_score_sentence` ranks the remaining candidates."""
    parentheticals = [match.span() for match in _PARENTHETICAL.finditer(text)]
    bold_spans = (span for span in answer.bold_spans[-8:] if span in text)
    bold_values = {candidate.value for span in bold_spans for candidate in find_candidates(span)}
    conclusion_start = max((match.start() for match in polarity.CONCLUSION_PATTERN.finditer(text)), default=0)
    return (
        lambda candidate: answer.is_explicit and candidate.start < 3 and _is_standalone(text, candidate),
        lambda candidate: candidate.has_expected_form or candidate.is_computed or not candidate.is_weak,
        lambda candidate: (
            (candidate.has_expected_form and not candidate.is_in_question)
            or not any(start <= candidate.start < end for start, end in parentheticals)
        ),
        lambda candidate: candidate.value in bold_values,
        lambda candidate: candidate.start >= conclusion_start,
    )


def _is_standalone(text: str, candidate: AnswerCandidate) -> bool:
    """Return whether `candidate` has the expected form or ends a clause, as in "6, since…" and "6 out of 24"."""
    return candidate.has_expected_form or (candidate.kind is None and _VALUE_END.match(text, candidate.end) is not None)


def _drop_operands(text: str, candidates: list[AnswerCandidate]) -> list[AnswerCandidate]:
    """Return `candidates` without the operands of calculations: only 6 in "3 lines × 2 hours = 6"."""
    results: list[AnswerCandidate] = []
    previous_end = 0
    operand_count = 0  # number of trailing `results` that belong to the current calculation
    for candidate in candidates:
        gap, previous_end = text[previous_end : candidate.start], candidate.end
        if _CALCULATION_END.search(gap):
            operand_count = 0
        follows_operator = _OPERATOR_BEFORE.search(text, max(candidate.start - 6, 0), candidate.start)
        if follows_operator or _OPERATOR_AFTER.match(text, candidate.end):
            continue
        if _EQUALS_SIGN.search(gap):
            del results[len(results) - operand_count :]
            candidate, operand_count = replace(candidate, is_in_question=False, is_computed=True), 0
        results.append(candidate)
        operand_count += 1
    return results


def _score_hedge(text: str, candidates: list[AnswerCandidate]) -> Score | None:
    for left, right in pairwise(candidates):
        gap, extracted = text[left.end : right.start], text[left.start : right.end]
        if _PARENTHETICAL.fullmatch(text, 0, right.start):  # as in "After using 38, 12 are left"
            continue
        if left.kind != right.kind and right.kind and (left.kind or _RESTATEMENT.match(gap)):
            continue
        if (left.score.outcome == "wrong") == (right.score.outcome == "wrong"):
            continue
        is_adjacent = len(gap) <= _MAX_ALTERNATIVE_GAP or gap.endswith("otherwise ")
        if is_adjacent and polarity.OR_PATTERN.search(gap) and (not left.is_weak or gap.strip() == "or"):
            return Score("wrong", extracted, _HEDGE_REASON)
        is_change = text.endswith(("from ", "từ ", "从"), 0, left.start)
        has_range_prefix = _RANGE_PREFIX.search(text, max(left.start - 9, 0), left.start)
        if has_range_prefix or (_RANGE.fullmatch(gap) and not is_change):
            return Score("wrong", extracted, "It gives a range, not one value.")
        has_same_form = left.has_expected_form == right.has_expected_form
        if _LIST_SEPARATOR.fullmatch(gap) and left.is_weak == right.is_weak and (has_same_form or "," not in gap):
            return Score("review", extracted, "It lists the expected answer with other values.")
    return None
