"""Background computation of the newest run's report, which shortens the first visit to Results after a start."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from thinkworth.pages.session import load_report
from thinkworth.runner.auth.roles import Actor
from thinkworth.runner.service.workspace import Workspace


@contextmanager
def preload_newest_report(workspace: Workspace) -> Iterator[None]:
    """Cache the report on a thread that is joined on exit. Errors are ignored: the page retries and reports them."""
    viewer_workspace = workspace.restrict_to_actor(lambda: Actor("preloader", "preloader", "viewer"))
    with ThreadPoolExecutor(1) as executor:
        executor.submit(lambda: load_report(viewer_workspace.runs.find_run("latest").id, viewer_workspace))
        yield
