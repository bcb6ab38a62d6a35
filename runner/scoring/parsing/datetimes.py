"""Parsing of dates and clock times in plain text."""

import re
from datetime import date
from typing import NamedTuple

from thinkworth.runner.questions.language import Language
from thinkworth.runner.scoring.parsing.number_words import ENGLISH_NUMERALS, ORDINALS, parse_number_words

Fields = tuple[int | None, ...]  # (year, month, day) or (hour, minute, second); None for an omitted field


class DateTimeMatch(NamedTuple):
    readings: tuple[Fields, ...]  # interpretations, sorted by descending probability
    start: int
    end: int
    is_ambiguous: bool = False  # True if all interpretations are equally probable
    zone: str | None = None


_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = (
    r"\b(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\b\.?"
)
_ORDINAL = rf"\b(?:(?:twenty|thirty)[ -])?(?:{'|'.join(ORDINALS)}|thirtieth)"
_DAY = rf"(?P<day>(?<![\d:])\d\d?(?![\d:])|{_ORDINAL})(?:st|nd|rd|th)?\b"
_YEAR = r"(?P<year>\d{4})(?!\d)"
_VI_DAY = r"(?:ngày )?(?<!\d)(?P<day>\d\d?)"
_ZH = r"[\d〇零一二三四五六七八九十]"
# The patterns are in descending order of specificity, since each match is masked before the next pattern runs.
_DATE_PATTERNS = [
    (marker, re.compile(pattern))
    for marker, pattern in (
        ("", rf"(?<![\d.-]){_YEAR}([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)(?!\d)"),
        ("", r"(?<![\d./-])(?P<field1>\d\d?)([-/.])(?P<field2>\d\d?)\2(?P<year>\d{4}|(?<!\.)\d\d)(?!\d)"),
        ("", r"(?<![\w-])(?P<year>(?:19|20)\d\d)(?P<month>[01]\d)(?P<day>[0-3]\d)(?!\d)"),
        ("月", rf"(?:(?P<year>{_ZH}{{3,4}}) ?年 ?)?(?P<month>{_ZH}{{1,2}}) ?月份?(?: ?(?P<day>{_ZH}{{1,3}}) ?[日号])?"),
        ("tháng", rf"(?:{_VI_DAY},? )?tháng (?P<month>\d\d?)(?!\d)(?:(?:,? năm |, |/| ){_YEAR})?"),
        ("ngày", r"ngày (?P<day>\d\d?)[/-](?P<month>\d\d?)(?!\d)"),
        ("", rf"{_DAY}(?: of |[ -]){_MONTH}(?! \d\d?\b)(?:(?:,? |-){_YEAR})?"),
        ("", rf"{_MONTH} (?:the )?{_DAY}(?:(?:, ?| ){_YEAR})?"),
        ("", rf"{_MONTH}(?:,| of)? {_YEAR}"),
        ("", rf"(?<![\d/-]){_YEAR}-(?P<month>0\d|1[0-2])(?![\d-])"),
    )
]

_HOUR_WORD = "|".join(list(ENGLISH_NUMERALS)[1:13])
_ZH_COUNT = "[零一二两三四五六七八九十]{1,3}"
_MERIDIEM = r"[ap]\.?m\b\.?|in the (?:morning|afternoon|evening)|at night|sáng|trưa|chiều|tối|đêm"
_TIME = re.compile(
    r"(?P<time_name>\b(?:12(?::00)? )?(?:noon|midday|midnight)\b|正午|午夜(?! ?\d)|nửa đêm)"
    r"|(?:(?P<period>凌晨|早上|早晨|上午|中午|下午|傍晚|晚上) ?)?"
    r"(?:\b(?P<offset>half|quarter|twenty[ -]five|twenty|five|ten|\d\d?(?= (?:minutes|past)))"
    r"(?: minutes)? (?P<direction>past|to) )?"
    rf"(?<![\d:.+])(?P<hour>\d\d?|\b(?:{_HOUR_WORD})\b|{_ZH_COUNT})"
    r"(?P<clock>:(?P<minute>\d\d)(?::(?P<second>\d\d)(?:\.\d{1,9})?)?(?!\d)|\.(?P<decimals>\d\d)(?= ?[ap]\.?m)| o'clock"
    r"|(?: ?[点时]钟? ?| giờ\b ?|h(?![a-z]))"
    rf"(?:(?P<quarters>[一三])刻|(?P<minutes>\d\d?|{_ZH_COUNT})(?: ?分| phút)?|(?P<half>半|rưỡi))?)?"
    rf"(?: ?(?P<meridiem>{_MERIDIEM}))?(?P<zone>z\b|[+-]\d\d:\d\d(?<=:\d\d[+-]\d\d:\d\d)(?(second)|(?!))"
    r"| (?:utc|gmt|[ecmp][sd]t|ces?t|bst|ict|jst)\b(?:[+-]\d\d?)?)?"
)
_AM_PREFIXES = ("a", "in the m", "sáng", "凌晨", "早", "上午")
_FRACTION_MINUTES = {"half": 30, "quarter": 15}


