import random
import re

import pytest
from support.scoring_cases import build_question, get_outcome, parse_table

from thinkworth.runner.scoring.matchers import numeric
from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply

HOURS = "Three lines each stop for 2 hours. How many machine-hours are lost?"
ZH = "三条产线各停 2 小时，共损失多少机时？"
VI = "Nhà máy đã sản xuất bao nhiêu sản phẩm?"

SPELLINGS = r"""
1250 | Answer: 1 250 | correct
1250 | Answer: $1{,}250$ | correct
1250 | Answer: 1\,250 | correct
1,250 | Answer: 1250.00 | correct
1250 | Answer: one thousand two hundred and fifty | correct
1250 | Answer: 1.25k | correct
1250 | Answer: 1.25 \times 10^{3} | correct
1250 | Answer: 1.25e3 | correct
1250 | Answer: 1.250 | review
1.25 | Answer: 1.250 | correct
5 | Answer: 5,000 | wrong
1234.5 | Answer: 1.234,5 | correct
100000 | Answer: 1,00,000 | correct
100 | Answer: 10² | correct
102 | Answer: 10² | wrong
21 | Answer: twenty-one | correct
20 | Answer: twenty-one | wrong
100 | Answer: a hundred | correct
24 | Answer: two dozen | correct
1 | Answer: one | correct
2.5 | Answer: two and a half | correct
2.5 | Answer: 2½ | correct
2.5 | Answer: $2\frac{1}{2}$ | correct
2 | Answer: $2\frac{1}{2}$ | wrong
0.75 | Answer: three quarters | correct
0.5 | Answer: .5 | correct
5 | Answer: .5 | wrong
3/4 | Answer: \boxed{\dfrac{6}{8}} | correct
3 | Answer: 3/4 | wrong
4 | Answer: 3/4 | wrong
1/3 | Answer: 0.333 | correct
1/3 | Answer: 0.3 | review
0.67 | Answer: 2/3 | correct
3.14 | Answer: 3.14159 | review
3.14 | Answer: 3.15 | wrong
3 | Answer: 3.1 | wrong
-5 | Answer: 5 | wrong
-5 | Answer: minus five | correct
-5 | Answer: -$5 | correct
-5 | Answer: $-5$ | correct
5 | Answer: negative 5 | wrong
5 | Answer: +5 | correct
5 | Answer:\n- 5 | correct
-5 | Answer: a decrease of 5 | review
2500000 | Answer: $2.5M | correct
2.5 | Answer: 2.5 million | wrong
37.6 billion | Answer: $37,600,000,000 | correct
20% | Answer: 0.2 | correct
20% | Answer: 0.2% | wrong
20% | Answer: $20\%$ | correct
0 | Answer: None | correct
0 | No machine-hours are lost. | correct
0 | Answer: zero | correct
0 | Answer: I don't know | no_answer
42 | Answer: WO-42 | wrong
12 | Answer: 12:30 | wrong
2 | Answer: $\sqrt{2}$ | wrong
2 | Answer: 2\pi | wrong
9007199254740993 | Answer: 9007199254740992 | wrong
"""

