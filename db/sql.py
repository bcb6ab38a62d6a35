"""Native DuckDB statements in a session's transaction, and their typed results."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import duckdb
import pyarrow as pa
from sqlmodel import Session, SQLModel

if TYPE_CHECKING:
    import pandas as pd

Record = dict[str, Any]  # maps column name to value for one row
Columns = Mapping[str, Sequence[object]]

pa.set_memory_pool(pa.system_memory_pool())  # Arrow's default allocator retains tens of megabytes


class Result:
    """The rows of a query, which remain readable after its session has closed."""

    def __init__(self, cursor: duckdb.DuckDBPyConnection) -> None:
        self._table = cursor.to_arrow_table()

    def to_rows[T: NamedTuple](self, row_type: type[T]) -> list[T]:
        """Return a `row_type` for each row, matching its fields to the columns by name."""
        columns = (self._table[name].to_pylist() for name in row_type._fields)
        return list(map(row_type._make, zip(*columns, strict=True)))

    def to_records(self) -> list[Record]:
        return cast(list[Record], self._table.to_pylist())

    def to_list[T](self, value_type: type[T]) -> list[T]:
        """Return the only column."""
        (column,) = self._table.columns
        return cast(list[T], column.to_pylist())

    def to_value[T](self, value_type: type[T]) -> T:
        """Return the only column of the only row."""
        (value,) = self.to_list(value_type)
        return value

    def to_dict[K, V](self, key_type: type[K], value_type: type[V]) -> dict[K, V]:
        """Map the first of two columns to the second."""
        keys, values = self._table.to_pydict().values()
        return dict(zip(keys, values, strict=True))

    def to_frame(self) -> pd.DataFrame:
        """Return a frame in which nullable integers are floats with NaN, and strings are categoricals."""
        return cast("pd.DataFrame", self._table.to_pandas(strings_to_categorical=True, use_threads=False))


def _get_connection(session: Session) -> duckdb.DuckDBPyConnection:
    return cast(duckdb.DuckDBPyConnection, session.connection().connection.driver_connection)


def execute_sql(session: Session, query: str, **parameters: object) -> duckdb.DuckDBPyConnection:
    """Execute DuckDB SQL with $named `parameters` in the session's transaction."""
    return _get_connection(session).execute(query, parameters)


def fetch_result(session: Session, query: str, **parameters: object) -> Result:
    return Result(execute_sql(session, query, **parameters))


@contextmanager
def register_incoming(session: Session, columns: Columns) -> Iterator[None]:
    """Register `columns` as the table `incoming`: about 100 times faster than inserting rows through the ORM.

    It is a stream and can be read once. An Arrow table would make DuckDB load 12 MB of dataset libraries.
    """
    connection = _get_connection(session)
    connection.register("incoming", pa.table(dict(columns)).__arrow_c_stream__())
    yield
    connection.unregister("incoming")


def insert_columns(session: Session, table: type[SQLModel], columns: Columns, **constants: object) -> None:
    """Insert `columns`, with `constants` in every row. Existing primary keys are skipped, so a retry is idempotent."""
    if row_count := len(next(iter(columns.values()), ())):
        with register_incoming(
            session, {**columns, **{name: [value] * row_count for name, value in constants.items()}}
        ):
            execute_sql(session, f"INSERT OR IGNORE INTO {table.__tablename__} BY NAME FROM incoming")


def copy_database(session: Session, alias: str) -> None:
    """Copy every table into the empty attached database `alias`."""
    name = fetch_result(session, "SELECT current_database()").to_value(str)
    execute_sql(session, f'COPY FROM DATABASE "{name}" TO {alias}')


def get_next_id(session: Session, table: type[SQLModel]) -> int:
    return fetch_result(session, f"SELECT coalesce(max(id), 0) + 1 FROM {table.__tablename__}").to_value(int)
