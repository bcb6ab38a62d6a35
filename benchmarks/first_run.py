"""Time the default comparison in Chromium, from the click to an off-against-on plot with every category.

python benchmarks/first_run.py OUTPUT_DIRECTORY [--checkout DIRECTORY] [--cache DIRECTORY]

The data directory and, without --cache, the caches of Thinkworth, Hugging Face and pip start empty. The run is
cancelled at the plot. OUTPUT_DIRECTORY gets the screenshots, the logs and events.json. Linux only, for XDG_CACHE_HOME.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
from playwright.sync_api import Page

from thinkworth.runner.processes import run_child_process

PROJECT_ROOT = Path(__file__).resolve().parents[1]
sys.path.insert(0, str(PROJECT_ROOT / "tests"))
from support.browser import launch_chromium  # noqa: E402
from support.helpers import find_free_port, is_healthy, open_operator_api, sign_in, wait_until  # noqa: E402

RUN_PATH = "/runs/1"
POLL_SECONDS, TIMEOUT_SECONDS = 2, 40 * 60
SELECTORS = {
    "steps": ".tw-step progress",
    "replies": ".tw-reply",
    "preview": ".st-key-preview .stVegaLiteChart :is(svg.marks, canvas)",
    "plot": "[class*=st-key-plot_] .stVegaLiteChart :is(svg.marks, canvas)",
}
FIND_VISIBLE = "(selectors) => Object.keys(selectors).filter((name) => document.querySelector(selectors[name]))"
# Without a GPU, Chromium draws each frame of an animation on the CPU.
NO_ANIMATION_CSS = "*, *::before, *::after { animation: none !important; transition: none !important; }"


def build_environment(cache_directory: Path) -> dict[str, str]:
    names = ("HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_XET_CACHE", "PYTHONPATH")
    return {name: value for name, value in os.environ.items() if name not in names} | {
        "XDG_CACHE_HOME": str(cache_directory),
        "HF_HOME": str(cache_directory / "huggingface"),
        "PIP_CACHE_DIR": str(cache_directory / "pip"),
        "HF_HUB_DISABLE_TELEMETRY": "1",
    }


def has_complete_plot(api: httpx.Client) -> bool:
    """Return whether the model's own template has an accuracy in three categories, with thinking off and on."""
    results = api.post(f"{RUN_PATH}/report").raise_for_status().json()["configurations"]
    own_results = [result for result in results if result["template"] != "chatml"]
    return {"off", "on"} <= {
        result["thinking"]
        for result in own_results
        if sum(metrics["accuracy"] is not None for metrics in result["categories"].values()) >= 3
    }


def record_events(tab: Page, api: httpx.Client, output_directory: Path) -> dict[str, float]:
    """Click, and return the seconds until each event was first seen. The last event is the plot."""
    events: dict[str, float] = {}

    def record_event(name: str) -> bool:
        if is_new := name not in events:
            events[name] = round(seconds := time.monotonic() - start_time, 1)
            print(f"{int(seconds) // 60:3}:{int(seconds) % 60:02}  {name}", flush=True)
        return is_new

    (button := tab.get_by_role("button", name="Run the default comparison")).wait_for()
    tab.add_style_tag(content=NO_ANIMATION_CSS)
    start_time = time.monotonic()
    button.click()
    while time.monotonic() < start_time + TIMEOUT_SECONDS:
        tab.wait_for_timeout(POLL_SECONDS * 1000)
        if not (response := api.get(RUN_PATH)).is_success:  # the click has not created the run yet
            continue
        if (run := response.json())["status"] in ("failed", "cancelled"):
            raise SystemExit(f"The run ended with status {run['status']}. {run['message']}")
        activity = run["activity"] or {"step": run["status"], "steps": []}
        for step in activity["steps"]:
            if step["status"] == "done":
                record_event(f"{step['name']}: done in {step['seconds']:.0f} s")
            elif step["detail"]:
                record_event(step["detail"].partition(", file ")[0])
        record_event(activity["step"].partition(", file ")[0])
        if run["answered"]:
            record_event(f"Answers stored: {run['answered']}")
        for name in tab.evaluate(FIND_VISIBLE, SELECTORS):
            if (name != "plot" or has_complete_plot(api)) and record_event(f"Page shows the {name}"):
                tab.screenshot(path=output_directory / f"{name}.png")
                if name == "plot":
                    return events
    tab.screenshot(path=output_directory / "timeout.png")
    raise SystemExit(f"There was no plot within {TIMEOUT_SECONDS} s.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--checkout", type=Path, default=PROJECT_ROOT, help="A checkout that has its .venv.")
    parser.add_argument("--cache", type=Path, help="A cache directory to use and keep, in place of an empty one.")
    args = parser.parse_args()
    if not args.cache and (os.environ.get("THINKWORTH_LLAMA_SERVER") or shutil.which("llama-server")):
        parser.error("unset THINKWORTH_LLAMA_SERVER and remove llama-server from PATH, or the build is not timed")
    (output_directory := args.output_directory.absolute()).mkdir(parents=True, exist_ok=True)
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    command = [args.checkout.absolute() / ".venv" / "bin" / "thinkworth", "serve", "--port", str(port)]
    with TemporaryDirectory(prefix="first-run-") as directory, launch_chromium() as chromium:
        os.environ["THINKWORTH_HOME"] = str(home := Path(directory, "home"))
        environment = build_environment((args.cache or Path(directory, "cache")).absolute())
        with run_child_process(command, env=environment, cwd=args.checkout, stdout=subprocess.DEVNULL):
            wait_until(lambda: is_healthy(f"{url}/api/health"))
            tab = chromium.new_page(viewport={"width": 1280, "height": 1000}, reduced_motion="reduce")
            sign_in(tab.context, url)
            tab.goto(url)
            with open_operator_api() as api:
                try:
                    events = record_events(tab, api, output_directory)
                    (output_directory / "events.json").write_text(json.dumps(events, indent=2))
                finally:
                    api.post(f"{RUN_PATH}/cancel")
                    wait_until(lambda: not api.get(RUN_PATH).json().get("activity"))
                    shutil.copytree(home / "logs", output_directory / "logs", dirs_exist_ok=True)


if __name__ == "__main__":
    main()
