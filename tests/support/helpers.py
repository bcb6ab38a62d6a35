"""Process launchers and file builders shared by tests."""

import json
import os
import runpy
import shlex
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from itertools import cycle, islice
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import httpx
import psutil
import pytest
from typer.testing import CliRunner

from thinkworth.runner.cli.main import app
from thinkworth.runner.processes import run_child_process

PROJECT_ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = PROJECT_ROOT.parent / "shared" / "data"

# The system assigns no port below 32768 to another socket, and the xdist workers' ranges are disjoint.
_WORKER_INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = range(20000 + _WORKER_INDEX, 32000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
_port_cycle = islice(cycle(_PORTS), os.getpid() * 97 % len(_PORTS), None)  # concurrent test runs start apart

needs_shared_data = pytest.mark.skipif(not SHARED_DATA.is_dir(), reason="the SHARED_DATA directory does not exist")


def skip_or_fail(reason):
    """Skip a test whose dependency is missing, or fail it if THINKWORTH_TESTS_REQUIRE_ALL is set."""
    (pytest.fail if os.environ.get("THINKWORTH_TESTS_REQUIRE_ALL") else pytest.skip)(reason)


def find_free_port():
    """Return a port that stays free while its server starts or restarts."""
    for port in islice(_port_cycle, len(_PORTS)):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise OSError(f"no port is free in {_PORTS}")


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(0.05)
    return result


def is_healthy(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


@contextmanager
def run_llama_server(binary, model, *flags, port=None):
    """Start an unmanaged llama-server, and yield its URL."""
    port = port or find_free_port()
    url = f"http://127.0.0.1:{port}"
    command = [binary, "-m", model, "--host", "127.0.0.1", "--port", str(port), *map(str, flags)]
    with run_child_process(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        wait_until(lambda: server.poll() is not None or is_healthy(f"{url}/health"))
        assert server.poll() is None, "llama-server did not start"
        yield url


def run_cli(*args, **kwargs):
    """Run the `thinkworth` command in a subprocess."""
    command = [sys.executable, "-m", "thinkworth", *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **kwargs)


def invoke_cli(*args):
    """Run the `thinkworth` command in this process, and require exit code 0. A UserError propagates."""
    result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result


@contextmanager
def run_dashboard(tab=None, port=None):
    """Run `thinkworth serve` on the test's data directory, sign `tab` in as the owner, and yield the URL."""
    url = f"http://127.0.0.1:{(port := port or find_free_port())}"
    with run_child_process([sys.executable, "-m", "thinkworth", "serve", "--port", str(port)]) as server:
        wait_until(lambda: server.poll() is not None or is_healthy(f"{url}/api/health"))
        assert server.poll() is None, "the dashboard did not start"
        if tab:
            sign_in(tab.context, url)
        yield url


def open_operator_api():
    """Return a client for the running dashboard's API, with the command line's token."""
    discovery = json.loads((Path(os.environ["THINKWORTH_HOME"]) / "dashboard.json").read_text())
    headers = {"Authorization": f"Bearer {discovery['token']}"}
    return httpx.Client(base_url=f"{discovery['url']}/api", headers=headers, trust_env=False, timeout=120)


def sign_in(browser_context, url, name=None, role="editor"):
    """Sign in as the owner or, given `name`, as a newly invited user."""
    with open_operator_api() as api:
        link = api.post("/people", params={"name": name, "role": role}) if name else api.post("/people/owner/link")
    assert browser_context.request.post(url + link.json()["path"], max_redirects=0).status == 303


def provide_session(workspace, name="Mai", role="editor"):
    """Inject the workspace and actor for AppTest, which has no cookies."""
    from thinkworth.pages import session
    from thinkworth.runner.auth.roles import Actor

    session.bind_workspace(workspace, lambda _workspace: lambda: Actor(name, name, role))


def write_fake_binary(directory, *flags):
    """Write an executable that runs the fake server in place of llama-server."""
    program = directory / "fake-llama-server"
    command = shlex.join([sys.executable, "-S", str(Path(__file__).with_name("fake_server.py")), *map(str, flags)])
    program.write_text(f'#!/bin/sh\n[ "$1" = --list-devices ] && exit\nexec {command} "$@"\n')
    program.chmod(0o755)
    return program


def write_stub_model(path, template):
    """Write a GGUF file that contains only `template`."""

    def encode_string(value):
        return len(value.encode()).to_bytes(8, "little") + value.encode()

    header = b"GGUF" + (3).to_bytes(4, "little") + bytes(8) + (1).to_bytes(8, "little")
    path.write_bytes(
        header + encode_string("tokenizer.chat_template") + (8).to_bytes(4, "little") + encode_string(template)
    )
    return path


def get_script_path(name):
    """Return the path of the script `name` in the tests' virtual environment."""
    return Path(sys.executable).with_name(name)


@contextmanager
def run_dask_cluster(environments):
    """Start a scheduler and one worker per environment on loopback. Yield the address and the workers."""
    address, popen_options = f"tcp://127.0.0.1:{(port := find_free_port())}", {"stderr": subprocess.DEVNULL}
    loopback_flags = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        stack.enter_context(
            run_child_process(
                [get_script_path("dask"), "scheduler", *loopback_flags, "--port", str(port)], **popen_options
            )
        )
        command = [get_script_path("dask"), "worker", address, *loopback_flags, "--nthreads", "1", "--no-nanny"]
        workers = [
            stack.enter_context(run_child_process(command, env=os.environ | environment, **popen_options))
            for environment in environments
        ]
        from distributed import Client

        with Client(address, timeout=120, set_as_default=False) as client:
            client.wait_for_workers(len(workers), timeout=120)
        yield address, workers


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def write_sums_csv(path, question_count):
    """Write `question_count` questions whose expected answer is 4."""
    rows = [f"q{number},What is {number} + {4 - number}?,4" for number in range(question_count)]
    path.write_text("\n".join(["id,question,answer", *rows]))
    return path


def ignore_progress(step, fraction):
    """Discard progress updates."""


def load_benchmark(name):
    """Return the globals of the script benchmarks/`name`.py, which may import its sibling modules."""
    directory = PROJECT_ROOT / "benchmarks"
    with mock.patch.object(sys, "path", [*sys.path, str(directory)]):
        return SimpleNamespace(**runpy.run_path(str(directory / f"{name}.py")))
