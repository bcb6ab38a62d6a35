"""Host and Origin checks against cross-site requests. Pure ASGI, so that they also cover the websocket."""

import ipaddress
import os
import re
import socket
from functools import partial
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from thinkworth.runner.errors import UserError

_SECURITY_HEADERS = {
    # This policy blocks external fetches even if model output is rendered as markup.
    "Content-Security-Policy": "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'; "
    "base-uri 'self'; form-action 'self'; frame-ancestors 'self'; object-src 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def get_public_url() -> str | None:
    """Return the dashboard's external URL from THINKWORTH_URL, or None if it is unset."""
    url = os.environ.get("THINKWORTH_URL", "").strip().rstrip("/")
    if url and not re.fullmatch(r"https?://([\w.-]+|\[[\da-fA-F:]+\])(:\d+)?", url):
        raise UserError(f"THINKWORTH_URL must have no path, as in https://thinkworth.example.com (got {url!r}).")
    return url or None


class OriginMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        extra_hosts = os.environ.get("THINKWORTH_ALLOWED_HOSTS", "").lower().replace(",", " ").split()
        public_host = urlsplit(get_public_url() or "").hostname
        self._app, self._allowed_hosts = app, {"localhost", socket.gethostname().lower(), public_host, *extra_hosts}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        error_message = None if scope["type"] == "lifespan" else self._check_headers(Headers(scope=scope))
        if error_message is None:
            await self._app(scope, receive, partial(_send_with_headers, send))
        elif scope["type"] == "websocket":
            await send({"type": "websocket.close", "code": 1008})
        else:
            await PlainTextResponse(error_message, status_code=403)(scope, receive, send)

    def _check_headers(self, headers: Headers) -> str | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._is_allowed_host(host):
            return f"The host {host!r} is not allowed. Add it to THINKWORTH_ALLOWED_HOSTS."
        # On a foreign Origin, Streamlit would query an external host for this machine's public IP address.
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return f"Cross-origin requests are rejected: Origin must match the host {host!r} (got {origin!r})."
        return None

    def _is_allowed_host(self, host: str) -> bool:
        """Return whether `host` is an allowed name or an IP address. DNS rebinding requires a name."""
        try:
            hostname = urlsplit(f"//{host}").hostname or ""
            return (bool(hostname) and hostname in self._allowed_hosts) or ipaddress.ip_address(hostname) is not None
        except ValueError:
            return False


async def _send_with_headers(send: Send, message: Message) -> None:
    if message["type"] == "http.response.start":
        message["headers"] = list(message.get("headers", ()))
        MutableHeaders(scope=message).update(_SECURITY_HEADERS)
    await send(message)
