"""Matcher for numeric answers, with units, percentages and tolerances."""

import re
from collections.abc import Iterable
from dataclasses import replace
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from thinkworth.runner.questions.language import Language
from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.extraction.candidates import MAX_CANDIDATES, AnswerCandidate, score_candidates
from thinkworth.runner.scoring.models import FinalAnswer, Outcome, Score, select_best
from thinkworth.runner.scoring.parsing.direction import find_direction
from thinkworth.runner.scoring.parsing.markup import strip_markup
from thinkworth.runner.scoring.parsing.number_words import SCALES
from thinkworth.runner.scoring.parsing.polarity import find_bound
from thinkworth.runner.scoring.parsing.quantities import Quantity, find_quantities
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures, get_features
from thinkworth.runner.scoring.parsing.unit_conversion import PERCENT, UNITS, Unit, convert_value

_TOLERANCE = re.compile(r"(?i)(?:±|\+/?-)? ?(\d{0,30}[.,]?\d{1,30}(?:e-?\d\d?)?) ?(%)?")
_LABEL_PREFIX = re.compile(r"(?i)(?:\b(?:line|step|day|week|page|no\.|option|machine|số)|#|第) ?$")
_INCIDENTAL_YEAR = re.compile(r"(?i)(?:\b(?:in|since|năm)|'s) (?:1[5-9]|20)\d\d$|(?:1[5-9]|20)\d\d ?年$")
_RATIO = re.compile(r"\b(\d{1,9}) (?:out of|in) (\d{1,9})\b(?![^.]{0,80}[%=]|[^.]{0,80}\.\d)")
_INTEGER = re.compile(r"[0-9]{1,15}")
_ZERO_WORD = re.compile(r"(?i)\b(?:none|nil|nothing|no(?= [a-z]))\b|没有|^无|\bkhông\b")
_DECREASE_WORD = re.compile(r"(?i)\b(?:decreas|fell|fall|drop|down|declin|los[st]|below|giảm|lỗ)|减少|下降|亏")
_INCLUSION_PREFIX = re.compile(r"(?:\b(?:including|of which|bao gồm) |其中)$")
_RATE_BEFORE = re.compile(r"(?:每[\u4e00-\u9fff]{1,2}|\b[Mm]ỗi \w+ )$")
_RATE_AFTER = re.compile(r" (?:per|each|apiece)\b")
_FINAL_WORD = re.compile(r"(?i) (?!total|each|only|exactly|left|remain|more|less|long|ago)([a-z]{2,20})\.?$")
_DENOMINATOR = re.compile(r"/([a-z]{1,12})\b(?! ?\d)")
_CITATION_PREFIX = re.compile(r"(?i)\b(page|section|chapter|source|step|table|figure|document|article)s? $")
_ESTIMATE_TOLERANCE = Fraction(1, 50)
_EQUAL_REASON = "It equals the expected answer."
_ROUNDED_REASON = "It matches the expected answer only when rounded; set a tolerance to decide this."

Comparison = tuple[Outcome, str]
ConvertedValues = tuple[list[Fraction], list[Fraction]]  # (certain values, uncertain values) of a quantity


class Tolerance(NamedTuple):
    amount: Fraction = Fraction(0)
    is_relative: bool = False

    def accepts_value(self, value: Fraction, expected: Fraction) -> bool:
        if not self.amount:
            return value == expected
        return abs(value - expected) <= (self.amount * abs(expected) / 100 if self.is_relative else self.amount)


def parse_tolerance(text: str | None) -> Tolerance | None:
    if not text or not text.strip():
        return Tolerance()
    match = _TOLERANCE.fullmatch(strip_markup(text))
    return Tolerance(Fraction(match[1].replace(",", ".")), bool(match[2])) if match else None


@lru_cache(maxsize=4096)
def parse_expected_number(expected: str, language: Language) -> Quantity | None:
    """Return the only number in `expected`, or None if it has none or several."""
    text = strip_markup(expected)
    quantities = find_quantities(text, language)
    quantities = [quantity for quantity in quantities if not quantity.is_weak] or quantities
    return quantities[0] if len(quantities) == 1 else None


