"""Align two prompts of one conversation, first on the conversation's own texts and then on markers and long lines."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from rapidfuzz.distance import Indel, Postfix, Prefix

from thinkworth.runner.templates.analysis.history import split_reasoning
from thinkworth.runner.templates.markers import MARKER, is_marker
from thinkworth.runner.templates.probes import Body, get_message_kind

EARLIER_REASONING, CURRENT_REASONING = "earlier reasoning", "current reasoning"
CONTEXT_LENGTH = 200
# A text shorter than this can occur in the template's built-in text by chance.
MIN_UNIQUE_LENGTH = 12
_MIN_TEXT_LENGTH = 3
# A segment longer than this is reported as one hunk, which bounds the work on very large output.
MAX_SEGMENT_LENGTH = 20_000
# Splitting at characters that JSON or HTML would escape lets a text match in escaped form too.
_TEXT_SEPARATOR = re.compile(rf"{MARKER.pattern}|[\n\r\t\"'\\<>&]")
# A template may reformat or omit the values of these keys.
_SCHEMA_KEYS = ("type", "required", "enum", "default")
_TOKEN = re.compile(rf"{MARKER.pattern}|\\u[0-9a-f]{{4}}|\\[nrt]|[A-Za-z0-9_]+|.", re.DOTALL)
# A marker inside a sentence is not structural, as in "within <tools></tools> XML tags".
STRUCTURAL_MARKER = re.compile(rf"(?<![a-z:,] )(?:{MARKER.pattern})(?! [A-Za-z]{{2}})")
_SEGMENT_ANCHOR = re.compile(rf"{STRUCTURAL_MARKER.pattern}|[^\n<>\[\]]{{40,}}")

Span = tuple[int, int]


class Hunk(NamedTuple):
    """One replacement that turns the reference's prompt into the template's, with the reference's text around it."""

    before: str
    removed: str
    added: str
    after: str
    start: int  # The index of `removed` in its segment's old text.

    def reverse(self) -> Hunk:
        return self._replace(removed=self.added, added=self.removed)


class Segment(NamedTuple):
    """The differing text between two consecutive conversation texts that both prompts contain."""

    old: str
    new: str
    dropped_parts: frozenset[str]  # The kinds of the texts that are in `old` and nowhere in the new prompt.
    added_parts: frozenset[str]
    is_first: bool
    is_last: bool
    hunks: tuple[Hunk, ...]

    @property
    def dropped_content(self) -> frozenset[str]:
        return self.dropped_parts - {EARLIER_REASONING, CURRENT_REASONING}

    def reverse(self) -> Segment:
        hunks = tuple(hunk.reverse() for hunk in self.hunks)
        return Segment(self.new, self.old, self.added_parts, self.dropped_parts, self.is_first, self.is_last, hunks)


def extract_texts(body: Body) -> dict[str, str]:
    """Map each text of `body` to the kind of part that contains it, such as "user message"."""
    stale_texts, loop_texts = split_reasoning(body)
    parts: list[tuple[str, Any]] = [(EARLIER_REASONING, stale_texts), (CURRENT_REASONING, loop_texts)]
    parts.append(("tool definition", body.get("tools")))
    for message in body["messages"]:
        parts.append((get_message_kind(message), message.get("content")))
        parts.append(("tool call", [call.get("function") for call in message.get("tool_calls") or []]))
    texts: dict[str, str] = {}
    for kind, value in parts:
        for text in _iterate_strings(value):
            fragments = [fragment.strip() for fragment in _TEXT_SEPARATOR.split(text)]
            unique_fragments = [part for part in fragments if len(part.encode(errors="replace")) >= MIN_UNIQUE_LENGTH]
            for fragment in unique_fragments or [max(fragments, key=len)]:
                if len(fragment) >= _MIN_TEXT_LENGTH:
                    texts.setdefault(fragment, kind)
    return texts


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _iterate_strings([item for key, item in value.items() if key not in _SCHEMA_KEYS])
    elif isinstance(value, list):
        for item in value:
            yield from _iterate_strings(item)


