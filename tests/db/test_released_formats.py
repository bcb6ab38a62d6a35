"""A database of each released schema must open without data loss in every later version."""

import gzip
from pathlib import Path

import pytest

from thinkworth.db.store import SCHEMA_VERSION
from thinkworth.runner.service.workspace import open_workspace

RELEASED_DIRECTORY = Path(__file__).with_name("released")


def test_current_schema_version_has_a_fixture():
    assert (RELEASED_DIRECTORY / f"{SCHEMA_VERSION}.duckdb.gz").exists()


@pytest.mark.parametrize("fixture_path", sorted(RELEASED_DIRECTORY.glob("*.gz")), ids=lambda path: path.name)
def test_released_database_opens_without_data_loss(fixture_path, tmp_path):
    (path := tmp_path / "old.duckdb").write_bytes(gzip.decompress(fixture_path.read_bytes()))
    with open_workspace(path) as workspace:
        report = workspace.results.build_report(1)
        assert [(record.name, record.outcomes) for record in report.configurations] == [
            ("server's template, thinking off", {"correct": 2, "wrong": 1}),
            ("server's template, thinking on", {"correct": 3}),
        ]
        assert (report.decision.note, report.spec.criteria.margin) == ("Kept for later versions.", 0.1)
        assert report.setups["server's template, thinking on"].pace.token_ms == 10
        assert [record.label for record in workspace.sets.list_versions()] == ["sums, version 2", "sums"]
        assert workspace.sets.load_questions(1)[0].answers == ("4", "5")
        assert [record["judged_by"] for record in workspace.results.list_answers(1)].count("person") == 1
        assert workspace.results.list_question_answers(1, 0)[1].reasoning == "Two and two make four. "
        assert [(record.name, record.version) for record in workspace.templates.list_versions()] == [("ours", 1)]
        if fixture_path.name >= "0004":
            assert [(row.who, row.winner) for row in workspace.labels.list_preferences(2, 0)] == [
                ("the-judge", "second"),
                ("Mai", "tie"),
            ]


def test_restore_carries_every_table(workspace, tmp_path):
    fixture_path = RELEASED_DIRECTORY / f"{SCHEMA_VERSION}.duckdb.gz"
    (path := tmp_path / "old.duckdb").write_bytes(gzip.decompress(fixture_path.read_bytes()))
    workspace.backups.restore_backup(str(path))
    workspace.backups.create_backup(str(backup_path := tmp_path / "backup.duckdb"))
    with open_workspace(backup_path) as restored_workspace:
        for table, row_count in {"preference": 3, "judge_verdict": 1, "judge_job": 1}.items():
            assert restored_workspace.store.fetch_result(f"SELECT count(*) FROM {table}").to_value(int) == row_count
