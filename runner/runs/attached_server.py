"""Inspect, identify and pool servers that Thinkworth did not start."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any
from urllib.parse import urlsplit

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server, ServerProperties
from thinkworth.runner.llama.hardware import nvidia, resources
from thinkworth.runner.llama.models.gguf_metadata import read_metadata
from thinkworth.runner.llama.models.resolver import get_short_name, hash_files, list_shards
from thinkworth.runner.llama.server.local_process import ServerProcess, find_server_process
from thinkworth.runner.runs.metadata import are_traits_equal
from thinkworth.runner.runs.spec import TemplateChoice
from thinkworth.runner.templates.analysis.profile import get_profile
from thinkworth.runner.templates.loader import get_model_template
from thinkworth.runner.templates.rendering.server_renderer import ServerRenderer
from thinkworth.runner.templates.template import CHATML, Template
from thinkworth.runner.templates.vocabulary import Vocabulary

LISTING_TIMEOUT_SECONDS = 300  # llama-server answers /lora-adapters only between batches


@dataclass(frozen=True)
class AttachedServer:
    server: Server
    properties: ServerProperties
    gguf_metadata: dict[str, Any] | None  # None unless the model file is on this machine

    @property
    def model(self) -> str:
        return get_short_name(self.properties.model_path)

    @property
    def model_hash(self) -> str | None:
        return hash_files(*list_shards(Path(self.properties.model_path))) if self.gguf_metadata else None

    @cached_property
    def process(self) -> ServerProcess | None:
        return find_server_process(self.server, self.properties.model_path)

    @cached_property
    def gpu_names(self) -> list[str]:
        """The NVIDIA GPUs that the server's process uses. Empty for a remote server."""
        return nvidia.list_process_gpu_names(self.process.identity[0]) if self.process else []

    @property
    def machine(self) -> str:
        """The hardware description, or the host of a remote or tunnelled server, whose hardware is unknown."""
        if self.process:
            return ", ".join([resources.describe_hardware(self.gpu_names), *self.process.speed_flags])
        return f"the server at {urlsplit(self.server.url).netloc if self.server.is_local else self.server.host}"

    @cached_property
    def traits(self) -> dict[str, str]:
        """Hashes of the observable settings that affect the output."""
        properties = self.properties
        required_traits = {"model": self.model, "kind": properties.kind, "build": properties.build}
        required_traits["template"] = properties.chat_template
        extras = {"hash": self.model_hash, "size": self._fetch_model_size()}
        extras["flags"] = self.process and self.process.output_flags
        extras["LLAMA_ARG variables"] = self.process and self.process.output_variables
        settings = {"defaults": properties.defaults, "adapters": self._fetch_json("/lora-adapters")}
        # Only a file's path may differ between hosts: `qwen3:8b` and `ourteam/qwen3:8b` are different models.
        required_traits["model path" if properties.kind == "llama-server" else "model id"] = properties.model_path
        values = {**required_traits, **settings, **{name: value for name, value in extras.items() if value is not None}}
        return {name: hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16] for name, value in values.items()}

    @property
    def identity(self) -> str | None:
        """The cache key: process and traits. A server exposes neither all its settings nor its loaded weights."""
        return json.dumps([self.process.identity, self.traits]) if self.process and self.gguf_metadata else None

    def matches_traits(self, peer: AttachedServer) -> bool:
        return are_traits_equal(self.traits, peer.traits, across_hosts=True)

    @property
    def is_verifiable(self) -> bool:
        """Whether the weights and flags are known: the process is visible and newer than its model file."""
        if not (self.process and self.gguf_metadata):
            return False
        # A process's start time is known to about a second.
        modified_at = max(path.stat().st_mtime for path in list_shards(Path(self.properties.model_path)))
        return modified_at <= self.process.identity[1] + 1

    def has_same_model(self, peer: AttachedServer) -> bool:
        if self.is_verifiable and peer.is_verifiable:
            return self.model_hash == peer.model_hash
        model_sizes = {server.traits["size"] for server in (self, peer) if "size" in server.traits}
        return self.properties.model_path == peer.properties.model_path and len(model_sizes) < 2

    def _fetch_model_size(self) -> object:
        with suppress(LookupError, TypeError):
            models = self._fetch_json("/v1/models")["data"]
            metadata = [model for model in models if self.server.model in (None, model["id"])][0]["meta"]  # noqa: RUF015
            return metadata["size"], metadata["n_params"]
        return None

    def _fetch_json(self, path: str) -> Any:
        with suppress(ValueError):
            if (response := self.server.send_request(path, timeout=LISTING_TIMEOUT_SECONDS)).is_success:
                return response.json()
        return None

    def uses_template(self, template: str | None) -> bool:
        if self.properties.kind != "llama-server":
            return template == ""
        # llama-server strips a template's trailing newline.
        if template is not None and template.strip() == self.properties.chat_template.strip():
            return True
        # The server's built-in chatml has different source text from CHATML, so compare the rendered output.
        if template != CHATML.text or "enable_thinking" in self.properties.chat_template:
            return False
        server_template = CHATML.model_copy(update={"text": self.properties.chat_template})
        return get_profile(server_template).renderings == get_profile(CHATML).renderings

    def fetch_vocabulary(self, template: Template) -> Vocabulary | None:
        """Query the tokenizer for `template`'s markers. Return None if it is unreachable or splits the EOS token."""
        with suppress(UserError):
            renderer = ServerRenderer(self.server)
            if renderer.count_tokens(self.properties.eos_token) == 1:
                return renderer.fetch_vocabulary(get_profile(template).markers)
        return None

    @property
    def template_choice(self) -> TemplateChoice:
        """The server's template, named as it would be in a managed run."""
        source, text = f"the server at {self.server.url}", self.properties.chat_template
        if self.gguf_metadata is not None and self.uses_template(get_model_template(self.gguf_metadata).text):
            return TemplateChoice(text=text)
        if self.uses_template(CHATML.text):
            return TemplateChoice(name=CHATML.name, source=source, text=text)
        return TemplateChoice(name="server's template", source=source, text=text)


