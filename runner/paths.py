"""Data, cache and log paths, atomic writes and temporary directories."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import platformdirs

from thinkworth.runner.processes import remove_if_killed

TEMPORARY_PREFIX = ".thinkworth-temporary-"


def get_home_directory() -> Path:
    """Return the directory of the database, logs and allowlist, creating it with mode 0700."""
    directory = expand_path(os.environ.get("THINKWORTH_HOME") or platformdirs.user_data_dir("thinkworth")).absolute()
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def expand_path(text: str) -> Path:
    """Expand `~`. Unlike Path.expanduser, accept a name such as `~$book.xlsx`."""
    return Path(os.path.expanduser(text))  # noqa: PTH111


def get_cache_directory(name: str) -> Path:
    """Return a directory for downloads and builds, which is safe to delete."""
    directory = platformdirs.user_cache_path("thinkworth") / name
    directory.mkdir(parents=True, exist_ok=True)
    return directory


def get_log_path(name: str) -> Path:
    directory = get_home_directory() / "logs"
    directory.mkdir(exist_ok=True)
    return directory / f"{name}.log"


def get_file_version(path: Path) -> tuple[str, int, int, int]:
    """Return a cache key that changes with the file, even if its mtime is restored."""
    stat = path.stat()
    return str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


@contextmanager
def write_atomically(target: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `target` if the block raises no exception."""
    with create_temporary_directory(target.parent) as directory:
        temporary_path = directory / target.name
        yield temporary_path
        temporary_path.replace(target)


@contextmanager
def create_temporary_directory(parent: Path) -> Iterator[Path]:
    """Yield a private directory in `parent` that is removed afterwards, even if this process is killed.

    If its watchdog dies too, as in a power failure, the next call with the same `parent` removes it.
    """
    for stale_directory in parent.glob(f"{TEMPORARY_PREFIX}*"):
        # An empty directory may be newly created and not yet locked.
        with suppress(OSError), _lock_directory(stale_directory) as is_locked:
            if is_locked and any(stale_directory.iterdir()):
                shutil.rmtree(stale_directory)
    with TemporaryDirectory(dir=parent, prefix=TEMPORARY_PREFIX) as name:
        directory = Path(name)
        with _lock_directory(directory, blocking=True), remove_if_killed(directory):
            yield directory


@contextmanager
def _lock_directory(directory: Path, *, blocking: bool = False) -> Iterator[bool]:
    """Yield whether flock succeeded. It fails if another process owns the lock, and on NFS."""
    descriptor, is_locked = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW), False
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            is_locked = True
        yield is_locked
    finally:
        os.close(descriptor)