def diff_prompts(old_prompt: str, new_prompt: str, texts: dict[str, str]) -> Iterator[Segment]:
    """Yield the segments in which the prompts differ. `texts` comes from `extract_texts`."""
    dropped_texts = {text: kind for text, kind in texts.items() if text not in new_prompt}
    added_texts = {text: kind for text, kind in texts.items() if text not in old_prompt}
    # A text with unequal occurrence counts may be part of one template's built-in text, and would misalign them.
    anchors = [text for text in texts if old_prompt.count(text) == new_prompt.count(text)]
    pairs = _pair_gaps(old_prompt, new_prompt, _locate_texts(old_prompt, anchors), _locate_texts(new_prompt, anchors))
    for index, ((old_start, old_end), (new_start, new_end)) in enumerate(pairs):
        old_text, new_text = old_prompt[old_start:old_end], new_prompt[new_start:new_end]
        if old_text == new_text:
            continue
        hunks = []
        for (start, end), added_text in _diff_segment(old_text, new_text):
            start, end = old_start + start, old_start + end
            prefix, suffix = old_prompt[max(0, start - CONTEXT_LENGTH) : start], old_prompt[end : end + CONTEXT_LENGTH]
            hunks.append(Hunk(prefix, old_prompt[start:end], added_text, suffix, start - old_start))
        yield Segment(
            old=old_text,
            new=new_text,
            dropped_parts=frozenset(kind for text, kind in dropped_texts.items() if text in old_text),
            added_parts=frozenset(kind for text, kind in added_texts.items() if text in new_text),
            is_first=index == 0,
            is_last=index == len(pairs) - 1,
            hunks=tuple(hunks),
        )


def _locate_texts(prompt: str, texts: list[str]) -> list[Span]:
    """Return the non-overlapping occurrences of `texts` in order, preferring the longest at each index."""
    occurrences = []
    for text in texts:
        start = prompt.find(text)
        while start >= 0:
            occurrences.append((start, -len(text)))
            start = prompt.find(text, start + len(text))
    spans: list[Span] = []
    for start, negative_length in sorted(occurrences):
        if not spans or start >= spans[-1][1]:
            spans.append((start, start - negative_length))
    return spans


def _pair_gaps(
    old_text: str, new_text: str, old_anchors: list[Span], new_anchors: list[Span]
) -> list[tuple[Span, Span]]:
    """Match the anchors by their longest common subsequence, and return the pairs of spans between the matches."""
    old_keys = [old_text[slice(*span)] for span in old_anchors]
    opcodes = Indel.opcodes(old_keys, [new_text[slice(*span)] for span in new_anchors])
    pairs, old_start, new_start = [], 0, 0
    for block in opcodes.as_matching_blocks():
        for offset in range(block.size):
            old_anchor, new_anchor = old_anchors[block.a + offset], new_anchors[block.b + offset]
            pairs.append(((old_start, old_anchor[0]), (new_start, new_anchor[0])))
            old_start, new_start = old_anchor[1], new_anchor[1]
    return [*pairs, ((old_start, len(old_text)), (new_start, len(new_text)))]


@lru_cache(maxsize=128)
def _diff_segment(old_text: str, new_text: str) -> list[tuple[Span, str]]:
    """Return each span of `old_text` that differs in `new_text`, with its replacement."""
    if max(len(old_text), len(new_text)) > MAX_SEGMENT_LENGTH:
        return [((0, len(old_text)), new_text)]
    replacements = []
    offset, old_text, new_text = _trim_common_tokens(old_text, new_text)
    anchors = ([match.span() for match in _SEGMENT_ANCHOR.finditer(text)] for text in (old_text, new_text))
    for (old_start, old_end), (new_start, new_end) in _pair_gaps(old_text, new_text, *anchors):
        old_gap, new_gap = old_text[old_start:old_end], new_text[new_start:new_end]
        prefix_length, deletion, insertion = _trim_common_tokens(old_gap, new_gap)
        if deletion or insertion:
            start = offset + old_start + prefix_length
            replacements.append(((start, start + len(deletion)), insertion))
    return replacements


def _trim_common_tokens(old_text: str, new_text: str) -> tuple[int, str, str]:
    """Return the length of the common prefix, and both texts without it and the common suffix.

    An ambiguous pure insertion or deletion is aligned to the last position at which it starts with a marker.
    """
    old_tokens, new_tokens = _TOKEN.findall(old_text), _TOKEN.findall(new_text)
    start = Prefix.similarity(old_tokens, new_tokens)
    suffix_count = Postfix.similarity(old_tokens[start:], new_tokens[start:])
    short_tokens, long_tokens = sorted((old_tokens, new_tokens), key=len)
    if start + suffix_count == len(short_tokens) < len(long_tokens):
        indices = range(start, len(short_tokens) - Postfix.similarity(short_tokens, long_tokens) - 1, -1)
        start = next((index for index in indices if is_marker(long_tokens[index])), start)
        suffix_count = len(short_tokens) - start
    deletion, insertion = ("".join(tokens[start : len(tokens) - suffix_count]) for tokens in (old_tokens, new_tokens))
    return sum(map(len, old_tokens[:start])), deletion, insertion
