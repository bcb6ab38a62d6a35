"""Backup and restore of all data as one file. Both work while runs are active."""

import shutil
from datetime import datetime
from pathlib import Path

from thinkworth.db import backup
from thinkworth.db.store import Store
from thinkworth.runner import paths
from thinkworth.runner.auth import allowlist
from thinkworth.runner.errors import UserError
from thinkworth.runner.service.operations import operation
from thinkworth.runner.service.queue.run_queue import RunQueue


class BackupService:
    def __init__(self, store: Store, queue: RunQueue) -> None:
        self._store, self._queue, self._home = store, queue, store.path.parent

    @operation("POST", "/backup", "operator")
    def create_backup(self, path: str, replace: bool = False) -> None:
        """Write a consistent snapshot of all data to `path` on the dashboard's machine."""
        target_path = Path(path).resolve()
        if target_path.parent == self._home.resolve() and target_path.name.startswith("thinkworth."):
            raise UserError(f"{target_path} is reserved for the database. Choose another file name.")
        if target_path.exists() and not replace:
            raise UserError(f"{target_path} already exists. Choose another name, or add --force to replace it.")
        allowlist_path = self._home / allowlist.FILE_NAME
        try:
            files = {allowlist.FILE_NAME: allowlist_path.read_text()} if allowlist_path.exists() else {}
            with paths.write_atomically(target_path) as temp_path:
                backup.write_backup(self._store, temp_path, files)
                temp_path.chmod(0o600)
        except OSError as error:
            raise UserError(f"Cannot write {target_path}: {error.strerror}. Choose another path.") from error

    @operation("POST", "/restore", "operator")
    def restore_backup(self, path: str) -> str:
        """Replace all data with the backup at `path` on the dashboard's machine. Return the previous data's path."""
        if (source_path := Path(path)).exists() and source_path.samefile(self._store.path):
            raise UserError(f"{source_path} is the open database. Specify a file created by `thinkworth backup`.")
        undo_path = self._home / f"before-restore-{datetime.now():%Y%m%d-%H%M%S-%f}.duckdb"
        with paths.create_temporary_directory(self._home) as directory:
            try:
                copy_path = Path(shutil.copyfile(source_path, directory / "backup.duckdb"))
                if (wal_path := Path(f"{source_path}.wal")).exists():  # after a crash, the last writes are in the WAL
                    shutil.copyfile(wal_path, f"{copy_path}.wal")
            except OSError as error:
                raise UserError(f"Cannot copy {source_path}: {error.strerror}. Nothing was changed.") from error
            files = backup.migrate_backup(copy_path)
            with self._queue.suspend_claims():
                self.create_backup(str(undo_path))
                backup.restore_backup(self._store, copy_path)
        if allowlist.FILE_NAME in files:
            with paths.write_atomically(self._home / allowlist.FILE_NAME) as temp_path:
                temp_path.write_text(files[allowlist.FILE_NAME])
        return str(undo_path)
