"""Read replies from a table that has one row for each."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.cells.conversation import (
    is_conversation,
    parse_history,
    parse_tool_call,
    split_messages,
)
from thinkworth.runner.importing.column_mapping import MappedColumns, map_columns, validate_mapping
from thinkworth.runner.importing.fields import REPLY_FIELDS
from thinkworth.runner.importing.formats.detection import read_table
from thinkworth.runner.importing.results import cells
from thinkworth.runner.importing.results.merging import find_differing_field
from thinkworth.runner.importing.results.prompts import get_prompt_key
from thinkworth.runner.importing.results.records import (
    Grade,
    ImportedReply,
    ReplySource,
    Usage,
    normalize_finish_reason,
    replace_surrogates,
)
from thinkworth.runner.importing.row_reader import RowReader
from thinkworth.runner.importing.table import Fix, Row, RowError, Table, build_import_error, quote_list, quote_text
from thinkworth.runner.importing.values import dump_json, is_blank, parse_structure, to_text
from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.models import Reply

# Finish reasons that servers and harnesses use for a failed request. These are errors, never wrong answers.
FAILURE_REASONS = {"error", "server_error", "failed", "failure", "timeout", "abort", "aborted", "cancelled", "canceled"}
_LATENCY_NAME_PATTERN = re.compile(r"\s*latency\s*\((?:ms|milliseconds)\)\s*", re.IGNORECASE)


def read_rows(data: bytes, filename: str, mapping: Mapping[str, str | None]) -> list[ReplySource]:
    """Return the replies of each configuration in `data`, or raise a UserError that lists the invalid rows."""
    table = read_table(data, filename)
    mapped_columns = map_columns(table, REPLY_FIELDS, mapping)
    if corrections := _correct_chat_layout(table, mapped_columns, mapping):
        mapped_columns = map_columns(table, REPLY_FIELDS, corrections | dict(mapping))
    if {"grade", "id"} <= set(mapped_columns.mapping.values()):
        _fill_missing_questions(table, mapped_columns)
    _ignore_invalid_prompts(table, mapped_columns, mapping)
    notes = _map_latency_column(mapped_columns)
    columns = mapped_columns.group_by_field()
    if not validate_mapping(table, mapped_columns, ("question",) if "grade" in columns else ("question", "response")):
        raise build_import_error(filename, table.list_problems())
    reader = RowReader(table, mapped_columns)
    first_rows: dict[object, tuple[Row, Question]] = {}
    sources: dict[str, ReplySource] = {}
    unreviewed_columns = mapped_columns.list_unreviewed_columns()
    latency_cells = (row.cells.get(column) for column in columns.get("latency_ms", ()) for row in table.rows)
    has_decimal_point = any(map(cells.proves_decimal_point, latency_cells))
    for row, question in reader.iter_questions():
        if "messages" in unreviewed_columns:
            question = _add_messages(question, row.cells.get("messages"))
        first_row, first_question = first_rows.setdefault(question.id or get_prompt_key(question), (row, question))
        try:
            if "id" in columns and not question.id:
                raise RowError("the id is empty. Set it, so that the reply can be matched to its question.")
            if field := find_differing_field(first_question, question):
                subject = f"id {quote_text(question.id)}" if question.id else "the same question"
                location = table.format_location(first_row)
                raise RowError(f"{subject} has a different {field} in {location}. Use a unique id.")
            name, reply = reader.get_text(row, "configuration"), _read_reply(reader, row, question, columns)
            reply.usage = _read_usage(reader, row, has_decimal_point)
        except RowError as error:
            table.reject_row(row, str(error), error.fixes)
            continue
        if name not in sources:
            sources[name] = ReplySource(filename, {"configuration": name} if name else {})
        sources[name].replies.append(reply)
    if table.problems:
        raise build_import_error(filename, table.list_problems())
    if unreviewed_columns and not columns.keys() & {"answer", "assertion", "rubric", "grade"}:
        ignored_text = f"{format_count(len(unreviewed_columns), 'column')} ({quote_list(unreviewed_columns)})"
        notes.append(f"{filename} has no answer or grade column. Ignored {ignored_text}.")
    for source in sources.values():
        source.notes = notes
    return list(sources.values())


def _correct_chat_layout(
    table: Table, mapped_columns: MappedColumns, user_mapping: Mapping[str, str | None]
) -> dict[str, str | None]:
    """Return corrections for a chat whose last turn is not the expected answer, as the chat layout assumes it is."""
    columns = mapped_columns.group_by_field()
    last_path = next((path for path in columns.get("answer", ()) if path.endswith("[-1]")), None)
    if last_path is None or last_path in user_mapping:
        return {}
    turn = next(table.iter_cells(last_path))
    if isinstance(turn, dict) and turn.get("role", turn.get("from")) not in ("assistant", "gpt", "model"):
        return {last_path.removesuffix("[-1]"): "question", last_path: None}
    if "grade" in columns and "response" not in columns and isinstance(turn, dict) and "content" in turn:
        return {f"{last_path}.content": "response", last_path: None}  # a graded transcript ends with the reply
    return {}


def _ignore_invalid_prompts(
    table: Table, mapped_columns: MappedColumns, user_mapping: Mapping[str, str | None]
) -> None:
    """Unmap a system column that is not text, and a history column that is not a list of turns."""
    columns = mapped_columns.group_by_field()
    for column in {*columns.get("system", ()), *columns.get("history", ())} - user_mapping.keys():
        is_history = mapped_columns.mapping[column] == "history"
        if not all(
            is_blank(value := parse_structure(cell) if is_history else cell)
            or (is_conversation(value) if is_history else isinstance(value, str))
            for cell in (row.cells.get(column) for row in table.rows)
        ):
            mapped_columns.mapping[column] = None


def _add_messages(question: Question, cell: Any) -> Question:
    """Return `question` with the prompt in the `messages` cell beside it, which may contain a shared passage."""
    with suppress(RowError):  # the cell is optional
        if messages := parse_history(cell):
            system, history, text, _ = split_messages(messages)
            history += [] if text == question.question else [{"role": "user", "content": text}]
            fields = {"system": question.system or system or None, "history": question.history or tuple(history)}
            return question.model_copy(update=fields)
    return question


def _map_latency_column(mapped_columns: MappedColumns) -> list[str]:
    """Map a column such as "Latency (ms)", and return a note for a latency column whose unit is not stated as ms."""
    columns = [column for column in mapped_columns.list_unreviewed_columns() if "latency" in column.casefold()]
    if not columns or "latency_ms" in mapped_columns.mapping.values():
        return []
    if column := next(filter(_LATENCY_NAME_PATTERN.fullmatch, columns), None):
        mapped_columns.mapping[column] = "latency_ms"
        return []
    return [f"Ignored {quote_list(columns)}. Latencies are read from a column latency_ms, in milliseconds."]


def _fill_missing_questions(table: Table, mapped_columns: MappedColumns) -> None:
    """Use a row's id in place of a missing question text, which a ready-made grade does not require."""
    columns = mapped_columns.group_by_field()
    question_column = columns.get("question", ["(question)"])[0]
    mapped_columns.mapping[question_column] = "question"
    for _, row_cells, _ in table.rows:
        if is_blank(row_cells.get(question_column)):
            question_id = row_cells.get(columns["id"][0])
            row_cells[question_column] = f"Question {question_id}"