def inspect_server(server: Server) -> AttachedServer:
    properties, gguf_metadata = server.fetch_properties(), None
    if server.is_local and Path(properties.model_path).is_absolute():
        with suppress(UserError, OSError):
            gguf_metadata = read_metadata(Path(properties.model_path))
    return AttachedServer(server.with_properties(properties), properties, gguf_metadata)


def group_into_pools(servers: Iterable[AttachedServer], *, allow_unverified: bool) -> list[list[AttachedServer]]:
    """Group the servers that are verifiably identical or, with `allow_unverified`, that have equal traits."""

    def can_share_pool(server: AttachedServer, peer: AttachedServer) -> bool:
        return server.matches_traits(peer) and (allow_unverified or (server.is_verifiable and peer.is_verifiable))

    pools: list[list[AttachedServer]] = []
    for server in servers:
        if pool := next((peers for peers in pools if all(can_share_pool(server, peer) for peer in peers)), None):
            pool.append(server)
        else:
            pools.append([server])
    return pools


def label_models(servers: Sequence[AttachedServer]) -> dict[str, str]:
    """Return a distinct label by URL for servers that share a model name.

    Servers with one model and different templates get no label, so that their templates are compared.
    """
    labels = {}
    for server in servers:
        peers = [peer for peer in servers if peer.model == server.model]
        templates = [peer.properties.chat_template for peer in peers]
        if all(map(server.has_same_model, peers)) and len(set(templates)) == len(templates):
            continue
        columns = zip(*map(_format_labels, peers), strict=True)
        level = next(index for index, column in enumerate(columns) if len(set(column)) == len(peers))
        labels[server.server.url] = _format_labels(server)[level]
    return labels


def _format_labels(server: AttachedServer) -> tuple[str, str, str]:
    """Return labels of increasing specificity. The last label is unique."""
    directory = PureWindowsPath(server.properties.model_path).parent.name  # accepts both / and \ as separators
    model, url = server.model, server.server.url
    return f"{directory}/{model}" if directory else model, f"{model} at {urlsplit(url).netloc}", f"{model} at {url}"
