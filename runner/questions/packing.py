"""API serialization of question lists that stores each passage once."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, NonNegativeInt, PlainSerializer

from thinkworth.runner.errors import UserError
from thinkworth.runner.questions.question import Question

MAX_CONTEXT_CHARACTERS = 2 * 10**9  # a shared passage counts once per question, because each digest hashes it


class PassageTable(BaseModel, extra="forbid"):
    passages: list[str]
    passage_indexes: list[NonNegativeInt]  # for each question, the index of its context in `passages`
    questions: list[Question]  # each question's `context` is empty


def pack_questions(questions: list[Question]) -> PassageTable:
    indexes: dict[str, int] = {}
    passage_indexes = [indexes.setdefault(question.context, len(indexes)) for question in questions]
    copies = [question.model_copy(update={"context": ""}) if question.context else question for question in questions]
    return PassageTable.model_construct(passages=list(indexes), passage_indexes=passage_indexes, questions=copies)


def unpack_questions(value: Any) -> Any:
    """Expand a PassageTable, so that questions on one passage share one string. A plain list passes through."""
    if not isinstance(value, dict):
        return value
    table = PassageTable.model_validate(value)
    if len(table.passage_indexes) != len(table.questions) or max([-1, *table.passage_indexes]) >= len(table.passages):
        raise ValueError("passage_indexes must have one index into passages for each question")
    contexts = [table.passages[index] for index in table.passage_indexes]
    return [
        question.model_copy(update={"context": context}) if context else question
        for question, context in zip(table.questions, contexts, strict=True)
    ]


def check_context_size(character_count: int) -> None:
    """Raise UserError if `character_count` exceeds MAX_CONTEXT_CHARACTERS, which shared passages can amplify."""
    if character_count > MAX_CONTEXT_CHARACTERS:
        raise UserError(
            f"Passages must total at most {MAX_CONTEXT_CHARACTERS:,} characters, counted once per question "
            f"(got {character_count:,}). Split the questions into smaller sets."
        )


# Use a `type` statement, because `get_type_hints` strips the metadata of a bare `Annotated` from an operation.
type PackedQuestions = Annotated[
    list[Question],
    BeforeValidator(unpack_questions, json_schema_input_type=list[Question] | PassageTable),
    PlainSerializer(pack_questions, when_used="json"),
]
