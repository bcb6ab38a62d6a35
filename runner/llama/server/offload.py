"""Parse the actual GPU offload from llama-server's log."""

import re
from dataclasses import dataclass

LOG_FLAGS = ("--log-verbosity", "4")  # the loader's lines are at trace level
_LOAD_START = "llama_model_loader: loaded meta data"


@dataclass(frozen=True)
class Offload:
    gpu_descriptions: tuple[str, ...] = ()  # names of the GPUs with allocated weights or compute buffers
    gpu_layer_count: int = 0
    layer_count: int = 0
    has_host_experts: bool = False  # --fit moved some layers' experts to the host

    @property
    def is_complete(self) -> bool:
        return 0 < self.layer_count == self.gpu_layer_count and not self.has_host_experts

    def describe_gpus(self) -> list[str]:
        """Return the GPUs' entries in a hardware description. A partial offload adds its layer counts."""
        if self.is_complete or not self.gpu_descriptions:
            return list(self.gpu_descriptions)
        suffix = "; some experts on the CPU" if self.has_host_experts else ""
        *first_gpus, last_gpu = self.gpu_descriptions
        return [*first_gpus, f"{last_gpu} ({self.gpu_layer_count} of {self.layer_count} layers{suffix})"]


def parse_offload(log: str) -> Offload | None:
    """Return the main model's offload, or None if the log has no loader output.

    --fit first loads the model without allocating it, which logs buffers of size 0. A draft model is loaded last.
    """
    sections = log.split(_LOAD_START)
    is_allocated = re.compile(r"model buffer size = +(?!0\.00 )\d").search
    if (index := next((index for index, text in enumerate(sections) if is_allocated(text)), None)) is None:
        return None
    section = sections[index]
    gpus = _describe_used_gpus(log, set(re.findall(r"(\S+) (?:model|compute) buffer size = +(?!0\.00 )\d", section)))
    layer_match = re.search(r"offloaded (\d+)/(\d+) layers to GPU", section)
    if not gpus or not layer_match:  # a GPU build reports offloaded layers even with no device
        return Offload()
    has_host_experts = re.search(r"layers \( *[1-9]\d* overflowing\)", "".join(sections[:index])) is not None
    return Offload(gpus, int(layer_match[1]), int(layer_match[2]), has_host_experts)


def _describe_used_gpus(log: str, buffer_names: set[str]) -> tuple[str, ...]:
    """Return the descriptions of the devices that own one of `buffer_names`."""
    # CUDA0_Split and MTL0_Mapped are on their device, and CUDA_Host is not.
    used_names = {name.partition("_")[0] for name in buffer_names}
    gpus = []
    for name, description in dict(re.findall(r"using device (\S+) \((.*)\) \([^()]*\) - \d+ MiB free", log)).items():
        if name.startswith("Meta("):  # --split-mode tensor logs one device, "Meta()", that does not name its members
            descriptions = dict(re.findall(r"  - (\S+) *: (.*) \(\d+ MiB, \d+ MiB free\)", log))
            member_names = dict.fromkeys(re.findall(r": - device \d+: (\S+)", log))
            gpus += [descriptions.get(member_name, member_name) for member_name in member_names]
        elif name.startswith("RPC"):  # the description is the address, and a buffer has the remote host's device index
            if any(buffer_name.endswith(f"[{description}]") for buffer_name in buffer_names):
                gpus.append(f"RPC {description}")
        elif name in used_names:
            gpus.append(description)
    return tuple(gpus)
