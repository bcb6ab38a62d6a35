import subprocess
import sys

import psutil
from support.helpers import is_alive, wait_until


def test_descendants_exit_when_parent_is_killed():
    script = """
import subprocess, time
from thinkworth.runner.processes import run_child_process
with run_child_process(["sh", "-c", "sleep 600 & echo started; wait"], stdout=subprocess.PIPE) as child:
    print(child.stdout.readline(), flush=True)
    time.sleep(600)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        parent.stdout.readline()
        descendants = psutil.Process(parent.pid).children(recursive=True)
        assert "sleep" in [process.name() for process in descendants] or len(descendants) == 3
        parent.kill()
    wait_until(lambda: not any(map(is_alive, descendants)), 20)
