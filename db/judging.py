"""The judge's jobs, its cache of verdicts, and the replies that it reads."""

from collections.abc import Collection, Mapping, Sequence

from sqlmodel import col, select

from thinkworth.db.answers import OUTCOME
from thinkworth.db.preferences import IS_COMPARABLE, PREFERENCE_QUESTIONS
from thinkworth.db.runs import require_run
from thinkworth.db.sql import Record, fetch_result, insert_columns, register_incoming
from thinkworth.db.store import Store
from thinkworth.db.tables import ACTIVE_STATUSES, PENDING_REASON, JudgeJob, JudgeVerdict, RunStatus

# Jobs have their own write scope, since their progress invalidates no cached result of a run.
_JOB_SCOPE = "judge jobs"


def save_job(store: Store, job: JudgeJob) -> None:
    """Insert `job`, or replace its run's previous job."""
    with store.begin_write(_JOB_SCOPE) as session:
        require_run(session, job.run_id)
        session.merge(job)


def find_job(store: Store, run_id: int | None = None) -> JudgeJob | None:
    """Return the job of `run_id` or, by default, the latest job. An active job precedes every other."""
    query = select(JudgeJob).filter_by(**({} if run_id is None else {"run_id": run_id}))
    order = col(JudgeJob.status).in_(ACTIVE_STATUSES).desc(), col(JudgeJob.queued_at).desc()
    return next(iter(store.fetch_models(query.order_by(*order).limit(1))), None)


def update_job(store: Store, run_id: int, from_statuses: Collection[RunStatus], **values: object) -> bool:
    """Set `values` if the job's status is in `from_statuses`, and return whether they were set."""
    with store.begin_write(_JOB_SCOPE) as session:
        if (job := session.get(JudgeJob, run_id)) is None or job.status not in from_statuses:
            return False
        job.sqlmodel_update(values)
    return True


def find_verdicts(store: Store, request_hashes: Sequence[str]) -> dict[str, bool]:
    query = (
        "SELECT request_hash, passed FROM judge_verdict WHERE request_hash IN (SELECT request_hash::TEXT FROM incoming)"
    )
    with store.begin_read() as session, register_incoming(session, {"request_hash": request_hashes}):
        return fetch_result(session, query).to_dict(str, bool)


def add_verdicts(store: Store, verdicts: Mapping[str, bool]) -> None:
    with store.begin_write(_JOB_SCOPE) as session:
        insert_columns(session, JudgeVerdict, {"request_hash": list(verdicts), "passed": list(verdicts.values())})


def load_gradable_replies(store: Store, run_id: int) -> list[Record]:
    """Load the replies that await review, and the comparable replies to `preference` questions (`is_preference`)."""
    query = f"""SELECT configuration, question, repeat, content, starts_in_thinking, tool_calls,
            question IN {PREFERENCE_QUESTIONS} AS is_preference
        FROM answer a WHERE run_id = $run_id AND why != $pending
            AND if(is_preference, {IS_COMPARABLE}, {OUTCOME} = 'review')"""
    return store.fetch_result(query, run_id=run_id, pending=PENDING_REASON).to_records()


def has_preference_question(store: Store, run_id: int, positions: Collection[int]) -> bool:
    """Return whether one of the questions at `positions` has the type `preference`."""
    query = f"SELECT EXISTS (FROM {PREFERENCE_QUESTIONS} WHERE position IN (SELECT unnest($positions::INTEGER[])))"
    return store.fetch_result(query, run_id=run_id, positions=list(positions)).to_value(bool)
