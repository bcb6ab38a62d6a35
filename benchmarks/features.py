"""Time the features that users wait for, through the command line, the API and the page.

    python benchmarks/features.py [FEATURE ...] [--interface cli,api,page] [--size small,large] [--seed N]

A command's time includes its start-up. An API request goes to a running dashboard, and a page runs in Streamlit's
AppTest, both after a warm-up on the example run. CPU time includes child processes, and excludes the fake server except
on a page. Equal checksums show that two commits gave the same result.
"""

import argparse
import hashlib
import json
import logging
import os
import random
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import feature_inputs as inputs
import httpx
import psutil
from timing import THINKWORTH, time_commands

# isort: split
from support import fake_server as fake
from support.helpers import open_operator_api, provide_session, run_dashboard, wait_until
from support.pages import run_page
from support.runs import finish_run, make_questions, save_questions, submit_run

from thinkworth.pages.runs.page import RUNS_PER_PAGE
from thinkworth.pages.session import get_workspace
from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.auth.roles import OPERATOR, use_actor
from thinkworth.runner.service.reply_import import open_temporary_workspace
from thinkworth.runner.service.workspace import DATABASE_FILE, Workspace, open_workspace

SIZE_NAMES = ("small", "large")
LOAD_QUESTION_COUNT = 24
_VOLATILE_FIELDS = ("run", "spec", "question_set", "created_at", "id", "version", "run_id")


@dataclass(frozen=True)
class Setup:
    workspace: Workspace  # closed before anything is timed
    directory: Path
    server: fake.FakeServer
    rng: random.Random
    size: int


class Case(NamedTuple):
    """One input's action for each interface that has the feature."""

    command: list[object] | None = None
    call_api: Callable[[httpx.Client], object] | None = None
    use_page: Callable[[], object] | None = None
    is_deterministic: bool = True


def post_request(path: str, api: httpx.Client, **kwargs: object) -> object:
    return api.post(path, **kwargs).raise_for_status().json()


def click_button(page, key: str) -> None:
    assert not page.button(key).click().run().exception


def prepare_maths(setup: Setup) -> Case:
    file = inputs.write_json_lines(setup.directory / "maths.jsonl", inputs.generate_math_rows(setup.rng, setup.size))
    run_id = inputs.store_math_run(setup.workspace, setup.rng, setup.size)
    return Case(
        ["score", file],
        partial(post_request, f"/runs/{run_id}/rescore"),
        lambda: click_button(run_page("review", run=run_id), "rescore"),
    )


def prepare_scoring(generate_rows: Callable[[random.Random, int], Iterator[dict]], setup: Setup) -> Case:
    return Case(
        ["score", inputs.write_json_lines(setup.directory / "rows.jsonl", generate_rows(setup.rng, setup.size))]
    )


def prepare_judging(setup: Setup) -> Case:
    run_id = inputs.store_ungraded_run(setup.workspace, setup.rng, setup.size)

    def call_api(api: httpx.Client) -> object:
        post_request(f"/runs/{run_id}/judge", api, json={"server": setup.server.url})
        while (progress := api.get("/judge", params={"run_id": run_id}).json())["status"] == "running":
            time.sleep(0.1)
        assert progress["correct"] + progress["wrong"] == setup.size, progress
        return progress

    def queue_job() -> None:  # a worker executes the job, as it does for the API
        page = run_page("review", run=run_id)
        page.selectbox("judge").set_value(setup.server.url)
        click_button(page, "start_judging")

    return Case(["judge", run_id, "--server", setup.server.url], call_api, queue_job)


def prepare_load_test(setup: Setup) -> Case:
    set_id = save_questions(setup.workspace, make_questions(LOAD_QUESTION_COUNT))
    finish_run(setup.workspace, run_id := submit_run(setup.workspace, setup.server, set_id=set_id, users=setup.size))

    def call_api(api: httpx.Client) -> None:
        request = {"servers": [setup.server.url], "questions": "sums", "users": setup.size}
        path = f"/runs/{post_request('/runs/start', api, json=request)}"
        while (status := api.get(path).json()["status"]) in ("queued", "running"):
            time.sleep(0.1)
        assert status == "finished", status

    command = ["run", "--server", setup.server.url, "--questions", "sums", "--users", setup.size]
    return Case(command, call_api, partial(run_page, "results", run=run_id, detail="Load"), is_deterministic=False)


