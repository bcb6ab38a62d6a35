"""Parse the cells that contain a ready-made grade, a token count or a latency."""

import re
from functools import lru_cache

from thinkworth.runner.importing.results.records import MAX_MEASUREMENT
from thinkworth.runner.importing.table import RowError, quote_text

_CORRECT_NAMES = "true t 1 pass passed correct c right yes y ✓ ✔ ✅ 正确 对 是 đúng"
_WRONG_NAMES = "false f 0 fail failed incorrect i wrong no n ✗ ✘ ❌ 错误 错 否 sai"
_GRADES = dict.fromkeys(_CORRECT_NAMES.split(), True) | dict.fromkeys(_WRONG_NAMES.split(), False)
_MISSING_VALUES = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "none", "null"})
_ZERO_DECIMALS_PATTERN = re.compile(r"(?<=\d)[.,]0{1,2}$")  # with three zeros, the mark may separate thousands
_GROUP_SPACE_PATTERN = re.compile(r"(?<=\d)[\s'’](?=\d{3}\b)")
_COUNT_PATTERN = re.compile(r"\d{1,10}|[1-9]\d{0,2}(?:,\d{3}){1,3}")
_GROUPED_DECIMAL_PATTERN = re.compile(r"[1-9]\d{0,2}(?:(?:,\d{3})+\.\d+|(?:,\d{3}){2,})")
_DECIMAL_PATTERN = re.compile(r"\d+(?:[.,]\d+)?(?:e[-+]?\d+)?")
_AMBIGUOUS_NUMBER_PATTERN = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")


def is_missing(text: str) -> bool:
    return text.casefold() in _MISSING_VALUES


@lru_cache(maxsize=64)
def parse_grade(text: str) -> bool | None:
    """Return whether `text` means right or wrong, or None if it means neither."""
    return _GRADES.get(_ZERO_DECIMALS_PATTERN.sub("", text).casefold().removesuffix("\ufe0f"))


@lru_cache(maxsize=8192)
def parse_token_count(text: str, field: str) -> int | None:
    if is_missing(text):
        return None
    digits = text if text.isdecimal() else _GROUP_SPACE_PATTERN.sub("", _ZERO_DECIMALS_PATTERN.sub("", text))
    if not _COUNT_PATTERN.fullmatch(digits) or (count := int(digits.replace(",", ""))) > MAX_MEASUREMENT:
        raise RowError(f"{field} must be an integer from 0 to {MAX_MEASUREMENT:,}, or empty (got {quote_text(text)}).")
    return count


def proves_decimal_point(cell: object) -> bool:
    """Return whether `cell` shows that its column's decimal mark is a point, as a numeric cell or "12.5" does."""
    if type(cell) is not str:
        return cell is not None
    return "." in cell and not _AMBIGUOUS_NUMBER_PATTERN.fullmatch(_normalize_latency(cell))


def _normalize_latency(text: str) -> str:
    return _GROUP_SPACE_PATTERN.sub("", text.strip().lower().removesuffix("ms").rstrip())


def parse_latency(text: str, *, has_decimal_point: bool = True) -> float | None:
    """Parse milliseconds. "8,000" is always ambiguous, and "8.000" is unless the column `has_decimal_point`."""
    if is_missing(text):
        return None
    number = _normalize_latency(text)
    if _AMBIGUOUS_NUMBER_PATTERN.fullmatch(number) and ("," in number or not has_decimal_point):
        whole, fraction = re.split("[.,]", number)
        expected = f"{whole}{fraction} or {whole}.{fraction}0, since the mark may separate thousands or decimals"
        raise RowError(f"latency_ms must be written as {expected} (got {quote_text(text)}).")
    if _GROUPED_DECIMAL_PATTERN.fullmatch(number):
        number = number.replace(",", "")
    if not _DECIMAL_PATTERN.fullmatch(number) or (latency := float(number.replace(",", "."))) > MAX_MEASUREMENT:
        expected = f"a number from 0 to {MAX_MEASUREMENT:,} with no thousands separator, or empty"
        raise RowError(f"latency_ms must be {expected} (got {quote_text(text)}).")
    return latency
