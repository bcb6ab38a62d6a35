"""Question sets, their versions and their questions."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import batched
from typing import NamedTuple

from sqlmodel import Session, col, select

from thinkworth.db import passages
from thinkworth.db.sql import Record, execute_sql, fetch_result, get_next_id, register_incoming
from thinkworth.db.store import Store
from thinkworth.db.tables import QuestionSet, StoredQuestion

QUESTIONS_WITH_ACCEPTED = """question LEFT JOIN (
    SELECT question_digest AS digest, list(answer ORDER BY created_at) AS accepted
    FROM accepted_answer GROUP BY ALL) USING (digest)"""


class QuestionRow(NamedTuple):
    """A stored question, without its set id and position."""

    id: str
    category: str
    question: str
    digest: str
    record: bytes  # UTF-8 JSON; as a str, one CJK character would double the record's memory


class SplitRow(NamedTuple):
    """A row whose record excludes its context, and that context, which other rows may share."""

    row: QuestionRow
    context: str

    def join_context(self) -> QuestionRow:
        return self.row._replace(record=passages.join_record(self.row.record, self.context))


@dataclass(frozen=True)
class PackedRows:
    """A version's questions, with deduplicated passages."""

    rows: list[QuestionRow]  # each row's `record` excludes its context
    context_digests: list[str | None]
    passages: dict[str, bytes]
    digest: str  # SHA-256 of the full records, joined by newlines


def pack_rows(rows: Iterable[QuestionRow]) -> PackedRows:
    """Extract the passages from `rows`. Pass a lazy iterable, since each full record contains its passage."""
    split_rows, context_digests, set_digest = [], [], hashlib.sha256()
    distinct_passages: dict[str, bytes] = {}
    for position, row in enumerate(rows):
        set_digest.update(b"\n" + row.record if position else row.record)
        record, context_digest = passages.split_record(row.record, distinct_passages)
        split_rows.append(row._replace(record=record))
        context_digests.append(context_digest)
    return PackedRows(split_rows, context_digests, distinct_passages, set_digest.hexdigest())


def insert_rows(session: Session, set_id: int, packed_set: PackedRows) -> None:
    passages.insert_passages(session, packed_set.passages)
    rows = ((set_id, index, packed_set.context_digests[index], *row) for index, row in enumerate(packed_set.rows))
    column_names = "set_id", "position", "context_digest", *QuestionRow._fields
    statement = "INSERT INTO question BY NAME SELECT * REPLACE (decode(record) AS record) FROM incoming"
    for batch in batched(rows, passages.INSERT_BATCH_SIZE, strict=False):
        with register_incoming(session, dict(zip(column_names, zip(*batch, strict=True), strict=True))):
            execute_sql(session, statement)


def save_set(store: Store, name: str, source: str, packed_set: PackedRows, *, listed: bool) -> QuestionSet:
    """Add a version of the set `name`, unless the latest version's digest equals that of `packed_set`."""
    with store.begin_write() as session:
        query = select(QuestionSet).where(QuestionSet.name == name, QuestionSet.listed == listed)
        latest_set = session.exec(query.order_by(col(QuestionSet.id).desc())).first()
        if latest_set and latest_set.digest == packed_set.digest:
            # Deleting an unlisted set's last run, or a set that no run uses, leaves its row without questions.
            if not session.get(StoredQuestion, (latest_set.id, 0)):
                insert_rows(session, latest_set.id, packed_set)
            return latest_set
        new_version = QuestionSet(
            id=get_next_id(session, QuestionSet),
            name=name,
            version=latest_set.version + 1 if latest_set else 1,
            source=source,
            size=len(packed_set.rows),
            digest=packed_set.digest,
            listed=listed,
        )
        session.add(new_version)
        insert_rows(session, new_version.id, packed_set)
    return new_version


def get_set(store: Store, set_id: int) -> QuestionSet | None:
    return store.get_model(QuestionSet, set_id)


