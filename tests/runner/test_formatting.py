"""Formatted intervals keep their width."""

import random

import pytest

from thinkworth.runner.formatting import format_bounds, format_interval


@pytest.mark.parametrize(
    ("low", "high", "expected"),
    [(0.9962, 1, "99.6–100%"), (0.614, 0.836, "61–84%"), (0, 0.0004, "0–0.04%"), (0.5, 0.5, "50–50%"), (None, 1, "–")],
)
def test_narrow_interval_has_decimals(low, high, expected):
    assert format_interval(low, high) == expected


def test_signed_bounds_have_no_signed_zero():
    assert format_bounds(-0.0038, 0.0038, signed=True) == ("-0.4", "+0.4")
    assert format_bounds(-0.004, 0.12, signed=True) == ("0", "+12")


def test_rounding_keeps_two_thirds_of_the_width():
    generator = random.Random(0)
    for _ in range(2000):
        low, width = generator.uniform(-1, 1), 10 ** generator.uniform(-3.5, 0)
        rounded_low, rounded_high = map(float, format_bounds(low, low + width))
        assert rounded_high - rounded_low >= 100 * width * 2 / 3
