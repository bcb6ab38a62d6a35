import gzip
import threading
from pathlib import Path

import pytest
from sqlmodel import SQLModel
from support.fake_server import make_default_reply, run_fake_server
from support.helpers import PROJECT_ROOT, invoke_cli, open_operator_api, run_dashboard, wait_until, write_sums_csv
from support.runs import count_outcomes, finish_run, make_questions, save_questions, submit_run

from thinkworth.db.sql import execute_sql
from thinkworth.db.tables import JudgeJob, JudgeVerdict, Preference
from thinkworth.runner.auth.allowlist import load_allowlist
from thinkworth.runner.errors import UserError
from thinkworth.runner.service.review.corrections import AcceptedAnswerRequest, OverrideRequest
from thinkworth.runner.service.templates.saved import NewTemplate
from thinkworth.runner.service.workspace import open_workspace


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "first").mkdir()
    with open_workspace(tmp_path / "first" / "thinkworth.duckdb") as opened_workspace:
        yield opened_workspace


def dump_tables(workspace):
    tables = SQLModel.metadata.tables.keys() - {"person", "credential"}
    return {table: workspace.store.fetch_result(f"FROM {table} ORDER BY ALL").to_records() for table in tables}


def create_session(workspace, name):
    return workspace.credentials.open_session(workspace.users.invite_user(name, "editor").path.partition("=")[2])


def test_restore_into_new_directory_recovers_every_table(workspace, tmp_path):
    with run_fake_server() as server:
        set_questions = [question.model_copy(update={"context": "A passage."}) for question in make_questions(4)]
        finish_run(workspace, submit_run(workspace, server, set_id=save_questions(workspace, set_questions)))
        workspace.runs.cancel_run(deleted_run_id := submit_run(workspace, server))
    workspace.deletion.delete_run(deleted_run_id)
    workspace.review.override_outcomes(1, OverrideRequest(answers=[(0, 0, 0)], outcome="wrong"))
    workspace.review.accept_answer(1, AcceptedAnswerRequest(question=1, answer="5"))
    workspace.templates.save_template(NewTemplate(name="ours", text=server.template))
    with workspace.store.begin_write() as database_session:
        comparison = {"question": 0, "repeat": 0, "first": 0, "second": 1, "by_model": True, "winner": "tie"}
        database_session.add_all(
            [Preference(run_id=1, who="judge", **comparison), JudgeVerdict(request_hash="a", passed=True)]
        )
        database_session.add(JudgeJob(run_id=1, status="finished", spec="{}", judge="judge"))
    session = create_session(workspace, "Lan")
    workspace.backups.create_backup(backup_path := str(tmp_path / "it's a backup"))
    with open_workspace(tmp_path / "second.duckdb") as restored_workspace:
        restored_workspace.backups.restore_backup(backup_path)
        assert dump_tables(restored_workspace) == dump_tables(workspace) and all(
            dump_tables(restored_workspace).values()
        )
        assert restored_workspace.users.list_users()[-1].name == "Lan"
        # Sessions are not restored, since the user may have been revoked after the backup.
        assert restored_workspace.credentials.authenticate_token(session, "session") is None
    assert Path(backup_path).stat().st_mode & 0o077 == 0
    with pytest.raises(UserError, match="already exists"):
        workspace.backups.create_backup(backup_path)


def test_restore_preserves_current_sessions_and_can_be_undone(workspace, tmp_path):
    revoked_session = create_session(workspace, "Lan")
    workspace.backups.create_backup(backup_path := str(tmp_path / "backup"))
    workspace.users.revoke_user(workspace.credentials.authenticate_token(revoked_session, "session").id)
    new_session = create_session(workspace, "Mai")
    workspace.submission.load_example()
    undo_path = workspace.backups.restore_backup(backup_path)
    assert workspace.runs.list_runs() == []
    assert workspace.credentials.authenticate_token(revoked_session, "session") is None
    assert workspace.credentials.authenticate_token(new_session, "session").name == "Mai"
    workspace.backups.restore_backup(undo_path)
    assert workspace.runs.get_run(1).answered == 450


def test_restore_migrates_old_format_and_rejects_newer_or_corrupt_file(workspace, tmp_path):
    compressed_path = PROJECT_ROOT / "tests" / "db" / "released" / "0001.duckdb.gz"
    (old_path := tmp_path / "old").write_bytes(gzip.decompress(compressed_path.read_bytes()))
    workspace.backups.restore_backup(str(old_path))
    expected_tables = dump_tables(workspace)
    assert len(expected_tables["answer"]) == 6
    with open_workspace(tmp_path / "newer") as newer_workspace, newer_workspace.store.begin_write() as session:
        execute_sql(session, "UPDATE alembic_version SET version_num = '9999'")
    (tmp_path / "short").write_bytes(old_path.read_bytes()[:20_000])
    write_sums_csv(tmp_path / "text.csv", 2)
    for name, cause in {"newer": "newer Thinkworth", "short": "damaged", "text.csv": "not a Thinkworth"}.items():
        with pytest.raises(UserError, match=cause):
            workspace.backups.restore_backup(str(tmp_path / name))
    assert dump_tables(workspace) == expected_tables


def test_mid_run_backup_restores_with_running_dashboard(tmp_path, home):
    def build_reply(body):
        if len(server.question_requests) > 15:
            release_event.wait(120)
        return make_default_reply(body)

    release_event = threading.Event()
    with run_dashboard(), run_fake_server(build_reply, slots=1) as server, open_operator_api() as api:
        invoke_cli("setup", "--server", server.url)
        invoke_cli("questions", "add", write_sums_csv(tmp_path / "sums.csv", 20), "--name", "sums")
        api.post("/runs/start", json={"servers": [server.url], "questions": "sums"}).raise_for_status()
        wait_until(lambda: [run["answered"] for run in api.get("/runs").json()] == [15])
        backed_up_answers = api.get("/runs/1/answers", params={"with_text": True}).json()
        invoke_cli("backup", tmp_path / "backup")
        release_event.set()
        wait_until(lambda: api.get("/runs/1").json()["status"] == "finished")
        (home / "offered.json").unlink()

        assert "To undo that" in invoke_cli("restore", tmp_path / "backup").stderr
        wait_until(lambda: api.get("/runs/1").json()["status"] == "finished")
        answers = api.get("/runs/1/answers", params={"with_text": True}).json()
    assert count_outcomes(answers) == {"correct": 40} and all(answer in answers for answer in backed_up_answers)
    assert (len(server.question_requests), load_allowlist().servers) == (40 + 25, [server.url])


def test_backup_used_as_database_can_be_backed_up_and_restored(workspace, tmp_path):
    workspace.submission.load_example()
    (home := tmp_path / "second").mkdir()
    workspace.backups.create_backup(str(home / "thinkworth.duckdb"))
    with open_workspace(home / "thinkworth.duckdb") as restored_workspace:
        (home / "offered.json").write_text("{}")
        restored_workspace.backups.create_backup(backup_path := str(tmp_path / "backup"))
        (home / "offered.json").unlink()
        restored_workspace.backups.restore_backup(backup_path)
        assert dump_tables(restored_workspace) == dump_tables(workspace)
        assert (home / "offered.json").read_text() == "{}"
