"""Parsing of quantities in plain text: signs, locale separators, fractions, scales, number words and units."""

import re
from dataclasses import dataclass, replace
from fractions import Fraction

from thinkworth.runner.questions.language import Language
from thinkworth.runner.scoring.parsing import number_words
from thinkworth.runner.scoring.parsing.number_words import ORDINALS, SCALES, VIETNAMESE_SCALE, parse_number_words
from thinkworth.runner.scoring.parsing.unit_conversion import CURRENCY_PREFIX, PERCENT, UNITS, Unit, find_unit

_DIGITS = (
    r"(?:\d{1,3}(?:,\d{3}){1,20}(?:\.\d{1,60})?|\d{1,2}(?:,\d\d){1,4},\d{3}|\d{1,3}(?:\.\d{3}){1,20}(?:,\d{1,60})?"
    r"|\d{1,3}(?:[ ']\d{3}){1,20}(?:[.,]\d{1,60})?|\d{1,200}(?:\.\d{1,200}|,\d{1,6}(?!,\d))?|\.\d{1,60})(?!\d|\.\d)"
)
_ZH_SCALE = r"(?:[百万萬亿億]|千(?![克米瓦]))"
_ZH_PLAIN = rf"(?:{number_words.CHINESE_NUMBER}|\d{{1,12}}(?:\.\d{{1,12}})?)"
_NUMBER = re.compile(
    # The lookbehinds exclude digits in an identifier (WO-0042, A4), a clock time or a longer number.
    r"(?<![a-z\d.])(?=[-+$€£¥₹₩₽₱฿.\d]|[a-z]{1,3}+ ?[$\d])(?<![a-z]-)(?<!\d:)"
    rf"(?P<sign>(?<![%)])[-+])?(?P<currency>(?!\d)(?:{CURRENCY_PREFIX}) ?)?(?P<late_sign>-)?"
    r"(?:(?:(?P<integer>\d{1,12})(?: and | |又))?(?<![\d/])(?P<numerator>\d{1,30}) ?/ ?(?P<denominator>[1-9]\d{0,30})"
    r"(?![\d/]|[.,]\d)"
    rf"|(?P<mixed>(?:\d{{1,12}}(?:\.\d{{1,12}})?{_ZH_SCALE}{{1,2}}){{1,4}}\d{{1,8}}{_ZH_SCALE}{{0,2}}(?![\d.]))(?!分之)"
    rf"|(?P<digits>{_DIGITS})(?!:\d\d|分之)"
    rf"(?:(?:e| ?[×x*] ?10\^\(?)(?P<exponent>[-+]?\d{{1,3}})\)?|\^(?P<power>-?\d\d?)(?!\d))?"
    rf"(?P<scale>(?:[ -]?(?:(?:dozen|hundred|thousand|[mb]illion|trillion)s?\b|{VIETNAMESE_SCALE}|{_ZH_SCALE})){{1,3}}"
    r"|(?:k|bn)\b|(?(currency)[mb]\b|(?!)))?(?P<ordinal>(?:st|nd|rd|th)\b)?)"
    rf"|\b(?=[aefhnostz])(?:(?P<english>{number_words.ENGLISH_NUMBER})|(?P<rank>{'|'.join(ORDINALS)})\b)"
    rf"|\b(?=[bchmnst])(?P<vietnamese>{number_words.VIETNAMESE_NUMBER})"
    rf"|(?P<divisor>百|千|{_ZH_PLAIN})分之 ?(?P<dividend>{_ZH_PLAIN})|(?P<half>一半)"
    rf"|(?P<chinese>(?!一[共些起般定样直下切致旦边]|十分[^钟]){number_words.CHINESE_NUMBER})"
)
_SHORT_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9, "bn": 10**9}
_SCALE_WORD = re.compile("|".join(SCALES))
_MINUS_WORD = re.compile(r"(?:\bnegative |(?:^|\bis |\bwas |: )minus |负|零下|\bâm )$")
_HALF_SUFFIX = re.compile(r" and a half\b| rưỡi\b|个?半")
_ARTICLE = re.compile(r" an?(?= )")
_UNIT_SEPARATOR = re.compile(r",? ?(?:and )?|零")
# Number words with frequent non-numeric senses: "no one", "a" and "year".
_AMBIGUOUS_WORDS = frozenset(("one", "half", "一", "một", "năm", "nửa"))


@dataclass(frozen=True, slots=True)
class Quantity:
    value: Fraction
    start: int
    end: int
    unit: Unit | None = None
    alternative_value: Fraction | None = None  # the value of "1.234" under the other separator convention
    scale: int = 1  # the factor of a word such as "million", already multiplied into `value`
    decimals: int | None = 0  # number of decimal places; None for an exact fraction
    is_weak: bool = False  # True for an ordinal or ambiguous word, which is used only if there is no other number


def find_quantities(text: str, language: Language) -> list[Quantity]:
    lowercase_text = text.replace("İ", "i").lower()  # only "İ" changes length when lowercased
    quantities: list[Quantity] = []
    for match in _NUMBER.finditer(lowercase_text):
        is_foreign = match["vietnamese"] and language != "vi" and text.isascii()
        if is_foreign or (quantities and match.start() < quantities[-1].end):
            continue
        quantity = _attach_unit(_parse_quantity(match, language), match, text)
        if quantities and (total := _merge_quantities(quantities[-1], quantity, lowercase_text)):
            quantities[-1] = total
        else:
            quantities.append(quantity)
    return quantities


