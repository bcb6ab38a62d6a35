import random
from datetime import date, timedelta

import pytest
from support.scoring_cases import get_outcome, parse_table


@pytest.mark.parametrize(
    ("expected", "reply", "outcome"),
    parse_table(r"""
2027-03-05 | Answer: Friday, the 5th of March, 2027 | correct
2027-03-05 | It is due on Mar. 5, 2027. | correct
2027-03-05 | Answer: 2027/3/5 | correct
2027-03-05 | Answer: 05.03.2027 | correct
2027-03-05 | 答案：二〇二七年三月五日 | correct
2027-03-05 | Đáp án: ngày 5 tháng 3 năm 2027 | correct
2027-03-05 | Answer: 03/05/2027 | review
2027-03-25 | Answer: 03/25/2027 | correct
2027-03-25 | Answer: 25/03/27 | correct
2027-03-05 | Answer: 04/05/2027 | wrong
2027-03-05 | Answer: March 5 | review
2027-03-05 | Answer: March 2027 | review
2027-03-05 | Answer: March 15, 2027 | wrong
2027-03-05 | Answer: March 5, 2026 | wrong
2027-03-05 | Answer: 5 March 2027 or 6 March 2027 | wrong
2027-03-06 | Answer: 5 or 6 March 2027 | review
2027-03-06 | Answer: 5-6 March 2027 | review
2027-03-05 | Answer: before 5 March 2027 | review
2027-03-05 | The last was on 5 January 2027, so the next is due on 5 March 2027. | correct
2027-01-05 | The last was on 5 January 2027, so the next is due on 5 March 2027. | wrong
May 18, 1756 | Answer: 18 May 1756 | correct
October 2016 | Answer: 3 October 2016 | correct
13:00 | Answer: 1 p.m. | correct
13:00 | Answer: 13:00:00 | correct
13:00 | Answer: 13:00:45 | review
13:00 | Answer: 1:00 | review
13:00 | Answer: 1:00 am | wrong
13:30 | Answer: 13h30 | correct
13:30 | Answer: half past one in the afternoon | correct
13:30 | 答案：下午一点半 | correct
13:30 | Đáp án: 1 giờ 30 phút chiều | correct
12:00 | Answer: noon | correct
12:00 | Answer: 12:00 am | wrong
00:00 | Answer: midnight | correct
09:30 | Answer: 9:30 | correct
09:30 | Answer: 9:30 PM | wrong
9:30 pm | Answer: 21:30 | correct
14:00 | Answer: 13:00-14:00 | wrong
2027-03-05 13:00 | Answer: 1 pm on March 5, 2027 | correct
2027-03-05T13:00:00 | Answer: 5 March 2027 at 13:00 | correct
2027-03-05 13:00 | Answer: 5 March 2027 at 14:00 | wrong
2027-03-05 13:00 | Answer: 5 March 2027 | review
2027-03-05 13:00 UTC | Answer: 5 March 2027 at 13:00 PST | wrong
"""),
)
def test_datetime_reply_has_expected_outcome(expected, reply, outcome):
    assert get_outcome("When is the next check due?", expected, reply) == outcome


def test_vietnamese_dates_are_parsed_day_first():
    question = "Lần kiểm tra tiếp theo là khi nào?"
    assert get_outcome(question, "2027-03-05", "Đáp án: 05/03/2027") == "correct"
    assert get_outcome(question, "2027-05-03", "Đáp án: 05/03/2027") == "wrong"


def test_any_date_matches_itself_and_not_the_next_day():
    rng = random.Random(0)
    for _ in range(200):
        day = date(1900, 1, 1) + timedelta(rng.randrange(60_000))
        reply = f"It is due on {day:{rng.choice(['%B %d, %Y', '%d %b %Y', '%Y-%m-%d', '%Y年%m月%d日', '%d.%m.%Y'])}}."
        assert get_outcome("When?", str(day), reply) == "correct", reply
        assert get_outcome("When?", str(day + timedelta(1)), reply) == "wrong", reply
