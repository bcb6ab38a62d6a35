"""Synchronous HTTP client for a model server, and discovery of its properties."""

import json
import ssl
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Literal
from urllib.parse import quote, urlsplit

import httpx

from thinkworth.runner.errors import RateLimitError, ServerUnavailableError, UserError
from thinkworth.runner.llama.client.retry_after import parse_retry_after
from thinkworth.runner.retry import create_retrying

RequestBody = dict[str, Any]
ServerKind = Literal["llama-server", "vLLM", "Ollama", "OpenRouter", "OpenAI-compatible"]
_JSON_ERRORS = (ValueError, LookupError, AttributeError, TypeError)
LOOPBACK_HOSTS = ("127.0.0.1", "localhost", "::1")
ROUTER_TIMEOUT_SECONDS = 600  # a router loads a model on the first request for it
# These servers do not report their concurrency. Ollama's default is 1.
_DEFAULT_SLOTS: dict[ServerKind, int] = {"vLLM": 32, "Ollama": 1, "OpenRouter": 4, "OpenAI-compatible": 4}
RATE_LIMIT_ATTEMPTS, MAX_RATE_LIMIT_DELAY_SECONDS = 3, 30


@cache
def get_ssl_context() -> ssl.SSLContext:
    """Return a shared SSL context, because loading certificates takes longer than a request."""
    return httpx.create_ssl_context()


def normalize_url(url: str) -> str:
    """Reduce `url` to the server's base URL. A `#NAME` fragment selects a model."""
    try:
        parts = urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise UserError(f"Invalid server URL {url!r}. Use the form http://127.0.0.1:8080.")
    if parts.username or parts.password or parts.query:
        raise UserError("A server URL is stored, so it must have no credentials or query. Set THINKWORTH_SERVER_KEY.")
    path = parts.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
    model = "" if parts.fragment.startswith("/") else parts.fragment  # llama-server's web UI appends `#/chat`
    return f"{parts.scheme}://{parts.netloc}{path}{f'#{model}' if model else ''}"


def parse_error_message(status: int, content: bytes) -> str:
    with suppress(*_JSON_ERRORS):
        error = (document := json.loads(content)).get("error", document)
        return str(error if isinstance(error, str) else error["message"]).strip()
    return f"HTTP {status} {httpx.codes.get_reason_phrase(status)}"


def _get_rate_limit_delay(error: httpx.HTTPStatusError, attempt: int) -> float | None:
    delay = parse_retry_after(error.response.headers) or 1
    return delay if attempt < RATE_LIMIT_ATTEMPTS and delay <= MAX_RATE_LIMIT_DELAY_SECONDS else None


@dataclass(frozen=True)
class ServerProperties:
    model_path: str
    build: str
    slots: int
    context: int | None  # tokens per slot; with a unified KV cache, the total for all slots
    kind: ServerKind = "llama-server"  # only llama-server exposes its template
    chat_template: str = ""
    bos_token: str = ""
    eos_token: str = ""
    defaults: str = ""  # default generation settings, as JSON
    served_as: str | None = None  # the `model` field that every request requires
    api_prefix: str = "/v1"  # path prefix of the OpenAI routes
    native_prefix: str = ""  # path prefix of llama-server's native routes behind llama-swap

    @property
    def has_stateful_sampler(self) -> bool:
        """Whether Mirostat or adaptive-p is on. Their state depends on probabilities that a prompt does not contain."""
        defaults = json.loads(self.defaults or "null") or {}
        is_adaptive = "adaptive_p" in defaults.get("samplers", ()) and defaults.get("adaptive_target", 0) >= 0
        return bool(defaults.get("mirostat")) or is_adaptive


