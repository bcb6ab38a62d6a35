"""Compare equations, inequalities and sets of real numbers. Runs only in the sandbox process."""

from functools import reduce
from itertools import pairwise

import sympy
from sympy import Expr, FiniteSet, Interval, Rational, Set, Symbol

from thinkworth.runner.scoring.expressions import structure
from thinkworth.runner.scoring.expressions.notation import UnsupportedExpressionError
from thinkworth.runner.scoring.expressions.scalars import Equality, compare_expressions, convert_latex
from thinkworth.runner.scoring.expressions.structure import Relation, Scalar, Value

_RELATIONS = {"=": sympy.Eq, "<": sympy.Lt, ">": sympy.Gt, r"\le": sympy.Le, r"\ge": sympy.Ge, r"\ne": sympy.Ne}
_SET_OPERATIONS = {r"\cup": sympy.Union, r"\cap": sympy.Intersection, r"\setminus": sympy.Complement}
_REVERSED = {">": "<", r"\ge": r"\le"}
_ENDPOINT_DIGITS = 60


def compare_relations(expected: Relation, actual: Relation) -> Equality:
    """Compare two equations, or two chained inequalities, one comparison at a time."""
    expected_terms, actual_terms = _normalize_comparisons(expected), _normalize_comparisons(actual)
    if len(expected_terms) != len(actual_terms):
        return None
    results = {_compare_terms(*pair) for pair in zip(expected_terms, actual_terms, strict=True)}
    return False if False in results else None if None in results else True


def _normalize_comparisons(relation: Relation) -> list[tuple[str, Expr]]:
    """Rewrite each comparison in `relation` as `expression <operator> 0`, in ascending order."""
    terms = []
    for operator, (left_operand, right_operand) in zip(relation.operators, pairwise(relation.operands), strict=True):
        difference = _convert_scalar(left_operand) - _convert_scalar(right_operand)
        terms.append((_REVERSED[operator], -difference) if operator in _REVERSED else (operator, difference))
    return terms[::-1] if relation.operators[0] in _REVERSED else terms


def _compare_terms(expected_term: tuple[str, Expr], actual_term: tuple[str, Expr]) -> Equality:
    (operator, expected), (actual_operator, actual) = expected_term, actual_term
    if not expected.free_symbols or expected.free_symbols != actual.free_symbols:
        return None
    is_symmetric = operator in ("=", r"\ne")
    ratio = sympy.simplify(expected / actual)
    if ratio.is_number and ratio.is_nonzero:
        return operator == actual_operator and (is_symmetric or bool(ratio.is_positive))
    numerators = [sympy.together(expression).as_numer_denom()[0] for expression in (expected, actual)]
    if all(numerator.is_polynomial() for numerator in numerators):
        # A common factor may account for every real solution of both.
        return False if sympy.gcd(*numerators, extension=True).is_number else None
    offsets = [sympy.simplify(expected + sign * actual) for sign in (1, -1)]
    return False if any(offset.is_number and offset.is_nonzero for offset in offsets) else None


def compare_real_sets(expected: Value, actual: Value, has_integer_domain: bool) -> Equality:
    """Compare two values as sets of reals. Raise UnsupportedExpressionError if either is not such a set."""
    variables: set[Symbol] = set()
    expected_set, actual_set = (_convert_set(value, variables) for value in (expected, actual))
    if expected_set == actual_set:
        return True if len(variables) < 2 else None
    expected_points, actual_points = (sorted(_list_endpoints(subset)) for subset in (expected_set, actual_set))
    if len(expected_points) == len(actual_points):
        errors = [abs(left - right) for left, right in zip(expected_points, actual_points, strict=True)]
        if "." in f"{expected}{actual}" and 0 < max(errors, default=0) < Rational(1, 100):
            return None  # an endpoint may be rounded
    integers = {sympy.floor(point) + step for point in expected_points + actual_points for step in (-1, 0, 1)}
    points = (integer for integer in integers if integer > 0 or min(integers) < -1)
    if has_integer_domain and integers and all((value in expected_set) == (value in actual_set) for value in points):
        return None
    return False


