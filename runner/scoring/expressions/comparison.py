"""Compare two parsed answers. Runs only in the sandbox process."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction

import sympy
from sympy import Expr, Rational, Symbol

from thinkworth.runner.scoring.expressions.latex import encode_variable
from thinkworth.runner.scoring.expressions.notation import UnsupportedExpressionError
from thinkworth.runner.scoring.expressions.relations import compare_real_sets, compare_relations, evaluate_chain
from thinkworth.runner.scoring.expressions.sandbox import ComparisonRequest
from thinkworth.runner.scoring.expressions.scalars import Equality, compare_expressions, compare_rounding, convert_latex
from thinkworth.runner.scoring.expressions.structure import (
    Assignment,
    Bracketed,
    Collection,
    Matrix,
    Ratio,
    Relation,
    Scalar,
    SetOperation,
    Value,
)
from thinkworth.runner.scoring.parsing.number_words import SCALES
from thinkworth.runner.scoring.parsing.unit_conversion import convert_value, parse_unit

_IMPLICIT_FACTORS = {"°": sympy.pi / 180, "%": Rational(1, 100)}
_UNIT_MODIFIER = re.compile(r"\b(?:square|sq|cubic|per|units?|radians?)\b|\^[23]|/")
_INTEGRATION_CONSTANTS = frozenset(Symbol(encode_variable(name)) for name in "Cc")
_INTEGER_PARAMETERS = frozenset(Symbol(encode_variable(name)) for name in "kmn")


def conjoin_results(results: Iterable[Equality]) -> Equality:
    """Return the three-valued conjunction of `results`."""
    conjunction: Equality = True
    for result in results:
        if result is False:
            return False
        conjunction = conjunction and result
    return conjunction


def disjoin_results(results: Iterable[Equality]) -> Equality:
    """Return the three-valued disjunction of `results`."""
    return _negate_result(conjoin_results(map(_negate_result, results)))


def _negate_result(result: Equality) -> Equality:
    return None if result is None else not result


def _demote_equality(result: Equality) -> Equality:
    """Map True to None (undecided), and preserve False."""
    return False if result is False else None


class Comparator:
    def __init__(self, request: ComparisonRequest) -> None:
        self._request = request

    def compare_values(self, expected: Value, actual: Value) -> Equality:
        if expected == actual:
            return True
        expected, actual = _reduce_value(expected), _reduce_value(actual)
        if _is_real_set(expected) or _is_real_set(actual):
            try:
                return compare_real_sets(expected, actual, self._request.has_integer_domain)
            except UnsupportedExpressionError:
                pass  # with parameters or several variables, fall back to structural comparison
        if isinstance(expected, Collection) or isinstance(actual, Collection):
            return self._compare_collections(expected, actual)
        if isinstance(expected, Assignment) or isinstance(actual, Assignment):
            return self._compare_assignments(expected, actual)
        return self._compare_structures(expected, actual)

    def _compare_structures(self, expected: Value, actual: Value) -> Equality:
        match expected, actual:
            case Scalar(), Scalar():
                return self._compare_scalars(expected, actual)
            case Relation(), Relation():
                return compare_relations(expected, actual)
            case Bracketed(), Bracketed():
                result = self._compare_in_order(expected.items, actual.items)
                if expected.brackets == actual.brackets:
                    return result
                return False if len(expected.items) == 2 else _demote_equality(result)
            case Matrix(), Matrix() if len(expected.rows) == len(actual.rows):
                return conjoin_results(map(self._compare_in_order, expected.rows, actual.rows, strict=True))
            case Matrix(), Matrix():
                vectors = _flatten_vector(expected), _flatten_vector(actual)
                return _demote_equality(self._compare_in_order(*vectors)) if all(vectors) else False
            case (Matrix() as matrix, Bracketed() as vector) | (Bracketed() as vector, Matrix() as matrix):
                if vector.brackets in ("()", "[]") and (entries := _flatten_vector(matrix)):
                    pair = (entries, vector.items) if matrix is expected else (vector.items, entries)
                    return self._compare_in_order(*pair)
            case Ratio(), Ratio():
                return self._compare_in_order(expected.terms, actual.terms) or _demote_equality(
                    self._compare_in_order(_list_quotients(expected), _list_quotients(actual))
                )
            case Ratio((_, _)), Scalar():
                return self.compare_values(_list_quotients(expected)[0], actual)
            case Scalar(), Ratio((_, _)):
                return self.compare_values(expected, _list_quotients(actual)[0])
            case SetOperation(r"\cup"), SetOperation(r"\cup"):
                return self._compare_unordered(expected.operands, actual.operands) or None
            case (Scalar(), Bracketed() | Matrix()) | (Bracketed() | Matrix(), Scalar()):
                scalar = expected if isinstance(expected, Scalar) else actual
                return False if isinstance(scalar, Scalar) and convert_latex(scalar.latex).is_real else None
        return None

    def _compare_assignments(self, expected: Value, actual: Value) -> Equality:
        expected_equation, actual_equation = _convert_equation(expected), _convert_equation(actual)
        if isinstance(expected, Assignment) and isinstance(actual, Assignment):
            result = self.compare_values(expected.value, actual.value)
            has_same_base = expected.name.partition("(")[0] == actual.name.partition("(")[0]
            if has_same_base and (expected.name == actual.name or not expected.name.startswith("(")):
                return result
            if expected_equation and actual_equation and compare_relations(expected_equation, actual_equation):
                return True
            # `y = 2x` and `f(x) = 2x` name the same function, whereas `x = 3` and `y = 3` may not be the same answer.
            is_same_kind = expected.name.isalpha() == actual.name.isalpha()
            return _demote_equality(result) if is_same_kind or "," in expected.name else result
        if expected_equation and actual_equation:
            return compare_relations(expected_equation, actual_equation)
        return self.compare_values(_strip_name(expected), _strip_name(actual))

    def _compare_collections(self, expected: Value, actual: Value) -> Equality:
        expected_items, actual_items = _list_items(expected), _list_items(actual)
        expected_names, actual_names = _list_distinct_names(expected_items), _list_distinct_names(actual_items)
        if expected_names and set(expected_names) == set(actual_names):
            reordered_items = [actual_items[actual_names.index(name)] for name in expected_names]
            return self._compare_in_order(expected_items, reordered_items)
        for vector, other_value in ((_strip_name(expected), actual), (_strip_name(actual), expected)):
            if isinstance(vector, Bracketed) and isinstance(other_value, Collection) and _is_flat(other_value):
                return self._compare_tuple(vector, other_value)
        has_other_shapes = set(map(_is_composite, expected_items)) != set(map(_is_composite, actual_items))
        if has_other_shapes and expected_items and actual_items and not expected_names and not actual_names:
            return None
        result = self._compare_unordered(expected_items, actual_items)
        if expected_names or actual_names:
            if len(expected_items) != len(actual_items):
                return None  # one list may contain quantities other than the answer
        elif not self._request.is_ordered:
            return result
        return result and (self._compare_in_order(expected_items, actual_items) or None)

    def _compare_tuple(self, vector: Bracketed, collection: Collection) -> Equality:
        """Compare `(1, 2)` with `x = 1, y = 2`, with `1, 2` or with `{1, 2}`."""
        if collection.connective == "{}":
            return False
        names = _list_distinct_names(collection.items)
        if names and names == sorted(names) and vector.brackets == "()":
            return self._compare_in_order(vector.items, collection.items)
        return _demote_equality(self._compare_unordered(vector.items, collection.items))

    def _compare_in_order(self, expected: Sequence[Value], actual: Sequence[Value]) -> Equality:
        return len(expected) == len(actual) and conjoin_results(map(self.compare_values, expected, actual, strict=True))

    def _compare_unordered(self, expected: Sequence[Value], actual: Sequence[Value]) -> Equality:
        """Compare `expected` and `actual` as sets. Return None if only an item's multiplicity differs."""
        results = [[self.compare_values(left_item, right_item) for right_item in actual] for left_item in expected]
        columns = list(zip(*results, strict=True)) if expected else [()] * len(actual)
        result = conjoin_results(map(disjoin_results, [*results, *columns]))
        row_counts, column_counts = (sorted(flags.count(True) for flags in matrix) for matrix in (results, columns))
        is_bijective = all(
            results[row_index].count(True) == columns[column_index].count(True)
            for row_index in range(len(expected))
            for column_index in range(len(actual))
            if results[row_index][column_index]
        )
        return result if is_bijective and row_counts == column_counts else _demote_equality(result)

    def _compare_scalars(self, expected: Scalar, actual: Scalar) -> Equality:
        expected_value, actual_value = convert_latex(expected.latex), convert_latex(actual.latex)
        magnitudes, is_certain = self._convert_suffix(actual_value, actual.suffix, expected.suffix)
        result = disjoin_results(
            self._compare_magnitudes(expected, actual, expected_value, value) for value in magnitudes
        )
        if is_certain:
            return result
        return _demote_equality(result) if magnitudes and not (expected.suffix and actual.suffix) else None

    def _convert_suffix(self, value: Expr, suffix: str, expected_suffix: str) -> tuple[list[Expr], bool]:
        """Return the possible values of `value` in the expected unit, and whether both suffixes are recognized."""
        if suffix.removesuffix("s") == expected_suffix.removesuffix("s"):
            return [value], True
        if not SCALES.keys().isdisjoint(f"{suffix} {expected_suffix}".split()):
            return [], False
        unit, expected_unit = parse_unit(suffix), parse_unit(expected_suffix or self._request.unit)
        if {suffix, expected_suffix} in ({"", "°"}, {"", "%"}):
            factor = _IMPLICIT_FACTORS[suffix] if suffix else 1 / _IMPLICIT_FACTORS[expected_suffix]
            return [value * factor] if "%" in (suffix, expected_suffix) else [value, value * factor], True
        if unit and expected_unit:
            offsets, unit_values = (convert_value(Fraction(point), unit, expected_unit) for point in (0, 1))
            pairs = zip(offsets, unit_values, strict=True)
            return [value * Rational(point - offset) + Rational(offset) for offset, point in pairs], len(offsets) < 2
        words = _UNIT_MODIFIER.sub(" ", suffix).split()
        is_known = unit or all(parse_unit(word) or word.lower() in self._request.words for word in words)
        return [value], not suffix or (bool(is_known) and not expected_suffix)

    def _compare_magnitudes(self, expected: Scalar, actual: Scalar, expected_value: Expr, value: Expr) -> Equality:
        result = compare_expressions(expected_value, value)
        if result is not False:
            return result
        if expected_value.free_symbols or value.free_symbols:
            variants = _list_variants(expected_value, value)
            return _demote_equality(
                disjoin_results(compare_expressions(expected_value, variant) for variant in variants)
            )
        if margin := Rational(Fraction(self._request.tolerance)):
            scale = abs(expected_value) / 100 if self._request.is_relative_tolerance else 1
            return bool(abs(expected_value - value).evalf(30) <= margin * scale)
        return compare_rounding(expected.latex, actual.latex, expected_value, value)


