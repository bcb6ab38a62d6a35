import pytest
from support.scoring_cases import get_outcome, parse_table


@pytest.mark.parametrize(
    ("answer_type", "expected", "reply", "outcome"),
    parse_table(r"""
contains | algorithm | It uses ALGORITHMS.\nAnswer: data | correct
contains | algorithm | <think>algorithm</think>It uses data. | wrong
regex | WO-\d{4}\b | The order is WO-0042. | correct
regex | WO-\d{4}\b | <think>WO-0042</think>wo-0042 | wrong
regex | ^\d+$ | Let me count.\nAnswer: **42** | correct
regex | ( | anything | review
"""),
)
def test_literal_match_has_expected_outcome(answer_type, expected, reply, outcome):
    assert get_outcome("Say.", expected, reply, type=answer_type) == outcome


def test_regex_timeout_is_review():
    assert get_outcome("Say.", "^(a|a)+$", "a" * 60 + "!", type="regex") == "review"
