"""A killed backup or restore removes its temporary copy of the database."""

import subprocess
import sys

import pytest
from support.helpers import wait_until

from thinkworth.runner import paths
from thinkworth.runner.service.workspace import DATABASE_FILE, open_workspace

# This script kills the command after write_backup, which a restore also calls while its temporary copy exists.
KILLED_COMMAND = """
import os, runpy, signal
from thinkworth.db import backup
write = backup.write_backup
backup.write_backup = lambda *args: (write(*args), os.killpg(0, signal.SIGKILL))
runpy.run_module("thinkworth", run_name="__main__")
"""


@pytest.mark.parametrize("arguments", [["backup", "--force"], ["restore"]], ids=["backup", "restore"])
def test_killed_command_removes_temporary_copy(tmp_path, arguments):
    with open_workspace(paths.get_home_directory() / DATABASE_FILE) as workspace:
        workspace.backups.create_backup(str(target := tmp_path / "monday.duckdb"))
    expected = target.read_bytes()
    command = [sys.executable, "-c", KILLED_COMMAND, *arguments, target]
    assert subprocess.run(command, start_new_session=True, check=False).returncode == -9
    wait_until(lambda: not list(tmp_path.rglob(".*")), 30)
    assert target.read_bytes() == expected


def test_next_write_removes_only_stale_temporary_directories(tmp_path):
    stale_directory, unrelated_directory = tmp_path / f"{paths.TEMPORARY_PREFIX}stale", tmp_path / ".notes"
    for directory in (stale_directory, unrelated_directory):
        directory.mkdir()
        (directory / "copy").write_text("data")
    (tmp_path / f"{paths.TEMPORARY_PREFIX}link").symlink_to(unrelated_directory)
    with paths.write_atomically(tmp_path / "first") as first_path:
        first_path.write_text("in progress")
        with paths.write_atomically(tmp_path / "second") as second_path:
            second_path.touch()
    assert (tmp_path / "first").read_text() == "in progress"
    assert not stale_directory.exists() and (unrelated_directory / "copy").exists()
