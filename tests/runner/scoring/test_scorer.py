import random
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.scoring_cases import EXPECTED_BY_TYPE, build_question, get_outcome

from thinkworth.runner.scoring.answer_types import get_answer_error, infer_type
from thinkworth.runner.scoring.extraction.thinking import split_thinking
from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply

WORDS = r"""
0 6 13 007 1,000 1.234 1/0 3/4 1e999 10^-9 ٣ ² ½ - + = % $ : / . , ( ) [ ] { } " ' * ** ` \ | < > ⟦ ⟧ İ ß
a A B I one half third twenty hundred million and point or not no yes Wait, So May 2027 pm past to hours
零 一 两 十 百 万 亿 点 分之 半 年 月 日 刻 或 不 答案： 。
một năm mười mươi trăm triệu rưỡi phẩy lẻ tháng giờ
Answer: \boxed{ \frac{ <think> </think> <|im_end|> Mara Lind red
{"name":"f","arguments": <function=f> <parameter=a> f(a= <|tool_call>call:f
"""
FRAGMENTS = [*WORDS.split(), "\n", "\x00", "\ud83d", "I cannot tell"]
QUESTIONS = ["Who is it, Ann or Bo?\nA. red\nB. 3", "How many hours?", "共有多少个？", "Có bao nhiêu sản phẩm?"]


def generate_noise(rng):
    return "".join(rng.choice(FRAGMENTS) + rng.choice(["", " ", " "]) for _ in range(rng.randrange(1, 9)))


@pytest.mark.parametrize("answer_type", EXPECTED_BY_TYPE)
def test_random_replies_never_raise_and_ignore_thinking(answer_type):
    rng = random.Random(answer_type)
    for _ in range(400):
        question, reply = (
            build_question(rng.choice(QUESTIONS), EXPECTED_BY_TYPE[answer_type], type=answer_type),
            generate_noise(rng),
        )
        score = score_reply(question, Reply(reply))
        assert "could not read" not in score.reason, reply
        assert "\n" not in score.reason
        (score.reason + (score.extracted or "")).encode()  # the store rejects lone surrogates
        if split_thinking(reply).answer == reply.strip():
            assert (
                score_reply(question, Reply(f"<think>Answer: {EXPECTED_BY_TYPE[answer_type]}</think>{reply}")).outcome
                == score.outcome
            )


def test_random_expected_answer_is_valid_for_inferred_type():
    rng = random.Random(0)
    for _ in range(3000):
        text, expected = rng.choice(QUESTIONS), generate_noise(rng).replace("\ud83d", "x")
        if expected.strip():
            assert get_answer_error(build_question(text, expected)) is None, (expected, infer_type(text, [expected]))
            get_outcome(text, expected, f"Answer: {generate_noise(rng)} {expected}")


def test_oversized_reply_requires_explicit_final_answer():
    reasoning = "Then line 3 lost 12 hours. " * 40_000
    assert get_outcome("How many?", "6", reasoning + "\nAnswer: 6") == "correct"
    assert get_outcome("How many?", "6", "Answer: 6\n" + reasoning) == "review"


@pytest.mark.parametrize("depth", [150, 5_000, 200_000])
@pytest.mark.parametrize("answer_type", ["json", "tool_call", "list", "expression"])
def test_deep_nesting_is_scored_without_an_error(answer_type, depth):
    array, record = "[" * depth + "]" * depth, '{"a": ' * depth + "1" + "}" * depth
    replies = [
        Reply(f"Answer: {array}"),
        Reply(record),
        Reply(f'{{"name": "f", "arguments": {record}}}'),
        Reply(f"<function=f><parameter=a>{array}</parameter></function>"),
        Reply(f"f(a={array})"),
        Reply("", tool_calls=({"name": "f", "arguments": record},)),
    ]
    with ThreadPoolExecutor(1) as pool:
        for reply in replies:
            assert (
                pool.submit(get_outcome, "What is it?", EXPECTED_BY_TYPE[answer_type], reply, type=answer_type).result()
                != "correct"
            )


@pytest.mark.parametrize("depth", [150, 5_000, 200_000])
def test_deeply_nested_expected_answer_is_rejected_or_text(depth):
    expected = "[" * depth + "]" * depth
    assert "nests at most 100 levels" in get_answer_error(build_question("What is it?", expected, type="json"))
    assert "no items" in get_answer_error(build_question("What is it?", expected, type="list"))
    assert infer_type("What is it?", [expected]) == "text"


def test_scoring_is_thread_safe():
    cases = [
        (build_question(QUESTIONS[0], expected, type=answer_type), Reply(f"Answer: {expected}"))
        for answer_type, expected in EXPECTED_BY_TYPE.items()
    ] * 20
    with ThreadPoolExecutor(4) as pool:
        assert {score.outcome for score in pool.map(lambda case: score_reply(*case), cases)} == {"correct"}


def test_score_records_extracted_answer_and_reason():
    score = score_reply(build_question("How many hours?", "6"), Reply("Three lines stop.\n**Answer:** 3 × 3 = 9 hours"))
    assert (score.outcome, score.extracted, score.reason) == (
        "wrong",
        "9 hours",
        "It differs from the expected answer.",
    )


@pytest.mark.parametrize(("answer", "outcome"), [("[0, 1]", "correct"), ("7", "wrong")])
def test_number_question_with_symbolic_expected_answer_is_scored_as_expression(answer, outcome):
    assert get_outcome("What is it?", "[0, 1]", f"Answer: {answer}", type="number") == outcome