def find_dates(text: str, language: Language) -> list[DateTimeMatch]:
    remainder = text.replace("İ", "i").lower()
    dates: list[DateTimeMatch] = []
    for marker, pattern in _DATE_PATTERNS:
        if marker not in remainder:
            continue
        if matches := list(pattern.finditer(remainder)):
            dates += filter(None, (_parse_date(match, language) for match in matches))
            remainder = pattern.sub(lambda match: "_" * len(match[0]), remainder)
    return sorted(dates, key=lambda result: result.start)


def _parse_date(match: re.Match[str], language: Language) -> DateTimeMatch | None:
    fields = {name: _parse_integer(value) for name, value in match.groupdict().items() if value}
    year = fields.get("year")
    candidates: tuple[Fields, ...]
    if "field1" in fields:
        if year is not None and len(match["year"]) == 2:
            year += 2000 if year < 69 else 1900  # POSIX two-digit year rule
        orders = [(year, fields["field2"], fields["field1"]), (year, fields["field1"], fields["field2"])]
        candidates = tuple(dict.fromkeys(order for order in orders if _is_valid_date(*order)))
        if language == "vi" or match[2] == ".":  # Vietnamese and dot-separated dates are day-first
            candidates = candidates[:1]
    else:
        date_fields = (year, fields["month"], fields.get("day"))
        candidates = (date_fields,) if _is_valid_date(*date_fields) else ()
    return DateTimeMatch(candidates, *match.span(), is_ambiguous=len(candidates) > 1) if candidates else None


def _parse_integer(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if text[:3] in _MONTHS:
        return _MONTHS.index(text[:3]) + 1
    words = text.replace("-", " ").replace("thirtieth", "thirty").split()
    return sum(ORDINALS.get(word) or int(parse_number_words(word)) for word in words)


def _is_valid_date(year: int | None, month: int, day: int | None) -> bool:
    try:
        date(2000 if year is None else year, month, 1 if day is None else day)
    except ValueError, OverflowError:
        return False
    return True


def find_times(text: str) -> list[DateTimeMatch]:
    return [result for match in _TIME.finditer(text.replace("İ", "i").lower()) if (result := _parse_time(match))]


def _parse_time(match: re.Match[str]) -> DateTimeMatch | None:
    if time_name := match["time_name"]:
        return DateTimeMatch(((0 if time_name.endswith(("night", "夜", "đêm")) else 12, 0, None),), *match.span())
    if not (match["clock"] or match["meridiem"] or match["offset"]):
        return None
    hour = _parse_integer(match["hour"])
    minute = 30 if match["half"] else _parse_integer(match["minute"] or match["decimals"] or match["minutes"] or "0")
    second = int(match["second"]) if match["second"] else None
    if hour > 24 or minute > 59 or (second or 0) > 59:
        return None
    offset_minutes = _FRACTION_MINUTES.get(match["offset"]) or (
        _parse_integer(match["offset"] or "0") + 15 * _parse_integer(match["quarters"] or "0")
    )
    offset_minutes *= -1 if match["direction"] == "to" else 1
    minute_counts = (clock_hour * 60 + minute + offset_minutes for clock_hour in _list_possible_hours(hour, match))
    candidates = tuple((minute_count // 60 % 24, minute_count % 60, second) for minute_count in minute_counts)
    zone = (match["zone"] or "").strip()
    return DateTimeMatch(candidates, *match.span(), zone="utc" if zone in ("z", "gmt", "+00:00") else zone or None)


def _list_possible_hours(hour: int, match: re.Match[str]) -> tuple[int, ...]:
    """Return the possible 24-hour values of `hour`, literal first: "1:00" gives (1, 13)."""
    meridiem = match["meridiem"] or match["period"]
    if hour > 12 or hour == 0 or (not meridiem and match["hour"].startswith("0")):
        return (hour,)
    if not meridiem:
        return hour, (hour + 12) % 24
    if meridiem in ("trưa", "中午") and hour > 9:
        return (hour,)
    is_after_midnight = meridiem in ("at night", "đêm", "晚上") and (hour == 12 or hour < 5)
    return (hour % 12,) if is_after_midnight or meridiem.startswith(_AM_PREFIXES) else (hour % 12 + 12,)
