"""Runs, their plans and their configurations."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from sqlmodel import Session, col, select

from thinkworth.db.answers import insert_answers
from thinkworth.db.errors import UserError
from thinkworth.db.sql import Columns, execute_sql, get_next_id, insert_columns
from thinkworth.db.store import NEW_RUN_SCOPE, Store, cache_until_write
from thinkworth.db.tables import (
    ACTIVE_STATUSES,
    WITHHELD_DIGEST,
    AnswerRecord,
    DeletedRun,
    PlanEntry,
    PlannedQuestion,
    QuestionSet,
    Run,
    RunStatus,
    StoredConfiguration,
    StoredQuestion,
    get_utc_now,
)


class CategorySize(NamedTuple):
    block: int
    category: str
    question_count: int


class SharedQuestion(NamedTuple):
    """A question's positions in two runs."""

    before: int
    after: int


class QueueEntry(NamedTuple):
    run_id: int
    is_judge_job: bool = False


class Usage(NamedTuple):
    """A configuration of an earlier run, with its mean costs per answer."""

    configuration: str  # the configuration, serialized as JSON
    metadata: str  # the configuration's metadata, serialized as JSON
    answer_count: int
    evaluated_tokens: float  # prompt tokens that were not cached
    generated_tokens: float
    seconds: float | None  # mean machine time per answer


def allocate_run_id(session: Session) -> int:
    """Return a run id greater than that of every stored or deleted run."""
    return max(get_next_id(session, Run), get_next_id(session, DeletedRun))


def require_run(session: Session, run_id: int) -> Run:
    """Return the run `run_id`, or raise UserError if it was deleted after the caller's check."""
    if (run := session.get(Run, run_id)) is None:
        raise UserError(f"Run {run_id} has been deleted. Choose another run.")
    return run


def add_run(store: Store, run: Run, plan: Columns, answers: Sequence[AnswerRecord] = ()) -> int:
    """Assign the run an id and insert it with `plan` and `answers` in one transaction."""
    with store.begin_write(scope=NEW_RUN_SCOPE) as session:
        if session.get(QuestionSet, run.set_id) and not session.get(StoredQuestion, (run.set_id, 0)):
            raise UserError(
                f"Question set {run.set_id} was deleted while the run was being planned. Start the run again."
            )
        run.id = allocate_run_id(session)
        session.add(run)
        insert_columns(session, PlannedQuestion, plan, run_id=run.id)
        insert_answers(session, answers, run.id)
    return run.id


def extend_run(store: Store, run_id: int, plan: Columns, *, set_id: int, spec: str, planned_count: int) -> None:
    with store.begin_write() as session:
        insert_columns(session, PlannedQuestion, plan, run_id=run_id)
        run = require_run(session, run_id)
        run.set_id, run.spec, run.planned, run.looked = set_id, spec, planned_count, True


def requeue_with_spec(store: Store, run_id: int, *, spec: str, planned_count: int) -> bool:
    """Replace an inactive run's spec and queue it in one transaction. Return False if the run is active."""
    with store.begin_write(run_id) as session:
        if (run := require_run(session, run_id)).status in ACTIVE_STATUSES:
            return False
        run.spec, run.planned, run.looked = spec, planned_count, True
        run.status, run.message, run.finished_at, run.queued_at = "queued", "", None, get_utc_now()
    return True


@cache_until_write
def get_run(store: Store, run_id: int) -> Run | None:
    return store.get_model(Run, run_id)


def list_runs(store: Store) -> list[Run]:
    return store.fetch_models(select(Run).order_by(col(Run.id).desc()))


def get_run_names(store: Store) -> dict[int, str]:
    return store.fetch_result("SELECT id, name FROM run ORDER BY id DESC").to_dict(int, str)


def list_queued_ids(store: Store) -> list[int]:
    return store.fetch_result("SELECT id FROM run WHERE status = 'queued' ORDER BY queued_at, id").to_list(int)


def find_next_entry(store: Store) -> QueueEntry | None:
    """Return the run or judge job that has been queued longest."""
    query = """SELECT id AS run_id, false AS is_judge_job, queued_at FROM run WHERE status = 'queued'
        UNION ALL SELECT run_id, true, queued_at FROM judge_job WHERE status = 'queued'
        ORDER BY queued_at, run_id LIMIT 1"""
    return next(iter(store.fetch_result(query).to_rows(QueueEntry)), None)


def update_run(store: Store, run_id: int, **values: object) -> None:
    with store.begin_write(run_id) as session:
        require_run(session, run_id).sqlmodel_update(values)


def transition_status(
    store: Store, run_id: int, from_statuses: Collection[RunStatus], status: RunStatus, message: str = ""
) -> bool:
    """Set `status` if the current status is in `from_statuses`, and return whether it was set."""
    with store.begin_write(run_id) as session:
        run = require_run(session, run_id)
        if run.status not in from_statuses:
            return False
        run.status, run.message = status, message
        run.finished_at = get_utc_now() if status in ("cancelled", "failed", "finished") else None
        if status == "queued":
            run.queued_at = get_utc_now()
    return True


def get_statuses(store: Store) -> dict[int, str]:
    return store.fetch_result("SELECT id, status FROM run").to_dict(int, str)


