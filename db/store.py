"""The database file: connections, migration, compaction and serialized writes."""

import shutil
import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache, wraps
from pathlib import Path
from typing import Concatenate

import duckdb
from sqlalchemy import URL
from sqlalchemy.exc import DBAPIError
from sqlmodel import Session, SQLModel, create_engine
from sqlmodel.sql.expression import SelectOfScalar

from thinkworth.db.errors import StoreError, StoreUnavailableError
from thinkworth.db.sql import Result, copy_database, execute_sql, fetch_result
from thinkworth.db.tables import Run

SCHEMA_VERSION = "0004"  # revision id of the latest migration
NEW_RUN_SCOPE = "new run"  # the write scope for inserting a run
MEMORY_LIMIT = "1GB"
IDLE_TIMEOUT_SECONDS = 10  # timeout of `compact` while readers are active
RESERVED_BYTES = 4 * 2**20  # disk space that bulk writes may not use, so that cancellation and sign-in still work


class Store:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._write_counts: Counter[Hashable] = Counter()
        self._write_lock = threading.Lock()
        self._reader_count, self._readers_changed = 0, threading.Condition()
        settings = {"memory_limit": MEMORY_LIMIT, "autoinstall_known_extensions": False}
        # By default DuckDB retains up to 500 MB of freed memory.
        settings |= dict.fromkeys(("allocator_flush_threshold", "allocator_bulk_deallocation_flush_threshold"), "1MB")
        self._engine = create_engine(
            URL.create("duckdb", database=str(path)), connect_args={"config": settings}, max_overflow=-1
        )
        try:
            self._migrate_schema()
        except DBAPIError as error:
            raise StoreError(
                f"Cannot open {path}: {error.orig}\n"
                "Close any other program that has it open. If it is damaged, rename it and its .wal file, "
                "then run `thinkworth restore`."
            ) from error

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def begin_read(self) -> Iterator[Session]:
        with self._count_reader(), self._handle_disk_full(), Session(self._engine) as session:
            yield session

    @contextmanager
    def _count_reader(self) -> Iterator[None]:
        """Register a reader, which prevents `compact` from replacing the file."""
        with self._readers_changed:
            self._reader_count += 1
        try:
            yield
        finally:
            with self._readers_changed:
                self._reader_count -= 1
                self._readers_changed.notify_all()

    @contextmanager
    def begin_write(self, scope: Hashable = None) -> Iterator[Session]:
        """Open a write transaction. Let errors propagate: after one, DuckDB's commit succeeds but saves nothing.

        `scope`, such as a run id, limits cache invalidation to that scope. None invalidates every cache.
        """
        with self._write_lock, self._handle_disk_full():
            try:
                with Session(self._engine, expire_on_commit=False) as session, session.begin():
                    yield session
            finally:  # a commit can succeed and its checkpoint still fail
                self._write_counts[scope] += 1

    @contextmanager
    def attach_database(self, path: Path) -> Iterator[str]:
        """Attach another database file, creating it if necessary, and yield its alias."""
        alias, escaped_path = f"other_{id(path)}", str(path).replace("'", "''")  # ATTACH takes no parameters
        with self._count_reader():
            with self.begin_read() as session:
                execute_sql(session, f"ATTACH '{escaped_path}' AS {alias} (TYPE duckdb)")
                session.commit()
            try:
                yield alias
            finally:
                with self.begin_read() as session:
                    execute_sql(session, f"DETACH DATABASE IF EXISTS {alias}")
                    session.commit()

    def get_revision(self, scope: Hashable) -> tuple[int, int]:
        """Return a cache key that changes with every write that may affect `scope`."""
        return self._write_counts[None], self._write_counts[scope]

    def require_disk_space(self) -> None:
        """Raise if the disk is too full for a bulk write. A checkpoint needs about the write-ahead log's size."""
        if shutil.disk_usage(self.path.parent).free < RESERVED_BYTES + self._get_log_bytes():
            raise self._build_disk_full_error()

    def _get_log_bytes(self) -> int:
        with suppress(FileNotFoundError):
            return Path(f"{self.path.resolve()}.wal").stat().st_size
        return 0

    @contextmanager
    def _handle_disk_full(self) -> Iterator[None]:
        try:
            yield
        except (duckdb.Error, DBAPIError) as error:
            if not any(message in str(error) for message in ("No space left on device", "Disk quota exceeded")):
                raise
            self._engine.dispose()  # a failed checkpoint invalidates the database until it is reopened
            raise self._build_disk_full_error() from error

    def _build_disk_full_error(self) -> StoreUnavailableError:
        return StoreUnavailableError(f"The disk that contains {self.path.parent} is full. Free some space there.")

    def fetch_result(self, query: str, **parameters: object) -> Result:
        with self.begin_read() as session:
            return fetch_result(session, query, **parameters)

    def fetch_models[T](self, query: SelectOfScalar[T]) -> list[T]:
        with self.begin_read() as session:
            return list(session.exec(query))

    def get_model[T: SQLModel](self, table: type[T], primary_key: object) -> T | None:
        with self.begin_read() as session:
            return session.get(table, primary_key)

    def execute_write(self, statement: str, scope: Hashable = None, /, **parameters: object) -> None:
        with self.begin_write(scope) as session:
            execute_sql(session, statement, **parameters)

    def _migrate_schema(self) -> None:
        tables = self.fetch_result("SHOW TABLES").to_list(str)
        self._delete_compacted_copy()  # a process killed during `compact` leaves this file behind
        if "alembic_version" in tables and self.fetch_result("FROM alembic_version").to_list(str) == [SCHEMA_VERSION]:
            return
        if tables:
            self._upgrade_schema()
        else:
            self._create_schema()
        # A kill while a schema change is only in the write-ahead log can leave the file unreadable.
        with self._engine.connect() as connection:
            connection.exec_driver_sql("CHECKPOINT")
        query = "SELECT free_blocks > used_blocks FROM pragma_database_size() WHERE database_name = current_database()"
        if tables and self.fetch_result(query).to_list(bool) == [True]:
            self.compact()

    @property
    def _compacted_path(self) -> Path:
        return Path(f"{self.path.resolve()}.compacted")

    def _delete_compacted_copy(self) -> None:
        for suffix in ("", ".wal"):
            Path(f"{self._compacted_path}{suffix}").unlink(missing_ok=True)

    def compact(self) -> int | None:
        """Rewrite the database file and return the bytes freed, or None on a full disk or a reader timeout.

        DuckDB retains deleted rows until most of their row group is deleted, and only truncates trailing free blocks.
        Writes block until this returns. Reads block only while the file is replaced.
        """
        with self._write_lock, suppress(StoreUnavailableError):  # on a full disk, the original file is still valid
            previous_bytes = self.path.stat().st_size + self._get_log_bytes()
            try:
                with self.attach_database(self._compacted_path) as alias, self.begin_read() as session:
                    copy_database(session, alias)
                    session.commit()
                    execute_sql(session, f"CHECKPOINT {alias}")  # DETACH also checkpoints, but ignores a failure
                with self._readers_changed:
                    if self._readers_changed.wait_for(lambda: not self._reader_count, IDLE_TIMEOUT_SECONDS):
                        self.close()
                        if self._is_file_released():
                            shutil.copymode(self.path, self._compacted_path)
                            self._compacted_path.replace(self.path.resolve())
                            return max(previous_bytes - self.path.stat().st_size, 0)
            finally:
                self._delete_compacted_copy()
        return None

    def _is_file_released(self) -> bool:
        """Return whether the file can be replaced without loss.

        DuckDB shares one instance per path, so a connection that outlived `close` would send later writes to the
        replaced file. A leftover write-ahead log would be replayed on the new one.
        """
        try:
            duckdb.connect(self.path, read_only=True).close()  # fails while a read-write instance exists
        except duckdb.ConnectionException:
            return False
        return not self._get_log_bytes()

    def _create_schema(self) -> None:
        """Create the current schema directly, which avoids importing alembic on first use."""
        with self._engine.begin() as connection:
            Run.metadata.create_all(connection, checkfirst=False)
            connection.exec_driver_sql("CREATE TABLE alembic_version (version_num VARCHAR PRIMARY KEY)")
            connection.exec_driver_sql(f"INSERT INTO alembic_version VALUES ('{SCHEMA_VERSION}')")

    def _upgrade_schema(self) -> None:
        from alembic import command
        from alembic.config import Config
        from alembic.util import CommandError

        try:
            with self._engine.begin() as connection:
                config = Config(attributes={"connection": connection})
                config.set_main_option(
                    "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
                )
                command.upgrade(config, "head")
        except CommandError as error:  # the stored revision is unknown
            self.close()
            raise StoreError(f"{self.path} has the schema of a newer Thinkworth. Upgrade to open it.") from error


def cache_until_write[**P, T](
    query: Callable[Concatenate[Store, int, P], T],
) -> Callable[Concatenate[Store, int, P], T]:
    """Cache the results of a per-run `query` until a write affects the run, since polling competes with inference.

    Callers share the result and must not mutate it.
    """
    cached_query: Callable[..., T] = lru_cache(maxsize=16)(lambda revision, *args, **kwargs: query(*args, **kwargs))

    @wraps(query)
    def run_query(store: Store, run_id: int, /, *args: P.args, **kwargs: P.kwargs) -> T:
        revision = store.get_revision(run_id), store.get_revision(NEW_RUN_SCOPE)
        return cached_query(revision, store, run_id, *args, **kwargs)

    return run_query
