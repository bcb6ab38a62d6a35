"""Findings that explain why a configuration's latency is not reported."""

import pandas as pd

from thinkworth.runner.findings import Finding
from thinkworth.runner.runs.metadata import MAX_CONTENTION, LatencyProfile

MAX_DISTURBED_SHARE = 0.05  # long replies are disturbed most often, so excluding more would understate latency
_CONSEQUENCE = "Cost is shown in tokens, and a longest acceptable wait cannot be checked."
NO_TIMINGS = Finding(
    code="wait-unknown",
    severity="note",
    message="The server gave no timings for a request sent alone, so the wait is unknown.",
    consequence=_CONSEQUENCE,
    fix="Run with --solo to measure every wait.",
)


def check_estimate(profile: LatencyProfile | None) -> Finding | None:
    if profile is None or profile.token_ms <= 0:
        return NO_TIMINGS
    if profile.is_reliable:
        return None
    if profile.contention > MAX_CONTENTION:
        cause = f"other work on the server or its CPUs took {profile.contention:.0%} of the time of the timing samples"
    else:
        cause = f"the timing samples disagree, by ±{profile.relative_error:.0%} over {profile.sample_tokens:,} tokens"
    fix = "Repeat the run when the machine is idle. Stored answers are reused where the server allows it."
    if not profile.is_confirmed:
        fix = "They are measured again when the answers are complete."
    return _create_finding(cause, fix)


def check_measurements(replies: pd.DataFrame) -> Finding | None:
    """Return a finding if too many `replies` of a solo run were disturbed, that is, have no `total_ms`."""
    disturbed_count = int((replies["total_ms"].isna() & ~replies["is_other_machine"]).sum())
    if disturbed_count <= MAX_DISTURBED_SHARE * len(replies):
        return None
    cause = f"other work on the server or its CPUs delayed {disturbed_count:,} of {len(replies):,} replies"
    return _create_finding(cause, "Repeat the run when the machine is idle.")


def _create_finding(cause: str, fix: str) -> Finding:
    message = f"Waits are withheld: {cause}."
    return Finding(code="wait-withheld", severity="note", message=message, consequence=_CONSEQUENCE, fix=fix)
