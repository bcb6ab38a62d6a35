"""Detect the header in rows of cells from a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from string import ascii_uppercase
from typing import NamedTuple

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.column_names import has_question_and_answer, is_known_column, match_columns
from thinkworth.runner.importing.fields import ColumnMapping
from thinkworth.runner.importing.table import Row, Table, quote_text

MAX_HEADER_ROWS = 30  # number of non-blank rows to search for the header
_SENTENCE_PATTERN = re.compile(r"\S\s+\S+\s+\S|[\u4e00-\u9fff]{6}")
_HEADER_WORD_PATTERN = re.compile(r"question|answer|expected|问题|答案|câu hỏi|đáp án", re.IGNORECASE)
_QUESTION_MARKS = ("?", "？")
_RULE_PATTERN = re.compile(r"[\s:]*[-=_]{3,}[\s:]*")


class GridRow(NamedTuple):
    number: int
    values: list[str]
    line: int = 0


def count_nonblank(values: Sequence[str]) -> int:
    return sum(1 for value in values if value.strip())


def score_header(values: Sequence[str]) -> int:
    """Return 2 if `values` names a question and an answer column, 1 if it has two other known names, else 0."""
    names = [value.strip() for value in values[: limits.COLUMNS.maximum] if value.strip()]
    if any(name.endswith(_QUESTION_MARKS) and not is_known_column(name) for name in names[:2]):
        return 0
    if has_question_and_answer(names):
        return 2
    return int(sum(is_known_column(name) and len(name) > 1 and name.casefold() != "no" for name in names) > 1)


def read_grid(grid: Iterable[GridRow], table: Table) -> Table:
    rows = (row for row in grid if "".join(row.values).strip())
    top_rows = list(islice(rows, MAX_HEADER_ROWS))
    if not top_rows:
        return table
    limits.COLUMNS.check_value(max(len(row.values) for row in top_rows))
    start_index, has_header = _find_table_start(top_rows)
    for row in top_rows[:start_index]:
        _skip_title(row, count_nonblank(top_rows[start_index].values), table)
    if has_header:
        table.columns = _build_column_names(top_rows[start_index].values)
        if score_header(top_rows[start_index].values) < 2:
            number, values, line = top_rows[start_index]
            table.guessed_header = Row(number, dict(zip(table.columns, values, strict=True)), line)
    else:
        table.columns = _name_columns_by_position(top_rows[start_index:], table)
    header = top_rows[start_index].values if has_header else None
    _read_body(chain(top_rows[start_index + has_header :], rows), header, table)
    return table


def restore_first_row(table: Table) -> None:
    """Read the guessed header as a row of data, and name the columns by position."""
    if (header := table.guessed_header) is not None:
        names = dict(zip(header.cells, _build_column_names([""] * len(header.cells)), strict=True))
        rows = [header, *table.rows]
        table.rows = [row._replace(cells={names[column]: cell for column, cell in row.cells.items()}) for row in rows]
        table.columns, table.guessed_header = [names[column] for column in table.columns], None


def suggest_headerless_mapping(table: Table) -> ColumnMapping:
    """Map the first column to the question and the last to the answer. Field paths are not columns of the file."""
    names = table.guessed_header.cells if table.guessed_header else {}
    numbers = [number for number, name in enumerate(names, 1) if name in table.columns]
    return {f"Column {numbers[0]}": "question", f"Column {numbers[-1]}": "answer" if numbers[1:] else "question"}


def _count_headerless_choices(rows: list[GridRow]) -> int:
    """Count the choices if every row is a question, its choices and a letter, as in MMLU. Otherwise return 0."""
    row_lengths = {max(index for index, value in enumerate(row.values, 1) if value.strip()) for row in rows}
    choice_count = max(row_lengths) - 2
    if len(row_lengths) > 1 or not 2 <= choice_count <= 10:
        return 0
    answers = {row.values[choice_count + 1].strip().upper() for row in rows}
    if answers - set(ascii_uppercase[:choice_count]) or has_question_and_answer(rows[0].values[: choice_count + 1]):
        return 0
    # An extra leading column (id, passage or subject) would shift every choice letter.
    mark_counts = [sum(row.values[index].strip().endswith(_QUESTION_MARKS) for row in rows) for index in (0, 1)]
    starts_with_question = 2 * sum(bool(_SENTENCE_PATTERN.search(row.values[0][:500])) for row in rows) >= len(rows)
    is_last_choice_used = choice_count == 4 or ascii_uppercase[choice_count - 1] in answers
    return choice_count if starts_with_question and is_last_choice_used and mark_counts[1] <= mark_counts[0] else 0


def _find_table_start(top_rows: list[GridRow]) -> tuple[int, bool]:
    """Return the index of the table's first row in `top_rows`, and whether that row is a header."""
    start_index = next((index for index, row in enumerate(top_rows) if count_nonblank(row.values) > 1), 0)
    if _count_headerless_choices(top_rows[start_index:]):
        return start_index, False
    scores = [score_header(row.values) for row in top_rows]
    if max(scores) == 1 and any(count_nonblank(row.values) > 1 for row in top_rows[: scores.index(1)]):
        scores = [0]  # the match is a data row with known names, such as "topic" and "subject"
    if max(scores):
        return scores.index(max(scores)), True
    if _is_data_row([value[:500].strip() for value in top_rows[start_index].values], top_rows[start_index + 1 :]):
        return 0, False  # without a header, a title is indistinguishable from a question with no answer
    return start_index, True


