"""Parse the structure of an answer: lists, tuples, sets, relations and matrices, down to their scalars."""

import re
from dataclasses import dataclass

from thinkworth.runner.scoring.expressions import notation
from thinkworth.runner.scoring.expressions.latex import split_nodes, write_latex
from thinkworth.runner.scoring.expressions.notation import Group, Node, Nodes, UnsupportedExpressionError, Word


@dataclass(frozen=True, slots=True)
class Scalar:
    latex: str
    suffix: str = ""  # a unit or other words after the value


@dataclass(frozen=True, slots=True)
class Bracketed:
    """A tuple or an interval: `(0, 1)` is either, depending on the value that it is compared with."""

    brackets: str
    items: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Collection:
    connective: str  # ",", "or", "and", or "{}" for a set
    items: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Assignment:
    """`x = 5`, `x ∈ S`, `f(x) = 2x` or `Maximum: 2`."""

    name: str
    value: Value
    target: Scalar | None = None  # the left operand, if the assignment is also an equation


@dataclass(frozen=True, slots=True)
class Relation:
    operators: tuple[str, ...]
    operands: tuple[Scalar, ...]


@dataclass(frozen=True, slots=True)
class SetOperation:
    operator: str
    operands: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Matrix:
    rows: tuple[tuple[Value, ...], ...]


@dataclass(frozen=True, slots=True)
class Ratio:
    terms: tuple[Scalar, ...]


type Value = Scalar | Bracketed | Collection | Assignment | Relation | SetOperation | Matrix | Ratio

_RELATIONS = ("=", "<", ">", r"\le", r"\ge", r"\ne", r"\in", r"\approx")
_INVALID_SUFFIX = re.compile(r"(?<!\^)(?<!\^-)[\d+-]|\\(?!cdot)")
_MATRIX = re.compile(r"\\begin\s*\{(?:[pb]?matrix|smallmatrix|array)\}.*")
_FILLER_WORDS = ("so", "thus", "hence", "therefore", "we", "get", "only", "about", "approximately", "exactly", "vậy")
_REALS = Bracketed("()", (Scalar(r"- \infty"), Scalar(r"\infty")))
_NAME = re.compile(
    r"(?:[A-Za-z]{1,3}|\\[A-Za-z]+|\\angle[A-Z]+)(?:_[\w+-]+)?(?:\^-1|'*)(?:\([\w,]+\))?|\([a-z](?:,.+)\)"
)


def parse_value(text: str) -> Value:
    """Parse `text`. Raise UnsupportedExpressionError unless every token is consumed."""
    return _parse_collection(notation.parse_nodes(text))


def _parse_collection(nodes: Nodes) -> Value:
    while len(nodes) == 1 and isinstance(nodes[0], Group) and nodes[0].opening == "{" and "," not in nodes[0].nodes:
        nodes = nodes[0].nodes
    parts, separators = split_nodes(nodes, (",", ";", "or", "and"))
    items = tuple(_parse_item(variant) for part in parts if part for variant in _expand_signs(part))
    if not items or not parts[-1]:
        raise UnsupportedExpressionError
    if len(items) == 1:
        return items[0]
    if "or" in separators and "and" in separators:
        raise UnsupportedExpressionError
    return Collection(next((word for word in ("or", "and") if word in separators), ","), items)


def _expand_signs(nodes: Nodes) -> list[Nodes]:
    """Expand one ± in `nodes` into two values. Raise on multiple ± signs, which are ambiguous."""
    if len(nodes) == 1 and isinstance(nodes[0], Group) and nodes[0].opening in (r"\{", "{"):
        return [nodes]
    sign_count = notation.format_nodes(nodes).count(r"\pm")
    if sign_count > 1:
        raise UnsupportedExpressionError
    if not sign_count or r"\ne" in nodes or r"\in" in nodes:
        return [nodes]
    return [_replace_signs(nodes, {r"\pm": plus, r"\mp": minus}) for plus, minus in ("+-", "-+")]


def _replace_signs(nodes: Nodes, signs: dict[Node, str]) -> Nodes:
    return tuple(
        Group(node.opening, _replace_signs(node.nodes, signs), node.closing)
        if isinstance(node, Group)
        else signs.get(node, node)
        for node in nodes
    )


