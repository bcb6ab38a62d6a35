"""Benchmark Thinkworth against the installed peers, and print the speedups.

python benchmarks/peer_comparison.py PEERS_DIRECTORY [--parts fixed,verdict,overhead,sweep]
    [--workload QUESTIONS:MAX_TOKENS]
"""

import argparse
import json
import os
import random
import re
import shutil
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import budget_sweep
import peers
from timing import THINKWORTH, ResourceUsage, time_commands

# isort: split
from support import fake_server as fake
from support.helpers import find_free_port, ignore_progress, is_healthy, wait_until, write_sums_csv

from thinkworth.runner.importing.formats.detection import read_file
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.llama.hardware import resources
from thinkworth.runner.llama.installation.binary import find_binary
from thinkworth.runner.llama.models.resolver import fetch_model
from thinkworth.runner.llama.server.launcher import build_tuning_environment
from thinkworth.runner.processes import run_child_process
from thinkworth.runner.questions import suite
from thinkworth.runner.questions.question import Question

SPEEDUP = 300  # speed multiplier of the throttled fake server
OVERHEAD_ROUNDS = 4
ACCURACY = {False: 0.55, True: 0.90}


@contextmanager
def create_temp_directory() -> Iterator[Path]:
    with TemporaryDirectory(prefix="peer-comparison-") as directory:
        yield Path(directory)


@contextmanager
def run_server(command: list[object], log_path: Path, is_tuned: bool = False) -> Iterator[str]:
    url = f"http://127.0.0.1:{(port := find_free_port())}"
    environment = os.environ | (build_tuning_environment() if is_tuned else {})
    with (
        log_path.open("wb") as log_file,
        run_child_process([*map(str, command), "--port", str(port)], stdout=log_file, stderr=log_file, env=environment),
    ):
        wait_until(lambda: is_healthy(f"{url}/health"))
        yield url


def load_questions(name: str) -> list[Question]:
    return suite.load_by_name(name) or preview_questions(read_file(Path(name)), name).questions


def parse_workload(workload: str) -> tuple[str, int]:
    source, _, max_tokens = workload.rpartition(":")
    return str(Path(source).absolute()) if Path(source).exists() else source, int(max_tokens)


def run_thinkworth(directory: Path, *options: object, poll_seconds: float = 0.25) -> ResourceUsage:
    """Time a run in a new data directory, so that the answer cache is empty."""
    home = {"THINKWORTH_HOME": str(directory / "home")}
    return time_commands([[*THINKWORTH, "run", *options]], directory, home, poll_seconds=poll_seconds)


def run_peer(peers_directory: Path, name: str, workload: peers.Workload, poll_seconds: float = 0.25) -> ResourceUsage:
    peer = peers.PEERS[name][0](peers_directory, workload)
    return time_commands(peer.commands, workload.directory, peer.environment, peer.success_codes, poll_seconds)


def summarize_tokens(log_path: Path) -> str:
    text = log_path.read_text(errors="replace")
    matches = re.findall(r"(prompt)? eval time = +[\d.]+ ms / +(\d+) (?:tokens|runs)", text)
    prompt_tokens, generated_tokens = (
        sum(int(token_count) for kind, token_count in matches if kind == expected_kind)
        for expected_kind in ("prompt", "")
    )
    return f"{prompt_tokens:>6,} prompt + {generated_tokens:>6,} generated"


def warm_page_cache(model: Path) -> None:
    """Read `model` into the page cache, so that timings do not depend on run order."""
    with model.open("rb") as file, Path(os.devnull).open("wb") as devnull:
        shutil.copyfileobj(file, devnull)


