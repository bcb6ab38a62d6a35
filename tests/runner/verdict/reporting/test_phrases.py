import pytest

from thinkworth.runner.verdict.reporting.phrases import describe_cost


@pytest.mark.parametrize(
    ("latency_ratio", "token_ratio", "expected"),
    [
        (14.2, 3, "14 times the wait"),
        (1.54, None, "1.5 times the wait"),
        (1.02, None, "about the same wait"),
        (None, 0.4, "60% fewer tokens"),
        (None, None, ""),
    ],
)
def test_cost_ratio_is_formatted(latency_ratio, token_ratio, expected):
    assert describe_cost(latency_ratio, token_ratio) == expected
