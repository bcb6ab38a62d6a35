"""Check whether a configuration's replies match its thinking mode."""

import math
from typing import NamedTuple

import pandas as pd

from thinkworth.runner.findings import Finding, sort_by_severity
from thinkworth.runner.token_limits import suggest_max_tokens

# With fewer flagged replies than this, a finding is a note, regardless of their rate.
MIN_FAULT_COUNT = 3
# A model may skip thinking, so a fault needs nearly every reply of a large enough sample.
MISSING_FAULT_RATE, MISSING_NOTE_RATE, MIN_MISSING_SAMPLE = 0.95, 0.2, 8
# The budget message counts as thinking, and the token count is sometimes an estimate.
BUDGET_TOLERANCE, BUDGET_TOLERANCE_TOKENS = 0.25, 32
# Thresholds that distinguish a runaway from a valid truncated answer; see `_flag_runaways`.
MIN_RUNAWAY_TOKENS, FALLBACK_RUNAWAY_TOKENS, RUNAWAY_FACTOR, MIN_FINISHED_COUNT = 500, 2000, 5, 5
# A truncation is attributed to thinking when thinking exceeds this fraction of the reply.
MIN_THINKING_FRACTION = 1 / 3
CHARACTERS_PER_TOKEN = 4


class _ReplyRule(NamedTuple):
    description: str
    consequence: str
    fix: str
    fault_threshold: float = 0.1  # The fraction of flagged replies above which the finding is a fault.


_REPLY_RULES = {
    "thinking-not-off": _ReplyRule(
        "hold thinking although it is off",
        "The baseline pays for thinking too, so the comparison understates both its gain and its cost.",
        "Use a template that reads the switch, and keep /think out of the prompts.",
    ),
    "thinking-in-answer": _ReplyRule(
        "have thinking inside the answer",
        "Users would see it, and a client that parses the answer may break.",
        "Use the model's own template, and leave the server's --reasoning-format at its default.",
    ),
    "budget-ignored": _ReplyRule(
        "think well past the budget",
        "The configuration costs more than its name says.",
        "Use the model's own template, whose thinking tags the server knows, and a budget message.",
    ),
    "role-bleed": _ReplyRule(
        "contain role markers",
        "The model is writing turns that are not its own, and users would see the markers.",
        "Check the template's markers against the model's own: thinkworth template check FILE --against MODEL.",
    ),
    "never-stops": _ReplyRule(
        "run on to the token cap",
        "Each costs the whole cap, and a higher cap would only cost more.",
        "Check that the template's end marker stops the model; if it does, try the model's recommended sampling.",
        fault_threshold=0.2,
    ),
    "ends-in-thinking": _ReplyRule(
        "stop inside their thinking, with no answer",
        "Users would get an empty reply, so each counts as not correct, whatever the thinking says.",
        "Try a thinking budget, whose closing message leads the model to answer.",
        fault_threshold=1,
    ),
    "thinking-missing": _ReplyRule(
        "hold no thinking although it is on",
        "These replies measure the model without thinking.",
        "Use the model's own template, keep /no_think out of the prompts, and check that the model can think. "
        "A system prompt can replace the template's instructions to think.",
        fault_threshold=MISSING_FAULT_RATE,
    ),
}


def check_replies(answers: pd.DataFrame, *, mode: str | None, max_tokens: int | None) -> list[Finding]:
    """Check one configuration's `answers`, which exclude errors. `mode` is None for imported replies."""
    if answers.empty:
        return []
    has_thinking = (answers["thinking_chars"] > 0) | (answers["thinking_tokens"] > 0)  # hosted servers hide the text
    is_truncated = answers["finish_reason"].isin(["length"])
    is_mostly_thinking = answers["thinking_chars"] > MIN_THINKING_FRACTION * _count_characters(answers)
    truncated_by_thinking = is_truncated & is_mostly_thinking
    is_empty = answers["outcome"].isin(["no_answer"]) & (answers["answer_chars"] == 0)
    findings = [
        _check_rate("thinking-not-off", has_thinking & (mode == "off")),
        # An imported reply is often raw output, with its thinking not separated by a server.
        _check_rate("thinking-in-answer", answers["leaked_thinking_chars"] > 0, may_be_fault=mode is not None),
        _check_rate("budget-ignored", _flag_over_budget(answers, mode)),
        _check_rate("role-bleed", answers["role_bleed"].astype(bool)),
        _check_rate("never-stops", _flag_runaways(answers, is_truncated & ~truncated_by_thinking, max_tokens)),
        _check_rate("ends-in-thinking", has_thinking & ~is_truncated & is_empty),
        _check_missing_thinking(~has_thinking, mode),
        _check_truncated_thinking(answers[truncated_by_thinking], len(answers), max_tokens),
    ]
    return sort_by_severity(filter(None, findings))


