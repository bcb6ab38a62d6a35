"""Run deletion and database compaction."""

from pydantic import BaseModel

from thinkworth.db import judging
from thinkworth.db.run_deletion import delete_inactive_run
from thinkworth.db.store import Store
from thinkworth.runner.errors import ConflictError
from thinkworth.runner.service.change_log import record_change
from thinkworth.runner.service.operations import operation
from thinkworth.runner.service.queue.run_queue import RunQueue
from thinkworth.runner.service.runs.lifecycle import load_run


class DeletionResult(BaseModel):
    run_id: int
    freed_bytes: int | None  # None if the database could not be compacted

    @property
    def summary(self) -> str:
        if self.freed_bytes is None:
            cause = "The database was busy or the disk was too full to compact it"
            return f"Deleted run {self.run_id}. {cause}, so the space is freed by the next deletion."
        megabytes = round(self.freed_bytes / 1e6, 1)
        return f"Deleted run {self.run_id}{f', and freed {megabytes:,} MB' if megabytes else ''}."


class RunDeletionService:
    def __init__(self, store: Store, queue: RunQueue) -> None:
        self._store, self._queue = store, queue

    @operation("DELETE", "/runs/{run_id}")
    def delete_run(self, run_id: int) -> DeletionResult:
        """Delete an inactive run and compact the database. Its id is never reused."""
        name = load_run(self._store, run_id).name
        with self._queue.release_run(run_id):
            if (job := judging.find_job(self._store, run_id)) and job.status in ("running", "cancelling"):
                raise ConflictError(f"A model is judging run {run_id}. Stop the judge, or retry when it ends.")
            if not delete_inactive_run(self._store, run_id):
                raise ConflictError(f"Run {run_id} is queued or running. Cancel it, then delete it.")
        record_change(self._store, f"run:{run_id}", f'Deleted the run "{name}".')
        for log_path in (self._store.path.parent / "logs").glob(f"run-{run_id}-*"):
            log_path.unlink(missing_ok=True)
        return DeletionResult(run_id=run_id, freed_bytes=self._store.compact())
