"""Matcher for date, time and datetime answers."""

import re
from functools import partial

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.extraction.candidates import MAX_CANDIDATES, AnswerCandidate, score_candidates
from thinkworth.runner.scoring.models import FinalAnswer, Score, select_best
from thinkworth.runner.scoring.parsing.datetimes import DateTimeMatch, Fields, find_dates, find_times
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.polarity import find_bound
from thinkworth.runner.scoring.parsing.question_features import get_features

_OTHER_DAY_BEFORE = re.compile(r"(?<!\d)\d\d?(?:st|nd|rd|th)? ?(?:-|or|to|and) ?(?:the )?$")
_OTHER_DAY_AFTER = re.compile(r" ?(?:-|or|to|或) ?\d\d?(?!\d)")
_RESCHEDULE_PREFIX = re.compile(r"\b(?:moved|postponed|rescheduled|changed) from $")
_YEAR = re.compile(r"(?<!\d)[12]\d{3}(?!\d)")


def score_datetime(question: Question, answer: FinalAnswer) -> Score:
    return select_best(_score_fields(strip_markup(expected), question, answer) for expected in question.answers)


def _score_fields(expected: str, question: Question, answer: FinalAnswer) -> Score:
    scores = [_score_component(name, expected, question, answer) for name in ("date", "time") if name in question.type]
    worst_score = min(scores, key=lambda score: ("no_answer", "wrong", "review", "correct").index(score.outcome))
    is_partial = worst_score.outcome == "no_answer" and any(score.outcome != "no_answer" for score in scores)
    extracted = " ".join(dict.fromkeys(score.extracted or "" for score in scores))
    return Score("wrong" if is_partial else worst_score.outcome, extracted, worst_score.reason)


def _find_implied_years(question: Question) -> set[str]:
    """Return the years in `question`, plus the passage's year if the passage contains exactly one."""
    passage_years = set(_YEAR.findall(question.context))
    return set(_YEAR.findall(strip_markup(question.question))) | (passage_years if len(passage_years) == 1 else set())


def _score_component(component: str, expected_text: str, question: Question, answer: FinalAnswer) -> Score:
    """Score the "date" or "time" `component` of `answer`."""
    features = get_features(question.question)
    parse = partial(find_dates, language=features.language) if component == "date" else find_times
    expected, implied_years = parse(expected_text)[0], _find_implied_years(question)
    question_values = {match.readings for match in parse(features.text)}

    def find_candidates(text: str) -> list[AnswerCandidate]:
        return [
            AnswerCandidate(
                match.readings,
                match.start,
                match.end,
                _compare_datetimes(match, expected, text, component, question, implied_years),
                is_in_question=match.readings in question_values,
                is_secondary=_RESCHEDULE_PREFIX.search(text, max(match.start - 24, 0), match.start) is not None,
            )
            for match in parse(text)[-MAX_CANDIDATES:]
        ]

    if score := score_candidates(answer, features, find_candidates):
        return score
    if answer.is_explicit or any(character.isdigit() for character in answer.text):
        is_year = component == "date" and answer.text.strip(".").isdigit()
        is_wrong = is_year and str(expected.readings[0][0]) not in answer.text
        return Score("wrong" if is_wrong else "review", answer.text, f"It gives no readable {component}.")
    return Score("no_answer", answer.text, f"It gives no {component}.")


def _compare_datetimes(
    actual: DateTimeMatch, expected: DateTimeMatch, text: str, component: str, question: Question, years: set[str]
) -> Score:
    """Score `actual`, which may omit zero-valued fields and a year that is one of `years`."""
    extracted = text[actual.start : actual.end].strip()
    expected_fields, actual_fields = expected.readings[0], actual.readings[0]
    is_other_zone = actual.zone and expected.zone and actual.zone != expected.zone
    # An expected 1:00 may mean 13:00, but 12:00 is noon.
    targets = expected.readings if expected.is_ambiguous or (expected_fields[0] or 0) < 10 else [expected_fields]
    if not any(_are_compatible(left, right) for left in actual.readings for right in targets):
        if is_other_zone:
            return Score("review", extracted, "Its time zone differs from the expected answer's.")
        return Score("wrong", extracted, f"It is not the expected {component}.")
    if expected.is_ambiguous and actual.readings != expected.readings:
        return Score("review", extracted, "The expected answer is an ambiguous date; write it as year-month-day.")
    if actual.is_ambiguous and not expected.is_ambiguous:
        return Score("review", extracted, "Its day and month can be read either way round.")
    if not _are_compatible(actual_fields, expected_fields):
        return Score("review", extracted, "It matches the expected answer only if a.m. or p.m. is assumed.")
    if is_other_zone:
        return Score("wrong", extracted, "It has the expected clock time in another time zone.")
    bound = find_bound(text, actual.start, actual.end)
    if bound and bound not in get_features(question.question).text.lower():
        return Score("review", extracted, "It gives the expected answer as a bound, not as the value.")
    preceding_day = _OTHER_DAY_BEFORE.search(text, max(actual.start - 16, 0), actual.start)
    if preceding_day or _OTHER_DAY_AFTER.match(text, actual.end):
        return Score("review", extracted, "It offers another value beside the expected answer.")
    if component == "time" and actual_fields[2] and expected_fields[2] is None:
        return Score("review", extracted, "It adds seconds that the expected answer does not have.")
    omissions = [value for field, value in zip(actual_fields, expected_fields, strict=True) if field is None and value]
    if omissions and not (omissions == [expected_fields[0]] and component == "date" and str(omissions[0]) in years):
        return Score("review", extracted, f"It gives only part of the {component}.")
    return Score("correct", extracted, f"It is the expected {component}.")


def _are_compatible(left_fields: Fields, right_fields: Fields) -> bool:
    return all(None in pair or pair[0] == pair[1] for pair in zip(left_fields, right_fields, strict=True))