def benchmark_fixed_workload(peers_directory: Path, names: list[str], workload: str, include_tuned: bool) -> None:
    """Time thinking on and off on SmolLM3-3B, including server startup."""
    source, max_tokens = parse_workload(workload)
    questions, model = load_questions(source), fetch_model("smollm3-3b", ignore_progress)
    print(f"\nFixed work: {Path(source).name}, {len(questions)} questions, max_tokens {max_tokens}")

    def time_thinkworth() -> tuple[float, dict]:
        warm_page_cache(model)
        with create_temp_directory() as directory:
            result = run_thinkworth(
                directory, "--questions", source, "--max-tokens", max_tokens, "--json", poll_seconds=3600
            )
            metadata = next(iter(json.loads(result.output)["setups"].values()))
            sampling_seconds = metadata["pace"]["sampled_s"]
            tokens = summarize_tokens(next(directory.glob("home/logs/*server*")))
        sampling_summary = (
            f"timing samples {sampling_seconds:.1f} s ({sampling_seconds / result.seconds:.0%}), their prompt included"
        )
        print(f"  {'Thinkworth':<22}{result.seconds:6.0f} s  {tokens}  {sampling_summary}", flush=True)
        return result.seconds, metadata

    def time_peer(name: str, label: str, flags: list[str], concurrency: int | None) -> float:
        warm_page_cache(model)
        with create_temp_directory() as directory:
            started = time.perf_counter()
            with run_server(
                [find_binary(ignore_progress).path, "-m", model, "--host", "127.0.0.1", *flags],
                directory / "log",
                bool(flags),
            ) as url:
                run_peer(
                    peers_directory,
                    name,
                    peers.Workload(url, questions, max_tokens, concurrency, directory),
                    poll_seconds=3600,
                )
                seconds = time.perf_counter() - started
            print(f"  {label:<22}{seconds:6.0f} s  {summarize_tokens(directory / 'log')}", flush=True)
            return seconds

    first_seconds, metadata = time_thinkworth()
    times = {name: time_peer(name, name, [], None) for name in names}
    if not times:
        return
    fastest_peer = min(times, key=times.__getitem__)
    if include_tuned:
        flags = metadata["command"][metadata["command"].index("--parallel") : metadata["command"].index("--jinja")]
        label = f"{fastest_peer}, hand-tuned"
        times[label] = time_peer(fastest_peer, label, flags, metadata["slots"])
    mean_seconds = statistics.mean([first_seconds, time_thinkworth()[0]])  # averages out CPU speed drift
    for name, seconds in times.items():
        print(f"  {seconds / mean_seconds:.2f} times as fast as {name}{', the fastest peer' * (name == fastest_peer)}")


def run_modes(modes: list[str], options: list[object]) -> tuple[float, budget_sweep.Arms]:
    """Time Thinkworth on `modes`, and print its tokens and where its time went."""
    with create_temp_directory() as directory:
        result = run_thinkworth(directory, *options, "--thinking", ",".join(modes), "--json", poll_seconds=3600)
        arms = budget_sweep.load_arms(directory / "home", modes)
        tokens = summarize_tokens(next(directory.glob("home/logs/*server*")))
    profile = next(iter(json.loads(result.output)["setups"].values()))["pace"] or {"sampled_s": 0}
    reply_seconds = sum(reply.seconds or 0 for replies in arms.values() for reply in replies)
    sampling_seconds = profile["sampled_s"]
    other_seconds = result.seconds - reply_seconds - sampling_seconds
    print(f"  {f'Thinkworth, {len(modes)} arms':<22}{result.seconds:6.0f} s  {tokens}")
    print(f"    replies {reply_seconds:.0f} s, timing samples {sampling_seconds:.0f} s, the rest {other_seconds:.0f} s")
    budget_sweep.print_arms(arms, modes)
    return result.seconds, arms


