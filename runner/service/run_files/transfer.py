"""Export and import of run files."""

from base64 import b64encode
from pathlib import Path
from typing import Self

from pydantic import Base64Bytes, BaseModel

from thinkworth.db import transfer
from thinkworth.db.store import Store
from thinkworth.runner.service.operations import operation, requires_role
from thinkworth.runner.service.run_files import serialization
from thinkworth.runner.service.runs.lifecycle import load_run


class RunFile(BaseModel):
    """A run file's bytes, Base64-encoded in JSON."""

    data: Base64Bytes

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        return cls(data=b64encode(data))

    @classmethod
    def from_path(cls, path: Path) -> Self:
        """Read at most one byte more than the size limit, which the import enforces."""
        with path.open("rb") as stream:
            return cls.from_bytes(stream.read(serialization.MAX_FILE_BYTES + 1))


class RunFileOperations:
    def __init__(self, store: Store) -> None:
        self._store = store

    def _export_run(self, run_id: int) -> bytes:
        load_run(self._store, run_id)
        return serialization.serialize_run(transfer.load_snapshot(self._store, run_id))

    def _import_run(self, data: bytes) -> int:
        return transfer.insert_imported_run(self._store, serialization.deserialize_run(data))

    @operation("GET", "/runs/{run_id}/file")
    def export_file(self, run_id: int) -> RunFile:
        """Export the run as one file. An active run is exported as cancelled, with its stored answers."""
        return RunFile.from_bytes(self._export_run(run_id))

    @operation("POST", "/imported-runs")
    def import_file(self, file: RunFile) -> int:
        """Import a run file atomically, and return the new run's id."""
        return self._import_run(file.data)


class RunFileService(RunFileOperations):
    export_run = requires_role("viewer")(RunFileOperations._export_run)
    import_run = requires_role("editor")(RunFileOperations._import_run)
