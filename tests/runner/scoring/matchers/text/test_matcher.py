import pytest
from support.scoring_cases import get_outcome, parse_table

PERSON_QUESTION = "Who signed the maintenance record?"


@pytest.mark.parametrize(
    ("reply", "outcome"),
    parse_table(r"""
Answer: **Mara Lind** | correct
Answer: \boxed{\text{Mara Lind}} | correct
The record was signed by Mara Lind, the night supervisor. | correct
It was Mara Lind's signature. Tomas Berg was away. | correct
Tomas Berg did not sign it; Mara Lind did. | correct
Mara Lind, not Tomas Berg. | correct
Not only did Mara Lind sign it, she dated it. | correct
Tomas Berg ran the line.\nAnswer: Mara Lind | correct
Let me read the passage. Tomas Berg ran the line. Therefore, Mara Lind signed the record. | correct
Answer: Lind | correct
Answer: Mara Lind\n\nExplanation: Tomas Berg or Ann Roe could not have. | correct
Answer: Tomas Berg\nWait, no. It was Mara Lind. | correct
Mara Lind ran the line.\nAnswer: Tomas Berg | wrong
Answer: Tomas Berg, not Mara Lind | wrong
It wasn't Mara Lind. | wrong
It was signed by Tomas Berg rather than Mara Lind. | wrong
Answer: either Tomas Berg or Mara Lind | wrong
Answer: Mara Lind\nCorrection: Tomas Berg | wrong
Answer: Tomas Berg or Mara Lind | review
It was Tomas Berg or Mara Lind. | review
It was signed by Mara Lind or Tomas Berg, going by the initials at the foot of the second page. | review
Answer: Mara Lind and Tomas Berg | review
Answer: Tomas Berg, Mara Lind, Ann Roe | review
Answer: Tomas Berg, Mara Lind | review
Answer: Mara Lind / Tomas Berg | review
Answer: Tomas Berg (Mara Lind was absent) | review
Answer: Tomas Berg. Mara Lind only checked it. | review
Answer: Mara Lind's assistant | review
Mara Lind never signed it. | review
Tomas Berg signed it after Mara Lind left. | review
Tomas Berg signed the maintenance record. Mara Lind was on leave. | review
Mara Lind ran the line. The record was signed by Tomas Berg. | review
Mara Lind ran the line, but Tomas Berg signed the record. | review
Mara Lind ran the line. So Tomas Berg signed the record. | review
Answer: Mara Lund | review
Answer: Mara Lindberg | review
Answer: Mara | review
Answer: Lind, Mara | correct
The passage does not say whether Mara Lind signed it. | review
The passage does not say. | no_answer
I'm sorry, but I can't help with that. | no_answer
"""),
)
def test_name_context_determines_outcome(reply, outcome):
    assert get_outcome(PERSON_QUESTION, "Mara Lind", reply) == outcome


