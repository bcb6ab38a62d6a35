"""Measure llama-server's generated tokens per second on a GPU, by slot count and extra flags.

    python benchmarks/gpu.py llama-server random-8b.gguf Qwen-Qwen3-0.6B.jinja 32 64 "64 --backend-sampling"

benchmarks/gpu_model.py writes the model. Each setting is a slot count, then any flags. The server's other flags, the
request fields and the order of requests and slots are those of a managed run with thinking off and on.
Unlike a run, it copies no prompt prefixes between slots. --fields '{"thinking_budget_tokens": 256}' adds a budget.
"""

import argparse
import asyncio
import json
import os
import random
import re
import shlex
import socket
import subprocess
import time
import urllib.request
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp

# The sampling that Thinkworth sends for Qwen3's GGUF files.
SAMPLING = {"temperature": 0.6, "top_p": 0.95, "top_k": 20, "min_p": 0, "presence_penalty": 1.5, "repeat_penalty": 1}
NO_THINKING_SAMPLING = SAMPLING | {"temperature": 0.7, "top_p": 0.8}
BLOCK_SIZE = 32  # questions per block of the plan
PROMPT_LENGTHS = (60, 60, 500)  # in words, one token each; a third of the questions have a passage
MAX_PROMPT_TOKENS = 768
THINKING_LENGTH_RATIO = 6  # median reply length with thinking on, relative to off
WORDS = ("the", "of", "river", "price", "each", "train", "market", "seven", "before", "city", "report", "and", "sold")