def benchmark_sweep(args: argparse.Namespace, names: list[str], workload: str) -> None:
    """Time off, on and each budget, including server startup. A peer uses llama-server's default settings."""
    (source, max_tokens), model = parse_workload(workload), fetch_model(args.model, ignore_progress)
    questions, all_modes = load_questions(source), ["off", "on", *args.budgets.split(",")]
    print(
        f"\nSweep: {Path(source).name}, {len(questions)} questions, max_tokens {max_tokens}, budgets {args.budgets}",
        flush=True,
    )
    options = ["--model", args.model, "--questions", source, "--max-tokens", max_tokens]
    options += ["--template", args.template.absolute()] if args.template else []

    def time_peer(name: str, modes: list[str]) -> float:
        command = [find_binary(ignore_progress).path, "-m", model, "--host", "127.0.0.1"]
        command += ["--chat-template-file", args.template] if args.template else []
        with create_temp_directory() as directory:
            started = time.perf_counter()
            with (
                run_server(command, directory / "log") as url,
                budget_sweep.record_replies(url, questions) as (proxy_url, arms),
            ):
                peer_workload = peers.Workload(proxy_url, questions, max_tokens, None, directory, modes)
                run_peer(args.peers.absolute(), name, peer_workload, poll_seconds=3600)
                seconds = time.perf_counter() - started
            print(f"  {f'{name}, {len(modes)} arms':<22}{seconds:6.0f} s  {summarize_tokens(directory / 'log')}")
        budget_sweep.print_arms(arms, modes)
        return seconds

    warm_page_cache(model)
    sweep_seconds, plain_seconds = (run_modes(modes, options)[0] for modes in (all_modes, all_modes[:2]))
    print(f"  The sweep takes {sweep_seconds / plain_seconds:.2f} times as long as off and on", flush=True)
    for name in names:
        print(f"  The sweep is {time_peer(name, all_modes) / sweep_seconds:.2f} times as fast as {name}", flush=True)
        if args.peer_off_on:
            speedup = time_peer(name, all_modes[:2]) / plain_seconds
            print(f"  Off and on is {speedup:.2f} times as fast as {name}", flush=True)


def benchmark_time_to_verdict(peers_directory: Path, names: list[str], seed_count: int) -> None:
    """Time from the server's first request to its last token, since harness startup cannot be scaled."""

    def make_responder(seed: int):  # reply lengths ignore `seed`, so peers run only once
        def build_reply(body: dict) -> list[dict]:
            thinking, question = fake.is_thinking(body), re.search(r"What is \d+", str(body["messages"]))[0]
            is_correct = random.Random(f"{seed}{question}{thinking}").random() < ACCURACY[thinking]
            token_count = round(random.Random(question).lognormvariate(0, 0.5) * (500 if thinking else 50))
            words = "hm " * token_count
            return fake.make_reply(
                f"{'' if thinking else words}\nAnswer: {4 if is_correct else 5}", words if thinking else ""
            )

        return build_reply

    def get_busy_seconds(server: fake.FakeServer) -> float:
        return (server.last_token_at - server.first_request_at) * SPEEDUP

    print(f"\nTime to a verdict: 300 questions at 55% against 90%, on a fake server at {SPEEDUP} times real speed")
    times, thinkworth_times = {}, []
    for name in names:
        with (
            create_temp_directory() as directory,
            fake.run_fake_server(make_responder(0), slots=16, speedup=SPEEDUP) as server,
        ):
            questions = load_questions(str(write_sums_csv(directory / "sums.csv", 300)))
            run_peer(
                peers_directory, name, peers.Workload(server.url, questions, 4096, None, directory), poll_seconds=3600
            )
            times[name] = get_busy_seconds(server)
            print(f"  {name:<22}{times[name] / 60:6.0f} min, {len(server.question_requests)} requests", flush=True)
    for seed in range(seed_count):
        with (
            create_temp_directory() as directory,
            fake.run_fake_server(make_responder(seed), slots=16, speedup=SPEEDUP) as server,
        ):
            questions_file = write_sums_csv(directory / "sums.csv", 300)
            options = ["--server", server.url, "--questions", questions_file, "--seed", seed, "--until-decided"]
            usage = run_thinkworth(directory, *options, "--json", poll_seconds=3600)
            (verdict,) = json.loads(usage.output)["verdicts"]
            thinkworth_times.append(get_busy_seconds(server))
            outcome = f"{verdict['decision']} on {verdict['questions']} questions"
            minutes, request_count = thinkworth_times[-1] / 60, len(server.question_requests)
            print(f"  Thinkworth, seed {seed:<5}{minutes:6.0f} min, {request_count} requests, {outcome}")
    if times:
        speedup = min(times.values()) / statistics.median(thinkworth_times)
        print(f"  {speedup:.1f} times as fast as the fastest peer, in the median")


