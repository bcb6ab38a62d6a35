"""Tokenization and normalization of case, accents, plurals, spelling variants and small numbers."""

import re
import unicodedata
from functools import lru_cache, partial
from itertools import pairwise
from typing import NamedTuple

from thinkworth.runner.scoring.parsing import number_words
from thinkworth.runner.scoring.parsing.number_words import CHINESE_NUMBER, VIETNAMESE_NUMERALS, parse_number_words

_HAN = "\u3007\u3040-\u30ff\u4e00-\u9fff"  # one token per character, since these scripts have no spaces
_LETTER = rf"[^\W\d_{_HAN}]"
WORD_PATTERN = re.compile(
    r"([A-Za-z]++(?<!ty)(?=[ ,])|"  # this fast path for ASCII words halves the tokenization time
    rf"(?:[A-Z]\.){{2,6}}|(?:[Tt]wenty|[Tt]hirty|[Ff]orty|[Ff]ifty|[Ss]ixty|[Ss]eventy|[Ee]ighty|[Nn]inety)[ -]"
    rf"(?:one|two|three|four|five|six|seven|eight|nine)\b|{_LETTER}+(?:[\u0300-\u036f\u0900-\u0eff]+{_LETTER}*)*"
    rf"(?:'{_LETTER}+|\+\+|[+#](?!\w)|(?<=\b[ABO])-(?!\w))?"
    rf"|(?:(?<![\w%)])-)?\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th|'?s)\b)?|{CHINESE_NUMBER}|[{_HAN}%&])[ ,]*+"
)
_COMMA_GROUPED_NUMBER = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_DOT_GROUPED_NUMBER = re.compile(r"-?[1-9]\d{0,2}(?:\.\d{3})+")
_CHINESE_NUMBER = re.compile(CHINESE_NUMBER)
_ROMAN = "ii iii iv v vi vii viii ix x xi xii xiii xiv xv xvi xvii xviii xix xx xxi"
_ROMAN_NUMERALS = {numeral: value for value, numeral in enumerate(_ROMAN.split(), 2) if len(numeral) > 1}
_NUMBERS = number_words.ENGLISH_NUMERALS | number_words.ORDINALS | _ROMAN_NUMERALS
# "năm" (five) is excluded, since it usually means "year".
_VIETNAMESE_NUMBERS = {word: value for word, value in VIETNAMESE_NUMERALS.items() if word != "năm"} | {"tư": 4}
_CANONICAL_WORDS = {
    "&": "and", "percent": "%", "saint": "st", "mount": "mt", "doctor": "dr", "grey": "gray", "meter": "m",
    "kilometer": "km", "centimeter": "cm", "millimeter": "mm", "kilogram": "kg", "foot": "ft", "feet": "ft",
    "distil": "distill", "fulfil": "fulfill", "enrol": "enroll", "neurone": "neuron", "aluminium": "aluminum",
    "sulphur": "sulfur", "tyre": "tire", "mould": "mold", "plough": "plow", "defence": "defense", "licence": "license",
    "programme": "program", "catalogue": "catalog", "jewellery": "jewelry", "litre": "liter", "fibre": "fiber",
    "metre": "m", "women": "woman", "men": "man", "children": "child", "teeth": "tooth", "mice": "mouse",
    "geese": "goose", "wolve": "wolf", "knive": "knife", "calve": "calf", "wive": "wife",
}  # fmt: skip
_ACCENT_TABLE = str.maketrans({"đ": "d", "ø": "o", "ł": "l", "æ": "ae", "œ": "oe", "ı": "i"})
_TONES = "\u0300\u0301\u0303\u0309\u0323"
_BRITISH = re.compile(r"(?<=[a-z]{3})(?:our$|is(?=e$|ed$|ing$|ation$)|(?<=t)re$)")
_DIGRAPH = re.compile(r"a(?=e(?:ther|m[aio]|sth|di|olo|val))|o(?=e(?:soph|str|tus|a$))")  # as in "haemoglobin"
_AMERICAN = {"our": "or", "is": "iz", "re": "er"}


class Word(NamedTuple):
    token: str
    start: int
    end: int


def find_words(text: str, is_vietnamese: bool = False) -> list[Word]:
    """Return the tokens of plain `text` with their spans. Vietnamese accents distinguish words, and are retained."""
    return [Word(_NORMALIZERS[is_vietnamese](match[1]), *match.span(1)) for match in WORD_PATTERN.finditer(text)]


def tokenize_words(text: str, is_vietnamese: bool = False) -> tuple[str, ...]:
    return tuple(map(_NORMALIZERS[is_vietnamese], WORD_PATTERN.findall(text)))


