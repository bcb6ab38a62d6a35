"""Expression answers. The expected outcomes are model-labelled."""

import pytest
from support.scoring_cases import build_question, get_outcome

from thinkworth.runner.scoring.answer_types import get_answer_error, infer_type

QUESTION = "What is the result?"


def parse_cases(text):
    """Parse one case per line, with cells separated by `  ::  `, since expressions contain bars and backslashes."""
    return [tuple(line.replace("⏎", "\n").split("  ::  ")) for line in text.strip().splitlines()]


SCALARS = r"""
correct  ::  -x+3  ::  3 - x
wrong  ::  -x+3  ::  -(x+3)
wrong  ::  -x^2  ::  (-x)^2
correct  ::  \frac{a-b}{2}  ::  -\frac{b-a}{2}
wrong  ::  \frac{a+b}{2}  ::  a+b/2
correct  ::  \frac{n(n+1)}{2}  ::  (n^2+n)/2
correct  ::  \frac{n(n+1)}{2}  ::  \binom{n+1}{2}
correct  ::  \frac{\sqrt{3}}{3}  ::  1/√3
correct  ::  2\sqrt{5}  ::  2*sqrt(5)
wrong  ::  2\sqrt{5}  ::  5\sqrt2
correct  ::  \sqrt{3+2\sqrt{2}}  ::  1+\sqrt2
correct  ::  \sqrt[3]{-8}x  ::  -2x
correct  ::  x^2-1  ::  x**2 - 1
correct  ::  x^3+2x  ::  2x + x³
correct  ::  e^{-x}  ::  1/exp(x)
correct  ::  \sin 2x  ::  2\sin x\cos x
correct  ::  \sin^2(x)  ::  1-\cos^2(x)
wrong  ::  \sin x  ::  \cos x
correct  ::  \log_2 (8x)  ::  3+\log_2 x
review  ::  \ln 2  ::  \log 2
review  ::  |x|  ::  x
correct  ::  |x-1|  ::  |1-x|
wrong  ::  2^{1000}+1  ::  2^{1000}-1
wrong  ::  \pi\cdot 10^{-30}  ::  \pi\cdot 10^{-31}
correct  ::  (n-1)!  ::  n!/n
wrong  ::  \lfloor n/2 \rfloor  ::  \lceil n/2 \rceil
correct  ::  2d+E  ::  E + 2 d
review  ::  R+1  ::  r+1
review  ::  \frac{1}{2x}  ::  1/2x
review  ::  \pi  ::  3.14
correct  ::  \sqrt{2}  ::  1.414214
wrong  ::  \sqrt{2}  ::  1.5
correct  ::  \frac{\pi}{6}  ::  30°
correct  ::  2\sqrt{3}  ::  2\sqrt{3} \text{ cm}
wrong  ::  2\sqrt{3} \text{ m}  ::  2\sqrt{3} \text{ cm}
review  ::  2\sqrt{3}  ::  2\sqrt{3} \text{ million}
review  ::  \frac{x^2}{2}+C  ::  \frac{x^2}{2}
review  ::  \frac{\pi}{2}+k\pi  ::  -\frac{\pi}{2}+k\pi
correct  ::  \frac{\pi}{2}+k\pi  ::  k\pi+\frac{\pi}{2}, k \in \mathbb{Z}
correct  ::  O(n \log n)  ::  O(n log n)
correct  ::  \cot x  ::  \frac{\cos x}{\sin x}
correct  ::  288\pi  ::  288\pi \text{ cubic inches}
correct  ::  \sum_{k=1}^n k^2  ::  \sum_{k=1}^{n} k^{2}
correct  ::  -\frac{1}{2}+\frac{\sqrt3}{2}i  ::  -1/2 + √3/2 i
correct  ::  6+5i  ::  5i + 6
correct  ::  \frac{1}{2}-\frac{1}{2}i  ::  \frac{1}{1+i}
wrong  ::  -i  ::  i
wrong  ::  3+4i  ::  4+3i
review  ::  3+4i  ::  3+4j
correct  ::  1+i  ::  \sqrt{2}e^{i\pi/4}
wrong  ::  40_9  ::  41_9
"""
STRUCTURES = r"""
correct  ::  x>12  ::  12 < x
wrong  ::  x>12  ::  x ≥ 12
correct  ::  x\ge 2  ::  [2, +∞)
wrong  ::  x\ge 2  ::  (2, \infty)
review  ::  x>12  ::  y>12
correct  ::  (-\infty,-1)\cup(3,\infty)  ::  x < -1 or x > 3
wrong  ::  (-\infty,-1)\cup(3,\infty)  ::  -1 < x < 3
correct  ::  (-\infty,1)\cup(1,\infty)  ::  x \neq 1
correct  ::  \mathbb{R}\setminus\{1\}  ::  x ≠ 1
correct  ::  (-1,1)  ::  |x| < 1
correct  ::  (0,\frac{\sqrt2}{2}]  ::  0 < a \le \frac{1}{\sqrt{2}}
correct  ::  [-2,7]  ::  -2 \le x \le 7
wrong  ::  [-2,7]  ::  (-2, 7]
wrong  ::  [2,3]  ::  [0,1] \cup [2,3]
correct  ::  \{x \mid x>1\}  ::  (1,\infty)
correct  ::  (-\infty,\infty)  ::  all real numbers
correct  ::  \emptyset  ::  no solution
wrong  ::  \emptyset  ::  \{0\}
correct  ::  \{1,2,3\}  ::  {3, 1, 2}
wrong  ::  \{1,2,3\}  ::  \{1,2\}
wrong  ::  \{1,2\}  ::  (1,2)
correct  ::  1\pm\sqrt{2}  ::  1-\sqrt2, 1+\sqrt2
wrong  ::  \pm 3  ::  3
correct  ::  -2, 3  ::  x = 3 or x = -2
wrong  ::  -2, 3  ::  x = -3 or x = 2
correct  ::  (1,100)  ::  (1, 10^2)
correct  ::  (2,-4)  ::  x = 2, y = -4
wrong  ::  x=2, y=-4  ::  y=2, x=-4
wrong  ::  (1,2,3)  ::  (1,2)
wrong  ::  (1,2),(3,4)  ::  (1,4),(3,2)
correct  ::  y=2x+3  ::  2x - y + 3 = 0
wrong  ::  y=2x+3  ::  2x + y + 3 = 0
correct  ::  x^2+y^2=25  ::  \frac{x^2}{25}+\frac{y^2}{25}=1
wrong  ::  x^2+y^2=25  ::  x^2+y^2=5
wrong  ::  x+y<1  ::  x+y>1
correct  ::  f(x)=2x  ::  y = 2x
review  ::  x=3  ::  y=3
correct  ::  \begin{pmatrix}1&2\\3&4\end{pmatrix}  ::  [[1, 2], [3, 4]]
wrong  ::  \begin{pmatrix}1&2\\3&4\end{pmatrix}  ::  \begin{bmatrix}1&3\\2&4\end{bmatrix}
correct  ::  \begin{pmatrix}1/2\\-1\end{pmatrix}  ::  (0.5, -1)
wrong  ::  \begin{pmatrix}1/2\\-1\end{pmatrix}  ::  (0.5, 1)
correct  ::  2:3  ::  2/3
wrong  ::  2:3  ::  3:2
review  ::  1,2,3  ::  1,2,3,\ldots
"""
NUMERIC_CASES = r"""
wrong  ::  2  ::  2x
wrong  ::  13  ::  \sqrt{13}
wrong  ::  2  ::  2\pi
wrong  ::  3  ::  (3, 4)
correct  ::  120  ::  5!
wrong  ::  3  ::  \pm 3
wrong  ::  5  ::  5i
wrong  ::  23  ::  2**3
correct  ::  4  ::  \sqrt{16}
correct  ::  0.5  ::  \sin(\pi/6)
correct  ::  30^\circ  ::  \frac{\pi}{6}
correct  ::  \frac{1}{3}  ::  0.\overline{3}
correct  ::  5  ::  x = 5
wrong  ::  n  ::  n+1
wrong  ::  xy  ::  x/y
wrong  ::  0  ::  [0,1]
"""


