"""Tokenize LaTeX, Unicode and plain-text mathematics into one tree of bracketed groups."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass

MAX_LENGTH = 2000  # maximum character count of an expression
MAX_DEPTH = 16  # maximum bracket nesting depth


class UnsupportedExpressionError(ValueError):
    """The scorer cannot parse or compare an expression. The message is the reason for the `review` outcome."""

    def __init__(self, reason: str = "It uses notation or wording that the rules cannot compare.") -> None:
        super().__init__(reason)


@dataclass(frozen=True, slots=True)
class Word:
    """Prose or a unit, as opposed to a product of variables."""

    text: str


@dataclass(frozen=True, slots=True)
class Group:
    opening: str
    nodes: Nodes
    closing: str


type Node = str | Word | Group
type Nodes = tuple[Node, ...]

_FUNCTION_NAMES = (
    "sin cos tan cot sec csc arcsin arccos arctan arccot sinh cosh tanh ln log exp min max gcd lcm sqrt cbrt abs"
)
_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta kappa lambda mu nu xi rho sigma tau phi chi psi omega ell"
    " Delta Theta Lambda Sigma Phi Omega"
)
FUNCTIONS = frozenset(f"\\{name}" for name in _FUNCTION_NAMES.split())
GREEK_LETTERS = frozenset(f"\\{name}" for name in _GREEK_NAMES.split())
_SYNONYMS = {
    r"\frac": r"\dfrac \tfrac \cfrac",
    r"\binom": r"\dbinom \tbinom",
    r"\le": r"\leq \leqslant \leqq <= ≤ ⩽ ≦",
    r"\ge": r"\geq \geqslant \geqq >= ≥ ⩾ ≧",
    r"\ne": r"\neq ≠",
    r"\cdot": r"\times \ast * × · ⋅ ∙ ∗",
    r"\pi": "π pi",
    r"\infty": "∞ inf infinity oo",
    r"\sqrt": "√",
    r"\cbrt": "∛",
    r"\pm": "± +/-",
    r"\mp": "∓",
    r"\cup": r"∪ \bigcup \cupdot \sqcup",
    r"\cap": "∩",
    r"\setminus": r"\backslash ∖",
    r"\in": "∈",
    r"\approx": "≈",
    r"\emptyset": r"\varnothing ∅",
    r"\langle": "⟨",
    r"\rangle": "⟩",
    r"\ldots": r"\dots \cdots ...",
    r"\tan": r"\tg",
    r"\phi": r"\varphi φ",
    r"\epsilon": r"\varepsilon ε",
    r"\alpha": "α alpha", r"\beta": "β beta", r"\gamma": "γ", r"\delta": "δ", r"\theta": "θ theta",
    r"\lambda": "λ lambda", r"\mu": "μ", r"\rho": "ρ", r"\sigma": "σ", r"\omega": "ω omega", r"\Delta": "Δ",
    "-": "− – ‐ ‑", "/": r"\div ÷ ⁄", "^": "**", "<": r"\lt", ">": r"\gt", "=": "==", ":": r"\colon", ",": "、",
    "|": r"\mid \vert \lvert \rvert", "%": r"\%", "°": r"\circ \degree", r"\{": r"\lbrace", r"\}": r"\rbrace",
    "or": r"\lor \vee 或 或者 hoặc", "and": r"\land \wedge 和 且 và",
}  # fmt: skip
_CANONICAL = {name[1:]: name for name in FUNCTIONS} | {
    synonym: token for token, synonyms in _SYNONYMS.items() for synonym in (token, *synonyms.split())
}
_LAYOUT_TOKENS = (
    r"$ \$ ~ \( \) \[ \] \, \; \: \! \left \right \middle \big \Big \bigl \bigr \Bigl \Bigr \bigg \biggl \biggr"
    r" \quad \qquad \displaystyle \textstyle \limits \boxed \fbox"
)
_LAYOUT = frozenset(_LAYOUT_TOKENS.split())
_OPENING = frozenset(("(", "[", "{", r"\{", r"\langle", r"\lfloor", r"\lceil"))
_CLOSING = frozenset((")", "]", "}", r"\}", r"\rangle", r"\rfloor", r"\rceil"))
_SHORT_WORD = re.compile("is|in|of|to|if|no|so|we|on|at|it|as|cm|km|mm|kg|mg|ml|ft|lb|oz|sq|hr|any|mph")

_SUPERSCRIPT = re.compile("[⁺⁻⁰¹²³⁴-⁹ⁿ]+")
_SUBSCRIPT = re.compile("[₀-₉ₙ]+")
_VULGAR_FRACTION = re.compile("[¼-¾⅐-⅞]")
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<=\d)(?:\{,\}|,\\! ?|\\,)(?=\d{3}(?!\d))", ""),
        (r"(?<=\d)\{([,.])\}", "."),
        (r"\^\s*(?:\{\s*\\circ\s*\}|\\circ)|(?:\\text\{ *degrees? *\}|\bdegrees?\b|度$| độ$)", "°"),
        (r"\\(?:left|right)\.", ""),
        (r"(?<=[\])}]) ?U ?(?=[\[({]|\\\{|\\left)", r"\\cup "),
        (r"(?i:\ball real(?: number)?s\b)", r"\\mathbb{R}"),
        (r"(?i:\bno (?:real )?solutions?\b)|无解|vô nghiệm", r"\\emptyset"),
        (r"\bC\((\w+), ?(\w+)\)", r"\\binom{\1}{\2}"),
        (r"(?<![\d.])(\d+) (\d+)/(\d+)(?![\d.])", r"\1\\frac{\2}{\3}"),
        (r"(?<![\w.])(\d+(?:\.\d+)?)(?:E\+?|e(?=-?\d+$))(-?\d+)\b", r"(\1\\cdot 10^{\2})"),
    )
]
_TOKEN = re.compile(
    r"\\(?P<style>text[a-z]*|mbox|math(?:rm|bf|it|sf)|operatorname|boldsymbol)\s*\{(?P<text>[^{}]*)\}"
    r"|\\begin\{array\}\s*\{[lcr| ]*\}|\\(?:begin|end|mathbb)\s*\{\w+\}|\\mathbb [A-Z]|\\[A-Za-z]+|\\."
    r"|\d+(?:\.\d*(?=\\overline)|\.\d+)?|(?<![\w.])\.\d+|[<>=]=|\*\*|\+/-|\.\.\."
    r"|(?P<letters>[A-Za-zÀ-ÖØ-öø-ɏḀ-ỿ]+|或者?|[和且]|[\u4e00-\u9fff]+)|\S",
    re.DOTALL,
)
_FUNCTION_PREFIX = re.compile(r"([a-z]?)((?:arc)?(?:sin|cos|tan)|ln|log|sqrt|pi)([xyznkr]?)")


def parse_nodes(text: str) -> Nodes:
    """Parse `text` into nodes. Any bracket may close any other, as in the interval `[0, 1)`."""
    if len(text) > MAX_LENGTH:
        raise UnsupportedExpressionError(f"The expression has more than {MAX_LENGTH} characters.")
    stack: list[tuple[str, list[Node]]] = [("", [])]
    for token in tokenize_math(text):
        if isinstance(token, Word):
            stack[-1][1].append(token)
        elif token in _OPENING or token.startswith(r"\begin"):
            if len(stack) > MAX_DEPTH:
                raise UnsupportedExpressionError(f"The expression nests more than {MAX_DEPTH} brackets.")
            stack.append((token, []))
        elif token in _CLOSING or token.startswith(r"\end"):
            opening, nodes = stack.pop()
            if not stack:
                break
            stack[-1][1].append(Group(opening, tuple(nodes), token))
        else:
            stack[-1][1].append(token)
    if len(stack) != 1:
        raise UnsupportedExpressionError("The expression has unbalanced brackets.")
    return tuple(stack[0][1])


def tokenize_math(text: str) -> list[str | Word]:
    """Split `text` into canonical tokens, without layout commands or a final period."""
    if not text.isascii():
        text = _SUPERSCRIPT.sub(r"^{\g<0>}", _SUBSCRIPT.sub(r"_{\g<0>}", text)).replace("ℝ", r"\mathbb{R}")
        text = _VULGAR_FRACTION.sub(_format_vulgar_fraction, text).replace("ℤ", r"\mathbb{Z}").replace("。", ".")
        text = unicodedata.normalize("NFKC", text)
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    tokens = list(_scan_tokens(text, is_prose=False))
    return tokens[:-1] if tokens[-1:] == ["."] else tokens


def is_variable(node: Node) -> bool:
    return isinstance(node, str) and (node in GREEK_LETTERS or (len(node) == 1 and node.isascii() and node.isalpha()))


def is_numeral(node: Node) -> bool:
    return isinstance(node, str) and node.isascii() and node.replace(".", "", 1).isdigit()


def format_nodes(nodes: Nodes) -> str:
    """Join `nodes` without spaces or grouping braces, for use as a name or a unit."""
    parts = []
    for node in nodes:
        if isinstance(node, Group):
            inner_text = format_nodes(node.nodes)
            parts.append(inner_text if node.opening == "{" else node.opening + inner_text + node.closing)
        else:
            parts.append(f" {node.text}" if isinstance(node, Word) else node)
    return "".join(parts).replace("/ ", "/").strip()


def _format_vulgar_fraction(match: re.Match[str]) -> str:
    numerator, denominator = unicodedata.normalize("NFKC", match[0]).split("⁄")
    return rf"\frac{{{numerator}}}{{{denominator}}}"


def _scan_tokens(text: str, is_prose: bool) -> Iterator[str | Word]:
    for match in _TOKEN.finditer(text):
        token = match[0]
        if match["style"]:
            yield from _scan_tokens(match["text"], _is_prose(match["style"], match["text"]))
        elif token in _CANONICAL:
            yield _CANONICAL[token]
        elif match["letters"]:
            yield from _split_letters(token, is_prose, precedes_digit=text[match.end() : match.end() + 1].isdigit())
        elif token.startswith(r"\mathbb"):
            yield rf"\mathbb{{{token.rstrip('}')[-1]}}}"
        elif token not in _LAYOUT and token.strip() != "\\":
            yield token


def _is_prose(style: str, text: str) -> bool:
    r"""Distinguish `\text{ m}`, a unit, from `\mathrm{e}`, `\mathbf{x}` and `\text{x = 5}`."""
    if text.strip() in ("e", "i") or not re.fullmatch(r"[^\d=<>+()\\]*", text):
        return False
    is_letter = len(text) == 1 and text not in "msg"
    return style.startswith(("text", "mbox")) or (style == "mathrm" and not is_letter)


def _split_letters(letters: str, is_prose: bool, precedes_digit: bool) -> list[str | Word]:
    """Tokenize `xy` and `abc` as products, `sinx` as a function call, and `miles` or the `x` of `x86` as a word."""
    if is_prose or not letters.isascii() or _SHORT_WORD.fullmatch(letters.lower()):
        return [Word(letters)]
    if match := _FUNCTION_PREFIX.fullmatch(letters):
        return [*match[1], _CANONICAL[match[2]], *match[3]]
    is_ordered = list(letters) == sorted(set(letters)) and not set(letters) & set("eiouEIOU")
    is_product = len(letters) < 3 or (is_ordered and not letters.istitle())
    return list(letters) if is_product and not precedes_digit else [Word(letters)]
