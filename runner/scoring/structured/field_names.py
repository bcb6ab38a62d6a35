"""What a JSON field's name implies about its value."""

import re
from functools import lru_cache

_WORD_PATTERN = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z]?[^\W\dA-Z_]+")
# These patterns match a name as lowercase words.
_IDENTIFIER_PATTERN = re.compile(
    r"(?:\b(?:id|identifier|uuid|code|sku|ref|reference|phone|zip|zipcode|postcode|version|serial|iban|isbn|pin|url|path"
    r"|key|token|password|(?<!per )unit|sql|command)| (?:number|no))s?$"
)
_GROUPED_DIGITS_PATTERN = re.compile(r"(?:\b(?:phone|telephone|mobile|fax|iban|isbn)|电话|điện thoại)(?: number)?s?$")
_QUANTITY_PATTERN = re.compile(r"\b(?:amount|total|subtotal|price|cost|fee|tax|balance|quantity|qty|count)s?\b")
_FREE_TEXT_PATTERN = re.compile(
    r"(?:\b(?:summary|description|explanation|rationale|reason|reasoning|comment|note|message|reply|response)s?"
    r"|摘要|描述|原因|理由|说明|备注|tóm tắt|mô tả|lý do|ghi chú)$"
)
_ANNOTATION_PATTERN = re.compile(r"\b(?:explanation|rationale|reason|reasoning|thought|step|confidence|evidence)s?\b")


def is_identifier_name(name: str) -> bool:
    return bool(_IDENTIFIER_PATTERN.search(_split_words(name))) or is_grouped_digits_name(name)


def is_grouped_digits_name(name: str) -> bool:
    """Return whether `name` denotes an identifier whose separators are only formatting, such as a telephone number."""
    return bool(_GROUPED_DIGITS_PATTERN.search(_split_words(name)))


def is_quantity_name(name: str) -> bool:
    return bool(_QUANTITY_PATTERN.search(_split_words(name)))


def is_free_text_name(name: str) -> bool:
    return bool(_FREE_TEXT_PATTERN.search(_split_words(name)))


def is_annotation_name(name: str) -> bool:
    """Return whether `name` denotes a field that justifies an answer, and so is not the answer."""
    return bool(_ANNOTATION_PATTERN.search(_split_words(name)))


@lru_cache(maxsize=4096)
def _split_words(name: str) -> str:
    return " ".join(_WORD_PATTERN.findall(name)).lower()
