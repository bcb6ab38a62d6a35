"""Convert Python values to the files and options that the command line reads, so that both have one parser."""

import json
import os
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.verdict.inputs import Criteria

type StrPath = str | os.PathLike[str]
type Rows = pd.DataFrame | Iterable[Mapping[str, Any]]
type ColumnMapping = Mapping[str, str | None]


def to_options(settings: Mapping[str, object]) -> dict[str, Any]:
    """Return `settings` with the structure of a TOML file. A criterion may be at the top level, like its option."""
    options: dict[str, Any] = {name: _to_setting(value) for name, value in settings.items() if value is not None}
    if not isinstance(criteria := options.pop("criteria", {}), dict):
        raise UserError(f"criteria must be a dict (got {type(criteria).__name__}). Or pass each as a keyword.")
    options["criteria"] = criteria | {name: options.pop(name) for name in Criteria.model_fields if name in options}
    return options


def _to_setting(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {name: _to_setting(element) for name, element in value.items()}
    return list(map(_to_setting, value)) if isinstance(value, list | tuple | range) else value


def serialize_rows(rows: Rows, parameter: str) -> tuple[str, bytes]:
    """Return a name for `rows`, and their JSON Lines. Line N is row N, counted from 1."""
    if isinstance(rows, pd.DataFrame):
        name, records = "DataFrame", _list_records(rows, parameter)
    elif isinstance(rows, Iterable) and not isinstance(rows, Mapping | bytes):
        name, records = "Python list", rows
    else:
        raise UserError(f"{parameter} must be a path, a DataFrame or a list of dicts (got {type(rows).__name__}).")
    lines = []
    for row_number, record in enumerate(records, 1):
        limits.ROWS.check_value(row_number)
        if not isinstance(record, Mapping):
            raise UserError(f"Row {row_number} of {parameter} must be a dict (got {type(record).__name__}).")
        try:
            lines.append(json.dumps(dict(record), default=_to_json_value))
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(f"Row {row_number} of {parameter} is not JSON data: {error}. Correct the row.") from error
    if not lines:
        raise UserError(f"{parameter} has no rows. Add at least one.")
    return name, "\n".join(lines).encode()


def _list_records(frame: pd.DataFrame, parameter: str) -> Iterable[Mapping[str, Any]]:
    limits.ROWS.check_value(len(frame))
    if levels := [name for name in frame.index.names if name is not None and name not in frame.columns]:
        frame = frame.reset_index(levels)
    names = pd.Index(map(str, frame.columns))
    if names.has_duplicates:
        raise UserError(f"{parameter} has two columns named {names[names.duplicated()][0]!r}. Rename or drop one.")
    columns = [_list_cells(column) for _, column in frame.items()]
    return (dict(zip(names, cells, strict=True)) for cells in zip(*columns, strict=True))


def _list_cells(column: pd.Series[Any]) -> list[Any]:
    if column.dtype.kind != "f":
        return column.tolist()
    # pandas stores integers as floats beside a missing value or a fraction. `str` gives a float32's shortest digits.
    numbers = (float(str(number)) for number in column.to_numpy(na_value=np.nan))
    return [int(number) if number.is_integer() else number for number in numbers]


def _to_json_value(value: object) -> object:
    if value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value)
    if isinstance(value, np.floating):
        return float(str(value))
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return list(value)
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, date | time | Decimal | UUID | os.PathLike):
        return str(value)
    raise TypeError(f"it has a value of type {type(value).__name__}")
