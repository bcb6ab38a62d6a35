"""Render a context cell as text: one passage, a list of them, or titled paragraphs."""

from typing import Any

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.column_names import normalize_name
from thinkworth.runner.importing.field_paths import walk_value
from thinkworth.runner.importing.table import Fix, RowError, quote_text
from thinkworth.runner.importing.values import dump_json, is_blank, parse_structure, to_text

_TEXT_KEYS = ("text", "content", "page_content", "paragraph_text", "passage_text", "passage", "sentences")


def is_data_table(column: str, cell: Any) -> bool:
    return isinstance(cell, list | dict) and normalize_name(column) == "table"


def render_passage(cell: Any, column: str) -> str:
    """Return the text of `cell`. An object's keys other than title and text are omitted: they may leak the answer."""
    if isinstance(cell, str) and normalize_name(column).endswith("s"):  # pandas serializes lists in CSV
        structure = parse_structure(cell)
        cell = structure if isinstance(structure, list) else cell
    if is_data_table(column, cell):
        return dump_json(cell, "context")
    if isinstance(cell, dict):
        return _render_record(cell, column)
    if not isinstance(cell, list):
        return to_text(cell, "context")
    limits.TOTAL_TEXT.check_value(sum(len(item) for item in cell if isinstance(item, str)))
    if len(cell) == 2 and isinstance(cell[0], str) and isinstance(cell[1], list):
        return _render_with_title(cell[0], cell[1])
    return "\n\n".join(filter(None, (render_passage(item, "") if item else "" for item in cell)))


def _render_record(record: dict[str, Any], column: str) -> str:
    key = next((key for key in _TEXT_KEYS if key in record), None)
    if key is None:
        paths = [path for path, value in walk_value(record, column) if column and not isinstance(value, dict)]
        fixes = [Fix(f"show {quote_text(path)}", {path: "context"}) for path in paths[:5]]
        raise RowError('the context is an object with no "text" key. Use a string, or map a nested field.', fixes)
    title, body = record.get("title"), record[key]
    if isinstance(title, list) and isinstance(body, list) and len(title) == len(body):  # parallel lists
        return "\n\n".join(map(_render_with_title, title, body, strict=True))
    return _render_with_title(title, body if key == "sentences" else render_passage(body, ""))


def _render_with_title(title: Any, body: Any) -> str:
    text = " ".join(to_text(part, "context") for part in (body if isinstance(body, list) else [body]))
    return text if is_blank(title) else f"{to_text(title, 'context')}\n{text}"
