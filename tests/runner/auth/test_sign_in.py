"""Authentication and authorization of anonymous, viewer, editor and revoked users on a real dashboard."""

import re
import subprocess
import sys
from contextlib import ExitStack
from types import SimpleNamespace

import httpx
import pytest
from support.fake_server import run_fake_server
from support.helpers import find_free_port, invoke_cli, open_operator_api, write_sums_csv
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from thinkworth.runner.processes import run_child_process

PROTECTED_PATHS = ["/", "/results?run=1", "/people", "/favicon.png", "/index.html", "/media/x.csv", "/app/static/x"]
PROTECTED_PATHS += [
    "/_stcore/health",
    "/_stcore/host-config",
    "/_stcore/metrics",
    "/_stcore/upload_file/a/b",
    "/auth/login",
]
PROTECTED_PATHS += ["/api/openapi.json", "/api/health/../runs", "/api/health/", "/sign-in/../results", "//api/runs"]


@pytest.fixture(scope="module")
def dashboard(tmp_path_factory):
    """Yield a dashboard with one finished run and one allowlisted server."""
    directory, port = tmp_path_factory.mktemp("dashboard"), find_free_port()
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("THINKWORTH_HOME", str(directory / "home"))
        patch.setenv("THINKWORTH_SERVER_KEY", "server-secret")
        server = stack.enter_context(run_fake_server(key="server-secret"))
        command = [sys.executable, "-m", "thinkworth", "serve", "--port", str(port)]
        process = stack.enter_context(run_child_process(command, stderr=subprocess.PIPE, text=True))
        link = next(filter(None, (re.search(r"http\S+token=\S+", line) for line in process.stderr)))[0]
        invoke_cli("setup", "--server", server.url)
        invoke_cli("run", "--server", server.url, "--questions", write_sums_csv(directory / "sums.csv", 2))
        operator = stack.enter_context(open_operator_api())
        paths = operator.get("/openapi.json").json()["paths"]
        routes = [
            (method, "/api" + re.sub(r"{\w+}", "1", path), details.get("x-role"))
            for path, methods in paths.items()
            for method, details in methods.items()
        ]
        url = f"http://127.0.0.1:{port}"
        yield SimpleNamespace(
            url=url, link=link, operator=operator, routes=routes, server=server, home=directory / "home"
        )


def create_client(dashboard):
    """Create an HTTP client for `dashboard`. `verify=False` skips loading the CA bundle."""
    return httpx.Client(base_url=dashboard.url, trust_env=False, timeout=60, verify=False)


def sign_in_user(dashboard, name, role):
    client = create_client(dashboard)
    assert client.post(
        dashboard.operator.post("/people", params={"name": name, "role": role}).json()["path"]
    ).is_redirect
    return client


def connect_websocket(dashboard, client):
    cookies = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
    url = dashboard.url.replace("http", "ws") + "/_stcore/stream"
    return connect(url, additional_headers={"Cookie": cookies}, origin=dashboard.url, proxy=None)


def test_anonymous_client_reaches_only_health_and_sign_in(dashboard):
    anonymous_client = create_client(dashboard)
    assert len(dashboard.routes) > 50
    for credentials in (
        {},
        {"Authorization": "Bearer guess", "Cookie": f"thinkworth_{anonymous_client.base_url.port}=guess"},
    ):
        for method, path, role in dashboard.routes:
            assert anonymous_client.request(method, path, headers=credentials).status_code == (401 if role else 200), (
                path
            )
        for path in PROTECTED_PATHS:
            for method in ("GET", "PUT", "OPTIONS"):
                assert anonymous_client.request(method, dashboard.url + path, headers=credentials).status_code == 401, (
                    path
                )
    assert anonymous_client.get("/sign-in").status_code == 200
    with pytest.raises(InvalidStatus, match="403"):
        connect_websocket(dashboard, anonymous_client)


