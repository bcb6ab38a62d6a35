"""Render and tokenize through a running llama-server."""

from collections.abc import Iterable
from typing import Any, Self

import httpx

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.api_keys import create_servers
from thinkworth.runner.llama.client.endpoint import Server, normalize_url, parse_error_message
from thinkworth.runner.templates.probes import Body
from thinkworth.runner.templates.rendering.sandbox import Rendering
from thinkworth.runner.templates.template import Template
from thinkworth.runner.templates.vocabulary import ROLE_TOKENS, Vocabulary


class ServerRenderer:
    def __init__(self, server: Server) -> None:
        properties = server.fetch_properties()
        if properties.kind != "llama-server":
            raise UserError(f"{server.url} ({properties.kind}) does not expose its template. Pass the template's file.")
        self._server = server.with_properties(properties)
        self.template = Template(
            name=server.url,
            source="server",
            text=properties.chat_template,
            bos_token=properties.bos_token,
            eos_token=properties.eos_token,
        )

    @classmethod
    def from_url(cls, url: str) -> Self:
        return cls(*create_servers([normalize_url(url)]))

    def render(self, body: Body) -> Rendering:
        response = self._server.send_request("/apply-template", body)
        if response.status_code in (400, 500):
            message = parse_error_message(response.status_code, response.content)
            # The cause is the last line, after an excerpt of the template.
            return Rendering(error=message.rpartition("\n")[2][:500] or "no reason given")
        return Rendering(prompt=str(self._read_field(response, "prompt")))

    def count_tokens(self, text: str, *, add_special: bool = False) -> int:
        response = self._server.send_request("/tokenize", {"content": text, "add_special": add_special})
        return len(self._read_field(response, "tokens"))

    def fetch_vocabulary(self, markers: Iterable[str]) -> Vocabulary:
        """Return the server's vocabulary, restricted to `markers` and the known role tokens."""
        return Vocabulary(
            special_tokens=frozenset(marker for marker in {*markers, *ROLE_TOKENS} if self.count_tokens(marker) == 1),
            bos_token=self.template.bos_token or "",
            eos_token=self.template.eos_token or "",
            adds_bos=self.count_tokens("", add_special=True) > 0,
        )

    def _read_field(self, response: httpx.Response, name: str) -> Any:
        try:
            return response.json()[name]
        except (ValueError, LookupError, TypeError) as error:
            raise UserError(
                f"The response of {self._server.url} to {response.url.path} has no {name!r} field "
                f"({parse_error_message(response.status_code, response.content)}). "
                "If the server is behind a proxy, allow that route."
            ) from error
