"""Parsing of English, Chinese and Vietnamese number words."""

import re
from fractions import Fraction

_ENGLISH_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
    " eighteen nineteen"
)
_ENGLISH_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ORDINAL_WORDS = (
    "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth fifteenth"
    " sixteenth seventeenth eighteenth nineteenth twentieth"
)
ENGLISH_NUMERALS = {word: value for value, word in enumerate(_ENGLISH_SMALL.split())}
ENGLISH_NUMERALS |= {word: value * 10 for value, word in enumerate(_ENGLISH_TENS.split(), 2)}
ORDINALS = {word: value for value, word in enumerate(_ORDINAL_WORDS.split(), 1)}
_VIETNAMESE_SMALL = "một hai ba bốn năm sáu bảy tám chín mười"
VIETNAMESE_NUMERALS = {word: value for value, word in enumerate(_VIETNAMESE_SMALL.split(), 1)}
_VIETNAMESE_ENDINGS = {"mốt": 1, "tư": 4, "lăm": 5, "linh": 0, "lẻ": 0, "không": 0}  # these never start a number
SCALES = {
    "dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12,
    "mươi": 10, "chục": 10, "trăm": 100, "nghìn": 10**3, "ngàn": 10**3, "vạn": 10**4, "triệu": 10**6, "tỷ": 10**9,
    "tỉ": 10**9, "十": 10, "百": 100, "千": 10**3, "万": 10**4, "萬": 10**4, "亿": 10**8, "億": 10**8,
}  # fmt: skip
_CHINESE_DIGITS = {digit: value for value, digit in enumerate("零一二三四五六七八九")} | {"〇": 0, "两": 2, "兩": 2}
_DENOMINATORS = {"half": 2, "halve": 2, "quarter": 4} | dict(list(ORDINALS.items())[2:10])
_VALUES = ENGLISH_NUMERALS | VIETNAMESE_NUMERALS | _VIETNAMESE_ENDINGS | _CHINESE_DIGITS | {"a": 1}


def _build_alternation(*words: str) -> str:
    return f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"


_ONES = _build_alternation(*list(ENGLISH_NUMERALS)[1:10])
_UNDER_100 = (
    rf"(?:{_build_alternation(*_ENGLISH_TENS.split())}(?:[ -]{_ONES})?|{_build_alternation(*_ENGLISH_SMALL.split())})\b"
)
_SCALE = r"(?:dozen|hundred|thousand|[mb]illion|trillion)\b"
_DENOMINATOR = rf"{_build_alternation(*_DENOMINATORS)}s?\b"
ENGLISH_NUMBER = (
    rf"(?:{_ONES}[ -]{_DENOMINATOR}|an? (?:third|quarter)\b|half(?: an? {_SCALE})?\b"
    rf"|(?:{_UNDER_100}|a(?= {_SCALE}))(?:[ -]{_SCALE}(?:(?: and)? {_UNDER_100})?){{0,8}}"
    rf"(?: point(?: (?:zero|{_ONES})\b){{1,8}}| and (?:a|{_ONES})[ -]{_DENOMINATOR})?(?: {_SCALE})?)"
)
_VI_DIGIT = r"(?:một|hai|ba|bốn|năm(?! \d)|sáu|bảy|tám|chín)\b"
# After "mười", five is "lăm", so "mười năm" means ten years.
_VI_UNDER_100 = rf"(?:(?:mười|{_VI_DIGIT} mươi)\b(?: (?!năm)(?:{_VI_DIGIT}|mốt\b|tư\b|lăm\b))?|{_VI_DIGIT})"
VIETNAMESE_SCALE = r"(?:chục|trăm|nghìn|ngàn|vạn|triệu|t[ỷỉ](?! lệ))\b"
VIETNAMESE_NUMBER = (
    rf"(?:(?:một )?nửa\b|{_VI_UNDER_100}"
    rf"(?: {VIETNAMESE_SCALE}(?: không trăm)?(?: (?:linh|lẻ) (?:tư|{_VI_DIGIT})"
    rf"| (?!năm\b(?! (?:mươi|trăm|ng))){_VI_UNDER_100})?){{0,8}}"
    rf"(?: phẩy {_VI_DIGIT}| rưỡi)?)"
)
_ZH_DIGIT = "[零〇一二三四五六七八九两兩]"
CHINESE_NUMBER = (
    rf"(?:{_ZH_DIGIT}|十)(?:{_ZH_DIGIT}|[十百万萬亿億]|千(?![克米瓦])){{0,24}}(?:点{_ZH_DIGIT}{{1,8}}[万亿]?)?"
)

_TOKEN = re.compile(r"\d+(?:\.\d+)?|[\u3007\u4e00-\u9fff]|[^\W\d]+")
_DECIMAL_POINTS = ("point", "phẩy", "点")


def parse_number_words(words: str) -> Fraction:
    """Parse a match of a `*_NUMBER` pattern, or digits mixed with Chinese scales, such as 3万5千."""
    tokens = _TOKEN.findall(words.lower())
    if tokens[0] == "half" or tokens[-1] == "nửa":
        return Fraction(SCALES.get(tokens[-1], 1), 2)
    if tokens[-1] == "rưỡi":
        return _parse_cardinal(tokens[:-1]) + Fraction(SCALES.get(tokens[-2], 1), 2)
    scale = SCALES.get(tokens[-1])
    mantissa = tokens[:-1] if scale else tokens
    if mantissa and (denominator := _DENOMINATORS.get(mantissa[-1].removesuffix("s"))):
        return (_parse_cardinal(mantissa[:-2]) + Fraction(_VALUES.get(mantissa[-2], 1), denominator)) * (scale or 1)
    for decimal_point in _DECIMAL_POINTS:
        if decimal_point in mantissa:
            index = mantissa.index(decimal_point)
            fraction = Fraction("0." + _join_digits(mantissa[index + 1 :]))
            return (_parse_cardinal(mantissa[:index]) + fraction) * (scale or 1)
    if len(tokens) > 1 and all(token in _CHINESE_DIGITS for token in tokens):
        return Fraction(_join_digits(tokens))  # parse a year such as 二〇二七 digit by digit
    return _parse_cardinal(tokens)


def _join_digits(tokens: list[str]) -> str:
    return "".join(str(_VALUES[token]) for token in tokens)


def _parse_cardinal(tokens: list[str]) -> Fraction:
    """Sum `tokens`, multiplying each scale word by the smaller terms that precede it."""
    terms: list[Fraction | int] = []
    for token in tokens:
        if scale := SCALES.get(token):
            multiplicand: Fraction | int = 0
            while terms and (terms[-1] < scale or not multiplicand):
                multiplicand += terms.pop()
            terms.append((multiplicand if multiplicand or tokens[0] != token else 1) * scale)
        elif token != "and":
            terms.append(_VALUES[token] if token in _VALUES else Fraction(token))
    if len(tokens) > 2 and tokens[-2] in "百千万" and tokens[-1] not in SCALES and terms[-1] < 10:
        terms[-1] *= SCALES[tokens[-2]] // 10  # 一万五 is 15,000
    return Fraction(sum(terms))
