"""The scoring pipeline: strip thinking, extract the final answer, and run the scorer for the question's type."""

import logging
import re
from dataclasses import replace
from typing import Any

from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring import dispatch
from thinkworth.runner.scoring.answer_types import get_answer_error
from thinkworth.runner.scoring.expressions.detection import is_formula, is_symbolic
from thinkworth.runner.scoring.extraction.final_answer import MAX_TAIL_LENGTH, Extraction, extract_answer
from thinkworth.runner.scoring.extraction.thinking import SplitReply, split_thinking
from thinkworth.runner.scoring.matchers.text.open_ended import may_be_refusal
from thinkworth.runner.scoring.models import FinalAnswer, Reply, Score, select_best
from thinkworth.runner.scoring.parsing.json_parser import NOT_JSON, parse_json
from thinkworth.runner.scoring.parsing.markup import remove_citations
from thinkworth.runner.scoring.parsing.polarity import has_refusal, strip_refusals
from thinkworth.runner.scoring.registry import SCORERS
from thinkworth.runner.scoring.structured.fields import apply_schema_errors, build_failed_outcomes
from thinkworth.runner.scoring.structured.single_value import extract_answer_field
from thinkworth.runner.scoring.structured.validation import get_schema, validate_reply

_MAX_FIELD_LENGTH = 300  # maximum character count of `Score.extracted` and `Score.reason`
_REFUSAL_REASON = "It declines to answer."
_EXPECTED_ABSENCE = re.compile(
    r"(?i)none|nobody|no one|unknown|unanswerable|n/a|no answer|not (?:stated|mentioned|specified|given|in the \w+)"
    r"|cannot be determined|无|没有|未知|未提及|无法确定|không có|không rõ|không được đề cập"
)
_REPLY_ABSENCE = re.compile(r"(?i)(?:there (?:is|are|was|were) )?(?:no|none|nobody)\b|没有|无|không có")
_OPENING_QUESTION = re.compile(r"([^?？\n]{6,500}+[?？])\s*+(?=\S)")
_OPERATOR = re.compile(r"[-+*/^=<>\\√(…]|\.\.")
_LABEL_ANSWER = re.compile(r"\w+(?:[-:]\w+)?|\d+(?:, ?\d+)+")
_WORD_CHARACTER = re.compile(r"\w")

logger = logging.getLogger(__name__)


def score_reply(question: Question, reply: Reply) -> Score:
    """Score `reply` against `question`. Thread-safe, and never raises."""
    try:
        score = _run_pipeline(question, reply)
    except Exception as error:  # a scoring error must neither abort the run nor count as `wrong`
        logger.exception("Could not score the reply to question %s", question.id)
        score = Score("review", None, f"The rules could not read this reply ({type(error).__name__}).")
    extracted = format_field(score.extracted) if score.extracted else None
    return Score(score.outcome, extracted, format_field(score.reason), score.schema_valid, score.field_outcomes)


def format_field(text: str) -> str:
    if len(text) <= _MAX_FIELD_LENGTH and text.isprintable() and "  " not in text:
        return text.strip()
    line = " ".join(text[: 4 * _MAX_FIELD_LENGTH].split()).encode(errors="replace").decode()  # replace lone surrogates
    return line if len(line) <= _MAX_FIELD_LENGTH else line[: _MAX_FIELD_LENGTH - 1] + "…"


def _run_pipeline(question: Question, reply: Reply) -> Score:
    split_reply = split_thinking(reply.content, reply.starts_in_thinking)
    schema = None if reply.tool_calls else get_schema(question.response_format)  # a schema does not apply to tool calls
    if score := score_incomplete_reply(reply, split_reply):
        score = replace(score, schema_valid=None if schema is None else False)
    elif schema is None:
        score = _score_complete_reply(question, split_reply.answer, reply.tool_calls)
    else:
        score = _score_structured_reply(question, split_reply.answer, schema)
    if question.type == "json" and score.field_outcomes is None:
        return replace(score, field_outcomes=build_failed_outcomes(question))
    return score


