"""Read a file of questions, for a preview or to be saved."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.column_mapping import MappedColumns, map_columns, validate_mapping
from thinkworth.runner.importing.field_paths import list_paths
from thinkworth.runner.importing.fields import FIELDS
from thinkworth.runner.importing.formats.detection import read_table
from thinkworth.runner.importing.layouts.documents import read_document
from thinkworth.runner.importing.logs.reader import REPLY_COLUMN, group_sessions, list_records, read_log
from thinkworth.runner.importing.mapping_suggestions import reject_ignored_inputs
from thinkworth.runner.importing.open_ended import describe_open_ended, list_answer_fixes
from thinkworth.runner.importing.row_reader import RowReader
from thinkworth.runner.importing.table import (
    Fix,
    ImportProblem,
    Row,
    Table,
    describe_duplicate_id,
    quote_list,
    quote_text,
)
from thinkworth.runner.questions.question import Question

_get_prompt_fields = attrgetter("context", "question", "choices", "system")


@dataclass(frozen=True, slots=True)
class ImportPreview:
    columns: list[str]
    mapping: dict[str, str | None]  # field name (one of FIELDS) by column; None if the column is ignored
    sheets: list[str]  # worksheet names; empty unless the file is a workbook
    sheet: str | None  # name of the worksheet that was read
    questions: list[Question]  # questions parsed from the valid rows
    problems: list[ImportProblem]  # `questions` must not be saved unless `problems` is empty
    notes: list[str]
    paths: Sequence[str] = ()  # field paths that can be mapped in addition to `columns`


def preview_questions(
    data: bytes,
    filename: str,
    mapping: Mapping[str, str | None] | None = None,
    sheet: str | None = None,
    sample_size: int | None = None,
    seed: int = 0,
) -> ImportPreview:
    """Parse the valid rows and report the invalid ones. `mapping` overrides the inferred mapping by column or path.

    With `sample_size`, at most that many questions are returned, drawn at random with `seed`.
    """
    if sample_size is not None and sample_size < 1:
        raise UserError(f"The sample size must be at least 1 (got {sample_size}).")
    table = _read_table_or_log(data, filename, mapping or {}, sheet)
    mapped_columns = map_columns(table, FIELDS, mapping or {})
    questions = []
    answer_fixes = [] if table.is_log else list_answer_fixes(table, mapped_columns)
    required_fields = ["question", *(["answer"] if answer_fixes else [])]
    if (table.rows or not table.is_log) and validate_mapping(table, mapped_columns, required_fields, answer_fixes):
        rows = list(RowReader(table, mapped_columns).iter_questions())
        id_columns = mapped_columns.group_by_field().get("id", [])
        questions = _assign_unique_ids(group_sessions(rows) if table.is_log else rows, table, id_columns)
        _check_ignored_columns(table, mapped_columns, questions)
        if table.is_log or sample_size:
            questions = _sample_questions(questions, table, sample_size, seed)
        _add_notes(questions, table, mapped_columns)
    problems, paths = table.list_problems(), list_paths(table)
    return ImportPreview(
        table.columns, mapped_columns.mapping, table.sheets, table.sheet, questions, problems, table.notes, paths
    )


def _read_table_or_log(data: bytes, filename: str, mapping: Mapping[str, str | None], sheet: str | None) -> Table:
    def read_json_document(document: Any, table: Table) -> Table:
        # A log is read from the document itself, because `read_document` restructures records.
        return table if read_log(list_records(document), table, mapping) else read_document(document, table)

    table = read_table(data, filename, sheet, read_json_document)
    if not table.is_log:
        read_log(table.rows, table, mapping)
    return table


def _check_ignored_columns(table: Table, mapped_columns: MappedColumns, questions: list[Question]) -> None:
    ignored_columns = mapped_columns.list_ignored_columns()
    if table.is_log and REPLY_COLUMN in ignored_columns:
        ignored_columns.remove(REPLY_COLUMN)
        table.notes.append(f'The logged replies are not stored. To expect them, map "{REPLY_COLUMN}" to answer.')
    if ignored_columns:
        table.notes.append(f"Ignored columns: {quote_list(ignored_columns)}.")
        unreviewed_columns = [column for column in ignored_columns if column not in mapped_columns.dismissed]
        reject_ignored_inputs(table, mapped_columns.mapping, unreviewed_columns, questions)


def _sample_questions(questions: list[Question], table: Table, sample_size: int | None, seed: int) -> list[Question]:
    """Return the first `sample_size` of the shuffled `questions`, so that a larger sample extends a smaller one."""
    sample = sorted(questions, key=lambda question: hashlib.sha256(f"{seed}/{question.id}".encode()).digest())
    if sample_size and sample_size < len(questions):
        table.notes.append(f"Sampled {sample_size:,} of {len(questions):,} questions at random, with seed {seed}.")
    elif len(questions) > 1:
        table.notes.append("The questions were shuffled, so that a run of the first few is a random sample.")
    return sample[:sample_size]


def _assign_unique_ids(rows: list[tuple[Row, Question]], table: Table, id_columns: list[str]) -> list[Question]:
    fixes = [Fix("number the questions instead", {column: None}) for column in id_columns]
    explicit_ids = {question.id for _, question in rows}
    first_rows: dict[str, Row] = {}
    questions = []
    for number, (row, question) in enumerate(rows, 1):
        if not question.id:
            question_id = f"q{number}"
            while question_id in explicit_ids:
                question_id += "+"
            questions.append(question.model_copy(update={"id": question_id}))
        elif (first_row := first_rows.setdefault(question.id, row)) is row:
            questions.append(question)
        else:
            table.reject_row(row, describe_duplicate_id(question.id, table.format_location(first_row)), fixes)
    return questions


def _add_notes(questions: list[Question], table: Table, mapped_columns: MappedColumns) -> None:
    prompts = {(*_get_prompt_fields(question), *question.variables.values()) for question in questions}
    if not table.is_log and (duplicate_count := len(questions) - len(prompts)):
        table.notes.append(f"{duplicate_count:,} question(s) repeat an earlier one. All were kept.")
    if "group" in mapped_columns.mapping.values() and (groups := {question.group for question in questions} - {None}):
        table.notes.append(
            f"The questions form {format_count(len(groups), 'group')}, and a verdict treats each as one passage. "
            "To get a verdict for each instead, map that column to category."
        )
    if notice := describe_open_ended(questions):
        table.notes.append(notice)
    answers = (question.answers[0] for question in questions if question.type == "text")
    if piped_answer := next((answer for answer in answers if "|" in answer), None):
        hint = 'For several, use a list, or a column named "answers" in a table.'
        table.notes.append(f"{quote_text(piped_answer)} was read as one answer. {hint}")
