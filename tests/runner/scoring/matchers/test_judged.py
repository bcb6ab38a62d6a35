import pytest
from support.scoring_cases import get_outcome

from thinkworth.runner.questions.question import JUDGED_TYPES
from thinkworth.runner.scoring.models import Reply

REFERENCE = "Don't exceed 5 mW on the **red** line."


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("don’t exceed 5 mW on\nthe red line", "correct"),
        (f"<think>Hm.</think>{REFERENCE}", "correct"),
        ("Don't exceed 5 MW on the red line.", "review"),
        ("Don't exceed 5 mW on the red line?", "review"),
        (f"{REFERENCE} That is false.", "review"),
        ("I cannot answer that.", "review"),
    ],
)
def test_reference_is_correct_only_if_equal_after_normalization(reply, outcome):
    assert get_outcome("What is the limit?", REFERENCE, reply, type="reference") == outcome


@pytest.mark.parametrize("answer_type", sorted(JUDGED_TYPES))
def test_judged_type_reviews_only_complete_replies(answer_type):
    replies = [
        Reply(REFERENCE),
        Reply("", tool_calls=({"name": "f", "arguments": "{}"},)),
        Reply(""),
        Reply(REFERENCE, finish_reason="length"),
    ]
    outcomes = [get_outcome("What is the limit?", REFERENCE, reply, type=answer_type) for reply in replies]
    assert outcomes == ["correct" if answer_type == "reference" else "review", "review", "no_answer", "cut_off"]
