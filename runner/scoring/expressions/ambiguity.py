"""Resolve ambiguous notation into a primary interpretation and its alternatives."""

import re

_THOUSANDS = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:,\d{3})+(?![\d,])")
_DECIMAL_COMMA = re.compile(r"(?<![\d.,])(\d+),(\d+)(?!,?\d)")
_BRACKETED_LIST = re.compile(r"[(\[][^()\[\]]*,|\\\{|^\{")
_TEXT_COMMAND = re.compile(r"\\(?:text|mbox|mathrm)\s*\{([^{}]*)\}")
# Matches "for some integer k", "where k ∈ Z" or "for all x" after the answer.
_DOMAIN_DECLARATION = re.compile(
    r"(?:(?:[,;(]|\\q?quad|\\[,; ]|[\s$])++(?:(?:for|where|with|với)\b|\\forall|∀)?"
    r"(?:[\s$]|\\[(,; ]|\b(?:some|all|any|every|each)\b)*+"
    r"(?:[a-z] ?(?:\\in|∈) ?(?:\\mathbb ?\{?[ZR]\}?|[ZRℤℝ])|(?:integers?|reals?(?: numbers?)?)[\s$]+[a-z]"
    r"|[a-z][\s$]+is (?:an|any) integer)|[\s,]+for all[\s$]+[a-z])(?:[\s$.)]|\\\))*$"
)
_ALTERNATIVES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r"(?<![a-z])(\\?)log(?!\s*_)", r"\1ln"),
        (r"/\s*(\d+\s*(?:[a-zπ]\b|\\pi|\\sqrt\{\w+\}|√\d+)|[a-z]{2}\b)", r"/(\1)"),  # 1/2x may mean 1/(2x)
        (r"\^(\d+[a-z])\b", r"^(\1)"),  # e^2x may mean e^(2x)
        (r"√(\d+[a-z])\b", r"√(\1)"),
        (r"(?<![A-Za-z\\])[A-Z](?![A-Za-z])", lambda match: match[0].lower()),
        (r"(?<=[\d})π]) [msgVAWJNK](?:/s)?(?:\^\{?[23]\}?|[²³])?\.?$", ""),  # the letter may be a unit
        (r"!$", ""),
        (r"^(\d+)k$", r"\g<1>000"),
        (r"(?<![a-z\\])j\b", "i"),
    )
]


def resolve_ambiguity(text: str, has_decimal_comma: bool) -> str:
    """Drop a trailing domain declaration, and resolve the commas in the numbers of `text`."""
    unwrapped_text = _TEXT_COMMAND.sub(r" \1 ", text)
    if (match := _DOMAIN_DECLARATION.search(unwrapped_text)) and match.start():
        text = unwrapped_text[: match.start()]
    if _BRACKETED_LIST.search(text) and ";" not in text:
        return text
    if has_decimal_comma:
        return _DECIMAL_COMMA.sub(r"\1.\2", text)
    return _THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)


def list_interpretations(text: str, primary_text: str) -> list[str]:
    """List the interpretations of `text` other than `primary_text`. A match with one yields only `review`."""
    interpretations = [text, _THOUSANDS.sub(lambda match: match[0].replace(",", ""), text)]
    interpretations += [pattern.sub(replacement, primary_text) for pattern, replacement in _ALTERNATIVES]
    return [variant for variant in dict.fromkeys(interpretations) if variant != primary_text]
