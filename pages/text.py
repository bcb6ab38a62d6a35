"""Escaping of user and model text. Streamlit parses Markdown in nearly every label."""

import html
import re
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

import streamlit as st

from thinkworth.pages.rewording import reword_for_browser

type BadgeColor = Literal["gray", "blue", "green", "red", "orange", "violet"]

_PUNCTUATION_PATTERN = re.compile(r"[!-/:-@\[-`{-~]")
# Streamlit parses links, emoji codes, icons and arrows after unescaping Markdown. A word joiner prevents that.
_SHORTCODE_PATTERN = re.compile(r":(?=\S)|@(?=\w)|(?<=www)\.|-(?=[->])|<(?=[-=])|[>~](?==)", re.IGNORECASE)


def escape_markdown(text: str) -> str:
    """Apply the browser wording to `text` and escape it for a label or message. `render_text` is verbatim."""
    escaped_text = _PUNCTUATION_PATTERN.sub(
        r"\\\g<0>", _SHORTCODE_PATTERN.sub("\\g<0>\u2060", reword_for_browser(text))
    )
    return "  \n".join(line.strip() for line in escaped_text.splitlines())


def format_timestamp(timestamp: datetime) -> str:
    return f"{timestamp.astimezone():%d %b %Y, %H:%M %Z}"


def render_error(message: str) -> None:
    st.error(escape_markdown(message), icon=":material/error:")


def render_warning(message: str) -> None:
    st.warning(escape_markdown(message), icon=":material/warning:")


def render_text(text: str, style: str = "") -> None:
    """Render `text` verbatim, with line wrapping. `style` names classes in style.css."""
    render_paragraphs([(text, style)])


def render_paragraphs(texts: Iterable[tuple[str, str]]) -> None:
    """Render (text, style) pairs as one element, since browser render time grows with the element count."""
    st.html("".join(f'<div class="tw-text {style}">{html.escape(text)}</div>' for text, style in texts))
