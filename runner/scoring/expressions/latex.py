"""Serialization of a scalar's nodes as unambiguous LaTeX for math-verify's parser.

Only allowlisted tokens pass, since the parser silently drops or reinterprets many unsupported ones.
"""

from collections import deque

from thinkworth.runner.scoring.expressions import notation
from thinkworth.runner.scoring.expressions.notation import Group, Node, Nodes, UnsupportedExpressionError, is_numeral

_OPERATORS = frozenset(("+", "-", "/", r"\cdot", "!", "|"))
_CONSTANTS = {"e": "e", "i": "I", r"\pi": r"\pi", r"\infty": r"\infty"}
_BRACKET_PAIRS = {"(": ")", "[": "]", "{": "}", r"\lfloor": r"\rfloor", r"\lceil": r"\rceil"}
_UNARY_COMMANDS = {r"\sqrt": r"\sqrt{%s}", r"\cbrt": r"\sqrt[3]{%s}", r"\abs": "|%s|"}
_VARIADIC_FUNCTIONS = (r"\min", r"\max", r"\gcd", r"\lcm")
_PREFIX_FUNCTIONS = notation.FUNCTIONS - {*_UNARY_COMMANDS, *_VARIADIC_FUNCTIONS}
_UNDEFINED_FUNCTIONS = ("f", "g", "h", "O", r"\Theta", r"\phi")


def encode_variable(name: str) -> str:
    """Return a placeholder for `name`, because the parser gives `d`, `E`, `I`, `T` and others special meanings."""
    return f"v_{{{int.from_bytes(name.encode())}}}"


def write_latex(nodes: Nodes) -> str:
    """Serialize `nodes` with explicit braces and encoded variables. Raise UnsupportedExpressionError otherwise."""
    queue = deque(nodes)
    parts: list[str] = []
    awaits_argument = False  # True after a prefix function such as sin
    while queue:
        node = queue[0]
        is_postfix = node in ("^", "!")
        # The parser would read n(n+1) as a function call, and 1/2 x as 1/(2x).
        if parts and not awaits_argument and not is_postfix and node not in _OPERATORS:
            operators = [part for part in parts if part in _OPERATORS and part != "!"]
            follows_operand = parts[-1] == "!" or parts[-1] not in _OPERATORS
            if follows_operand and (_is_parenthesized(node) or operators[-1:] == ["/"]):
                parts.append(r"\cdot")
        parts.append(_write_node(queue))
        awaits_argument = node in _PREFIX_FUNCTIONS or (awaits_argument and is_postfix)
    if not parts:
        raise UnsupportedExpressionError
    return " ".join(parts)


def _write_node(queue: deque[Node]) -> str:
    node = queue.popleft()
    if isinstance(node, Group):
        if _BRACKET_PAIRS.get(node.opening) != node.closing:
            raise UnsupportedExpressionError
        inner_latex = write_latex(node.nodes)
        return f"{node.opening} {inner_latex} {node.closing}" if node.opening.startswith("\\") else f"({inner_latex})"
    if not isinstance(node, str):
        raise UnsupportedExpressionError
    if is_numeral(node):
        return _write_numeral(node, queue)
    if notation.is_variable(node) or node in _CONSTANTS:
        return _write_symbol(node, queue)
    if node in _OPERATORS:
        return node
    if node == "^":
        exponent = _write_argument(queue)
        if queue and queue[0] == "^":  # a^b^c is a^(b^c)
            exponent = f"({exponent}){_write_node(queue)}"
        return f"^{{{exponent}}}"
    return _write_command(node, queue)


