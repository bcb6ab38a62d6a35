"""Import replies that were generated elsewhere: rows of a table, Inspect logs and promptfoo results."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.limits import MAX_ANSWERS
from thinkworth.runner.importing.results.inspect_logs import read_inspect_log
from thinkworth.runner.importing.results.merging import merge_sources
from thinkworth.runner.importing.results.promptfoo_results import read_promptfoo_results
from thinkworth.runner.importing.results.records import ImportedReply, ReplySource
from thinkworth.runner.importing.results.rows import read_rows


class ReplyImport(NamedTuple):
    replies: list[ImportedReply]
    notes: list[str]


def read_replies(data: bytes, filename: str, mapping: Mapping[str, str | None] | None = None) -> list[ImportedReply]:
    """Return every reply in one file, or raise a UserError that lists the invalid rows."""
    return read_reply_files([(filename, data)], mapping).replies


def read_reply_files(
    files: Iterable[tuple[str, bytes]], mapping: Mapping[str, str | None] | None = None, scorer: str | None = None
) -> ReplyImport:
    """Merge the replies in `files`, which are pairs of a unique name and content.

    `mapping` corrects the columns of tables, and `scorer` selects the scorer of Inspect logs.
    """
    sources: list[ReplySource] = []
    for filename, data in files:
        sources += _read_file(data, filename, mapping or {}, scorer)
        if (reply_count := sum(len(source.replies) for source in sources)) > MAX_ANSWERS:
            raise UserError(f"A run has at most {MAX_ANSWERS:,} answers (got {reply_count:,}). Score fewer files.")
    if scorer is not None and not any(source.scorer for source in sources):
        raise UserError("A scorer can be chosen only for Inspect logs, and none of the files is one.")
    replies = merge_sources(sources)
    notes = list(dict.fromkeys(note for source in sources for note in source.notes))
    scored_replies = [reply for reply in replies if not reply.error]
    if count := sum(reply.question.type == "preference" for reply in scored_replies):
        notes.append(f"With no expected answer or grade, {format_count(count, 'answer')} will be compared in review.")
    if count := sum(reply.grade.is_correct is None for reply in scored_replies if reply.grade):
        notes.append(
            f"With a grade that is neither right nor wrong, {format_count(count, 'answer')} will go to review."
        )
    return ReplyImport(replies, notes)


def _read_file(data: bytes, filename: str, mapping: Mapping[str, str | None], scorer: str | None) -> list[ReplySource]:
    try:
        sources = read_inspect_log(data, filename, scorer) or read_promptfoo_results(data, filename)
    except UserError as error:
        raise UserError(f"{filename}: {error}") from None
    return sources or read_rows(data, filename, mapping)