def test_owner_link_is_single_use(dashboard):
    owner, second_client = create_client(dashboard), create_client(dashboard)
    cookie = owner.get(dashboard.link).headers["set-cookie"].lower()
    assert "httponly" in cookie and "samesite=lax" in cookie
    assert owner.get("/api/me").json()["role"] == "owner"
    assert "default-src 'self'" in owner.get("/results?run=1").headers["content-security-policy"]
    assert second_client.get(dashboard.link).status_code == 401
    assert owner.post("/api/backup", params={"path": "/tmp/x"}).status_code == 403
    assert owner.post("/api/runs/1/cancel", headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
    session = dict(owner.cookies)
    owner.post("/sign-out")
    assert httpx.get(f"{dashboard.url}/api/me", cookies=session, trust_env=False).status_code == 401


def test_link_preview_does_not_consume_invitation_and_escapes_name(dashboard):
    path = dashboard.operator.post("/people", params={"name": "<b>Lan</b>", "role": "viewer"}).json()["path"]
    assert "Sign in as &lt;b&gt;Lan" in create_client(dashboard).get(path).text
    assert (
        create_client(dashboard)
        .get("/api/me", headers={"Authorization": f"Bearer {path.partition('=')[2]}"})
        .status_code
        == 401
    )
    assert [create_client(dashboard).post(path).status_code for _ in range(2)] == [303, 401]


def test_viewer_cannot_write(dashboard):
    viewer = sign_in_user(dashboard, "Vi", "viewer")
    read_only_routes = {"find", "latest", "report", "comparisons", "estimates", "policy", "token", "next"}
    for method, path, role in dashboard.routes:
        is_allowed = (method == "get" and role in (None, "viewer")) or (
            path.split("/")[-1] in read_only_routes and "sets/find" not in path
        )
        assert (viewer.request(method, path).status_code != 403) == is_allowed, path
    assert viewer.post("/api/runs/1/report").json()["run"]["answered"] == 4


def test_writes_record_authenticated_user_not_claimed_name(dashboard):
    editor = sign_in_user(dashboard, "Mai", "editor")
    token = editor.post("/api/me/token").json()
    api_client = httpx.Client(base_url=dashboard.url, headers={"Authorization": f"Bearer {token}"}, trust_env=False)
    run_id = api_client.post(
        "/api/runs/start", json={"servers": [dashboard.server.url], "questions": "sums.csv"}
    ).json()
    editor.post("/api/runs/1/overrides", json={"answers": [[0, 0, 0]], "outcome": "wrong", "who": "Another user"})
    name = editor.get("/api/runs/1/spec").json()["configurations"][0]["name"]
    editor.put("/api/runs/1/decision", json={"configuration": name, "who": "Another user"})
    assert editor.get(f"/api/runs/{run_id}").json()["started_by"] == "Mai"
    assert editor.get("/api/runs/1/overrides").json()[0]["who"] == "Mai"
    assert editor.post("/api/runs/1/report").json()["decision"]["who"] == "Mai"
    assert editor.get("/api/people").status_code == editor.post("/api/worker/claim").status_code == 403

    stored_bytes = b"".join(path.read_bytes() for path in dashboard.home.rglob("*") if path.is_file())
    assert b"Mai" in stored_bytes
    assert not any(secret.encode() in stored_bytes for secret in (token, *editor.cookies.values(), "server-secret"))


def test_editor_cannot_supply_paths_urls_or_flags(dashboard):
    editor = sign_in_user(dashboard, "Quang", "editor")
    spec = editor.get("/api/runs/1/spec").json()
    with run_fake_server() as unlisted_server:
        unlisted_server.verify_request = lambda *request: pytest.fail("the unlisted server received a request")
        managed_fields = {"server": None, "model": "smollm3-3b"}
        changes = [
            {"server": unlisted_server.url},
            {"replicas": [unlisted_server.url]},
            {"server": f"{dashboard.server.url}#other"},
        ]
        changes += [
            managed_fields | {"model": "/etc/passwd"},
            managed_fields | {"model": "a/b"},
            managed_fields | {"flags": ["--lora", "x"]},
        ]
        specs = [spec | {"configurations": [spec["configurations"][0] | change]} for change in changes]
        specs += [
            spec | change for change in ({"llama_server": "/bin/sh"}, {"scheduler": unlisted_server.url}, {"slots": 9})
        ]
        for modified_spec in specs:
            assert editor.post("/api/runs", json={"spec": modified_spec}).status_code == 403
        for settings in ({"servers": [unlisted_server.url]}, {"models": ["/etc/passwd"]}, {"flags": ["--lora x"]}):
            assert editor.post("/api/runs/start", json=settings).status_code == 403
    for settings, message in (
        ({"templates": [str(dashboard.home / "offered.json")]}, "There is no template"),
        ({"questions": str(dashboard.home.parent / "sums.csv")}, "No file or question set"),
    ):
        assert message in editor.post("/api/runs/start", json={"servers": [dashboard.server.url], **settings}).text
    scheduler_spec = spec | {"configurations": [{"name": "a", "model": ""}], "scheduler": "tcp://127.0.0.1:1"}
    assert editor.post("/api/scored-runs", json={"spec": scheduler_spec, "answers": []}).status_code == 400
    assert "secret" not in editor.post("/api/runs", json={"server_key": "secret"}).text


def test_revocation_invalidates_session_token_link_and_websocket(dashboard):
    client = sign_in_user(dashboard, "Hoa", "editor")
    token, user = client.post("/api/me/token").json(), client.get("/api/me").json()
    link = dashboard.operator.post(f"/people/{user['id']}/link").json()["path"]
    with connect_websocket(dashboard, client) as socket:
        dashboard.operator.delete(f"/people/{user['id']}").raise_for_status()
        assert client.get("/api/runs").status_code == client.get("/").status_code == 401
        with pytest.raises(ConnectionClosed, match="1008"):
            socket.recv(timeout=30)
    assert create_client(dashboard).get("/api/me", headers={"Authorization": f"Bearer {token}"}).status_code == 401
    assert create_client(dashboard).post(link).status_code == 401
