"""`thinkworth serve`, forked from a process that has already imported the libraries that dominate its startup."""

import multiprocessing
import os
import sys
import threading
from contextlib import contextmanager
from functools import cache

from support.helpers import find_free_port, is_healthy, sign_in, wait_until

from thinkworth.runner import paths

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        __name__,
        "thinkworth.app",
        "thinkworth.runner.scoring.scorer",
        "thinkworth.runner.service.results.run_comparison",
        "thinkworth.runner.verdict.analysis",
    ]
)
_get_port = cache(find_free_port)  # one origin, so that the browser's cache serves Streamlit's scripts to every test


@contextmanager
def fork_dashboard(tab=None, has_worker=False):
    """Serve the test's data directory, sign `tab` in as the owner, and yield the URL."""
    url, args = f"http://127.0.0.1:{_get_port()}", ["serve", "--port", str(_get_port())]
    args += [] if has_worker else ["--worker-token-file", str(paths.get_home_directory() / "worker-token")]
    process = _CONTEXT.Process(target=_run_command, args=[args, dict(os.environ)])
    process.start()
    try:
        wait_until(lambda: not process.is_alive() or is_healthy(f"{url}/api/health"))
        assert process.is_alive(), f"the dashboard exited with code {process.exitcode}"
        if tab:
            sign_in(tab.context, url)
        yield url
    finally:
        process.kill()
        process.join()


def _run_command(args, environment):
    from thinkworth.__main__ import main

    def exit_with_parent():
        multiprocessing.parent_process().join()
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = args
    main()