def list_sets(store: Store) -> list[QuestionSet]:
    """Return every version of every set that has not been deleted, newest first."""
    return store.fetch_models(select(QuestionSet).where(QuestionSet.listed).order_by(col(QuestionSet.id).desc()))


class QuestionRecord(NamedTuple):
    position: int
    record: str  # the question as JSON, without its context
    context: str
    accepted: list[str] | None  # accepted answers that reviewers added


def load_record_range(store: Store, set_id: int, start: int, stop: int) -> list[QuestionRecord]:
    return _select_records(store, "position >= $start AND position < $stop", set_id=set_id, start=start, stop=stop)


def load_records_at(store: Store, set_id: int, positions: Sequence[int]) -> list[QuestionRecord]:
    condition = "position IN (SELECT unnest($positions::INTEGER[]))"
    return _select_records(store, condition, set_id=set_id, positions=list(positions))


def _select_records(store: Store, condition: str, **parameters: object) -> list[QuestionRecord]:
    query = f"""SELECT position, record, context_digest, accepted FROM {QUESTIONS_WITH_ACCEPTED}
                WHERE set_id = $set_id AND {condition} ORDER BY position"""
    return [
        QuestionRecord(**record, context=context)
        for record, context in _fetch_with_contexts(store, query, **parameters)
    ]


def load_split_rows(store: Store, set_id: int) -> list[SplitRow]:
    query = """SELECT id, category, question, digest, encode(record) AS record, context_digest FROM question
               WHERE set_id = $set_id ORDER BY position"""
    records = _fetch_with_contexts(store, query, set_id=set_id)
    return [SplitRow(QuestionRow(**record), context) for record, context in records]


def _fetch_with_contexts(store: Store, query: str, **parameters: object) -> Iterator[tuple[Record, str]]:
    """Return each record without its `context_digest` column, paired with that passage's text."""
    with store.begin_read() as session:
        records = fetch_result(session, query, **parameters).to_records()
        contexts = passages.load_passages(session, (record["context_digest"] for record in records))
    return ((record, contexts[record.pop("context_digest")]) for record in records)


def search_questions(store: Store, set_id: int, text: str) -> list[int]:
    """Return the positions of the questions whose id, category or question contains `text`, ignoring case."""
    query = """SELECT position FROM question WHERE set_id = $set_id
               AND contains(lower(concat_ws(chr(10), id, category, question)), lower($text)) ORDER BY position"""
    return store.fetch_result(query, set_id=set_id, text=text).to_list(int)


def find_position(store: Store, set_id: int, question_id: str) -> int | None:
    query = "SELECT position FROM question WHERE set_id = $set_id AND id = $id"
    return next(iter(store.fetch_result(query, set_id=set_id, id=question_id).to_list(int)), None)


def has_common_prefix(store: Store, first_set_id: int, second_set_id: int, prefix_length: int) -> bool:
    """Return whether two versions begin with the same `prefix_length` questions."""
    query = """SELECT count(*) = $count FROM question a JOIN question b USING (position, id, category, digest)
               WHERE a.set_id = $first AND b.set_id = $second AND position < $count"""
    return store.fetch_result(query, first=first_set_id, second=second_set_id, count=prefix_length).to_value(bool)


def rename_set(store: Store, name: str, new_name: str) -> None:
    store.execute_write("UPDATE question_set SET name = $new WHERE name = $name AND listed", new=new_name, name=name)


def delete_set(store: Store, name: str) -> None:
    """Unlist every version of the set `name`, and delete the questions of the versions that no run uses."""
    unused_ids = "SELECT id FROM question_set WHERE name = $name AND listed AND id NOT IN (SELECT set_id FROM run)"
    with store.begin_write() as session:
        execute_sql(session, f"DELETE FROM question WHERE set_id IN ({unused_ids})", name=name)
        passages.delete_unused_passages(session)
        execute_sql(session, "UPDATE question_set SET listed = false WHERE name = $name", name=name)
