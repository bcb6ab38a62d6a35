"""Start a llama-server that is sized for a run, and describe it as an Endpoint."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from thinkworth.runner import paths
from thinkworth.runner.errors import ServerUnavailableError
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.installation.binary import find_binary
from thinkworth.runner.llama.models.gguf_metadata import read_metadata
from thinkworth.runner.llama.models.resolver import fetch_model, hash_files, list_shards
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.llama.server.devices import plan_placement
from thinkworth.runner.llama.server.flags import fingerprint_flags
from thinkworth.runner.llama.server.launcher import LaunchConfig
from thinkworth.runner.llama.server.sizing import can_truncate_cache, choose_slot_config
from thinkworth.runner.llama.server.startup import compute_spare_bytes, start_verified_server
from thinkworth.runner.processes import read_log_excerpt
from thinkworth.runner.worker.endpoints.endpoint import Endpoint, ServerRequirements

SYSTEM_CONFIG_PATH = Path("/etc/llama.cpp/config.ini")  # llama-server always reads this file


@contextmanager
def start_managed_endpoint(requirements: ServerRequirements, progress: ProgressCallback) -> Iterator[Endpoint]:
    configuration, spec, log_path = requirements.configuration, requirements.spec, paths.get_log_path(requirements.name)
    assert configuration.model and configuration.template
    binary, model_file = find_binary(progress, spec.llama_server), fetch_model(configuration.model, progress)
    placement = plan_placement(binary.path, configuration.flags)
    sizing = choose_slot_config(
        gguf_metadata := read_metadata(model_file),
        prompt_bytes=requirements.prompt_bytes,
        max_tokens=requirements.max_tokens,
        request_count=requirements.request_count,
        spare_bytes=compute_spare_bytes(placement, model_file, configuration.flags),
        slots=1 if spec.solo else spec.slots,
        context=spec.context,
        users=spec.users,
        accelerated=placement.is_accelerated,
        flags=configuration.flags,
        use_upper_bound=requirements.needs_max_context,
    )
    budget_message = configuration.budget_message if requirements.has_budget else None
    launch_config = LaunchConfig(
        binary.path, model_file, configuration.template.text, budget_message, sizing, configuration.flags, placement
    )
    fields: dict[str, Any] = {"model_hash": hash_files(*list_shards(model_file))}
    fields["flags"] = fingerprint_flags(configuration.flags)
    identity = json.dumps([hash_files(path) for path in (*binary.libraries, SYSTEM_CONFIG_PATH) if path.exists()])
    with start_verified_server(launch_config, log_path, progress, can_shrink=spec.slots is None) as process:
        try:
            properties = process.server.fetch_properties()
            machine = resources.describe_hardware(process.offload.describe_gpus())
            fields |= {"server_build": f"{properties.build} ({binary.origin})", "command": process.command}
            fields.update(hardware=machine, machine=machine, slots=properties.slots, context=properties.context)
            yield Endpoint(
                process.server,
                properties,
                properties.slots,
                machine,
                fields,
                identity,
                pid=process.pid,
                is_managed=True,
                slot_directory=process.directory if can_truncate_cache(gguf_metadata) else None,
                can_grow_context=not requirements.needs_max_context and spec.context is None,
            )
        except ServerUnavailableError as error:
            message = f"llama-server stopped during the run:\n{read_log_excerpt(log_path)}\nThe log is {log_path}."
            raise ServerUnavailableError(message) from error
