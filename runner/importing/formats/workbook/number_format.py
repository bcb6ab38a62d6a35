"""Apply an Excel number format to a cell: 0.12 as 12%, 7 as 007. A value that the user entered is never rounded."""

import re
from datetime import datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache

from thinkworth.runner.importing.values import PlainScalar

# Built-in format codes by id (ECMA-376, 18.8.30). Locale-dependent currency and date formats use neutral codes.
BUILT_IN_FORMATS = {
    number: code
    for code, numbers in {
        "0": [1],
        "0.00": [2],
        "#,##0": [3, 5, 6, 37, 38, 41, 42],
        "#,##0.00": [4, 7, 8, 39, 40, 43, 44],
        "0%": [9],
        "0.00%": [10],
        "0.00E+00": [11, 48],
        "# ?/?": [12],
        "# ??/??": [13],
        "yyyy-mm-dd": [14, 15, 27, 28, 29, 30, 36, 50, 51, 52, 53, 54],
        "d-mmm": [16],
        "mmm yyyy": [17],
        "h:mm AM/PM": [18],
        "h:mm:ss AM/PM": [19],
        "h:mm": [20, 32, 34, 55],
        "h:mm:ss": [21, 33, 35, 56],
        "yyyy-mm-dd hh:mm": [22],
        "mm:ss": [45],
        "mm:ss.0": [47],
        "[h]:mm:ss": [46],
        "yyyy年m月d日": [31],
        "yyyy年m月": [57],
        "m月d日": [58],
    }.items()
    for number in numbers
}
_TOKEN_PATTERN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|general|am/pm|e[+-]0+|y+|m+|d+|h+|s+|.', re.IGNORECASE)
_SECONDS_PER_DAY = 86_400
_MAX_DATE_SERIAL = 2_957_000  # this serial is within the year 9999 in both epochs
_PLACEHOLDERS = ("0", "#", "?")
_AMBIGUOUS_DATE_PATTERN = re.compile(r"\d{1,2}[./-](?:\d{1,2}[./-]\d{2,4}|\w+[./-]\d\d)(?!\d)")
_ROUNDING = Context(prec=600, rounding=ROUND_HALF_UP)  # spreadsheets round half up, and floats reach 1e308


def format_number(value: float, code: str, is_1904_epoch: bool = False) -> str:
    tokens = _tokenize_format(code)
    if re.search(r"\[(?:h+|m+|s+)\]", code, re.IGNORECASE):
        return _render_duration(round(value * _SECONDS_PER_DAY), tokens)
    if any(token[0] in "ymdhsYMDHS" for token in tokens) and 0 <= value < _MAX_DATE_SERIAL:
        # Excel treats 1900 as a leap year.
        epoch = datetime(1904, 1, 1) if is_1904_epoch else datetime(1899, 12, 30 if value > 60 else 31)
        return format_datetime(epoch + timedelta(seconds=round(value * _SECONDS_PER_DAY, tokens.count("0"))), code)
    return PlainScalar(_apply_format(round_cell(value), code))


def round_cell(value: float) -> Decimal:
    """Round to a spreadsheet's 15 significant digits, which removes floating-point error such as that of 0.1 + 0.2."""
    return Decimal(f"{value:.15g}")


def is_recurring(number: Decimal) -> bool:
    """Return whether `number` appears computed, like 10/3, so that the format determines its precision."""
    _, digits, exponent = number.normalize().as_tuple()
    return len(digits) >= 13 and int(exponent) < -6


def _apply_format(number: Decimal, code: str) -> str:
    tokens = _tokenize_format(code)
    if any(token.lower() == "general" for token in tokens):
        return "".join(f"{number:f}" if token.lower() == "general" else _render_literal(token) for token in tokens)
    if re.search(r"\[[<>=]", code) or not any(token in _PLACEHOLDERS for token in tokens):
        return f"{number:f}"
    # Ignore the negative section of `code`, which may encode the sign only as parentheses or a colour.
    return ("-" if number < 0 else "") + _render_number(abs(number), tokens).strip()


def format_datetime(timestamp: datetime, code: str) -> str:
    text = _render_datetime(timestamp, _tokenize_format(code))
    return text if text and "y" not in code.lower() else disambiguate_date(text, timestamp)


def disambiguate_date(text: str, timestamp: datetime) -> str:
    """Return `text`, or `timestamp` in ISO format if the scorer could misread `text`, as with 05/03/27."""
    if text and not _AMBIGUOUS_DATE_PATTERN.match(text):
        return text
    if ":" not in text and (text or timestamp.time() == time()):
        return timestamp.date().isoformat()
    return timestamp.isoformat(" ", "seconds" if timestamp.second else "minutes")


@lru_cache(maxsize=256)
def _tokenize_format(code: str) -> tuple[str, ...]:
    tokens = _TOKEN_PATTERN.findall(code[:255])
    return tuple(tokens[: tokens.index(";")] if ";" in tokens else tokens)


