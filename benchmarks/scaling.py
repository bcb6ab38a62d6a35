"""Measure the speedup of four Dask workers over one, with throttled fake servers."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import THINKWORTH, time_commands

# isort: split
from support.fake_server import VALID_TEMPLATE
from support.helpers import run_dask_cluster, write_fake_binary, write_stub_model, write_sums_csv

QUESTION_COUNT, THINKING_TOKENS, SLOTS, SPEEDUP = 240, 40, 4, 5


def time_run(directory: Path, *options: object) -> float:
    """Return the run's duration from claim to end, including server startup and calibration."""
    questions_file = write_sums_csv(directory / "sums.csv", QUESTION_COUNT)
    command = [*THINKWORTH, "run", "--questions", questions_file, "--fresh", "--json", *options]
    usage = time_commands([command], directory, {"THINKWORTH_HOME": str(directory / "home")}, poll_seconds=3600)
    run = json.loads(usage.output)["run"]
    assert (run["answered"], run["errors"]) == (2 * QUESTION_COUNT, 0)
    return run["seconds"]


def time_dask_run(directory: Path, worker_count: int) -> float:
    binary = write_fake_binary(directory, "--thinking-tokens", THINKING_TOKENS, "--speedup", SPEEDUP)
    environment = {"THINKWORTH_HOME": str(directory / "worker"), "THINKWORTH_LLAMA_SERVER": str(binary)}
    with run_dask_cluster([environment] * worker_count) as (address, _):
        model = write_stub_model(directory / "stub.gguf", VALID_TEMPLATE.read_text())
        return time_run(directory, "--model", model, "--scheduler", address, "--slots", SLOTS)


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        seconds = {worker_count: time_dask_run(Path(directory), worker_count) for worker_count in (1, 4)}
    print(f"One worker {seconds[1]:.0f} s, four {seconds[4]:.0f} s: {seconds[1] / seconds[4]:.2f} times as fast")