def _read_reply(reader: RowReader, row: Row, question: Question, columns: dict[str, list[str]]) -> ImportedReply:
    grade = _read_grade(reader, row, columns["grade"][0]) if "grade" in columns else None
    finish_reason = normalize_finish_reason(reader.get_text(row, "finish_reason"))
    error = f"The file gives the finish reason “{finish_reason}”." if finish_reason in FAILURE_REASONS else None
    if not (grade or error or any(reader.has_field(row, field) for field in ("response", "tool_calls", "reasoning"))):
        if "grade" in columns:
            raise RowError("the row has neither a grade nor a response. Add one, or set finish_reason to error.")
        raise RowError('the response field is missing. Add it, with "" for an empty reply.')
    reply = Reply(
        content=_read_raw_text(reader.get_cell(row, "response"), "response"),
        reasoning=_read_raw_text(reader.get_cell(row, "reasoning"), "reasoning"),
        finish_reason=finish_reason,
        tool_calls=_parse_tool_calls(reader.get_cell(row, "tool_calls")) if "tool_calls" in columns else (),
    )
    return ImportedReply(question, reply, grade, error=error, row_number=row.number)


def _read_usage(reader: RowReader, row: Row, has_decimal_point: bool) -> Usage:
    return Usage(
        prompt_tokens=cells.parse_token_count(reader.get_text(row, "prompt_tokens"), "prompt_tokens"),
        completion_tokens=cells.parse_token_count(reader.get_text(row, "completion_tokens"), "completion_tokens"),
        latency_ms=cells.parse_latency(reader.get_text(row, "latency_ms"), has_decimal_point=has_decimal_point),
    )


def _read_grade(reader: RowReader, row: Row, column: str) -> Grade | None:
    if cells.is_missing(text := reader.get_text(row, "grade")):
        return None
    if (is_correct := cells.parse_grade(text)) is None:
        raise RowError(
            f"grade must be true or false, 1 or 0, pass or fail, correct or incorrect, C or I, or yes or no (got "
            f"{quote_text(text)}). There is no partial credit: choose one, or clear the cell.",
            [Fix(f"ignore {quote_text(column)}", {column: None})],
        )
    judge = reader.get_text(row, "judge")
    return Grade(is_correct, None if cells.is_missing(judge) else judge)


def _read_raw_text(cell: Any, field: str) -> str:
    """Return `cell` verbatim, except for lone surrogates."""
    if isinstance(cell, list | dict):
        return dump_json(cell, field)
    return replace_surrogates(cell) if type(cell) is str else to_text(cell, field)


def _parse_tool_calls(cell: Any) -> tuple[dict[str, Any], ...]:
    structure = parse_structure(cell)
    calls = []
    for value in [] if is_blank(structure) else structure if isinstance(structure, list) else [structure]:
        if (call := parse_tool_call(value)) is None:
            raise RowError('tool_calls is not a list of calls. Use [{"name": "…", "arguments": {…}}].')
        if not isinstance(call["arguments"], str):
            call["arguments"] = json.dumps(call["arguments"], ensure_ascii=False)
        calls.append(call)
    return tuple(calls)
