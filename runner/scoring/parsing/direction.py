"""Detection of a number's direction of change, as in "a decrease of 12" and "rose by 12"."""

import re
from typing import Literal

Direction = Literal["down", "up"]

_DECREASE = r"\b(?:decreas\w+|declin\w+|drop(?:s|ped)?|f[ae]ll(?:s|en)?|reduc\w+|down|loss|giảm)\b|减少|下降|降低"
_INCREASE = r"\b(?:increas\w+|r[io]se[sn]?|gr[eo]w[sn]?|gain(?:s|ed)?|tăng)\b|增加|上升|增长"
_DIRECTION_WORD = re.compile(rf"(?P<down>{_DECREASE})|{_INCREASE}", re.IGNORECASE)
_DIRECTION_PREFIX = re.compile(rf"(?:{_DIRECTION_WORD.pattern})(?: of| by| đi| thêm|了)? ?$", re.IGNORECASE)
_DIRECTION_SUFFIX = re.compile(r"(?: [a-z]{1,12})? (?:(?P<down>fewer|less|lower|decrease|drop)|increase)\b(?! than \d)")
_CHANGE = re.compile(r"\bchang(?:e|ed|es)\b|变化|变动|thay đổi", re.IGNORECASE)


def find_direction(text: str, start: int, end: int) -> Direction | None:
    match = _DIRECTION_PREFIX.search(text, max(start - 24, 0), start) or _DIRECTION_SUFFIX.match(text, end)
    return _get_direction(match) if match else None


def infer_direction(request: str) -> Direction | None:
    """Return the direction that a positive answer to `request` denotes; "up" for an unqualified "change"."""
    directions = set(map(_get_direction, _DIRECTION_WORD.finditer(request)))
    if directions:
        return directions.pop() if len(directions) == 1 else None
    return "up" if _CHANGE.search(request) else None


def _get_direction(match: re.Match[str]) -> Direction:
    return "down" if match["down"] else "up"
