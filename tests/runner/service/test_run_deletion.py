import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.fake_server import run_fake_server
from support.runs import make_questions, submit_run
from typer.testing import CliRunner

from thinkworth.db import store as store_module
from thinkworth.db.tables import AnswerId, AnswerRecord
from thinkworth.runner import paths
from thinkworth.runner.cli.main import app
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.questions.sets import NewSet
from thinkworth.runner.service.review.corrections import OverrideRequest
from thinkworth.runner.service.runs.lease import LEASE_SECONDS
from thinkworth.runner.service.runs.lifecycle import ScoredRun
from thinkworth.runner.service.workspace import DATABASE_FILE, open_workspace


def save_run(workspace, answer_count=2, *, name="a run", listed=False):
    """Store a run whose replies are 4,000 random hexadecimal digits each."""
    generator = random.Random(answer_count)
    new_set = NewSet(name=f"set {answer_count}", source="a test", questions=make_questions(answer_count), listed=listed)
    spec = RunSpec(name=name, configurations=[Configuration(name="off")], set_id=workspace.sets.save_set(new_set).id)
    fields = {"run_id": 0, "configuration": 0, "repeat": 0, "outcome": "correct"}
    answers = [
        AnswerRecord(question=index, content=generator.randbytes(2000).hex(), **fields) for index in range(answer_count)
    ]
    return workspace.runs.save_scored_run(ScoredRun(spec=spec, answers=answers))


def test_deletion_frees_disk_space_and_preserves_other_runs(workspace):
    for answer_count in (3, 2000, 5):
        save_run(workspace, answer_count)
    workspace.review.override_outcomes(2, OverrideRequest(answers=[AnswerId(0, 0, 0)], outcome="wrong"))
    for run_id in (2, 22):
        paths.get_log_path(f"run-{run_id}-server-1").write_text("log")
    expected_answers = [workspace.results.list_answers(run_id, with_text=True) for run_id in (1, 3)]
    deleted_text = workspace.results.list_question_answers(2, 0)[0].content
    workspace.results.build_report(2)
    workspace.store.compact()
    previous_bytes = workspace.store.path.stat().st_size

    assert workspace.deletion.delete_run(2).freed_bytes > 3_000_000
    assert workspace.store.path.stat().st_size < previous_bytes - 3_000_000
    assert [workspace.results.list_answers(run_id, with_text=True) for run_id in (1, 3)] == expected_answers
    assert [path.name for path in (paths.get_home_directory() / "logs").glob("run-*")] == ["run-22-server-1.log"]
    assert not workspace.store.fetch_result("FROM answer WHERE content = $text", text=deleted_text).to_records()
    assert workspace.store.fetch_result("SELECT count(*) FROM question").to_value(int) == 8
    table_query = "SELECT table_name FROM duckdb_columns() WHERE column_name = 'run_id'"
    for table in workspace.store.fetch_result(table_query).to_list(str):
        assert not workspace.store.fetch_result(f"FROM {table} WHERE run_id = 2").to_records(), table
    for run_operation in (
        workspace.results.build_report,
        workspace.results.get_analysis_input,
        workspace.deletion.delete_run,
    ):
        with pytest.raises(UserError, match="There is no run 2"):
            run_operation(2)


def test_deletion_retains_referenced_questions(workspace):
    run_ids = [save_run(workspace, 2), save_run(workspace, 2), save_run(workspace, 3, listed=True)]
    stale_spec = workspace.runs.get_spec(1)
    for run_id, expected_count in zip(run_ids, (5, 3, 3), strict=True):
        workspace.deletion.delete_run(run_id)
        assert workspace.store.fetch_result("SELECT count(*) FROM question").to_value(int) == expected_count
    with pytest.raises(UserError, match="deleted"):
        workspace.runs.save_scored_run(ScoredRun(spec=stale_spec, answers=[]))
    assert workspace.results.build_report(save_run(workspace, 2)).question_set.label == "set 2"


def test_deleted_id_is_not_reused_by_new_run_import_or_restore(workspace, tmp_path):
    run_file = workspace.run_files.export_run(save_run(workspace))
    workspace.backups.create_backup(backup_path := str(tmp_path / "backup.duckdb"))
    workspace.deletion.delete_run(1)
    workspace.deletion.delete_run(save_run(workspace))
    assert workspace.run_files.import_run(run_file) == 3
    workspace.deletion.delete_run(3)
    workspace.backups.restore_backup(backup_path)
    assert (list(workspace.runs.get_names()), save_run(workspace)) == ([1], 4)
    workspace.deletion.delete_run(1)


def test_active_run_cannot_be_deleted_until_cancelled(workspace):
    with run_fake_server() as server:
        submit_run(workspace, server)
        submit_run(workspace, server)
    workspace.queue.claim_run(1)
    for run_id in (1, 2):
        with pytest.raises(ConflictError, match="Cancel it"):
            workspace.deletion.delete_run(run_id)
    workspace.queue._state.last_heartbeat -= LEASE_SECONDS  # expire the lease, since no worker releases it
    workspace.runs.cancel_run(1)
    workspace.deletion.delete_run(1)
    assert workspace.queue.claim_run().run_id == 2


def test_concurrent_reads_and_writes_survive_compaction():
    stop_event = threading.Event()

    def read_until_stopped():
        while not stop_event.wait(0.005):
            assert len(workspace.results.list_answers(1)) == 2

    def write_until_stopped():
        write_count = 0
        while not stop_event.wait(0.005):
            with workspace.store.begin_write() as session:
                store_module.execute_sql(session, "UPDATE run SET seconds = seconds + 1 WHERE id = 1")
            write_count += 1
        return write_count

    with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace, ThreadPoolExecutor() as pool:
        save_run(workspace)
        reader, writer = pool.submit(read_until_stopped), pool.submit(write_until_stopped)
        try:
            results = [workspace.deletion.delete_run(save_run(workspace)) for _ in range(2)]
        finally:
            stop_event.set()
        reader.result()
        assert None not in [result.freed_bytes for result in results]
    with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace:
        assert workspace.runs.get_run(1).seconds == writer.result() > 0


@pytest.mark.parametrize("active_handle", ["reader", "connection"])
def test_compaction_is_skipped_while_database_is_in_use(active_handle, monkeypatch):
    monkeypatch.setattr(store_module, "IDLE_TIMEOUT_SECONDS", 0.01)
    with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace:
        save_run(workspace)
        with workspace.store.begin_read() if active_handle == "reader" else workspace.store._engine.connect():
            assert "freed by the next deletion" in workspace.deletion.delete_run(1).summary
            save_run(workspace)
        assert not list(paths.get_home_directory().glob("*.compacted*"))
    with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace:
        assert list(workspace.runs.get_names()) == [2]


def test_commands_rename_and_delete_with_confirmation():
    def invoke_command(*args, stdin=None):
        return CliRunner().invoke(app, args, input=stdin)

    with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace:
        for _ in range(3):
            save_run(workspace)
    assert "Runs 3, 2, 1 are all called" in str(invoke_command("delete", "a run", "--yes").exception)
    assert "got 0" in str(invoke_command("rename", "2", " ").exception)
    assert invoke_command("rename", "2", " March\nprompts ").exit_code == 0
    assert [invoke_command("delete", "2", stdin=stdin).exit_code for stdin in ("n\n", "")] == [1, 1]
    assert "Deleted run 1" in invoke_command("delete", "1", stdin="y\n").output
    assert "Deleted run 3" in invoke_command("delete", "latest", "--yes").output
    with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace:
        assert workspace.runs.get_names() == {2: "March prompts"}
