"""The event log, which all processes with the same data directory share. Importing this module configures it."""

import asyncio
import logging
import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock

from thinkworth.runner import paths
from thinkworth.runner.errors import StoreUnavailableError

MAX_LOG_BYTES = 5_000_000


def describe_error(error: BaseException) -> str:
    """Format `error` and its causes. Most messages are omitted, since they may quote an API key, question or reply."""
    detail = repr(str(error)[:200]) if isinstance(error, OSError | StoreUnavailableError) else ""
    if status := getattr(error, "status", None):
        detail = f"HTTP {status}"
    cause = f" from {describe_error(error.__cause__)}" if error.__cause__ else ""
    return f"{type(error).__name__}({detail}){cause}"


def _format_traceback(error: BaseException) -> str:
    cause = error.__cause__ or error.__context__
    frames = "".join(traceback.format_tb(error.__traceback__))
    return (f"{_format_traceback(cause)}\n" if cause else "") + f"Traceback:\n{frames}{describe_error(error)}"


class _RedactingFormatter(logging.Formatter):
    def formatException(self, exc_info: Any) -> str:
        return _format_traceback(exc_info[1])


def _append_line(path: Path, line: str) -> None:
    """Append and rotate under a file lock, since RotatingFileHandler supports only one process."""
    with FileLock(f"{path}.lock", timeout=1):
        if path.exists() and path.stat().st_size >= MAX_LOG_BYTES:
            path.replace(f"{path}.1")
        with path.open("a", encoding="utf-8", errors="backslashreplace") as file:
            print(line, file=file)


class _SharedFileHandler(logging.Handler):
    """Writes on a thread. An event loop does not wait for the write, which would delay its stream timestamps."""

    def handle(self, record: logging.LogRecord) -> bool:  # unlike `emit`, this runs without the handler's lock
        # A full disk or interpreter shutdown must not interrupt the caller.
        with suppress(OSError, RuntimeError):
            future = _writer.submit(_append_line, paths.get_log_path("thinkworth"), self.format(record))
            try:
                asyncio.get_running_loop()
            except RuntimeError:
                future.result()
        return True


_writer = ThreadPoolExecutor(1)
_handler = _SharedFileHandler()
_handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s [%(process)d] %(message)s", "%Y-%m-%dT%H:%M:%S%z"))
logger = logging.getLogger("thinkworth")
logger.addHandler(_handler)
logger.setLevel(logging.INFO)
logger.propagate = False
