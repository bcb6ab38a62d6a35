"""The dashboard process: it owns the database, serves the pages and the API, and supervises a worker."""

import secrets
import socket
import sys
import tomllib
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import Any

import streamlit as st
import uvicorn
from starlette.middleware import Middleware
from starlette.routing import Mount
from streamlit.web.bootstrap import load_config_options

from thinkworth.pages import navigation, session
from thinkworth.pages.preloader import preload_newest_report
from thinkworth.runner.api.app import add_routes, create_api
from thinkworth.runner.api.client import write_discovery_file
from thinkworth.runner.api.origin_middleware import OriginMiddleware
from thinkworth.runner.api.worker_process import WORKER_COMMAND
from thinkworth.runner.auth.roles import OPERATOR, WORKER, use_actor
from thinkworth.runner.auth.sign_in import AuthenticationMiddleware, Authenticator
from thinkworth.runner.cli.dashboard_server import acquire_workspace, get_local_url, print_dashboard_links
from thinkworth.runner.worker.supervisor import supervise_worker

api, authenticator = create_api(), Authenticator()


@asynccontextmanager
async def manage_lifespan(_: st.App) -> AsyncIterator[None]:
    url, token = get_local_url(st.get_option("server.address"), st.get_option("server.port")), secrets.token_urlsafe()
    has_external_worker, worker_token = WORKER in authenticator.service_tokens.values(), secrets.token_urlsafe()
    worker_command = [*WORKER_COMMAND, url]
    with (
        acquire_workspace() as workspace,
        nullcontext() if has_external_worker else supervise_worker(workspace.queue, worker_command, worker_token),
    ):
        authenticator.credentials = workspace.credentials
        authenticator.service_tokens |= {token: OPERATOR, worker_token: WORKER}
        session.bind_workspace(workspace, session.create_cookie_resolver)
        add_routes(api, workspace)
        write_discovery_file(url, token)
        with use_actor(OPERATOR):  # printing the links creates the owner's sign-in link, which needs an actor
            print_dashboard_links(workspace, url)
        with preload_newest_report(workspace):
            yield


# Pass a function: next to a script, the `pages/` directory would enable Streamlit's own page discovery.
app = st.App(
    navigation.render_app,
    lifespan=manage_lifespan,
    routes=[Mount("/api", app=api)],
    middleware=[Middleware(OriginMiddleware), Middleware(AuthenticationMiddleware, authenticator=authenticator)],
)


def run_server(listener: socket.socket, worker_token: str | None) -> None:
    """Serve the app on `listener`. If `worker_token` is given, no local worker is started."""
    authenticator.service_tokens |= {worker_token: WORKER} if worker_token else {}
    host, port = listener.getsockname()[:2]
    settings = tomllib.loads((Path(__file__).parent / ".streamlit" / "config.toml").read_text())
    load_config_options(dict(_flatten_settings(settings)) | {"server.address": host, "server.port": port})
    sys.setswitchinterval(0.001)  # reduces GIL acquisition latency for page threads
    config = uvicorn.Config(app, log_level="warning", ws_max_size=200 * 2**20, timeout_graceful_shutdown=3)
    uvicorn.Server(config).run([listener])


def _flatten_settings(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in settings.items():
        yield from (
            _flatten_settings(value, f"{prefix}{name}.") if isinstance(value, dict) else [(f"{prefix}{name}", value)]
        )