def _convert_set(value: Value, variables: set[Symbol]) -> Set:
    """Convert `value` to a set with rational endpoints, and add the variable that it constrains to `variables`."""
    match value:
        case Scalar():
            return FiniteSet(_round_endpoint(_convert_scalar(value)))
        case structure.Bracketed(brackets, (Scalar() as start, Scalar() as end)):
            minimum, maximum = (_round_endpoint(_convert_scalar(endpoint)) for endpoint in (start, end))
            is_malformed = (minimum, brackets[0]) == (-sympy.oo, "[") or (maximum, brackets[1]) == (sympy.oo, "]")
            if minimum < maximum and not is_malformed:
                return Interval(minimum, maximum, brackets[0] == "(", brackets[1] == ")")
        case structure.Assignment(target=target):
            variables.update(_convert_scalar(target).free_symbols if target else ())
            return _convert_set(value.value, variables)
        case Relation():
            return _solve_relation(value, variables)
        case structure.SetOperation(operator, operands):
            return reduce(_SET_OPERATIONS[operator], (_convert_set(operand, variables) for operand in operands))
        case structure.Collection(connective, items):
            constrained_variables: set[Symbol] = set()
            subsets = [_convert_set(item, constrained_variables) for item in items]
            variables.update(constrained_variables)
            if len(constrained_variables) < 2:
                is_conjunction = connective in ("and", ",") and all(isinstance(item, Relation) for item in items)
                intersection = sympy.Intersection(*subsets) if is_conjunction else sympy.EmptySet
                return sympy.Union(*subsets) if intersection.is_empty else intersection
    raise UnsupportedExpressionError


def _solve_relation(relation: Relation, variables: set[Symbol]) -> Set:
    operands = list(map(_convert_scalar, relation.operands))
    symbols = {symbol for operand in operands for symbol in operand.free_symbols}
    if len(symbols) != 1 or any(operand.has(sympy.sin, sympy.cos, sympy.tan) for operand in operands):
        raise UnsupportedExpressionError  # solveset returns only one period of a periodic inequality
    variables.update(symbols)
    variable, dummy = symbols.pop(), sympy.Dummy(real=True)
    terms = zip(relation.operators, pairwise(operand.xreplace({variable: dummy}) for operand in operands), strict=True)
    solutions = (sympy.solveset(_RELATIONS[operator](*pair), dummy, sympy.Reals) for operator, pair in terms)
    return sympy.Intersection(*map(_round_set, solutions))


def _round_set(subset: Set) -> Set:
    if isinstance(subset, Interval):
        return Interval(_round_endpoint(subset.start), _round_endpoint(subset.end), subset.left_open, subset.right_open)
    if isinstance(subset, FiniteSet):
        return FiniteSet(*map(_round_endpoint, subset))
    if isinstance(subset, sympy.Union | sympy.Complement | sympy.Intersection):
        return subset.func(*map(_round_set, subset.args))
    if subset is sympy.EmptySet:
        return subset
    raise UnsupportedExpressionError


def _round_endpoint(endpoint: Expr) -> Expr:
    """Round an irrational endpoint, so that two forms of the same number give the same set."""
    if endpoint.is_Rational or endpoint in (sympy.oo, -sympy.oo):
        return endpoint
    approximation = endpoint.evalf(2 * _ENDPOINT_DIGITS)
    if not approximation.is_Float:
        raise UnsupportedExpressionError
    return Rational(approximation).limit_denominator(10 ** (_ENDPOINT_DIGITS // 2))


def _list_endpoints(subset: Set) -> list[Expr]:
    return [point for point in subset.boundary if point.is_finite]


def _convert_scalar(scalar: Scalar) -> Expr:
    if scalar.suffix not in ("", "°"):
        raise UnsupportedExpressionError
    return convert_latex(scalar.latex)


def evaluate_chain(relation: Relation) -> Scalar | None:
    """Return the last operand of a calculation such as `2 + 3 = 5`, or None if `relation` is not an identity."""
    if set(relation.operators) != {"="}:
        return None
    operands = [convert_latex(operand.latex) for operand in relation.operands]
    return relation.operands[-1] if all(compare_expressions(*pair) for pair in pairwise(operands)) else None
