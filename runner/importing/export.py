"""Export questions as CSV or JSON Lines that round-trips through the importer."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, groupby
from operator import attrgetter
from typing import Any, Literal

from thinkworth.runner.importing import limits
from thinkworth.runner.questions.question import Question

ExportFormat = Literal["jsonl", "csv"]

CSV_COLUMNS = (
    *("id", "category", "context", "question", "answers", "choices", "type", "tolerance"),
    *("system", "history", "tools"),
)
# An export has each of these columns only if a question uses it.
_OPTIONAL_CSV_COLUMNS = ("trailing_turns", "group", "response_format", "field_types", "variables", "request")

# The pattern also matches after leading apostrophes, so that escaping is reversible.
_FORMULA_PATTERN = re.compile(r"'*(?:[\t\r]|\s*[-+=@－＋＝＠])")
_NEGATIVE_NUMBER_PATTERN = re.compile(r"-[0-9]+(?:\.[0-9]+)?")

_STARTER_PASSAGE = "Line 3 stopped twice on Monday, for 1.5 hours each time. Mara Lind replaced belt 007."
_STARTER_ROWS = [
    ["id", "category", "context", "question", "answer", "answer 2", "choices", "type", "tolerance"],
    ["q1", "lookup", _STARTER_PASSAGE, "Who replaced the belt?", "Mara Lind", "Lind", "", "", ""],
    ["q2", "lookup", _STARTER_PASSAGE, "Did line 3 stop on Monday?", "yes", "", "", "", ""],
    ["q3", "lookup", _STARTER_PASSAGE, "Which part was replaced?", "B", "", "a pump | a belt | a motor", "", ""],
    ["q4", "arithmetic", _STARTER_PASSAGE, "How many hours did line 3 lose?", "3", "", "", "", ""],
    ["q5", "arithmetic", "", "What is 10 divided by 3?", "3.33", "", "", "number", "0.01"],
    ["q6", "general", "", "Name the primary colours of light.", "red, green, blue", "", "", "list", ""],
]


def export_questions(questions: Sequence[Question], format: ExportFormat) -> bytes:
    if format == "csv":
        columns = [*CSV_COLUMNS, *(name for name in _OPTIONAL_CSV_COLUMNS if any(map(attrgetter(name), questions)))]
        return _encode_csv(chain([columns], (_build_csv_row(question, columns) for question in questions)))
    file = io.BytesIO()
    file.writelines(f"{_dump_json(record)}\n".encode() for record in _build_jsonl_records(questions))
    return file.getvalue()


def is_export_header(columns: Sequence[str]) -> bool:
    return tuple(name for name in columns if name not in _OPTIONAL_CSV_COLUMNS) == CSV_COLUMNS


def _build_jsonl_records(questions: Sequence[Question]) -> Iterator[dict[str, Any]]:
    """Yield a record per question, unless the file would then be too large to import.

    In that case consecutive questions on one passage share a record, in SQuAD's layout.
    """
    line_sizes = (len(_dump_json(_build_record(question)).encode()) + 1 for question in questions)
    if all(file_size <= limits.MAX_FILE_BYTES for file_size in accumulate(line_sizes)):
        yield from map(_build_record, questions)
        return
    for context, passage_questions in groupby(questions, attrgetter("context")):
        records = [_build_record(question, exclude={"context"}) for question in passage_questions]
        yield from [{"context": context, "qas": records}] if context else records


def _build_record(question: Question, exclude: set[str] | None = None) -> dict[str, Any]:
    return question.model_dump(exclude=exclude, exclude_defaults=True) | {"type": question.type}


def build_file_stem(name: str, fallback: str) -> str:
    """Return `name` in a form that is safe in a download's filename."""
    return re.sub(r"\W+", "-", name).strip("-")[:60] or fallback


def build_starter_file() -> bytes:
    """Build a sample CSV that uses each common column."""
    return _encode_csv(_STARTER_ROWS)


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{text}" if _FORMULA_PATTERN.match(text) and not _NEGATIVE_NUMBER_PATTERN.fullmatch(text) else text


def unescape_formula(text: str) -> str:
    return text[1:] if text.startswith("'") and escape_formula(text[1:]) == text else text


def _build_csv_row(question: Question, columns: Sequence[str]) -> list[str]:
    record = question.model_dump()
    if len(question.answers) == 1 and not re.search(r"^[\[{]|\||####", question.answers[0]):
        record["answers"] = question.answers[0]
    values = (record[name] for name in columns)
    return [value if isinstance(value, str) else _dump_json(value) if value else "" for value in values]


def _dump_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _encode_csv(rows: Iterable[Iterable[str]]) -> bytes:
    # Without the byte order mark, Excel reads UTF-8 as its local code page.
    stream = io.TextIOWrapper(io.BytesIO(), "utf-8-sig", newline="")
    # Quote every cell, so that splitting on semicolons or tabs is less likely to expose a formula.
    csv.writer(stream, quoting=csv.QUOTE_ALL).writerows(map(escape_formula, row) for row in rows)
    return stream.detach().getvalue()
