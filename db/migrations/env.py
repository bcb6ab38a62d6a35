"""Alembic's entry point, run on the connection that `Store` provides."""

import duckdb_sqlalchemy.alembic_impl  # noqa: F401  (registers the DuckDB dialect)
from alembic import context

context.configure(connection=context.config.attributes["connection"])
context.run_migrations()
