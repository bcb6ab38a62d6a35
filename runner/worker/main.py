"""The worker's main loop. It is a separate process, so that pages cannot delay its timestamps."""

import time
from collections.abc import Callable

from thinkworth.runner.errors import PermissionDeniedError, StoreUnavailableError, UserError
from thinkworth.runner.logs import describe_error, logger
from thinkworth.runner.runs.protocol import RunQueueClient
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.worker.run_executor import execute_run

POLL_SECONDS = 0.3


def run_worker(connect_queue: Callable[[], RunQueueClient], url: str, on_status: Callable[[str], None]) -> None:
    """Claim and execute runs indefinitely, across dashboard restarts. Call `on_status` when the status changes."""
    last_status = None

    def report_status(status: str, error: UserError | None = None) -> None:
        nonlocal last_status
        if last_status != (last_status := status):
            on_status(status)
            if error:
                logger.warning("Polling the run queue failed: %s.", describe_error(error))

    while True:
        try:
            assignment = (queue := connect_queue()).claim_run_for_worker(scorer_version=SCORER_VERSION)
            report_status(f"Accepting runs from {url}  (Ctrl-C stops it)")
            if assignment:
                execute_run(queue, assignment)
                continue
        except UserError as error:
            report_status(_format_error_status(error, url), error)
        time.sleep(POLL_SECONDS)


def _format_error_status(error: UserError, url: str) -> str:
    if isinstance(error, StoreUnavailableError):
        return f"Waiting for the dashboard at {url}, which does not answer or cannot write."
    if isinstance(error, PermissionDeniedError):
        return f"The dashboard at {url} refuses this token. Copy the file that its --worker-token-file names."
    return f"Waiting. {error}"