def benchmark_overhead(peers_directory: Path, names: list[str]) -> None:
    print("\nOverhead: on and off against a fake server that answers at once, with 60 chunks a thinking reply")

    def time_harness(name: str, question_count: int) -> ResourceUsage:
        server = [sys.executable, fake.__file__, "--parallel", 16, "--ctx-size", 65536]
        with create_temp_directory() as directory, run_server(server, directory / "log") as url:
            file = write_sums_csv(directory / "sums.csv", question_count)
            if name in peers.PEERS:
                return run_peer(
                    peers_directory, name, peers.Workload(url, load_questions(str(file)), 4096, None, directory)
                )
            usage = run_thinkworth(directory, "--server", url, "--questions", file)
            assert f"{2 * question_count:,} of {2 * question_count:,} answers" in usage.output
            return usage

    # Interleave the cases, since CPU speed drifts. Short runs repeat more to average the drift equally.
    small_case, large_case = ("Thinkworth", 1000), ("Thinkworth", 10_000)
    schedule = [
        case
        for comparison_case in [*((name, 1000) for name in names), large_case]
        for case in (small_case, small_case, comparison_case)
    ]
    usages: dict[tuple[str, int], list[ResourceUsage]] = defaultdict(list)
    for case in schedule * OVERHEAD_ROUNDS:
        usages[case].append(time_harness(*case))
    means = {}
    for (name, question_count), runs in usages.items():
        seconds, megabytes = [usage.seconds for usage in runs], max(usage.megabytes for usage in runs)
        means[name, question_count] = mean = statistics.mean(seconds)
        time_range = f"mean of {len(runs)}, from {min(seconds):.1f} to {max(seconds):.1f}"
        print(f"  {name:<12}{question_count:>7,} questions {mean:6.1f} s {megabytes:6.0f} MB  {time_range}", flush=True)
    print(f"  Ten times the questions take {means[large_case] / means[small_case]:.1f} times as long")
    if min_peer_seconds := min((means[name, 1000] for name in names), default=None):
        print(f"  {min_peer_seconds / means[small_case]:.1f} times less wall time than the fastest peer")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("peers", type=Path, help=peers.__doc__)
    parser.add_argument("--parts", default="fixed,verdict,overhead")
    parser.add_argument("--workload", action="append", help="A question file or suite size, and max_tokens")
    parser.add_argument("--only", help="A comma-separated list of the peers to run")
    parser.add_argument("--hand-tuned", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--seeds", type=int, default=7)
    parser.add_argument("--budgets", default="32,64,128,256,512", help="The sweep's budgets")
    parser.add_argument("--peer-off-on", action="store_true", help="In the sweep, also time each peer on off and on")
    parser.add_argument("--model", default="smollm3-3b", help="The sweep's model")
    parser.add_argument("--template", type=Path, help="The sweep's template file, instead of the model's own")
    args = parser.parse_args()
    peers_directory, parts = args.peers.absolute(), args.parts.split(",")
    names = [
        name
        for name in peers.list_installed_peers(peers_directory)
        if args.only is None or name in args.only.split(",")
    ]
    print(f"{resources.describe_hardware()}. Peers: {', '.join(names) or 'none'}")
    if "overhead" in parts:
        benchmark_overhead(peers_directory, names)
    if "verdict" in parts:
        benchmark_time_to_verdict(peers_directory, names, args.seeds)
    for workload in args.workload or ["suite:12:en:1:256"] if "fixed" in parts else ():
        benchmark_fixed_workload(peers_directory, names, workload, args.hand_tuned)
    for workload in args.workload or ["suite:12:en:1:1024"] if "sweep" in parts else ():
        benchmark_sweep(args, names, workload)


if __name__ == "__main__":
    main()
