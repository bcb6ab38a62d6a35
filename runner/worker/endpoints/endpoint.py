"""The attached or managed server that a configuration group sends its requests to."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thinkworth.runner.errors import RateLimitError, UserError
from thinkworth.runner.llama.client.endpoint import Server, ServerProperties
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.server.flags import has_flag
from thinkworth.runner.llama.server.local_process import find_listener_pid
from thinkworth.runner.llama.server.sizing import TYPICAL_BYTES_PER_TOKEN
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.attached_server import AttachedServer, inspect_server
from thinkworth.runner.runs.metadata import are_traits_equal
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.templates.rendering.sandbox import reuse_sandboxes
from thinkworth.runner.worker.jobs.job import Arm, build_body, get_token_limit

_BUDGET_FLAG, _BUDGET_VARIABLE = "--reasoning-budget", "LLAMA_ARG_THINK_BUDGET"


class ContextTooSmallError(Exception):
    """A prompt has more tokens than its byte size predicted, so the server must restart with a larger context."""


@dataclass(frozen=True)
class Endpoint:
    server: Server
    properties: ServerProperties
    slots: int
    machine: str
    metadata_fields: dict[str, Any]  # copied to each ConfigurationMetadata
    identity: str | None  # part of the answer cache key; None disables the cache
    pid: int | None = None  # None for a remote server
    is_managed: bool = False
    slot_directory: Path | None = None  # None if saved slots cannot be reused
    can_grow_context: bool = False
    has_default_budget: bool = False  # whether an attached server has, or may have, a budget for all requests

    @property
    def is_llama_server(self) -> bool:
        return self.properties.kind == "llama-server"

    @property
    def may_limit_thinking(self) -> bool:
        """Whether the server may apply a budget of its own to a request that has none."""
        return self.has_default_budget or has_flag(self.metadata_fields.get("command", ()), _BUDGET_FLAG)

    def is_unchanged(self) -> bool:
        try:
            if self.is_managed:
                return self.server.fetch_properties() == self.properties
            current_server = inspect_server(self.server)
            has_same_traits = are_traits_equal(current_server.traits, self.metadata_fields["traits"])
            return current_server.properties == self.properties and has_same_traits
        except RateLimitError:  # the server is reachable
            return True
        except UserError:
            return False


@dataclass(frozen=True)
class ServerRequirements:
    """The inputs for sizing and starting a managed server, locally or on a Dask worker."""

    name: str
    spec: RunSpec
    configuration: Configuration
    has_budget: bool
    prompt_bytes: int
    max_tokens: int
    request_count: int
    needs_max_context: bool = False

    @classmethod
    def from_arms(cls, name: str, assignment: Assignment, arms: list[Arm], request_count: int) -> ServerRequirements:
        has_budget = any(arm.configuration.budget is not None or arm.configuration.policy for arm in arms)
        max_tokens = max(
            get_token_limit(question, arm.configuration)
            for arm in arms
            for question in (assignment.questions if arm.configuration.verbatim else assignment.questions[:1])
        )
        prompt_bytes = _estimate_max_prompt_bytes(arms, assignment.questions)
        return cls(name, assignment.spec, arms[0].configuration, has_budget, prompt_bytes, max_tokens, request_count)


def create_attached_endpoint(attached_server: AttachedServer, requirements: ServerRequirements) -> Endpoint:
    properties, process, spec = attached_server.properties, attached_server.process, requirements.spec
    slot_count = 1 if spec.solo else spec.slots or properties.slots
    if properties.kind == "llama-server":
        slot_count = min(slot_count, properties.slots)
    if process and process.has_unified_kv and properties.context:  # a KV cache overflow fails every request
        request_tokens = requirements.prompt_bytes // TYPICAL_BYTES_PER_TOKEN + requirements.max_tokens
        slot_count = min(slot_count, max(1, properties.context // request_tokens))
    fields = {
        "server_build": f"{properties.build} (attached)",
        "slots": slot_count,
        "context": properties.context,
        "machine": (machine := attached_server.machine),
        "hardware": resources.describe_hardware(attached_server.gpu_names) if attached_server.gguf_metadata else None,
        "traits": attached_server.traits,
        "attached_flags": process and process.format_output_flags(),
    }
    pid = find_listener_pid(attached_server.server)
    has_budget = (
        not process or has_flag([*process.flags], _BUDGET_FLAG) or _BUDGET_VARIABLE in dict(process.output_variables)
    )
    server, identity = attached_server.server, attached_server.identity
    return Endpoint(server, properties, slot_count, machine, fields, identity, pid, has_default_budget=has_budget)


@reuse_sandboxes()
def _estimate_max_prompt_bytes(arms: list[Arm], questions: Sequence[Question]) -> int:
    """Estimate the longest rendered prompt, assuming that the template's overhead is constant."""
    unsent_fields = set() if any(arm.configuration.layout for arm in arms) else {"variables"}
    max_question = max(questions, key=lambda question: len(question.model_dump_json(exclude=unsent_fields).encode()))

    def estimate_bytes(arm: Arm) -> int:
        first_bytes, longest_bytes = (
            len(json.dumps(build_body(question, arm.configuration, {}), ensure_ascii=False).encode())
            for question in (questions[0], max_question)
        )
        return longest_bytes + max(0, len(arm.metadata.prompt.encode()) - first_bytes)

    return max(map(estimate_bytes, arms))
