"""Passages: each distinct `context` is stored once, and a question's record refers to it by digest."""

import hashlib
from collections.abc import Iterable, Mapping
from itertools import batched

from pydantic_core import to_json
from sqlmodel import Session

from thinkworth.db.sql import execute_sql, fetch_result, register_incoming

INSERT_BATCH_SIZE = 5_000  # rows per INSERT, which makes several in-memory copies of its input

# A record's fields are ordered id, category, context, question. Quotes inside a JSON string are escaped, so the first
# occurrence of either marker is a top-level key.
_CONTEXT_KEY, _QUESTION_KEY = b',"context":', b',"question":'


def split_record(record: bytes, passages: dict[str, bytes]) -> tuple[bytes, str | None]:
    """Return `record` without its context, and the context's digest. The context is added to `passages`, as JSON."""
    end = record.index(_QUESTION_KEY)
    if (start := record.find(_CONTEXT_KEY, 0, end)) < 0:
        return record, None
    context_json = record[start + len(_CONTEXT_KEY) : end]
    digest = hashlib.sha256(context_json).hexdigest()[:32]
    passages.setdefault(digest, context_json)
    return record[:start] + record[end:], digest


def join_record(record: bytes, context: str) -> bytes:
    """Invert `split_record`, byte for byte."""
    return record.replace(_QUESTION_KEY, _CONTEXT_KEY + to_json(context) + _QUESTION_KEY, 1) if context else record


def insert_passages(session: Session, passages: Mapping[str, bytes]) -> None:
    """Insert the passages that `split_record` collected, skipping those that are already stored."""
    if not passages:
        return
    # Use an anti join, because INSERT OR IGNORE slows down with every batch of a transaction.
    with register_incoming(session, {"digest": list(passages)}):
        new_digests = fetch_result(session, "SELECT digest FROM incoming ANTI JOIN passage USING (digest)").to_list(str)
    for digests in batched(new_digests, INSERT_BATCH_SIZE, strict=False):
        with register_incoming(session, {"digest": digests, "json": [passages[digest] for digest in digests]}):
            execute_sql(session, "INSERT INTO passage (digest, text) SELECT digest, decode(json) ->> '$' FROM incoming")


def load_passages(session: Session, digests: Iterable[str | None]) -> dict[str | None, str]:
    """Return each passage's text by digest, with "" for None. Callers share these strings among questions."""
    if not (distinct_digests := list(set(digests) - {None})):
        return {None: ""}
    with register_incoming(session, {"digest": distinct_digests}):  # avoid `Result`, which would copy every text
        rows = execute_sql(session, "SELECT digest, text FROM passage SEMI JOIN incoming USING (digest)").fetchall()
    return {None: "", **dict(rows)}


def delete_unused_passages(session: Session) -> None:
    execute_sql(session, "DELETE FROM passage WHERE NOT EXISTS (FROM question WHERE context_digest = passage.digest)")
