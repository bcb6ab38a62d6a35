import contextvars
from pathlib import Path

import pytest
from support.browser import launch_chromium
from support.fake_server import FakeServer
from support.helpers import ignore_progress, skip_or_fail
from typer.testing import CliRunner

from thinkworth.runner import paths
from thinkworth.runner.auth.roles import OPERATOR, use_actor
from thinkworth.runner.errors import UserError
from thinkworth.runner.service.workspace import DATABASE_FILE, open_workspace

pytest_plugins = ["support.scored_replies", "support.stored_runs", "support.worker_fixtures"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("THINKWORTH_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("THINKWORTH_CONTENTION_WAIT_SECONDS", "0")  # parallel tests always cause CPU contention
    return tmp_path / "home"


@pytest.fixture(autouse=True)
def operator_context(monkeypatch):
    """Run test code as the operator. The product's threads, pages, requests and commands must set their own actor."""
    invoke = CliRunner.invoke

    def invoke_without_actor(*args, **kwargs):
        return contextvars.Context().run(invoke, *args, **kwargs)

    monkeypatch.setattr(CliRunner, "invoke", invoke_without_actor)
    # A fake server's `reply` callback is test code that runs on the server's thread, so it needs the actor too.
    monkeypatch.setattr(FakeServer, "finish_request", use_actor(OPERATOR)(FakeServer.finish_request))
    with use_actor(OPERATOR):
        yield


@pytest.fixture
def workspace(home):
    """Yield a workspace on the test's data directory. The database is locked against other processes."""
    with open_workspace(paths.get_home_directory() / DATABASE_FILE) as opened_workspace:
        yield opened_workspace


@pytest.fixture
def sets(workspace):
    return workspace.sets


@pytest.fixture(scope="session")
def llama_binary():
    """Return the configured llama-server path, or install conda-forge's build."""
    from thinkworth.runner.llama.installation import binary, installer

    try:
        return Path(binary.get_configured_binary() or installer.install_prebuilt(ignore_progress))
    except UserError as error:
        skip_or_fail(f"no llama-server: {error}")


@pytest.fixture(scope="session")
def small_model():
    from thinkworth.runner.llama.models.resolver import fetch_model

    try:
        return fetch_model("smollm2-135m", ignore_progress)
    except UserError as error:
        skip_or_fail(f"no SmolLM2-135M: {error}")


@pytest.fixture
def browser():
    with launch_chromium() as chromium:
        yield chromium
