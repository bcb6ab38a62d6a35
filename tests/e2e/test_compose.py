"""docker-compose.yml without a Docker engine: Compose reads it, and its services run as plain processes."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import psutil
import pytest
from support.helpers import PROJECT_ROOT, find_free_port, ignore_progress, skip_or_fail, wait_until

from thinkworth.runner import paths
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.installation.installer import install_conda_program
from thinkworth.runner.processes import run_child_process


@pytest.fixture(scope="module")
def load_services():
    try:
        compose = install_conda_program(
            "docker-compose", "docker-compose >=2", paths.get_cache_directory("compose") / "2", ignore_progress
        )
    except UserError as error:
        skip_or_fail(f"no docker-compose: {error}")

    def read_services(*options, **variables):
        command = [compose, "--env-file", os.devnull, *options, "config", "--format", "json"]
        return json.loads(subprocess.check_output(command, cwd=PROJECT_ROOT, env=variables))["services"]

    return read_services


def test_compose_file_is_valid_and_secure_by_default(load_services):
    default_services, gpu_services = load_services(), load_services("--profile", "gpu")
    assert (list(default_services), list(gpu_services)) == (["dashboard", "runner"], ["dashboard", "runner-gpu"])
    assert [port["host_ip"] for service in default_services.values() for port in service.get("ports", ())] == [
        "127.0.0.1"
    ]
    assert load_services(THINKWORTH_BIND="192.0.2.1")["dashboard"]["ports"][0]["host_ip"] == "192.0.2.1"
    assert gpu_services["runner-gpu"]["deploy"]["resources"]["reservations"]["devices"][0]["capabilities"] == ["gpu"]
    stages = dict(re.findall(r"^FROM \S+ AS (\w+)(.*?)^CMD", (PROJECT_ROOT / "Dockerfile").read_text(), re.M | re.S))
    for service in (default_services | gpu_services).values():
        stage = stages[service["build"]["target"]]
        owned_directories = re.search(r"install -d -o thinkworth -m 700 (.*)", stage)[1].split()
        assert service["healthcheck"]["test"] and f"USER {service['user']}" in stage and service["user"] != "0"
        assert {volume["target"] for volume in service["volumes"] if volume["type"] == "volume"} == set(
            owned_directories
        )


def test_compose_services_complete_run(load_services, tmp_path, llama_binary, small_model):
    """Run the file's commands and variables, replacing only addresses, volume paths and the llama-server path."""
    port = str(find_free_port())
    definitions = load_services(THINKWORTH_PORT=port, THINKWORTH_MODELS=str(small_model.parent))

    def build_environment(name):
        replacements = {volume["target"]: str(tmp_path / volume["source"]) for volume in definitions[name]["volumes"]}
        replacements |= {"/app/llama-server": str(llama_binary), "//dashboard:8501": f"//127.0.0.1:{port}"}
        replacements |= {"0.0.0.0": "127.0.0.1", "8501": port}
        pattern = re.compile("|".join(f"(?:^|(?<=:)){re.escape(original_value)}" for original_value in replacements))
        variables = {
            key: pattern.sub(lambda match: replacements[match[0]], value)
            for key, value in definitions[name]["environment"].items()
        }
        # Concurrent tests cause CPU contention, for which the worker would otherwise wait 60 s.
        variables |= {"THINKWORTH_CONTENTION_WAIT_SECONDS": "0", "OMP_THREAD_LIMIT": "1", "OMP_PROC_BIND": "false"}
        return variables | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}", "HOME": str(tmp_path)}

    def is_healthy(name):
        kind, *check_args = definitions[name]["healthcheck"]["test"]
        command = ["sh", "-c", check_args[0].replace("$$", "$")] if kind == "CMD-SHELL" else check_args
        return subprocess.run(command, env=build_environment(name), capture_output=True, check=False).returncode == 0

    def start_service(name):
        return stack.enter_context(
            run_child_process(
                definitions[name]["command"], env=build_environment(name), stderr=subprocess.PIPE, text=True
            )
        )

    if not shutil.which("curl"):
        skip_or_fail("no curl, which the runner's health check uses")
    with ExitStack() as stack:
        assert not is_healthy("dashboard") and not is_healthy("runner")
        dashboard = start_service("dashboard")
        link = next(filter(None, (re.search(r"http\S+token=\S+", line) for line in dashboard.stderr)))[0]
        wait_until(lambda: is_healthy("dashboard"))
        setup_command = ["thinkworth", "setup", "--offer-only", "--model", small_model]
        subprocess.run(setup_command, env=build_environment("dashboard"), check=True)

        owner = stack.enter_context(httpx.Client(base_url=f"http://127.0.0.1:{port}/api", trust_env=False, timeout=60))
        owner.get(link)
        request = {"models": [str(small_model)], "thinking": ["off"], "limit": 1, "max_tokens": 3, "solo": True}
        assert owner.post("/runs/start", json=request, headers={"Host": f"dashboard:{port}"}).json() == 1
        assert psutil.Process(dashboard.pid).children() == []

        start_service("runner")
        assert is_healthy("runner")
        run = wait_until(lambda: (run := owner.get("/runs/1").json())["status"] not in ("queued", "running") and run)
        assert (run["status"], run["answered"], run["errors"]) == ("finished", 1, 0)
        worker_headers = {"Authorization": f"Bearer {(tmp_path / 'token' / 'worker').read_text()}"}
        assert httpx.get(f"{owner.base_url}runs", headers=worker_headers, trust_env=False).status_code == 403
