"""The worksheet model and XML streaming, shared by the workbook readers."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, XMLPullParser
from zipfile import BadZipFile, ZipFile

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.layouts.grid import GridRow
from thinkworth.runner.importing.values import InvalidCell

_CHUNK_BYTES = 1 << 14
_MAX_BUFFERED_TAGS = 1_000_000  # bounds the parser's memory for one XML element


class Sheet(NamedTuple):
    name: str
    is_visible: bool
    rows: list[GridRow]  # non-empty rows, padded to equal width
    hidden_numbers: Collection[int]  # one-based numbers of filtered or manually hidden rows


class Merge(NamedTuple):
    """A vertical merge, with zero-based indexes. A horizontal merge has its text in the first column only."""

    top: int
    bottom: int
    column: int


def build_sheet(
    name: str, is_visible: bool, rows: dict[int, list[str]], merges: list[Merge], hidden_indexes: list[int]
) -> Sheet:
    """Pad `rows` to equal width, and copy each merged cell's text to the rows that it spans."""
    rows = {index: values for index, values in rows.items() if any(values)}
    column_count, max_row_index = max(map(len, rows.values()), default=0), max(rows, default=0)
    limits.CELLS.check_value(column_count * len(rows))
    for values in rows.values():
        values += [""] * (column_count - len(values))
    merged_count = 0
    for top_index, bottom_index, column_index in merges:
        if top_index in rows and column_index < column_count:
            merged_rows = range(top_index + 1, min(bottom_index, max_row_index) + 1)
            merged_count += len(merged_rows)
            limits.CELLS.check_value(merged_count)
            for index in filter(rows.__contains__, merged_rows):
                rows[index][column_index] = rows[top_index][column_index]
    grid_rows = [GridRow(index + 1, values) for index, values in sorted(rows.items())]
    return Sheet(name, is_visible, grid_rows, {index + 1 for index in hidden_indexes})


def iter_elements(archive: ZipFile, part: str, *names: str) -> Iterator[Element]:
    """Stream the elements of XML `part` with a tag in `names`, in any namespace, clearing each after use."""
    parser: Any = XMLPullParser()
    suffixes = tuple(f"}}{name}" for name in names)
    tag_count = element_count = 0
    with archive.open(part) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            tag_count += chunk.count(b"<")
            if tag_count > _MAX_BUFFERED_TAGS or b"<!ENTITY" in chunk:
                raise BadZipFile(f"{part} declares an entity or has too many tags in one element")
            parser.feed(chunk)
            for _, element in parser.read_events():
                if element.tag.endswith(suffixes):
                    tag_count, element_count = 0, element_count + 1
                    limits.CELLS.check_value(element_count)
                    yield element
                    element.clear()
    parser.close()


def make_error_cell(error_text: str) -> InvalidCell:
    return InvalidCell(f"contains the error {error_text}. Correct the formula, or enter the value as text.")
