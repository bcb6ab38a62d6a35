"""API keys for attached servers. Each key is bound to one origin and is sent to no other."""

import os
from collections.abc import Iterable
from typing import Self
from urllib.parse import urlsplit

from pydantic import BaseModel, Field

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server, normalize_url

type KeysByOrigin = dict[str, str]


def get_origin(url: str) -> str:
    """Return the URL's scheme, host and port, normalised so that equal origins compare equal."""
    url_parts = urlsplit(normalize_url(url))
    host = f"[{url_parts.hostname}]" if ":" in (url_parts.hostname or "") else url_parts.hostname
    return f"{url_parts.scheme}://{host}:{url_parts.port or (443 if url_parts.scheme == 'https' else 80)}"


def create_server(url: str, keys: KeysByOrigin) -> Server:
    return Server(url, keys.get(get_origin(url)))


class ServerCredentials(BaseModel):
    """API keys for attached servers. They are passed to the worker and never stored."""

    server_key: str | None = Field(default=None, repr=False)  # requires all servers to have one origin
    server_keys: dict[str, str] = Field(default={}, repr=False)  # keyed by server URL

    @classmethod
    def from_environment(cls) -> Self:
        entries = [entry.partition("=") for entry in _read_variable("THINKWORTH_SERVER_KEYS").split()]
        # The error message omits the entry, which may contain an API key.
        if not all(url.startswith(("http://", "https://")) and key for url, _, key in entries):
            raise UserError("THINKWORTH_SERVER_KEYS must contain URL=KEY entries separated by spaces.")
        server_keys = {url: key for url, _, key in entries}
        return cls(server_key=_read_variable("THINKWORTH_SERVER_KEY") or None, server_keys=server_keys)

    def bind_to_origins(self, urls: Iterable[str]) -> KeysByOrigin:
        """Return the keys for the origins of `urls`. Raise UserError if `server_key` is ambiguous."""
        origins = set(map(get_origin, urls))
        keys = {origin: key for url, key in self.server_keys.items() if (origin := get_origin(url)) in origins}
        if not self.server_key or not (unbound_origins := sorted(origins - keys.keys())):
            return keys
        if len(origins) > 1:
            raise UserError(
                f"THINKWORTH_SERVER_KEY is ambiguous with several servers: {', '.join(sorted(origins))}. Unset "
                f'it, and set one key per server: THINKWORTH_SERVER_KEYS="{unbound_origins[0]}=KEY ...".'
            )
        return {unbound_origins[0]: self.server_key}


def create_servers(urls: Iterable[str]) -> list[Server]:
    """Return a Server for each URL, with its key from the environment."""
    urls = list(urls)
    keys = ServerCredentials.from_environment().bind_to_origins(urls)
    return [create_server(url, keys) for url in urls]


def _read_variable(name: str) -> str:
    value = " ".join(os.environ.get(name, "").split())
    if not (value.isascii() and value.isprintable()):
        raise UserError(f"{name} contains characters that are not valid in an HTTP header. Copy the key again.")
    return value