@dataclass
class Trial:
    token_count: int = 0
    seconds: float = 0
    # (seconds, token_count), sampled until no request is queued.
    saturated_samples: list[tuple[float, int]] = field(default_factory=list)
    is_complete: bool = False

    def format_rates(self) -> str:
        samples = self.saturated_samples[len(self.saturated_samples) // 2 :]  # skips the initial prompt evaluation
        text = f"{self.token_count} tokens in {self.seconds:.1f} s"
        if self.is_complete:
            text += f"; whole run {self.token_count / self.seconds:.0f} tok/s"
        if len(samples) > 1:
            (start_time, start_count), (end_time, end_count) = samples[0], samples[-1]
            text += f"; all slots busy {(end_count - start_count) / (end_time - start_time):.0f} tok/s"
        return text


def create_requests(options: argparse.Namespace) -> list[dict[str, Any]]:
    """Return each question's two requests, with log-normal reply lengths. In a block, thinking replies start first."""
    generator, requests = random.Random(0), []
    for index in range(options.questions):
        content = " ".join(generator.choices(WORDS, k=generator.choice(PROMPT_LENGTHS)))
        for is_thinking in (True, False):
            median = options.median_tokens / (1 if is_thinking else THINKING_LENGTH_RATIO)
            max_tokens = min(options.context - MAX_PROMPT_TOKENS, round(median * generator.lognormvariate(0, 0.6)))
            body = {"messages": [{"role": "user", "content": content}], "max_tokens": max_tokens, "seed": index}
            body |= SAMPLING if is_thinking else NO_THINKING_SAMPLING
            body |= {"chat_template_kwargs": {"enable_thinking": is_thinking}} | options.fields
            requests.append(((index // BLOCK_SIZE, not is_thinking), body))
    return [body for _, body in sorted(requests, key=lambda request: request[0])]


@contextmanager
def start_server(options: argparse.Namespace, slot_count: int, flags: list[str]) -> Iterator[str]:
    """Start llama-server, and yield its URL once it is ready."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [options.binary, "--model", options.model, "--log-verbosity", 4, "--parallel", slot_count]
    command += ["--ctx-size", slot_count * options.context, "--cache-ram", 0, "--flash-attn", "auto", "--jinja"]
    command += ["--chat-template-file", options.template, *flags, "--host", "127.0.0.1", "--port", port]
    environment = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"} | dict(os.environ)
    with (
        options.log.open("w") as log,
        subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, env=environment) as process,
    ):
        try:
            while not is_healthy(url := f"http://127.0.0.1:{port}"):
                if process.poll() is not None:
                    raise RuntimeError(f"llama-server exited with status {process.returncode}. See {options.log}.")
                time.sleep(0.1)
            # --fit logs trial loads first, so the last match is the actual one.
            offloads = re.findall(r"offloaded (\d+)/(\d+) layers", options.log.read_text(errors="replace"))
            if not offloads or offloads[-1][0] != offloads[-1][1]:
                raise RuntimeError(
                    f"With {slot_count} slots, not every layer is on a GPU. Use a GPU build, fewer slots or a lower "
                    f"--context. See {options.log}."
                )
            yield url
        finally:
            process.kill()


def is_healthy(url: str) -> bool:
    with suppress(OSError), urllib.request.urlopen(f"{url}/health"):
        return True
    return False


async def stream_reply(session: aiohttp.ClientSession, body: dict[str, Any], trial: Trial) -> None:
    """Count the reply's tokens as they arrive, then correct the count to the server's own."""
    async with session.post("/apply-template", json=body) as response:
        await response.read()
    event_count, usage = 0, None
    body = body | {"stream": True, "stream_options": {"include_usage": True}}
    async with session.post("/v1/chat/completions", json=body) as response:
        async for line in response.content:
            if b'"usage":' in line:
                usage = json.loads(line.removeprefix(b"data:"))["usage"]
            elif line.startswith(b"data: {"):
                event_count += 1
                trial.token_count += 1
    if usage is None:
        raise RuntimeError("The stream ended without a usage event.")
    trial.token_count += usage["completion_tokens"] - event_count


async def run_trial(url: str, slot_count: int, requests: list[dict[str, Any]], timeout: float | None) -> Trial:
    trial, queue, start_time = Trial(), deque(requests), time.perf_counter()

    async def consume_queue(slot: int) -> None:
        while queue:
            await stream_reply(session, queue.popleft() | {"id_slot": slot}, trial)

    async def sample_token_count() -> None:
        while queue:
            trial.saturated_samples.append((time.perf_counter() - start_time, trial.token_count))
            await asyncio.sleep(0.1)

    connector = aiohttp.TCPConnector(limit=0, force_close=True)
    async with aiohttp.ClientSession(
        url, connector=connector, timeout=aiohttp.ClientTimeout(), raise_for_status=True
    ) as session:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), asyncio.TaskGroup() as tasks:
                tasks.create_task(sample_token_count())
                for slot in range(slot_count):
                    tasks.create_task(consume_queue(slot))
            trial.is_complete = True
        trial.seconds = time.perf_counter() - start_time
    return trial


def parse_options(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("binary", "model", "template"):
        parser.add_argument(name)
    parser.add_argument("settings", nargs="+")
    parser.add_argument("--questions", type=int, default=90, help="each is sent with thinking off and on")
    parser.add_argument("--median-tokens", type=int, default=600, help="median reply length with thinking on")
    parser.add_argument("--context", type=int, default=3072, help="tokens per slot")
    parser.add_argument("--fields", type=json.loads, default={}, help="JSON object of extra request fields")
    parser.add_argument("--timeout", type=float, help="seconds after which a trial is stopped")
    parser.add_argument("--repeats", type=int, default=2)
    parser.add_argument("--log", type=Path, default=Path("llama-server.log"))
    options = parser.parse_args(arguments)
    if options.context <= MAX_PROMPT_TOKENS:
        parser.error(f"--context must exceed {MAX_PROMPT_TOKENS} (got {options.context}).")
    return options


def measure_setting(options: argparse.Namespace, setting: str) -> Trial:
    slot_count, *flags = shlex.split(setting)
    with start_server(options, int(slot_count), flags) as url:
        return asyncio.run(run_trial(url, int(slot_count), create_requests(options), options.timeout))


if __name__ == "__main__":
    options = parse_options()
    for setting in options.settings * options.repeats:
        print(f"{setting}: {measure_setting(options, setting).format_rates()}", flush=True)
