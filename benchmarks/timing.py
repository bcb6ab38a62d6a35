"""Measure the wall time, CPU time and peak memory of a command's process tree."""

import os
import resource
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))  # makes the `support` package importable
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # otherwise every timed run recompiles its modules

THINKWORTH = [sys.executable, "-P", "-m", "thinkworth"]


@dataclass
class ResourceUsage:
    seconds: float = 0
    megabytes: float = 0
    output: str = ""
    cpu_seconds: float = 0  # includes the child processes that the command waited for


def time_commands(
    commands: Sequence[Sequence[object]],
    directory: Path,
    environment: dict[str, str],
    success_codes: Sequence[int] = (0,),
    poll_seconds: float = 0.25,
) -> ResourceUsage:
    result = ResourceUsage()
    for command in commands:
        with (directory / "out").open("w") as stdout, (directory / "err").open("w") as stderr:
            start_time, exit_event = time.perf_counter(), threading.Event()
            process = subprocess.Popen(
                list(map(str, command)),
                cwd=directory,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            )
            threading.Thread(
                target=_poll_memory, args=[psutil.Process(process.pid), result, exit_event, poll_seconds], daemon=True
            ).start()
            try:
                _, status, usage = os.wait4(process.pid, 0)
                exit_code = process.returncode = os.waitstatus_to_exitcode(status)
            finally:
                process.kill()
            result.seconds += time.perf_counter() - start_time
            result.cpu_seconds += usage.ru_utime + usage.ru_stime
            exit_event.set()
            if usage.ru_maxrss > resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:  # a child inherits that value
                result.megabytes = max(result.megabytes, usage.ru_maxrss * 1024 / 1e6)  # ru_maxrss is in KiB on Linux
        if exit_code not in success_codes:
            raise SystemExit(f"{command[0]} exited with {exit_code}:\n{(directory / 'err').read_text()[-2000:]}")
        result.output = (directory / "out").read_text()
    return result


def _poll_memory(
    process: psutil.Process, result: ResourceUsage, exit_event: threading.Event, poll_seconds: float
) -> None:
    while not exit_event.wait(poll_seconds):
        with suppress(psutil.Error):
            # Exclude children between fork and exec, which share the parent's memory.
            children = [child for child in process.children(recursive=True) if child.cmdline() != process.cmdline()]
            result.megabytes = max(
                result.megabytes, sum(child.memory_info().rss for child in [process, *children]) / 1e6
            )