def _check_rate(code: str, is_flagged: pd.Series[bool], *, may_be_fault: bool = True) -> Finding | None:
    flagged_count, reply_count, rule = int(is_flagged.sum()), len(is_flagged), _REPLY_RULES[code]
    if not flagged_count:
        return None
    is_fault = may_be_fault and flagged_count >= MIN_FAULT_COUNT and flagged_count / reply_count > rule.fault_threshold
    return Finding(
        code=code,
        severity="fault" if is_fault else "note",
        message=f"{flagged_count:,} of {reply_count:,} replies {rule.description}.",
        evidence=f"That is {flagged_count / reply_count:.0%}"
        + (f"; in enough replies, above {rule.fault_threshold:.0%} is a fault." if rule.fault_threshold < 1 else "."),
        consequence=rule.consequence,
        fix=rule.fix,
    )


def _check_missing_thinking(lacks_thinking: pd.Series[bool], mode: str | None) -> Finding | None:
    expects_thinking = mode is not None and mode != "off" and not (mode.isdecimal() and int(mode) == 0)
    if not expects_thinking or lacks_thinking.mean() <= MISSING_NOTE_RATE:
        return None
    return _check_rate("thinking-missing", lacks_thinking, may_be_fault=len(lacks_thinking) >= MIN_MISSING_SAMPLE)


def _count_characters(answers: pd.DataFrame) -> pd.Series[int]:
    return answers["thinking_chars"] + answers["answer_chars"]


def _estimate_tokens(answers: pd.DataFrame, column: str, total_tokens: pd.Series[float]) -> pd.Series[float]:
    """Estimate the tokens of `column` by splitting `total_tokens` in proportion to character counts."""
    estimate = total_tokens * answers[column] / _count_characters(answers).clip(lower=1)
    return estimate.fillna(answers[column] / CHARACTERS_PER_TOKEN)


def _flag_over_budget(answers: pd.DataFrame, mode: str | None) -> pd.Series[bool]:
    if mode is None or not mode.isdecimal():
        return pd.Series(False, index=answers.index)
    estimated_tokens = _estimate_tokens(answers, "thinking_chars", answers["completion_tokens"].astype(float))
    # The streamed token count omits thinking that the model reopened inside its answer.
    counted_tokens = answers["thinking_tokens"].astype(float).where(answers["leaked_thinking_chars"] == 0)
    return counted_tokens.fillna(estimated_tokens) > int(mode) * (1 + BUDGET_TOLERANCE) + BUDGET_TOLERANCE_TOKENS


def _flag_runaways(answers: pd.DataFrame, is_truncated: pd.Series[bool], max_tokens: int | None) -> pd.Series[bool]:
    """Flag replies that reached `max_tokens` in the answer and show evidence that they would not have stopped."""
    total_tokens = answers["completion_tokens"].astype(float).fillna(max_tokens or math.nan)
    answer_tokens = _estimate_tokens(answers, "answer_chars", total_tokens)
    finished_lengths = answers.loc[answers["finish_reason"].isin(["stop"]), "answer_chars"]
    is_long = answer_tokens >= MIN_RUNAWAY_TOKENS
    if len(finished_lengths) >= MIN_FINISHED_COUNT:
        is_too_long = is_long & (answers["answer_chars"] > RUNAWAY_FACTOR * finished_lengths.quantile(0.9))
    else:
        is_too_long = answer_tokens >= FALLBACK_RUNAWAY_TOKENS
    has_answered = is_long & answers["outcome"].isin(["correct"])
    is_runaway: pd.Series[bool] = is_truncated & (answers["role_bleed"].astype(bool) | is_too_long | has_answered)
    return is_runaway


def _check_truncated_thinking(answers: pd.DataFrame, reply_count: int, max_tokens: int | None) -> Finding | None:
    if answers.empty:
        return None
    token_counts = answers["completion_tokens"].astype(float)
    current_limit = max_tokens or token_counts.fillna(_count_characters(answers) / CHARACTERS_PER_TOKEN).max()
    suggested_limit = suggest_max_tokens(current_limit)
    fix = f"Raise the token cap to {suggested_limit}" + (f" (--max-tokens {suggested_limit})." if max_tokens else ".")
    if max_tokens and (token_counts < 0.9 * max_tokens).any():
        fix += " Some filled the server's context before the cap, so raise its context size too."
    return Finding(
        code="tokens-spent-on-thinking",
        severity="note",
        message=f"{len(answers):,} of {reply_count:,} replies spent their tokens on thinking and were cut off. {fix}",
        evidence=f"{int((answers['answer_chars'] == 0).sum()):,} of them never began an answer"
        + (f" within the cap of {max_tokens:,} tokens." if max_tokens else "."),
        consequence="A reply with no answer counts against accuracy, so thinking looks worse than it would with room.",
        fix=fix,
    )
