"""The memory and CPU limits of this process's control groups (v1 and v2), which psutil ignores in a container."""

import math
import re
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

PROCESS_DIRECTORY = Path("/proc/self")
_MOUNT_PATTERN = re.compile(r"^(?:\S+ ){3}(\S+) (\S+) .*- (cgroup2?) \S+ (\S+)", re.MULTILINE)


@dataclass(frozen=True)
class ResourceLimits:
    """The minimum limits over the process's cgroups and their ancestors. An unset limit is infinite."""

    memory_bytes: float = math.inf
    available_bytes: float = math.inf
    cpu_count: float = math.inf


def read_limits() -> ResourceLimits:
    memory_bytes = available_bytes = cpu_count = math.inf
    for directory in _list_group_directories("memory"):
        if limits := _read_integers(directory, "memory.max", "memory.high", "memory.limit_in_bytes"):
            usage_bytes = sum(_read_integers(directory, "memory.current", "memory.usage_in_bytes"))
            # Usage includes the page cache, which the kernel reclaims before it enforces the limit.
            statistics = dict(line.split() for line in _read_text(directory / "memory.stat").splitlines())
            prefix = "total_" if "total_inactive_file" in statistics else ""
            page_cache = sum(int(statistics.get(f"{prefix}{name}", 0)) for name in ("active_file", "inactive_file"))
            memory_bytes = min(memory_bytes, *limits)
            available_bytes = min(available_bytes, max(0, min(limits) - max(0, usage_bytes - page_cache)))
    for directory in _list_group_directories("cpu"):
        match _read_integers(directory, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us"):
            case [quota, period]:
                cpu_count = min(cpu_count, quota / period)
    return ResourceLimits(memory_bytes, available_bytes, cpu_count)


def _list_group_directories(controller: str) -> list[Path]:
    """Return the directories of the process's cgroup for `controller` and of its visible ancestors."""
    cgroups: dict[str, PurePosixPath] = {}  # keyed by controller; the v2 hierarchy has the empty name
    for line in _read_text(PROCESS_DIRECTORY / "cgroup").splitlines():
        _, controllers, group_path = line.split(":", 2)
        cgroups |= dict.fromkeys(controllers.split(","), PurePosixPath(group_path))
    directories = []
    for root, mount_point, fs_type, options in _MOUNT_PATTERN.findall(_read_text(PROCESS_DIRECTORY / "mountinfo")):
        cgroup = cgroups.get("" if fs_type == "cgroup2" else controller)
        if cgroup and (fs_type == "cgroup2" or controller in options.split(",")):
            relative_path = cgroup.relative_to(root) if cgroup.is_relative_to(root) else PurePosixPath()
            directories += [Path(mount_point, path) for path in (relative_path, *relative_path.parents)]
    return directories


def _read_integers(directory: Path, *names: str) -> list[int]:
    """Return the integers in the files that exist. "max" and -1 mean no limit, and are omitted."""
    return [int(word) for name in names for word in _read_text(directory / name).split() if word.isdecimal()]


def _read_text(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
