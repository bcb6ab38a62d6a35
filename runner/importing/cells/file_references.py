"""Reject cells that contain a path or URL instead of text. An import opens no other file or URL."""

import re

from thinkworth.runner.importing.table import RowError, quote_text

_MAX_REFERENCE_LENGTH = 2000
_EXTENSION = (
    r"\.(?i:txt|text|md|mdx|markdown|rst|tex|pdf|docx?|odt|rtf|pptx?|xlsx?|ods|epub|html?|xml|jsonl?|csv|tsv|ya?ml|"
    r"log|eml|j2|jinja2?|prompt|png|jpe?g|gif|webp|tiff?|wav|mp3|mp4)"
)
_ROOT = r"(?:~/|\.{1,2}[/\\]|[A-Za-z]:[/\\]|\\\\(?=\w)|/(?=[\w.]))"
_FILE_URL_PATTERN = re.compile(r"file://[^\n]+|package:\S+:\S+")
_REFERENCE_PATTERN = re.compile(
    rf"{_FILE_URL_PATTERN.pattern}|[A-Za-z][A-Za-z0-9+]{{1,9}}://[!-~\u00c0-\u1ef9\u4e00-\u9fff]+|www\.[!-~]+"
    rf"|{_ROOT}[\w.-]+(?:[/\\][\w.-]+)+/?|{_ROOT}.+{_EXTENSION}"
    r"|[\w.-]+(?:[/\\][\w.-]+)+\.[a-z]{1,4}(?<![/\\].\.[a-z])"  # any extension after a directory: src/main.py
    rf"|(?:[\w.-]+[/\\])*(?:[\w.()&-]+ ){{0,2}}[\w.()&@-]+{_EXTENSION}(?:#\S+)?"  # max 3 words, to exclude prose
)
_SEPARATOR_PATTERN = re.compile(r"\n|[;,|] | \| ")


def reject_file_reference(text: str, field: str) -> None:
    """Raise RowError if `text` consists only of paths or URLs.

    A question may be about a bare path or URL, so for that `field` only promptfoo's file:// is rejected.
    """
    if not 0 < len(text) <= _MAX_REFERENCE_LENGTH:
        return
    if text[-1] in ".?!。" and "/" not in text and "www." not in text:  # fast path for prose
        return
    parts = (part.strip("\"'<> ") for part in _SEPARATOR_PATTERN.split(text) if part)
    if _FILE_URL_PATTERN.fullmatch(text) if field == "question" else all(map(_REFERENCE_PATTERN.fullmatch, parts)):
        raise RowError(
            f"the {field} {quote_text(text)} is a path or URL, which an import never opens. Put the content in the "
            'cell. To ask about the path or URL itself, add a label, as in "Path: …".'
        )