def _parse_item(nodes: Nodes) -> Value:
    while nodes and isinstance(nodes[0], Word) and nodes[0].text.lower() in _FILLER_WORDS:
        nodes = nodes[1:]
    if len(nodes) > 2 and isinstance(nodes[0], Word) and nodes[1] in (":", "="):
        return Assignment(nodes[0].text, _parse_item(nodes[2:]))
    parts, operators = split_nodes(nodes, _RELATIONS)
    if operators:
        return _parse_relation(parts, operators)
    for operator in (r"\setminus", r"\cup", r"\cap"):
        if operator in nodes:
            return SetOperation(operator, tuple(map(_parse_item, split_nodes(nodes, (operator,))[0])))
    if ":" in nodes:
        return Ratio(tuple(map(_parse_scalar, split_nodes(nodes, (":",))[0])))
    if nodes == (r"\mathbb{R}",):
        return _REALS
    if nodes == (r"\emptyset",):
        return Collection("{}", ())
    if len(nodes) == 1 and isinstance(nodes[0], Group) and (value := _parse_group(nodes[0])):
        return value
    return _parse_scalar(nodes)


def _parse_relation(parts: list[Nodes], operators: list[str]) -> Value:
    name = notation.format_nodes(parts[0])
    is_name = _NAME.fullmatch(name) is not None and name not in (r"\pi", "e", "i")
    if operators[-1] == r"\approx" and (len(parts) > 2 or not is_name):  # the exact value precedes its approximation
        return _parse_relation(parts[:-1], operators[:-1]) if len(parts) > 2 else _parse_item(parts[0])
    if is_name and operators[0] in ("=", r"\in", r"\approx"):
        value = _parse_relation(parts[1:], operators[1:]) if len(parts) > 2 else _parse_item(parts[1])
        is_equation = operators == ["="] and all(notation.is_variable(node) or node == "_" for node in parts[0][:2])
        return Assignment(name, value, _parse_scalar(parts[0]) if is_equation else None)
    if r"\in" in operators or r"\approx" in operators:
        raise UnsupportedExpressionError
    return Relation(tuple(operators), tuple(map(_parse_scalar, parts)))


def _parse_group(group: Group) -> Value | None:
    """Return None if `group` only encloses a scalar."""
    nodes, brackets = group.nodes, (group.opening + group.closing).replace(r"\langle\rangle", "()")
    if _MATRIX.fullmatch(group.opening):
        rows = (split_nodes(row, ("&",))[0] for row in split_nodes(nodes, ("\\\\",))[0] if row)
        return Matrix(tuple(tuple(map(_parse_item, row)) for row in rows))
    parts, separators = split_nodes(nodes, (",", ";"))
    if brackets == r"\{\}" or (brackets == "{}" and (separators or "|" in nodes)):
        return _parse_set(nodes)
    if not separators:
        is_structured = any(node in _RELATIONS or isinstance(node, Group) for node in nodes)
        value = _parse_item(nodes) if is_structured and brackets in ("()", "[]", "{}") else None
        return None if isinstance(value, Scalar) else value
    if brackets not in ("()", "[]", "(]", "[)") or len(set(separators)) > 1:
        raise UnsupportedExpressionError
    items = tuple(map(_parse_item, parts))
    nested_rows = tuple(item.items for item in items if isinstance(item, Bracketed) and item.brackets == "[]")
    return Matrix(nested_rows) if brackets == "[]" and len(nested_rows) == len(items) else Bracketed(brackets, items)


def _parse_set(nodes: Nodes) -> Value:
    """Parse the contents of a set such as `{1, 2}` or `{x | x > 1}`."""
    if not nodes:
        return Collection("{}", ())
    condition = nodes[3:] if nodes[1:3] == (r"\in", r"\mathbb{R}") else nodes[1:]
    if notation.is_variable(nodes[0]) and condition[:1] in (("|",), (":",)):
        return _parse_collection(condition[1:])
    value = _parse_collection(nodes)
    return Collection("{}", value.items if isinstance(value, Collection) and value.connective != "{}" else (value,))


def _parse_scalar(nodes: Nodes) -> Scalar:
    if len(nodes) == 3 and notation.is_numeral(nodes[0]) and nodes[1] == "_":
        return Scalar(write_latex(nodes[:1]), f"base {notation.format_nodes(nodes[2:])}")
    end = next((index for index, node in enumerate(nodes) if isinstance(node, Word) or node in ("%", "°")), len(nodes))
    suffix = notation.format_nodes(nodes[end:])
    has_trigonometry = any(node in (r"\sin", r"\cos", r"\tan", r"\cot", r"\sec", r"\csc") for node in nodes)
    if _INVALID_SUFFIX.search(suffix.replace("^-", "^")) or ("°" in suffix and has_trigonometry):
        raise UnsupportedExpressionError
    if suffix and nodes[:end] in (("a",), ("A",), ("I",)):  # the letter starts a sentence, and is not a variable
        raise UnsupportedExpressionError
    return Scalar(write_latex(nodes[:end]), suffix)
