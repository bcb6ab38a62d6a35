"""Time and peak memory of a full import: `thinkworth questions add` on 100,000 questions, into an empty store.

    python benchmarks/storing_questions.py [--questions N] [FORMAT ...]

The figures cover the entire command, from interpreter startup to closing the database.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from importing import FORMATS, print_result, write_question_file


def measure_import(path: Path) -> None:
    command = [sys.executable, "-m", "thinkworth", "questions", "add", str(path), "--json"]
    environment = os.environ | {"THINKWORTH_HOME": f"{path}.home"}
    start_time = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        _, exit_status, usage = os.wait4(process.pid, 0)
        seconds, (stdout, stderr) = time.perf_counter() - start_time, process.communicate()
    if exit_status:
        sys.exit(stderr.decode())
    print_result(path, json.loads(stdout)["size"], seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=FORMATS, help=", ".join(FORMATS))
    parser.add_argument("--questions", type=int, default=100_000)
    arguments = parser.parse_args()
    print("format  questions  file MB  wall s   CPU s  peak MB", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        for extension in arguments.formats:
            path = Path(directory, f"questions.{extension}")
            with ProcessPoolExecutor(1) as executor:  # a child inherits its parent's peak RSS
                executor.submit(write_question_file, path, arguments.questions).result()
            measure_import(path)


if __name__ == "__main__":
    main()
