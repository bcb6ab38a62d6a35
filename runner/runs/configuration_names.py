"""Resolve a short form of a configuration's name."""

import re
from collections.abc import Sequence

from thinkworth.runner.errors import UserError

_WORD_PATTERN = re.compile(r"\w+(?:\.\w+)*")


def resolve_configuration_name(names: Sequence[str], text: str) -> str:
    """Return the one of `names` that equals `text`, or else the only one that contains all the words of `text`."""
    if text in names:
        return text
    words = _split_words(text)
    matches = [name for name in names if words and words <= _split_words(name)]
    matches = [name for name in matches if words == _split_words(name)] or matches
    if len(matches) == 1:
        return matches[0]
    cause = "matches several configurations" if matches else "is not a configuration"
    raise UserError(f"The baseline {text!r} {cause}. Choose from: {'; '.join(matches or names)}.")


def _split_words(text: str) -> set[str]:
    return set(_WORD_PATTERN.findall(text.casefold()))
