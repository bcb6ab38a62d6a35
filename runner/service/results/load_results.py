"""A configuration's load result, and the findings that qualify it."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from thinkworth.runner.findings import Finding
from thinkworth.runner.formatting import format_count
from thinkworth.runner.runs.load_levels import LoadLevel
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.verdict.load import LoadResult
from thinkworth.runner.worker.load.percentiles import build_curve

MIN_P95_SAMPLES = 20  # the p95 of fewer samples is their maximum
_CONSEQUENCE = "A latency limit cannot be checked at that load."


def build_load_result(
    users: int | None, metadata: ConfigurationMetadata | None, replies: pd.DataFrame
) -> tuple[LoadResult | None, list[Finding]]:
    """Return the result at `users`, without `max_users`. `replies` has the configuration's answers, except errors."""
    if users is None or metadata is None or replies.empty:
        return None, []
    level = {level.users: level for level in metadata.load_levels}.get(users)
    if level is None or level.is_contended:
        return None, [_create_missing_finding(users, level)]
    thinking_tokens = np.where(replies["first_answer_ms"].notna(), replies["thinking_tokens"].to_numpy(float), np.nan)
    lengths = np.column_stack([replies["completion_tokens"].to_numpy(float), thinking_tokens])
    curve = build_curve(metadata.load_levels, lengths)
    result = LoadResult(**dict(next(point for point in curve if point.users == users)), curve=curve)
    return result, list(_check_samples(result, len(replies)))


def _create_missing_finding(users: int, level: LoadLevel | None) -> Finding:
    subject = f"The load test with {format_count(users, 'user')}"
    if level is None:
        code, message = "load-missing", f"{subject} has not finished."
        fix = "It follows the answers. If the run has ended, see the cause in logs/thinkworth.log, then resume it."
    else:
        code, fix = "load-disturbed", "Resume the run when the machine is idle."
        message = (
            f"{subject} is withheld: other work on the server or its CPUs took {level.contention:.0%} of its time."
        )
    return Finding(code=code, severity="note", message=message, consequence=_CONSEQUENCE, fix=fix)


def _check_samples(result: LoadResult, reply_count: int) -> Iterator[Finding]:
    users = format_count(result.users, "user")
    if result.failures:
        yield Finding(
            code="load-failures",
            severity="note",
            message=f"{result.failures:,} of {format_count(result.requests, 'request')} failed with {users}.",
            consequence="They count as over any latency limit.",
            fix="See the cause in logs/thinkworth.log, then resume the run to repeat the load test.",
        )
    sample_count, unit = (result.requests, "request") if result.basis == "measured" else (reply_count, "answer")
    if sample_count < MIN_P95_SAMPLES:
        yield Finding(
            code="load-few-samples",
            severity="note",
            message=f"The p95 with {users} is based on only {format_count(sample_count, unit)}.",
            consequence="The true p95 may be higher.",
            fix="Ask more questions. Their reply lengths then refine the p95.",
        )
