"""Export of a run as HTML, CSV or Parquet."""

import csv
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from thinkworth.runner import paths
from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import filter_faults
from thinkworth.runner.importing.export import escape_formula
from thinkworth.runner.service.path_redaction import PathRedactor, redact_directories
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.workspace import WorkspaceClient

# Excel spills a cell of over 32,767 UTF-16 units into the rows below, where its text could run as a formula.
MAX_CELL_LENGTH = 32_000
TRUNCATION_SUFFIX = " … [cut short: the Parquet export has the whole text]"

COLUMNS = {
    **dict.fromkeys(["id", "category", "configuration", "faults"], pa.string()),
    "repeat": pa.int64(),
    **dict.fromkeys(["outcome", "question", "expected", "extracted", "why", "judged_by"], pa.string()),
    **dict.fromkeys(["response", "reasoning", "tool_calls", "finish_reason"], pa.string()),
    **dict.fromkeys(["first_token_ms", "first_answer_ms", "total_ms", "machine_ms"], pa.float64()),
    **dict.fromkeys(["beside", "chunks", "prompt_tokens", "cached_tokens", "thinking_tokens"], pa.int64()),
    **dict.fromkeys(["answer_tokens", "completion_tokens", "thinking_chars", "leaked_thinking_chars"], pa.int64()),
    **dict.fromkeys(["answer_chars", "passage", "block", "seed"], pa.int64()),
    "role_bleed": pa.bool_(),
    **dict.fromkeys(["timings", "machine"], pa.string()),
    "reused_from": pa.int64(),
    "schema_valid": pa.bool_(),
    **dict.fromkeys(["field_outcomes", "judge", "judge_summary"], pa.string()),
}


def export_html(report: Report) -> bytes:
    from thinkworth.runner.service.export.html_report import render_report
    from thinkworth.runner.service.export.serving_config import build_serving_configs

    report = _create_redactor(report).redact_record(report)
    for result in report.configurations:
        result.findings = [
            finding.model_copy(update={"message": redact_directories(finding.message)})
            if finding.code == "server-errors"
            else finding
            for finding in result.findings
        ]
    return render_report(report, build_serving_configs(report)).encode()


def export_csv(workspace: WorkspaceClient, report: Report) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    writer.writerows([_format_cell(row[name]) for name in COLUMNS] for row in _build_rows(workspace, report))
    return buffer.getvalue().encode("utf-8-sig")  # without a BOM, Excel decodes UTF-8 as its local code page


def export_parquet(workspace: WorkspaceClient, report: Report) -> bytes:
    from pyarrow import parquet

    table = pa.Table.from_pylist(_build_rows(workspace, report), pa.schema(COLUMNS))
    parquet.write_table(table, buffer := io.BytesIO(), compression="zstd")
    return buffer.getvalue()


def _build_rows(workspace: WorkspaceClient, report: Report) -> list[dict[str, Any]]:
    redactor = _create_redactor(report)
    rows = workspace.results.list_answers(report.run.id, with_text=True)
    faults = {
        result.name: " ".join(finding.code for finding in filter_faults(result.findings))
        for result in report.configurations
    }
    judge_summary = redactor.redact_text(report.judging.summary) if report.judging else None
    for row in rows:
        row["judge_summary"] = judge_summary
        row["faults"] = faults[row["configuration"]]
        row["configuration"] = redactor.redact_text(row["configuration"])
        if row["outcome"] == "error":
            row["why"] = redact_directories(row["why"])
    return rows


def _create_redactor(report: Report) -> PathRedactor:
    return PathRedactor(report.spec, report.setups.values(), report.question_set.source)


def _format_cell(value: object) -> object:
    if not isinstance(value, str):
        return value
    if len(utf16_bytes := value.encode("utf-16-le")) > 2 * MAX_CELL_LENGTH:
        value = utf16_bytes[: 2 * MAX_CELL_LENGTH].decode("utf-16-le", "ignore") + TRUNCATION_SUFFIX
    return escape_formula(value)


def validate_output_paths(paths: list[Path]) -> None:
    """Validate all `paths` before writing, so that one invalid path does not leave a partial export."""
    for path in paths:
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is a directory or a device. Give the path of a regular file.")
        if not path.resolve().parent.is_dir():
            raise UserError(f"Cannot write {path}: there is no directory {path.parent}. Create it first.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise UserError(f"Two of {', '.join(map(str, paths))} are the same file. Give each output its own path.")


def write_files(contents: Mapping[Path, bytes]) -> None:
    for path, data in contents.items():
        try:
            with paths.write_atomically(path.resolve()) as temp_path:
                temp_path.write_bytes(data)
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}. Check the permissions and disk space.") from error
