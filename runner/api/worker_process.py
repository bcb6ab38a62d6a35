"""Connect a worker to a dashboard's API. As a script, this is the dashboard's own worker."""

import os
import sys
from collections.abc import Callable

from thinkworth.runner.api.client import create_api_client, create_remote_proxy
from thinkworth.runner.runs.protocol import RunQueueClient
from thinkworth.runner.service.queue.run_queue import RunQueue

# -P keeps the working directory off sys.path, where a user's `db` or `pages` could shadow a library.
WORKER_COMMAND = sys.executable, "-P", "-m", __name__


def run_remote_worker(url: str, get_token: Callable[[], str], on_status: Callable[[str], None]) -> None:
    """Run a worker against the API at `url`. `get_token` is called before each claim, to support token rotation."""
    from thinkworth.runner.worker.main import run_worker

    with create_api_client(url, "none") as client:
        queue = create_remote_proxy(RunQueue, client)

        def connect_queue() -> RunQueueClient:
            client.headers["Authorization"] = f"Bearer {get_token()}"
            return queue

        run_worker(connect_queue, url, on_status)


if __name__ == "__main__":
    worker_token = os.environ.pop("THINKWORTH_TOKEN")
    run_remote_worker(sys.argv[1], lambda: worker_token, lambda status: None)
