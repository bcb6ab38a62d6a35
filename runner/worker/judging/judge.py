"""A judge that is ready for requests: its name, its identity in the cache, and its endpoint."""

import hashlib
import json
from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import cached_property

from thinkworth.runner.llama.client.api_keys import KeysByOrigin, create_server
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.dialects import Dialect, list_dialects
from thinkworth.runner.llama.client.endpoint import RequestBody, ServerKind
from thinkworth.runner.llama.installation.binary import find_binary
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.resolver import fetch_model, get_short_name, hash_files, list_shards
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.runs.attached_server import AttachedServer, inspect_server
from thinkworth.runner.runs.judge_target import JudgeTarget
from thinkworth.runner.runs.spec import Configuration, RunSpec, TemplateChoice
from thinkworth.runner.worker.endpoints.endpoint import Endpoint, ServerRequirements, create_attached_endpoint
from thinkworth.runner.worker.endpoints.managed import start_managed_endpoint
from thinkworth.runner.worker.preflight.thinking_probe import ProbeMismatchError, negotiate_dialect, run_probe

GREEDY_SAMPLING = Sampling(temperature=0)
MAX_TOKENS = 1024  # a verdict needs about 10 tokens; the remainder is for models whose thinking cannot be disabled
TEMPLATE_BYTES = 2048  # allowance for a template's markers and default system prompt
# Judging mostly evaluates prompts, which batching barely speeds up, and each slot evaluates a shared passage again.
MAX_MANAGED_SLOTS = 4


@dataclass
class Judge:
    target: JudgeTarget
    name: str
    identity: str  # part of the cache key
    attached_server: AttachedServer | None
    progress: ProgressCallback

    @cached_property
    def request_fields(self) -> RequestBody:
        """The fields for greedy sampling with thinking off. A server other than llama-server is probed for them."""
        if self.attached_server is None or (kind := self.attached_server.properties.kind) == "llama-server":
            return Dialect("llama-server", "chat_template_kwargs").build_fields(GREEDY_SAMPLING, "off", MAX_TOKENS)
        server = self.attached_server.server
        return run_probe(server, lambda connection: _negotiate_fields(kind, connection), self.progress)

    def hash_request(self, body: RequestBody) -> str:
        """Return the cache key of `body`. The identity determines `request_fields`, so hashing needs no probe."""
        document = json.dumps([self.identity, GREEDY_SAMPLING.model_dump(), MAX_TOKENS, body], sort_keys=True)
        return hashlib.sha256(document.encode()).hexdigest()

    def open_endpoint(self, run_id: int, prompt_sizes: Collection[int]) -> AbstractContextManager[Endpoint]:
        """Attach to the server, or start one that fits the largest of `prompt_sizes`: each batch's size in bytes."""
        configuration = Configuration(name="judge", model=self.target.model, template=TemplateChoice())
        requirements = ServerRequirements(
            name=f"run-{run_id}-judge",
            spec=RunSpec(
                name="judge", configurations=(configuration,), set_id=0, llama_server=self.target.llama_server
            ),
            configuration=configuration,
            has_budget=False,
            prompt_bytes=max(prompt_sizes) + TEMPLATE_BYTES,
            max_tokens=MAX_TOKENS,
            request_count=min(len(prompt_sizes), MAX_MANAGED_SLOTS),
            needs_max_context=True,
        )
        if self.attached_server:
            return nullcontext(create_attached_endpoint(self.attached_server, requirements))
        return start_managed_endpoint(requirements, self.progress)


def prepare_judge(target: JudgeTarget, api_keys: KeysByOrigin, progress: ProgressCallback) -> Judge:
    """Fetch the judge's model or inspect its server. No server is started."""
    progress("Checking the judge", None)
    if target.server:
        attached_server = inspect_server(create_server(target.server, api_keys))
        # Without the model file's hash, only the address distinguishes two models of one name.
        identity = json.dumps([attached_server.model_hash or target.server, attached_server.traits])
        return Judge(target, attached_server.model, identity, attached_server, progress)
    assert target.model, "a judge has a model or a server"
    model_hash = hash_files(*list_shards(fetch_model(target.model, progress)))
    return Judge(target, get_short_name(target.model), model_hash, None, progress)


def verify_judge(target: JudgeTarget, api_keys: KeysByOrigin, progress: ProgressCallback) -> None:
    """Raise UserError if the judge is unusable. A hosted server may check its API key only on the probe."""
    if target.model:
        find_binary(progress, target.llama_server)
    _ = prepare_judge(target, api_keys, progress).request_fields


async def _negotiate_fields(kind: ServerKind, connection: Connection) -> RequestBody:
    for sampling in (GREEDY_SAMPLING, Sampling()):  # OpenAI's reasoning models reject a temperature
        with suppress(ProbeMismatchError):
            dialect = await negotiate_dialect(kind, {"off": sampling}, connection)
            return dialect.build_fields(sampling, "off", MAX_TOKENS)
    return list_dialects(kind)[0].build_fields(
        GREEDY_SAMPLING, "off", MAX_TOKENS
    )  # the model's thinking cannot be disabled
