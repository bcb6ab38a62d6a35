"""An API key is sent only to its own origin."""

import json

import pytest
from support.fake_server import Handler, run_fake_server
from support.helpers import run_cli, write_sums_csv
from support.runs import finish_run, make_questions, save_questions, submit_grids

from thinkworth.runner.auth.allowlist import Allowlist, resolve_api_keys, save_allowlist
from thinkworth.runner.auth.roles import Actor
from thinkworth.runner.errors import PermissionDeniedError, UserError
from thinkworth.runner.llama.client.api_keys import ServerCredentials, get_origin
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.service.runs.decisions import Extension

pytestmark = pytest.mark.usefixtures("fast_worker")


def record_authorization(server):
    headers = set()

    class RecordingHandler(Handler):
        def parse_request(self):
            is_valid = super().parse_request()
            headers.add(self.headers["Authorization"])
            return is_valid

    server.RequestHandlerClass = RecordingHandler
    return headers


def test_origins_are_normalised():
    assert get_origin("HTTP://Host/v1#model") == get_origin("host:80/other") == "http://host:80"
    assert get_origin("https://[::1]") == "https://[::1]:443"


def test_each_server_receives_only_its_own_api_key(tmp_path, monkeypatch):
    with (
        run_fake_server(key="first==") as first_server,
        run_fake_server(key="second") as second_server,
        run_fake_server() as keyless_server,
    ):
        received_headers = [record_authorization(server) for server in (first_server, second_server, keyless_server)]
        args = ["run", "--questions", write_sums_csv(tmp_path / "sums.csv", 2), "--thinking", "off", "--json"]
        args += ["--server", f"{first_server.url},{second_server.url},{keyless_server.url}"]

        monkeypatch.setenv("THINKWORTH_SERVER_KEY", "first==")
        result = run_cli(*args)
        assert (result.returncode, received_headers) == (2, [set()] * 3)
        assert "THINKWORTH_SERVER_KEYS" in result.stderr and "first==" not in result.stderr

        monkeypatch.delenv("THINKWORTH_SERVER_KEY")
        monkeypatch.setenv("THINKWORTH_SERVER_KEYS", f"{first_server.url}/v1=first==\n{second_server.url}=second")
        assert {answer["outcome"] for answer in json.loads(run_cli(*args).stdout)["answers"]} == {"correct"}
    assert received_headers == [{"Bearer first=="}, {"Bearer second"}, {None}]


def test_malformed_api_key_entry_is_not_echoed(monkeypatch):
    monkeypatch.setenv("THINKWORTH_SERVER_KEYS", "sk-secret=")
    with pytest.raises(UserError, match="URL=KEY") as error:
        ServerCredentials.from_environment()
    assert "sk-secret" not in str(error.value)


def test_dashboard_api_key_requires_single_allowlisted_origin(monkeypatch):
    first_url, second_url = "http://127.0.0.1:1", "http://127.0.0.1:2"
    monkeypatch.setenv("THINKWORTH_SERVER_KEY", "secret")
    save_allowlist(Allowlist(servers=[f"{first_url}#a", f"{first_url}#b"]))
    assert resolve_api_keys([f"{first_url}#a", second_url], {}) == {first_url: "secret"}
    save_allowlist(Allowlist(servers=[first_url, second_url]))
    assert resolve_api_keys([second_url], {}) == {}


def test_editor_cannot_resume_or_extend_run_outside_allowlist(workspace, stub_model):
    run_id = submit_grids(workspace, [Grid(models=[stub_model])], save_questions(workspace, make_questions(4)), limit=2)
    workspace.runs.cancel_run(run_id)
    editor = workspace.restrict_to_actor(lambda: Actor("mai", "Mai", "editor"))
    with pytest.raises(PermissionDeniedError, match="allowlist lacks"):
        editor.runs.resume_run(run_id, ServerCredentials())
    with pytest.raises(PermissionDeniedError, match="allowlist lacks"):
        editor.decisions.extend_run(run_id, Extension(questions=2))
    assert (workspace.runs.get_run(run_id).status, workspace.runs.get_run(run_id).planned) == ("cancelled", 4)
    save_allowlist(Allowlist(models=[stub_model]))
    editor.runs.resume_run(run_id, ServerCredentials())
    assert len(finish_run(workspace, run_id)) == 4
