"""Detect a log's format, and convert its distinct chat requests to a table."""

import hashlib
import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.cells.chat_request import ChatRequest, parse_request
from thinkworth.runner.importing.cells.conversation import extract_expected_reply
from thinkworth.runner.importing.cells.redaction import REDACTED_TEXT, redact_text
from thinkworth.runner.importing.column_names import match_name
from thinkworth.runner.importing.field_paths import is_subpath
from thinkworth.runner.importing.logs import langfuse, openai, opentelemetry
from thinkworth.runner.importing.logs.records import LoggedRequest, convert_messages, decode_json, list_objects
from thinkworth.runner.importing.table import SAMPLE_ROW_COUNT, Row, RowError, Table
from thinkworth.runner.importing.values import to_text
from thinkworth.runner.questions.clusters import DisjointSets, find_clusters
from thinkworth.runner.questions.question import Question

REPLY_COLUMN, SESSION_COLUMN = "logged reply", "logged session"

_LIST_KEYS = ("data", "observations", "traces", "requests", "logs", "spans")
# These fields do not affect the reply. `model` is replaced in every run.
_TRANSPORT_KEY_PATTERN = re.compile(
    r"model|stream(?:_options)?|user|metadata|store|service_tier|safety_identifier|prompt_cache_key|id_slot"
    r"|(?:.*[_-])?(?:id|time|timestamp|at)|.*[a-z]Id"
)
_NON_CHAT_CAUSE = "it is not a chat request."


class LogFormat(NamedTuple):
    name: str
    rows: Sequence[Row]
    read_record: Callable[[dict[str, Any]], LoggedRequest | None]
    has_annotations: bool = False  # if True, a record's category, group, rubric and expected answer are read


def list_records(document: Any) -> list[Row]:
    """Return the objects of a JSON `document`, with those that an API page or a Langfuse trace contains."""
    records = list(_flatten_records(document if isinstance(document, list) else [document]))
    return [Row(getattr(record, "line", 0), record) for record in records]


def read_log(rows: Sequence[Row], table: Table, corrections: Mapping[str, str | None]) -> bool:
    """Replace the rows of `table` by the requests in `rows`. Return False, and change nothing, if they are no log."""
    if "question" in corrections.values() or (log_format := detect_format(rows)) is None:
        return False
    rows = log_format.rows
    limits.ROWS.check_value(len(rows))
    if len({row.number for row in rows}) < len(rows):
        table.unit, rows = "item", [Row(number, row.cells) for number, row in enumerate(rows, 1)]
    distinct_rows: dict[bytes, Row] = {}
    skipped_rows: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        try:
            if (request := log_format.read_record(row.cells)) is None:
                raise RowError(_NON_CHAT_CAUSE)
            cells = _build_cells(request)
        except RowError as error:
            skipped_rows[str(error)].append(row)
            continue
        keys = openai.list_annotation_keys(row.cells) if log_format.has_annotations else []
        annotations = {key: row.cells[key] for key in keys}
        mapped_cells = {
            key: cell for key, cell in row.cells.items() if any(is_subpath(name, key) for name in corrections)
        }
        identity = _compute_identity(cells["request"], annotations)
        distinct_rows.setdefault(identity, row._replace(cells=mapped_cells | cells | annotations))

    table.is_log, table.is_flat, table.guessed_header = True, False, None
    table.rows = list(distinct_rows.values())
    _set_columns(table)
    request_count = len(rows) - sum(map(len, skipped_rows.values()))
    summary = f"Read {format_count(request_count, 'chat request')} from {log_format.name}."
    if duplicate_count := request_count - len(table.rows):
        summary += f" Removed {format_count(duplicate_count, 'duplicate')}, which leaves {len(table.rows):,}."
    table.notes.append(summary)
    _report_skipped_rows(table, skipped_rows)
    if redacted_count := sum(REDACTED_TEXT in str(row.cells["request"].body) for row in table.rows):
        table.notes.append(f"Replaced an API key in the text of {format_count(redacted_count, 'request')}.")
    return True


def group_sessions(rows: list[tuple[Row, Question]]) -> list[tuple[Row, Question]]:
    """Give the requests of one logged session a common `group`, together with those that share a passage with them.

    A group overrides the detection of passages, so it must contain them. An id that most requests have identifies a
    process, not a conversation, and is ignored.
    """
    indexes_by_session: dict[str, list[int]] = defaultdict(list)
    for index, (row, question) in enumerate(rows):
        if row.cells.get(SESSION_COLUMN) and not question.group:
            indexes_by_session[row.cells[SESSION_COLUMN]].append(index)
    sessions = {name: indexes for name, indexes in indexes_by_session.items() if 1 < len(indexes) <= len(rows) / 2}
    if not sessions:
        return rows
    clusters = DisjointSets(len(rows))
    for indexes in [*enumerate(find_clusters([question for _, question in rows])), *sessions.values()]:
        clusters.merge_sets(indexes)
    groups = {clusters.find_root(indexes[0]): name for name, indexes in sessions.items()}
    return [
        (row, question.model_copy(update={"group": groups.get(clusters.find_root(index), question.group)}))
        for index, (row, question) in enumerate(rows)
    ]


