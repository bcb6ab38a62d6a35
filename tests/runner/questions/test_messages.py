import pytest

from thinkworth.runner.questions.language import detect_language
from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.questions.question import Question


def make_question(number, context="", **fields):
    return Question(**{"id": str(number), "context": context, "question": f"{number}?", "answers": ("1",)} | fields)


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("Who is Nguyễn Thị Lan?", "en"),
        ("What does 永盛 sell to the plant?", "en"),
        ("WO-42 是谁签的？", "zh"),
        ("Ai đã ký biên bản?", "vi"),
        ("Quelle est la durée prévue ?", "en"),
    ],
)
def test_question_language_is_detected(text, language):
    assert detect_language(text) == language


def test_system_message_is_optional_and_json_omits_answer_instruction():
    (turn,) = build_messages(make_question(1, "A log.", choices=("x", "y")))
    assert turn["content"].startswith(
        'A log.\n\n1?\n\nA. x\nB. y\n\nEnd your reply with one line that starts with "Answer:"'
    )
    assert build_messages(make_question(1, type="json", system="Two."), "One.") == [
        {"role": "system", "content": "One.\n\nTwo."},
        {"role": "user", "content": "1?"},
    ]
