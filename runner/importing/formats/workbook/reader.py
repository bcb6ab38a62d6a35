"""Open a workbook of any supported format and select the sheet with the questions."""

import io
import zipfile
from itertools import islice

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.formats.workbook.ods import read_ods
from thinkworth.runner.importing.formats.workbook.sheet import Sheet
from thinkworth.runner.importing.formats.workbook.xls import read_xls
from thinkworth.runner.importing.formats.workbook.xlsx import XlsxReader
from thinkworth.runner.importing.layouts.grid import MAX_HEADER_ROWS, count_nonblank, read_grid, score_header
from thinkworth.runner.importing.table import Table, quote_list, quote_text


def read_workbook(data: bytes, sheet_name: str | None, *, is_zip: bool) -> Table:
    try:
        sheets = _read_archive(data) if is_zip else read_xls(data)
        table = Table(sheets=[sheet.name for sheet in sheets])
        if sheet_name is not None and sheet_name not in table.sheets:
            raise UserError(f"The workbook has no sheet {quote_text(sheet_name)}. Use {quote_list(table.sheets)}.")
        selected_sheet = _select_sheet(sheets, table) if sheet_name is None else sheets[table.sheets.index(sheet_name)]
    except UserError:
        raise
    except Exception as error:  # on corrupt input, the zip, XML and Excel readers raise many exception types
        raise UserError("The file is corrupt, encrypted or not a workbook. Save it again as .xlsx or CSV.") from error
    table.sheet = selected_sheet.name
    if len(sheets) > 1:
        table.notes.append(f"Only the sheet {quote_text(selected_sheet.name)} was read.")
    read_grid(selected_sheet.rows, table)
    if hidden_numbers := [row.number for row in table.rows if row.number in selected_sheet.hidden_numbers]:
        table.reject_file(
            f"{len(hidden_numbers):,} of {len(table.rows):,} rows are hidden or filtered, the first at row "
            f"{hidden_numbers[0]}. To import them, clear the filter and unhide them. To exclude them, delete them, or "
            "copy the visible rows to a new workbook."
        )
    return table


def _read_archive(data: bytes) -> list[Sheet]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    # zipfile reads at most the declared sizes, so an understated size cannot bypass the limit.
    limits.UNPACKED_SIZE.check_value(sum(member.file_size for member in archive.infolist()))
    return read_ods(archive) if "content.xml" in archive.namelist() else XlsxReader(archive).read_sheets()


def _select_sheet(sheets: list[Sheet], table: Table) -> Sheet:
    """Select the visible sheet with the highest header score, then with the most multi-cell rows."""
    candidates = [sheet for sheet in sheets if sheet.is_visible] or sheets
    scores = []
    for sheet in candidates:
        top_rows = [row.values for row in islice(sheet.rows, MAX_HEADER_ROWS)]
        row_count = sum(count_nonblank(values) > 1 for values in top_rows)
        scores.append((max(map(score_header, top_rows), default=0) if row_count > 1 else 0, row_count))
    matches = [sheet for sheet, (score, _) in zip(candidates, scores, strict=True) if score == 2]
    if len(matches) > 1:
        table.reject_file(f"The sheets {quote_list([sheet.name for sheet in matches])} all have questions. Choose one.")
        return matches[0]
    return candidates[scores.index(max(scores))]
