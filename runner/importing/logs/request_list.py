"""Read a log's chat requests in order, with duplicates and attachments, instead of converting them to questions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.formats.detection import read_table
from thinkworth.runner.importing.logs import openai
from thinkworth.runner.importing.logs.reader import LogFormat, detect_format, list_records
from thinkworth.runner.importing.table import Row, RowError, Table, build_import_error
from thinkworth.runner.importing.values import to_json_data


def list_requests(data: bytes, filename: str) -> tuple[list[dict[str, Any]], list[str]]:
    """Return the request bodies, and notes on the records that are not chat requests. A bad record raises UserError."""

    def collect_records(document: Any, table: Table) -> Table:
        table.rows = list_records(document)
        return table

    table = read_table(data, filename, None, collect_records)
    log_format, requests = _choose_format(table.rows), []
    for row in log_format.rows:
        try:
            if (request := log_format.read_record(row.cells)) and request.body.get("messages"):
                requests.append(to_json_data(request.body, "request"))
        except RowError as error:
            table.reject_row(row, str(error))
    if table.rows and not requests and not table.problems:
        raise UserError(f'{filename} has no chat requests. Give one per line, as in {{"messages": [...]}}.')
    if problems := table.list_problems():
        raise build_import_error(filename, problems)
    skipped_count = len(log_format.rows) - len(requests)
    return requests, [f"Skipped {format_count(skipped_count, 'record')} with no chat request."] if skipped_count else []


def _choose_format(rows: Sequence[Row]) -> LogFormat:
    """Detect the log's format. Rows that could also be a dataset, such as messages with a label, are requests here."""
    return detect_format(rows) or LogFormat("", rows, partial(openai.read_openai_record, has_appended_reply=False))
