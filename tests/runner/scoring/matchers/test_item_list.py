import pytest
from support.scoring_cases import get_outcome, parse_table


@pytest.mark.parametrize(
    ("expected", "reply", "outcome"),
    parse_table(r"""
red, green, blue | Answer: Blue, red and green. | correct
red, green, blue | Answer:\n- blue\n- red\n- green\n\nHope this helps. | correct
red, green, blue | The colours are:\n1. Green\n2. Blue\n3. Red | correct
red, green, blue | The colours are red, green, and blue. They mix to make white light. | correct
["red", "green"] | ["green", "red"] | correct
red; green | Answer: green and red, but not blue | correct
red, green, blue | Answer: red, green | wrong
red, green | Answer: red, green, blue | wrong
red, green | Answer: red, not green | wrong
red, green | Answer: red or green | review
red, green | Answer: red, grean | review
2, 3, 5 | Answer: 5,3,2 | correct
2, 3, 5 | Answer: 2, 3, 15 | wrong
2, 3, 5 | Answer: 2, 3, 5, 7 | wrong
120, 340 | Answer: 340,120 | correct
A, C | Answer: C, A | correct
北京、上海 | 答案：上海和北京 | correct
北京、上海 | 答案：上海、北京、广州 | wrong
"""),
)
def test_lists_are_compared_as_sets(expected, reply, outcome):
    assert get_outcome("Which colours?", expected, reply, type="list") == outcome