def _is_data_row(values: list[str], later_rows: list[GridRow]) -> bool:
    """Return whether `values` is a data row. Default to False, because only a misdetected header raises an error."""
    text = " ".join(values)
    if re.search(r"[?？=]|(?<![^\W\d])(?<![Cc]olumn )\d", text):  # "col1" and "Column 1" count as column names
        return True
    question_count = sum(any("?" in value or "？" in value for value in row.values) for row in later_rows)
    is_sentence = bool(_SENTENCE_PATTERN.search(values[0] or text)) and not _HEADER_WORD_PATTERN.search(text)
    return is_sentence and question_count < max(len(later_rows), 2)


def _skip_title(row: GridRow, header_width: int, table: Table) -> None:
    texts = [value.strip() for value in row.values if value.strip()]
    is_full_row = len(texts) >= header_width and _SENTENCE_PATTERN.search(texts[0][:500]) and ":" not in texts[0]
    if texts[1:] and (is_full_row or any(text.endswith(_QUESTION_MARKS) for text in texts)):
        table.reject_row(Row(row.number, {}, row.line), "this question is above the header. Move the header up.")
    else:
        title = " ".join(value for value in row.values if value.strip())
        table.notes.append(f"Skipped row {row.number}, above the header: {quote_text(title)}.")


def _build_column_names(header: list[str]) -> list[str]:
    name_counts: Counter[str] = Counter()
    names = []
    for number, cell in enumerate(header, 1):
        name = " ".join(cell.split()) or f"Column {number}"
        name_counts[name] += 1
        names.append(name if name_counts[name] == 1 else f"{name} (column {number})")
    return names


def _name_columns_by_position(rows: list[GridRow], table: Table) -> list[str]:
    """Name the columns of a question-answer or MMLU layout. In any other layout the user must map them."""
    if choice_count := _count_headerless_choices(rows):
        table.notes.append(f"There is no header, so rows were read as a question, {choice_count} choices and a letter.")
        return ["question", *ascii_uppercase[:choice_count], "answer"]
    modes = Counter(len(row.values) for row in rows if count_nonblank(row.values) > 1 or len(rows) == 1).most_common(1)
    names = _build_column_names([""] * (modes[0][0] if modes else 1))
    used_indexes = {index for row in rows for index, value in enumerate(row.values[: len(names)]) if value.strip()}
    if len(used_indexes) == 2:
        names[min(used_indexes)], names[max(used_indexes)] = "question", "answer"
        table.notes.append("There is no header, so the first column was read as questions and the second as answers.")
    return names


def _read_body(rows: Iterable[GridRow], header: list[str] | None, table: Table) -> None:
    columns, column_count = table.columns, len(table.columns)
    # An unquoted separator shifts cells right. If the last column is optional, the only sign is an empty extra cell.
    last_may_be_empty = match_columns(columns).mapping[columns[-1]] not in ("question", "answer")
    cause = f"the row has more cells than the table's {column_count} columns. Quote any text that has the separator."
    padded_rows: list[Row] = []
    skipped_rows = []
    for number, values, line in rows:
        row = Row(number, dict(zip(columns, values, strict=False)), line)
        is_rule = _RULE_PATTERN.match(values[0]) and all(map(_RULE_PATTERN.fullmatch, filter(None, values)))
        if is_rule or values == header:
            skipped_rows.append(number)
        elif len(values) > column_count and count_nonblank(values[column_count:]):
            table.reject_row(row, cause)
        else:
            table.add_row(row)
            if len(values) > column_count and last_may_be_empty:
                padded_rows.append(row)
    if len(padded_rows) < len(table.rows):
        numbers = {row.number for row in padded_rows}
        table.rows = [row for row in table.rows if row.number not in numbers]
        for row in padded_rows:
            table.reject_row(row, cause)
    if skipped_rows:
        row_count, row_number = len(skipped_rows), skipped_rows[0]
        table.notes.append(f"Skipped {row_count:,} ruled or repeated header row(s), the first at row {row_number}.")
    if unnamed_columns := {name for number, name in enumerate(table.columns, 1) if name == f"Column {number}"}:
        empty_columns = unnamed_columns - {name for row in table.rows for name, value in row.cells.items() if value}
        table.columns = [name for name in table.columns if name not in empty_columns]
