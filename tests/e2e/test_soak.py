"""Soak tests: `make test-soak`."""

import os
import random
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import httpx
import psutil
import pytest
from playwright.sync_api import expect
from support.fake_server import VALID_TEMPLATE, make_thinking_responder, run_fake_server
from support.helpers import (
    find_free_port,
    is_alive,
    is_healthy,
    open_operator_api,
    run_cli,
    run_dashboard,
    run_dask_cluster,
    sign_in,
    wait_until,
    write_fake_binary,
    write_stub_model,
    write_sums_csv,
)
from support.runs import count_outcomes, finish_run, make_questions, save_questions, submit_grids

from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.service.workspace import open_workspace

pytestmark = pytest.mark.soak


def find_processes(home, marker=""):
    """Return the processes, including orphans, with THINKWORTH_HOME `home` and `marker` in their command line."""
    matches = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_test_process = process.environ().get("THINKWORTH_HOME") == str(home) and process.pid != os.getpid()
            if is_test_process and is_alive(process) and marker in " ".join(process.cmdline()):
                matches.append(process)
    return matches


def fetch_run():
    with suppress(httpx.TransportError, FileNotFoundError), open_operator_api() as api:
        return response.json() if (response := api.get("/runs/1")).is_success else None


def start_run(file, **fields):
    with open_operator_api() as api:
        api.post("/question-sets/import", params={"filename": file.name}, content=file.read_bytes()).raise_for_status()
        api.post("/runs/start", json={"questions": file.stem, **fields}).raise_for_status()


def assert_answers_are_unique(expected_count):
    run = wait_until(lambda: (run := fetch_run()) and run["status"] not in ("queued", "running") and run, 300)
    assert (run["status"], run["message"]) == ("finished", "")
    with open_operator_api() as api:
        answers = api.get("/runs/1/answers").json()
    assert set(Counter((answer["id"], answer["configuration"]) for answer in answers).values()) == {1}
    assert count_outcomes(answers) == {"correct": expected_count}


def test_thirty_kills_cause_no_data_loss_or_resource_leaks(tmp_path, home, monkeypatch):
    (temp_directory := tmp_path / "temp_directory").mkdir()
    monkeypatch.setenv("TMPDIR", str(temp_directory))
    monkeypatch.setenv(
        "THINKWORTH_LLAMA_SERVER", str(write_fake_binary(tmp_path, "--thinking-tokens", 12, "--speedup", 30))
    )
    model = write_stub_model(tmp_path / "stub.gguf", VALID_TEMPLATE.read_text())
    assert run_cli("setup", "--model", model).returncode == 0
    port, rng = find_free_port(), random.Random(7)
    serve_command = [sys.executable, "-m", "thinkworth", "serve", "--port", str(port)]
    targets = rng.sample(["--parallel", "worker_process", "thinkworth serve"] * 10, 30)
    dashboards, progress = [subprocess.Popen(serve_command)], []
    try:
        wait_until(lambda: is_healthy(f"http://127.0.0.1:{port}/api/health"))
        start_run(write_sums_csv(tmp_path / "sums.csv", 600), models=[str(model)])
        for target in targets:
            ready_marker = rng.choice([target, "--parallel", "--parallel"])  # some kills occur during startup
            wait_until(lambda marker=ready_marker: find_processes(home, marker))
            time.sleep(rng.uniform(0, 0.9))
            progress.append((fetch_run() or {}).get("answered", 0))
            wait_until(lambda marker=target: find_processes(home, marker))[0].kill()
            if target == "thinkworth serve":
                dashboards[-1].wait()
                dashboards.append(subprocess.Popen(serve_command))
        assert 0 < max(progress) < 1200, "no kill occurred during the run"
        assert_answers_are_unique(1200)
        assert find_processes(home, "--parallel") == []
    finally:
        dashboards[-1].kill()
        dashboards[-1].wait()
    wait_until(lambda: find_processes(home) == [], 10)
    assert list(temp_directory.glob("thinkworth-*")) == []


