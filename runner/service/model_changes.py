"""Detection of changes to an allowed model or server since its last run."""

from concurrent.futures import wait
from dataclasses import dataclass, field
from pathlib import Path

from thinkworth.runner.findings import Finding
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.models.resolver import find_cached_model, get_short_name, hash_files, list_shards
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.model_changes import detect_model_changes
from thinkworth.runner.service.single_flight import submit_cached
from thinkworth.runner.service.templates.catalog import get_file_state, load_gguf_template
from thinkworth.runner.service.workspace import Workspace

HASH_TIMEOUT_SECONDS = 0.1  # sufficient for a cache hit


@dataclass(frozen=True)
class ModelChanges:
    findings: list[Finding] = field(default_factory=list)
    is_hashing: bool = False  # if true, a `model-changed` finding may still be added to `findings`


def check_model_changes(workspace: Workspace, model: str) -> ModelChanges:
    last_use, path = workspace.runs.find_latest_configuration(model), find_cached_model(model)
    if last_use is None or path is None:
        return ModelChanges()
    metadata = ConfigurationMetadata.model_validate_json(last_use.setup)
    return _compare_with_run(metadata, last_use.run_id, path, load_gguf_template(path).text)


def check_server_changes(workspace: Workspace, server: Server) -> ModelChanges:
    properties = server.fetch_properties()
    if (last_use := workspace.runs.find_latest_configuration(get_short_name(properties.model_path))) is None:
        return ModelChanges()
    metadata, template_text = ConfigurationMetadata.model_validate_json(last_use.setup), None
    if workspace.runs.get_spec(last_use.run_id).configurations[last_use.position].server == server.url:
        # Use the server's active template, which can differ from the file's. The server strips a trailing newline.
        metadata.own_template_text, template_text = metadata.template_text.strip(), properties.chat_template.strip()
    path = Path(properties.model_path)
    is_local_file = server.is_local and path.is_absolute() and path.is_file()
    return _compare_with_run(metadata, last_use.run_id, path if is_local_file else None, template_text)


def _compare_with_run(
    metadata: ConfigurationMetadata, run_id: int, path: Path | None, template_text: str | None
) -> ModelChanges:
    digest, is_hashing = None, False
    if path and metadata.model_hash:
        future = submit_cached(_hash_model, path, get_file_state(path))
        is_hashing = not wait([future], HASH_TIMEOUT_SECONDS).done
        digest = None if is_hashing or isinstance(future.exception(), OSError) else future.result()
    current_metadata = metadata.model_copy(update={"model_hash": digest, "own_template_text": template_text})
    return ModelChanges(detect_model_changes(metadata, current_metadata, run_id), is_hashing)


def _hash_model(path: Path, _state: object) -> str:  # `_state` is only a cache key
    return hash_files(*list_shards(path))