def score_incomplete_reply(reply: Reply, split_reply: SplitReply) -> Score | None:
    answer = split_reply.answer
    if reply.finish_reason == "length" and not (split_reply.has_overrun and answer and not split_reply.is_unclosed):
        is_thinking = split_reply.is_unclosed or (not answer and (reply.reasoning or split_reply.thinking))
        return Score("cut_off", None, f"It reached the token cap {'while thinking' if is_thinking else 'mid-reply'}.")
    if not answer and not reply.tool_calls:
        thinking = split_reply.thinking or reply.reasoning
        return Score("no_answer", None, "It thought, and gave no answer." if thinking else "The reply is empty.")
    return None


def _score_structured_reply(question: Question, answer: str, schema: Any) -> Score:
    """Score a reply whose request had a response schema. An invalid reply is wrong, whatever its content."""
    validation = validate_reply(answer, schema)
    if validation.value is NOT_JSON:
        return Score("wrong", answer, validation.reason, schema_valid=False)
    score = _score_json_value(question, answer, validation.value)
    if validation.is_valid is False:
        field_outcomes = score.field_outcomes and apply_schema_errors(score.field_outcomes, validation.error_locations)
        return Score("wrong", score.extracted, validation.reason, False, field_outcomes)
    if validation.is_valid is None and score.outcome == "correct":
        return replace(score, outcome="review", reason=validation.reason)
    return replace(score, schema_valid=validation.is_valid)


def _score_json_value(question: Question, answer: str, value: Any) -> Score:
    """Score `answer`, which parses as `value`. A question that expects a single value is scored on one field."""
    if SCORERS[question.type].needs_full_reply or not isinstance(value, dict):
        return _score_complete_reply(question, answer, ())
    if (field_text := extract_answer_field(question, value)) is not None:
        return _score_complete_reply(question, f"Answer: {field_text}", ())
    score = _score_complete_reply(question, answer, ())
    if score.outcome == "correct" or question.type == "yes_no":  # the match may be in any key or value
        return Score("review", answer, "It is unclear which of its fields holds the answer.")
    return score


def _score_complete_reply(question: Question, answer: str, tool_calls: tuple[dict[str, Any], ...]) -> Score:
    if error := get_answer_error(question):
        return Score("review", None, f"It cannot be scored: {error}.")
    if not answer and not SCORERS[question.type].accepts_tool_calls:
        return Score("no_answer", None, "It called a tool, and gave no answer.")
    if SCORERS[question.type].needs_full_reply:
        return _score_full_reply(question, FinalAnswer(answer, tool_calls=tool_calls))
    text = _strip_repeated_question(answer[-MAX_TAIL_LENGTH:], question.question)
    is_truncated = len(answer) > MAX_TAIL_LENGTH
    variants = dispatch.split_by_type(question)
    return select_best([_score_variant(variant, text, is_truncated) for variant in variants])


def _score_full_reply(question: Question, answer: FinalAnswer) -> Score:
    score = SCORERS[question.type].score(question, answer)
    if dispatch.may_be_interval(question):
        formula = extract_answer(answer.text, is_math=True).answer
        is_expression = parse_json(formula.text.strip("$. ")) is NOT_JSON and is_symbolic(formula.text)
        if is_expression and (formula.is_explicit or score.outcome == "wrong"):
            return _score_as_expression(question, answer.text)
    is_prose = not answer.tool_calls and not (score.extracted or "").startswith("{")  # a field may quote a refusal
    is_refusal = score.outcome == "wrong" and is_prose and has_refusal(answer.text[:200])
    return Score("no_answer", answer.text, _REFUSAL_REASON) if is_refusal else score