def score_number(question: Question, answer: FinalAnswer) -> Score:
    if answer.text == question.answers[0] and _INTEGER.fullmatch(answer.text):  # fast path: exact integer
        return Score("correct", answer.text, _EQUAL_REASON)
    matcher = _NumberMatcher(question, answer.text)
    if matcher.accepts_fraction:
        answer = replace(answer, text=_RATIO.sub(r"\1/\2", answer.text))
    score = score_candidates(answer, matcher.features, matcher.find_candidates)
    if (score is None or score.outcome != "correct") and matcher.accepts_zero and _ZERO_WORD.search(answer.text):
        is_direct = answer.is_explicit or _ZERO_WORD.match(answer.text)
        is_certain = score is None and (is_direct or matcher.features.compute_overlap(answer.text) > 0.3)
        return Score("correct" if is_certain else "review", answer.text, "It says that there are none.")
    return score or Score("wrong" if answer.is_explicit else "no_answer", answer.text, "It gives no number.")


class _NumberMatcher:
    """Matcher that scores each number in a sentence against the accepted answers."""

    def __init__(self, question: Question, final_text: str) -> None:
        self._final_text = final_text
        self.features = get_features(question.question)
        quantities = (parse_expected_number(expected, self.features.language) for expected in question.answers)
        self._accepted = list(filter(None, quantities))
        self._tolerance = parse_tolerance(question.tolerance) or Tolerance()
        self._known_text = " ".join((self.features.text, *question.answers)).lower()
        self._negated_values = [-expected.value for expected in self._accepted]
        self._is_signed = question.answers[0].startswith("+")
        self.accepts_zero = any(expected.value == 0 for expected in self._accepted)
        self.accepts_fraction = any(expected.unit != PERCENT and 0 < expected.value < 1 for expected in self._accepted)

    def find_candidates(self, text: str) -> list[AnswerCandidate]:
        numbers = find_quantities(text, self.features.language)[-MAX_CANDIDATES:]
        if len(numbers) == 1 and text == self._final_text and "=" not in text and (quantity := numbers[0]).start == 0:
            # Fast path: a single leading number needs no ranking attributes.
            return [AnswerCandidate(quantity.value, 0, quantity.end, self._score_quantity(quantity, text))]
        return [self._build_candidate(quantity, text) for quantity in numbers]

    def _build_candidate(self, quantity: Quantity, text: str) -> AnswerCandidate:
        start, end, features = quantity.start, quantity.end, self.features
        prefix = text[max(start - 16, 0) : start]
        is_incidental_year = not features.expects_year and _INCIDENTAL_YEAR.search(prefix + text[start:end]) is not None
        is_rate = not features.expects_rate and (_RATE_BEFORE.search(prefix) or _RATE_AFTER.match(text, end))
        return AnswerCandidate(
            quantity.value,
            start,
            end,
            self._score_quantity(quantity, text),
            kind=quantity.unit,
            is_in_question=quantity.value in features.numbers,
            has_expected_form=_has_expected_form(quantity, text, self._accepted[0].unit or features.unit, features),
            is_secondary=bool(is_rate or _INCLUSION_PREFIX.search(prefix)),
            is_weak=quantity.is_weak or is_incidental_year or _LABEL_PREFIX.search(prefix) is not None,
        )

    def _score_quantity(self, quantity: Quantity, text: str) -> Score:
        extracted = text[quantity.start : quantity.end]
        score = select_best(Score(outcome, extracted, reason) for outcome, reason in self._compare_value(quantity))
        if score.outcome == "correct" and self._is_bound(quantity, text):
            return Score("review", extracted, "It gives the expected answer as a bound, not as the value.")
        if score.outcome == "correct" and (reason := self._find_unknown_context(quantity, text)):
            return Score("review", extracted, reason)
        if quantity.value > 0 and (score.outcome == "correct" or quantity.value in self._negated_values):
            return self._apply_direction(score, quantity, text)
        return score

    def _compare_value(self, quantity: Quantity) -> Iterable[Comparison]:
        return (_compare_quantities(quantity, expected, self._tolerance, self.features) for expected in self._accepted)

    def _find_unknown_context(self, quantity: Quantity, text: str) -> str | None:
        """Return a review reason if the text adjacent to a matching `quantity` may change its meaning."""
        expects_unit = all(expected.unit for expected in self._accepted)
        if quantity.unit:
            is_checked = expects_unit and quantity.unit.dimension != "currency" and not self.features.expects_rate
            denominator = _DENOMINATOR.match(text, quantity.end) if is_checked else None
            is_unknown = denominator and denominator[1] not in self._known_text
            return "Its unit has a denominator that the expected answer lacks." if is_unknown else None
        citation = _CITATION_PREFIX.search(text, max(quantity.start - 12, 0), quantity.start)
        if citation and citation[1].lower() not in self._known_text:
            return "The expected number appears only as a reference."
        word = _FINAL_WORD.match(text, quantity.end) if expects_unit else None
        if word and word[1].lower().removesuffix("s") not in self._known_text:
            return "It has the expected digits, with a unit that the rules do not know."
        return None

    def _apply_direction(self, score: Score, quantity: Quantity, text: str) -> Score:
        """Adjust `score` for a sign expressed in words: "a decrease of 12" is a change of -12."""
        extracted, direction = score.extracted, find_direction(text, quantity.start, quantity.end)
        is_opposite = direction is not None and self.features.direction not in (None, direction)
        if score.outcome == "correct" and is_opposite:
            return Score("wrong" if self._is_signed else "review", extracted, "It has the opposite direction.")
        if score.outcome != "wrong":
            return score
        negated_quantity = replace(quantity, value=-quantity.value)
        if is_opposite and any(outcome == "correct" for outcome, _ in self._compare_value(negated_quantity)):
            return Score("correct", extracted, "It equals the expected answer, with the sign given in words.")
        if direction == "down" or _DECREASE_WORD.search(text):
            return Score("review", extracted, "Its sign is not as expected, but its words may express the sign.")
        return score

    def _is_bound(self, quantity: Quantity, text: str) -> bool:
        """Return whether `quantity` is an upper or lower bound, as in "after 1850" but not "after 6 hours"."""
        word = find_bound(text, quantity.start, quantity.end)
        if word is None or word in self._known_text.replace("多少", ""):
            return False
        return word not in ("before", "after", "trước", "sau") or _is_year(quantity, self.features)


