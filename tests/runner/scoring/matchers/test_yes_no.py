import pytest
from support.scoring_cases import get_outcome, parse_table


@pytest.mark.parametrize(
    ("expected", "reply", "outcome"),
    parse_table(r"""
yes | **Yes**, it did. | correct
yes | Answer: True | correct
yes | Yes. No other line stopped. | correct
yes | The log shows a stop, so yes. | correct
TRUE | The statement is true. | correct
true | The statement is not true. | wrong
no | No - it ran all day. | correct
no | No one restarted it after it stopped. | review
no | It ran all day. | review
yes | Answer: Yes and no | wrong
yes | Answer: yes/no | wrong
no | No idea. | no_answer
no | Yes. Wait, no. | correct
yes | Answer: Yesterday | review
是 | 答案：是的，停机了。 | correct
是 | 答案：不是 | wrong
否 | 没有。 | correct
否 | 答案：不确定 | no_answer
có | Đáp án: Có | correct
có | Đáp án: Không | wrong
có | Đáp án: Có thể | review
không | Đáp án: Không rõ | no_answer
"""),
)
def test_yes_no_reply_has_expected_outcome(expected, reply, outcome):
    assert get_outcome("Did line 3 stop?", expected, reply) == outcome