def _score_variant(question: Question, text: str, is_truncated: bool) -> Score:
    is_expression = question.type == "expression"
    extraction = extract_answer(text, letters_are_options=question.type == "choice", is_math=is_expression)
    if is_truncated and not extraction.answer.is_explicit:
        return Score("review", None, "It is very long, and marks no final answer near its end.")
    if is_expression:
        return _score_expression_or_label(question, extraction, text)
    is_boxed_factorial = question.type == "number" and "!}" in text and extraction.answer.text.endswith("!")
    if is_boxed_factorial or dispatch.may_need_expression(question, extraction.answer):
        formula = extract_answer(text, is_math=True).answer.text
        if is_symbolic(formula) or (dispatch.is_number_pair(question) and is_formula(formula)):
            return _score_as_expression(question, text)
    return _score_extraction(dispatch.expand_article(question, extraction.answer), extraction)


def _score_expression_or_label(question: Question, extraction: Extraction, text: str) -> Score:
    """Score as an expression, falling back to text if the expected answer may be a label such as "3b" or "1, 2"."""
    score = _score_extraction(question, extraction)
    if score.outcome != "review" or not all(map(_LABEL_ANSWER.fullmatch, question.answers)):
        return score
    answer_text = extraction.answer.text
    if answer_text.lower() in question.answers or not (is_formula(answer_text) or _OPERATOR.search(answer_text)):
        text_score = _score_extraction(question.model_copy(update={"type": "text"}), extract_answer(text))
        return select_best((score, text_score))
    return score


def _score_as_expression(question: Question, text: str) -> Score:
    return _score_extraction(question.model_copy(update={"type": "expression"}), extract_answer(text, is_math=True))


def _strip_repeated_question(answer: str, question: str) -> str:
    """Strip a leading repetition of `question` or its last clause, which small models often emit."""
    match = _OPENING_QUESTION.match(answer)
    return answer[match.end() :] if match and question.rstrip().endswith(match[1]) else answer


def _score_extraction(question: Question, extraction: Extraction) -> Score:
    """Score the answer and its revision. A retraction replaces the answer; other disagreement may yield `review`."""
    old_score = _score_answer(question, extraction.answer)
    if extraction.revision is None:
        return old_score
    new_score = _score_answer(question, extraction.revision)
    if new_score.outcome == "no_answer":
        if extraction.is_retracted and old_score.outcome == "correct":
            return Score("review", old_score.extracted, "It gives the expected answer, and then retracts it.")
        return old_score
    if extraction.is_retracted or new_score.outcome == old_score.outcome:
        return new_score if extraction.is_retracted else old_score
    if old_score.outcome == "no_answer" or (new_score.outcome == "correct" and not extraction.answer.is_explicit):
        return new_score
    if (old_score.outcome, new_score.outcome) == ("correct", "review") and extraction.answer.is_explicit:
        return old_score
    return Score("review", old_score.extracted, "It answers, and then reconsiders.")


def _score_answer(question: Question, answer: FinalAnswer) -> Score:
    if question.type not in ("expression", "list", "choice") and "[" not in question.answers[0]:
        answer = replace(answer, text=remove_citations(answer.text))
    if question.type == "number" and answer.text.startswith(("a", "A")):
        answer = dispatch.expand_reply_article(answer)
    remainder = strip_refusals(answer.text)
    is_refusal = remainder != answer.text
    states_absence = question.type == "text" and (is_refusal or _REPLY_ABSENCE.match(answer.text))
    if states_absence and any(_EXPECTED_ABSENCE.fullmatch(expected.strip(" .")) for expected in question.answers):
        return Score("correct", answer.text, "It says that there is no answer, as expected.")
    scorer = SCORERS[question.type].score
    if not is_refusal or any(map(has_refusal, (*question.answers, *question.choices))) or may_be_refusal(question):
        return scorer(question, answer) if answer.text else Score("no_answer", None, "It is empty.")
    score = scorer(question, replace(answer, text=remainder)) if _WORD_CHARACTER.search(remainder) else None
    if score and score.outcome == "correct":
        return score
    if (full_score := scorer(question, answer)).outcome == "correct":
        return Score("review", full_score.extracted, "It mentions the expected answer while declining to answer.")
    if score and score.outcome in ("wrong", "review") and not has_refusal(answer.text[:120]):
        return score
    return Score("no_answer", answer.text, _REFUSAL_REASON)
