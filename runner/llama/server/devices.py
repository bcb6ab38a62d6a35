"""List a llama-server binary's GPUs, and plan a model's placement on them."""

import math
import os
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.server.flags import get_clean_environment, get_flag_value, has_flag
from thinkworth.runner.processes import run_command

MIB = 2**20
LIST_TIMEOUT_SECONDS = 120  # Metal compiles its shaders on first use
RESERVED_BYTES = 1536 * MIB  # per-GPU reserve: --fit's 1 GiB margin plus compute buffers
DEVICE_FLAGS = ("-dev", "--device")
LAYER_FLAGS = ("-ngl", "--gpu-layers", "--n-gpu-layers")
_DEVICE_PATTERN = re.compile(r"^ +(\S+): (.*) \((\d+) MiB, (\d+) MiB free\)$", re.MULTILINE)
_NVIDIA_PATTERN = re.compile(r"NVIDIA|GeForce|Quadro|Tesla")
# --list-devices does not report unified memory, so those GPUs are matched by name.
_UNIFIED_MEMORY_PATTERN = re.compile(
    r"^Apple |\b(?:GB10|Orin|Thor|Xavier|Adreno|Mali)\b"
    r"|Radeon.* Graphics|Radeon \d{3}M\b|^Intel(?!.*\b[AB]\d\d|.*Data Center)"
)


@dataclass(frozen=True)
class Device:
    name: str  # --device value, such as CUDA0, ROCm1, Vulkan0, MTL0
    description: str
    free_bytes: int

    @property
    def has_unified_memory(self) -> bool:
        return _UNIFIED_MEMORY_PATTERN.search(self.description) is not None

    @property
    def backend(self) -> str:
        return self.name.rstrip("0123456789")


@dataclass(frozen=True)
class Placement:
    """The devices planned for a model. The default is the CPU."""

    devices: tuple[Device, ...] = ()
    layer_limit: int | None = None  # the operator's --n-gpu-layers, if it is a number
    device_flags: tuple[str, ...] = ()  # restrict the server to `devices`

    @property
    def is_accelerated(self) -> bool:
        return bool(self.devices) and self.layer_limit != 0

    @property
    def device_bytes(self) -> int:
        """The GPU memory that is free for weights and cache."""
        free_bytes = sum(max(0, device.free_bytes - RESERVED_BYTES) for device in self.devices)
        is_unified = any(device.has_unified_memory for device in self.devices)
        return min(free_bytes, resources.get_available_memory()) if is_unified else free_bytes

    def compute_spare_bytes(self, weight_bytes: int, layer_count: int, flags: Sequence[str]) -> int:
        """Return the bytes available for the cache, which is split between host and GPUs in proportion to layers."""
        host_bytes = resources.get_available_memory()
        if not self.is_accelerated:
            return host_bytes - weight_bytes
        gpu_fraction = 1 if self.layer_limit is None else min(1, self.layer_limit / layer_count)
        if any(device.has_unified_memory for device in self.devices):
            return int(min(self.device_bytes / gpu_fraction, host_bytes)) - weight_bytes
        if has_flag(flags, "-nkvo", "--no-kv-offload"):
            return int(host_bytes - weight_bytes * (1 - gpu_fraction))
        host_capacity = host_bytes / (1 - gpu_fraction) if gpu_fraction < 1 else math.inf
        return int(min(self.device_bytes / gpu_fraction, host_capacity)) - weight_bytes


def plan_placement(binary: Path, flags: Sequence[str] = ()) -> Placement:
    """Choose the GPUs for a server, honouring the operator's --device, --n-gpu-layers and --split-mode none."""
    all_devices = list_devices(binary)
    layer_option = get_flag_value(flags, *LAYER_FLAGS) or "auto"
    layer_limit = int(layer_option) if layer_option.isdecimal() else None
    is_remote = has_flag(flags, "--rpc")  # RPC devices exist only once the server has connected
    if (selection := get_flag_value(flags, *DEVICE_FLAGS)) is not None:
        names = [] if selection == "none" else selection.split(",")
        devices_by_name = {device.name.lower(): device for device in all_devices}
        if not is_remote and (unknown_names := [name for name in names if name.lower() not in devices_by_name]):
            choices = ", ".join([*(device.name for device in all_devices), "none"])
            raise UserError(f"--device names {unknown_names[0]}, which {binary} does not list. Choose from: {choices}.")
        devices, device_flags = [devices_by_name[name.lower()] for name in names if name.lower() in devices_by_name], []
    else:
        devices = _select_default_devices(all_devices)
        selection = ",".join(device.name for device in devices) or "none"
        # Within one backend, retain llama.cpp's default selection, which detects integrated GPUs.
        drops_backend = {device.backend for device in all_devices} != {device.backend for device in devices}
        drops_hidden_gpu = len(_filter_visible_gpus(all_devices)) < len(all_devices)
        device_flags = ["--device", selection] if (drops_backend or drops_hidden_gpu) and not is_remote else []
        if layer_limit != 0 and layer_option != "auto" and not devices and not is_remote:
            raise UserError(
                f"--n-gpu-layers is {layer_option}, but {binary} has no usable GPU. Remove the flag, check "
                "CUDA_VISIBLE_DEVICES and the driver, or set THINKWORTH_LLAMA_SERVER to a GPU build."
            )
    if get_flag_value(flags, "-sm", "--split-mode") == "none":
        main_gpu = get_flag_value(flags, "-mg", "--main-gpu") or "0"
        devices = [device for index, device in enumerate(devices) if str(index) == main_gpu]
    return Placement(tuple(devices), layer_limit, tuple(device_flags))


def list_devices(binary: Path) -> list[Device]:
    """Return the GPUs that the binary lists in this environment."""
    environment = get_clean_environment() | {"XDG_CONFIG_HOME": os.devnull}
    try:
        result = run_command([binary, "--list-devices"], LIST_TIMEOUT_SECONDS, environment)
    except OSError as error:
        raise UserError(f"Cannot run {binary}: {error.strerror}. Check THINKWORTH_LLAMA_SERVER.") from error
    except subprocess.TimeoutExpired as error:
        raise UserError(f"{binary} --list-devices timed out after {error.timeout} s. Check the GPU driver.") from error
    return [
        Device(name, description, int(free_mib) * MIB)
        for name, description, total_mib, free_mib in _DEVICE_PATTERN.findall(result.stdout)
        if int(total_mib)  # BLAS is listed too, with no memory
    ]


def _select_default_devices(all_devices: Sequence[Device]) -> list[Device]:
    """Return one backend's GPUs, since a build with CUDA and Vulkan lists each GPU twice. Discrete GPUs come first."""
    visible_devices = _filter_visible_gpus(all_devices)
    candidates = [device for device in visible_devices if not device.has_unified_memory] or visible_devices
    first_device = min(candidates, key=lambda device: device.backend == "Vulkan", default=None)
    return [device for device in candidates if first_device and device.backend == first_device.backend]


def _filter_visible_gpus(devices: Sequence[Device]) -> list[Device]:
    """Exclude the NVIDIA GPUs that Vulkan lists in spite of CUDA_VISIBLE_DEVICES."""
    selection = os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection is None or not (selection.strip() in ("", "-1") or any(gpu.backend == "CUDA" for gpu in devices)):
        return list(devices)
    return [gpu for gpu in devices if gpu.backend != "Vulkan" or not _NVIDIA_PATTERN.search(gpu.description)]
