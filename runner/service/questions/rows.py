"""Conversion between questions and database rows, and normalization of edited questions."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import count

from thinkworth.db.question_sets import QuestionRow
from thinkworth.runner.questions.question import Question, normalize_category
from thinkworth.runner.scoring.expressions.detection import is_symbolic


def compute_digest(question: Question) -> str:
    # A symbolic answer scores the same under both types, so they share a digest and their runs can be compared.
    if question.type == "expression" and all(map(is_symbolic, question.answers)):
        question = question.model_copy(update={"type": "text"})
    content = question.model_dump_json(exclude={"id", "category", "group"}, exclude_defaults=True)
    return hashlib.blake2b(content.encode(), digest_size=12).hexdigest()


def to_row(question: Question) -> QuestionRow:
    record = question.model_dump_json(exclude_defaults=True).encode()
    return QuestionRow(question.id, question.category, question.question, compute_digest(question), record)


def parse_question(record: str | bytes, accepted_answers: list[str] | None) -> Question:
    question = Question.model_validate_json(record)
    if not accepted_answers:
        return question
    return question.model_copy(update={"answers": tuple(dict.fromkeys([*question.answers, *accepted_answers]))})


def normalize_questions(
    questions: Sequence[Question], existing_rows: Sequence[QuestionRow], first_number: int
) -> Iterator[Question]:
    """Assign missing ids, and match each category's spelling to `existing_rows`."""
    used_ids = {row.id for row in existing_rows} | {question.id for question in questions}
    unused_ids = (name for number in count(first_number) if (name := f"q{number}") not in used_ids)
    spellings = {normalize_category(row.category): row.category for row in reversed(existing_rows)}
    for question in questions:
        category = spellings.setdefault(normalize_category(question.category), question.category)
        if not question.id or category != question.category:
            question = question.model_copy(update={"id": question.id or next(unused_ids), "category": category})
        yield question


def restore_answers(edited_question: Question, stored_row: QuestionRow, base_question: Question) -> Question:
    """Restore the answers of `stored_row` if the edit changed none, so that accepted answers remain revocable."""
    if edited_question.answers != base_question.answers:
        return edited_question
    return edited_question.model_copy(update={"answers": parse_question(stored_row.record, None).answers})
