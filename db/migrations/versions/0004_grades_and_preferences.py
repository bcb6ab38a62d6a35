"""Add ready-made grades, structured output results, pairwise preferences, and the judge's queue and cache."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("answer", sa.Column("grade", sa.Boolean))
    op.add_column("answer", sa.Column("schema_valid", sa.Boolean))
    op.add_column("answer", sa.Column("field_outcomes", sa.String))
    preference_key = ("run_id", "question", "repeat", "first", "second")
    op.create_table(
        "preference",
        *(sa.Column(name, sa.Integer, primary_key=True, autoincrement=False) for name in preference_key),
        sa.Column("by_model", sa.Boolean, primary_key=True),
        *(sa.Column(name, sa.String, nullable=False) for name in ("winner", "who")),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "judge_verdict",
        sa.Column("request_hash", sa.String, primary_key=True),
        sa.Column("passed", sa.Boolean, nullable=False),
    )
    op.create_table(
        "judge_job",
        sa.Column("run_id", sa.Integer, primary_key=True, autoincrement=False),
        *(sa.Column(name, sa.String, nullable=False) for name in ("status", "message", "spec", "judge")),
        *(sa.Column(name, sa.Integer, nullable=False) for name in ("correct", "wrong", "compared", "unclear")),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
    )
