"""Run comparisons in a child process with CPU and memory limits.

A thread cannot be interrupted inside big-integer arithmetic, and math-verify's own timeout needs the main thread.
"""

import atexit
import json
import os
import select
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import NamedTuple

from thinkworth.runner.scoring.models import Outcome

# The limit is CPU time rather than wall time, so that system load does not change an outcome.
CPU_SECONDS = 3.0
MEMORY_BYTES = 2**30
WALL_TIMEOUT_SECONDS = 60.0


class ComparisonRequest(NamedTuple):
    expected: str
    actual: str
    is_ordered: bool = False  # the question may require list items in the expected order
    has_integer_domain: bool = False  # the question may restrict its variable to integers
    has_decimal_comma: bool = False
    unit: str = ""  # the unit that the question requires
    words: tuple[str, ...] = ()  # question words that may follow a value, such as the counted noun
    tolerance: str = "0"  # a `Fraction` literal, such as "1/100"
    is_relative_tolerance: bool = False


class Sandbox:
    """A lazily started child process, which serves one request at a time and is replaced after a timeout."""

    def __init__(self, cpu_seconds: float = CPU_SECONDS) -> None:
        self._cpu_seconds = cpu_seconds
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None

    def run_comparison(self, request: ComparisonRequest) -> tuple[Outcome, str]:
        """Return the outcome of `request` and its reason. Thread-safe."""
        with self._lock:
            if self._process is None or self._process.poll() is not None:
                self.close()
                self._process = self._start_process()
            process, line = self._process, b""
            assert process.stdin and process.stdout
            try:
                with suppress(BrokenPipeError):
                    process.stdin.write(json.dumps(request).encode() + b"\n")
                    process.stdin.flush()
                poller = select.poll()
                poller.register(process.stdout, select.POLLIN)
                if poller.poll(WALL_TIMEOUT_SECONDS * 1000):
                    line = process.stdout.readline()
            finally:
                if not line:  # close on KeyboardInterrupt too, so the next request reads no stale result
                    self.close()
        if line:
            outcome, reason = json.loads(line)
            return outcome, reason
        if process.returncode == -signal.SIGPROF:
            return "review", f"The comparison timed out after {self._cpu_seconds:g} s of CPU time."
        return "review", f"The comparison process ended with status {process.returncode}; rescore to retry."

    def close(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _start_process(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.sandbox_process", str(self._cpu_seconds), str(MEMORY_BYTES)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONHASHSEED": "0"},  # SymPy's results can depend on the order of a set
            start_new_session=True,
        )


SANDBOX = Sandbox()
atexit.register(SANDBOX.close)
