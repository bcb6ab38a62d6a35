"""Extract rows from a parsed document: a list, a wrapped list, columns, nested groups or a promptfoo configuration."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.cells.conversation import is_conversation
from thinkworth.runner.importing.column_names import has_question_and_answer, is_known_column, match_columns
from thinkworth.runner.importing.layouts import promptfoo
from thinkworth.runner.importing.layouts.grid import GridRow, read_grid
from thinkworth.runner.importing.table import Row, RowError, Table, quote_list, quote_text
from thinkworth.runner.importing.values import SURROGATE_PATTERN, Record
from thinkworth.runner.questions.language import Language, detect_language

# Maps each language to the expected answer for an unanswerable question and the instruction that permits it.
_UNANSWERABLE: dict[Language, tuple[str, str]] = {
    "en": ("unanswerable", 'If the passage does not say, answer "unanswerable".'),
    "zh": ("无法回答", "如果文中没有答案，请回答“无法回答”。"),
    "vi": ("không thể trả lời", 'Nếu đoạn văn không nêu, hãy trả lời "không thể trả lời".'),
}
_NON_ROW_KEYS = ("answers", "choices", "options", "tools", "functions", "history", "messages", "input", "assert")


def read_document(document: Any, table: Table) -> Table:
    if isinstance(document, dict) and "tests" in document and not has_question_and_answer(list(document)):
        items = promptfoo.extract_tests(document, table)
    else:
        items = _extract_items(document)
    if items and all(type(item) is list and not any(isinstance(cell, list | dict) for cell in item) for item in items):
        table.unit, table.is_flat = "item", True
        rows = ([cell if isinstance(cell, str) else "" if cell is None else str(cell) for cell in row] for row in items)
        return read_grid((GridRow(number, values) for number, values in enumerate(rows, 1)), table)
    items = list(_flatten_groups(items))
    limits.ROWS.check_value(len(items))
    _add_rows(items, table)
    _add_unanswerable_option(table)
    table.columns = list(dict.fromkeys(column for row in table.rows for column in row.cells))
    limits.COLUMNS.check_value(len(table.columns))
    if SURROGATE_PATTERN.search("".join(table.columns)):
        raise UserError("A field name contains a lone surrogate (\\ud800 to \\udfff). Retype the character.")
    return table


def _extract_items(document: Any) -> list[Any]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise UserError("The document is a single value. Use a list of records, each with a question and an answer.")
    values = list(document.values())
    if has_question_and_answer(list(document)):
        return _transpose_columns(document)
    names = [key for key, value in document.items() if len(key) > 1 and not isinstance(value, list)]
    names = [name for name in names if name.casefold() != "questions"]  # "questions" may be a dict keyed by id
    if any(match_columns(names, ["question", "answer"]).mapping.values()):
        return [document]  # `document` is a single record
    lists = {key: value for key, value in document.items() if isinstance(value, list) and key not in _NON_ROW_KEYS}
    list_keys = [key for key, items in lists.items() if items and isinstance(items[0], list | dict)]
    list_keys = [key for key in list_keys if not is_conversation(lists[key])]
    row_keys = [key for key in list_keys if any(map(is_known_column, _list_keys(document[key][0])))] or list_keys
    if len(row_keys) > 1:
        raise UserError(f"The document has several lists of rows: {quote_list(row_keys)}. Keep one, or merge them.")
    if row_keys:
        header = [document["columns"]] if isinstance(document.get("columns"), list) else []
        rows: list[Any] = document[row_keys[0]]
        if isinstance(rows[0], list):
            return header + rows
        shared_fields = match_columns(list(document), ["context", "category", "system"]).mapping
        _inherit_fields({key: document[key] for key, field in shared_fields.items() if field}, rows)
        return rows
    if values and all(isinstance(value, Record) for value in values):
        if len(values) == 1 and not has_question_and_answer(list(values[0])):
            return _extract_items(values[0])
        if duplicate_key := getattr(document, "duplicate_key", None):
            raise UserError(f"Duplicate id {quote_text(duplicate_key)}. Use a unique id for each question.")
        for key, value in document.items():
            value.setdefault("id", key)
        return values
    return [document]


def _list_keys(item: Any) -> list[str]:
    return list(item) if isinstance(item, dict) else []


def _transpose_columns(document: dict[str, Any]) -> list[Any]:
    """Convert a `document` with one list or object per column, as pandas and Hugging Face write it, to rows."""
    if all(isinstance(column, dict) for column in document.values()):
        labels = dict.fromkeys(label for column in document.values() for label in column)
        limits.CELLS.check_value(len(labels) * len(document))
        return [{name: column.get(label) for name, column in document.items()} for label in labels]
    if not all(isinstance(column, list) for column in document.values()):
        return [document]
    if any("role" in _list_keys(item) for column in document.values() for item in column[:1]):
        return [document]
    if len(set(map(len, document.values()))) > 1:
        raise UserError(f"The lists {quote_list(list(document))} differ in length. Use one item per question.")
    return [dict(zip(document, values, strict=True)) for values in zip(*document.values(), strict=True)]


def _flatten_groups(items: list[Any]) -> Iterator[Any]:
    """Unnest groups such as SQuAD's paragraphs, so that each question is a row with its group's fields."""
    for item in items:
        if not isinstance(item, dict) or "question" in item:
            yield item
        elif children := _zip_parallel_lists(item):
            yield from children
        elif (key := _find_question_list(item)) is None:
            yield item
        else:
            _inherit_fields(item, item[key])
            yield from _flatten_groups(item[key])


def _zip_parallel_lists(record: dict[str, Any]) -> list[Any]:
    """Split a `record` with parallel lists of questions, answers and optionally choices, as in RACE, into records."""
    questions, answers = record.get("questions"), record.get("answers")
    if not (isinstance(questions, list) and isinstance(answers, list) and len(questions) == len(answers)):
        return []
    lists = {key: record[key] for key in ("questions", "answers", "options", "choices") if key in record}
    if not all(isinstance(value, list) and len(value) == len(questions) for value in lists.values()):
        return []
    children = [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
    _inherit_fields(record, children)
    return children


def _find_question_list(record: dict[str, Any]) -> str | None:
    """Find the key of a list of questions, or of further groups, in a record that is not itself a question."""
    for key, value in record.items():
        if isinstance(value, list) and key not in _NON_ROW_KEYS:
            first_item = value[0] if value else None
            if (key == "qas" and not value) or (isinstance(first_item, dict) and _contains_question(first_item)):
                return None if _is_question_record(tuple(record)) else key
    return None


def _contains_question(record: dict[str, Any]) -> bool:
    return "question" in record or _is_question_record(tuple(record)) or bool(_find_question_list(record))


@lru_cache(maxsize=256)
def _is_question_record(keys: tuple[str, ...]) -> bool:
    return has_question_and_answer(keys)


def _inherit_fields(parent: dict[str, Any], children: list[Any]) -> None:
    """Copy the fields of `parent`, except its id, to `children`."""
    id_keys = match_columns(list(parent), ["id"]).mapping
    fields = {key: value for key, value in parent.items() if id_keys[key] != "id" and value is not children}
    limits.CELLS.check_value(len(fields) * len(children))
    for child in children:
        if isinstance(child, dict):
            child.update({key: value for key, value in fields.items() if key not in child})


def _add_rows(items: list[Any], table: Table) -> None:
    lines = [getattr(item, "line", 0) for item in items]
    has_lines = 0 not in lines and len(set(lines)) == len(lines)
    table.unit = "line" if has_lines else "item"
    for number, item in zip(lines, items, strict=True) if has_lines else enumerate(items, 1):
        try:
            table.add_row(Row(number, _build_cells(item)))
        except RowError as error:
            table.reject_row(Row(number, {}), str(error))


def _build_cells(item: Any) -> dict[str, Any]:
    if not isinstance(item, dict):
        raise RowError("the item is not an object. Use an object with a question and an answer.")
    if key := getattr(item, "duplicate_key", None):
        raise RowError(f"duplicate key {quote_text(key)}. Remove one, or start a new record before the second.")
    if isinstance(item.get("vars"), dict) and "question" not in item:
        item = promptfoo.build_cells(item)
    if isinstance(item.get("metadata"), dict):
        metadata_cells = {f"metadata.{key}": value for key, value in item["metadata"].items()}
        return {key: value for key, value in item.items() if key != "metadata"} | metadata_cells
    return item  # type: ignore[no-any-return]


def _is_unanswerable(cells: dict[str, Any]) -> bool:
    answers = cells.get("answers")
    return cells.get("is_impossible") in (True, "true") or (isinstance(answers, dict) and answers.get("text") == [])


def _add_unanswerable_option(table: Table) -> None:
    """Append the "unanswerable" instruction (SQuAD 2.0) to every question, so that it does not leak the answer."""
    row_count = sum(_is_unanswerable(row.cells) for row in table.rows)
    if not row_count or (row_count == len(table.rows) and "is_impossible" not in table.rows[0].cells):
        return  # the dataset split omits all answers, so its questions are not unanswerable
    for _, cells, _ in table.rows:
        if isinstance(question := cells.get("question"), str) and question.strip():
            expected, instruction = _UNANSWERABLE[detect_language(question)]
            cells["question"] = f"{question.strip()}\n{instruction}"
            if _is_unanswerable(cells):
                cells["answers"] = [expected]
    table.notes.append(
        f"{row_count:,} question(s) have no answer in their passage, so every question offers that reply."
    )