CANDIDATE_CASES = r"""
6 | Answer: 6 (3 lines × 2 hours) | correct
3 | Answer: 6 (3 lines × 2 hours) | wrong
6 | Answer: 3 lines × 2 hours = 6 machine-hours | correct
3 | Answer: 3 lines × 2 hours = 6 machine-hours | wrong
6 | Answer: 6 = 3 × 2 | correct
6 | Answer: 3*2=6 | correct
6 | Answer: 6, because 3 lines stop for 2 hours | correct
6 | Answer: 6. That is 14 fewer than planned. | correct
14 | Answer: 6. That is 14 fewer than planned. | wrong
6 | Answer: 6 machine-hours out of 24 | correct
6 | Answer: 6 out of 24 | correct
24 | Answer: 6 machine-hours out of 24 | wrong
6 | Answer: 6, not 8 | correct
8 | Answer: 6, not 8 | wrong
6 | Answer: not 6 | wrong
6 | The answer is not 6. | wrong
6 | It isn't 6; it is 8. | wrong
6 | Answer: 6 or 8 | wrong
8 | Answer: 6 or 8 | wrong
6 | Answer: 6, maybe 8 | wrong
6 | Answer: 6 (or 8 with the night shift) | wrong
6 | Answer: 6-8 | wrong
8 | Answer: between 6 and 8 | wrong
6 | Answer: 6 to 8 hours | wrong
6 | Answer: 6 and 8 | review
6 | Answer: 5, 6, 7 | review
6 | \boxed{6} or \boxed{8} | wrong
8 | Answer: 6 or \boxed{8} | wrong
6 | Answer: more than 6 | review
6 | Answer: about 6 | correct
6 | Answer: 6\n\nLet me know if you have 1 more question! | correct
6 | Answer: 6\n\nIf a fourth line stopped, the answer is 8. | correct
6 | **Final Answer**\n\n$$\n\boxed{6}\n$$ | correct
6 | Answer:\n\[\n\boxed{6 \text{ machine-hours}}\n\] | correct
6 | __Answer__: *6* | correct
6 | <answer>6</answer> | correct
6 | {"answer": 6, "confidence": 0.9} | correct
6 | 3 × 2 = 6\n#### 6 | correct
6 | The lines lose 6 machine-hours.\nAnswer: | correct
6 | I will end with "Answer:" as asked. The loss is 6. | correct
6 | Answer: First, count the 3 lines.\nEach stops 2 hours.\nSo the loss is 6. | correct
6 | 1. There are 3 lines.\n2. Each stops for 2 hours.\n3. In total, 6 are lost. | correct
3 | 1. There are 3 lines.\n2. Each stops for 2 hours.\n3. In total, 6 are lost. | wrong
6 | 6\n\nEach of the lines runs 8 hours a day. | correct
6 | 6 machine-hours are lost. The plant runs 24 hours a day. | correct
6 | 3 lines stopped. Each for 2 hours. 3 × 2 = 6 | correct
6 | Two lines lose 2 × 2 = 4. The third adds 4 + 2 = 6. | correct
4 | Two lines lose 2 × 2 = 4. The third adds 4 + 2 = 6. | wrong
6 | Each line stops, so **6 machine-hours** are lost, or 25% of the day. | correct
6 | So 6 machine-hours are lost, and no one restarted line 1. | correct
6 | Answer: 6\nWait, that's wrong. It is 8. | wrong
8 | Answer: 6\nWait, that's wrong. It is 8. | correct
8 | Answer: 6. Wait, no, 8. | correct
8 | Answer: 6\nCorrection: 8 | correct
8 | Answer: 6\nActually, the answer is 8. | correct
8 | Answer: ~~6~~ 8 | correct
8 | It is 6. Actually, it is 8. | correct
6 | Answer: 6\nActually, it is 8. | review
6 | Answer: 6\nWait, let me check: 3 × 2 = 6. Yes. | correct
6 | Answer: 6\nSorry, that is wrong. | review
6 | I cannot tell whether it is 6. | review
6 | I'm not sure, but I think it is 6. | correct
6 | There is not enough information about the 3 lines. | no_answer
"""

CHINESE = r"""
6 | **答案：** 6 | correct
6 | 最终答案：$\boxed{6}$ 机时 | correct
6 | 答：一共损失了6个机时。 | correct
6 | 3×2=6（机时），所以一共损失六个机时。 | correct
2 | 答案：两个 | correct
105 | 答案：一百零五 | correct
150 | 答案：一百五 | correct
15000 | 答案：一万五千 | correct
15000 | 答案：1.5万 | correct
35000 | 答案：3万5千 | correct
120000000 | 答案：1亿2000万 | correct
30000000 | 答案：3千万 | correct
1200000000000 | 答案：1.2万亿 | correct
500 | 答案：500万 | wrong
80000 | 答案：80，000 | correct
20% | 答案：百分之二十 | correct
0.75 | 答案：四分之三 | correct
3.14 | 答案：三点一四 | correct
-5 | 答案：负五 | correct
6 | 答案：6或8 | wrong
6 | 答案不是6，而是8。 | wrong
8 | 答案：6\n不对，应该是8。 | correct
6 | 无法确定。 | no_answer
"""

VIETNAMESE = r"""
1234 | Đáp án: 1.234 | correct
1.234 | Đáp án: 1.234 | correct
1234 | Đáp án: 1,234 | review
1234 | Đáp án: 1,235 | wrong
5000 | Đáp án: 5,000 | correct
5 | Đáp án: 5.000 | wrong
17.786.419 | Đáp án: 17,786,419 | correct
3,62 | Đáp án: 3.62 | correct
2500000 | Đáp án: 2,5 triệu | correct
2500000 | Đáp án: 2 triệu 500 nghìn | correct
2500000 | Đáp án: hai triệu rưỡi | correct
25 | Đáp án: hai mươi lăm | correct
21 | Đáp án: hai mươi mốt | correct
105 | Đáp án: một trăm linh năm | correct
5 | Đáp án: năm | correct
5 | Đáp án: năm 2020 | wrong
40 | Năm nay nhà máy đã sản xuất 40 sản phẩm. | correct
40 | ĐÁP ÁN: 40 | correct
40 | Đáp án: 40 hoặc 50 | wrong
40 | Không phải 40 mà là 50. | wrong
40 | Tôi không biết. | no_answer
"""


