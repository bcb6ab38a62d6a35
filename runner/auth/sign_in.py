"""Sign-in, sign-out and authentication. Pure ASGI, so that it also covers the websocket, uploads and downloads."""

import asyncio
import html
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import quote, unquote, urlencode

from starlette.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketDisconnect

from thinkworth.runner.auth.credentials import LIFETIMES, SIGN_IN_PATH, CredentialStore
from thinkworth.runner.auth.roles import OWNER_ID, Actor, use_actor
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import LOOPBACK_HOSTS

HEALTH_PATH, SIGN_OUT_PATH = "/api/health", "/sign-out"
RECHECK_SECONDS = 0.25
RETURN_COOKIE_SECONDS = 86_400  # one day, since the user may first have to request a sign-in link
_PAGE_PATH_PATTERN = re.compile(r"/[a-z]*(?:\?[!-~]*)?")
POLICY_VIOLATION = 1008  # websocket close code

_PAGE_TEMPLATE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>Sign in to Thinkworth</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<link rel="icon" href="data:,">
<style>body{{font:16px/1.55 system-ui,sans-serif;max-width:34rem;margin:18vh auto;padding:0 1.5rem}}
h1{{font-size:1.5rem}}code{{font-size:.92em;white-space:nowrap}}
button{{font:inherit;padding:.5rem 1.2rem;border:0;border-radius:.5rem;background:#0B6BB0;color:#fff;cursor:pointer}}
</style><h1>{title}</h1>{body}</html>"""
_INSTRUCTIONS = """<p>Open the sign-in link that you were sent. If you have none, or have used it in another browser,
ask the owner for a new one.</p><p>If you are the owner, the link is in the terminal that started Thinkworth, and
<code>thinkworth people link</code> prints a new one.</p>"""


def get_cookie_name(host: str) -> str:
    """Return a cookie name that includes the port, since browsers share cookies across a host's ports."""
    port = host.rpartition(":")[2]
    return f"thinkworth_{port}" if port.isdecimal() else "thinkworth"


@dataclass
class Authenticator:
    """Resolves a connection to its actor. The fields are set after the database opens."""

    credentials: CredentialStore | None = None
    service_tokens: dict[str, Actor] = field(default_factory=dict)  # tokens of the command line and the worker

    def authenticate_connection(self, connection: HTTPConnection) -> Actor | None:
        assert self.credentials, "the app's lifespan sets credentials before the first request"
        scheme, _, token = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and connection.scope["path"].startswith("/api/"):
            for service_token, actor in self.service_tokens.items():
                if secrets.compare_digest(token.encode(), service_token.encode()):
                    return actor
            if user := self.credentials.authenticate_token(token, "api"):
                return user
        return self.credentials.authenticate_token(_get_session_token(connection), "session")


class AuthenticationMiddleware:
    def __init__(self, app: ASGIApp, authenticator: Authenticator) -> None:
        self._app, self._authenticator = app, authenticator

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with use_actor(None):  # clear the actor that this task inherits from its creator's context
            await self._dispatch_request(scope, receive, send)

    async def _dispatch_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or (scope["type"], scope["path"]) == ("http", HEALTH_PATH):
            await self._app(scope, receive, send)
        elif scope["type"] == "http" and scope["path"] in (SIGN_IN_PATH, SIGN_OUT_PATH):
            await (await run_in_threadpool(self._handle_auth_request, Request(scope)))(scope, receive, send)
        elif (actor := self._authenticator.authenticate_connection(HTTPConnection(scope))) is None:
            await _reject_request(scope, receive, send)
        elif scope["type"] == "websocket":
            await self._serve_websocket(scope, receive, send)
        else:
            with use_actor(actor):
                await self._app(scope, receive, send)

    async def _serve_websocket(self, scope: Scope, receive: Receive, send: Send) -> None:
        app_task = asyncio.ensure_future(self._app(scope, receive, send))
        try:
            while self._authenticator.authenticate_connection(HTTPConnection(scope)):
                if (await asyncio.wait([app_task], timeout=RECHECK_SECONDS))[0]:
                    return app_task.result()
            with suppress(RuntimeError, OSError):
                await send({"type": "websocket.close", "code": POLICY_VIOLATION})
        finally:
            app_task.cancel()
            with suppress(asyncio.CancelledError, RuntimeError, OSError, WebSocketDisconnect):
                await app_task

    def _handle_auth_request(self, request: Request) -> Response:
        assert self._authenticator.credentials
        handler = _handle_sign_in if request.scope["path"] == SIGN_IN_PATH else _handle_sign_out
        try:
            return handler(request, self._authenticator.credentials)
        except UserError as error:
            return _render_page("That did not work", f"<p>{html.escape(str(error))}</p>", 503)


def _handle_sign_in(request: Request, credentials: CredentialStore) -> Response:
    token = request.query_params.get("token", "")
    user = credentials.authenticate_token(token, "link")
    # A GET must not consume a link, since chat apps fetch previews. The owner's loopback GET cannot be a preview.
    is_local_get = request.method == "GET" and request.url.hostname in LOOPBACK_HOSTS
    if user and request.method != "POST" and not (is_local_get and user.id == OWNER_ID):
        action, name = html.escape(f"{SIGN_IN_PATH}?{urlencode({'token': token})}"), html.escape(user.name)
        form = f'<form method="post" action="{action}"><button>Sign in as {name}</button></form>'
        return _render_page("Welcome to Thinkworth", f"<p>Your role is {user.role}. This link works once.</p>{form}")
    if session_token := credentials.open_session(token):
        response = RedirectResponse(_get_return_path(request), 303)
        response.delete_cookie(_get_return_cookie_name(request))
        is_https = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
        name, lifetime = _get_session_cookie_name(request), int(LIFETIMES["session"].total_seconds())
        response.set_cookie(name, session_token, lifetime, secure=is_https, httponly=True, samesite="lax")
        return response
    if credentials.authenticate_token(_get_session_token(request), "session"):
        return RedirectResponse("/", 303)
    title, status = ("That link has been used or has expired", 401) if token else ("Sign in", 200)
    return _render_page(title, _INSTRUCTIONS, status)


def _handle_sign_out(request: Request, credentials: CredentialStore) -> Response:
    if request.method != "POST":
        return _render_page("Sign out", '<form method="post"><button>Sign out of this browser</button></form>')
    credentials.close_session(_get_session_token(request))
    response = RedirectResponse(SIGN_IN_PATH, 303)
    response.delete_cookie(_get_session_cookie_name(request))
    return response


async def _reject_request(scope: Scope, receive: Receive, send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close", "code": POLICY_VIOLATION})
    elif scope["path"].startswith("/api/"):
        detail = "Send a valid token as `Authorization: Bearer TOKEN`. Create one on the dashboard's People page."
        await JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})(scope, receive, send)
    else:
        response, request = _render_page("Sign in", _INSTRUCTIONS, 401), Request(scope)
        if "text/html" in request.headers.get("accept", ""):  # the request is for a page, not a static resource
            return_path = quote(f"{request.url.path}?{request.url.query}".removesuffix("?"), safe="")
            response.set_cookie(_get_return_cookie_name(request), return_path, RETURN_COOKIE_SECONDS, httponly=True)
        await response(scope, receive, send)


def _get_return_path(request: Request) -> str:
    """Return the path requested before sign-in. `_PAGE_PATH_PATTERN` prevents an open redirect."""
    return_path = unquote(request.cookies.get(_get_return_cookie_name(request), ""))
    return return_path if _PAGE_PATH_PATTERN.fullmatch(return_path) else "/"


def _get_return_cookie_name(connection: HTTPConnection) -> str:
    return f"{_get_session_cookie_name(connection)}_return"


def _render_page(title: str, body: str, status: int = 200) -> Response:
    return HTMLResponse(_PAGE_TEMPLATE.format(title=title, body=body), status, {"Cache-Control": "no-store"})


def _get_session_cookie_name(connection: HTTPConnection) -> str:
    return get_cookie_name(connection.headers.get("host", ""))


def _get_session_token(connection: HTTPConnection) -> str:
    return connection.cookies.get(_get_session_cookie_name(connection), "")
