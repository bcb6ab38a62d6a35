"""Field paths, such as `question.stem` or `messages[-1]`, which address a value inside a column."""

import re
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import Any

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.table import Table
from thinkworth.runner.importing.values import is_blank, parse_structure

_STEP_PATTERN = re.compile(r"\.([^.\[\]]+)|\[(-?\d{1,9})\]|\[(-?\d{1,9})?:(-?\d{1,9})?\]")
_MAX_LISTED_DEPTH = 3
_MAX_LISTED_PATHS = 200

type Step = str | int | slice


def add_path_column(table: Table, path: str) -> bool:
    """Make `path` a column of `table`. Return False, and change nothing, if no row has a value at `path`."""
    if path in table.columns:
        return True
    if (parsed_path := _parse_path(path, table.columns)) is None:
        return False
    column, steps = parsed_path
    values = [reduce(_resolve_step, steps, parse_structure(cell)) for cell in table.iter_cells(column)]
    if all(value is None for value in values):
        return False
    limits.COLUMNS.check_value(len(table.columns) + 1)
    for row, value in zip(table.rows, values, strict=True):
        row.cells[path] = value
    table.columns.append(path)
    return True


def is_subpath(path: str, column: str) -> bool:
    """Return whether `path` is `column` or addresses a value inside it."""
    return path == column or path.startswith((f"{column}.", f"{column}["))


def sample_values(table: Table, column: str) -> list[Any]:
    """Return the non-blank values of `column` in the sampled rows."""
    return [value for row in table.sample_rows() if not is_blank(value := row.cells.get(column))]


def list_paths(table: Table) -> list[str]:
    """List the field paths inside the columns of `table`, as options for the column mapping."""
    paths = (
        path
        for column in table.columns
        for value in sample_values(table, column)[:3]
        for path, _ in walk_value(parse_structure(value), column)
    )
    unique_paths = dict.fromkeys(islice(paths, 10 * _MAX_LISTED_PATHS))
    return [path for path in unique_paths if path not in table.columns and path.isprintable()][:_MAX_LISTED_PATHS]


def walk_value(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each path below `path` with its value. A list of objects is represented by its first item."""
    if isinstance(value, list) and value:
        value = value[0]
    if isinstance(value, dict) and depth < _MAX_LISTED_DEPTH:
        for key, child in value.items():
            if _STEP_PATTERN.fullmatch(f".{key}"):
                yield f"{path}.{key}", child
                yield from walk_value(child, f"{path}.{key}", depth + 1)


def _parse_path(path: str, columns: Sequence[str]) -> tuple[str, list[Step]] | None:
    """Split `path` into a column, whose own name may contain dots, and the steps below it."""
    column = max((column for column in columns if is_subpath(path, column)), key=len, default=None)
    if column is None:
        return None
    steps: list[Step] = []
    offset = len(column)
    while match := _STEP_PATTERN.match(path, offset):
        key, index, start, stop = match.groups()
        steps.append(key or (int(index) if index else slice(start and int(start), stop and int(stop))))
        offset = match.end()
    return (column, steps) if offset == len(path) else None


def _resolve_step(value: Any, step: Step) -> Any:
    """Apply `step` to `value`. A key applied to a list is applied to each item."""
    if isinstance(value, dict):
        return value.get(step) if isinstance(step, str) else None
    if not isinstance(value, list):
        return None
    if isinstance(step, str):
        values = [_resolve_step(item, step) for item in value]
        return values if any(item is not None for item in values) else None
    return value[step] if isinstance(step, slice) or -len(value) <= step < len(value) else None