@pytest.mark.parametrize(
    ("question", "expected", "reply", "outcome"),
    [
        (question, *row)
        for question, rows in (("What is it?", SPELLINGS), (HOURS, CANDIDATE_CASES), (ZH, CHINESE), (VI, VIETNAMESE))
        for row in parse_table(rows)
    ],
)
def test_numeric_reply_has_expected_outcome(question, expected, reply, outcome):
    assert get_outcome(question, expected, reply, type="number") == outcome


@pytest.mark.parametrize(
    ("question", "expected", "reply", "outcome"),
    parse_table(r"""
How long was left? | 17 seconds | Answer: 17 | correct
How long was left? | 17 seconds | Answer: 17 minutes | wrong
How long was it? | 1.5 hours | Answer: 90 minutes | correct
How long was it? | 5 kg | Answer: 5 km | wrong
How much was it? | $5 | Answer: €5 | wrong
How much was it? | $0.50 | Answer: 50 cents | correct
How many hours was it? | 2.5 | Answer: 2 hours and 30 minutes | correct
How many hours was it? | 2 | Answer: 2 hours 30 minutes | wrong
How many hours was it? | 6 | Answer: 6 minutes | wrong
How many hours was it? | 6 | Answer: 6 hours or 360 minutes | correct
How many minutes was it? | 90 | Answer: 1.5 hours (90 minutes) | correct
How far is it? | 340 miles | Answer: 547 km (340 miles) | correct
What was the revenue, in millions? | 2.5 | Answer: $2.5 million | correct
What share failed? | 0.2 | Answer: 20% | correct
What percentage failed? | 20 | Answer: 0.2 | review
How many parts failed? | 8 | Answer: 8 parts, or 20% | correct
How many parts failed? | 20 | Answer: 20% | review
When was the edict revoked? | 1685 | It was revoked on 22 October 1685 by Louis XIV. | correct
When was the edict revoked? | 1685 | It was revoked in 1685. It had been signed in 1598. | correct
When was the edict revoked? | 1685 | Answer: after 1685 | review
法令是哪一年废除的？ | 1685年 | 该法令于1685年10月被废除。 | correct
Sắc lệnh bị bãi bỏ vào năm nào? | năm 1685 | Đáp án: Năm 1685 | correct
How many sacks did he have? | four | He had 4 sacks in 12 games. | correct
他有几次擒杀？ | 四次 | 答案：4次 | correct
How much does she make? | 18 | She sells 9 eggs, so she makes $18 every day. | correct
How much is the profit? | 70000 | Profit: \$200,000 - \$130,000 = **\$70,000** | correct
"""),
)
def test_units_are_resolved_from_question(question, expected, reply, outcome):
    assert get_outcome(question, expected, reply) == outcome


@pytest.mark.parametrize(
    ("tolerance", "reply", "outcome"),
    [("0.5", "100.5", "correct"), ("0.5", "100.51", "wrong"), ("2%", "98", "correct"), ("±2%", "97.9", "wrong")],
)
def test_tolerance_is_inclusive(tolerance, reply, outcome):
    assert get_outcome("How much?", "100", reply, tolerance=tolerance) == outcome


def test_formatted_number_matches_only_its_value():
    rng = random.Random(0)
    reply_formats = [
        "Answer: {}",
        "**Answer:** ${}",
        "So we get \\(\\boxed{{{}}}\\).",
        "答案：{} 个",
        "It comes to {}.",
    ]
    for _ in range(400):
        value = rng.randrange(1, 10 ** rng.randrange(1, 10))
        reply = rng.choice(reply_formats).format(rng.choice([f"{value}", f"{value:,}", f"{value:,}.00"]))
        assert get_outcome("What is it?", str(value), reply) == "correct", reply
        for other_value in (value + 1, -value, value * 10, value % 10 ** (len(str(value)) - 1)):
            assert get_outcome("What is it?", str(other_value), reply) == "wrong", (other_value, reply)


def test_exact_match_fast_path_preserves_scores(monkeypatch):
    rng, cases = random.Random(0), []
    questions = [HOURS, ZH, VI, "In which year?", "What percentage fell?", "By how much did {} kg drop, in grams?"]
    for _ in range(400):
        expected = rng.choice(["0", "007", "1999", str(rng.randrange(10 ** rng.randint(1, 16)))])
        fields = {"type": "number", "tolerance": rng.choice([None, "5%", "0.5"])}
        question = build_question(rng.choice(questions).format(expected), [expected, "12 kg"], **fields)
        cases.append(
            (question, Reply(rng.choice(["{}", "Answer: {}", "Not 3.\n\\boxed{{{}}}", "答案：{}"]).format(expected)))
        )
    fast_scores = [score_reply(*case) for case in cases]
    monkeypatch.setattr(numeric, "_INTEGER", re.compile("never"))
    assert fast_scores == [score_reply(*case) for case in cases]
    assert {score.outcome for score in fast_scores} == {"correct"}
