"""Recognize files whose questions are open-ended, and describe them to the user."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.cells.conversation import is_turn
from thinkworth.runner.importing.cells.solutions import resembles_solution
from thinkworth.runner.importing.column_mapping import MappedColumns
from thinkworth.runner.importing.column_names import normalize_name
from thinkworth.runner.importing.field_paths import sample_values
from thinkworth.runner.importing.table import Fix, Table
from thinkworth.runner.questions.question import JUDGED_TYPES, Question
from thinkworth.runner.scoring.answer_types import is_sentence_length

# Matches the `normalize_name` output of columns that cannot be the expected answer under another name.
_METADATA_NAME_PATTERN = re.compile(
    r"(?:ticket|user|customer|session|conversation|thread|trace|request|message)id|timestamp|created(?:at)?|askedat"
    r"|notes?|comments?|remarks?|tags|source|author|channel|locale|difficulty|user|customer"
)
_MAX_SOLUTION_SHARE = 0.2


def list_answer_fixes(table: Table, mapped_columns: MappedColumns) -> list[Fix]:
    """Return the fix that confirms that a file has no expected answers, or nothing if no column could hold them."""
    columns = [
        column
        for column in mapped_columns.list_unreviewed_columns()
        if not _METADATA_NAME_PATTERN.fullmatch(normalize_name(column)) and sample_values(table, column)
    ]
    columns_by_field = mapped_columns.group_by_field()
    columns += [
        column for field in ("choices", "distractor", "tolerance") for column in columns_by_field.get(field, ())
    ]
    return [Fix("import the questions without expected answers", dict.fromkeys(columns))] if columns else []


def has_prose_answers(table: Table, column: str) -> bool:
    """Return whether at least half of the answers in `column` are sentences, and few are worked solutions."""
    texts = list(map(_get_answer_text, sample_values(table, column)))
    sentences = [text for text in texts if is_sentence_length(text)]
    solution_count = sum(resembles_solution(text, column) for text in sentences)
    return 0 < len(texts) <= 2 * len(sentences) and solution_count <= _MAX_SOLUTION_SHARE * len(sentences)


def _get_answer_text(cell: Any) -> str:
    value = cell[0] if isinstance(cell, list) else cell
    value = value.get("content", value.get("value")) if is_turn(value) else value
    return value.strip() if isinstance(value, str) and not value.startswith("{") else ""


def describe_open_ended(questions: Sequence[Question]) -> str | None:
    """Return a notice of how many `questions` the rules cannot score, or None if there are none."""
    counts = Counter(question.type for question in questions if question.type in JUDGED_TYPES)
    if not counts:
        return None
    types = ", ".join(f"{answer_type} {count:,}" for answer_type, count in counts.most_common())
    verb = "is" if counts.total() == 1 else "are"
    return (
        f"{counts.total():,} of {format_count(len(questions), 'question')} {verb} open-ended ({types}). "
        "A judge model can grade the replies; without one, people must grade them on the Review page."
    )
