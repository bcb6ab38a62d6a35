"""The sandbox process: reads one JSON request per line and writes one JSON result per line, until its input closes."""

import gc
import json
import re
import resource
import signal
import sys
from contextlib import suppress
from fractions import Fraction
from itertools import product
from typing import NoReturn

import sympy.physics.units  # noqa: F401  # `simplify` imports it lazily, and it needs the original string parser
from sympy import Rational
from sympy.parsing import sympy_parser

from thinkworth.runner.scoring.expressions.ambiguity import list_interpretations, resolve_ambiguity
from thinkworth.runner.scoring.expressions.comparison import Comparator
from thinkworth.runner.scoring.expressions.notation import UnsupportedExpressionError
from thinkworth.runner.scoring.expressions.prediction_cache import enable_prediction_cache
from thinkworth.runner.scoring.expressions.sandbox import ComparisonRequest
from thinkworth.runner.scoring.expressions.scalars import convert_latex
from thinkworth.runner.scoring.expressions.structure import parse_value
from thinkworth.runner.scoring.models import Outcome


def compare_answers(request: ComparisonRequest) -> tuple[Outcome, str]:
    """Return the outcome of `request` and its reason."""
    comparator = Comparator(request)
    texts = request.expected, request.actual
    expected, actual = (resolve_ambiguity(text, request.has_decimal_comma) for text in texts)
    result = comparator.compare_values(parse_value(expected), parse_value(actual))
    if result:
        return "correct", "It is mathematically equal to the expected answer."
    if result is None:
        return "review", "The rules can show neither that it equals the expected answer nor that it differs."
    interpretation_pairs = product(
        [expected, *list_interpretations(request.expected, expected)],
        [actual, *list_interpretations(request.actual, actual)],
    )
    for pair in list(interpretation_pairs)[1:]:
        with suppress(UnsupportedExpressionError):
            if comparator.compare_values(*map(parse_value, pair)):
                return "review", "It equals the expected answer only under another reading of ambiguous notation."
    return "wrong", "It differs mathematically from the expected answer."


def disable_python_evaluation() -> None:
    """Replace SymPy's string parser, which calls `eval`.

    math-verify's LaTeX parser passes every numeral to it, and any SymPy function passes it a string argument.
    """

    def parse_numeral(text: str, *_args: object, **_kwargs: object) -> Rational:
        if not re.fullmatch(r"[0-9]+(?:\.[0-9]+)?", text):
            raise UnsupportedExpressionError
        return Rational(Fraction(text))

    def reject_evaluation(*_args: object) -> NoReturn:
        raise UnsupportedExpressionError

    sympy_parser.parse_expr = parse_numeral
    sympy_parser.eval_expr = reject_evaluation


def serve_requests(cpu_seconds: float, memory_bytes: int) -> None:
    disable_python_evaluation()
    enable_prediction_cache()
    gc.freeze()
    gc.set_threshold(100_000)  # the parser's tables are long-lived, and the default threshold rescans them often
    for module in ("numpy", "scipy", "dask"):  # Pint's optional imports would consume the CPU and memory limits
        sys.modules[module] = None  # type: ignore[assignment]
    convert_latex(r"\frac{1}{2} + \sqrt{2} ^{3}")  # the parser builds its tables on first use
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError, OSError):  # macOS does not support RLIMIT_AS
        resource.setrlimit(resource.RLIMIT_AS, (memory_bytes, memory_bytes))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    for line in sys.stdin:
        # The default action of SIGPROF terminates the process, even inside a long C call.
        signal.setitimer(signal.ITIMER_PROF, cpu_seconds)
        try:
            result = compare_answers(ComparisonRequest(*json.loads(line)))
        except UnsupportedExpressionError as error:
            result = "review", str(error)
        except Exception as error:  # SymPy raises many exception types on unsupported input
            result = "review", f"SymPy cannot compare it with the expected answer ({type(error).__name__})."
        signal.setitimer(signal.ITIMER_PROF, 0)
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    serve_requests(float(sys.argv[1]), int(sys.argv[2]))