def _list_variants(expected: Expr, actual: Expr) -> Iterator[Expr]:
    """Yield forms of `actual` that may be the same answer: renamed, re-indexed or with another constant."""
    missing_symbols = expected.free_symbols - actual.free_symbols
    extra_symbols = actual.free_symbols - expected.free_symbols
    if len(missing_symbols) == len(extra_symbols) == 1:
        yield (actual := actual.xreplace({next(iter(extra_symbols)): next(iter(missing_symbols))}))
    if constants := (missing_symbols | extra_symbols | expected.free_symbols) & _INTEGRATION_CONSTANTS:
        point = dict.fromkeys((expected - actual).free_symbols - constants, Rational(3, 7))
        if any(term.coeff(constant) == 1 for term in (expected, actual) for constant in constants):
            yield actual + (expected - actual).xreplace(point)
    if actual.has(sympy.pi):
        for parameter in actual.free_symbols & _INTEGER_PARAMETERS:
            for shift in (-1, 0, 1):
                yield from (actual.xreplace({parameter: sign * parameter + shift}) for sign in (1, -1))


def _reduce_value(value: Value) -> Value:
    """Reduce a calculation to its result, and an assignment of a calculation likewise."""
    if isinstance(value, Assignment):
        return replace(value, value=_reduce_value(value.value))
    return (evaluate_chain(value) or value) if isinstance(value, Relation) else value