def test_real_full_disk_pauses_run_until_space_is_freed(tmp_path, home):
    home.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", home], check=False).returncode:
        pytest.skip("mounting a tmpfs requires root")
    try:
        with run_fake_server(make_thinking_responder(12), speedup=20) as server, run_dashboard():
            assert run_cli("setup", "--server", server.url).returncode == 0
            start_run(write_sums_csv(tmp_path / "sums.csv", 100), servers=[server.url])
            wait_until(lambda: fetch_run()["answered"] > 20)
            with suppress(OSError), (home / "filler").open("wb", buffering=0) as filler:
                while True:
                    filler.write(bytes(4096))
            wait_until(lambda: "is full" in fetch_run()["activity"]["step"])
            with open_operator_api() as api:
                large_csv = write_sums_csv(tmp_path / "big.csv", 5000).read_bytes()
                response = api.post("/question-sets/import", params={"filename": "big.csv"}, content=large_csv)
                assert (response.status_code, "is full" in response.text) == (503, True)
            assert wait_until(fetch_run)["answered"] < 200
            (home / "filler").unlink()
            assert_answers_are_unique(200)
            assert len(server.question_requests) == 200
    finally:
        subprocess.run(["umount", "--lazy", home], check=True)


def test_twenty_sessions_with_active_run_and_concurrent_uploads(tmp_path, browser, capfd):
    pages = ["", "results?run=1", "answers?run=1", "review?run=1", "questions", "compare"]
    with (
        run_fake_server(make_thinking_responder(12), speedup=4) as server,
        run_dashboard() as url,
        ExitStack() as stack,
    ):
        assert run_cli("setup", "--server", server.url).returncode == 0
        start_run(write_sums_csv(tmp_path / "sums.csv", 2000), servers=[server.url])
        tabs, errors = [], []
        for index in range(20):
            context = stack.enter_context(browser.new_context())
            context.set_default_timeout(120_000)
            sign_in(context, url, f"User {index}", "editor" if index < 2 else "viewer")
            tabs.append(tab := context.new_page())
            tab.on("pageerror", errors.append)
            tab.goto(f"{url}/{'questions?view=add' if index < 2 else pages[index % len(pages)]}")
        for index, tab in enumerate(tabs[:2]):
            tab.locator("input[type=file]").set_input_files(
                write_sums_csv(tmp_path / f"upload{index}.csv", 300 + index)
            )
        save_buttons = [tab.get_by_role("button", name="Save questions") for tab in tabs[:2]]
        for save_button in save_buttons:
            expect(save_button).to_be_enabled()
        for save_button in save_buttons:
            save_button.click(no_wait_after=True)
        for tab in tabs[:2]:
            expect(tab.get_by_role("button", name="Rename")).to_be_visible()
        for tab in tabs:
            expect(
                tab.get_by_test_id("stMain").get_by_test_id("stElementContainer").locator("visible=true").first
            ).to_be_visible()
            expect(tab.get_by_test_id("stException").or_(tab.get_by_test_id("stAlertContentError"))).to_have_count(0)
        assert fetch_run()["status"] == "running" and errors == []
        stack.close()
        server.speedup = 10_000
        assert_answers_are_unique(4000)
        with open_operator_api() as api:
            question_counts = {
                question_set["name"]: question_set["size"] for question_set in api.get("/question-sets").json()
            }
    assert question_counts == {"sums": 2000, "upload0": 300, "upload1": 301}
    assert "Traceback" not in capfd.readouterr().err


def test_dask_run_on_real_servers_survives_killed_worker(tmp_path, home, llama_binary, small_model):
    def submit_dask_run(seed):
        grid = Grid(models=[str(small_model)], thinking=["off"], max_tokens=6, flags=("--threads", "1"))
        return submit_grids(
            workspace, [grid], save_questions(workspace, make_questions(16)), scheduler=address, slots=2, seed=seed
        )

    homes = [tmp_path / name for name in "ab"]
    environments = [
        {"THINKWORTH_HOME": str(worker_home), "THINKWORTH_LLAMA_SERVER": str(llama_binary)} for worker_home in homes
    ]
    with open_workspace(tmp_path / "test.duckdb") as workspace, run_dask_cluster(environments) as (address, workers):
        answers = finish_run(workspace, submit_dask_run(1))
        assert len(answers) == 16 and "error" not in count_outcomes(answers)
        assert all(
            "processing task" in (worker_home / "logs" / "run-1-server-1.log").read_text() for worker_home in homes
        )

        with ThreadPoolExecutor() as pool:
            future = pool.submit(finish_run, workspace, run_id := submit_dask_run(2))
            wait_until(lambda: workspace.runs.get_run(run_id).answered >= 4 and find_processes(homes[0], "--parallel"))
            workers[0].kill()
            assert workspace.runs.get_run(run_id).answered < 16
            answers = future.result()
        assert (workspace.runs.get_run(run_id).status, len(answers)) == ("finished", 16)
        assert "error" not in count_outcomes(answers)
        wait_until(lambda: not any(find_processes(worker_home, "--parallel") for worker_home in homes), 10)
