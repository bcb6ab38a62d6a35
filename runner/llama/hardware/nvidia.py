"""Query nvidia-smi, to select a build. A managed server's devices are listed by its binary instead."""

import os
import re
import subprocess
from dataclasses import dataclass

from thinkworth.runner.processes import run_command

QUERY_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class NvidiaGpu:
    index: str
    uuid: str
    compute_capability: float
    driver_major: int
    name: str


def list_gpus() -> list[NvidiaGpu]:
    output = _run_query("--query-gpu=index,uuid,compute_cap,driver_version,name")
    rows = re.findall(r"^(\d+), (\S+), (\d+\.\d+), (\d+)\S*, (.+)$", output, re.MULTILINE)
    return [NvidiaGpu(index, uuid, float(version), int(driver), name) for index, uuid, version, driver, name in rows]


def list_visible_gpus() -> list[NvidiaGpu]:
    """Apply CUDA_VISIBLE_DEVICES as CUDA does: indices or UUID prefixes, up to the first invalid entry."""
    gpus, selection = list_gpus(), os.environ.get("CUDA_VISIBLE_DEVICES")
    if selection is None:
        return gpus
    visible_gpus = []
    for entry in map(str.strip, selection.split(",")):
        # A MIG instance's UUID does not identify its GPU.
        is_mig, is_uuid = entry.startswith("MIG-"), entry.startswith("GPU-")
        matches = (gpu for gpu in gpus if entry == gpu.index or is_mig or (is_uuid and gpu.uuid.startswith(entry)))
        if (gpu := next(matches, None)) is None:
            break
        visible_gpus.append(gpu)
    return visible_gpus


def list_process_gpu_names(pid: int) -> list[str]:
    return re.findall(rf"^{pid}, (.+)$", _run_query("--query-compute-apps=pid,gpu_name"), re.MULTILINE)


def _run_query(option: str) -> str:
    try:
        return run_command(["nvidia-smi", option, "--format=csv,noheader,nounits"], QUERY_TIMEOUT_SECONDS).stdout
    except OSError, subprocess.TimeoutExpired:
        return ""
