"""HTML for prompts, diffs and the capability table. All template text is escaped."""

import html
import re
from collections.abc import Iterable, Sequence
from itertools import islice

from thinkworth.runner.templates.display import CHANGE_FORMATS, Change, Span, escape_whitespace

MAX_SPANS = 10_000  # more elements would freeze the browser
# Matches control and zero-width characters, which a browser would hide.
_INVISIBLE_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u2028-\u202e\u2060-\u2069\ufeff]")
PROMPT_LEGEND = {"special": "special token", "thinking": "thinking", "whitespace": "↵ newline  · space  → tab"}


def escape_text(text: str) -> str:
    """Escape `text` for HTML. Newlines become entities because st.html's dedent strips whitespace-only lines."""
    return html.escape(_INVISIBLE_PATTERN.sub(lambda match: ascii(match[0])[1:-1], text)).replace("\n", "&#10;")


def format_prompt(spans: Iterable[Span]) -> str:
    return _format_spans((span.kind + " thinking" * span.thinking, span.visible_text) for span in spans)


def format_diff(changes: Iterable[Change]) -> str:
    return _format_spans(
        (change.kind, change.text if change.kind == "same" else escape_whitespace(change.text)) for change in changes
    )


def format_legend(labels: dict[str, str]) -> str:
    return f'<div class="tw-legend">{"".join(_format_span(kind, text) for kind, text in labels.items())}</div>'


def format_table(names: Sequence[str], rows: dict[str, list[str]]) -> str:
    def format_row(capability: str, values: list[str]) -> str:
        cells = "".join(f"<td>{escape_text(value)}</td>" for value in values)
        class_attribute = ' class="differs"' if len(set(values)) > 1 else ""
        return f'<tr{class_attribute}><th scope="row">{escape_text(capability)}</th>{cells}</tr>'

    head = "".join(f'<th scope="col">{escape_text(name)}</th>' for name in ["Ability", *names] if names)
    body = "".join(format_row(capability, values) for capability, values in rows.items())
    return f'<div class="tw-abilities"><table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table></div>'


def _format_span(kind: str, text: str) -> str:
    tag = {"removed": "del", "added": "ins"}.get(kind, "span")
    return f'<{tag} class="{kind}">{escape_text(text)}</{tag}>'


def _format_spans(spans: Iterable[tuple[str, str]]) -> str:
    span_iterator = iter(spans)
    styled_html = "".join(_format_span(kind, text) for kind, text in islice(span_iterator, MAX_SPANS))
    # Text beyond MAX_SPANS is included in full, without highlighting.
    plain_text = "".join(CHANGE_FORMATS.get(kind, "{}").format(text) for kind, text in span_iterator)
    return f'<div class="tw-prompt" tabindex="0">{styled_html}{escape_text(plain_text)}</div>'
