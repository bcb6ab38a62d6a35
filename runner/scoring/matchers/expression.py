"""Matcher for mathematical expressions."""

import re

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.expressions.detection import is_formula
from thinkworth.runner.scoring.expressions.notation import MAX_LENGTH, Word, tokenize_math
from thinkworth.runner.scoring.expressions.sandbox import SANDBOX, ComparisonRequest
from thinkworth.runner.scoring.matchers.numeric import Tolerance, parse_tolerance
from thinkworth.runner.scoring.models import FinalAnswer, Score, select_best
from thinkworth.runner.scoring.parsing import polarity
from thinkworth.runner.scoring.parsing.question_features import QuestionFeatures, get_features

_SENTENCE_END = re.compile(r"(?<!\.)\.\s+(?=[A-Z])|。|(?<![:=,&\\\n}\[])(?<!\$\$)\n+(?!\s*(?:or\b|\\end|\\\]|\$\$))")
_REASON = re.compile(r",? \(?(?:because|since|which|bởi vì|vì)\b|[,，]因为")
_PREAMBLE = re.compile(r"(?P<words>.*?[^\W\d]{2}.*?)(?:\s(?:is|are|equals|get|là)\b:?|[为是]|:(?=\s))\s*", re.DOTALL)
_ARTICLE = re.compile(r"^A (?=\d)")  # in "A 401(k) plan", A is not a factor
_QUALIFIER = re.compile(r"(?i)\b(?:not|no|never|if|unless|wrong|incorrect|mistake|không|nếu|sai)\b|n't|[不非若错]|如果")
_CONNECTIVE = re.compile(r"(?i)\b(?:or|hoặc)\b|或")
_BULLET = re.compile(r"\n\s*(?:[-*•]|\d{1,2}[.)]) ")
_ORDER_CUE = re.compile(
    r"respectively|\border\b|\bsort|\bfrom (?:small|large|least|great)|\b(?:first|next) \w+ terms"
    r"|分别|顺序|排[序列]|依次|lần lượt|thứ tự"
    r"|\b[a-z]\W{0,3}(?:,| and) \W{0,3}[a-z]\b[^\w=<>]*$"
)
_INTEGER_DOMAIN = re.compile(r"integer|natural number|whole number|mathbb ?\{?[ZN]|整数|自然数|nguyên|tự nhiên")
_MIN_REPEATED_TOKENS = 4


def score_expression(question: Question, answer: FinalAnswer) -> Score:
    """Score `answer`, whose text retains its LaTeX, against each accepted answer."""
    features = get_features(question.question)
    if any(_is_identical(expected, answer.text) for expected in question.answers):
        return Score("correct", answer.text, "It equals the expected answer.")
    formula, context = _locate_formula(answer)
    if formula is None:
        return Score("review", answer.text, "The rules cannot read its answer as one expression.")
    score = select_best(_compare_formula(expected, formula, question, features) for expected in question.answers)
    is_hedged = polarity.HEDGE_PATTERN.search(context) or (answer.is_explicit and _CONNECTIVE.search(context))
    if score.outcome == "correct" and is_hedged:
        return Score("review", formula, "It gives the expected answer, and may offer another answer too.")
    if score.outcome == "wrong" and not answer.is_explicit and any(text in context for text in question.answers):
        return Score("review", formula, "It mentions the expected answer, and ends with another expression.")
    return score


def _locate_formula(answer: FinalAnswer) -> tuple[str | None, str]:
    """Return the formula that `answer` states, or None, and the surrounding text."""
    text = ", ".join(filter(None, _BULLET.split("\n" + answer.text))) if "\n" in answer.text else answer.text
    sentences = [part.strip() for part in _SENTENCE_END.split(text) if part.strip()]
    if not sentences:
        return None, ""
    sentence = sentences.pop(0 if answer.is_explicit else -1)[: MAX_LENGTH + 1]
    statement = _REASON.split(_ARTICLE.sub("", sentence.removeprefix("no, ")), maxsplit=1)[0]
    preamble = _PREAMBLE.match(statement)
    candidates = [statement]
    if preamble and not _QUALIFIER.search(preamble["words"]) and "=" not in preamble["words"]:
        candidates.append(statement[preamble.end() :])
    context = " ".join(sentences)
    for candidate in candidates:
        if is_formula(candidate):
            return candidate, f"{statement.removesuffix(candidate)} {context}"
    return None, context


def _is_identical(expected: str, text: str) -> bool:
    return max(len(expected), len(text)) <= MAX_LENGTH and _list_tokens(expected) == _list_tokens(text)


def _list_tokens(text: str) -> list[str | Word]:
    """Tokenize `text` without the optional braces around a single token."""
    tokens: list[str | Word] = []
    for token in tokenize_math(text):
        if token == "}" and tokens[-2:-1] == ["{"]:
            del tokens[-2]
        else:
            tokens.append(token)
    return tokens


def _compare_formula(expected: str, formula: str, question: Question, features: QuestionFeatures) -> Score:
    if _is_identical(expected, formula):
        return Score("correct", formula, "It equals the expected answer.")
    if len(expected) > MAX_LENGTH:
        return Score("review", formula, f"The expected answer has more than {MAX_LENGTH} characters.")
    tolerance = parse_tolerance(question.tolerance) or Tolerance()
    request = ComparisonRequest(
        expected,
        formula,
        is_ordered=_ORDER_CUE.search(features.text[-200:]) is not None,
        has_integer_domain=_INTEGER_DOMAIN.search(question.question) is not None,
        has_decimal_comma=features.is_vietnamese,
        unit=features.unit_text,
        words=tuple(features.request.lower().replace("?", " ").split()),
        tolerance=str(tolerance.amount),
        is_relative_tolerance=tolerance.is_relative,
    )
    outcome, reason = SANDBOX.run_comparison(request)
    if outcome == "correct" and _repeats_question(formula, expected, question.question):
        return Score("review", formula, "It equals the expected answer, but only repeats the question.")
    return Score(outcome, formula, reason)


def _repeats_question(formula: str, expected: str, question: str) -> bool:
    """Return whether `formula` is what the question asks to factor, expand or simplify."""
    formula_text, expected_text, question_text = (
        "".join(str(token) for token in tokenize_math(text) if token not in ("{", "}"))
        for text in (formula, expected, question[-MAX_LENGTH:])
    )
    if len(tokenize_math(formula)) < _MIN_REPEATED_TOKENS or formula_text not in question_text:
        return False
    return formula_text not in expected_text and expected_text not in formula_text
