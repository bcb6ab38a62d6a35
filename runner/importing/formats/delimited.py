"""Read delimited text: CSV, TSV, Markdown tables and "Q: … A: …" lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice, takewhile

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.column_names import is_known_column, match_columns, normalize_name
from thinkworth.runner.importing.export import is_export_header, unescape_formula
from thinkworth.runner.importing.layouts.grid import MAX_HEADER_ROWS, GridRow, count_nonblank, read_grid, score_header
from thinkworth.runner.importing.table import Row, Table

_SEPARATORS = "\t;|,，"  # ordered by rarity in prose; the first separator wins a tie
_SAMPLE_CHARS = 200_000
_LINE_PATTERN = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_SEPARATOR_LINE_PATTERN = re.compile(r'"?sep=([^\r\n"])"?[,;\t]*(?:\r\n?|\n)', re.IGNORECASE)
_MARKDOWN_RULE_PATTERN = re.compile(r"^ *+\|? *+:?-++:? *+(?:\| *+:?-++:? *+)+\|? *+\r?$", re.MULTILINE)
_LABEL_PATTERN = re.compile(r"(\w[\w ]{0,24})[:：]")
_PHRASE = re.compile(r"\w\w \w|[?？]|[\u4e00-\u9fff]{4}")
_RULE_PATTERN = re.compile(r"[-=_*]{3,}")

csv.field_size_limit(limits.MAX_FILE_BYTES)


def read_delimited_text(text: str) -> Table:
    table = Table()
    if declaration := _SEPARATOR_LINE_PATTERN.match(text):
        text, separator = text[declaration.end() :], declaration[1]
    else:
        separator = max(_SEPARATORS, key=lambda separator: _score_separator(text[:_SAMPLE_CHARS], separator))
    limits.CELLS.check_value(text.count(separator))
    if separator == "|" and _MARKDOWN_RULE_PATTERN.search(text, 0, 2000):
        return read_grid(_iter_markdown_rows(text), table)
    read_grid(_iter_csv_rows(text, separator, table), table)
    if is_export_header(table.columns):  # only Thinkworth's exports escape formulas with an apostrophe
        for row in table.rows:
            row.cells.update({column: unescape_formula(cell) for column, cell in row.cells.items()})
    return table


def _iter_lines(text: str) -> Iterator[str]:
    return (match[0] for match in _LINE_PATTERN.finditer(text))


def _score_separator(sample: str, separator: str) -> tuple[int, float]:
    """Score `separator` on `sample`: first by the best header score, then by the number of rows of equal width."""
    reader = csv.reader(_iter_lines(sample), delimiter=separator, skipinitialspace=True)
    rows = list(islice(filter(count_nonblank, reader), MAX_HEADER_ROWS))
    length_counts = Counter(len(row) for row in rows if len(row) > 1)
    if not length_counts:
        return 0, 0
    # Tabs are rare in prose, so weight them to outscore commas despite a few malformed rows.
    consistency = max(length_counts.values()) * (1.9 if separator == "\t" else 1)
    return max(map(score_header, rows)), consistency


def _iter_csv_rows(text: str, separator: str, table: Table) -> Iterator[GridRow]:
    record_lines: list[str] = []  # physical lines of the current CSV record
    column_count = 0  # cell count of the last single-line row
    # A delimiter comma is followed neither by a space (prose) nor by three digits (thousands separator).
    delimiter_pattern = re.compile(r"(?<!\d),(?! )|,(?! |\d{3}\b)" if separator == "," else re.escape(separator))

    def track_lines() -> Iterator[str]:
        for line in _iter_lines(text):
            record_lines.append(line)
            yield line

    reader = csv.reader(track_lines(), delimiter=separator, skipinitialspace=True, strict=True)
    for row_number in range(1, limits.CELLS.maximum):
        start_line = reader.line_num + 1
        record_lines.clear()
        try:
            values = next(reader)
        except StopIteration:
            return
        except csv.Error:
            last_line = record_lines[-1]
            if separator == "\t" and reader.line_num == start_line and last_line.count('"') % 2 == 0:
                # Most programs write TSV without quoting, so a cell may start with a literal quote.
                yield GridRow(row_number, last_line.rstrip("\r\n").split("\t"), start_line)
            else:
                cause = 'a double quote is unclosed, or text follows it. Escape a quote in a quoted cell as "".'
                table.reject_row(Row(row_number, {}, start_line), cause)
            continue
        if len(record_lines) == 1:
            column_count = len(values) if len(values) > 1 else column_count
        elif _are_separate_rows(record_lines, delimiter_pattern, column_count or len(values)):
            cause = (
                f"a double quote joins lines {start_line} to {reader.line_num}, which appear to be separate rows. "
                'Escape a quote in a quoted cell as "". If they are one row, save the file as a workbook or JSON.'
            )
            table.reject_row(Row(row_number, {}, start_line), cause)
            continue
        yield GridRow(row_number, values, start_line)
    raise limits.ROWS.build_error()


def _are_separate_rows(lines: list[str], delimiter_pattern: re.Pattern[str], column_count: int) -> bool:
    """Return whether each of `lines` has `column_count` cells if quotes are ignored."""
    rows = [delimiter_pattern.split(line.strip("\r\n")) for line in lines if line.strip()]
    if column_count < 2 or any(len(cells) != column_count for cells in rows):
        return False
    is_fully_quoted = lines[0].startswith('"') and lines[-1].rstrip().endswith('"') and "".join(lines).count('"') > 2
    return not is_fully_quoted and all(count_nonblank(row) > 1 and any(map(_PHRASE.search, row)) for row in rows)


def _iter_markdown_rows(text: str) -> Iterator[GridRow]:
    for row_number, line in enumerate(_iter_lines(text), 1):
        if not _MARKDOWN_RULE_PATTERN.match(line):
            cells = re.split(r"(?<!\\)\|", line.strip().removeprefix("|").removesuffix("|"))
            yield GridRow(row_number, [cell.strip().replace("\\|", "|") for cell in cells])


def detect_labels(text: str) -> set[str]:
    """Return the normalized labels if `text` consists of "Q: …" and "A: …" lines, else an empty set."""
    line_labels = [_parse_label(line) for line in text[:_SAMPLE_CHARS].splitlines() if line.strip()]
    # If "Answer:" is present, "A:" is not a label and remains in the question as its first choice.
    fields = match_columns(sorted({normalize_name(label) for label in line_labels if label})).mapping
    labels = {label for label, field in fields.items() if field and field != "choices"}
    starts_with_label = bool(line_labels) and normalize_name(line_labels[0] or "") in labels
    return labels if starts_with_label and {"question", "answer"} <= set(fields.values()) else set()


def _parse_label(line: str) -> str | None:
    match = _LABEL_PATTERN.match(line)
    return match[1].strip() if match and is_known_column(match[1]) else None


def read_labelled_text(text: str, labels: set[str]) -> Table:
    """Read `text` in which a label starts a cell that extends to the next label. A repeated label starts a row."""
    table = Table(unit="line")
    fields = match_columns(sorted(labels)).mapping
    column_by_name: dict[str, str] = {}
    blocks: list[tuple[int, dict[str, list[str]]]] = []
    cell: list[str] = []
    field = None
    for row_number, line in enumerate(_iter_lines(text), 1):
        limits.CELLS.check_value(row_number)
        label = _parse_label(line)
        if not (label and normalize_name(label) in labels):
            # Any label ends an answer, so that "Explanation: …" is excluded from it.
            match = _LABEL_PATTERN.match(line) if field == "answer" and not line[0].isdigit() else None
            label = match[1].strip() if match else None
        if label:
            column = column_by_name.setdefault(normalize_name(label), label)
            field = fields.get(normalize_name(label), "answer")
            if not blocks or column in blocks[-1][1] or column == next(iter(column_by_name.values())):
                blocks.append((row_number, {}))
                limits.ROWS.check_value(len(blocks))
            cell = blocks[-1][1][column] = [line[len(label) :].lstrip()[1:]]
        elif not _RULE_PATTERN.fullmatch(line.strip()):
            cell.append(line)
    table.columns = list(column_by_name.values())
    # A context or category that precedes the questions is inherited until the next one.
    leading_names = takewhile(lambda name: fields.get(name) != "question", column_by_name)
    default_cells = {column_by_name[name]: "" for name in leading_names if fields.get(name) in ("context", "category")}
    for row_number, block in blocks:
        cells = default_cells | {name: "".join(lines) for name, lines in block.items()}
        default_cells = {name: cells[name] for name in default_cells}
        table.rows.append(Row(row_number, cells))
    return table
