import math

import numpy as np
import pytest
from pydantic import ValidationError

from thinkworth.runner.runs.load_levels import LoadLevel, LoadSample
from thinkworth.runner.worker.load.percentiles import build_curve

FAILED_SAMPLE = LoadSample(status="failed", total_s=0.01)


def make_sample(tokens, status="finished", first_token_s=2):
    """Build a sample from a server that takes 0.1 s per token."""
    total_s = first_token_s + (tokens - 1) / 10
    return LoadSample(
        status=status, total_s=total_s, first_token_s=first_token_s, first_answer_s=total_s, tokens=tokens
    )


def compute_point(samples, lengths=()):
    return build_curve([LoadLevel(users=4, samples=samples)], lengths)[0]


def test_large_sample_is_used_directly():
    point = compute_point([make_sample(tokens) for tokens in range(1, 101)], [(5000, 0)] * 1000)
    assert (point.basis, point.requests) == ("measured", 100)
    assert (point.wait_median_s, point.wait_p95_s, point.first_answer_p95_s) == pytest.approx((6.9, 11.4, 11.4))


@pytest.mark.parametrize("seed", range(5))
def test_small_sample_takes_its_tail_from_the_reply_lengths(seed):
    lengths = np.ceil(np.random.default_rng(seed).lognormal(5, 1, 3000))
    point = compute_point([make_sample(int(tokens)) for tokens in lengths[:4]], np.column_stack([lengths, lengths / 2]))
    assert point.basis == "estimated"
    assert point.wait_p95_s == pytest.approx(2 + np.quantile(lengths, 0.95) / 10, rel=0.03)
    assert point.first_answer_median_s == pytest.approx(2 + np.median(lengths) / 20, rel=0.03)


def test_unfinished_request_is_extrapolated_and_never_counted_as_fast():
    samples = [make_sample(11), make_sample(51, "unfinished")]
    assert compute_point(samples, [(11, math.nan), (1001, math.nan)]).wait_p95_s == pytest.approx(102)
    assert compute_point(samples).wait_p95_s is None


def test_short_reply_lengths_cannot_hide_slow_samples():
    short_lengths = [(11, 0)] * 100
    samples = [make_sample(11), make_sample(11), make_sample(501), make_sample(601, "unfinished")]
    assert compute_point(samples, short_lengths).wait_p95_s == pytest.approx(52)
    assert compute_point([make_sample(11)] * 3 + [make_sample(501)], short_lengths).wait_p95_s == pytest.approx(3)


@pytest.mark.parametrize("lengths", [(), [(11, 0)] * 100])
def test_failed_requests_are_over_any_limit(lengths):
    assert compute_point([make_sample(11)] * 39 + [FAILED_SAMPLE], lengths).meets_limit(3.1)
    point = compute_point([make_sample(11)] * 9 + [FAILED_SAMPLE], lengths)
    assert (point.wait_median_s, point.failures) == (pytest.approx(3), 1) and not point.meets_limit(1e9)
    assert compute_point([FAILED_SAMPLE], lengths).wait_median_s is None


def test_contended_level_is_left_out_of_the_curve():
    levels = [LoadLevel(users=users, samples=[make_sample(3)], contention=users / 10) for users in (8, 2, 1)]
    assert [point.users for point in build_curve(levels, ())] == [1, 2]


@pytest.mark.parametrize(
    "fields",
    [{"users": 0}, {"samples": []}, {"samples": [{"total_s": math.inf}]}, {"samples": [{"total_s": 1}] * 257}],
)
def test_invalid_stored_level_is_rejected(fields):
    with pytest.raises(ValidationError):
        LoadLevel.model_validate({"users": 1, "samples": [{"total_s": 1}]} | fields)
