"""Start a managed llama-server and verify its GPU offload against the planned placement."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models.gguf_metadata import read_metadata
from thinkworth.runner.llama.models.resolver import list_shards
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.llama.server.cache_size import estimate_slot_bytes, get_hyperparameter
from thinkworth.runner.llama.server.devices import LAYER_FLAGS, MIB, Placement
from thinkworth.runner.llama.server.flags import has_flag
from thinkworth.runner.llama.server.launcher import LaunchConfig, ManagedServer, start_server

_OPERATOR_PLACEMENT_FLAGS = (*LAYER_FLAGS, "-fitt", "--fit-target", "-ts", "--tensor-split", "-nkvo", "--no-kv-offload")


def compute_spare_bytes(placement: Placement, model_file: Path, flags: tuple[str, ...] = ()) -> int:
    """Return the bytes available for the slots' caches once the model is loaded."""
    layer_count = get_hyperparameter(read_metadata(model_file), "block_count", 32) + 1  # with the output layer
    weight_bytes = sum(path.stat().st_size for path in list_shards(model_file))
    return placement.compute_spare_bytes(weight_bytes, layer_count, flags)


@contextmanager
def start_verified_server(
    launch: LaunchConfig, log_path: Path, progress: ProgressCallback, *, can_shrink: bool
) -> Iterator[ManagedServer]:
    """Start a server and verify its offload. With `can_shrink`, halve the slot count until the layers fit."""
    slot_config, placement = launch.slot_config, launch.placement
    slot_bytes = estimate_slot_bytes(read_metadata(launch.model_file), slot_config.context, launch.flags)
    should_fit = slot_config.slots * slot_bytes <= compute_spare_bytes(placement, launch.model_file, launch.flags)
    expects_all_layers = should_fit and not has_flag(launch.flags, *_OPERATOR_PLACEMENT_FLAGS)
    while True:
        with start_server(launch, log_path, progress) as server:
            offload = server.offload
            matches_plan = offload.is_complete if expects_all_layers else offload.gpu_layer_count > 0
            if matches_plan or not placement.is_accelerated:
                yield server
                return
        if not can_shrink or launch.slot_config.slots == 1:
            gpus = ", ".join(f"{device.name} ({device.free_bytes // MIB:,} MiB free)" for device in placement.devices)
            raise UserError(
                f"{launch.model_file.name} was planned for {gpus}, but llama-server loaded it on "
                f"{', '.join(offload.describe_gpus()) or 'the CPU'}. Free GPU memory or lower --slots or "
                f'--context. To accept it, pass --flags "-ngl auto" or --flags "--device none". See {log_path}.'
            )
        launch = replace(launch, slot_config=replace(slot_config, slots=launch.slot_config.slots // 2))