@pytest.mark.parametrize("wrapper", ["Answer: {}", r"So we have $\boxed{{{}}}$."])
@pytest.mark.parametrize(("outcome", "expected", "answer"), parse_cases(SCALARS + STRUCTURES[1:] + NUMERIC_CASES[1:]))
def test_expressions_are_compared_by_value(outcome, expected, answer, wrapper):
    assert get_outcome(QUESTION, expected, wrapper.format(answer)) == outcome


REPLIES = r"""
correct  ::  **Answer:** $7 + 3x$
correct  ::  **Answer: 7 + 3*x**
correct  ::  Answer:⏎\[⏎7 + 3x⏎\]
correct  ::  Answer: `7 + 3x`.
correct  ::  Answer: The derivative is \(7 + 3x\).
correct  ::  Answer: 3x + 7, since the constant vanishes
correct  ::  We expand the product. So the result is $3x + 7$.
correct  ::  First \boxed{3x-7}. No, I miscounted: \boxed{3x+7}
correct  ::  Answer: 3x-7. Wait, no, 3x+7
correct  ::  <answer>7+3x</answer>
correct  ::  \boxed{3(x+2)+1 = 3x+7}
wrong  ::  We expand the product. So the result is $3x - 7$.
wrong  ::  Answer: 3x+7 or 3x-7
wrong  ::  \boxed{3x+7} or \boxed{3x-7}
wrong  ::  \boxed{3x+7} + 1
review  ::  Answer: 3x+7. Or maybe 3x-7.
review  ::  Answer: not 3x+7
review  ::  The wrong result is 3x+7
review  ::  Answer: 3x+7 if x is positive
review  ::  Answer: three x plus seven
review  ::  Answer: (3x+7
no_answer  ::  I cannot determine that.
"""


