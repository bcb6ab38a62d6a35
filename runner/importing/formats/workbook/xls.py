"""Read legacy .xls with xlrd, which exposes number formats."""

import io
from typing import Any

import xlrd  # type: ignore[import-untyped]

from thinkworth.runner.importing import limits
from thinkworth.runner.importing.formats.workbook.number_format import BUILT_IN_FORMATS, format_number
from thinkworth.runner.importing.formats.workbook.sheet import Merge, Sheet, build_sheet, make_error_cell


def read_xls(data: bytes) -> list[Sheet]:
    workbook = xlrd.open_workbook(
        file_contents=data, formatting_info=True, ragged_rows=True, on_demand=True, logfile=io.StringIO()
    )
    sheets, cell_count = [], 0
    for sheet in workbook:
        cell_count += sum(map(sheet.row_len, range(sheet.nrows)))
        limits.CELLS.check_value(cell_count)
        rows = {index: [_read_cell(cell, workbook) for cell in sheet.row(index)] for index in range(sheet.nrows)}
        merges = [Merge(top, end - 1, column_index) for top, end, column_index, _ in sheet.merged_cells]
        hidden_indexes = [index for index, row_info in sheet.rowinfo_map.items() if row_info.hidden]
        sheets.append(build_sheet(sheet.name, sheet.visibility == 0, rows, merges, hidden_indexes))
    return sheets


def _read_cell(cell: Any, workbook: Any) -> str:
    if cell.ctype == xlrd.XL_CELL_ERROR:
        return make_error_cell(xlrd.error_text_from_code[cell.value])
    if cell.ctype == xlrd.XL_CELL_BOOLEAN:
        return "TRUE" if cell.value else "FALSE"
    if cell.ctype not in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
        return str(cell.value)
    format_id = workbook.xf_list[cell.xf_index].format_key
    format_code = BUILT_IN_FORMATS.get(format_id) or workbook.format_map[format_id].format_str or "General"
    return format_number(cell.value, format_code, is_1904_epoch=workbook.datemode == 1)
