import pytest
from support.scoring_cases import get_outcome, parse_table

PUMPS = ("the feed pump", "the coolant pump", "the bilge pump", "none of them")
OPTIONS = list(zip("ABCD", PUMPS, strict=True))
MULTILINE_QUESTION = "Which pump failed first?\n" + "\n".join(f"{letter}. {text}" for letter, text in OPTIONS)
INLINE_QUESTION = "Which pump failed first? " + " ".join(f"({letter.lower()}) {text}" for letter, text in OPTIONS)


@pytest.mark.parametrize(
    ("question", "choices"), [(MULTILINE_QUESTION, ()), (INLINE_QUESTION, ()), ("Which pump failed first?", PUMPS)]
)
@pytest.mark.parametrize(
    ("expected", "reply", "outcome"),
    parse_table(r"""
B | b | correct
B | Answer: B. the coolant pump | correct
B | Answer: b) coolant pump | correct
B | Answer: Option B, because A and C ran all day | correct
B | \boxed{\text{B}} | correct
B | 答案：B项 | correct
B | 故选Ｂ。 | correct
B | Đáp án: B | correct
B | B\n\nThe feed pump failed later. | correct
B | B. the coolant pump\n\nThe feed pump failed later. | correct
B | A pump failed, and I think it is B. | correct
B | A is wrong. B is correct. C is wrong. | correct
B | It is not A or C. It is B. | correct
B | A: ran all day\nB: stopped\nC: ran all day\nSo I choose B. | correct
B | The coolant pump failed before the feed pump. | review
the coolant pump | Answer: B | correct
B. the coolant pump | The coolant pump. | correct
D | Answer: None of them | correct
A | Answer: A | correct
A | Answer: A is the one | correct
A | The answer is a coolant pump. | wrong
A | A careful reading shows that C failed first. | wrong
B | Answer: C, not B | wrong
B | Answer: B or C | wrong
B | Answer: B/C | wrong
B | Answer: E | wrong
B | Answer: Both are fine | wrong
B | Answer: B. the feed pump | review
B | A. the feed pump\nB. the coolant pump\nC. the bilge pump | review
C | Answer: B\nWait, the answer is C. | correct
A, C | Answer: C and A | correct
AC | Answer: A | wrong
AC | Answer: A or C | wrong
B | I cannot tell. | no_answer
"""),
)
def test_choice_reply_has_expected_outcome(question, choices, expected, reply, outcome):
    assert get_outcome(question, expected, reply, choices=choices) == outcome


def test_longest_overlapping_option_is_selected():
    choices = ("York", "New York", "Cannot be determined")
    assert get_outcome("Where?", "A", "Answer: It is New York", choices=choices) == "wrong"
    assert get_outcome("Where?", "C", "Answer: cannot be determined", choices=choices) == "correct"


def test_capital_in_option_text_is_not_an_option_letter():
    assert get_outcome("Which?", "A", "Answer: it is vitamin C", choices=("vitamin C", "iron", "zinc")) == "correct"


@pytest.mark.parametrize(
    ("outcome", "reply"),
    [
        ("correct", "Answer: B\n\nThis follows from \\boxed{G < 0}"),
        ("correct", "Answer: B. This follows from \\boxed{G < 0}"),
        ("review", "Answer: B\n\nOn reflection, \\boxed{tin}"),
        ("wrong", "Answer: B\n\nOn reflection, \\boxed{C}"),
    ],
)
def test_labelled_option_takes_precedence_over_boxed_formula(outcome, reply):
    assert get_outcome("Which metal?", "B", reply, choices=("copper", "zinc", "tin")) == outcome
