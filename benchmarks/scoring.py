"""Measure scoring throughput, and worst-case latency on oversized replies and slow patterns.

python benchmarks/scoring.py
"""

import random
import time
from collections.abc import Callable
from typing import get_args

from thinkworth.runner.questions.question import AnswerType, Question
from thinkworth.runner.scoring.answer_types import infer_type
from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply

MEGABYTE = 1_000_000
THINKING = (
    "<think>\n"
    + "Let me read the log again. Line 2 stopped for 3 hours, so that makes 12. Wait, is it 14? " * 20
    + "\n</think>\n"
)
REASONING = (
    "The log lists **4 lines**.\n\n1. Each stopped for \\(3\\) hours.\n2. So the loss is $4 \\times 3 = 12$ hours.\n\n"
    * 3
)
EXPECTED_ANSWERS: dict[AnswerType, str] = {
    "number": "6",
    "expression": "3x+7",
    "text": "Mara Lind",
    "choice": "B",
    "yes_no": "yes",
    "date": "2027-03-05",
    "time": "13:00",
    "datetime": "2027-03-05 13:00",
    "list": "red, green",
    "regex": r"WO-\d{4}",
    "contains": "belt",
    "json": '{"a": 1}',
    "tool_call": '{"name": "f", "arguments": {"a": 1}}',
}
ANSWER_FORMATS = ["{}", "{:,}", "{} hours", "Person {}", "WO-{}", "2027-03-05", "yes"]
# Fragments of degenerate repetition, and inputs that trigger regex backtracking.
REPEATED_FRAGMENTS = [
    "3", "1,", "1 ", " ", "\n", "a", "{", "[", '{"a":', "(", "*", "$", "十", "one ", "B or ", "Mara Lind, ",
    "<think>", "</think>", "\\boxed{", "Answer: ", "Wait, 6. ", "5 March 2027 13:00 ",
    "<function=f>", "f(", "x+", "[1]", "\\frac{", "The answer is not 6. ",
]  # fmt: skip


def generate_replies(reply_count: int) -> list[tuple[Question, Reply]]:
    """Generate `reply_count` replies to distinct questions, to avoid cache hits. A third have no answer label."""
    rng = random.Random(0)
    pairs = []
    for index in range(reply_count):
        text, expected, actual = rng.choice(
            [
                (f"Plant {index} has 4 lines that each stop for 3 hours. How many hours are lost?", "12", "12 hours"),
                (f"工厂{index}有四条产线，各停三小时，共损失多少小时？", "12", "十二小时"),
                (f"Who signed record {index}?", "Mara Lind", rng.choice(["Mara Lind", "Tomas Berg"])),
                (f"Which pump failed in week {index}?\nA. feed\nB. coolant\nC. bilge", "B", "B. coolant"),
                (f"When is check {index} due?", "2027-03-05", "March 5, 2027"),
            ]
        )
        answer_line = rng.choice(["Answer: {}", "**Final answer:** {}", "Therefore, it is {}."]).format(actual)
        question = Question(id=str(index), question=text, answers=(expected,), type=infer_type(text, [expected]))
        pairs.append((question, Reply(rng.choice(["", THINKING]) + rng.choice(["", REASONING]) + answer_line)))
    return pairs


def measure_time(function: Callable[[], object]) -> tuple[float, float]:
    wall_start, cpu_start = time.perf_counter(), time.process_time()
    function()
    return time.perf_counter() - wall_start, time.process_time() - cpu_start


def measure_reply(answer_type: AnswerType, expected: str, content: str) -> tuple[float, float]:
    question = Question(id="q", question="What is it?", answers=(expected,), type=answer_type)
    return measure_time(lambda: score_reply(question, Reply(content)))


def print_timing(name: str, seconds: tuple[float, float]) -> None:
    print(f"{name:<62}{seconds[0]:7.3f} s{seconds[1]:7.3f} s CPU")


def main() -> None:
    pairs = generate_replies(10_000)
    print_timing("10,000 mixed replies", measure_time(lambda: [score_reply(*pair) for pair in pairs]))
    rows = [
        (f"What is item {index}?", [ANSWER_FORMATS[index % len(ANSWER_FORMATS)].format(index)])
        for index in range(100_000)
    ]
    print_timing("100,000 types inferred", measure_time(lambda: [infer_type(*row) for row in rows]))
    timings = {
        (answer_type, fragment): measure_reply(
            answer_type, EXPECTED_ANSWERS[answer_type], "Answer: " + fragment * (MEGABYTE // len(fragment))
        )
        for answer_type in get_args(AnswerType)
        for fragment in REPEATED_FRAGMENTS
    }
    slowest_case = max(timings, key=lambda case: timings[case][1])
    print_timing(f"slowest of {len(timings)} 1 MB replies: {slowest_case}", timings[slowest_case])
    print_timing("first expression, with the start of its process", measure_reply("expression", "3x+7", "Answer: 7+3x"))
    expressions = [(f"(x+{index})^2", f"Answer: x^2+{2 * index}x+{index * index + index % 2}") for index in range(200)]
    print_timing("200 polynomials", measure_time(lambda: [measure_reply("expression", *pair) for pair in expressions]))
    print_timing("a pattern that backtracks without end", measure_reply("regex", "^(a|a)+$", "a" * 60 + "!"))


if __name__ == "__main__":
    main()
