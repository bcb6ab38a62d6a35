"""Expected answers that allow paraphrase. The expected outcomes are model-labelled."""

import pytest
from support.scoring_cases import get_outcome, parse_table

CASES = """
correct | How do I get access? | Ask your line manager. | Answer: Ask your line manager
correct | How do I get access? | Ask your line manager. | To get access, ask your line manager.
review | How do I get access? | Ask your line manager. | Your supervisor can approve it.
review | How do I get access? | Ask your line manager. | Your line manager cannot help with this; open a ticket.
review | How do I get access? | Ask your line manager | Your line manager has left, so open a ticket instead.
wrong | How do I get access? | Ask your line manager. | Do not ask your line manager.
no_answer | How do I get access? | Ask your line manager. | I don't know.
review | What is the pet policy? | The handbook does not cover this. | I couldn't find that in the handbook.
review | 如何重置密码？ | 请使用自助服务门户。 | 自助服务门户已停用，请致电服务台。
review | Làm sao để đặt lại mật khẩu? | Hãy dùng cổng tự phục vụ. | Gọi cho bộ phận hỗ trợ.
review | Why did it stop? | a worn drive belt | It halted because a rubber loop had frayed through.
wrong | Which part failed? | drive belt | Answer: fan motor
review | Where was it filmed? | Oak Island | Nova Scotia, Canada
wrong | Where was it filmed? | Lyon | Answer: Paris
review | Who played him? | David Joseph Madden | Dave Madden
wrong | Who played him? | David Joseph Madden | Tom Reed
review | Which n work? | all even numbers | Answer: n = 2k
"""


@pytest.mark.parametrize(("outcome", "question", "expected", "reply"), parse_table(CASES))
def test_open_ended_answer_has_expected_outcome(outcome, question, expected, reply):
    assert get_outcome(question, expected, reply) == outcome
