import duckdb
import pytest

from thinkworth.db.sql import Result
from thinkworth.db.tables import PlanEntry


def fetch_result(query):
    with duckdb.connect() as connection:
        return Result(connection.execute(query))


def test_rows_are_matched_to_fields_by_column_name():
    result = fetch_result("SELECT 3 AS block, 9 AS unused, 1 AS question, 2 AS passage")
    assert result.to_rows(PlanEntry) == [PlanEntry(question=1, passage=2, block=3)]


def test_missing_column_raises_even_without_rows():
    with pytest.raises(KeyError, match="block"):
        fetch_result("SELECT 1 AS question, 2 AS passage WHERE false").to_rows(PlanEntry)


@pytest.mark.parametrize("query", ["FROM range(0)", "FROM range(2)", "SELECT 1, 2"])
def test_to_value_requires_exactly_one_cell(query):
    with pytest.raises(ValueError, match="values to unpack"):
        fetch_result(query).to_value(int)
