from typing import get_args

import pytest
from support.scoring_cases import EXPECTED_BY_TYPE, build_question

from thinkworth.runner.questions.question import AnswerType
from thinkworth.runner.scoring.models import FinalAnswer, Reply, Score
from thinkworth.runner.scoring.registry import SCORERS, ScorerSpec
from thinkworth.runner.scoring.scorer import score_reply


def test_every_answer_type_is_registered():
    assert set(SCORERS) == set(get_args(AnswerType))


@pytest.mark.parametrize("answer_type", EXPECTED_BY_TYPE)
def test_registered_scorer_accepts_only_the_expected_answer(answer_type):
    expected = EXPECTED_BY_TYPE[answer_type]
    question, scorer = build_question("What is it?", expected, type=answer_type), SCORERS[answer_type].score
    assert scorer(question, FinalAnswer(expected, is_explicit=True)).outcome == "correct"
    assert scorer(question, FinalAnswer("???", is_explicit=True)).outcome != "correct"


@pytest.mark.parametrize(("needs_full_reply", "expected_text"), [(True, "I checked.\nAnswer: Berg"), (False, "Berg")])
@pytest.mark.parametrize(
    "reply",
    [
        Reply("I checked.\nAnswer: Berg", reasoning="Maybe Lind."),
        Reply("<think>Maybe Lind.</think>I checked.\nAnswer: Berg"),
        Reply("Maybe Lind.</think>I checked.\nAnswer: Berg", starts_in_thinking=True),
    ],
)
def test_scorer_receives_question_context_and_reply_without_thinking(
    monkeypatch, reply, needs_full_reply, expected_text
):
    calls, score = [], Score("review", "Berg", "It is undecided.")

    def record_call(question, answer):
        calls.append((question.question, question.context, answer.text))
        return score

    monkeypatch.setitem(SCORERS, "text", ScorerSpec(record_call, needs_full_reply))
    assert score_reply(build_question("Who signed?", "Lind", context="The log."), reply) == score
    assert calls == [("Who signed?", "The log.", expected_text)]
