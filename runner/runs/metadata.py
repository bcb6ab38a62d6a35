"""Resolved configuration metadata: model hash, server build, rendered prompt and latency profile."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field

from thinkworth.runner.findings import Finding
from thinkworth.runner.runs.load_levels import MAX_LEVELS, LoadLevel, has_final_level

MAX_CONTENTION = 0.25  # the largest fraction of a sample's duration that is subtracted as contention
MAX_RELATIVE_ERROR = 0.15  # the margin that verdicts allow for an estimated latency


class LatencyProfile(BaseModel, frozen=True):
    """A server's single-user speed, measured with isolated requests and a cold cache."""

    overhead_ms: float
    prompt_token_ms: float
    token_ms: float  # generation time per token at `depth`
    depth: float  # context length in tokens
    slowdown_ms: float = 0  # added to token_ms per context token beyond `depth`
    sampled_s: float = 0  # duration of the calibration
    sample_tokens: int = 0  # tokens generated in the samples; 0 if relative_error was not recorded
    relative_error: float = 0  # half-width of the 95% interval
    contention: float = 0  # fraction of the samples' time lost to other load
    is_confirmed: bool = False  # whether a sample after the batch confirmed the profile

    @property
    def is_reliable(self) -> bool:
        return self.token_ms > 0 and self.contention <= MAX_CONTENTION and self.relative_error <= MAX_RELATIVE_ERROR

    @property
    def is_final(self) -> bool:
        return self.is_confirmed and self.is_reliable

    def describe_samples(self) -> str:
        return f"{self.sample_tokens:,} tokens, ±{self.relative_error:.0%} (95%), {self.contention:.0%} contention"


class CrashSuspects(BaseModel):
    """A configuration's requests that were in flight at server crashes, stored for crash isolation on resume."""

    crash_counts: list[tuple[int, int, int, int]]  # (question, repeat, batched crash count, isolated crash count)
    timed_questions: list[int]


class ConfigurationMetadata(BaseModel):
    model_hash: str | None = None  # None if the model file is on another machine
    model_label: str | None = None  # the model's name plus its quantisation, if the name omits that
    template_text: str
    template_hash: str
    own_template_text: str | None = None
    request: dict[str, Any]  # the request body without messages, tools and seed
    prompt_options: dict[str, Any] = {}  # the layout, response format and verbatim setting, where set
    example_request: dict[str, Any] | None = None  # a measured request, with placeholders for its question
    system_prompt_count: int = 0  # distinct system prompts among the requests
    sampling_source: str | None = None
    prompt: str = ""  # the rendered prompt of the run's first question
    prompt_from: Literal["local rendering", "server"] = "local rendering"
    findings: list[Finding] = []
    server_build: str | None = None
    command: list[str] = []  # empty for an attached server
    slots: int | None = None
    context: int | None = None
    hardware: str | None = None
    machine: str | None = None  # the source of the timings: `hardware` if known, otherwise the server's host
    flags: list[str] = []  # the operator's flags, and hashes of the files that they name
    traits: dict[str, str] = {}  # an attached server's settings hashes, to detect a restart with other settings
    attached_flags: str | None = None  # a local attached server's flags, with directories and tokens redacted
    fingerprint: str | None = None  # None until the server has started
    pace: LatencyProfile | None = None
    crash_suspects: CrashSuspects | None = None  # None except between a crash and the server's next verification
    load_levels: tuple[LoadLevel, ...] = Field(default=(), max_length=MAX_LEVELS)  # empty unless the run has `users`


def needs_load_test(users: int | None, all_metadata: Iterable[ConfigurationMetadata]) -> bool:
    """Return whether a configuration's level at `users` is missing, was contended or had failed requests."""
    return users is not None and not all(has_final_level(metadata.load_levels, users) for metadata in all_metadata)


def are_traits_equal(left: dict[str, str], right: dict[str, str], *, across_hosts: bool = False) -> bool:
    """Compare the traits present in both `left` and `right`. With `across_hosts`, ignore the model path."""
    names = (left.keys() & right.keys()) - ({"model path"} if across_hosts else set())
    return all(left[name] == right[name] for name in names)


class FingerprintInputs(NamedTuple):
    """The inputs that affect a configuration's output, which excludes slots and threads.

    The only such flags that Thinkworth sets are the template and the budget message, which is also in `request`.
    """

    model: str
    server_build: str | None
    template_hash: str
    request: dict[str, Any]
    system: str | None
    flags: list[str]
    prompt_options: dict[str, Any]


def collect_fingerprint_inputs(metadata: ConfigurationMetadata, model: str, system: str | None) -> FingerprintInputs:
    model_id, build = metadata.model_hash or model, metadata.server_build
    return FingerprintInputs(
        model_id, build, metadata.template_hash, metadata.request, system, metadata.flags, metadata.prompt_options
    )


def compute_fingerprint(metadata: ConfigurationMetadata, model: str, system: str | None) -> str:
    *inputs, flags, prompt_options = collect_fingerprint_inputs(metadata, model, system)
    optional_inputs = [*flags, prompt_options] if prompt_options else flags  # omission keeps stored fingerprints valid
    return hashlib.sha256(json.dumps([*inputs, *optional_inputs], sort_keys=True).encode()).hexdigest()
