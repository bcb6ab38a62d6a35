"""Compare the latency that a run reports under CPU contention with that of an uncontended run.

    python benchmarks/contention.py [SCENARIO ...]

Each scenario is a fresh SmolLM3-3B run, concurrent with a busy loop on one core for part of the time.
"""

import json
import os
import subprocess
import sys
import tempfile

from thinkworth.runner.processes import run_child_process

# The load's start and end in seconds from the start of the run, and its duty cycle.
SCENARIOS = {
    "quiet": (0, 0, 0),
    "first-30s": (0, 30, 1),
    "from-50s": (50, 3600, 1),
    "light": (0, 3600, 0.15),
    "throughout": (0, 3600, 1),
}
LOAD_SCRIPT = """
import sys, time
start, end, duty_cycle = map(float, sys.argv[1:])
origin = time.monotonic()
time.sleep(start)
while (now := time.monotonic()) < origin + end:
    while time.monotonic() < now + 0.2 * duty_cycle:
        pass
    time.sleep(0.2 * (1 - duty_cycle))
"""
RUN_OPTIONS = ["--limit", "1", "--thinking", "on", "--max-tokens", "320", "--json"]


def run_scenario(name: str) -> str:
    with (
        tempfile.TemporaryDirectory() as home,
        run_child_process([sys.executable, "-c", LOAD_SCRIPT, *map(str, SCENARIOS[name])]),
    ):
        command = [sys.executable, "-m", "thinkworth", "run", *RUN_OPTIONS]
        output = subprocess.check_output(command, env=os.environ | {"THINKWORTH_HOME": home}, stderr=subprocess.DEVNULL)
    report = json.loads(output)
    (result,), (metadata,) = report["configurations"], report["setups"].values()
    reasons = [finding["message"] for finding in result["findings"] if finding["code"] == "wait-withheld"]
    latency = reasons[0] if reasons else f"{result['wait_median_s']:.1f} s"
    return f"{name:<12}{latency}  (run: {report['run']['seconds']:.0f} s; profile: {metadata['pace']})"


if __name__ == "__main__":
    for scenario in sys.argv[1:] or SCENARIOS:
        print(run_scenario(scenario), flush=True)