@pytest.mark.parametrize(
    ("question", "expected", "reply", "outcome"),
    parse_table(r"""
Who fixed it? | Zoë Marsh | Answer: Zoe Marsh | correct
Who fixed it? | Robert | Answer: Roberts | review
Which country? | Niger | Answer: Nigeria | review
Which country? | Austria | Answer: Germany | wrong
Which country? | U.S. | Answer: the US | correct
Which country? | Sudan | Answer: South Sudan | review
Which city? | York | Answer: New York | review
Which city? | Paris | Answer: Paris, France | correct
Which belt? | 007 | Answer: 7 | wrong
Which belt? | 007 | Answer: belt 007 | correct
Which order? | WO-0042 | Answer: WO 0042 | correct
Which order? | WO-0042 | Answer: WO-00421 | wrong
Which order? | WO-0042 | Answer: WO-0042-B | review
Which line stopped? | line 3 | Answer: Line three | correct
Which line stopped? | line 3 | Answer: 3 | correct
Which line stopped? | line 3 | Answer: line 13 | wrong
Which line stopped? | line 3 | Answer: line 3.5 | wrong
Which line stopped? | line 3 | Answer: lines 2 and 3 | review
Which line stopped? | line 3 | Answer: line 3 and line 4 | review
Which line stopped? | Line A | Answer: Line B | wrong
Which vitamin? | A | It is a vitamin called C. | wrong
Which vitamin? | A | It is vitamin A. | correct
Which language? | C | Answer: C++ | wrong
Which language? | C++ | Answer: C# | wrong
Which blood type? | O- | Answer: O+ | wrong
Which sign? | % | Answer: % | correct
Which sign? | = | Answer: = | correct
What was the verdict? | guilty | Answer: not guilty | wrong
What was the verdict? | not guilty | Answer: guilty | review
What is it? | toxic | Answer: non-toxic | wrong
What was his job? | bee keeper | He worked as a beekeeper. | correct
What do they use? | tentacles | Answer: a tentacle | correct
Which ship? | Queen Mary II | It was the RMS Queen Mary 2. | correct
Which network? | Alpha Repertory Television Service (ARTS) | Answer: ARTS | correct
How many charter schools are there? | four charter schools | Answer: 4 | correct
Which school? | the Sonia Shankman Orthogenic School | It is called Shankman Orthogenic School. | correct
Which body? | Annual Conference Order of Deacons | Answer: Annual Conference Order of Elders | review
Which part? | left drive belt | Answer: drive belt | review
Which part? | rubber drive belt | Answer: leather drive belt | review
Who fixed it? | Zoë Marsh | After the night shift had ended, it was fixed by Marsh. | correct
Who fixed it? | Zoë Marsh | Answer: Erik Marsh | review
When? | after 1850 | Answer: before 1850 | review
When? | 1950s | Answer: the 1950's | correct
What was the score? | 23–16 | Answer: 23-16 | correct
What was the score? | 23–16 | Answer: 16-23 | review
How many species are there? | 100–150 species | Answer: 100 to 150 | correct
Which colours? | red, blue and green | They are green, red, and blue. | correct
Which colours? | red, blue and green | Answer: red, blue, green, yellow | review
Which colours? | red and blue | Answer: red and blue and green | review
Sort them by size. | Mars, Earth, Saturn | Answer: Saturn, Earth, Mars | wrong
Which is older, Rome or Paris? | Rome | Rome is older than Paris. | correct
Which is older, Rome or Paris? | Rome | Paris is older than Rome. | review
Which is older, Rome or Paris? | Rome | Answer: Paris | wrong
Who did not sign? | Mara Lind | Mara Lind did not sign. | correct
Which supplier is named, if any? | None | The passage does not name a supplier. | correct
Which supplier is named, if any? | None | Answer: No supplier is named. | correct
Which supplier is named, if any? | None | Answer: Acme | wrong
哪条产线停机了？ | 三号产线 | 答案：3号产线 | correct
哪条产线停机了？ | 三号产线 | 答案：三号 | correct
哪条产线停机了？ | 三号产线 | 答案：二十三号产线 | wrong
哪条产线停机了？ | 三号产线 | 不是三号产线，是五号产线。 | wrong
哪条产线停机了？ | 三号产线 | 答案：三号产线或五号产线 | review
哪条产线停机了？ | 三号产线 | 答案：三号产线和五号产线 | review
哪条产线停机了？ | 三号产线 | 三号产线没有停机，五号产线停了。 | review
谁创办了这家公司？ | 詹姆斯·麦肯锡 | 根据文章，公司由**詹姆斯•麦肯锡**创办。 | correct
谁创办了这家公司？ | 詹姆斯·麦肯锡 | 答案：James McKinsey | review
谁签了字？ | 张伟 | 答案：李娜 | wrong
谁签了字？ | 张伟 | 答案：张伟明 | review
这样做合法吗还是怎样？ | 合法 | 答案：不合法 | wrong
在哪两年举行？ | 2011年和2012年 | 答案：2012 年、2011 年 | correct
Ai đã ký biên bản? | Nguyễn Lan | Biên bản do bà Nguyễn Lan ký. | correct
Ai đã ký biên bản? | Nguyễn Lan | Đáp án: Nguyen Lan | review
Ai đã ký biên bản? | Nguyễn Lan | Đáp án: Nguyễn Lân | review
Ai đã ký biên bản? | Nguyễn Lan | Không phải Nguyễn Lan. | wrong
Họ muốn điều gì? | hoà bình | Đáp án: Hòa bình | correct
Máy dừng vào ngày nào? | thứ Ba | Đáp án: thứ 3 | correct
Máy dừng vào ngày nào? | thứ Ba | Đáp án: thứ Tư | wrong
"""),
)
def test_text_reply_has_expected_outcome(question, expected, reply, outcome):
    assert get_outcome(question, expected, reply) == outcome


def test_ambiguous_surname_is_review():
    assert (
        get_outcome(PERSON_QUESTION, "Mara Lind", "Answer: Lind", context="Mara Lind and Erik Lind work nights.")
        == "review"
    )


def test_two_accepted_alternatives_are_correct():
    assert get_outcome("Which god?", ["Jupiter", "Jove"], "Answer: Jupiter or Jove") == "correct"
