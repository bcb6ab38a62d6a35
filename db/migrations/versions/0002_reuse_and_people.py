"""Add answer reuse, early stopping, users and credentials."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    for name in ("started_by", "stops"):
        op.add_column("run", sa.Column(name, sa.String))
    for name in ("machine", "request_hash", "prompt_hash"):
        op.add_column("answer", sa.Column(name, sa.String))
    op.add_column("answer", sa.Column("reused_from", sa.Integer))
    op.create_table(
        "person",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("role", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("revoked_at", sa.DateTime(timezone=True)),
    )
    op.create_table(
        "credential",
        sa.Column("hash", sa.String, primary_key=True),
        sa.Column("person_id", sa.String, nullable=False),
        sa.Column("kind", sa.String, nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
    )