def create_import_case(file: Path) -> Case:
    def upload_file() -> None:
        page = run_page("questions", view="add")
        page.file_uploader[0].upload(file.name, file.read_bytes()).run()
        click_button(page, "save_add")

    return Case(
        ["questions", "add", file],
        partial(post_request, "/question-sets/import", params={"filename": file.name}, content=file.read_bytes()),
        upload_file,
    )


def prepare_parquet(setup: Setup) -> Case:
    return create_import_case(inputs.write_parquet_file(setup.directory / "reading.parquet", setup.rng, setup.size))


def prepare_log(setup: Setup) -> Case:
    requests = inputs.generate_logged_requests(setup.rng, setup.size)
    return create_import_case(inputs.write_json_lines(setup.directory / "requests.jsonl", requests))


def prepare_verdict(store_run: Callable[[Workspace, random.Random, int], int], setup: Setup) -> Case:
    run_id = store_run(setup.workspace, setup.rng, setup.size)
    return Case(
        ["report", run_id], partial(post_request, f"/runs/{run_id}/report"), partial(run_page, "results", run=run_id)
    )


def prepare_run_list(setup: Setup) -> Case:
    run_ids = [inputs.store_scored_run(setup.workspace, setup.rng, setup.size) for _ in range(RUNS_PER_PAGE)]

    def open_page() -> None:
        newest_id = max(get_workspace().runs.get_names())
        run_page("runs", page=1 + (newest_id - run_ids[-1]) // RUNS_PER_PAGE)

    return Case(use_page=open_page)


# Each feature's preparation, its small and large size, and their unit. The run list must have the newest runs.
FEATURES: dict[str, tuple[Callable[[Setup], Case], tuple[int, int], str]] = {
    "maths": (prepare_maths, (20, 400), "replies"),
    "graded": (partial(prepare_scoring, inputs.generate_graded_rows), (200, 30_000), "rows"),
    "passages": (partial(prepare_scoring, inputs.generate_inline_passage_rows), (200, 10_000), "rows"),
    "judging": (prepare_judging, (20, 1_000), "replies"),
    "load": (prepare_load_test, (2, 16), "users"),
    "parquet": (prepare_parquet, (200, 20_000), "rows"),
    "log": (prepare_log, (200, 5_000), "requests"),
    "verdict": (partial(prepare_verdict, inputs.store_scored_run), (300, 20_000), "answers"),
    "verdict-judged": (partial(prepare_verdict, inputs.store_judged_run), (300, 10_000), "answers"),
    "verdict-preferences": (partial(prepare_verdict, inputs.store_preference_run), (300, 10_000), "answers"),
    "run-list": (prepare_run_list, (100, 1_000), "answers each"),
}


def build_reply(body: dict) -> list[dict]:
    """Answer a question, or grade a reply by the length of its request."""
    if "response_format" not in body:
        return fake.make_default_reply(body)
    return fake.make_reply(json.dumps({"verdict": "yes" if len(body["messages"][0]["content"]) % 3 else "no"}))


def get_cpu_seconds(*, includes_self: bool) -> float:
    """Return the CPU time of this process's descendants, whether running or ended."""
    own_times, *child_times = (
        process.cpu_times() for process in (psutil.Process(), *psutil.Process().children(recursive=True))
    )
    child_seconds = sum(sum(times[:4]) for times in child_times)
    return child_seconds + sum(own_times[0 if includes_self else 2 : 4])


def print_row(label: str, wall_seconds: float, cpu_seconds: float, megabytes: float | None, result: object) -> None:
    if isinstance(result, dict):
        result = {name: value for name, value in result.items() if name not in _VOLATILE_FIELDS}
    checksum = hashlib.blake2b(repr(result).encode(), digest_size=4).hexdigest() if result else ""
    memory = f"{megabytes:.0f}" if megabytes else ""
    print(f"{label}{wall_seconds:8.2f}{cpu_seconds:8.2f}{memory:>9}  {checksum}", flush=True)


def time_cli_commands(cases: dict[str, Case], home: Path) -> None:
    for label, case in cases.items():
        if case.command:
            usage = time_commands([[*THINKWORTH, *case.command]], home, {})
            print_row(
                f"cli   {label}",
                usage.seconds,
                usage.cpu_seconds,
                usage.megabytes,
                case.is_deterministic and usage.output,
            )


def time_action(label: str, action: Callable[[], object], *, is_in_process: bool) -> None:
    wall_start, cpu_start = time.perf_counter(), get_cpu_seconds(includes_self=is_in_process)
    result = action()
    wall_seconds, cpu_end = time.perf_counter() - wall_start, get_cpu_seconds(includes_self=is_in_process)
    print_row(label, wall_seconds, cpu_end - cpu_start, None, None if is_in_process else result)


def time_requests(cases: dict[str, Case], home: Path) -> None:
    with open_workspace(home / DATABASE_FILE) as workspace:
        example_id = workspace.submission.load_example()  # the dashboard analyzes the newest run at startup
    with run_dashboard(), open_operator_api() as api:
        post_request(f"/runs/{example_id}/report", api)
        wait_until(is_idle)
        for label, case in cases.items():
            if case.call_api:
                time_action(f"api   {label}", partial(case.call_api, api), is_in_process=False)


def is_idle() -> bool:
    """Return whether the dashboard and its worker have finished starting."""
    cpu_start = get_cpu_seconds(includes_self=False)
    time.sleep(0.5)
    return get_cpu_seconds(includes_self=False) - cpu_start < 0.05


def time_pages(cases: dict[str, Case], home: Path) -> None:
    logging.disable(logging.WARNING)  # Streamlit warns that AppTest has no runtime
    with open_temporary_workspace() as workspace:
        provide_session(workspace)
        workspace.submission.load_example()
        run_page("results")
    with open_workspace(home / DATABASE_FILE) as workspace:
        provide_session(workspace)
        for label, case in cases.items():
            if case.use_page:
                time_action(f"page  {label}", case.use_page, is_in_process=True)


INTERFACES = {"cli": time_cli_commands, "api": time_requests, "page": time_pages}


@contextmanager
def prepare_cases(directory: Path, names: list[str], size_names: list[str], seed: int) -> Iterator[dict[str, Case]]:
    """Store the inputs in `directory`, and yield the cases by their row label while the fake server runs."""
    os.environ["THINKWORTH_HOME"] = str(home := directory / "home")
    home.mkdir()
    cases = {}
    with fake.run_fake_server(build_reply, slots=16) as server:
        save_allowlist(Allowlist(servers=[server.url]))
        with open_workspace(home / DATABASE_FILE) as workspace:
            for name, (prepare_case, sizes, unit) in FEATURES.items():
                for size_name, size in zip(SIZE_NAMES, sizes, strict=True):
                    if name in names and size_name in size_names:
                        (case_directory := directory / f"{name}-{size_name}").mkdir()
                        setup = Setup(workspace, case_directory, server, random.Random(f"{seed}{name}{size}"), size)
                        cases[f"{name:<21}{size:>7,} {unit:<13}"] = prepare_case(setup)
        yield cases


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("features", nargs="*", choices=list(FEATURES), metavar="FEATURE", help=", ".join(FEATURES))
    parser.add_argument("--interface", default=",".join(INTERFACES))
    parser.add_argument("--size", default=",".join(SIZE_NAMES))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    os.environ["THINKWORTH_CONTENTION_WAIT_SECONDS"] = "0"
    with (
        TemporaryDirectory(prefix="features-") as directory,
        use_actor(OPERATOR),
        prepare_cases(Path(directory), args.features or list(FEATURES), args.size.split(","), args.seed) as cases,
    ):
        print(f"{'':<48}  wall s   CPU s  peak MB  checksum")
        for interface in args.interface.split(","):
            # Each interface gets a copy of the stored runs, so that it reuses nothing from another.
            home = shutil.copytree(Path(directory, "home"), Path(directory, interface))
            os.environ["THINKWORTH_HOME"] = str(home)
            INTERFACES[interface](cases, home)


if __name__ == "__main__":
    main()
