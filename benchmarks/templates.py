"""Time template checks: `python benchmarks/templates.py [DIRECTORY] [--model GGUF]`.

DIRECTORY contains the .jinja files to check; without it, the teaching templates are used.
Exits 1 if a check takes over 1 s or a malicious template over 5 s.
"""

import argparse
import statistics
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from thinkworth.runner.errors import UserError
from thinkworth.runner.templates.analysis.profile import get_profile
from thinkworth.runner.templates.checks.report import check_template
from thinkworth.runner.templates.inspection import check_location
from thinkworth.runner.templates.loader import load_teaching_templates
from thinkworth.runner.templates.template import CHATML, Template

MAX_CHECK_SECONDS, MAX_MALICIOUS_SECONDS = 1.0, 5.0
MALICIOUS_TEMPLATES = {
    "long loop": "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
    "huge string": "{{ 'x' * 10 ** 10 }}",
    "huge output": "{% for a in range(99999) %}{{ 'x' * 999 }}{% endfor %}",
    "Python attribute": "{{ cycler.__init__.__globals__ }}",
    "markers just under the output limit": "{% for m in messages %}{{ m.content }}"
    "{% for n in range(900) %}<{{ n }}> <{% endfor %}{% endfor %}",
}


def time_call(function: Callable[[], object]) -> float:
    get_profile.cache_clear()
    check_template.cache_clear()
    start_time = time.perf_counter()
    with suppress(UserError):
        function()
    return time.perf_counter() - start_time


def time_command(*args: str) -> float:
    command = [Path(sys.executable).with_name("thinkworth"), "template", "check", *args, "--json"]
    if not (warmup := subprocess.run(command, capture_output=True, text=True)).stdout:
        sys.exit(f"`thinkworth template check` printed no report. Its stderr: {warmup.stderr}")
    return statistics.median(time_call(partial(subprocess.run, command, capture_output=True)) for _ in range(5))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?", type=Path)
    parser.add_argument("--model", help="a GGUF to check chatml against")
    options = parser.parse_args()
    locations = (
        sorted(map(str, options.directory.glob("*.jinja"))) if options.directory else list(load_teaching_templates())
    )

    reports, durations = [], {}
    for location in locations:
        durations[location] = time_call(partial(check_location, location))
        reports.append(check_location(location))
    slowest_path = max(durations, key=durations.__getitem__)
    print(f"{len(reports)} templates: {dict(Counter(report.thinking for report in reports))}")
    print(f"with a fault: {[report.name for report in reports if report.has_fault]}")
    check_durations = {
        "check, median": statistics.median(durations.values()),
        f"check, slowest ({Path(slowest_path).name})": durations[slowest_path],
        "whole command, slowest template": time_command(slowest_path),
        "whole command, chatml against it": time_command("chatml", "--against", slowest_path),
    }
    if options.model:
        check_durations["whole command, chatml against the model"] = time_command("chatml", "--against", options.model)
    malicious_durations = {
        name: time_call(partial(check_template, Template(name=name, source="pasted", text=text), against=CHATML))
        for name, text in MALICIOUS_TEMPLATES.items()
    }
    for name, duration in (check_durations | malicious_durations).items():
        print(f"{duration:5.2f} s  {name}")
    return int(
        max(check_durations.values()) > MAX_CHECK_SECONDS or max(malicious_durations.values()) > MAX_MALICIOUS_SECONDS
    )


if __name__ == "__main__":
    sys.exit(main())
