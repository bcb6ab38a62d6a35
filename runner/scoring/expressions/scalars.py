"""Convert scalars to SymPy and compare them by evaluation. Runs only in the sandbox process."""

import random
import re
from collections.abc import Sequence
from functools import lru_cache

import sympy
from latex2sympy2_extended.latex2sympy2 import ConversionConfig, latex2sympy
from math_verify import verify
from sympy import Expr, Rational, Symbol
from sympy.core.function import AppliedUndef

from thinkworth.runner.scoring.expressions.notation import UnsupportedExpressionError

# True: proven equal. False: proven different. None: undecided.
type Equality = bool | None

_CONVERSION = ConversionConfig(interpret_as_mixed_fractions=False, lowercase_symbols=False)
_MAX_DIGITS = 100_000  # maximum digit count of a power
_MAX_FACTORIAL = 20_000
_SAMPLE_COUNT = 3  # sample points per range
_SAMPLE_DIGITS = 75
_POSITIVE_RANGES = ((0, 1), (1, 4), (4, 40))
_NEGATIVE_RANGES = ((-1, 1), (-4, 0), (-40, 40))
_INTEGERS = range(2, 14)
_DECIMAL = re.compile(r"[-+]? ?\d+\.(\d+)")


@lru_cache(maxsize=4096)
def convert_latex(latex: str) -> Expr:
    """Parse the output of `write_latex` into an evaluated SymPy expression."""
    try:
        expression = latex2sympy(latex.removeprefix("+"), normalization_config=None, conversion_config=_CONVERSION)
    except Exception as error:  # the parser raises bare Exception
        raise UnsupportedExpressionError from error
    if not isinstance(expression, Expr):
        raise UnsupportedExpressionError
    return evaluate_expression(expression, {})


def evaluate_expression(expression: Expr, values: dict[Symbol, Expr]) -> Expr:
    """Substitute `values` into `expression` and evaluate bottom-up. Raise on an oversized power or factorial."""
    if not expression.args:
        return values.get(expression, expression)
    arguments = [evaluate_expression(argument, values) for argument in expression.args]
    if isinstance(expression, sympy.Pow):
        base, exponent = arguments
        if exponent.is_Rational and base.is_number and base not in (0, 1, -1):
            digit_count = max(int(base.p).bit_length(), int(base.q).bit_length()) * 0.3 if base.is_Rational else 1
            _check_size(abs(exponent) * digit_count, _MAX_DIGITS)
        if exponent.is_Rational and exponent.q % 2 and base.is_negative:
            return sympy.real_root(base, exponent.q) ** exponent.p
    elif isinstance(expression, sympy.factorial | sympy.gamma | sympy.binomial) and arguments[-1].is_Rational:
        _check_size(abs(arguments[-1]), _MAX_FACTORIAL)
    return arguments[0] if isinstance(expression, sympy.UnevaluatedExpr) else expression.func(*arguments)


def _check_size(size: Expr, limit: int) -> None:
    if size > limit:
        raise UnsupportedExpressionError("The expression is too large to evaluate.")


def compare_constants(expected: Expr, actual: Expr, max_digits: int = 600) -> Equality:
    """Compare two numbers exactly if their difference is rational, and otherwise to `max_digits` digits."""
    if expected.has(sympy.nan, sympy.zoo) or actual.has(sympy.nan, sympy.zoo):
        return None
    if expected.is_infinite or actual.is_infinite:
        return bool(expected == actual)
    difference = expected - actual
    if difference.is_Rational:
        return bool(difference == 0)
    coarse_error, fine_error = (abs(difference.evalf(15, maxn=digits)) for digits in (max_digits // 3, max_digits))
    if not (coarse_error.is_Number and fine_error.is_Number and fine_error.is_finite):
        return None
    # A nonzero value is stable as the precision grows, whereas the rounding error of a zero shrinks.
    return bool(fine_error == 0 or fine_error < coarse_error / 10**5)


def compare_expressions(expected: Expr, actual: Expr) -> Equality:
    """Compare two expressions at seeded sample points.

    The domain of a variable is unknown. The expressions differ only if they do so at both positive real and positive
    integer points, and they are equal only if they agree at negative points too.
    """
    if expected == actual:
        return True
    if expected.has(AppliedUndef) or actual.has(AppliedUndef):
        return verify(expected, actual, float_rounding=50, numeric_precision=50, timeout_seconds=None) or None
    symbols = sorted(expected.free_symbols | actual.free_symbols, key=str)
    if not symbols:
        return compare_constants(expected, actual)
    rng = random.Random(0)

    def compare_samples(ranges: Sequence[tuple[int, int] | None]) -> Equality:
        result = None
        for bounds in list(ranges) * _SAMPLE_COUNT:
            point = {symbol: _draw_sample(rng, bounds) for symbol in symbols}
            if (equality := _compare_at_point(expected, actual, point)) is False:
                return False
            result = equality or result
        return result

    real_result, integer_result = compare_samples(_POSITIVE_RANGES), compare_samples([None] * 3)
    if real_result is False:
        return None if integer_result else False
    is_equal = real_result and integer_result is not False and compare_samples(_NEGATIVE_RANGES) is not False
    return is_equal or None


def _draw_sample(rng: random.Random, bounds: tuple[int, int] | None) -> Rational:
    """Draw a rational between `bounds`, or a small positive integer if `bounds` is None."""
    if bounds is None:
        return Rational(rng.choice(_INTEGERS))
    return Rational(rng.randrange(bounds[0] * 97 + 1, bounds[1] * 97), 97)


def _compare_at_point(expected: Expr, actual: Expr, point: dict[Symbol, Expr]) -> Equality:
    """Return None if `point` is outside the real domain of either expression."""
    try:
        values = [evaluate_expression(expression, point) for expression in (expected, actual)]
    except UnsupportedExpressionError, ValueError, TypeError, ZeroDivisionError:
        return None
    if values[0].is_Rational and values[1].is_Rational:  # the common case needs no numerical evaluation
        return bool(values[0] == values[1])
    is_complex = expected.has(sympy.I) or actual.has(sympy.I)
    if not is_complex and not all(value.evalf(15).is_real for value in values):
        return None
    return compare_constants(values[0], values[1], _SAMPLE_DIGITS)


def compare_rounding(expected_latex: str, actual_latex: str, expected: Expr, actual: Expr) -> Equality:
    """Compare two unequal constants, of which one may be a rounded decimal."""
    if not (expected.is_real and actual.is_real):
        return False
    error = abs(expected - actual).evalf(30)
    expected_decimals, actual_decimals = (
        len(match[1]) if (match := _DECIMAL.fullmatch(latex)) else None for latex in (expected_latex, actual_latex)
    )
    decimals = min(filter(None, (expected_decimals, actual_decimals)), default=None)
    if decimals is None:
        has_decimal = "." in expected_latex + actual_latex
        return None if has_decimal and error <= abs(expected.evalf()) / 200 else False
    if expected_decimals == actual_decimals:
        return False
    if error * 10**decimals >= 1 or (error * 10**decimals * 2 > 1 and decimals == 1):
        return None if error <= abs(expected.evalf()) / 1000 else False
    is_rounded = error * 10**decimals * 2 <= 1 and None in (expected_decimals, actual_decimals)
    # An irrational expected value usually requires the exact form, so more decimal places are required.
    min_decimals = 2 if expected.is_Rational else 5
    return True if is_rounded and decimals >= min_decimals and not (expected.is_Integer or actual.is_Integer) else None
