"""Access to the workspace from any process: directly under the database lock, or through the dashboard's API."""

import inspect
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any, cast, get_type_hints

import httpx
from filelock import FileLock, Timeout
from pydantic import TypeAdapter

from thinkworth.runner import paths
from thinkworth.runner.errors import PermissionDeniedError, StoreUnavailableError, UserError
from thinkworth.runner.service.operations import ROUTES
from thinkworth.runner.service.workspace import DATABASE_FILE, WorkspaceClient, open_workspace

DISCOVERY_FILE = "dashboard.json"  # contains the dashboard's URL and API token


def create_remote_workspace(client: httpx.Client) -> WorkspaceClient:
    service_types = get_type_hints(WorkspaceClient)
    return WorkspaceClient(**{name: create_remote_proxy(service, client) for name, service in service_types.items()})


def create_api_client(url: str, token: str) -> httpx.Client:
    headers, verify_tls = {"Authorization": f"Bearer {token}"}, url.startswith("https:")
    return httpx.Client(base_url=f"{url}/api", headers=headers, timeout=3600, trust_env=False, verify=verify_tls)


@contextmanager
def connect_workspace(on_wait: Callable[[str], None]) -> Iterator[WorkspaceClient]:
    """Open the database if it is unlocked, use the API if a dashboard holds the lock, and otherwise wait."""
    with lock_or_discover(on_wait) as dashboard:
        if dashboard is None:
            with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace:
                yield workspace
        else:
            with create_api_client(*dashboard) as client:
                yield create_remote_workspace(client)


@contextmanager
def lock_or_discover(on_wait: Callable[[str], None]) -> Iterator[tuple[str, str] | None]:
    """Yield None while holding the database lock, or the URL and token of the dashboard that holds it."""
    home, has_notified = paths.get_home_directory(), False
    lock = FileLock(home / "thinkworth.lock", thread_local=False)
    while True:
        with suppress(Timeout):
            lock.acquire(timeout=0)
            break
        if dashboard := discover_dashboard():
            yield dashboard
            return
        if not has_notified:
            on_wait("Another Thinkworth command is using the database. Waiting for it to finish…")
            has_notified = True
        time.sleep(0.2)
    try:
        (home / DISCOVERY_FILE).unlink(missing_ok=True)
        yield None
    finally:
        (home / DISCOVERY_FILE).unlink(missing_ok=True)
        lock.release()


def write_discovery_file(url: str, token: str) -> None:
    with paths.write_atomically(paths.get_home_directory() / DISCOVERY_FILE) as temp_path:
        temp_path.touch(mode=0o600)
        temp_path.write_text(json.dumps({"url": url, "token": token}))


def discover_dashboard() -> tuple[str, str] | None:
    with suppress(FileNotFoundError, httpx.TransportError):
        discovery = json.loads((paths.get_home_directory() / DISCOVERY_FILE).read_text())
        with create_api_client(discovery["url"], discovery["token"]) as client:
            if client.get("/health", timeout=5).is_success:
                return discovery["url"], discovery["token"]
    return None


def create_remote_proxy[T](service: type[T], client: httpx.Client) -> T:
    """Return a proxy that calls `service` over HTTP. Annotate the proxy with a type whose methods all have a route."""

    class RemoteProxy:
        def __getattr__(self, name: str) -> Callable[..., Any]:
            return lambda *args, **kwargs: _call_route(client, getattr(service, name), args, kwargs)

    return cast(T, RemoteProxy())


@cache
def _get_type_adapter(function: Callable[..., Any], name: str) -> TypeAdapter[Any]:
    return TypeAdapter(get_type_hints(function)[name])


def _call_route(client: httpx.Client, function: Callable[..., Any], args: tuple[Any, ...], kwargs: Any) -> Any:
    method, path = ROUTES[function]
    arguments = inspect.signature(function).bind(None, *args, **kwargs).arguments
    query, body = {}, None
    for name, value in arguments.items():
        if value is None or f"{{{name}}}" in path:
            continue
        if isinstance(value, str | int | float):
            query[name] = value
        else:
            body = _get_type_adapter(function, name).dump_json(value)
    url, headers = path.format(**arguments), {"Content-Type": "application/json"}
    try:
        response = client.request(method, url, params=query, content=body, headers=headers)
    except httpx.TransportError as error:
        raise StoreUnavailableError(
            "The dashboard stopped responding. Stored data is intact: see `thinkworth runs` and `thinkworth resume`."
        ) from error
    if response.is_client_error or response.status_code in (502, 503, 504):
        detail = response.json()["detail"] if "json" in response.headers.get("content-type", "") else response.text
        error_type = PermissionDeniedError if response.status_code in (401, 403) else UserError
        raise (error_type if response.is_client_error else StoreUnavailableError)(str(detail))
    if not response.is_success:
        raise UserError(f"{method} {url} failed with HTTP {response.status_code}. Check the dashboard's output.")
    return _get_type_adapter(function, "return").validate_json(response.content)
