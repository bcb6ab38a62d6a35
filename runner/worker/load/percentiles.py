"""Compute a load level's latency percentiles."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from thinkworth.runner.runs.load_levels import LoadLevel, LoadSample
from thinkworth.runner.verdict.load import LoadPoint

MIN_DIRECT_SAMPLES = 60  # the fewest samples that contain a value above the true p95 with 95% probability
MIN_LENGTHS_PER_SAMPLE = 2
MAX_LENGTHS = 400


def build_curve(levels: Sequence[LoadLevel], reply_lengths: ArrayLike) -> tuple[LoadPoint, ...]:
    """Return a point per uncontended level, sorted by users.

    `reply_lengths` has a row per answer of the run: its completion tokens, and its tokens before the answer. The
    second is NaN for a reply without an answer.
    """
    lengths = np.asarray(reply_lengths, float).reshape(-1, 2)
    lengths = lengths[np.isfinite(lengths[:, 0])]
    if len(lengths) > MAX_LENGTHS:  # keep evenly spaced quantiles
        ranks = ((np.arange(MAX_LENGTHS) + 0.5) * len(lengths) / MAX_LENGTHS).astype(int)
        lengths = lengths[np.argsort(lengths[:, 0], kind="stable")[ranks]]
    points = {level.users: _compute_point(level, lengths) for level in levels if not level.is_contended}
    return tuple(points[users] for users in sorted(points))


def _compute_point(level: LoadLevel, lengths: np.ndarray) -> LoadPoint:
    samples = level.samples
    is_small_sample = len(samples) < MIN_DIRECT_SAMPLES and len(lengths) >= MIN_LENGTHS_PER_SAMPLE * len(samples)
    is_censored = any(sample.status == "unfinished" for sample in samples)
    estimate = _estimate_latencies(samples, lengths) if is_small_sample or is_censored else None
    totals, first_answers = estimate or _get_latencies(samples)
    median, p95 = _compute_percentiles(totals)
    if estimate and p95 is not None:
        p95 = max(p95, _compute_p95_lower_bound(samples))
    first_answer_median, first_answer_p95 = _compute_percentiles(first_answers)
    return LoadPoint(
        users=level.users,
        wait_median_s=median,
        wait_p95_s=p95,
        basis="estimated" if estimate else "measured",
        first_answer_median_s=first_answer_median,
        first_answer_p95_s=first_answer_p95,
        requests=len(samples),
        failures=level.failure_count,
        slots=level.slots,
    )


def _compute_p95_lower_bound(samples: Sequence[LoadSample]) -> float:
    """Return a 95% lower confidence bound on the p95. It overrides reply lengths that the samples contradict."""
    from scipy.special import bdtr  # the binomial CDF; imported lazily for the worker's start-up

    latencies = sorted((sample.total_s for sample in samples if sample.status != "failed"), reverse=True)
    # The latency at `rank` is under the true p95 if at most `rank` samples exceed the p95.
    return next(latency for rank, latency in enumerate(latencies) if bdtr(rank, len(latencies), 0.05) >= 0.95 - 1e-9)


def _get_latencies(samples: Sequence[LoadSample]) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds to the end and to the first answer token, which are infinite unless the request finished."""
    rows = [(row.total_s, row.first_answer_s) if row.status == "finished" else (math.inf,) * 2 for row in samples]
    totals, first_answers = np.array(rows, float).T
    return totals, first_answers


def _estimate_latencies(samples: Sequence[LoadSample], lengths: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the latency of each sample at each of `lengths`, or None if the samples do not give a token time.

    A sample keeps its queueing, prompt time and stalls, and gains or loses tokens at the level's pooled token time. Its
    own token time would multiply one stall of a short reply.
    """
    rows = [(row.first_token_s, row.total_s, row.tokens) for row in samples if row.status != "failed"]
    first_token_s, total_s, token_counts = (values := np.array(rows, float).reshape(-1, 3)).T[:, :, None]
    if not len(lengths) or np.isnan(values).any() or (step_count := np.maximum(token_counts - 1, 0).sum()) == 0:
        return None
    token_s = max((total_s - first_token_s).sum(), 0) / step_count
    totals = np.maximum(total_s + (lengths[:, 0] - token_counts) * token_s, first_token_s)
    first_answers = np.minimum(first_token_s + lengths[:, 1] * token_s, totals)
    failures = np.full((len(samples) - len(rows)) * len(lengths), math.inf)
    return np.append(totals, failures), np.append(first_answers, failures)


def _compute_percentiles(values: np.ndarray) -> tuple[float | None, float | None]:
    """Return the median and p95 by nearest rank, since interpolation understates a small sample's tail."""
    if not len(values := values[~np.isnan(values)]):
        return None, None
    median, p95 = np.quantile(values, [0.5, 0.95], method="inverted_cdf").tolist()
    return median if math.isfinite(median) else None, p95 if math.isfinite(p95) else None
