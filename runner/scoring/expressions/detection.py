"""Detection of mathematical notation in an expected or final answer, without loading SymPy."""

import re
from contextlib import suppress
from functools import lru_cache

from thinkworth.runner.scoring.expressions import notation
from thinkworth.runner.scoring.expressions.ambiguity import resolve_ambiguity
from thinkworth.runner.scoring.expressions.notation import MAX_LENGTH, UnsupportedExpressionError, Word, tokenize_math
from thinkworth.runner.scoring.expressions.structure import parse_value

_SYMBOL_PREFILTER = re.compile(r"[\\^=<>+*/!|(\[{,;:√∛π∞≤≥≠±∅ℝ²³°−-]|\d[a-z_]")
_LONG_WORD = re.compile(r"(?<![\\A-Za-z{])(?!sqrt|arc|inf|[sct][ioa][nst]h|theta|alpha|beta|[cs]q?rt)[A-Za-z][a-z]{4}")
_MATH_MARKUP = re.compile(
    r"\\(?:[dt]?frac|sqrt|pi|infty|cup|in|[lg]eq?(?:slant)?|neq?|pm|cdot|times|begin|binom|mathbb|emptyset|varnothing"
    r"|left|sin|cos|tan|ln|log|sum|int|lfloor|lceil|equiv|overline|vec|angle|alpha|beta|theta)(?![A-Za-z])"
    r"|\$[^$]*[a-z\d][^$]*[=<>^][^$]*\$"
)
_FILE_PATH = re.compile(r"[A-Za-z]:\\|\\\\[a-z]+\\[a-z]")
_OPERATOR = re.compile(r"[\\^=<>√∛π∞≤≥≠±∅ℝ²³]|sqrt|[(\[{][^,;]*[,;]")
# Arithmetic-like text: phone numbers, scores, ranges, dates, decades, ordinals and abbreviations.
_NOT_ARITHMETIC = re.compile(
    r"[+(]?[\d ()]*\d[\d ()]*(?:[-–/.][\d ]+)*[%％°]?|[\d.]+°[A-Z]"
    r"|\d+(?:0s|st|nd|rd|th|[ap]m|p)|n/a|[ciw]/o|[ab]/[cw]|[my]/[ns]"
    r"|[A-Z\d ]+(?:[-/*,][A-Z\d ]+)*[!+-]?"
)
_NUMBER_LIST = re.compile(r"\$?-?[\d.]+\$?(?:, ?\$?-?[\d.]+\$?)+|\d+!")


@lru_cache(maxsize=16_384)
def is_formula(text: str) -> bool:
    """Return whether all of `text` parses as mathematics, including a single number or variable."""
    if len(text) > MAX_LENGTH:
        return False
    for interpretation in {resolve_ambiguity(text, has_decimal_comma) for has_decimal_comma in (False, True)}:
        with suppress(UnsupportedExpressionError):
            parse_value(interpretation)
            return True
    return False


def is_symbolic(text: str) -> bool:
    """Return whether `text` is an expression, rather than prose, a code or a single number."""
    if len(text) > MAX_LENGTH or not _SYMBOL_PREFILTER.search(text):
        return False
    return ("\\" in text or "$" in text or not _LONG_WORD.search(text)) and _has_symbolic_tokens(text)


@lru_cache(maxsize=16_384)
def _has_symbolic_tokens(text: str) -> bool:
    if _MATH_MARKUP.search(text) and not _FILE_PATH.search(text):
        return True
    if _NUMBER_LIST.fullmatch(text):
        return is_formula(text)
    if _NOT_ARITHMETIC.fullmatch(text) or not is_formula(text):
        return False
    tokens = tokenize_math(text)
    operands = [token for token in tokens if notation.is_numeral(token) or notation.is_variable(token)]
    if any(isinstance(token, Word) for token in tokens):
        return bool(operands) and _OPERATOR.search(text) is not None and not isinstance(tokens[0], Word)
    if not operands:
        return not text.isascii() or "\\" in text  # `text` is a constant such as π or ∅
    if len(tokens) < 2 or tokens[-1] in ("+", "-", "/", r"\cdot"):
        return False
    if _OPERATOR.search(text) or "+" in tokens or tokens[0] == "-":
        return True
    if any(map(notation.is_numeral, operands)):
        return "and" not in tokens
    return len(operands) < 4 and not re.search(r"[A-Za-z]{2}|[A-Z]", text)
