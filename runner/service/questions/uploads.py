"""Parsing of a question file uploaded as the body of an API request."""

from typing import TYPE_CHECKING

from pydantic import BaseModel, TypeAdapter
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.questions.question import Message, Question
from thinkworth.runner.validation import translate_validation_errors

if TYPE_CHECKING:
    from thinkworth.runner.importing.questions import ImportPreview


class SuggestedFix(BaseModel, from_attributes=True):
    action: str
    mapping: dict[str, str | None]  # corrections to merge into the request's `mapping`


class InvalidRow(BaseModel, from_attributes=True):
    row: int | None  # row number; None for a file-level error
    where: str
    cause: str
    fixes: list[SuggestedFix]


class FilePreview(BaseModel):
    mapping: dict[str, str | None]
    paths: list[str]  # field paths that can be mapped in addition to the columns
    sheets: list[str]
    sheet: str | None
    size: int  # the number of valid rows
    questions: list[Question]  # the first `show` questions
    messages: list[list[Message]]  # the request messages for each of `questions`
    problems: list[InvalidRow]
    notes: list[str]

    @classmethod
    def from_preview(cls, preview: ImportPreview, limit: int) -> FilePreview:
        sample = preview.questions[: max(limit, 0)]
        return cls(
            mapping=preview.mapping,
            paths=list(preview.paths),
            sheets=preview.sheets,
            sheet=preview.sheet,
            size=len(preview.questions),
            questions=sample,
            messages=[build_messages(question) for question in sample],
            problems=[InvalidRow.model_validate(row_error) for row_error in preview.problems],
            notes=preview.notes,
        )


async def read_upload(
    request: Request, filename: str, mapping: str, sheet: str | None, sample_size: int | None, seed: int
) -> ImportPreview:
    from thinkworth.runner.importing.questions import preview_questions

    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise UserError("The body must be the file's bytes, not a multipart form: with curl, use --data-binary @FILE.")
    with translate_validation_errors('the mapping, which is JSON such as {"Frage": "question", "Notiz": null}'):
        column_mapping = TypeAdapter(dict[str, str | None]).validate_json(mapping)
    data = await _read_body(request)
    return await run_in_threadpool(preview_questions, data, filename, column_mapping, sheet, sample_size, seed)


async def _read_body(request: Request) -> bytes:
    """Read the body, checking the size limit against Content-Length first and then against the bytes received."""

    body = bytearray()
    try:
        limits.FILE_SIZE.check_value(int(request.headers.get("content-length", 0)))
        async for chunk in request.stream():
            body += chunk
            limits.FILE_SIZE.check_value(len(body))
    except UserError as error:
        raise HTTPException(413, str(error)) from error
    return bytes(body)