def _write_command(command: str, queue: deque[Node]) -> str:
    if command in (r"\frac", r"\binom"):
        numerator, denominator = (_write_argument(queue, is_single_digit=True) for _ in range(2))
        return f"{command}{{{numerator}}}{{{denominator}}}"
    if command == r"\sqrt" and queue and isinstance(queue[0], Group) and queue[0].opening == "[":
        return rf"\sqrt[{_write_argument(queue)}]{{{_write_argument(queue)}}}"
    if command in _UNARY_COMMANDS:
        return _UNARY_COMMANDS[command] % _write_argument(queue)
    if command in _VARIADIC_FUNCTIONS:
        return f"({command}{_write_arguments(queue)})"
    if command == r"\log" and _consume_token(queue, "_"):
        return rf"\log_{{{_write_argument(queue)}}}"
    if command in notation.FUNCTIONS:
        return command
    raise UnsupportedExpressionError


def _write_numeral(numeral: str, queue: deque[Node]) -> str:
    if queue and is_numeral(queue[0]):
        raise UnsupportedExpressionError
    if "." in numeral and _consume_token(queue, r"\overline"):
        period = _write_argument(queue)
        if not period.isdigit():
            raise UnsupportedExpressionError
        zeros = "0" * len(numeral.partition(".")[2])
        return rf"({numeral.rstrip('.')}+\frac{{{period}}}{{{'9' * len(period)}{zeros}}})"
    if numeral.isdigit() and queue and queue[0] == r"\frac":
        fraction = _write_node(queue)
        numerator, _, denominator = fraction.removeprefix(r"\frac{").removesuffix("}").partition("}{")
        is_mixed_number = numerator.isdigit() and denominator.isdigit() and int(numerator) < int(denominator)
        return f"({numeral}+{fraction})" if is_mixed_number else f"{numeral} {fraction}"
    return "0" + numeral if numeral.startswith(".") else numeral


def _write_symbol(name: str, queue: deque[Node]) -> str:
    if _consume_token(queue, "_"):
        if not queue:
            raise UnsupportedExpressionError
        subscript = notation.format_nodes((queue.popleft(),))
        if name in "CAP" and queue and queue[0] == "^":  # C_n^k is a binomial coefficient
            raise UnsupportedExpressionError
        return encode_variable(f"{name}_{subscript}")
    if name in _UNDEFINED_FUNCTIONS and queue and _is_parenthesized(queue[0]):
        return f"(f_{encode_variable(name)[2:]}{_write_arguments(queue)})"
    return _CONSTANTS.get(name) or encode_variable(name)


def _write_argument(queue: deque[Node], is_single_digit: bool = False) -> str:
    r"""Write the argument of a command. With `is_single_digit`, the `34` of `\frac34` is two arguments."""
    if not queue:
        raise UnsupportedExpressionError
    if _consume_token(queue, "-"):
        return "-" + _write_argument(queue)
    node = queue[0]
    if isinstance(node, Group) and _BRACKET_PAIRS.get(node.opening) == node.closing and node.opening in "([{":
        queue.popleft()
        return write_latex(node.nodes)
    if isinstance(node, str) and is_numeral(node):
        queue.popleft()
        if is_single_digit and len(node) > 1:
            queue.appendleft(node[1:])
        return node[0] if is_single_digit else node
    return _write_node(queue)


def _write_arguments(queue: deque[Node]) -> str:
    argument_group = queue.popleft() if queue else None
    if not isinstance(argument_group, Group):
        raise UnsupportedExpressionError
    return f"({','.join(map(write_latex, split_nodes(argument_group.nodes, (',',))[0]))})"


def split_nodes(nodes: Nodes, separators: tuple[str, ...]) -> tuple[list[Nodes], list[str]]:
    """Split `nodes` at the top-level `separators`, and return the parts and the separators between them."""
    parts: list[Nodes] = []
    matched_separators: list[str] = []
    start = 0
    for index, node in enumerate(nodes):
        if isinstance(node, str) and node in separators:
            parts.append(nodes[start:index])
            matched_separators.append(node)
            start = index + 1
    return [*parts, nodes[start:]], matched_separators


def _is_parenthesized(node: Node) -> bool:
    return isinstance(node, Group) and node.opening in ("(", "[", "{")


def _consume_token(queue: deque[Node], token: str) -> bool:
    if is_next := bool(queue) and queue[0] == token:
        queue.popleft()
    return is_next
