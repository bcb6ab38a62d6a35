"""Replies that SmolLM3-3B gave to the built-in suite, thinking on and off. The outcomes are model-labelled."""

import pytest

from thinkworth.runner.questions.suite import load_by_name
from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply

QUICK, ENGLISH = load_by_name("quick"), load_by_name("suite:90:en")


@pytest.mark.parametrize(
    ("question", "content", "outcome"),
    [
        (QUICK[1], "<think>\n\n</think>\nThe bay is E7, the mixer, which had 8 new gaskets fitted.", "correct"),
        (QUICK[3], "永盛公司的货于2026年4月19日送达。", "correct"),
        (QUICK[5], "\n手套的货款一共多少元？ \n手套的数量是45盒，每盒14元，共计45×14=630元，不含运费。", "correct"),
        (QUICK[6], "Đáp án: Phạm Kim Yến sẽ là tổ trưởng tổ Hai.", "correct"),
        (QUICK[7], "Đáp án: Tổ Ba", "wrong"),
        (QUICK[9], "Answer: Bay E3 reopened last.", "wrong"),
        (ENGLISH[21], "Answer: Bay G6 had 134 cartons in total when it reopened at 12:25.", "correct"),
        (
            ENGLISH[23],
            "Answer: The loss in bay G6 is $27 multiplied by 37 damaged cartons, which equals $999.",
            "correct",
        ),
        (ENGLISH[53], "Therefore, the payment is due on 22 + 30 = 22 July. Answer: 22 July", "correct"),
        (ENGLISH[54], "Grace Tanaka leads Gold team. Answer:", "correct"),
        (ENGLISH[79], "Answer: The Red team, led by Grace Okafor, starts work at 6:00 AM.", "correct"),
        (
            ENGLISH[89],
            "Answer: It is due 30 days after 16 March 2026. 30 days after 16 March is 16 April 2026.",
            "wrong",
        ),
    ],
)
def test_recorded_reply_has_expected_outcome(question, content, outcome):
    assert score_reply(question, Reply(content, finish_reason="stop")).outcome == outcome


def test_answer_only_in_thinking_is_no_answer():
    assert score_reply(QUICK[0], Reply("", "Answer: 26 September 2024", "stop")).outcome == "no_answer"


def test_year_is_required_when_passage_has_two_years():
    question = ENGLISH[53].model_copy(update={"context": "Ordered in December 2025, delivered in June 2026."})
    assert score_reply(question, Reply("Answer: 22 July")).outcome == "review"