def drop_stop_words(phrase: tuple[str, ...], stop_words: frozenset[str]) -> tuple[str, ...]:
    """Remove `stop_words` from `phrase`, retaining an "a" that is a label, as in "line A" and "A12"."""
    if "a" not in phrase:
        return tuple([word for word in phrase if word not in stop_words])
    pairs = pairwise((*phrase, "0"))
    return tuple(word for word, next_word in pairs if word not in stop_words or (word == "a" and is_number(next_word)))


def strip_accents(word: str) -> str:
    letters = unicodedata.normalize("NFD", word.translate(_ACCENT_TABLE))
    return "".join(letter for letter in letters if not "\u0300" <= letter <= "\u036f")


def is_han(word: str) -> bool:
    return "\u3007" <= word[0] <= "\u9fff"


def is_number(word: str) -> bool:
    return word.lstrip("-")[:1].isdigit()


def _normalize_word(raw_word: str, is_vietnamese: bool) -> str:
    word = raw_word.casefold()
    if word.isascii() and word.isalpha() and not is_vietnamese:
        return str(_NUMBERS[word]) if word in _NUMBERS else _normalize_spelling(word)
    if is_number(word):
        return _normalize_number(word, is_vietnamese)
    if _CHINESE_NUMBER.fullmatch(word):
        return str(parse_number_words(word))
    if is_vietnamese and word in _VIETNAMESE_NUMBERS:
        return str(_VIETNAMESE_NUMBERS[word])
    if not word.isascii():
        word = _normalize_tone(word) if is_vietnamese else strip_accents(word)
    word = word.removesuffix("'s").replace("'", "").replace(".", "")
    parts = word.replace("-", " ").split()
    if parts and all(part in _NUMBERS for part in parts):
        return str(sum(_NUMBERS[part] for part in parts))
    return _normalize_spelling(word) or raw_word


_NORMALIZERS = {
    is_vietnamese: lru_cache(maxsize=65_536)(partial(_normalize_word, is_vietnamese=is_vietnamese))
    for is_vietnamese in (False, True)
}


def _normalize_spelling(word: str) -> str:
    word = _strip_plural(word)
    if "is" in word or word.endswith(("our", "re")):
        word = _BRITISH.sub(lambda match: _AMERICAN[match[0]], word)
    if "ae" in word or "oe" in word:
        word = _DIGRAPH.sub("", word)
    return _CANONICAL_WORDS.get(word, word)


def _normalize_number(word: str, is_vietnamese: bool) -> str:
    """Normalize separators and ordinal suffixes. Zeros are retained: as text, 007 is not 7 and 2.10 is not 2.1."""
    word = word.replace("'", "") if word.endswith("s") else word.rstrip("stndrh")
    if _COMMA_GROUPED_NUMBER.fullmatch(word):
        return word.replace(",", "")
    if is_vietnamese:
        return word.replace(".", "") if _DOT_GROUPED_NUMBER.fullmatch(word) else word.replace(",", ".")
    return word


def _normalize_tone(word: str) -> str:
    """Move the tone mark to the end and unify y/i, so that "hoà" equals "hòa" and "kỹ" equals "kĩ"."""
    letters = unicodedata.normalize("NFD", word)
    base_letters = "".join(letter for letter in letters if letter not in _TONES)
    if len(base_letters) == 2 and base_letters[0] in "hklmst":
        base_letters = base_letters.replace("y", "i")
    return base_letters + "".join(letter for letter in letters if letter in _TONES)


def _strip_plural(word: str) -> str:
    if len(word) < 4 or not word.endswith("s") or word.endswith(("ss", "us", "is")):
        return word
    if word.endswith("ies") and len(word) > 4:
        return word[:-3] + "y"
    return word[:-2] if word.endswith(("sses", "xes", "ches", "shes", "oes")) else word[:-1]


_STOP_WORDS = (
    "the a an of in on at to for from by with and or as is are was were be been it its this that these those"
    " he she they"
    " his her their them has have had do does did who whom what which when where why how there also called named"
    " 的 了 是 在 和 与 及 为 于 由 个 有 被 其 这 那 他 她 它 们 谁 什 么 哪 多 少 吗"
)
_VIETNAMESE_STOP_WORDS = (
    "là của và các những được đã ở tại vào trong cho với sự việc bởi do có ai gì nào bao nhiêu đó ông bà"
)
STOP_WORDS = frozenset(tokenize_words(_STOP_WORDS) + tokenize_words(_VIETNAMESE_STOP_WORDS, is_vietnamese=True))