def _is_year(quantity: Quantity, features: QuestionFeatures) -> bool:
    return features.expects_year and quantity.value.denominator == 1 and 100 <= quantity.value <= 2200


def _has_expected_form(quantity: Quantity, text: str, expected_unit: Unit | None, features: QuestionFeatures) -> bool:
    if expected_unit and quantity.unit:
        return quantity.unit == expected_unit
    if quantity.unit == PERCENT:
        return features.expects_proportion
    if quantity.unit and quantity.unit.name == "USD" and "how much" in features.request.lower():
        return True
    if features.counted_noun is None:
        return _is_year(quantity, features)
    return features.counted_noun in features.tokenize_text(text[quantity.end : quantity.end + 30])[:2]


def _compare_quantities(
    actual: Quantity, expected: Quantity, tolerance: Tolerance, features: QuestionFeatures
) -> Comparison:
    target_unit = expected.unit or features.unit
    if PERCENT in (actual.unit, expected.unit) and None in (actual.unit, expected.unit):
        values, uncertain_values = _convert_percentage(actual, expected, features)
    elif actual.unit and target_unit:
        values, uncertain_values = _convert_unit(actual.value, actual.unit, target_unit, expected.unit is not None)
    else:
        values, uncertain_values = [actual.value], []
    values += _list_scaled_values(actual, expected, features) if values else []
    if any(tolerance.accepts_value(value, expected.value) for value in values):
        if actual.unit == PERCENT != expected.unit and features.counted_noun and not features.expects_proportion:
            return "review", "It is a percentage, and the question asks for a count."
        return "correct", _EQUAL_REASON if expected.value in values else "It is within the tolerance."
    if any(tolerance.accepts_value(value, expected.value) for value in uncertain_values):
        return "review", "It matches the expected answer only under one reading of its unit."
    if not values:
        return "wrong", "Its unit is not the expected unit."
    if actual.alternative_value == expected.value or actual.value == expected.alternative_value:
        return "review", "It matches the expected answer only if a dot or comma is read the other way."
    if tolerance.amount:
        return "wrong", "It is outside the tolerance."
    return _compare_rounding(values, actual, expected, features)


# Unit pairs with a shared spelling: "pound" is also a currency, and Chinese abbreviates 美元 to 元.
_CONFUSABLE_UNITS = ({"gram", "GBP"}, {"USD", "CNY"}, {"meter", "km/hour"}, {"CAD", "USD"}, {"AUD", "USD"})
_MONTH_SECONDS = 2_629_800  # average month length


