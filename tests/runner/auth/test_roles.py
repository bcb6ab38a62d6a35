"""There is no default actor: each command, request, page and job must set its actor explicitly."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from unittest.mock import Mock

import pytest
from typer.testing import CliRunner

from thinkworth.runner.auth.allowlist import require_allowed_target
from thinkworth.runner.auth.roles import OPERATOR, get_current_actor, resolve_author
from thinkworth.runner.auth.sign_in import HEALTH_PATH, AuthenticationMiddleware
from thinkworth.runner.cli import dashboard_server
from thinkworth.runner.cli.main import app
from thinkworth.runner.errors import PermissionDeniedError
from thinkworth.runner.service.operations import list_routes


def get_actor_or_none():
    with suppress(PermissionDeniedError):
        return get_current_actor()
    return None


def test_new_thread_has_no_actor():
    calls = [get_current_actor, resolve_author, lambda: require_allowed_target("unlisted.gguf", [], None)]
    with ThreadPoolExecutor(1) as pool:
        errors = [pool.submit(call).exception() for call in calls]
    assert all(isinstance(error, PermissionDeniedError) and "no actor" in str(error) for error in errors)


def test_privileged_operations_require_actor(workspace):
    routes = [route for service in workspace.services.values() for route in list_routes(service)]
    endpoints = [endpoint for _, _, role, endpoint in routes if role in ("editor", "owner", "operator")]
    assert workspace.runs.submit_run in endpoints and workspace.users.invite_user in endpoints
    for endpoint in endpoints:
        with pytest.raises(PermissionDeniedError, match="no actor"):
            Context().run(endpoint, *[None] * len(inspect.signature(endpoint).parameters))


def test_command_runs_as_operator():
    result = CliRunner().invoke(app, ["people", "invite", "Lan"], catch_exceptions=False)
    assert result.exit_code == 0 and "token=" in result.stdout


def test_serve_has_no_actor(monkeypatch):
    actors = []
    monkeypatch.setattr(dashboard_server, "serve_dashboard", lambda *args: actors.append(get_actor_or_none()))
    CliRunner().invoke(app, ["serve"], catch_exceptions=False)
    assert actors == [None]


@pytest.mark.parametrize(
    "scope",
    [{"type": "lifespan"}, {"type": "http", "path": HEALTH_PATH}, {"type": "websocket", "path": "/_stcore/stream"}],
)
def test_middleware_clears_inherited_actor(scope):
    actors = []

    async def record_actor(scope, receive, send):
        actors.append(get_actor_or_none())

    assert get_current_actor() == OPERATOR
    asyncio.run(AuthenticationMiddleware(record_actor, Mock())(scope, None, None))
    assert actors == [None]