@pytest.mark.parametrize("answer_type", ["expression", "text"])
@pytest.mark.parametrize(("outcome", "reply"), parse_cases(REPLIES))
def test_expression_is_extracted_for_both_stored_types(outcome, reply, answer_type):
    assert get_outcome(QUESTION, "3x+7", reply, type=answer_type) == outcome


QUESTION_CASES = r"""
correct  ::  解不等式，求x的范围。  ::  x<-1或x>3  ::  答案：(-∞，-1)∪(3，+∞)
wrong  ::  解不等式，求x的范围。  ::  x<-1或x>3  ::  答案：x≤-1 或 x≥3
correct  ::  求方程的解。  ::  x_1=1，x_2=-2  ::  所以答案是 x=-2 或 x=1。
correct  ::  Tìm tập nghiệm của bất phương trình.  ::  (1,5; 3]  ::  Đáp án: 3/2 < x ≤ 3
wrong  ::  Tìm tập nghiệm của bất phương trình.  ::  (1,5; 3]  ::  Đáp án: [1,5; 3]
correct  ::  Rút gọn biểu thức đã cho.  ::  0,5x+1  ::  Đáp án: (x+2)/2
correct  ::  Tìm nghiệm của phương trình.  ::  \{1; -2\}  ::  Đáp án: x = -2 hoặc x = 1
review  ::  Factor $x^2 - 1$.  ::  (x-1)(x+1)  ::  Answer: x^2-1
correct  ::  Factor $x^2 - 1$.  ::  (x-1)(x+1)  ::  Answer: (x+1)(x-1)
review  ::  Which integers n work?  ::  n \ge 3  ::  Answer: n > 2
review  ::  List the roots in increasing order.  ::  1, 2, 5  ::  Answer: 5, 2, 1
correct  ::  Which seat is free?  ::  3b  ::  Answer: 3B
correct  ::  Which seat is free?  ::  3b  ::  The free one is seat 3b near the door.
review  ::  Which setting is needed?  ::  set retries > 3 first  ::  Answer: set retries < 3 first
"""


@pytest.mark.parametrize(("outcome", "question", "expected", "reply"), parse_cases(QUESTION_CASES))
def test_question_text_and_language_affect_comparison(outcome, question, expected, reply):
    assert get_outcome(question, expected, reply) == outcome


def test_symbolic_choices_and_list_items_retain_their_operators():
    choices = ("x > 12", "x > 5")
    assert get_outcome(QUESTION, "A", "Answer: x>12", choices=choices) == "correct"
    assert get_outcome(QUESTION, "A", "Answer: x < 12", choices=choices) != "correct"
    assert get_outcome(QUESTION, "x+1, x-2", "Answer: x-2, 1+x", type="list") == "correct"
    assert get_outcome(QUESTION, "x+1, x-2", "Answer: x-1, x+2", type="list") == "wrong"


def test_accepted_answers_may_have_mixed_types():
    accepted_answers = ("x^2", "the square")
    assert [get_outcome(QUESTION, accepted_answers, f"Answer: {text}") for text in ("x*x", "the square", "2x")] == [
        "correct",
        "correct",
        "wrong",
    ]


def test_tolerance_applies_to_constant_expressions():
    assert get_answer_error(build_question(QUESTION, r"\sqrt{2}", tolerance="0.02")) is None
    assert get_outcome(QUESTION, r"\sqrt{2}", "Answer: 1.4", tolerance="0.02") == "correct"
    assert get_outcome(QUESTION, r"\sqrt{2}", "Answer: 1.3", tolerance="0.02") == "wrong"


@pytest.mark.parametrize(
    "expected", ["3x+7", "x>12", r"\sqrt{13}", "2k", "[4,11)", "(2,4)", "6+5i", "π", "n-1", "$8$,$4$"]
)
def test_expression_type_is_inferred(expected):
    assert infer_type(QUESTION, [expected]) == "expression"


@pytest.mark.parametrize(
    "expected",
    [
        "C++", "AC/DC", "n/a", "H2O", "B-52", "x86", "M*A*S*H", "Settings > Network", r"C:\bin\log", "1914-1918", "A+",
        "timeout=30", r"\text{Evelyn}", "km/h", "a or b", "9/11 attacks", "1080p", "I, Robot",
        "e-mail", "27-30%", "28.5°E", "(555) 123-4567",
    ],
)  # fmt: skip
def test_names_and_codes_are_not_expressions(expected):
    assert infer_type(QUESTION, [expected]) == "text"