def _convert_unit(amount: Fraction, unit: Unit, target_unit: Unit, is_expected_unit: bool) -> ConvertedValues:
    """Convert `amount` from `unit` to `target_unit`, the unit of the expected answer or of the question."""
    values = convert_value(amount, unit, target_unit)
    if len(values) > 1:
        return [], values
    if values and unit.dimension == "data":  # data units may use factors of 1,024
        return values, [values[0] * Fraction(1024, 1000) ** power for power in (-3, -2, -1, 1, 2, 3)]
    if values:
        return values, []
    if {unit.dimension, target_unit.dimension} == {"time", "calendar"}:
        factor = Fraction(_MONTH_SECONDS) ** (1 if unit.dimension == "calendar" else -1)
        value = amount * unit.size * factor / target_unit.size
        return [], [Fraction(round(value)), Fraction(int(value))]
    if not is_expected_unit and "/" in unit.name:  # a rate can answer "how many liters does it pump in a minute?"
        return [amount], []
    return [], [amount] if not is_expected_unit or {unit.name, target_unit.name} in _CONFUSABLE_UNITS else []


def _convert_percentage(actual: Quantity, expected: Quantity, features: QuestionFeatures) -> ConvertedValues:
    """Return the certain and uncertain values of `actual` if exactly one of the two quantities is a percentage."""
    if expected.unit == PERCENT:
        literal_values, scaled_values = [actual.value], [actual.value * 100]
        return (literal_values + scaled_values, []) if abs(actual.value) <= 1 else (literal_values, scaled_values)
    literal_values, fraction = [actual.value], [actual.value / 100]
    if abs(expected.value) > 1:
        return literal_values, [] if features.expects_percentage else fraction
    if features.expects_percentage:
        return literal_values, fraction
    return (literal_values + fraction, []) if expected.value.denominator == 1 else (fraction, literal_values)


def _list_scaled_values(actual: Quantity, expected: Quantity, features: QuestionFeatures) -> list[Fraction]:
    """List the values of `actual` if a scale, such as millions, is abbreviated or implied."""
    values = []
    if actual.unit == UNITS["m"] and not expected.unit and not (features.unit and features.unit.dimension == "length"):
        values.append(actual.value * SCALES["million"])  # the M of "1.5M" means million
    if actual.unit == UNITS["kelvin"] and not expected.unit and not features.unit:
        values.append(actual.value * SCALES["thousand"])  # the K of "50 K" means thousand
    if actual.scale == SCALES["thousand"] and (expected.unit or features.unit) == UNITS["kelvin"]:
        values.append(actual.value / actual.scale)  # the K of "300K" means kelvin
    if actual.scale != expected.scale and 1 in (actual.scale, expected.scale):  # the question may say "in millions"
        scale = actual.scale * expected.scale
        if any(size == scale and word in features.request.lower() for word, size in SCALES.items()):
            values.append(actual.value / actual.scale * expected.scale)
    return values


def _compare_rounding(
    values: list[Fraction], actual: Quantity, expected: Quantity, features: QuestionFeatures
) -> Comparison:
    """Compare unequal values, allowing for rounding. A rounded fraction may be correct; two decimals need review."""
    precisions = actual.decimals, expected.decimals
    decimals = min((precision for precision in precisions if precision is not None), default=0)
    is_rounded = any(abs(value - expected.value) * 10**decimals * 2 <= 1 for value in values)
    error, magnitude = abs(values[0] - expected.value), abs(expected.value)
    if decimals and actual.decimals != expected.decimals and is_rounded:
        if None in precisions and decimals > 1:
            return "correct", "It equals the expected answer, to the decimal places written."
        return "review", _ROUNDED_REASON
    if decimals > 1 and None in precisions and error * 10**decimals < 1:
        return "review", "It matches the expected answer only when truncated; set a tolerance to decide this."
    if not decimals and error * 2 <= 1 and error * 100 <= magnitude and any(precisions):
        return "review", _ROUNDED_REASON
    is_converted = values[0] != actual.value and PERCENT not in (actual.unit, expected.unit)
    if is_converted and error * 200 <= magnitude and (values[0] * 100).denominator > 1:
        return "review", "It is close to the expected answer after a unit conversion; set a tolerance to decide this."
    if features.expects_estimate and error <= magnitude * _ESTIMATE_TOLERANCE:
        return "review", "It is close to the expected answer, and the question asks for an estimate."
    if not actual.unit and not expected.unit and features.expects_proportion and actual.value * 100 == expected.value:
        return "review", "It equals the expected answer if that is a percentage."
    return "wrong", "It differs from the expected answer."
