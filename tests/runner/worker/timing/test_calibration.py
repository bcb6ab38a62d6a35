"""The latency estimate is withheld under contention."""

import os
import subprocess
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pandas as pd
import pytest
from support.fake_server import Handler, make_thinking_responder, run_fake_server
from support.runs import finish_run, make_questions, save_questions, submit_grids, submit_run

from thinkworth.runner.processes import run_child_process
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.runs.metadata import LatencyProfile
from thinkworth.runner.service.results.dataset import estimate_latencies
from thinkworth.runner.worker.scheduling import contention, prefix_cache
from thinkworth.runner.worker.timing import calibration
from thinkworth.runner.worker.timing.samples import parse_sample


@pytest.fixture
def contention_stub(monkeypatch):
    """A stub for measure_contention. Set its `check` to a function that returns whether a request was contended."""

    @asynccontextmanager
    async def measure_contention(endpoint):
        yield (result := contention.Contention())
        result.share = 0.5 if measure_contention.check() else 0

    monkeypatch.setattr(contention, "measure_contention", measure_contention)
    monkeypatch.setattr(contention, "POLL_SECONDS", 0)
    return measure_contention


def get_latency(workspace):
    result = workspace.results.build_report(1).configurations[0]
    return result.wait_median_s, [finding.message for finding in result.findings if finding.code == "wait-withheld"]


def test_latency_estimate_includes_prompt_and_depth_slowdown():
    profile = LatencyProfile(overhead_ms=5, prompt_token_ms=2, token_ms=10, depth=100, slowdown_ms=0.01)
    reply = {"prompt_tokens": 100, "completion_tokens": 1001, "thinking_tokens": 600, "first_answer_ms": 1.0}
    assert estimate_latencies(profile, pd.DataFrame([reply])).tolist() == [[5 + 200 + 1000 * 15, 5 + 200 + 600 * 13]]


def test_only_compute_threads_count_as_stalled():
    start_times = {Path("compute"): (1.0, 0.5), Path("http"): (0.0, 0.0)}
    end_times = {Path("compute"): (3.0, 1.5), Path("new"): (2.0, 0.25), Path("http"): (0.01, 2.0)}
    assert contention.compute_stall_seconds(start_times, end_times, steal_seconds=0.125) == 1.5


@pytest.mark.parametrize("solo", [False, True])
def test_latency_is_withheld_under_persistent_contention(workspace, contention_stub, solo):
    contention_stub.check = lambda: True
    with run_fake_server() as server:
        finish_run(workspace, submit_run(workspace, server, solo=solo))
    latency, (reason,) = get_latency(workspace)
    assert latency is None and "other work on the server" in reason


def test_solo_request_is_retried_after_contention(workspace, contention_stub, monkeypatch):
    monkeypatch.setenv("THINKWORTH_CONTENTION_WAIT_SECONDS", "30")
    results = iter([True, True])
    contention_stub.check = lambda: next(results, False)
    with run_fake_server() as server:
        finish_run(workspace, submit_run(workspace, server, thinking=["off"], solo=True))
    latency, reasons = get_latency(workspace)
    assert (latency > 0, reasons, len(server.question_requests)) == (True, [], 5)


@pytest.mark.parametrize("is_observable", [True, False])
def test_slow_first_sample_is_replaced_after_the_batch(workspace, contention_stub, monkeypatch, is_observable):
    def inflate_initial_timings(handler, *args):
        for event in original_limit(handler, *args):
            if "timings" in event and not server.question_requests:
                event["timings"] |= {name: event["timings"][name] * 3 for name in ("prompt_ms", "predicted_ms")}
            yield event

    original_limit = Handler.limit_events
    monkeypatch.setattr(Handler, "limit_events", inflate_initial_timings)
    contention_stub.check = lambda: is_observable and not server.question_requests
    with run_fake_server() as server:
        finish_run(workspace, submit_run(workspace, server))
    profile = workspace.runs.get_metadata(1)[0].pace
    assert (profile.token_ms, profile.prompt_token_ms, get_latency(workspace)[1]) == (10, 2, [])


@pytest.mark.parametrize(("thinking_tokens", "is_withheld"), [(10, False), (400, True)])
def test_late_contention_withholds_latency_only_if_deep_sample_is_needed(
    workspace, contention_stub, thinking_tokens, is_withheld
):
    contention_stub.check = lambda: bool(server.question_requests)
    with run_fake_server(make_thinking_responder(thinking_tokens)) as server:
        finish_run(workspace, submit_run(workspace, server, max_tokens=500))
    latency, reasons = get_latency(workspace)
    assert (latency is None, bool(reasons)) == (is_withheld, is_withheld)


def test_concurrent_client_withholds_latency(workspace, monkeypatch):
    def report_busy_slot(handler):
        handler.send_json(200, [{"is_processing": True}]) if handler.path == "/slots" else original_get(handler)

    original_get = Handler.do_GET
    monkeypatch.setattr(Handler, "do_GET", report_busy_slot)
    with run_fake_server() as server:
        finish_run(workspace, submit_run(workspace, server))
    assert get_latency(workspace)[0] is None


@pytest.mark.usefixtures("stable_timing")
def test_deep_sample_reuses_the_context_of_a_reply(workspace, llama_binary, small_model, contention_stub, monkeypatch):
    def record_reply(reply, *args, **kwargs):
        replies.append(reply)
        return parse_sample(reply, *args, **kwargs)

    replies, contention_stub.check = [], lambda: False
    monkeypatch.setattr(calibration, "parse_sample", record_reply)
    monkeypatch.setattr(calibration, "MIN_EXTRA_DEPTH", 8)
    monkeypatch.setattr(prefix_cache, "MIN_DEEP_TOKENS", 8)
    monkeypatch.setattr(calibration, "LONG_PROMPT_MS", 0)
    grid = Grid(models=[str(small_model)], thinking=["off"], max_tokens=24, flags=("--ignore-eos",))
    run_id = submit_grids(
        workspace, [grid], save_questions(workspace, make_questions(1)), llama_server=str(llama_binary)
    )
    (answer,) = finish_run(workspace, run_id)
    timings = replies[-1].timings
    assert timings["prompt_n"] == 1 and timings["cache_n"] > answer["prompt_tokens"] + 8
    assert get_latency(workspace)[0] > 0


@pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="the kernel has no scheduler statistics")
def test_cpu_contention_on_real_server_is_detected(workspace, llama_binary, small_model, tmp_path, monkeypatch):
    monkeypatch.setattr(contention, "NEGLIGIBLE_STALL_SECONDS", 0)
    taskset_command = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))]
    (wrapper := tmp_path / "llama-server").write_text(
        f'#!/bin/sh\nexec {" ".join(taskset_command)} "{llama_binary}" "$@"\n'
    )
    wrapper.chmod(0o755)
    monkeypatch.setenv("THINKWORTH_LLAMA_SERVER", str(wrapper))
    grid = Grid(models=[str(small_model)], thinking=["off"], max_tokens=2, flags=("--threads", "1"))
    with run_child_process([*taskset_command, sys.executable, "-c", "while True: pass"], stdout=subprocess.DEVNULL):
        finish_run(workspace, submit_grids(workspace, [grid], save_questions(workspace, make_questions(1))))
    latency, (reason,) = get_latency(workspace)
    assert latency is None and "other work" in reason
