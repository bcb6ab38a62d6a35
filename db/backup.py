"""Online backup and restore of the database."""

from pathlib import Path

import duckdb
from sqlmodel import SQLModel

from thinkworth.db.errors import StoreError
from thinkworth.db.sql import Result, copy_database, execute_sql
from thinkworth.db.store import Store
from thinkworth.db.tables import Credential, DeletedRun, StoredUser

_PRESERVED_TABLES = (StoredUser.__tablename__, Credential.__tablename__, DeletedRun.__tablename__)


def write_backup(store: Store, backup_path: Path, files: dict[str, str]) -> None:
    """Write a consistent snapshot and `files` to `backup_path`. A file copy would release the database's lock."""
    with store.attach_database(backup_path) as alias, store.begin_read() as session:
        copy_database(session, alias)
        execute_sql(session, f"DELETE FROM {alias}.credential")
        # The table already exists if the live database is a renamed backup file.
        statement = f"""CREATE OR REPLACE TABLE {alias}.backed_up_file AS
            SELECT unnest($names::TEXT[]) AS name, unnest($texts::TEXT[]) AS text"""
        execute_sql(session, statement, names=list(files), texts=list(files.values()))
        session.commit()


def migrate_backup(copy_path: Path) -> dict[str, str]:
    """Migrate the backup at `copy_path` to the current schema, and return its embedded files."""
    files: dict[str, str] = {}
    try:
        with duckdb.connect(copy_path, read_only=True) as connection:
            tables = set(Result(connection.execute("SHOW TABLES")).to_list(str))
            if "backed_up_file" in tables:
                files = Result(connection.execute("SELECT name, text FROM backed_up_file")).to_dict(str, str)
    except duckdb.Error:
        tables = set()
    if not {"alembic_version", "run", "answer"} <= tables:
        raise StoreError("The file is damaged or is not a Thinkworth backup. Create one with `thinkworth backup FILE`.")
    Store(copy_path).close()
    return files


def restore_backup(store: Store, backup_path: Path) -> None:
    """Atomically replace every table from `backup_path`, except that users and run tombstones are merged.

    Tokens are not restored, since they may have been revoked after the backup.
    """
    try:
        with store.attach_database(backup_path) as alias, store.begin_write() as session:
            for table in SQLModel.metadata.tables.keys() - _PRESERVED_TABLES:
                execute_sql(session, f"DELETE FROM {table}; INSERT INTO {table} BY NAME FROM {alias}.{table}")
            execute_sql(session, f"INSERT OR IGNORE INTO deleted_run BY NAME FROM {alias}.deleted_run")
            on_conflict = "DO UPDATE SET revoked_at = coalesce(revoked_at, excluded.revoked_at)"
            execute_sql(session, f"INSERT INTO person BY NAME FROM {alias}.person ON CONFLICT {on_conflict}")
    except duckdb.Error as error:
        raise StoreError(f"Cannot read the backup ({error}). The database is unchanged; use another backup.") from error
