"""The initial schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "question_set",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("version", sa.Integer, nullable=False),
        sa.Column("source", sa.String, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("listed", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "question",
        sa.Column("set_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("id", sa.String, nullable=False),
        sa.Column("category", sa.String, nullable=False),
        sa.Column("question", sa.String, nullable=False),
        sa.Column("digest", sa.String, nullable=False),
        sa.Column("record", sa.String, nullable=False),
    )
    op.create_table(
        "accepted_answer",
        sa.Column("question_digest", sa.String, primary_key=True, autoincrement=False),
        sa.Column("answer", sa.String, primary_key=True, autoincrement=False),
        sa.Column("who", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "saved_template",
        sa.Column("name", sa.String, primary_key=True, autoincrement=False),
        sa.Column("version", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("text", sa.String, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "run",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("name", sa.String, nullable=False),
        sa.Column("status", sa.String, nullable=False),
        sa.Column("message", sa.String, nullable=False),
        sa.Column("spec", sa.String, nullable=False),
        sa.Column("set_id", sa.Integer, nullable=False),
        sa.Column("planned", sa.Integer, nullable=False),
        sa.Column("looked", sa.Boolean, nullable=False),
        sa.Column("imported", sa.Boolean, nullable=False),
        sa.Column("decision", sa.String),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("queued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.Column("seconds", sa.Double, nullable=False),
    )
    op.create_table(
        "planned_question",
        sa.Column("run_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("question", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("passage", sa.Integer, nullable=False),
        sa.Column("block", sa.Integer, nullable=False),
    )
    op.create_table(
        "configuration",
        sa.Column("run_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("model", sa.String, nullable=False),
        sa.Column("fingerprint", sa.String),
        sa.Column("setup", sa.String, nullable=False),
    )
    op.create_table(
        "answer",
        sa.Column("run_id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("configuration", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("question", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("repeat", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("outcome", sa.String, nullable=False),
        sa.Column("extracted", sa.String),
        sa.Column("why", sa.String, nullable=False),
        sa.Column("content", sa.String, nullable=False),
        sa.Column("reasoning", sa.String, nullable=False),
        sa.Column("tool_calls", sa.String),
        sa.Column("starts_in_thinking", sa.Boolean, nullable=False),
        sa.Column("finish_reason", sa.String),
        sa.Column("seed", sa.BigInteger),
        sa.Column("first_token_ms", sa.Double),
        sa.Column("first_answer_ms", sa.Double),
        sa.Column("total_ms", sa.Double),
        sa.Column("machine_ms", sa.Double),
        sa.Column("beside", sa.Integer),
        sa.Column("chunks", sa.Integer),
        sa.Column("prompt_tokens", sa.Integer),
        sa.Column("cached_tokens", sa.Integer),
        sa.Column("thinking_tokens", sa.Integer),
        sa.Column("answer_tokens", sa.Integer),
        sa.Column("completion_tokens", sa.Integer),
        sa.Column("thinking_chars", sa.Integer, nullable=False),
        sa.Column("leaked_thinking_chars", sa.Integer, nullable=False),
        sa.Column("answer_chars", sa.Integer, nullable=False),
        sa.Column("role_bleed", sa.Boolean, nullable=False),
        sa.Column("timings", sa.String),
        sa.Column("override", sa.String),
        sa.Column("overridden_by_model", sa.Boolean, nullable=False),
    )
    op.create_table(
        "override",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("run_id", sa.Integer, nullable=False),
        sa.Column("configuration", sa.Integer, nullable=False),
        sa.Column("question", sa.Integer, nullable=False),
        sa.Column("repeat", sa.Integer, nullable=False),
        sa.Column("outcome", sa.String),
        sa.Column("previous", sa.String, nullable=False),
        sa.Column("who", sa.String, nullable=False),
        sa.Column("by_model", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
    )
