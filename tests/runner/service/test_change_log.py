from datetime import UTC, datetime

import pytest

from thinkworth.runner.auth.roles import Actor, use_actor
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.service.change_log import list_changes, move_changes, record_change
from thinkworth.runner.service.runs.decisions import TeamDecision, compute_version
from thinkworth.runner.service.templates.saved import NewTemplate
from thinkworth.runner.service.workspace import open_workspace
from thinkworth.runner.verdict.inputs import Criteria

EDITOR = Actor("ada", "Ada", "editor")


def test_history_survives_rename_backup_and_restore(tmp_path):
    started_at = datetime.now(UTC)
    with open_workspace(tmp_path / "thinkworth.duckdb") as workspace:
        with use_actor(EDITOR):
            record_change(workspace.store, "set:sums", "Saved version 1.")
            record_change(workspace.store, "template:sums", "Saved a template.")
            record_change(workspace.store, "set:sums", "Saved version 2.")
        move_changes(workspace.store, "set:sums", "set:totals")
        workspace.backups.create_backup(str(tmp_path / "backup.duckdb"))
        record_change(workspace.store, "set:totals", "Saved version 3.")
        workspace.backups.restore_backup(str(tmp_path / "backup.duckdb"))
        changes = workspace.change_log.list_changes("set:totals")
        assert [(change.who, change.summary) for change in changes] == [
            ("Ada", "Saved version 2."),
            ("Ada", "Saved version 1."),
        ]
        assert started_at <= changes[1].created_at <= changes[0].created_at <= datetime.now(UTC)
        assert list_changes(workspace.store, "set:sums") == []


def test_saving_renaming_and_deleting_a_template_are_recorded(tmp_path):
    with open_workspace(tmp_path / "thinkworth.duckdb") as workspace, use_actor(EDITOR):
        templates = workspace.templates
        for name, text in (("a/b", "one"), ("a/b", "one"), ("a/b", "two"), ("other", "one")):
            templates.save_template(NewTemplate(name=name, text=text))
        for name, new_name, message in (("a/b", "other", "already"), ("a/b", " ", "got 0"), ("x", "y", "no saved")):
            with pytest.raises(UserError, match=message):
                templates.rename_template(name, new_name)
        templates.rename_template("a/b", " ours ")
        assert [template.choice.name for template in templates.list_versions()] == ["other v1", "ours v2", "ours v1"]
        templates.delete_template("ours")
        with pytest.raises(UserError, match="no saved template"):
            templates.delete_template("ours")
        assert [template.name for template in templates.list_versions()] == ["other"]
        assert [(change.who, change.summary) for change in workspace.change_log.list_changes("template:ours")] == [
            ("Ada", "Deleted every version."),
            ("Ada", 'Renamed from "a/b" to "ours".'),
            ("Ada", "Saved version 2."),
            ("Ada", "Saved version 1."),
        ]


def test_decision_is_withdrawn_once_and_unchanged_criteria_are_not_logged(tmp_path):
    with open_workspace(tmp_path / "thinkworth.duckdb") as workspace, use_actor(EDITOR):
        run_id, decisions = workspace.submission.load_example(), workspace.decisions
        name = workspace.runs.get_spec(run_id).configurations[0].name
        for criteria in (Criteria(accuracy_floor=0.07), Criteria(accuracy_floor=0.07), Criteria()):
            decisions.set_criteria(run_id, criteria)
        decisions.record_decision(run_id, TeamDecision(configuration=name, note="Cheaper", who="Another user"))
        with pytest.raises(ConflictError, match="Ada has since recorded"):
            decisions.withdraw_decision(run_id, compute_version(None))
        decisions.withdraw_decision(run_id)
        with pytest.raises(ConflictError, match="has no decision"):
            decisions.withdraw_decision(run_id)
        assert workspace.results.build_report(run_id).decision is None
        withdrawal, *changes = workspace.change_log.list_changes(f"run:{run_id}")
        assert withdrawal.summary.startswith(f'Withdrew the decision for "{name}", which Ada chose on ')
        assert [(change.who, change.summary) for change in changes] == [
            ("Ada", f'Decided on "{name}": Cheaper'),
            ("Ada", "Changed the criteria. Lowest accuracy: 7% → any."),
            ("Ada", "Changed the criteria. Lowest accuracy: any → 7%."),
        ]
