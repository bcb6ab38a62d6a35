"""Compare the reported p95 latency under load with GuideLLM's, on one llama-server.

python benchmarks/load.py GUIDELLM [--model smollm3-3b] [--users 1,4,8] [--requests 6] [--max-tokens 24]

GUIDELLM is the `guidellm` executable (0.8), installed in another environment. Both tools send the same prompts
and cap at temperature 0, so that their reply lengths match. Of GuideLLM's requests, the first are warm-up and the
last keep the load on. The p95 has the basis "measured", unless --questions is at least twice a level's requests.
"""

import argparse
import json
import math
import os
import time
from pathlib import Path
from unittest.mock import patch

from peer_comparison import create_temp_directory, run_server
from timing import time_commands

# isort: split
from support.helpers import ignore_progress
from support.runs import finish_run, save_questions, submit_grids

from thinkworth.runner.auth.roles import OPERATOR, use_actor
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.installation.binary import find_binary
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.resolver import fetch_model
from thinkworth.runner.llama.server.launcher import LaunchConfig
from thinkworth.runner.llama.server.local_process import find_listener_pid
from thinkworth.runner.llama.server.sizing import SlotConfig
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs import load_levels
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.workspace import open_workspace
from thinkworth.runner.worker.load import planning
from thinkworth.runner.worker.load.closed_loop import LevelPlan
from thinkworth.runner.worker.scheduling import contention
from thinkworth.runner.worker.timing import calibration

SYSTEM_PROMPT = "Be complete."  # it replaces SmolLM3's 200-token thinking instructions
SLOT_CONTEXT = 1024
MAX_DIFFERENCE = 0.15
# Users who start together stay in lockstep on replies of equal length, which batches better than real traffic.
RAMP_UP_SECONDS_PER_USER = 2


def create_questions(count: int) -> list[Question]:
    """Create short questions whose replies always reach the cap, so that a nonce cannot change their length.

    The json type has no answer instruction, which would double the prompt.
    """
    return [
        Question(id=f"q{start}", question=f"Count from {start} to 99.", answers=("99",), type="json")
        for start in range(10, 10 + count)
    ]


def measure_with_thinkworth(url: str, directory: Path, questions: list[Question], args: argparse.Namespace) -> Report:
    """Execute a run with `users`, restricted to the compared levels and to `args.requests` samples in each."""

    def plan_level(spec: object, users: int) -> LevelPlan:
        return LevelPlan(users, 0, sample_count := max(users, args.requests), sample_count, window_s=math.inf)

    def choose_next_users(levels: list[load_levels.LoadLevel], *_: object, **__: object) -> int | None:
        return max(set(args.users) - {level.users for level in levels}, default=None)

    max_contention = 1 if args.ignore_contention else load_levels.MAX_LEVEL_CONTENTION
    with (
        use_actor(OPERATOR),
        open_workspace(directory / "load.duckdb") as workspace,
        patch.multiple(planning, plan_level=plan_level, choose_next_users=choose_next_users),
        patch.object(calibration, "select_calibration_jobs", return_value=[]),  # single-user latency is not compared
        patch.object(load_levels, "MAX_LEVEL_CONTENTION", max_contention),
    ):
        grid = Grid(
            servers=[Server(url)],
            thinking=args.thinking,
            max_tokens=args.max_tokens,
            system=SYSTEM_PROMPT,
            sampling=Sampling(temperature=0),
        )
        run_id = submit_grids(workspace, [grid], save_questions(workspace, questions), users=max(args.users))
        finish_run(workspace, run_id)
        report = workspace.results.build_report(run_id)
    if report.run.status != "finished":
        raise SystemExit(f"The run {report.run.status}: {report.run.message}")
    return report


