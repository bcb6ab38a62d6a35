"""Split a prompt into spans to highlight, and diff two prompts. Span text is raw: escape it for display."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

from thinkworth.runner.templates.markers import MARKER, OPENER, THINKING_MARKER
from thinkworth.runner.templates.vocabulary import Vocabulary

SpanKind = Literal["text", "special", "whitespace"]
# Matches all whitespace except a single space between two words.
_WHITESPACE = re.compile(r"(\s{2,}|[^\S ]|^ | $)")
_WORD = re.compile(rf"{MARKER.pattern}|[A-Za-z0-9À-ỹ]+|.", re.DOTALL)
_WHITESPACE_SYMBOLS = str.maketrans({"\n": "↵\n", "\t": "→", " ": "·", "\r": "␍", "\xa0": "⍽"})
CHANGE_FORMATS = {"same": "{}", "removed": "[-{}-]", "added": "{{+{}+}}"}
_MAX_CHANGES, MAX_CHANGE_LENGTH = 24, 160


class Span(NamedTuple):
    text: str
    kind: SpanKind
    thinking: bool  # True if the span is inside a thinking block or is one of its tags.

    @property
    def visible_text(self) -> str:
        return escape_whitespace(self.text) if self.kind == "whitespace" else self.text


class Change(NamedTuple):
    text: str
    kind: Literal["same", "removed", "added"]


def escape_whitespace(text: str) -> str:
    return _WHITESPACE.sub(lambda match: match[0].translate(_WHITESPACE_SYMBOLS), text)


def highlight_prompt(prompt: str, vocabulary: Vocabulary | None = None) -> list[Span]:
    """Split `prompt` into spans. With `vocabulary`, a marker is special only if it is a single token."""
    spans: list[Span] = []
    position, in_thinking = 0, False
    for match in MARKER.finditer(prompt):
        spans += _split_text_spans(prompt[position : match.start()], in_thinking)
        marker, position = match[0], match.end()
        in_thinking = bool(OPENER.fullmatch(marker))
        is_tag = bool(THINKING_MARKER.fullmatch(marker))
        is_special = is_tag or vocabulary is None or marker in vocabulary.special_tokens
        spans.append(Span(marker, "special" if is_special else "text", is_tag))
    return [*spans, *_split_text_spans(prompt[position:], in_thinking)]


def _split_text_spans(text: str, in_thinking: bool) -> Iterator[Span]:
    for part in filter(None, _WHITESPACE.split(text)):
        yield Span(part, "whitespace" if part.isspace() else "text", in_thinking)


def diff_words(old_prompt: str, new_prompt: str) -> list[Change]:
    """Diff two prompts or template sources by words and markers, since many prompts are a single line."""
    old_words, new_words = _WORD.findall(old_prompt), _WORD.findall(new_prompt)
    changes: list[Change] = []
    removed_text = added_text = ""
    opcodes = [*Levenshtein.opcodes(old_words, new_words), ("end", 0, 0, 0, 0)]
    for tag, old_start, old_end, new_start, new_end in opcodes:
        old_text, new_text = "".join(old_words[old_start:old_end]), "".join(new_words[new_start:new_end])
        # Merge across a single common space, which would otherwise fragment the diff into single words.
        if tag not in ("equal", "end") or (old_text == " " and (removed_text or added_text)):
            removed_text, added_text = removed_text + old_text, added_text + new_text
            continue
        changes += [Change(removed_text, "removed"), Change(added_text, "added"), Change(old_text, "same")]
        removed_text = added_text = ""
    return [change for change in changes if change.text]


def format_changes(changes: list[Change]) -> str:
    """Format a diff on one line as [-removed-]{+added+}, with whitespace and invisible characters escaped."""
    fragments = []
    for change in changes[:_MAX_CHANGES]:
        text = change.text
        if len(text) > MAX_CHANGE_LENGTH:
            text = f"{text[: MAX_CHANGE_LENGTH // 2]}…{text[-MAX_CHANGE_LENGTH // 2 :]}"
        text = escape_whitespace(text).replace("\n", "")
        text = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
        fragments.append(CHANGE_FORMATS[change.kind].format(text))
    return "".join(fragments) + "…" * (len(changes) > _MAX_CHANGES)


def summarize_diff(old_prompt: str, new_prompt: str, max_length: int = 300) -> str:
    """List the removed and added texts on one line, truncated to `max_length`, for a finding's evidence."""
    changes = diff_words(old_prompt, new_prompt)
    line = ", ".join(f"{change.kind} {change.text!r}" for change in changes if change.kind != "same")
    return line if len(line) <= max_length else line[:max_length] + "…"
