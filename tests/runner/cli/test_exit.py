import subprocess
import sys

import pytest

SCRIPT = """
import atexit, sys, tempfile, threading
import thinkworth.__main__ as entry_point

def run_command(run_server):
    import duckdb
    entry_point.directory = tempfile.TemporaryDirectory(dir=sys.argv[1])
    atexit.register(print, "handler", end="")
    threading.Timer(0.1, print, ["thread"]).start()
    print("command")
    {statement}

entry_point.run_command = run_command
entry_point.main()
"""


@pytest.mark.parametrize(("statement", "expected_code"), [("sys.exit(0)", 0), ("sys.exit(2)", 2), ("1 / 0", 1)])
def test_exit_flushes_output_after_threads_and_handlers(tmp_path, monkeypatch, statement, expected_code):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    command = [sys.executable, "-P", "-c", SCRIPT.format(statement=statement), tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (expected_code, "command\nthread\nhandler")
    assert list(tmp_path.iterdir()) == []
