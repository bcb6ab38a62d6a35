"""Host CPU and memory. Every run records them, because timings are comparable only on equal hardware."""

import os
import platform
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import psutil

from thinkworth.runner.llama.hardware import cgroups, nvidia

GIB = 2**30


@cache
def _read_cpuinfo(name: str) -> str:
    path = Path("/proc/cpuinfo")
    match = path.exists() and re.search(rf"^(?:{name})\s*:\s*(.*)$", path.read_text(), re.MULTILINE)
    return match[1] if match else ""


def get_cpu_flags() -> list[str]:
    return _read_cpuinfo("flags|Features").split()


def get_available_memory() -> int:
    """Return the bytes of host memory that this process may still use."""
    return int(min(psutil.virtual_memory().available, cgroups.read_limits().available_bytes))


def get_cpu_count() -> int:
    """Return the logical CPUs that this process may use, under its affinity mask and cgroup quota."""
    return max(1, int(min(os.process_cpu_count() or 1, cgroups.read_limits().cpu_count)))


def get_thread_limit() -> int | None:
    """Return get_cpu_count() where it is below llama.cpp's default, which is one thread per core of the host."""
    cpu_count = get_cpu_count()
    return cpu_count if cpu_count < (psutil.cpu_count(logical=False) or 1) else None


def has_cpu_quota() -> bool:
    return cgroups.read_limits().cpu_count < (os.process_cpu_count() or 1)


def describe_hardware(gpus: Sequence[str] = ()) -> str:
    """Describe this process's share of the host, and the `gpus` that a server used."""
    processor = _read_cpuinfo("model name") or platform.processor() or platform.machine()
    memory = f"{min(psutil.virtual_memory().total, cgroups.read_limits().memory_bytes) / GIB:.0f} GiB"
    return ", ".join([processor, f"{get_cpu_count()} cores", memory, *gpus, platform.system()])


def describe_available_hardware() -> str:
    """Describe the host with its visible NVIDIA GPUs, to group Dask workers before any server has started."""
    return describe_hardware([gpu.name for gpu in nvidia.list_visible_gpus()])
