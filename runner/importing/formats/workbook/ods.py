"""Read .ods from its XML, which stores each cell's displayed text. Calamine omits that text."""

import re
from collections.abc import Iterator
from datetime import datetime
from decimal import Decimal
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.formats.workbook.number_format import disambiguate_date, is_recurring, round_cell
from thinkworth.runner.importing.formats.workbook.sheet import Merge, Sheet, build_sheet, iter_elements, make_error_cell
from thinkworth.runner.importing.values import PlainScalar

_OFFICE, _STYLE, _TABLE, _TEXT = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}" for name in ("office", "style", "table", "text")
)
_CALC_TYPE = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}value-type"
_BREAKS = {f"{_TEXT}tab": "\t", f"{_TEXT}line-break": "\n"}
_NUMBER_PATTERN = re.compile(r"\d(?:[\d.,'\s]*\d)?")
_MAX_SPACE_COUNT = 1000


def read_ods(archive: ZipFile) -> list[Sheet]:
    sheets: list[Sheet] = []
    hidden_styles = set()
    rows: dict[int, list[str]] = {}
    merges: list[Merge] = []
    hidden_indexes: list[int] = []
    row_index = cell_count = 0
    for element in iter_elements(archive, "content.xml", "table-row", "table", "style"):
        if element.tag == f"{_TABLE}table-row":
            repeat_count = int(element.get(f"{_TABLE}number-rows-repeated", 1))
            if values := _read_row(element, row_index, merges):  # empty rows are repeated to the end of the sheet
                cell_count += len(values) * repeat_count
                limits.CELLS.check_value(cell_count)
                rows.update({row_index + offset: list(values) for offset in range(repeat_count)})
                if element.get(f"{_TABLE}visibility", "visible") != "visible":
                    hidden_indexes += range(row_index, row_index + repeat_count)
            row_index += repeat_count
        elif element.tag == f"{_TABLE}table":
            is_visible = element.get(f"{_TABLE}style-name") not in hidden_styles
            sheets.append(build_sheet(element.get(f"{_TABLE}name", ""), is_visible, rows, merges, hidden_indexes))
            rows, merges, hidden_indexes, row_index = {}, [], [], 0
        elif element.tag == f"{_STYLE}style" and any(part.get(f"{_TABLE}display") == "false" for part in element):
            hidden_styles.add(element.get(f"{_STYLE}name"))
    return sheets


def _read_row(row: Element, row_index: int, merges: list[Merge]) -> list[str]:
    values: list[str] = []
    column_index = 0
    for cell in row:
        repeat_count = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
        if text := _read_cell(cell):
            limits.CELLS.check_value(column_index + repeat_count)
            values += [""] * (column_index - len(values)) + [text] * repeat_count
            if (row_span := int(cell.get(f"{_TABLE}number-rows-spanned", 1))) > 1:
                merges.append(Merge(row_index, row_index + row_span - 1, column_index))
        column_index += repeat_count
    return values


def _read_cell(cell: Element) -> str:
    text = "\n".join("".join(_iter_text(paragraph)) for paragraph in cell if paragraph.tag == f"{_TEXT}p")
    if cell.get(_CALC_TYPE) == "error":
        return make_error_cell(text)
    if iso_date := cell.get(f"{_OFFICE}date-value"):
        return disambiguate_date(text, datetime.fromisoformat(iso_date))
    if (value := cell.get(f"{_OFFICE}value")) and cell.get(f"{_OFFICE}value-type") != "string":
        return PlainScalar(_format_number(round_cell(float(value)), text))
    return text


def _format_number(number: Decimal, text: str) -> str:
    """Return the displayed `text` if it represents `number` exactly, else `number` in plain notation."""
    if "%" in text:
        number *= 100
    digits = _NUMBER_PATTERN.search(text)
    # Accounting formats render a negative sign as parentheses or a colour, and a narrow column renders ###.
    if digits and (number >= 0 or {"-", "−"} & set(text)):
        if text.replace("-", "").isdecimal() and int(text.replace("-", "")) == abs(number):  # 007, or 055-1234
            return text
        if re.fullmatch(r"\d+(?:[.,]\d+)?", digits[0]):
            cell_number = Decimal(point_digits := digits[0].replace(",", "."))
            is_rounded = is_recurring(number) and "." in point_digits and abs(cell_number - abs(number)) < 1
            if is_rounded or cell_number == abs(number):
                return text.replace(digits[0], point_digits, 1)
    return f"{number.normalize():f}" + "%" * ("%" in text)


def _iter_text(element: Element) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag == f"{_TEXT}s":
            yield " " * min(int(child.get(f"{_TEXT}c", 1)), _MAX_SPACE_COUNT)
        elif child.tag in _BREAKS:
            yield _BREAKS[child.tag]
        else:
            yield from _iter_text(child)
        yield child.tail or ""
