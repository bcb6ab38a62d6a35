"""Read Parquet, converting numbers to text and sharing dictionary-encoded strings."""

from datetime import datetime, time
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.formats.json_reader import parse_json_values
from thinkworth.runner.importing.layouts.documents import read_document
from thinkworth.runner.importing.table import Table
from thinkworth.runner.importing.values import InvalidCell, PlainScalar

_BINARY_CELL = InvalidCell("contains binary data, such as an image. Only text is supported.")


def read_parquet(data: bytes) -> Table:
    try:
        records = _read_records(data)
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UserError("The Parquet data is corrupt or truncated. Download it again.") from error
    return read_document(records, Table(is_flat=False))


def _read_records(data: bytes) -> list[dict[str, Any]]:
    metadata = pq.read_metadata(pa.BufferReader(data))
    limits.ROWS.check_value(metadata.num_rows)
    limits.COLUMNS.check_value(metadata.num_columns)
    row_groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [row_group.column(index) for row_group in row_groups for index in range(row_group.num_columns)]
    limits.UNPACKED_SIZE.check_value(sum(chunk.total_uncompressed_size for chunk in chunks))
    limits.CELLS.check_value(sum(chunk.num_values for chunk in chunks))
    # The declared size counts a dictionary's string once, so it must not be copied for each row.
    dictionary_paths = {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page}
    file = pq.ParquetFile(pa.BufferReader(data), metadata=metadata, read_dictionary=list(dictionary_paths))
    records = []
    for index in range(len(row_groups)):
        for batch in file.read_row_group(index, use_threads=False).to_batches():
            records += _convert_array(batch.to_struct_array(), depth=2)
    for column, names in _get_class_names(metadata, file.schema_arrow.names).items():
        for record in records:
            record[column] = names.get(record[column])  # a withheld label is -1
    return records


def _convert_array(array: Any, depth: int) -> list[Any]:
    limits.NESTING.check_value(depth - 1)
    data_type = array.type
    values: list[Any]
    if pa.types.is_dictionary(data_type):
        dictionary = _convert_array(array.dictionary, depth)
        return [None if index is None else dictionary[index] for index in array.indices.to_pylist()]
    if pa.types.is_struct(data_type):
        children = [_convert_array(child, depth + 1) for child in array.flatten()]
        values = [dict(zip(data_type.names, row, strict=True)) for row in zip(*children, strict=True)]
    elif pa.types.is_fixed_size_list(data_type):
        return _convert_array(array.cast(pa.list_(data_type.value_type)), depth)
    elif pa.types.is_nested(data_type):
        items = _convert_array(array.values, depth + 1)
        values = [items[start:stop] for start, stop in pairwise(array.offsets.to_pylist())]
        if pa.types.is_map(data_type):
            values = [{str(key): item for key, item in map(dict.values, entries)} for entries in values]
    elif pa.types.is_integer(data_type) or pa.types.is_floating(data_type) or pa.types.is_decimal(data_type):
        return [None if text in (None, "nan") else PlainScalar(text) for text in array.cast(pa.string()).to_pylist()]
    else:
        return list(map(_convert_scalar, array.to_pylist()))
    return [value if is_valid else None for value, is_valid in zip(values, array.is_valid().to_pylist(), strict=True)]


def _convert_scalar(value: Any) -> Any:
    if value is None or isinstance(value, str | bool):
        return value
    if isinstance(value, bytes):
        return _BINARY_CELL
    return str(value.date() if isinstance(value, datetime) and value.time() == time() else value)


def _get_class_names(metadata: Any, columns: list[str]) -> dict[str, dict[str, str]]:
    """Return the names of Hugging Face's ClassLabel columns by index, where they are answers such as A or True."""
    try:
        (document,) = parse_json_values((metadata.metadata or {})[b"huggingface"].decode())
        features = document["info"]["features"]
        return {
            column: {str(index): name for index, name in enumerate(features[column]["names"])}
            for column in columns
            if isinstance(features.get(column), dict)
            and features[column].get("_type") == "ClassLabel"
            and not any(name.isdecimal() or name in columns for name in features[column]["names"])
        }
    except KeyError, TypeError, ValueError, AttributeError:
        return {}
