"""Notation that looks like another kind of answer. The expected outcomes are model-labelled."""

import pytest
from support.scoring_cases import get_outcome, parse_table

CASES = r"""
wrong | Find all roots. | -2,1 | \boxed{-2.1}
correct | Enter the solutions, separated by commas. | 1,3 | \boxed{3,1}
correct | Find the sum of the roots. | 1,300 | \boxed{1300}
review | Find the value. | 5 | \boxed{5!}
correct | Find the value. | 120 | \boxed{5!}
correct | Find the value. | 5 | The answer is 5!
review | Find the value. | 36 | \boxed{36_7}
correct | Find the value. | \textbf{(D) } 12 | \boxed{12}
correct | Find the value. | \textbf{(B)}\ \frac{1}{2} | \boxed{0.5}
correct | Find the value. | \textbf{(B)}\ \frac{1}{2} | \boxed{B}
wrong | Find the value. | \textbf{(D) } 12 | \boxed{13}
wrong | Which direction? | \text{east} | \boxed{\text{west}}
review | What is the complexity? | O(n log n) | Answer: O(n)
review | What is the complexity? | O(log n) | It is O(n log n).
correct | What is the complexity? | O(n log n) | Answer: $O(n \log n)$
review | Which call? | print(x) | print(y)
correct | Which plan? | 401(k) | A 401(k).
review | Which symbol is iodine? | I | I think it is Io.
correct | Which symbol is iodine? | I | The symbol is I.
correct | What is the speed? | 2 Gbps | 2000 Mbps
correct | What is the speed? | 2 Gbps | 2 gigabits per second
wrong | What is the speed? | 100 Mbps | 100 MBps
correct | What is the size? | 8 megabits | 1 MB
wrong | What is the size? | 5 MB | 5 megabits
wrong | What is the rate? | 8% | 8‰
correct | What is the rate? | 0.8% | 8‰
wrong | What is the level? | 5 ppm | 5 ppb
correct | What is the speed? | 60 km/h | 60 km per hour
review | What is the distance? | 60 km | 60 km per hour
review | What is the dose? | 50 mg | 50 mg/day
correct | What is the dose per day? | 50 mg | 50 mg/day
wrong | How long does it take? | an hour | Half an hour.
correct | How long does it take? | 30 minutes | Half an hour.
correct | How long does it take? | 1 hour | An hour.
wrong | How long does it take? | a week | A week and a half.
wrong | How long does it take? | a week | Answer: several weeks
correct | How long does it take? | a week | It takes a week.
"""


@pytest.mark.parametrize(("outcome", "question", "expected", "reply"), parse_table(CASES))
def test_notation_has_expected_outcome(outcome, question, expected, reply):
    assert get_outcome(question, expected, reply) == outcome
