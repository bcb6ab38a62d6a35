"""Resource limits of expression scoring, and that model output is never evaluated as Python."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.scoring_cases import get_outcome

from thinkworth.runner.scoring.expressions.sandbox import ComparisonRequest, Sandbox


def run_python(source):
    return subprocess.run([sys.executable, "-c", source], capture_output=True, text=True, check=True).stdout.strip()


@pytest.mark.parametrize("expected", ["x+1", "6"])
@pytest.mark.parametrize(
    "answer",
    [
        "9**9**9**9",
        "9^{9^{9^{9}}}",
        "(10^{9})!",
        r"\binom{10^{9}}{10^{8}}",
        "(" * 500 + "x+2" + ")" * 500,
        "x+" * 2000 + "1",
    ],
    ids=lambda answer: answer[:20],
)
def test_oversized_expression_is_review_off_the_main_thread(expected, answer):
    with ThreadPoolExecutor(1) as pool:
        assert (
            pool.submit(get_outcome, "What is it?", expected, f"Answer: {answer}", type="expression").result()
            == "review"
        )


def test_timeout_is_review_and_the_process_is_replaced():
    sandbox = Sandbox(cpu_seconds=0.5)
    slow_request = ComparisonRequest("x^2+y^2=1", "(x+y+1)^{900}=(x-y)^{901}")
    try:
        with ThreadPoolExecutor(1) as pool:
            outcome, reason = pool.submit(sandbox.run_comparison, slow_request).result()
        assert (outcome, "timed out" in reason) == ("review", True)
        assert sandbox.run_comparison(ComparisonRequest("x+1", "1+x"))[0] == "correct"
    finally:
        sandbox.close()


def test_concurrent_comparisons_return_matching_results():
    with ThreadPoolExecutor(4) as pool:
        outcomes = pool.map(
            lambda index: get_outcome("What is it?", f"x+{index}", f"Answer: {index + index % 2}+x"), range(1, 41)
        )
    assert list(outcomes) == ["wrong", "correct"] * 20


def test_reply_text_never_reaches_the_python_compiler():
    """The audit hook records every `eval` and `compile` of a string, including calls from SymPy's `sympify`."""
    source = r"""
import contextlib, sys
from thinkworth.runner.scoring.expressions import sandbox_process as process
compiled = []
sys.addaudithook(lambda event, args: compiled.append(args) if event == "compile" and "7391" in str(args[0]) else None)
def compare_answers(*answers):
    for answer in answers:
        with contextlib.suppress(process.UnsupportedExpressionError):
            process.compare_answers(process.ComparisonRequest("x+1", answer))
compare_answers("x+173910.5")
print(bool(compiled))
compiled.clear()
process.disable_python_evaluation()
compare_answers("x+7391.5", "f(7391)", r"\max(7391, x)", "x_{7391}", "print(7391)", r"\text{print(7391)}", "y<7391")
print(bool(compiled))
"""
    assert run_python(source).split() == ["True", "False"]


def test_fast_path_imports_no_math_library_and_starts_no_process():
    source = """
import sys, psutil
from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply
cases = [("1.5 hours", "number", "90 minutes"), ("Lind", "text", "Lind"), ("x+1", "expression", "x + 1")]
for expected, answer_type, reply in cases:
    question = Question(id="q", question="What?", answers=(expected,), type=answer_type)
    assert score_reply(question, Reply(reply)).outcome == "correct"
print([name for name in ("sympy", "pint", "math_verify") if name in sys.modules], psutil.Process().children())
"""
    assert run_python(source) == "[] []"
