"""Conversion between questions and editable rows of text.

Unchanged cells are never reparsed, so an edit affects only the edited fields.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from thinkworth.runner.importing.cells.chat_request import replace_question
from thinkworth.runner.importing.cells.choices import parse_choices
from thinkworth.runner.importing.cells.expected_answers import AnswerCell, parse_answer_type, parse_expected_answer
from thinkworth.runner.importing.cells.file_references import reject_file_reference
from thinkworth.runner.importing.table import ImportProblem, RowError, describe_duplicate_id
from thinkworth.runner.importing.values import to_text
from thinkworth.runner.questions.prompt import format_user_turn
from thinkworth.runner.questions.question import ANSWERLESS_TYPES, DEFAULT_CATEGORY, Question
from thinkworth.runner.scoring.answer_types import get_answer_error, infer_type, is_reference_answer
from thinkworth.runner.service.questions.sets import Revision

COLUMNS = ("question", "answer", "also accepted", "context", "category", "choices", "type", "tolerance", "group", "id")
NUMBER_COLUMN = "row"  # a saved question's one-based position in its set; empty in a new row

_BLANK_QUESTION = Question(id="", question="", answers=("",))


def to_cells(question: Question) -> dict[str, str]:
    return {
        "id": question.id,
        "category": question.category,
        "context": question.context,
        "question": question.question,
        "answer": next(iter(question.answers), ""),
        "also accepted": _join_items(question.answers[1:], question.type not in ("regex", "json", "tool_call")),
        "choices": _join_items(question.choices),
        "type": question.type,
        "tolerance": question.tolerance or "",
        "group": question.group or "",
    }


def parse_rows(
    rows: Iterable[Mapping[str, str]], displayed_questions: Mapping[int, Question]
) -> tuple[Revision, list[ImportProblem]]:
    """Return the revision from `displayed_questions` (keyed by position) to `rows`, and any row errors."""
    revision, row_errors = Revision(removed=set(displayed_questions)), []
    id_locations: dict[str, str] = {}
    new_row_count = 0
    for row in rows:
        cells = {name: row[name] for name in COLUMNS}
        position = int(row[NUMBER_COLUMN]) - 1 if row[NUMBER_COLUMN] else None
        new_row_count += position is None
        if not "".join(cells.values()).strip():
            continue
        row_number = new_row_count if position is None else position + 1
        location = f"New row {row_number}" if displayed_questions and position is None else f"Row {row_number}"
        try:
            question = _apply_cells(_BLANK_QUESTION if position is None else displayed_questions[position], cells)
            if question.id and (first_location := id_locations.setdefault(question.id, location)) != location:
                raise RowError(describe_duplicate_id(question.id, first_location.lower()))
        except RowError as error:
            row_errors.append(ImportProblem(row_number, location, str(error)))
            continue
        if position is None:
            revision.added.append(question)
            continue
        revision.removed.discard(position)
        if question != displayed_questions[position]:
            revision.replaced[position] = question
    return revision, row_errors


def _apply_cells(base_question: Question, cells: Mapping[str, str]) -> Question:
    original_cells = to_cells(base_question)
    changed_cells = {name: to_text(cell, name) for name, cell in cells.items() if cell != original_cells[name]}
    if not changed_cells and base_question is not _BLANK_QUESTION:
        return base_question
    text_fields = changed_cells.keys() & {"id", "category", "context", "question"}
    fields: dict[str, Any] = {name: changed_cells[name] for name in text_fields}
    for field in ("context", "question"):
        reject_file_reference(changed_cells.get(field, ""), field)
    if "choices" in changed_cells:
        fields["choices"] = tuple(parse_choices([changed_cells["choices"]]).texts)
    answer_type = parse_answer_type(cells["type"])
    alternatives: Sequence[str] = base_question.answers[1:]
    if "also accepted" in changed_cells:
        cell = AnswerCell("answers", changed_cells["also accepted"])
        alternatives = parse_expected_answer([cell], answer_type, True, has_tools=False, is_strict=False).answers
    answers = [changed_cells.get("answer", original_cells["answer"]), *alternatives]
    fields["answers"] = tuple(dict.fromkeys(filter(None, answers)))
    fields["category"] = fields.get("category", base_question.category) or DEFAULT_CATEGORY
    fields["tolerance"] = changed_cells.get("tolerance", base_question.tolerance) or None
    fields["group"] = changed_cells.get("group", base_question.group) or None
    question = base_question.model_copy(update=fields)
    if not question.question or not (question.answers or answer_type in ANSWERLESS_TYPES):
        raise RowError(f"the {'answer' if question.question else 'question'} is empty. Enter it, or remove the row.")
    if question.request and changed_cells.keys() & {"context", "question", "choices"}:
        request = replace_question(question.request, format_user_turn(question))
        question = question.model_copy(update={"request": request})
    # An answer typed into a row that had none would otherwise be ignored.
    if answer_type is None or (answer_type == "preference" and question.answers and "answer" in changed_cells):
        answer_type = infer_type(question.question, question.answers, question.choices)
        if answer_type == "text" and is_reference_answer(question.answers, question.context, is_prose_file=False):
            answer_type = "reference"
    if error := get_answer_error(question := question.model_copy(update={"type": answer_type})):
        raise RowError(error.rstrip(".") + ".")
    return question


def _join_items(items: Sequence[str], can_use_pipes: bool = True) -> str:
    """Join `items` with pipes, or as JSON if the importer would misparse the pipes."""
    if any(not can_use_pipes or re.search(r"[|\n\[{]|####", item) for item in items):
        return json.dumps(items, ensure_ascii=False)
    return " | ".join(items)
