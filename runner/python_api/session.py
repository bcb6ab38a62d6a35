"""Database access for one call of the Python API. No lock or connection outlives the call."""

import os
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent import futures
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from tempfile import gettempdir

from thinkworth.runner.api.client import connect_workspace
from thinkworth.runner.auth.roles import OPERATOR, use_actor
from thinkworth.runner.cli.console import print_notice
from thinkworth.runner.cli.run_monitor import monitor_run
from thinkworth.runner.errors import UserError
from thinkworth.runner.paths import create_temporary_directory
from thinkworth.runner.service.runs.lifecycle import RunSummary
from thinkworth.runner.service.workspace import DATABASE_FILE, WorkspaceClient, open_workspace

type Connector = Callable[[], AbstractContextManager[WorkspaceClient]]

_SIGNAL_POLL_SECONDS = 0.1  # a wait without a timeout misses a SIGINT that another thread receives


@contextmanager
def act_as_operator() -> Iterator[None]:
    """Give the block the role, telemetry setting and errors of a command."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        with use_actor(OPERATOR):
            yield
    except OSError as error:
        raise UserError(f"{error}. Check the path, its permissions and the free disk space.") from error


def connect_shared_database() -> AbstractContextManager[WorkspaceClient]:
    """Connect to the database that the commands and the dashboard use."""
    return connect_workspace(print_notice)


class TemporaryDatabase:
    """A `Connector` to a private database, which is deleted with the last reference to this object."""

    def __init__(self) -> None:
        stack = ExitStack()
        self._path = stack.enter_context(create_temporary_directory(Path(gettempdir()))) / DATABASE_FILE
        self._lock = threading.Lock()
        weakref.finalize(self, stack.close)

    @contextmanager
    def __call__(self) -> Iterator[WorkspaceClient]:
        with self._lock, open_workspace(self._path) as workspace:
            yield workspace


def wait_for_run(connection: ExitStack, workspace: WorkspaceClient, enqueue_run: Callable[[], int]) -> int:
    """Call `enqueue_run`, show progress until that run has finished, and return its id. Close `connection`.

    The work is on another thread, so that KeyboardInterrupt cannot split a write. It cancels the run instead.
    """
    interrupt_event, future = threading.Event(), futures.Future[RunSummary]()

    def monitor_until_end() -> None:
        try:
            with connection, use_actor(OPERATOR):
                summary = monitor_run(workspace, enqueue_run(), interrupt_event)
        except BaseException as error:
            future.set_exception(error)
        else:
            future.set_result(summary)

    def wait_for_thread() -> None:
        while not future.done():
            futures.wait([future], _SIGNAL_POLL_SECONDS)

    threading.Thread(target=monitor_until_end, daemon=True).start()
    try:
        wait_for_thread()
    except BaseException as error:
        interrupt_event.set()
        wait_for_thread()  # after a second interrupt, the thread still completes the cancellation
        if future.exception() is None:
            error.add_note(_describe_stopped_run(future.result()))
        raise
    if (run := future.result()).status != "finished":
        next_step = _describe_stopped_run(run) if run.status == "cancelled" or run.answered > run.errors else ""
        raise UserError(f"{run.message}\n{next_step}".strip())
    if run.message:
        print_notice(run.message)
    return run.id


def _describe_stopped_run(run: RunSummary) -> str:
    state = f"Run {run.id} ({run.status}) keeps its {run.answered - run.errors:,} answers."
    call = f"thinkworth.load_run({run.id})"
    return f"{state} See {call}." if run.status == "finished" else f"{state} Continue with {call}.resume()."
