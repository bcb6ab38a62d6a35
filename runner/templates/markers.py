"""Recognise special markers and thinking blocks in a rendered prompt."""

import re
from typing import Literal

# The state at the end of a prompt: inside a thinking block, after a closed one, or unconstrained.
ThinkingState = Literal["open", "closed", "free"]

_THINKING_TAG = r"(?:\w{1,20}:)?(?:think|thinking|thought|reasoning)(?::\w{1,20})?"
# Maps each opener that is not an XML-like tag to its closer, or to None if the block ends with the turn.
_THINKING_PAIRS = {
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|inner_prefix|>": "<|inner_suffix|>",
    "<|open|>think<|sep|>": "<|close|>think<|sep|>",
    "<|channel|>analysis<|message|>": None,
    "<|think|>": None,
}
OPENER = re.compile("|".join([f"<{_THINKING_TAG}>", *map(re.escape, _THINKING_PAIRS)]))
CLOSER = re.compile("|".join([f"</{_THINKING_TAG}>", *map(re.escape, filter(None, _THINKING_PAIRS.values()))]))
THINKING_MARKER = re.compile(f"{OPENER.pattern}|{CLOSER.pattern}")

MARKER = re.compile(
    rf"{THINKING_MARKER.pattern}"
    r"|<</?SYS>>|<[^\s<>]{1,60}>|〈\|\w{1,40}\|〉"
    r"|\[(?:/?[A-Z][A-Z_]{1,40}|gMASK|\|\w{1,40}\||unused\d{1,3})\]"
    r"|\]~!b\[|\]~b\]|\[e~\["  # MiniMax's markers
)
_LEXEME = re.compile(rf"{MARKER.pattern}|\w+")
_BOS = re.compile(r"<s>|<bos>|<BOS_TOKEN>|<[|｜](?:begin.?of.?(?:text|sentence)|startoftext)[|｜]>")
_PLAIN_TEXT_HEADER = re.compile(r"\b(?:assistant|response):", re.IGNORECASE)


def is_marker(lexeme: str) -> bool:
    return MARKER.fullmatch(lexeme) is not None


def is_bos(lexeme: str, bos_token: str | None) -> bool:
    """Return whether `lexeme` is the model's `bos_token` or a known family's."""
    return bool(lexeme) and (lexeme == bos_token or _BOS.fullmatch(lexeme) is not None)


def split_lexemes(text: str) -> list[str]:
    """Return the markers and words of `text` in order, excluding thinking tags."""
    return [lexeme for lexeme in _LEXEME.findall(text) if not THINKING_MARKER.fullmatch(lexeme)]


def opens_thinking(prompt: str) -> bool:
    """Return whether `prompt` ends inside a thinking block, so that the reply has no opening tag."""
    openers = list(OPENER.finditer(prompt))
    if not openers:
        return False
    # A tag quoted in a message is followed by that turn's end marker.
    suffix = prompt[openers[-1].end() :]
    return not MARKER.search(suffix) and not _PLAIN_TEXT_HEADER.search(suffix)


def get_thinking_state(ending: str) -> ThinkingState:
    """Classify `ending`, the part of a prompt that follows its last message."""
    if opens_thinking(ending):
        return "open"
    return "closed" if THINKING_MARKER.search(ending) else "free"


def find_thinking_tags(text: str) -> tuple[str, str | None] | None:
    """Return the first opening thinking tag in `text` and its closing tag, preferring a tag that has one."""
    openers = [match[0] for match in OPENER.finditer(text)]
    pairs = [(opener, _THINKING_PAIRS.get(opener, f"</{opener[1:]}")) for opener in openers]
    return min(pairs, key=lambda pair: pair[1] is None, default=None)
