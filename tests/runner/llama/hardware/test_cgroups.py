import math
import os

import psutil
import pytest

from thinkworth.runner.llama.hardware import cgroups, resources
from thinkworth.runner.llama.server.launcher import LaunchConfig, build_tuning_environment
from thinkworth.runner.llama.server.sizing import SlotConfig

GIB = 2**30


@pytest.fixture
def mount_cgroups(tmp_path, monkeypatch):
    def write_mounts(membership, mounts, files):
        lines = [f"3 2 0:3 {root} {tmp_path}/{name} rw shared:4 - {kind}" for root, name, kind in mounts]
        for name, content in {"cgroup": membership, "mountinfo": "\n".join(lines), **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(cgroups, "PROCESS_DIRECTORY", tmp_path)
    return write_mounts


def test_v2_limits_include_ancestors_and_exclude_page_cache(mount_cgroups):
    files = {
        "v2/pod/memory.max": 4 * GIB,
        "v2/pod/memory.current": 3 * GIB,
        "v2/pod/memory.stat": f"anon {GIB}\nactive_file {GIB}\ninactive_file {GIB}",
        "v2/pod/cpu.max": "max 100000",
        "v2/pod/job/memory.max": "max",
        "v2/pod/job/cpu.max": "250000 100000",
    }
    mount_cgroups("0::/pod/job", [("/", "v2", "cgroup2 cgroup2 rw")], files)
    assert cgroups.read_limits() == cgroups.ResourceLimits(4 * GIB, 3 * GIB, 2.5)


@pytest.mark.parametrize(("quota", "cpu_count"), [(150000, 1.5), (-1, math.inf)])
def test_v1_limits_are_read_where_the_mount_root_is_the_container(mount_cgroups, quota, cpu_count):
    files = {
        "memory/memory.limit_in_bytes": 2 * GIB,
        "memory/memory.usage_in_bytes": 2 * GIB,
        "memory/memory.stat": f"inactive_file 0\ntotal_inactive_file {GIB}",
        "cpu/cpu.cfs_quota_us": quota,
        "cpu/cpu.cfs_period_us": 100000,
    }
    mounts = [("/docker/a", "memory", "cgroup cgroup rw,memory"), ("/docker/a", "cpu", "cgroup cgroup rw,cpu,cpuacct")]
    mount_cgroups("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a", mounts, files)
    assert cgroups.read_limits() == cgroups.ResourceLimits(2 * GIB, GIB, cpu_count)


def test_host_without_cgroups_has_no_limits(mount_cgroups):
    assert cgroups.read_limits() == cgroups.ResourceLimits()


def test_container_limits_set_memory_threads_and_description(monkeypatch):
    monkeypatch.setattr(cgroups, "read_limits", lambda: cgroups.ResourceLimits(GIB, 1000, 4.5))
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 32)
    assert resources.get_available_memory() == 1000
    assert ", 4 cores, 1 GiB, " in resources.describe_hardware()
    assert "--threads 4" in " ".join(LaunchConfig(None, None, None, None, SlotConfig(1, 512)).speed_flags)
    assert "--threads" not in LaunchConfig(None, None, None, None, SlotConfig(1, 512), ("-t", "8")).speed_flags
    assert "OMP_PROC_BIND" not in build_tuning_environment()
