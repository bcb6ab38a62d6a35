"""Deletion of a run and of the rows that no other run references."""

from thinkworth.db.passages import delete_unused_passages
from thinkworth.db.runs import require_run
from thinkworth.db.sql import execute_sql
from thinkworth.db.store import Store
from thinkworth.db.tables import (
    ACTIVE_STATUSES,
    Answer,
    JudgeJob,
    Override,
    PlannedQuestion,
    Preference,
    StoredConfiguration,
)


def delete_inactive_run(store: Store, run_id: int) -> bool:
    """Delete the run in one transaction, unless it is active, and return whether it was deleted.

    Other runs are unaffected, since a reused answer is a full copy.
    """
    with store.begin_write() as session:
        if (run := require_run(session, run_id)).status in ACTIVE_STATUSES:
            return False
        for table in (Answer, JudgeJob, Override, PlannedQuestion, Preference, StoredConfiguration):
            execute_sql(session, f"DELETE FROM {table.__tablename__} WHERE run_id = $run_id", run_id=run_id)
        execute_sql(session, "DELETE FROM change WHERE subject = $subject", subject=f"run:{run_id}")
        execute_sql(session, "DELETE FROM run WHERE id = $run_id", run_id=run_id)
        # The tombstone already exists if the run was restored from a backup.
        execute_sql(session, "INSERT OR IGNORE INTO deleted_run (id) VALUES ($run_id)", run_id=run_id)
        unused_ids = "SELECT id FROM question_set WHERE id = $id AND NOT listed EXCEPT SELECT set_id FROM run"
        execute_sql(session, f"DELETE FROM question WHERE set_id IN ({unused_ids})", id=run.set_id)
        delete_unused_passages(session)
    return True