def measure_with_guidellm(
    url: str, directory: Path, questions: list[Question], fields: dict, users: int, args: argparse.Namespace
) -> tuple[list[float], float, float]:
    """Return the sample's sorted latencies and mean reply tokens, and the contention, which GuideLLM adds to."""
    sample_count = max(users, args.requests)
    warm_up_count = users + users // 2  # some users finish their first request while other prompts are still cold
    request_count = warm_up_count + sample_count + users - 1
    prompts = [
        f"[{os.urandom(2).hex()}] {questions[index % len(questions)].question}" for index in range(request_count)
    ]
    data_path, output_path = directory / "prompts.jsonl", directory / "guidellm.json"
    data_path.write_text(
        "".join(json.dumps({"system_prompt": SYSTEM_PROMPT, "prompt": text}) + "\n" for text in prompts)
    )
    options = {
        "backend": {"kind": "openai_http", "target": url, "model": "local", "http2": False, "extras": {"body": fields}},
        "profile": {"kind": "concurrent", "streams": users, "rampup_duration": RAMP_UP_SECONDS_PER_USER * users},
        "constraint": {"kind": "max_requests", "count": request_count},
        "data": {"kind": "json_file", "path": str(data_path)},
        # Loading every row in advance keeps the loader off the server's cores during the measurement.
        "data-loader": {"kind": "pytorch", "samples": request_count, "prefetch_factor": 1},
        "output": {"kind": "json", "path": str(output_path)},
    }
    command = [args.guidellm.absolute(), "run", "--disable-console"]
    command += [part for name, value in options.items() for part in (f"--{name}", json.dumps(value))]
    environment = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HOME": str(directory / "hub")}
    start_times = contention._read_thread_times(pid := find_listener_pid(Server(url)))
    time_commands([command], directory, environment | {"GUIDELLM__MAX_WORKER_PROCESSES": "1"}, poll_seconds=3600)
    stall_seconds = contention.compute_stall_seconds(start_times, contention._read_thread_times(pid), 0)
    requests = json.loads(output_path.read_text())["benchmarks"][0]["requests"]["successful"]
    if len(requests) != request_count:
        raise SystemExit(f"GuideLLM completed {len(requests)} of {request_count} requests with {users} users.")
    requests.sort(key=lambda request: request["request_start_time"])
    sample = requests[warm_up_count : warm_up_count + sample_count]
    seconds = max(request["request_end_time"] for request in requests) - requests[0]["request_start_time"]
    mean_tokens = sum(request["output_tokens"] for request in sample) / sample_count
    return sorted(request["request_latency"] for request in sample), mean_tokens, stall_seconds / seconds


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("guidellm", type=Path)
    parser.add_argument("--model", default="smollm3-3b")
    parser.add_argument("--users", type=lambda text: [int(part) for part in text.split(",")], default=[1, 4, 8])
    parser.add_argument("--thinking", type=lambda text: text.split(","), default=["off", "on"])
    parser.add_argument("--requests", type=int, default=6, help="Measured requests per level; at least one per user.")
    parser.add_argument("--questions", type=int, default=4)
    parser.add_argument("--max-tokens", type=int, default=24)
    parser.add_argument("--ignore-contention", action="store_true", help="Report contended levels too.")
    return parser.parse_args()


def main() -> None:
    args, start_time = parse_arguments(), time.monotonic()
    binary, model = find_binary(ignore_progress).path, fetch_model(args.model, ignore_progress)
    launch = LaunchConfig(binary, model, None, None, SlotConfig(max(args.users), SLOT_CONTEXT))
    command = [binary, "--model", model, "--host", "127.0.0.1", *launch.speed_flags, *launch.output_flags]
    questions, differences = create_questions(args.questions), []
    with create_temp_directory() as directory, run_server(command, directory / "server.log", is_tuned=True) as url:
        os.environ["THINKWORTH_HOME"] = str(directory / "home")
        report = measure_with_thinkworth(url, directory, questions, args)
        print(
            f"Thinkworth's run took {report.run.seconds:.0f} s. Each pair is Thinkworth / GuideLLM; times are seconds."
        )
        print("thinking  users  requests  contention         tokens           median              p95  difference")
        for result in report.configurations:
            metadata = report.setups[result.name]
            points = {point.users: point for point in result.load.curve} if result.load else {}
            for level in sorted(metadata.load_levels, key=lambda level: level.users):
                tokens = sum(sample.tokens or 0 for sample in level.samples) / len(level.samples)
                row = f"{result.thinking:<8}{level.users:>7}{len(level.samples):>10}{level.contention:>6.0%}"
                if not (point := points.get(level.users)) or point.wait_p95_s is None:
                    print(f"{row}  withheld or failed")
                    continue
                latencies, peer_tokens, peer_contention = measure_with_guidellm(
                    url, directory, questions, metadata.request, level.users, args
                )
                median, p95 = (latencies[math.ceil(share * len(latencies)) - 1] for share in (0.5, 0.95))
                differences.append(difference := point.wait_p95_s / p95 - 1)
                row += f" /{peer_contention:>4.0%}{tokens:>8.1f} /{peer_tokens:>5.1f}"
                row += f"{point.wait_median_s:>9.2f} /{median:>6.2f}{point.wait_p95_s:>9.2f} /{p95:>6.2f}"
                print(f"{row}{difference:>+12.1%}", flush=True)
    match_count = sum(abs(difference) <= MAX_DIFFERENCE for difference in differences)
    level_count, seconds = len(args.users) * len(args.thinking), time.monotonic() - start_time
    print(f"{match_count} of {level_count} levels are within {MAX_DIFFERENCE:.0%}. It took {seconds:.0f} s.")


if __name__ == "__main__":
    main()
