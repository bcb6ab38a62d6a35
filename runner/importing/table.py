"""The intermediate table that every format is parsed into, and its problem reports."""

import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing import limits

_MAX_FIX_COUNT = 12
SAMPLE_ROW_COUNT = 200


@dataclass(frozen=True, slots=True)
class Fix:
    """Column corrections that would resolve a problem."""

    action: str  # verb phrase that completes "To …", such as "accept any one of them"
    mapping: Mapping[str, str | None]

    def format_options(self) -> str:
        arguments = (_make_printable(f"{column}={field or ''}") for column, field in self.mapping.items())
        return " ".join(f"--column {shlex.quote(argument)}" for argument in arguments)


class RowError(Exception):
    """An invalid row. It is recorded as a problem, and parsing continues."""

    def __init__(self, cause: str, fixes: Sequence[Fix] = ()) -> None:
        super().__init__(cause)
        self.fixes = fixes


class Row(NamedTuple):
    number: int  # one-based row number, as displayed in a spreadsheet or editor
    cells: dict[str, Any]
    line: int = 0  # CSV line number, which exceeds `number` after multi-line cells


@dataclass(frozen=True, slots=True)
class ImportProblem:
    row: int | None  # row number; None for a file-level problem
    where: str  # formatted location, such as "Row 3 (line 5)"; empty for a file-level problem
    cause: str
    fixes: Sequence[Fix] = ()

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}" if self.where else self.cause


@dataclass(slots=True)
class Table:
    unit: Literal["row", "line", "item"] = "row"
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    problems: list[ImportProblem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    sheets: list[str] = field(default_factory=list)
    sheet: str | None = None
    is_flat: bool = True  # True if every cell is a string, so that lists are serialized
    is_log: bool = False  # True if the rows are logged chat requests
    guessed_header: Row | None = None  # the first row, if it was parsed as the header without known column names

    def add_row(self, row: Row) -> None:
        self.rows.append(row)
        limits.ROWS.check_value(len(self.rows))

    def iter_cells(self, column: str) -> Iterator[Any]:
        return (row.cells.get(column) for row in self.rows)

    def sample_rows(self) -> list[Row]:
        return self.rows[:: len(self.rows) // SAMPLE_ROW_COUNT + 1]

    def format_location(self, row: Row) -> str:
        return f"{self.unit} {row.number}" + (f" (line {row.line})" if row.line > row.number else "")

    def reject_row(self, row: Row, cause: str, fixes: Sequence[Fix] = ()) -> None:
        self.problems.append(ImportProblem(row.number, self.format_location(row).capitalize(), cause, fixes))
        limits.ROWS.check_value(len(self.problems))

    def reject_file(self, cause: str, fixes: Sequence[Fix] = ()) -> None:
        self.problems.append(ImportProblem(None, "", cause, fixes))

    def list_problems(self) -> list[ImportProblem]:
        return sorted(self.problems, key=lambda problem: problem.row or 0)


type DocumentReader = Callable[[Any, Table], Table]  # fills a table from a parsed JSON document


def build_import_error(filename: str, problems: Sequence[ImportProblem], max_count: int = 50) -> UserError:
    lines = [f"{filename} has {format_count(len(problems), 'problem')}:"]
    lines += [f"  {problem}" for problem in problems[:max_count]]
    if len(problems) > max_count:
        lines.append(f"  … and {len(problems) - max_count:,} more.")
    lines += [f"To {fix.action}, add {fix.format_options()}" for fix in collect_fixes(problems)]
    return UserError("\n".join(lines))


def collect_fixes(problems: Sequence[ImportProblem]) -> list[Fix]:
    """List the distinct fixes of `problems`, in order."""
    fixes = {tuple(fix.mapping.items()): fix for problem in problems for fix in problem.fixes}
    return list(fixes.values())[:_MAX_FIX_COUNT]


def describe_duplicate_id(question_id: str, first_location: str) -> str:
    return f"duplicate id {quote_text(question_id)}, also in {first_location}. Use a unique id."


def _make_printable(text: str) -> str:
    return "".join(char if char.isprintable() else " " for char in text)


def quote_text(text: str) -> str:
    """Quote `text` for an error message, on one line and truncated to 60 characters."""
    line = _make_printable(text[:60])
    return f'"{line}…"' if len(text) > 60 else f'"{line}"'


def quote_list(names: Sequence[str]) -> str:
    return ", ".join(map(quote_text, names[:20])) + (", …" if len(names) > 20 else "")
