"""CLI commands, in process unless the test is about signals, locks or exit codes."""

import json
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress

import httpx
import psutil
import pytest
from support.fake_server import make_default_reply, run_fake_server
from support.helpers import (
    find_free_port,
    is_alive,
    open_operator_api,
    run_cli,
    run_dashboard,
    run_llama_server,
    wait_until,
    write_sums_csv,
)
from typer.testing import CliRunner

from thinkworth.runner.api.client import connect_workspace
from thinkworth.runner.cli.main import app
from thinkworth.runner.errors import UserError


def run_command(*args):
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_json_command(*args):
    return json.loads(run_command(*args, "--json"))


def run_failing_command(*args):
    result = CliRunner().invoke(app, list(map(str, args)))
    assert isinstance(result.exception, UserError) and result.stdout == "", result.output
    return str(result.exception)


def run_failing_process(*args):
    result = run_cli(*args)
    assert (result.returncode, result.stdout) == (2, ""), result.stderr
    assert "Traceback" not in result.stderr
    return result.stderr


def start_command(*args):
    command = [sys.executable, "-m", "thinkworth", *map(str, args)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def find_descendants(parent_pid, argument):
    processes = []
    for child in psutil.Process(parent_pid).children(recursive=True):
        with suppress(psutil.Error):  # a short-lived process may have exited
            processes += [child] if argument in child.cmdline() else []
    return processes


@pytest.fixture
def questions(tmp_path):
    return write_sums_csv(tmp_path / "sums.csv", 2)


@pytest.fixture
def model_options(llama_binary, small_model, monkeypatch):
    monkeypatch.setenv("THINKWORTH_LLAMA_SERVER", str(llama_binary))
    return ["--model", small_model]


def test_managed_run_compares_templates_and_records_metadata(model_options, tmp_path, home, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_CHAT_TEMPLATE", "phi3")
    passage = "Line 3 stopped twice on Monday. Zoe Marsh replaced the belt on the packing machine."
    rows = [f"a,{passage},Who replaced the belt?,Zoe Marsh", f"b,{passage},Which line stopped?,3"]
    (file := tmp_path / "log.csv").write_text(
        "\n".join(["id,context,question,answer", *rows, f"c,{'word ' * 9000},Why?,So"])
    )
    report = run_json_command(
        "run",
        *model_options,
        "--questions",
        file,
        "--template",
        "model,chatml",
        "--thinking",
        "off",
        "--max-tokens",
        12,
    )

    own_metadata, chatml_metadata = report["setups"].values()
    assert "named SmolLM" in own_metadata["prompt"] and chatml_metadata["prompt"].startswith("<|im_start|>user\nLine 3")
    assert own_metadata["prompt_from"] == "server" and own_metadata["model_hash"] == chatml_metadata["model_hash"]
    assert (
        own_metadata["fingerprint"] != chatml_metadata["fingerprint"]
        and own_metadata["hardware"]
        and own_metadata["server_build"]
    )
    assert own_metadata["command"][own_metadata["command"].index("--host") + 1] == "127.0.0.1"
    answers = [answer for answer in report["answers"] if answer["id"] != "c"]
    assert len(answers) == 4 and all(answer["outcome"] != "error" for answer in answers)
    assert all(answer["cached_tokens"] >= 15 and answer["completion_tokens"] for answer in answers)
    for configuration in report["configurations"]:
        # A parallel test can disturb the timing samples.
        is_withheld = "wait-withheld" in [finding["code"] for finding in configuration["findings"]]
        assert configuration["outcomes"]["error"] == 1
        assert configuration["wait_median_s"] is None if is_withheld else configuration["wait_median_s"] > 0
    assert [verdict["decision"] for verdict in report["verdicts"]] == ["undecided"]
    assert "longer than the context" in run_command("report", "latest")
    assert "model loaded" in (home / "logs" / "run-1-server-2.log").read_text()


def test_managed_server_requires_api_key_and_exits_with_parent(model_options, questions):
    with start_command("run", *model_options, "--questions", questions) as run:
        (server,) = wait_until(lambda: find_descendants(run.pid, "--slot-save-path"))
        while "Timing" not in (line := run.stderr.readline()):
            assert line
        assert httpx.get(f"http://127.0.0.1:{server.cmdline()[-1]}/props", trust_env=False).status_code == 401
        run.kill()
    wait_until(lambda: not is_alive(server), 20)


def test_external_server_runs_and_rejects_template_override(llama_binary, small_model, questions):
    with run_llama_server(llama_binary, small_model, "-c", 1024) as url:
        args = ["run", "--server", f"{url}/v1", "--questions", questions, "--max-tokens", 6]
        off_result, on_result = run_json_command(*args)["configurations"]
        assert "cannot be applied to a running server" in run_failing_command(*args, "--template", "chatml")
    assert (off_result["name"], off_result["answered"]) == ("own template, thinking off", 2)
    assert ("thinking-switch-ignored", "fault") in [
        (finding["code"], finding["severity"]) for finding in on_result["findings"]
    ]


def test_external_server_with_chatml_is_detected(llama_binary, small_model, questions):
    with run_llama_server(llama_binary, small_model, "-c", 1024, "--chat-template", "chatml") as url:
        options = ["--template", "chatml", "--thinking", "off", "--limit", 1, "--max-tokens", 2]
        report = run_json_command("run", "--server", url, "--questions", questions, *options)
    assert [configuration["name"] for configuration in report["configurations"]] == ["chatml, thinking off"]


def test_invalid_input_reports_error_and_preserves_data(model_options, small_model, questions, tmp_path):
    with run_fake_server() as server:
        original_answers = run_json_command("run", "--server", server.url, "--questions", questions)["answers"]
    (invalid_model := tmp_path / "junk.gguf").write_text("not a model")
    with small_model.open("rb") as model:
        (truncated_model := tmp_path / "cut.gguf").write_bytes(model.read(5_000_000))
    (invalid_template := tmp_path / "broken.jinja").write_text("{% for message in messages %}{{ message.content }")

    assert "no model file" in run_failing_process("run", "--model", tmp_path / "gone.gguf")
    assert "GGUF" in run_failing_command("run", "--model", invalid_model)
    assert str(truncated_model) in run_failing_command("run", "--model", truncated_model, "--questions", questions)
    assert "not valid Jinja" in run_failing_command("run", *model_options, "--template", invalid_template)
    assert "No llama-server answers" in run_failing_command("run", "--server", f"http://127.0.0.1:{find_free_port()}")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert "--port" in run_failing_process("serve", "--port", listener.getsockname()[1])
    assert run_json_command("report", 1)["answers"] == original_answers


def test_run_stores_criteria_and_report_overrides_them_temporarily(questions, run_maker):
    with run_fake_server() as server:
        options = ["--margin", 0.9, "--hourly-price", 2]
        stored_report = run_json_command("run", "--server", server.url, "--questions", questions, *options)
    assert stored_report["spec"]["criteria"]["margin"] == 0.9
    assert stored_report["configurations"][0]["money_per_1000"] > 0
    with connect_workspace(print) as workspace:  # a stored latency profile, since load can disturb a measured one
        run_id = run_maker(workspace, {"off": "cw", "on": "cc"}, spec={"criteria": {"margin": 0.9}})
    overridden_report = run_json_command("report", run_id, "--longest-wait", 0.001)
    assert (overridden_report["verdicts"][0]["reason"], overridden_report["spec"]["criteria"]["margin"]) == (
        "too_slow",
        0.9,
    )
    assert run_json_command("report", run_id)["spec"]["criteria"]["longest_wait_s"] is None
    assert "written 0.05" in run_failing_command("report", 1, "--margin", 5)


def test_sigint_cancels_run_releases_lock_and_resume_finishes(questions):
    release_event = threading.Event()

    def build_reply(body):
        if len(server.question_requests) > 1:
            release_event.wait(120)
        return make_default_reply(body)

    with (
        run_fake_server(build_reply, slots=1) as server,
        start_command("run", "--server", server.url, "--questions", questions) as run,
    ):
        wait_until(lambda: len(server.question_requests) == 2)
        with start_command("runs") as second_process:
            assert "Waiting" in second_process.stderr.readline()
            run.send_signal(signal.SIGINT)
            assert "cancelled" in second_process.stdout.read()
        assert run.wait() == 130
        release_event.set()
        assert [answer["outcome"] for answer in run_json_command("resume", 1)["answers"]] == ["correct"] * 4


def test_commands_use_dashboard_api_and_dead_worker_restarts(questions, home, monkeypatch):
    def build_reply(body):
        if len(server.question_requests) == 3:
            (worker,) = find_descendants(None, "thinkworth.runner.api.worker_process")
            worker.kill()
        return make_default_reply(body)

    with run_dashboard() as url, run_fake_server(build_reply, slots=1, key="server-secret") as server:
        monkeypatch.setenv("THINKWORTH_SERVER_KEY", "server-secret")
        report = run_json_command("run", "--server", server.url, "--questions", questions)
        assert [answer["outcome"] for answer in report["answers"]] == ["correct"] * 4
        assert "no run 9" in run_failing_command("report", 9)
        assert url in run_failing_process("serve", "--port", 0)

        assert (home / "dashboard.json").stat().st_mode & 0o077 == 0
        with httpx.Client(base_url=url, trust_env=False) as anonymous_client:
            assert anonymous_client.get("/api/runs").status_code == 401
            assert anonymous_client.get("/api/runs", headers={"Authorization": "Bearer guess"}).status_code == 401
            assert anonymous_client.get("/", headers={"Host": "rebound.example"}).status_code == 403
            assert anonymous_client.get("/", headers={"Origin": "http://other.example"}).status_code == 403
        with open_operator_api() as api:
            assert "/runs/{run_id}/report" in api.get("/openapi.json").json()["paths"]
    assert run_json_command("report", 1)["answers"] == report["answers"]
    assert not any(b"server-secret" in path.read_bytes() for path in home.rglob("*") if path.is_file())


def test_estimate_calibrates_without_sending_questions(questions):
    with run_fake_server() as server:
        estimate = run_json_command("run", "--server", server.url, "--questions", questions, "--estimate")
    assert (estimate["answers"], server.question_requests, run_json_command("runs")["runs"]) == (4, [], [])
    assert estimate["seconds"] > 0 and "guesses" in estimate["summary"]
