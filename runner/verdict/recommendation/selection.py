"""Select the recommended configuration, and the verdict that supports it."""

import math
from collections.abc import Mapping

from thinkworth.runner.verdict.decision.choice import is_within_limits
from thinkworth.runner.verdict.decision.error_bounds import BoundedMetrics
from thinkworth.runner.verdict.decision.pairs import list_faults
from thinkworth.runner.verdict.inputs import Criteria
from thinkworth.runner.verdict.models import ConfigurationResult, Verdict


def can_meet_limits(
    results: list[ConfigurationResult], bounds: Mapping[str, BoundedMetrics], criteria: Criteria
) -> bool:
    """Return False only if fault-free configurations exist and each violates a limit in its best case."""
    best_cases = [bounds[result.name].best_case for result in results if result.outcomes and not list_faults(result)]
    return not best_cases or any(is_within_limits(best_case, criteria) for best_case in best_cases)


def list_options(
    results: list[ConfigurationResult], bounds: Mapping[str, BoundedMetrics], criteria: Criteria
) -> list[ConfigurationResult]:
    """Return the fault-free configurations within the limits, even if their errors were all wrong and slow."""
    return [
        result
        for result in results
        if result.answered and not list_faults(result) and is_within_limits(bounds[result.name].worst_case, criteria)
    ]


def recommend_configuration(
    results: list[ConfigurationResult], verdicts: list[Verdict], criteria: Criteria, *, ranks_by_gain: bool
) -> str | None:
    """Return the cheapest of `results` that no verdict rejects and that is within the margin of the most accurate."""
    options = {result.name: result for result in results}
    comparisons = [verdict for verdict in verdicts if verdict.baseline in options and verdict.candidate in options]
    rejected_names = {verdict.candidate for verdict in comparisons if verdict.choice != verdict.candidate}
    names = options.keys() - rejected_names
    undominated_names = names - {verdict.baseline for verdict in comparisons if verdict.candidate in names}
    switch_names = {verdict.candidate for verdict in verdicts if verdict.decision == "switch"}
    finalists = [result for name, result in options.items() if name in (undominated_names or options)]
    if not finalists:
        return None
    scores = {result.name: result.accuracy_if_errors_wrong or 0 for result in finalists}
    if ranks_by_gain:
        scores = dict.fromkeys(scores, 0)
        for verdict in verdicts:
            scores[verdict.candidate] = scores.get(verdict.baseline, 0) + (verdict.gain or 0)
    max_score = max(scores[result.name] for result in finalists)
    best_results = [result for result in finalists if max_score - scores[result.name] <= criteria.margin]
    return min(best_results, key=lambda result: (result.name not in switch_names, _get_cost_key(result))).name


def _get_cost_key(result: ConfigurationResult) -> tuple[float, ...]:
    costs = (result.wait_median_s, result.completion_tokens)
    return *(math.inf if cost is None else cost for cost in costs), -(result.accuracy_if_errors_wrong or 0)


def select_leading_verdict(verdicts: list[Verdict], best_name: str | None) -> Verdict | None:
    """Return the verdict with `best_name` as its candidate, or else as the baseline of the best candidate."""

    def get_priority(verdict: Verdict) -> tuple[bool | float, ...]:
        return (
            verdict.decision != "invalid",
            verdict.gain is not None or verdict.needs_retry,
            verdict.candidate == best_name,
            verdict.baseline == best_name,
            verdict.reason not in ("too_slow", "below_floor"),
            verdict.decision != "stay",
            verdict.gain or 0,
        )

    return max(verdicts, key=get_priority, default=None)
