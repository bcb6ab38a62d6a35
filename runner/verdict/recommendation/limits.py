"""Check configurations against the latency limit and the accuracy floor, and format the results."""

import math

from thinkworth.runner.formatting import format_count, format_latency, format_percent
from thinkworth.runner.verdict.decision.comparison import is_too_slow
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.models import ConfigurationResult, LimitCheck
from thinkworth.runner.verdict.reporting.phrases import format_threshold, quote_name


def check_limits(result: ConfigurationResult, inputs: AnalysisInput, *, is_graded: bool) -> list[LimitCheck]:
    checks, criteria = [], inputs.criteria
    if (limit_s := criteria.longest_wait_s) is not None:
        exceeds_limit = is_too_slow(result, limit_s, tolerance=0)
        # A single user's latency can rule a configuration out, but cannot show that it meets the limit under load.
        is_known = exceeds_limit or (result.limited_p95_s is not None and bool(result.load or not inputs.users))
        scope = (
            " as imported" if result.wait_basis == "imported" else f" with {format_count(inputs.users or 1, 'user')}"
        )
        value = _describe_p95(result) if is_known else "not measured"
        label = f"p95 wait at most {limit_s:g} s{scope}"
        checks.append(LimitCheck(label=label, value=value, passed=not exceeds_limit if is_known else None))
    if (floor := criteria.accuracy_floor) is not None:
        passed = None if result.accuracy is None or not is_graded else result.accuracy >= floor
        label = f"Accuracy at least {format_threshold(floor)}"
        caveat = f", but could be {format_percent(result.low)}" if passed and (result.low or 0) < floor else ""
        checks.append(LimitCheck(label=label, value=format_percent(result.accuracy) + caveat, passed=passed))
    return checks


def list_exclusions(results: list[ConfigurationResult], inputs: AnalysisInput) -> list[str]:
    """Return a sentence for each fault-free configuration whose latency exceeds the limit."""
    limit_s = inputs.criteria.longest_wait_s
    return [
        f"{quote_name(result.short_name)} is ruled out: its p95 wait{describe_users(result)} is "
        f"{_describe_p95(result)}, over your limit of {limit_s:g} s."
        for result in results
        if not result.is_faulty and is_too_slow(result, limit_s, tolerance=0)
    ]


def describe_users(result: ConfigurationResult) -> str:
    return f" with {format_count(result.load.users, 'user')}" if result.load else ""


def _describe_p95(result: ConfigurationResult) -> str:
    if result.limited_p95_s == math.inf:
        return "unbounded (requests failed)"
    return ("about " if result.is_p95_estimated else "") + format_latency(result.limited_p95_s)
