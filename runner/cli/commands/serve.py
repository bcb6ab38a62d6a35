"""The `serve` and `worker` commands."""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

TOKEN_FILE_VARIABLE = "THINKWORTH_WORKER_TOKEN_FILE"


def start_dashboard(
    context: Context,
    host: Annotated[str, Option(envvar="THINKWORTH_HOST", help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, Option(envvar="THINKWORTH_PORT", min=0, max=65535, help="0 takes any free port.")] = 8501,
    worker_token_file: Annotated[
        Path | None,
        Option(envvar=TOKEN_FILE_VARIABLE, help="Start no worker; leave a token here for `thinkworth worker`."),
    ] = None,
) -> None:
    """Start the dashboard and its worker."""
    from thinkworth.runner.cli.dashboard_server import serve_dashboard

    serve_dashboard(host, port, worker_token_file, context.obj)  # `run_command` sets context.obj


def start_worker(
    dashboard: Annotated[str, Option(envvar="THINKWORTH_DASHBOARD", help="Such as http://10.0.0.2:8501.")],
    token_file: Annotated[
        Path, Option(envvar=TOKEN_FILE_VARIABLE, help="The file, or a copy, from --worker-token-file.")
    ],
) -> None:
    """Execute the queued runs of a remote dashboard."""
    import signal
    from contextlib import suppress

    from thinkworth.runner.api.worker_process import run_remote_worker
    from thinkworth.runner.auth.worker_token import read_token
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.llama.client.endpoint import normalize_url

    url = normalize_url(dashboard)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        run_remote_worker(url, lambda: read_token(token_file), print_notice)
