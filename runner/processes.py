"""Child processes that are killed when their parent exits."""

import os
import signal
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, CompletedProcess, Popen, run
from typing import Any

# The pipe closes on any exit of the parent, including SIGKILL. The shell then kills the child's process group.
_WATCHDOG_SCRIPT = 'read _; kill -s KILL -- "-$0"; rm -rf -- "$@"'


@contextmanager
def run_child_process(command: Sequence[str | Path], *temporary_paths: Path, **kwargs: Any) -> Iterator[Popen[bytes]]:
    """Run `command` until the block exits. If this process is killed, also remove `temporary_paths`."""
    child = Popen(command, stdin=DEVNULL, start_new_session=True, **kwargs)
    watchdog = _start_watchdog(_WATCHDOG_SCRIPT, str(child.pid), *temporary_paths)
    with child, watchdog:
        try:
            yield child
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(child.pid, signal.SIGKILL)
            watchdog.kill()


@contextmanager
def remove_if_killed(directory: Path) -> Iterator[None]:
    """Remove `directory` if this process dies before the block ends."""
    with _start_watchdog('read _; rm -rf -- "$0"', directory) as watchdog:
        try:
            yield
        finally:
            watchdog.kill()


def _start_watchdog(script: str, *args: str | Path) -> Popen[bytes]:
    return Popen(["/bin/sh", "-c", script, *args], stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, start_new_session=True)


def run_command(command: list[str | Path], timeout: float, env: dict[str, str] | None = None) -> CompletedProcess[str]:
    """Run `command` to completion and capture its output as text, regardless of its exit code."""
    return run(command, env=env, stdin=DEVNULL, capture_output=True, errors="replace", timeout=timeout)


def read_log_excerpt(log_path: Path, line_count: int = 4) -> str:
    """Return the first error lines in the log's tail or, if there are none, its last lines."""
    lines = [line.strip()[:300] for line in log_path.read_text(errors="replace").splitlines() if line.strip()][-60:]
    errors = [line for line in lines if "error" in line.lower() or "failed" in line.lower()]
    return "\n".join(errors[:line_count] or lines[-line_count:])