def _flatten_records(items: list[Any]) -> Iterator[dict[str, Any]]:
    for item in list_objects(items):
        children = [child for key in _LIST_KEYS if isinstance(item.get(key), list) for child in list_objects(item[key])]
        if children and "messages" not in item:
            trace = item["trace"] if isinstance(item.get("trace"), dict) else item
            if session := trace.get("sessionId"):
                for child in children:
                    child.setdefault("sessionId", session)
            yield from _flatten_records(children)
        else:
            yield item


def detect_format(rows: Sequence[Row]) -> LogFormat | None:
    # The leading rows are included because a stride can coincide with the period of a log's row types.
    records = [row.cells for row in (*rows[:SAMPLE_ROW_COUNT], *rows[SAMPLE_ROW_COUNT :: len(rows) // 1000 + 1])]
    if any("question" in record for record in records):
        return None
    if opentelemetry.is_opentelemetry_export(records):
        return LogFormat("an OpenTelemetry export", opentelemetry.collect_spans(rows), opentelemetry.read_span)
    if langfuse.is_langfuse_export(records):
        has_generations = any(langfuse.is_generation(row.cells) for row in rows)
        read_record = partial(langfuse.read_langfuse_record, has_generations=has_generations)
        return LogFormat("a Langfuse export", rows, read_record)
    if openai.is_openai_log(records):
        read_record = partial(openai.read_openai_record, has_appended_reply=openai.has_appended_replies(records))
        return LogFormat("a request log", rows, read_record, has_annotations=True)
    return None


def _build_cells(request: LoggedRequest) -> dict[str, Any]:
    cells = {"request": parse_request(request.body), "id": request.id, SESSION_COLUMN: request.session}
    cells |= {name: str(cells[name]) if isinstance(cells[name], str | int) else None for name in ("id", SESSION_COLUMN)}
    with suppress(RowError):  # the reply is optional
        cells[REPLY_COLUMN] = redact_text(to_text(_extract_reply(request.reply), "reply"))
    return cells


def _extract_reply(value: Any) -> Any:
    """Return the text or the tool calls of a logged reply, which may be a completion, a choice or a message."""
    match decode_json(value):
        case {"body": child} | {"choices": child} | {"message": dict(child)}:
            return _extract_reply(child)
        case [dict(child), *_] if child.keys() & {"message", "role"}:
            return _extract_reply(child)
        case dict(turn) if turn.keys() & {"role", "content"}:
            messages = convert_messages([{"role": "assistant"} | turn])
            return extract_expected_reply(messages[-1]) if messages else None
    return value


def _compute_identity(request: ChatRequest, annotations: dict[str, Any]) -> bytes:
    """Hash the fields of `request` that affect the reply, and the expected answer in `annotations`."""
    fields = {key: value for key, value in request.body.items() if not _TRANSPORT_KEY_PATTERN.fullmatch(key)}
    fields["messages"] = [
        {key: value for key, value in message.items() if key not in ("id", "tool_call_id")}
        | {"tool_calls": [call.get("function") for call in list_objects(message.get("tool_calls"))]}
        for message in fields["messages"]
    ]
    expected = [value for key, value in annotations.items() if match_name(key) in ("answer", "rubric")]
    return hashlib.blake2b(json.dumps([fields, expected], sort_keys=True, default=str).encode()).digest()


def _set_columns(table: Table) -> None:
    """List the columns that have a value. Logged ids are used only if every request has its own."""
    counts = Counter(column for row in table.rows for column, cell in row.cells.items() if cell)
    ids = {row.cells["id"] for row in table.rows} - {None, ""}
    hidden_columns = {SESSION_COLUMN, "id"} if len(ids) < len(table.rows) else {SESSION_COLUMN}
    table.columns = [column for column in counts if column not in hidden_columns]
    limits.COLUMNS.check_value(len(table.columns))


def _report_skipped_rows(table: Table, skipped_rows: dict[str, list[Row]]) -> None:
    if not (table.rows or skipped_rows):
        table.reject_file("The export has no spans or events. Export a period that has chat requests.")
    for cause, rows in sorted(skipped_rows.items(), key=lambda item: -len(item[1]))[:10]:
        location = table.format_location(rows[0])
        message = f"Skipped {format_count(len(rows), 'record')}, the first at {location}: {cause}"
        if table.rows:
            table.notes.append(message)
        else:
            table.reject_file(message)
