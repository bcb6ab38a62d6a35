"""Parsing of multiple-choice options, and resolution of an expected answer to option letters."""

import re
from collections.abc import Sequence
from string import ascii_uppercase

_OPTION = re.compile(
    r"(?:^|(?<=[\s?？:：;；,，。]))[(（]?([A-Za-zＡ-Ｚ])(?:[)）、．：]|[.:](?=[^A-Za-z]|[A-Za-z][^.]))"
)
_LETTERS = re.compile(r"(?i)(?:(?:option|choice|选项) ?)?\(?([A-Z](?:(?:, ?| and | và |[ 、和;]|)[A-Z]){0,25})[.)]?")
_LETTER_AND_TEXT = re.compile(r"\(?([A-Za-z])[.):、] ?(.+)", re.DOTALL)
_CONJUNCTION = re.compile(r"(?i) and | và ")


def parse_options(question: str, choices: Sequence[str]) -> dict[str, str]:
    """Map option letters to texts, from `choices` or else from consecutive labels (A, B, C…) in `question`."""
    if choices:
        return dict(zip(ascii_uppercase, choices, strict=False))
    labels: list[re.Match[str]] = []
    longest_labels = labels
    for label in _OPTION.finditer(question):
        index = (ord(label[1]) & 31) - 1  # `index` is equal for A, a and full-width Ａ
        if index == 0:
            labels = [label]
        elif index == len(labels):
            labels.append(label)
        longest_labels = labels if len(labels) >= len(longest_labels) else longest_labels
    if len(longest_labels) < 2:
        return {}
    end_indexes = [*(label.start() for label in longest_labels[1:]), len(question)]
    texts = (question[label.end() : end].strip() for label, end in zip(longest_labels, end_indexes, strict=True))
    return dict(zip(ascii_uppercase, (text.partition("\n")[0].strip(" ,;，；") for text in texts), strict=False))


def resolve_letters(expected: str, options: dict[str, str]) -> frozenset[str]:
    """Resolve `expected` (a letter, an option text or several letters) to letters; empty if it matches none."""
    expected = expected.strip()
    if expected.upper() in options:
        return frozenset(expected.upper())
    label_match = _LETTER_AND_TEXT.fullmatch(expected)
    for letter, text in options.items():
        is_labelled = label_match and label_match[1].upper() == letter and _is_same_text(label_match[2], text)
        if is_labelled or _is_same_text(expected, text):
            return frozenset(letter)
    match = _LETTERS.fullmatch(expected)
    if match is None or (match[1].isalpha() and len(match[1]) > 1 and not match[1].isupper()):  # "bad" is a word
        return frozenset()
    letters = frozenset(filter(ascii_uppercase.__contains__, _CONJUNCTION.sub("", match[1]).upper()))
    return letters if not options or letters <= options.keys() else frozenset()


def _is_same_text(left_text: str, right_text: str) -> bool:
    return left_text.casefold().strip(" .。") == right_text.casefold().strip(" .。")
