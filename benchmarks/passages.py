"""Database size and peak memory of a run on ten 100 kB passages and 2,000 questions, against the fake server.

    python benchmarks/passages.py [--python PATH] [--questions N]

`--python` names the interpreter of another installation, to compare with it. Linux only, since it reads /proc.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS_DIRECTORY))

from support import fake_server  # noqa: E402
from support.helpers import find_free_port, is_healthy, wait_until  # noqa: E402

from thinkworth.runner.processes import run_child_process  # noqa: E402

PASSAGE_COUNT, PASSAGE_BYTES = 10, 100_000


def generate_passage(seed: int) -> str:
    words = ["line", "belt", "motor", "pump", "stopped", "replaced", "Monday", "hours", "shift", "order", "the", "for"]
    return " ".join(random.Random(seed).choices(words, k=PASSAGE_BYTES // 4))[:PASSAGE_BYTES]


def write_questions(path: Path, question_count: int) -> None:
    paragraphs = []
    for index in range(PASSAGE_COUNT):
        question_numbers = range(index, question_count, PASSAGE_COUNT)
        questions = [
            {"id": f"q{number}", "question": f"What is {number} + {4 - number}?", "answers": ["4"]}
            for number in question_numbers
        ]
        paragraphs.append({"context": generate_passage(index), "qas": questions})
    path.write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))


def measure_command(python: str, *arguments: str) -> None:
    command = [python, "-P", "-m", "thinkworth", *arguments]
    with (
        tempfile.TemporaryFile() as stderr_file,
        subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=stderr_file) as process,
    ):
        _, exit_status, usage = os.wait4(process.pid, 0)
        if exit_status:
            stderr_file.seek(0)
            sys.exit(stderr_file.read().decode())
    cpu_seconds = usage.ru_utime + usage.ru_stime
    print(f"  {arguments[0]:10}{usage.ru_maxrss * 1024 / 1e6:6.0f} MB peak{cpu_seconds:7.1f} s CPU", flush=True)


def print_peak_memory(pid: int) -> None:
    """Print the peak RSS of a Python process and of its Python descendants."""
    proc_directory = Path(f"/proc/{pid}")
    if b"thinkworth" in (command := (proc_directory / "cmdline").read_bytes()) and not command.startswith(b"/bin/sh"):
        (kibibytes,) = re.findall(r"VmHWM:\s+(\d+)", (proc_directory / "status").read_text())
        print(f"  {'worker' if b'worker' in command else 'dashboard':10}{int(kibibytes) * 1024 / 1e6:6.0f} MB peak")
    for children_file in proc_directory.glob("task/*/children"):
        for child_pid in children_file.read_text().split():
            print_peak_memory(int(child_pid))


def measure_run(python: str, questions_path: Path, server_url: str, *, with_dashboard: bool) -> None:
    print("With the dashboard" if with_dashboard else "Without the dashboard", flush=True)
    home_directory, port = questions_path.with_name(f"home-{with_dashboard}"), find_free_port()
    os.environ["THINKWORTH_HOME"] = str(home_directory)
    serve_command = [python, "-P", "-m", "thinkworth", "serve", "--port", str(port)]
    with run_child_process(serve_command, stderr=subprocess.DEVNULL) if with_dashboard else nullcontext() as dashboard:
        if dashboard:
            wait_until(lambda: is_healthy(f"http://127.0.0.1:{port}/api/health"))
        measure_command(python, "run", "--server", server_url, "--questions", str(questions_path), "--thinking", "off")
        print(f"  database  {sum(file.stat().st_size for file in home_directory.glob('*.duckdb*')) / 1e6:6.1f} MB")
        if dashboard:
            print_peak_memory(dashboard.pid)
            return
        run_file = home_directory / "run.thinkworth"
        measure_command(python, "report", "1", "--parquet", str(home_directory / "answers.parquet"))
        measure_command(python, "export", "1", str(run_file))
        print(f"  run file  {run_file.stat().st_size / 1e6:6.1f} MB")
        measure_command(python, "import", str(run_file))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--questions", type=int, default=2000)
    arguments, port = parser.parse_args(), find_free_port()
    server_command = [
        sys.executable,
        fake_server.__file__,
        "--port",
        str(port),
        "--ctx-size",
        "400000",
    ]
    with tempfile.TemporaryDirectory() as directory, run_child_process(server_command, stdout=subprocess.DEVNULL):
        write_questions(questions_path := Path(directory, "questions.json"), arguments.questions)
        wait_until(lambda: is_healthy(f"http://127.0.0.1:{port}/health"))
        for with_dashboard in (False, True):
            measure_run(arguments.python, questions_path, f"http://127.0.0.1:{port}", with_dashboard=with_dashboard)


if __name__ == "__main__":
    main()
