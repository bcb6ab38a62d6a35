"""Read .xlsx from its XML: calamine exposes no number formats, and openpyxl streams no merged cells."""

import posixpath
import re
from datetime import datetime
from functools import lru_cache
from xml.etree.ElementTree import Element
from zipfile import ZipFile

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.formats.workbook.number_format import BUILT_IN_FORMATS, format_datetime, format_number
from thinkworth.runner.importing.formats.workbook.sheet import Merge, Sheet, build_sheet, iter_elements, make_error_cell
from thinkworth.runner.importing.values import InvalidCell

_UNCALCULATED = InvalidCell("has a formula that was never calculated. Recalculate the workbook and save it.")
_ESCAPE_PATTERN = re.compile(r"_x(00[0-9A-Fa-f]{2})_")  # OOXML's escape for characters that XML forbids


class XlsxReader:
    def __init__(self, archive: ZipFile) -> None:
        self._archive = archive
        self._cell_count = 0
        links = [dict(link.attrib) for link in iter_elements(archive, "xl/_rels/workbook.xml.rels", "Relationship")]
        self._parts = {link["Id"]: posixpath.normpath(posixpath.join("/xl", link["Target"]))[1:] for link in links}
        part_by_type = {link["Type"].rpartition("/")[2]: self._parts[link["Id"]] for link in links}
        strings, styles = (part_by_type.get(part_type, "") for part_type in ("sharedStrings", "styles"))
        names = archive.namelist()
        self._strings = list(map(_read_string, iter_elements(archive, strings, "si"))) if strings in names else []
        self._formats = _read_cell_formats(archive, styles) if styles in names else {}
        settings = iter_elements(archive, "xl/workbook.xml", "workbookPr")
        self._is_1904_epoch = any(setting.get("date1904") in ("1", "true") for setting in settings)
        # A library that does not evaluate formulas stores 0 for each, and sets fullCalcOnLoad.
        settings = iter_elements(archive, "xl/workbook.xml", "calcPr")
        self._is_uncalculated = any(setting.get("fullCalcOnLoad") in ("1", "true") for setting in settings)

    def read_sheets(self) -> list[Sheet]:
        sheets = []
        for entry in iter_elements(self._archive, "xl/workbook.xml", "sheet"):
            part = self._parts.pop(next(value for name, value in entry.items() if name.endswith("}id")))
            if "chartsheets/" not in part:
                sheets.append(self._read_sheet(entry, part))
        return sheets

    def _read_sheet(self, entry: Element, part: str) -> Sheet:
        rows: dict[int, list[str]] = {}
        merges, hidden_indexes = [], []
        row_index = -1
        for element in iter_elements(self._archive, part, "row", "mergeCell"):
            if cell_range := element.get("ref"):
                start_cell, _, end_cell = cell_range.partition(":")
                top, bottom = (int(re.sub(r"\D", "", address)) - 1 for address in (start_cell, end_cell or start_cell))
                merges.append(Merge(top, bottom, _parse_column_index(start_cell)))
            else:
                row_index = int(element.get("r", row_index + 2)) - 1
                if values := self._read_row(element):
                    rows[row_index] = values
                    if element.get("hidden") in ("1", "true"):
                        hidden_indexes.append(row_index)
        is_visible = entry.get("state", "visible") == "visible"
        return build_sheet(entry.get("name", ""), is_visible, rows, merges, hidden_indexes)

    def _read_row(self, row: Element) -> list[str]:
        namespace = row.tag.removesuffix("row")
        values: list[str] = []
        column_index = -1
        for cell in row:
            column_index = _parse_column_index(reference) if (reference := cell.get("r")) else column_index + 1
            if len(cell) and (text := self._read_cell(cell, namespace)):
                if column_index >= len(values):
                    values += [""] * (column_index + 1 - len(values))
                values[column_index] = text
        self._cell_count += len(values)
        limits.CELLS.check_value(self._cell_count)
        return values

    def _read_cell(self, cell: Element, namespace: str) -> str:
        cell_type, value = cell.get("t", "n"), cell.findtext(f"{namespace}v")
        if cell_type == "inlineStr":
            return "".join(map(_read_string, cell.findall(f"{namespace}is")))
        if not value:
            return _UNCALCULATED if cell_type != "str" and cell.find(f"{namespace}f") is not None else ""
        if value == "0" and self._is_uncalculated and cell.find(f"{namespace}f") is not None:
            return _UNCALCULATED
        if cell_type == "s":
            return self._strings[int(value)]
        format_code = self._formats.get(cell.get("s", "0"), "General")
        match cell_type:
            case "n":
                return format_number(float(value), format_code, self._is_1904_epoch)
            case "d" if "-" in value:
                return format_datetime(datetime.fromisoformat(value), format_code)
            case "b":
                return "TRUE" if value in ("1", "true") else "FALSE"
            case "e":
                return make_error_cell(value)
        return _unescape_text(value)


def _read_string(item: Element) -> str:
    """Return the plain or rich text of `item`, without phonetic annotations."""
    if len(item) == 1 and not len(item[0]):
        return _unescape_text(item[0].text or "")
    return _unescape_text("".join(part.text or "" for part in [*item.findall("{*}t"), *item.findall("{*}r/{*}t")]))


def _unescape_text(text: str) -> str:
    return _ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), text) if "_x00" in text else text


def _parse_column_index(reference: str) -> int:
    return _decode_column_letters(reference.rstrip("0123456789"))


@lru_cache(maxsize=1024)
def _decode_column_letters(letters: str) -> int:
    if not re.fullmatch("[A-Z]{1,3}", letters):
        raise ValueError(f"A column reference must have 1 to 3 letters (got {letters!r}).")
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters))) - 1


def _read_cell_formats(archive: ZipFile, part: str) -> dict[str, str]:
    """Return the number format code of each cell style, by style index."""
    format_codes, format_ids = dict(BUILT_IN_FORMATS), []
    for element in iter_elements(archive, part, "numFmts", "cellXfs"):
        if element.tag.endswith("numFmts"):
            format_codes.update({int(entry.attrib["numFmtId"]): entry.attrib["formatCode"] for entry in element})
        else:
            format_ids = [int(style.get("numFmtId", 0)) for style in element]
    return {str(style): format_codes.get(format_id, "General") for style, format_id in enumerate(format_ids)}