def _parse_quantity(match: re.Match[str], language: Language) -> Quantity:
    start, end = match.span()
    if match["digits"]:
        return _parse_digits(match, language)
    if match["numerator"]:
        value = int(match["integer"] or 0) + Fraction(int(match["numerator"]), int(match["denominator"]))
        return Quantity(value, start, end, decimals=None)
    if match["divisor"] == "百":
        return Quantity(parse_number_words(match["dividend"]), start, end, PERCENT)
    if match["divisor"]:
        value = parse_number_words(match["dividend"]) / (parse_number_words(match["divisor"]) or 1)
        return Quantity(value, start, end, decimals=None)
    if match["half"]:
        return Quantity(Fraction(1, 2), start, end, is_weak=True)
    if match["rank"]:
        return Quantity(Fraction(ORDINALS[match["rank"]]), start, end, is_weak=True)
    words = match["mixed"] or match[0]
    is_weak = words in _AMBIGUOUS_WORDS or match.string.endswith(("第", "thứ "), 0, start)
    return Quantity(parse_number_words(words), start, end, decimals=None, is_weak=is_weak)


def _parse_digits(match: re.Match[str], language: Language) -> Quantity:
    primary_digits, other_digits = _resolve_separators(match["digits"], language)
    scale = _SHORT_SCALES.get(match["scale"], 1)
    for word in _SCALE_WORD.findall(match["scale"] or ""):
        scale *= SCALES[word]
    value = Fraction(primary_digits) if "." in primary_digits else Fraction(int(primary_digits))
    factor = scale * Fraction(10) ** int(match["exponent"]) if match["exponent"] else scale
    if match["power"] and value:
        value **= int(match["power"])
    return Quantity(
        value if factor == 1 else value * factor,
        *match.span(),
        alternative_value=Fraction(other_digits) * factor if other_digits else None,
        scale=scale,
        decimals=len(primary_digits.partition(".")[2]) if factor == 1 else 0,
        is_weak=bool(match["ordinal"]),
    )


def _resolve_separators(digits: str, language: Language) -> tuple[str, str | None]:
    """Return `digits` in Python syntax: the value under `language`, and an alternative value or None."""
    digits = digits.replace(" ", "").replace("'", "")
    separator_index = max(digits.rfind("."), digits.rfind(","))
    if separator_index < 0:
        return digits, None
    separator, head, tail = digits[separator_index], digits[:separator_index], digits[separator_index + 1 :]
    integer_part = head.replace(",", "").replace(".", "")
    decimal, integer = f"{integer_part}.{tail}", integer_part + tail
    if separator in head:
        return integer, None
    if len(tail) != 3 or integer_part != head or len(head) > 3 or head[:1] in "0":
        return decimal, None
    # A decimal comma is not zero-padded, so "5,000" is five thousand in Vietnamese too.
    is_grouped = separator == ("." if language == "vi" else ",") or (separator == "," and tail.endswith("00"))
    return (integer, None if tail.endswith("00") else decimal) if is_grouped else (decimal, integer)


def _attach_unit(quantity: Quantity, match: re.Match[str], cased_text: str) -> Quantity:
    text, start, end, value = match.string, quantity.start, quantity.end, quantity.value
    if match["english"] == "half" and (article := _ARTICLE.match(text, end)) and find_unit(text, article.end())[0]:
        end = article.end()  # skip the article in "half an hour"
    half_suffix = _HALF_SUFFIX.match(text, end)
    unit, end = find_unit(cased_text, half_suffix.end() if half_suffix else end)
    if unit and not half_suffix and (half_suffix := _HALF_SUFFIX.match(text, end)):
        end = half_suffix.end()
    if half_suffix:
        value += Fraction(1, 2)
    if match["currency"] and (unit is None or unit.dimension == "mass"):
        unit = UNITS[match["currency"].strip()]
    other_value = quantity.alternative_value
    minus_word = _MINUS_WORD.search(text, max(start - 12, 0), start)
    if minus_word or match["sign"] == "-" or match["late_sign"]:
        start, value, other_value = minus_word.start() if minus_word else start, -value, other_value and -other_value
    unit = unit or quantity.unit
    return Quantity(value, start, end, unit, other_value, quantity.scale, quantity.decimals, quantity.is_weak)


def _merge_quantities(augend: Quantity, addend: Quantity, text: str) -> Quantity | None:
    """Merge "2 hours 30 minutes" or "2 triệu 500 nghìn" into one quantity, or return None."""
    left_unit, right_unit = augend.unit, addend.unit
    if (
        left_unit
        and right_unit
        and left_unit.name == right_unit.name
        and addend.value * right_unit.size < left_unit.size
    ):
        total = replace(augend, value=augend.value + addend.value * right_unit.size / left_unit.size, decimals=None)
    elif left_unit is None and augend.scale > addend.value and addend.scale > 1 and addend.start == augend.end + 1:
        total = replace(addend, value=augend.value + addend.value, start=augend.start)
    else:
        return None
    return replace(total, end=addend.end) if _UNIT_SEPARATOR.fullmatch(text, augend.end, addend.start) else None
