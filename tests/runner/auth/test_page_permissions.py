"""Roles and the allowlist, as enforced on the workspace that pages use."""

from datetime import timedelta

import pytest

from thinkworth.runner.auth.credentials import LIFETIMES
from thinkworth.runner.auth.roles import Actor, use_actor
from thinkworth.runner.errors import PermissionDeniedError, UserError
from thinkworth.runner.service.queue.submission import DEFAULT_COMPARISON, RunRequest
from thinkworth.runner.service.review.judge_jobs import JudgeRequest
from thinkworth.runner.verdict.inputs import Criteria


def test_page_workspace_enforces_role(workspace):
    run_id = workspace.submission.load_example()
    viewer, editor = (
        workspace.restrict_to_actor(lambda role=role: Actor("1", "Lan", role)) for role in ("viewer", "editor")
    )
    initial_revision = workspace.store.get_revision(run_id)
    run_file = viewer.run_files.export_run(run_id)
    for forbidden_call in (
        lambda: viewer.run_files.import_run(run_file),
        lambda: viewer.submission.start_run(DEFAULT_COMPARISON),
        lambda: viewer.decisions.set_criteria(run_id, Criteria()),
        lambda: editor.users.invite_user("Another", "editor"),
        lambda: editor.credentials.open_session("a method without a role"),
        lambda: editor.queue.requeue_interrupted_runs(),
    ):
        with pytest.raises(PermissionDeniedError):
            forbidden_call()
    assert (workspace.store.get_revision(run_id), len(workspace.runs.list_runs())) == (initial_revision, 1)


def test_judge_must_be_in_allowlist(workspace):
    editor = Actor("1", "Lan", "editor")
    for fields in (
        {"model": "/models/private.gguf"},
        {"server": "http://127.0.0.1:1"},
        {"model": "smollm3-3b", "llama_server": "sh"},
    ):
        with use_actor(editor), pytest.raises(PermissionDeniedError):
            workspace.judge_jobs.start_judge(1, JudgeRequest(**fields))


def test_link_expires_and_role_change_applies_to_open_session(workspace, monkeypatch):
    session = workspace.credentials.open_session(workspace.users.invite_user("Lan", "editor").path.partition("=")[2])
    user = workspace.credentials.authenticate_token(session, "session")
    workspace.users.update_user(user.id, role="viewer")
    assert workspace.credentials.authenticate_token(session, "session").role == "viewer"
    monkeypatch.setitem(LIFETIMES, "link", timedelta(0))
    assert workspace.credentials.open_session(workspace.users.create_link(user.id).path.partition("=")[2]) is None


def test_start_rejects_targets_outside_allowlist(workspace):
    for settings in (
        {"models": ["/models/private.gguf"]},
        {"servers": ["http://127.0.0.1:1"]},
        {"flags": ["--lora x"]},
    ):
        with pytest.raises(UserError, match="allowlist lacks"):
            workspace.submission.start_run(RunRequest(**settings))
