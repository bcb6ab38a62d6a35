"""Store each passage once, record versions with each run, and add the change history and run tombstones."""

import sqlalchemy as sa
from alembic import op
from sqlmodel import Session

from thinkworth.db.passages import insert_passages, split_record
from thinkworth.db.sql import execute_sql, register_incoming

revision = "0003"
down_revision = "0002"

BATCH_BYTES = 16 * 2**20
MIN_BATCH_ROWS = 32


def upgrade() -> None:
    op.add_column("run", sa.Column("scorer_version", sa.Integer))
    op.add_column("run", sa.Column("previous_scorer_version", sa.Integer))
    op.add_column("run", sa.Column("thinkworth_version", sa.String))
    # Earlier formats imply the scorer's version, but not Thinkworth's: a run may predate its database's format.
    op.execute("UPDATE run SET scorer_version = 1")
    op.create_table(
        "passage", sa.Column("digest", sa.String, primary_key=True), sa.Column("text", sa.String, nullable=False)
    )
    op.create_table(
        "change",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("subject", "summary", "who")),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table("deleted_run", sa.Column("id", sa.Integer, primary_key=True, autoincrement=False))
    # Copy to a new table, because an UPDATE retains every old record in memory until the commit.
    op.rename_table("question", "question_0002")
    op.create_table(
        "question",
        *(sa.Column(name, sa.Integer, primary_key=True, autoincrement=False) for name in ("set_id", "position")),
        *(sa.Column(name, sa.String, nullable=False) for name in ("id", "category", "question", "digest", "record")),
        sa.Column("context_digest", sa.String),
    )
    with Session(op.get_bind()) as session:
        _copy_questions(session)
    op.drop_table("question_0002")


def _copy_questions(session: Session) -> None:
    """Copy the question rows in batches of about BATCH_BYTES, estimated from the previous batch."""
    passages: dict[str, bytes] = {}
    row_ids, records, context_digests = [], [], []
    (end_row_id,) = execute_sql(session, "SELECT coalesce(max(rowid) + 1, 0) FROM question_0002").fetchall()[0]
    start, batch_rows = 0, MIN_BATCH_ROWS
    while start < end_row_id:
        query = "SELECT rowid, encode(record) FROM question_0002 WHERE rowid >= $start AND rowid < $stop"
        batch_bytes = 0
        for row_id, full_record in execute_sql(session, query, start=start, stop=start + batch_rows).fetchall():
            record, context_digest = split_record(full_record, passages)
            row_ids.append(row_id)
            records.append(record)
            context_digests.append(context_digest)
            batch_bytes += len(full_record)
        start += batch_rows
        batch_rows = max(MIN_BATCH_ROWS, min(2048, 2 * batch_rows, batch_rows * BATCH_BYTES // (batch_bytes + 1)))
    insert_passages(session, passages)
    if row_ids:
        with register_incoming(session, {"row_id": row_ids, "record": records, "context_digest": context_digests}):
            execute_sql(
                session,
                """INSERT INTO question BY NAME
                   SELECT old.* EXCLUDE record, decode(incoming.record) AS record, context_digest
                   FROM question_0002 old JOIN incoming ON old.rowid = row_id ORDER BY row_id""",
            )
