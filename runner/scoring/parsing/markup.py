"""Normalization of Markdown, LaTeX and homoglyphs to plain text."""

import re
import unicodedata

BOX_OPEN, BOX_CLOSE = "⟦", "⟧"  # plain-text delimiters for \boxed{…} and <answer>…</answer>

# NFKC alone would turn 10² into 102, 2½ into 21/2, and the clause comma of "共5，3个" into a decimal comma.
_EXPONENT = re.compile(r"(?<=\d)(?=[⁻⁰¹²³⁴-⁹])")
_MIXED_FRACTION = re.compile(r"(?<=\d)(?=[¼-¾⅐-⅞])")
_CLAUSE_COMMA = re.compile(r"(?<!\d)，|，(?!\d{3}(?!\d))")
_HOMOGLYPHS = str.maketrans("−–‐‑⁄‘’“”「」", '----/\'\'""""', "\u200b\u200c\u200d\u2060\ufeff\u00ad")

_LATEX_SPACE_IN_NUMBER = re.compile(r"(?<=\d)\\[,!](?=\d)|(?<=,)\\!")
_LATEX_SYMBOLS = {
    "times": "×", "cdot": "×", "div": "÷", "approx": "≈", "pi": "π", "pm": "±", "circ": "°", "degree": "°",
    "neq": "≠", "ne": "≠", "le": "≤", "leq": "≤", "ge": "≥", "geq": "≥", "quad": " ", "qquad": " ", "left": "",
    "right": "", "displaystyle": "", "%": "%", "$": "$", "#": "#", "&": "&", "_": "_", "*": "*", "{": "(", "}": ")",
    "(": "", ")": "", "[": "", "]": "", ",": " ", ";": " ", " ": " ", "!": "", "\\": " ",
}  # fmt: skip
_LATEX_SYMBOL = re.compile(r"\\(?:begin|end)\{\w{1,12}\*?\}|(?:\^(?=\\circ))?\\([a-z]+|[^a-zA-Z\n])")
_LATEX_FRACTION = re.compile(r"\\[dtc]?frac ?(?:\{([^{}]*+)\}|(\d)) ?(?:\{([^{}]*+)\}|(\d))")
_LATEX_GROUP = re.compile(r"(\\(?:boxed|fbox|sqrt|text[a-z]{0,6}|math[a-z]{2,4}|mbox|underline)|\^) ?\{([^{}]*+)\}")
_LATEX_SPACES = re.compile(r"(?<=\d)(?:[ ~]{2,8}|~)(?=[^\W\d])")
_MAX_LATEX_DEPTH = 6
_COMPOUND = re.compile(r" |.[-+/]")
_INLINE_MATH = re.compile(r"(?<![\\$])\$(-?\d[^$\n]{0,80})(?<![\s\\(-])\$(?![\d$])")
_MATH_DOLLAR = re.compile(r"\$\$(?!\d)|\$(?=\$)|(?<=[^\s(-])\$(?!\d)|\$(?![\d.]| \d|-\d)")

_CALCULATOR_NOTE = re.compile(r"<<[^<>\n]{0,200}>>")  # GSM8K's annotation, which models reproduce
_HTML_TAG = re.compile(r"</?(?:b|i|u|p|em|strong|code|br) ?/?>")
_LINK = re.compile(r"\[([^\[\]\n]{1,200})\]\(https?://[^()\s]{1,500}\)")
_FENCE = re.compile(r"```(?:[a-z]{1,12}(?=\n))?|`")
_STRIKETHROUGH = re.compile(r"~~[^~\n]{1,200}~~")
_BOLD = re.compile(r"\*\*([^*\n]{1,200})\*\*")
_ITALIC = re.compile(r"(?<![A-Za-z0-9*_)])(\*|__?)(?=\S)([^*_\n]{1,200})(?<=\S)\1(?![A-Za-z0-9])")
# "####" before a number is retained, since it is GSM8K's answer label.
_HEADING_MARK = re.compile(r"^(?:#{1,3} |#### (?=\w*[a-z]{3})|> (?=[A-Z]))", re.MULTILINE)
_LINE_MARK = re.compile(r"^[ \t]{0,8}(?:#{1,3}|#{5,6}|>)[ \t]+(?!(?<=> )\d)", re.MULTILINE)
_POWER = re.compile(r"\*\*(?<=[\w)]\*\*)(?<![^\W\d]{2}\*\*)(?=-?[\d(]|[a-z]\b)|(?<=[\w)]) \*\* (?=[\w(-])")
_BOX_TOKEN = re.compile(r"\\(?:boxed|fbox) ?\{|\\.|[{}]", re.DOTALL)
_EMPHASIS = re.compile(
    r"\*\*|(?<![\w)}*])\*(?=[\w$\\(])|(?<=[\w)}$])\*(?=[.,]?$)|</?(?:b|strong|em|code)>", re.MULTILINE
)
_PLAIN_TEXT = re.compile(r"[ \n!\"%-)+-;=?-Za-z]*+")
_CITATION = re.compile(
    r"(?<=[^\s=:(,]) ?(?<!\bis )(?<!\bare )(?:\[\^?\d{1,3}(?:(?:, ?|-)\d{1,3}){0,9}\^?\]|【\d{1,3}[^】\n]{0,40}】)"
)