def list_running_ids(store: Store) -> list[int]:
    return store.fetch_result("SELECT id FROM run WHERE status IN ('running', 'cancelling')").to_list(int)


def recover_interrupted_runs(store: Store) -> None:
    """Requeue "running" runs and judge jobs in place, and cancel "cancelling" ones. Call only with no active worker."""
    is_executing = "status IN ('running', 'cancelling')"
    query = f"SELECT EXISTS (FROM run WHERE {is_executing}) OR EXISTS (FROM judge_job WHERE {is_executing})"
    if store.fetch_result(query).to_value(bool):
        with store.begin_write() as session:
            # A job that executes with its run is that run's last phase, which resumes with the run.
            is_phase = f"{is_executing} AND run_id IN (SELECT id FROM run WHERE {is_executing})"
            execute_sql(session, f"UPDATE judge_job SET status = 'cancelled' WHERE {is_phase}")
            for table in ("run", "judge_job"):
                statement = f"UPDATE {table} SET status = if(status = 'running', 'queued', 'cancelled')"
                execute_sql(session, f"{statement} WHERE {is_executing}")


def load_plan(store: Store, run_id: int) -> list[PlanEntry]:
    """Return the run's entries in execution order."""
    query = "SELECT question, passage, block FROM planned_question WHERE run_id = $run_id ORDER BY passage, question"
    return store.fetch_result(query, run_id=run_id).to_rows(PlanEntry)


def get_block_sizes(store: Store, run_id: int) -> list[int]:
    query = "SELECT count(*) FROM planned_question WHERE run_id = $run_id GROUP BY block ORDER BY block"
    return store.fetch_result(query, run_id=run_id).to_list(int)


def get_category_sizes(store: Store, run_id: int) -> list[CategorySize]:
    query = """SELECT block, category, count(*) AS question_count
        FROM question q JOIN planned_question p ON p.question = q.position
        WHERE p.run_id = $run_id AND set_id = (SELECT set_id FROM run WHERE id = $run_id) GROUP BY ALL"""
    return store.fetch_result(query, run_id=run_id).to_rows(CategorySize)


def save_configuration(store: Store, configuration: StoredConfiguration) -> None:
    with store.begin_write(configuration.run_id) as session:
        session.merge(configuration)


@cache_until_write
def list_configurations(store: Store, run_id: int) -> list[StoredConfiguration]:
    return store.fetch_models(select(StoredConfiguration).filter_by(run_id=run_id))


def find_previous_configuration(store: Store, model: str, before_run_id: int) -> StoredConfiguration | None:
    """Return a configuration of the latest run on `model` before `before_run_id`."""
    query = select(StoredConfiguration).filter_by(model=model).where(StoredConfiguration.run_id < before_run_id)
    with store.begin_read() as session:
        return session.exec(query.order_by(col(StoredConfiguration.run_id).desc())).first()


def find_metadata_by_fingerprint(store: Store, fingerprint: str, excluded_run_id: int) -> list[str]:
    """Return the metadata JSON of other runs' configurations with `fingerprint`, newest first."""
    query = "SELECT setup FROM configuration WHERE fingerprint = $fingerprint AND run_id != $run ORDER BY run_id DESC"
    return store.fetch_result(query, fingerprint=fingerprint, run=excluded_run_id).to_list(str)


def get_recent_usage(store: Store, model: str, limit: int) -> list[Usage]:
    """Return the usage of the latest `limit` configurations of `model`, newest first."""
    query = """WITH recent AS (FROM configuration WHERE model = $model ORDER BY run_id DESC LIMIT $limit),
        means AS (
            SELECT run_id, configuration AS position, count(*) AS answer_count, avg(machine_ms) / 1000 AS seconds,
                avg(prompt_tokens - coalesce(cached_tokens, 0)) AS evaluated_tokens,
                avg(completion_tokens) AS generated_tokens
            FROM answer WHERE run_id IN (SELECT run_id FROM recent) AND completion_tokens + prompt_tokens > 0
            GROUP BY ALL)
        SELECT spec -> 'configurations' -> position AS configuration, setup AS metadata, means.*
        FROM recent JOIN means USING (run_id, position) JOIN run ON run.id = run_id ORDER BY run_id DESC"""
    return store.fetch_result(query, model=model, limit=limit).to_rows(Usage)


def find_shared_questions(store: Store, before_run_id: int, after_run_id: int) -> list[SharedQuestion]:
    """Return the questions that both runs planned. Duplicates pair by occurrence."""
    before_query, after_query = (
        f"""SELECT position, digest, row_number() OVER (PARTITION BY digest ORDER BY position) AS occurrence
            FROM question q JOIN planned_question p ON p.run_id = {parameter} AND p.question = q.position
            WHERE set_id = (SELECT set_id FROM run WHERE id = {parameter}) AND digest != '{WITHHELD_DIGEST}'"""
        for parameter in ("$before", "$after")
    )
    query = f"""SELECT b.position AS before, a.position AS after
        FROM ({before_query}) b JOIN ({after_query}) a USING (digest, occurrence) ORDER BY a.position"""
    return store.fetch_result(query, before=before_run_id, after=after_run_id).to_rows(SharedQuestion)