@dataclass(frozen=True)
class Server:
    url: str
    api_key: str | None = field(default=None, repr=False)
    api_prefix: str = "/v1"
    native_prefix: str = ""

    @property
    def root(self) -> str:
        return self.url.partition("#")[0]

    @property
    def model(self) -> str | None:
        return self.url.partition("#")[2] or None

    @property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @property
    def is_local(self) -> bool:
        return self.host in LOOPBACK_HOSTS

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.api_key}"} if self.api_key else {}

    def with_properties(self, properties: ServerProperties) -> Server:
        """Return a copy with the model name and route prefixes from `properties`."""
        url = f"{self.root}#{properties.served_as}" if properties.served_as else self.url
        return Server(url, self.api_key, properties.api_prefix, properties.native_prefix)

    def add_model_name(self, body: dict[str, Any]) -> dict[str, Any]:
        return body | {"model": self.model} if self.model else body

    def build_url(self, path: str) -> str:
        """Return the URL of the route that an unproxied llama-server serves at `path`."""
        if path.startswith("/v1/"):
            return self.root + self.api_prefix + path.removeprefix("/v1")
        return self.root + self.native_prefix + path

    def send_request(self, path: str, body: dict[str, Any] | None = None, *, timeout: float = 20) -> httpx.Response:
        with suppress(httpx.HTTPStatusError):
            for attempt in create_retrying("Rate-limited request", httpx.HTTPStatusError, _get_rate_limit_delay):
                with attempt:
                    if (response := self._send_http(path, body, timeout)).status_code == 429:
                        response.raise_for_status()
        return response

    def _send_http(self, path: str, body: dict[str, Any] | None, timeout: float) -> httpx.Response:
        # Ignore proxy settings: a proxy would receive private questions and add to the measured latency.
        options: dict[str, Any] = {"headers": self.headers, "trust_env": False, "timeout": timeout}
        options["verify"] = self.root.startswith("https:") and get_ssl_context()
        try:
            if body is not None:
                return httpx.post(self.build_url(path), json=self.add_model_name(body), **options)
            return httpx.get(self.build_url(path), params=self.add_model_name({}), **options)
        except httpx.HTTPError as error:
            cause = f"No llama-server answers at {self.url} ({str(error) or type(error).__name__})"
            raise ServerUnavailableError(f"{cause}. Start the server, or correct the URL.") from error

    def fetch_properties(self) -> ServerProperties:
        response = self._check_status(Server(self.root, self.api_key).send_request("/props"))
        with suppress(*_JSON_ERRORS):
            props = response.json() if response.is_success else {}
            if props.get("role") == "router":
                return self._fetch_router_properties()
            if "chat_template" in props:
                return _parse_props(props)
        try:
            return self._infer_properties(props_status=response.status_code)
        except _JSON_ERRORS as error:
            self._check_authorization(response)
            raise UserError(
                f"The server at {self.url} is not a llama-server or an OpenAI-compatible server: neither its /props "
                "nor its /v1/models names a model. Correct the address, or start llama-server with --model."
            ) from error

    def _check_status(self, response: httpx.Response) -> httpx.Response:
        if response.status_code == 429:
            cause = parse_error_message(response.status_code, response.content)
            raise RateLimitError(f"The server at {self.url} is rate-limited ({cause}). Try again later.")
        if (status := response.status_code) in (502, 503, 504):
            raise ServerUnavailableError(f"The server at {self.url} is still loading (HTTP {status}). Try again later.")
        return response

    def _check_authorization(self, *responses: httpx.Response) -> None:
        if any(response.status_code in (401, 403) for response in responses):
            raise self.create_key_error()

    def create_key_error(self) -> UserError:
        return UserError(
            f"The server at {self.url} rejected the API key. Set THINKWORTH_SERVER_KEY or, with several servers, "
            'THINKWORTH_SERVER_KEYS="URL=KEY ...".'
        )

    def _fetch_router_properties(self) -> ServerProperties:
        name = self._select_model()[0]["id"]
        response = Server(f"{self.root}#{name}", self.api_key).send_request("/props", timeout=ROUTER_TIMEOUT_SECONDS)
        if not self._check_status(response).is_success:
            cause = parse_error_message(response.status_code, response.content)
            raise UserError(f"The router at {self.root} cannot serve {name}: {cause}. Load or change the model.")
        return _parse_props(response.json(), served_as=name)

    def _infer_properties(self, props_status: int) -> ServerProperties:
        entry, api_prefix = self._select_model()
        name, owner = entry["id"], entry.get("owned_by")
        if owner == "llamacpp" and props_status == 401:  # llama-server lists its model without a key
            raise self.create_key_error()
        if owner == "llama-swap":
            upstream = Server(self.root, self.api_key, native_prefix=f"/upstream/{quote(name)}")
            response = self._check_status(upstream.send_request("/props", timeout=ROUTER_TIMEOUT_SECONDS))
            with suppress(*_JSON_ERRORS):  # llama-swap's upstream need not be a llama-server
                return replace(_parse_props(response.json(), served_as=name), native_prefix=upstream.native_prefix)
        kind: ServerKind = "OpenRouter" if "canonical_slug" in entry else "OpenAI-compatible"
        version = None
        if owner == "vllm":
            kind, version = "vLLM", self._fetch_field("/version", "version")
        elif isinstance(self._fetch_field("/api/ps", "models"), list):  # /api/version alone also matches llama-swap
            kind, version = "Ollama", self._fetch_field("/api/version", "version")
        build, context = f"{kind} {version or 'server'}", entry.get("max_model_len")
        return ServerProperties(name, build, _DEFAULT_SLOTS[kind], context, kind, served_as=name, api_prefix=api_prefix)

    def _fetch_field(self, path: str, name: str) -> object:
        with suppress(*_JSON_ERRORS):
            return self.send_request(path).json()[name]
        return None

    def _fetch_model_list(self) -> tuple[list[dict[str, Any]], str]:
        """Return the listed models and the API prefix, which is empty for a base URL such as /v1beta/openai."""
        responses = []
        for api_prefix in ("/v1", ""):
            response = self._check_status(Server(self.root, self.api_key, api_prefix).send_request("/v1/models"))
            responses.append(response)
            with suppress(*_JSON_ERRORS):
                if response.is_success:
                    return response.json()["data"] or [], api_prefix
        self._check_authorization(*responses)
        raise LookupError("no model list")

    def _select_model(self) -> tuple[dict[str, Any], str]:
        entries, api_prefix = self._fetch_model_list()
        models = {entry["id"]: entry for entry in entries}
        if self.model is None and len(models) == 1:
            return entries[0], api_prefix
        for name in (self.model, f"{self.model}:latest", f"models/{self.model}"):  # Ollama's and Gemini's full names
            if name in models:
                return models[name], api_prefix
        cause = f"has no model {self.model!r}" if self.model else f"has {len(models)} models"
        choices = ", ".join(f"{self.root}#{name}" for name in list(models)[:20])
        hint = f"Select one with a URL fragment: {choices}" if models else "Load a model"
        raise UserError(f"The server at {self.root} {cause}. {hint}.")


def _parse_props(props: dict[str, Any], served_as: str | None = None) -> ServerProperties:
    settings = props.get("default_generation_settings", {})
    return ServerProperties(
        model_path=props.get("model_path") or props.get("model_alias") or "unknown",
        chat_template=props["chat_template"],
        bos_token=props.get("bos_token", ""),
        eos_token=props.get("eos_token", ""),
        build=props.get("build_info", "unknown"),
        slots=props.get("total_slots") or 1,
        context=settings.get("n_ctx"),
        defaults=json.dumps(settings.get("params"), sort_keys=True),
        served_as=served_as,
    )
