"""Unlimited thinking replies that gave no answer, and how many of them a budget recovers."""

import numpy as np
import pandas as pd

from thinkworth.runner.formatting import format_count
from thinkworth.runner.verdict.decision.pairs import Pair, get_budget, list_faults
from thinkworth.runner.verdict.inputs import AnalysisInput, ConfigurationInfo
from thinkworth.runner.verdict.models import BudgetRecovery, Recovery
from thinkworth.runner.verdict.recommendation.budget_choice import choose_recovery_budget, list_feasible_budgets
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix

INCOMPLETE_OUTCOMES = ("cut_off", "no_answer")
MAX_ANSWER_TO_THINKING_RATIO = 2  # a truncated reply with a longer answer ran away in its answer
_COLUMNS = ["question", "repeat", "outcome", "thinking_tokens", "answer_tokens", "answer_chars", "first_answer_ms"]


def build_recoveries(matrix: AnswerMatrix, inputs: AnalysisInput) -> list[Recovery]:
    """Build one `Recovery` for each fault-free "on" configuration that has replies without an answer."""
    infos = (info for info in inputs.configurations if info.thinking == "on" and not list_faults(info))
    return list(filter(None, (_build_recovery(info, matrix, inputs) for info in infos)))


def _select_replies(name: str, matrix: AnswerMatrix, inputs: AnalysisInput) -> pd.DataFrame:
    rows = matrix.rows[name]
    return inputs.answers.reindex(columns=_COLUMNS).iloc[rows[~matrix.has_outcome(rows, "error")]]


def _build_recovery(info: ConfigurationInfo, matrix: AnswerMatrix, inputs: AnalysisInput) -> Recovery | None:
    replies = _select_replies(info.name, matrix, inputs)
    thinking_tokens, answer_tokens, answer_chars = (
        replies[name].to_numpy(np.float64, na_value=np.nan)
        for name in ("thinking_tokens", "answer_tokens", "answer_chars")
    )
    is_cut_off = (replies["outcome"] == "cut_off").to_numpy()
    is_cut_off = is_cut_off & ~(answer_tokens > MAX_ANSWER_TO_THINKING_RATIO * thinking_tokens)
    # A refusal has answer text, and a tool call has a first-answer time.
    is_empty = ((replies["outcome"] == "no_answer") & replies["first_answer_ms"].isna()).to_numpy()
    is_unanswered = (is_cut_off | (is_empty & ~(answer_chars > 0))) & (thinking_tokens > 0)
    if not is_unanswered.any():
        return None
    recovery = Recovery(
        configuration=info.name,
        replies=len(replies),
        unanswered=int(is_unanswered.sum()),
        cut_off=int((is_unanswered & is_cut_off).sum()),
        budgets=_count_recovered(info, replies.assign(is_unanswered=is_unanswered), matrix, inputs),
    )
    if not any(_is_budget_of(info, peer) for peer in inputs.configurations):
        is_complete = ~replies["outcome"].isin(INCOMPLETE_OUTCOMES).to_numpy()
        max_tokens = info.max_tokens or np.nanmax(thinking_tokens)  # logged requests have their own limits
        feasible_budgets = list_feasible_budgets(answer_tokens[is_complete], max_tokens)
        if budget := choose_recovery_budget(thinking_tokens[is_unanswered], feasible_budgets):
            recovery.suggested_budget = budget
            recovery.recoverable = int((is_unanswered & (thinking_tokens > budget)).sum())
            recovery.also_shortened = int((is_complete & (thinking_tokens > budget)).sum())
    recovery.summary = " ".join(filter(None, [_describe_unanswered(recovery), _describe_budget(recovery)]))
    return recovery


def _is_budget_of(unlimited: ConfigurationInfo, info: ConfigurationInfo) -> bool:
    return get_budget(info) is not None and Pair(unlimited, info).changed_setting == "thinking"


def _count_recovered(
    unlimited: ConfigurationInfo, replies: pd.DataFrame, matrix: AnswerMatrix, inputs: AnalysisInput
) -> list[BudgetRecovery]:
    """Pair `replies` with those of each fault-free budget of `unlimited`, by question and repeat."""
    results = []
    for info in (info for info in inputs.configurations if _is_budget_of(unlimited, info) and not list_faults(info)):
        pairs = replies.merge(_select_replies(info.name, matrix, inputs), on=_COLUMNS[:2], suffixes=("_on", ""))
        if (outcomes := pairs.loc[pairs["is_unanswered"], "outcome"]).empty:
            continue
        is_lost = (pairs["outcome_on"] == "correct") & ~pairs["outcome"].isin(["correct", "review"])
        results.append(
            BudgetRecovery(
                name=info.name,
                budget=get_budget(info) or 0,
                asked=len(outcomes),
                answered=int((~outcomes.isin(INCOMPLETE_OUTCOMES)).sum()),
                correct=int((outcomes == "correct").sum()),
                ungraded=int((outcomes == "review").sum()),
                broke=int(is_lost.sum()),
            )
        )
    return sorted(results, key=lambda result: result.budget)


def _describe_unanswered(recovery: Recovery) -> str:
    counts = {"cut off": recovery.cut_off, "stopped inside the thinking": recovery.unanswered - recovery.cut_off}
    causes = ", ".join(f"{count:,} {cause}" for cause, count in counts.items() if count)
    replies = format_count(recovery.replies, "reply", "replies")
    return f"With no thinking budget, {recovery.unanswered:,} of {replies} gave no answer ({causes})."


def _describe_budget(recovery: Recovery) -> str:
    """Describe the budget with the best net count of correct answers or, if the run has none, the suggested one."""
    if best := max(recovery.budgets, key=lambda entry: (entry.correct - entry.broke, entry.answered), default=None):
        scope = "them" if best.asked == recovery.unanswered else f"the {best.asked:,} asked so far"
        ungraded = f" ({best.ungraded:,} still to review)" if best.ungraded else ""
        cost = f", but lost {format_count(best.broke, 'correct answer')} elsewhere" if best.broke else ""
        result = f"answered {best.answered:,} of {scope} and got {best.correct:,} right"
        return f"A {best.budget:,}-token budget {result}{ungraded}{cost}."
    if recovery.suggested_budget is None:
        return ""
    replies = format_count(recovery.also_shortened, "finished reply", "finished replies")
    cost = f", and would shorten {replies} too" if recovery.also_shortened else ""
    return f"A {recovery.suggested_budget:,}-token budget could recover up to {recovery.recoverable:,} of them{cost}."