def _render_literal(token: str) -> str:
    if token.startswith("[$"):  # a currency and its locale, as in [$€-407]
        return token[2:-1].partition("-")[0]
    if token.startswith(("[", "_", "*")):  # colour and padding tokens render no text
        return ""
    return token[1:-1] if token.startswith('"') else token.removeprefix("\\")


def _render_number(number: Decimal, tokens: tuple[str, ...]) -> str:
    digit_indexes = [index for index, token in enumerate(tokens) if token in _PLACEHOLDERS]
    if "/" in tokens and "?" in tokens:
        return _render_fraction(number, "".join(tokens))
    if "%" in tokens:
        number *= 100
    point_index = tokens.index(".") if "." in tokens else len(tokens)
    decimals = [tokens[index] for index in digit_indexes if index > point_index]
    if any(re.match("[eE][+-]", token) for token in tokens):
        return f"{number:f}"
    start, end = min(digit_indexes[0], point_index), digit_indexes[-1] + 1
    while tokens[end : end + 1] == (",",):  # each trailing comma divides by 1000
        number, end = number / 1000, end + 1
    if decimals and is_recurring(number):
        number = _ROUNDING.quantize(number, Decimal(1).scaleb(-len(decimals)))
    integer, _, fraction = f"{number:f}".partition(".")
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    integer = _render_integer(integer, tokens[start : min(point_index, digit_indexes[-1] + 1)])
    prefix, suffix = ("".join(map(_render_literal, part)) for part in (tokens[:start], tokens[end:]))
    return prefix + integer + (f".{fraction}" if fraction else "") + suffix


def _render_integer(digits: str, pattern: tuple[str, ...]) -> str:
    """Fill `pattern` with `digits` from the right, preserving literals such as the dash in 000-0000."""
    if "," in pattern:  # a thousands separator is a decimal mark in other languages
        return digits
    digit_stack = list(digits.zfill(pattern.count("0")))
    parts = [
        (digit_stack.pop() if digit_stack else "") if token in _PLACEHOLDERS else _render_literal(token)
        for token in pattern[::-1]
    ]
    return "".join(digit_stack + parts[::-1])


def _render_fraction(number: Decimal, code: str) -> str:
    numerator_code, _, denominator_code = code.partition("/")
    if match := re.match(r"[1-9]\d*", denominator_code):
        denominator = int(match[0])
        numerator = round(number * denominator)
    else:
        max_denominator = 10 ** denominator_code.count("?")
        numerator, denominator = Fraction(number).limit_denominator(max_denominator).as_integer_ratio()
    if abs(Decimal(numerator) / denominator - number) > Decimal("1e-12"):
        return f"{number:f}"
    quotient, remainder = divmod(numerator, denominator)
    if not remainder:
        return str(quotient)
    is_mixed_number = quotient and " " in numerator_code
    return f"{quotient} {remainder}/{denominator}" if is_mixed_number else f"{numerator}/{denominator}"


def _render_datetime(timestamp: datetime, tokens: tuple[str, ...]) -> str:
    """Render `timestamp`, or return "" if `tokens` has no date or time codes."""
    codes = [token.lower() for token in tokens]
    unit_indexes = [index for index, code in enumerate(codes) if code[0] in "ymdhs"]
    units = "".join(codes[index][0] for index in unit_indexes)
    hour = (timestamp.hour - 1) % 12 + 1 if "am/pm" in codes else timestamp.hour
    parts = [f"{timestamp:%p}" if token.lower() == "am/pm" else _render_literal(token) for token in tokens]
    zero_indexes = (index for index, code in enumerate(codes) if code == "0")
    for index, digit in zip(zero_indexes, f"{timestamp:%f}", strict=False):
        parts[index] = digit  # "0" tokens are fractional seconds
    for rank, index in enumerate(unit_indexes):
        unit, length = units[rank], len(codes[index])
        if unit == "y":
            parts[index] = f"{timestamp:%Y}" if length > 2 else f"{timestamp:%y}"
        elif unit in "md" and length > 2:
            parts[index] = timestamp.strftime({"m": ("%b", "%B"), "d": ("%a", "%A")}[unit][length > 3])
        else:
            is_minute = units[:rank].endswith("h") or units[rank + 1 :].startswith("s")  # otherwise m is the month
            minute_or_month = timestamp.minute if is_minute else timestamp.month
            values = {"m": minute_or_month, "d": timestamp.day, "h": hour, "s": timestamp.second}
            parts[index] = str(values[unit]).zfill(min(length, 2))
    return "".join(parts).strip() if units else ""


def _render_duration(seconds: int, tokens: tuple[str, ...]) -> str:
    """Render a duration format such as [h]:mm, whose bracketed unit does not wrap around."""
    parts = []
    for token in tokens:
        unit = token.lower().strip("[]")
        if re.fullmatch("h+|m+|s+", unit):
            amount = abs(seconds) // {"h": 3600, "m": 60, "s": 1}[unit[0]]
            parts.append(str(amount if token.startswith("[") else amount % 60).zfill(len(unit)))
        else:
            parts.append(_render_literal(token))
    return ("-" if seconds < 0 else "") + "".join(parts)