def _is_real_set(value: Value) -> bool:
    match value:
        case Relation(operators):
            return "=" not in operators
        case Collection(items=items):
            return any(map(_is_real_set, items))
        case Assignment():
            return _is_real_set(value.value)
    return isinstance(value, SetOperation)


def _convert_equation(value: Value) -> Relation | None:
    if isinstance(value, Assignment) and value.target and isinstance(value.value, Scalar):
        return Relation(("=",), (value.target, value.value))
    return value if isinstance(value, Relation) else None


def _strip_name(value: Value) -> Value:
    return value.value if isinstance(value, Assignment) else value


def _is_flat(collection: Collection) -> bool:
    return all(isinstance(_strip_name(item), Scalar) for item in collection.items)


def _is_composite(value: Value) -> bool:
    """Return whether `value` is a container, so that a comparison of mixed item kinds is undecided."""
    return not isinstance(_strip_name(value), Scalar | Relation | Ratio)


def _list_items(value: Value) -> Sequence[Value]:
    inner_value = _strip_name(value)
    return inner_value.items if isinstance(inner_value, Collection) else (value,)


def _list_distinct_names(items: Sequence[Value]) -> list[str]:
    """Return the variable names of `x = 1, y = 2`, or [] for a solution list such as `x_1 = 1, x_2 = 2`."""
    names = [item.name for item in items if isinstance(item, Assignment)]
    return names if len(names) == len(items) and len({name.partition("_")[0] for name in names}) > 1 else []


def _list_quotients(ratio: Ratio) -> list[Scalar]:
    return [Scalar(rf"\frac{{{term.latex}}}{{{ratio.terms[-1].latex}}}") for term in ratio.terms[:-1]]


def _flatten_vector(matrix: Matrix) -> Sequence[Value]:
    """Return the entries of `matrix` if it is a row or column vector, or else []."""
    is_vector = len(matrix.rows) == 1 or all(len(row) == 1 for row in matrix.rows)
    return [entry for row in matrix.rows for entry in row] if is_vector else []
