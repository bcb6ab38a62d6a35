"""Dashboard startup: acquire the database and the port, and print the sign-in link."""

import ipaddress
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from thinkworth.runner import paths
from thinkworth.runner.api.client import lock_or_discover
from thinkworth.runner.api.origin_middleware import get_public_url
from thinkworth.runner.auth.roles import OWNER_ID
from thinkworth.runner.auth.worker_token import ensure_token_file
from thinkworth.runner.cli.console import print_notice, stderr_console
from thinkworth.runner.errors import StoreUnavailableError, UserError
from thinkworth.runner.service.workspace import DATABASE_FILE, Workspace, open_workspace

type ServerRunner = Callable[[socket.socket, str | None], None]  # parameters: the listener and the worker token

_open_workspaces: list[Workspace] = []


def serve_dashboard(host: str, port: int, worker_token_file: Path | None, run_server: ServerRunner) -> None:
    get_public_url()  # validates THINKWORTH_URL
    worker_token = ensure_token_file(worker_token_file) if worker_token_file else None
    # Acquire the workspace before the app's lifespan does, where a failure would print a traceback.
    with acquire_workspace(), _create_listener(host, port) as listener, suppress(KeyboardInterrupt):
        run_server(listener, worker_token)


@contextmanager
def acquire_workspace() -> Iterator[Workspace]:
    """Lock and open the database for the dashboard. Reentrant."""
    if _open_workspaces:
        yield _open_workspaces[0]
        return
    with lock_or_discover(print_notice) as dashboard:
        if dashboard:
            raise UserError(f"A dashboard for this database is already running at {dashboard[0]}. Use it, or stop it.")
        with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace:
            _open_workspaces.append(workspace)
            try:
                yield workspace
            finally:
                _open_workspaces.clear()


def print_dashboard_links(workspace: Workspace, url: str) -> None:
    """Print the URL and the owner's single-use sign-in link. In a log, omit the link if the owner has a session."""
    url = get_public_url() or url
    print_notice(f"Thinkworth is at {url}  (Ctrl-C stops it)", "bold")
    try:
        if stderr_console.is_terminal or not workspace.users.list_users()[0].signed_in:
            print_notice(f"Sign in as the owner: {url}{workspace.users.create_link(OWNER_ID).path}", "bold")
    except StoreUnavailableError as error:
        print_notice(str(error), "yellow")


def get_local_url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        cause = f"Cannot listen on {host}, port {port}: {str(error.strerror).partition(' (')[0]}"
        raise UserError(f"{cause}. Change --port or --host, or stop the process that uses the port.") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it, saving 40 ms per call
    if not ipaddress.ip_address(listener.getsockname()[0]).is_loopback:
        print_notice("This is plain HTTP. Beyond a trusted network, put a proxy with TLS in front of it.", "yellow")
    return listener
