"""The fields that a configuration sends with every request: sampling, max_tokens and the thinking switch."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from thinkworth.runner.llama.client.dialects import create_unchecked_finding
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.sampling import ResolvedSampling, resolve_sampling
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.runs.attached_server import AttachedServer
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.templates.checks.configuration import build_thinking_arguments
from thinkworth.runner.templates.checks.report import TemplateReport
from thinkworth.runner.templates.template import Template
from thinkworth.runner.worker.jobs.job import Arm
from thinkworth.runner.worker.preflight.thinking_probe import negotiate_dialect, run_probe, verify_modes


def choose_sampling(
    configuration: Configuration, gguf_metadata: Mapping[str, Any] | None, attached_server: AttachedServer | None
) -> ResolvedSampling:
    """Return the model's default sampling, overridden by the user's values."""
    assert configuration.model and configuration.thinking
    defaults = resolve_sampling(
        model=attached_server.properties.model_path if attached_server else configuration.model,
        metadata=gguf_metadata,
        server_defaults=json.loads(attached_server.properties.defaults or "null") if attached_server else None,
        thinking=configuration.thinking,
    )
    user_values = configuration.sampling.model_dump(exclude_none=True)
    if user_values.keys() == Sampling.model_fields.keys():
        return ResolvedSampling(configuration.sampling, "the run's settings")
    overrides = f"; {', '.join(user_values)} from the run's settings" if user_values else ""
    return ResolvedSampling(configuration.sampling.with_defaults(defaults.sampling), defaults.source + overrides)


def build_request(configuration: Configuration, sampling: Sampling, report: TemplateReport) -> dict[str, Any]:
    """Return the fields for llama-server, given the `report` on its template."""
    request = sampling.model_dump(exclude_none=True) | {"max_tokens": configuration.max_tokens}
    request |= build_thinking_arguments(report, configuration.thinking or "")
    if configuration.budget is not None:
        # Older builds read the budget message only from the command line; newer ones also from the request.
        request["thinking_budget_tokens"] = configuration.budget
        request["reasoning_budget_message"] = configuration.budget_message
    return request


def negotiate_metadata(
    configurations: dict[int, Configuration], attached_server: AttachedServer, progress: ProgressCallback
) -> dict[int, ConfigurationMetadata]:
    """Build metadata for a server that exposes no template, by probing for its thinking switch."""
    kind, no_template = attached_server.properties.kind, Template(name="", source="server", text="")
    modes = {position: configuration.thinking or "" for position, configuration in configurations.items()}
    sampling = {position: choose_sampling(configurations[position], None, attached_server) for position in modes}
    sampling_by_mode = {modes[position]: entry.sampling for position, entry in sampling.items()}
    dialect = run_probe(attached_server.server, partial(negotiate_dialect, kind, sampling_by_mode), progress)
    return {
        position: ConfigurationMetadata(
            template_text=no_template.text,
            template_hash=no_template.hash,
            request=attached_server.server.add_model_name(
                dialect.build_fields(sampling[position].sampling, modes[position], configuration.max_tokens)
            ),
            sampling_source=sampling[position].source,
            findings=[create_unchecked_finding(kind)],
        )
        for position, configuration in configurations.items()
    }


def verify_attached_switch(arms: list[Arm], attached_server: AttachedServer, progress: ProgressCallback) -> None:
    """Probe that the thinking switch works, since a flag such as --reasoning-budget 0 can disable it."""
    requests = {arm.configuration.thinking or "": arm.metadata.request for arm in arms}
    run_probe(attached_server.server, partial(verify_modes, requests), progress)
