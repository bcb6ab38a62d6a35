import duckdb
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlmodel import SQLModel

from thinkworth.db import answers, runs
from thinkworth.db.sql import execute_sql
from thinkworth.db.store import SCHEMA_VERSION, Store, StoreError
from thinkworth.db.tables import AnswerRecord, Run, StoredConfiguration


@pytest.fixture
def store(tmp_path):
    new_store = Store(tmp_path / "100% ü ?.duckdb")
    yield new_store
    new_store.close()


def add_run(store, status="running", **fields):
    answer = AnswerRecord(run_id=0, configuration=0, question=0, repeat=0, outcome="correct", **fields)
    run = Run(id=0, name="a run", status=status, spec="{}", set_id=1, planned=1)
    return runs.add_run(store, run, {"question": [0], "passage": [0], "block": [0]}, [answer])


def test_migrated_schema_equals_new_schema(store, tmp_path):
    with duckdb.connect(tmp_path / "migrated.duckdb") as connection:
        connection.execute("CREATE TABLE alembic_version (version_num VARCHAR PRIMARY KEY)")
    migrated_store = Store(tmp_path / "migrated.duckdb")
    assert store.path.exists()
    for database in (store, migrated_store):
        assert database.fetch_result("SELECT version_num FROM alembic_version").to_value(str) == SCHEMA_VERSION
        with database.begin_read() as session:
            assert compare_metadata(MigrationContext.configure(session.connection()), SQLModel.metadata) == []
    for schema_query in (
        "table_name, column_name, data_type, is_nullable, column_default FROM duckdb_columns() WHERE NOT internal",
        "table_name, constraint_type, constraint_column_names FROM duckdb_constraints()",
    ):
        query = f"SELECT {schema_query} ORDER BY ALL"
        assert store.fetch_result(query).to_records() == migrated_store.fetch_result(query).to_records()
    migrated_store.close()


def test_values_and_nulls_round_trip(store):
    (answer,) = answers.list_question_answers(store, add_run(store, total_ms=1234.56789012345, seed=2**40), 0)
    assert (answer.total_ms, answer.seed, answer.thinking_tokens) == (1234.56789012345, 2**40, None)
    assert runs.get_run(store, 1).created_at.tzinfo is not None


def test_failed_write_rolls_back(store):
    run_id = add_run(store)
    with pytest.raises(duckdb.Error), store.begin_write() as session:
        execute_sql(session, "DELETE FROM answer")
        execute_sql(session, "SELECT no_such_column FROM run")
    assert answers.count_answers(store, run_id) == (1, 0)


def test_recovery_requeues_interrupted_runs(store):
    run_ids = [add_run(store, status) for status in ("running", "cancelling", "finished")]
    runs.recover_interrupted_runs(store)
    assert [runs.get_run(store, run_id).status for run_id in run_ids] == ["queued", "cancelled", "finished"]


def test_newer_or_invalid_database_is_rejected_unmodified(store, tmp_path):
    with store.begin_write() as session:
        execute_sql(session, "UPDATE alembic_version SET version_num = '9999'")
    store.close()
    with pytest.raises(StoreError, match="newer Thinkworth"):
        Store(store.path)
    (invalid_path := tmp_path / "notes.duckdb").write_text("not a database")
    with pytest.raises(StoreError, match="Cannot open"):
        Store(invalid_path)
    assert invalid_path.read_text() == "not a database"


def test_every_write_invalidates_run_cache(store):
    def read_state():
        run = runs.get_run(store, 1)
        return run and run.status, answers.count_answers(store, 1).answer_count, len(runs.list_configurations(store, 1))

    assert read_state() == (None, 0, 0)
    add_run(store)
    assert read_state() == ("running", 1, 0)
    answers.add_answers(store, 1, [AnswerRecord(run_id=1, configuration=0, question=1, repeat=0, outcome="wrong")])
    assert read_state() == ("running", 2, 0)
    runs.save_configuration(store, StoredConfiguration(run_id=1, position=0, model="m", setup="{}"))
    assert read_state() == ("running", 2, 1)
    runs.recover_interrupted_runs(store)
    assert read_state() == ("queued", 2, 1)
    runs.transition_status(store, 1, ["queued"], "cancelled")
    assert read_state() == ("cancelled", 2, 1)
