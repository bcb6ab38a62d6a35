"""Language detection for English, Chinese and Vietnamese."""

import re
import unicodedata
from typing import Literal

Language = Literal["en", "zh", "vi"]

_HAN_PATTERN = re.compile(r"[\u4e00-\u9fff]")
_KANA_OR_HANGUL = re.compile(r"[\u3040-\u30ff\uac00-\ud7af]")
_LATIN_WORD = re.compile(r"[A-Za-z\u00c0-\u024f\u1ea0-\u1ef9]+")
_VIETNAMESE_PATTERN = re.compile(r"[ăđơưĩũ\u1ea0-\u1ef9]|^(?:là|gì|nào|bao|nhiêu|không|có|và|khi)$", re.IGNORECASE)


def detect_language(text: str) -> Language:
    """Classify `text` by proportion, so that one Chinese or Vietnamese name does not change an English question."""
    if text.isascii():
        return "en"
    sample = unicodedata.normalize("NFC", text[:1000])
    words = _LATIN_WORD.findall(sample)
    if len(_HAN_PATTERN.findall(sample)) > len(words) and not _KANA_OR_HANGUL.search(sample):
        return "zh"
    # Count only lower-case words, because names are capitalized.
    vietnamese_count = sum(word.islower() and _VIETNAMESE_PATTERN.search(word) is not None for word in words)
    return "vi" if vietnamese_count * 6 > len(words) else "en"
