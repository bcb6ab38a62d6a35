"""Choose one side of each verdict, with the posterior probability that it is right and its expected loss.

A significance test is slowest where the choice matters least, so the choice does not wait for `decision`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from thinkworth.runner.verdict.decision.comparison import LATENCY_TOLERANCE, is_noninferior_and_cheaper, is_too_slow
from thinkworth.runner.verdict.decision.pairs import Pair, list_faults
from thinkworth.runner.verdict.inputs import AnalysisInput, Criteria
from thinkworth.runner.verdict.models import Metrics, Verdict
from thinkworth.runner.verdict.statistics.clustered_scores import Floats

MIN_QUESTIONS = 20  # with fewer, the expected loss depends mostly on the prior
_MIN_NONINFERIOR_PROBABILITY = 0.95
_LATENCY_REASONS = ("too_slow", "baseline_too_slow")  # these have no statistical test
_BLOCKING_REASONS = ("unreviewed", "provisional", "errors", "wait_unsure", "no_answers")


@dataclass(frozen=True)
class Posterior:
    """One group's draws."""

    baseline: Floats  # accuracy
    gain: Floats
    adjusted_gain: Floats  # `gain`, allowing for the candidate being one of several


def is_within_limits(metrics: Metrics, criteria: Criteria) -> bool:
    meets_floor = metrics.accuracy is not None and metrics.accuracy >= (criteria.accuracy_floor or 0)
    return meets_floor and not is_too_slow(metrics, criteria.longest_wait_s, tolerance=0)


def add_choice(
    verdict: Verdict, pair: Pair, posterior: Posterior, worst_cases: tuple[Metrics, Metrics], inputs: AnalysisInput
) -> Floats | None:
    """Set the choice in `verdict`. Return the draws of its advantage over the other side, or None if there are none.

    `worst_cases` has the metrics of both sides with their errors imputed as wrong and slow.
    """
    criteria, advantage = inputs.criteria, None
    is_allowed = tuple(is_within_limits(side, criteria) for side in worst_cases)
    if verdict.decision == "invalid":
        verdict.choice = next((info.name for info in (pair.baseline, pair.candidate) if not list_faults(info)), None)
    elif verdict.gain is None:
        verdict.choice = verdict.candidate if is_allowed == (False, True) else verdict.baseline
    else:
        # The interval ignores unknown outcomes and unchecked grades, so the posterior must confirm non-inferiority.
        is_cheaper = is_noninferior_and_cheaper(verdict, criteria.margin) and is_allowed[1]
        is_cheaper = is_cheaper and bool(np.mean(posterior.gain > -criteria.margin) >= _MIN_NONINFERIOR_PROBABILITY)
        margin = -criteria.margin if is_cheaper else criteria.margin
        advantage, unadjusted_advantage = (
            _compute_advantage(posterior.baseline, gain, margin, criteria)
            for gain in (posterior.adjusted_gain, posterior.gain)
        )
        if np.median(unadjusted_advantage) <= 0 < np.median(advantage):  # shrinkage must not cause a switch
            advantage = unadjusted_advantage
        is_favoured = bool(np.median(advantage) > 0)
        should_switch = is_cheaper or _should_switch(verdict, is_allowed, is_favoured=is_favoured)
        advantage = _apply_latency_limit(advantage, worst_cases, criteria) * (1 if should_switch else -1)
        verdict.choice = verdict.candidate if should_switch else verdict.baseline
        verdict.probability, verdict.expected_loss = summarize_advantage(advantage)
        is_confirmed = is_cheaper or verdict.decision == ("switch" if should_switch else "stay")
        is_load_missing = bool(inputs.users and criteria.longest_wait_s) and worst_cases[should_switch].load is None
        if is_confirmed and (verdict.questions >= MIN_QUESTIONS or verdict.reason not in _LATENCY_REASONS):
            verdict.level = "proven"
        elif verdict.expected_loss <= inputs.max_expected_loss and not is_load_missing and not is_blocked(verdict):
            verdict.level = "safe"
    if verdict.decision == "undecided":
        verdict.use_meanwhile = verdict.choice
        has_lean = verdict.lean is not None and verdict.reason != "unreviewed"
        verdict.lean = ("switch" if verdict.choice == verdict.candidate else "stay") if has_lean else None
    return advantage


def summarize_advantage(advantage: Floats) -> tuple[float, float]:
    """Return the probability that `advantage` is not negative, and the expected shortfall."""
    return float(np.mean(advantage >= 0)), float(np.maximum(-advantage, 0).mean())


def is_blocked(verdict: Verdict) -> bool:
    """Return whether `verdict` cannot be safe, whatever its expected loss."""
    return verdict.provisional or verdict.reason in _BLOCKING_REASONS or verdict.questions < MIN_QUESTIONS


def _compute_advantage(baseline: Floats, gain: Floats, margin: float, criteria: Criteria) -> Floats:
    """Return the distance, in accuracy, by which each draw lies on the candidate's side of the margin and floor."""
    candidate, advantage = baseline + gain, gain - margin
    if (floor := criteria.accuracy_floor) is None:
        return advantage
    return np.minimum(candidate - floor, np.maximum(advantage, floor - baseline))


def _should_switch(verdict: Verdict, is_allowed: tuple[bool, ...], *, is_favoured: bool) -> bool:
    """`is_allowed` says whether the baseline and the candidate meet the limits."""
    if is_allowed[0] != is_allowed[1]:
        return is_allowed[1]
    return is_allowed[1] and is_favoured if verdict.decision == "undecided" else verdict.decision == "switch"


def _apply_latency_limit(advantage: Floats, metrics: tuple[Metrics, Metrics], criteria: Criteria) -> Floats:
    """In the draws where only one side meets the limit, put `advantage` on that side."""
    if (limit_s := criteria.longest_wait_s) is None:
        return advantage
    # Both sides share a server's speed, so one quantile of the estimate's error applies to both.
    quantiles = (np.arange(len(advantage)) + 0.5) / len(advantage)
    is_baseline_fast, is_candidate_fast = (quantiles < _compute_fast_probability(side, limit_s) for side in metrics)
    direction = np.where(is_candidate_fast, 1, -1)
    if not is_baseline_fast.any() and not is_candidate_fast.any():
        is_slower = (metrics[1].limited_p95_s or 0) >= (metrics[0].limited_p95_s or 0)
        return -np.abs(advantage) if is_slower else advantage
    return np.where(is_baseline_fast == is_candidate_fast, advantage, direction * np.abs(advantage))


def _compute_fast_probability(metrics: Metrics, limit_s: float) -> float:
    if not (p95_s := metrics.limited_p95_s):
        return 1
    if not metrics.is_p95_estimated or np.isinf(p95_s):
        return float(p95_s <= limit_s)
    return float(ndtr(np.log(limit_s / p95_s) / (LATENCY_TOLERANCE / 2)))  # the tolerance is two standard errors