def strip_non_math_markup(text: str) -> str:
    """Strip Markdown and delimit boxes as `strip_markup` does, but preserve LaTeX and operators."""
    text = _FENCE.sub("", _STRIKETHROUGH.sub("", text.replace("\r\n", "\n").replace("：", ":")))
    text = _EMPHASIS.sub("", _POWER.sub("^", text)).replace("<answer>", BOX_OPEN).replace("</answer>", BOX_CLOSE)
    is_box_stack: list[bool] = []

    def replace_token(match: re.Match[str]) -> str:
        token = match[0]
        if token == "}":
            return BOX_CLOSE if is_box_stack and is_box_stack.pop() else token
        if token.endswith("{") and token != r"\{":
            is_box_stack.append(token != "{" and True not in is_box_stack[-50:])
            return BOX_OPEN if is_box_stack[-1] else "{"
        return token

    return _HEADING_MARK.sub("", _BOX_TOKEN.sub(replace_token, text)).strip()


def remove_citations(text: str) -> str:
    """Remove markers such as [1], unless the marker is the stated value."""
    return _CITATION.sub("", text) if "[" in text or "【" in text else text


def strip_markup(text: str) -> str:
    if _PLAIN_TEXT.fullmatch(text):
        return text.strip()
    if not text.isascii():
        text = _CLAUSE_COMMA.sub(", ", _MIXED_FRACTION.sub(" ", _EXPONENT.sub("^", text)))
        text = unicodedata.normalize("NFKC", text).translate(_HOMOGLYPHS)
    if "$" in text:
        text = _INLINE_MATH.sub(r"\1", text)
    if "\\" in text or "{" in text:
        text = _strip_latex(text)
    if "$" in text:
        text = _MATH_DOLLAR.sub("", text)
    if "<" in text:
        text = _HTML_TAG.sub("", _CALCULATOR_NOTE.sub("", text))
        text = text.replace("<answer>", BOX_OPEN).replace("</answer>", BOX_CLOSE)
    return _strip_markdown(text.replace("\r\n", "\n")).strip()


def find_bold_spans(text: str) -> tuple[str, ...]:
    """Return the distinct bold spans of `text`, excluding headings such as **Step 1:**."""
    spans = (strip_markup(span[1]) for span in _BOLD.finditer(text) if not text.startswith((":", "："), span.end()))
    return tuple(dict.fromkeys(span for span in spans if span and not span.endswith(":")))


def _strip_markdown(text: str) -> str:
    for marker, pattern, replacement in (("](", _LINK, r"\1"), ("`", _FENCE, ""), ("~~", _STRIKETHROUGH, "")):
        if marker in text:
            text = pattern.sub(replacement, text)
    if "**" in text:
        text = _POWER.sub("^", text).replace("**", "")
    if "*" in text or "_" in text:
        text = _ITALIC.sub(r"\2", text)
    return _LINE_MARK.sub("", text) if "#" in text or ">" in text else text


def _strip_latex(text: str) -> str:
    text = _LATEX_SPACE_IN_NUMBER.sub("", text).replace("{,}", ",").replace("{.}", ".")
    text = _LATEX_SYMBOL.sub(lambda match: _LATEX_SYMBOLS.get(match[1], match[0]) if match[1] else "", text)
    for _ in range(_MAX_LATEX_DEPTH):
        text, fraction_count = _LATEX_FRACTION.subn(_format_fraction, text)
        text, group_count = _LATEX_GROUP.subn(_format_group, text)
        if not fraction_count and not group_count:
            break
    return _LATEX_SPACES.sub(" ", text)


def _format_fraction(match: re.Match[str]) -> str:
    parts = (part.strip() for part in match.groups() if part is not None)
    follows_integer = match.string[match.start() - 1 : match.start()].isdigit()
    return " " * follows_integer + "/".join(f"({part})" if _COMPOUND.search(part) else part for part in parts)


def _format_group(match: re.Match[str]) -> str:
    command, argument = match.groups()
    if command in ("\\boxed", "\\fbox"):
        return f"{BOX_OPEN}{argument.strip()}{BOX_CLOSE}"
    return {"\\sqrt": "√", "^": "^" * (argument != "°")}.get(command, "") + argument
