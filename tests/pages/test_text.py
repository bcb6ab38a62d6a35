"""Escaping of user and model text."""

from thinkworth.pages.text import escape_markdown


def test_markdown_is_escaped():
    assert escape_markdown("![x](a) :red[b] <i>") == "\\!\\[x\\]\\(a\\) \\:\u2060red\\[b\\] \\<i\\>"
