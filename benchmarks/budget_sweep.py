"""Collect each reply's length and score by thinking mode, from Thinkworth's database or a peer's requests."""

import json
import statistics
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

import duckdb
import httpx

from thinkworth.runner.questions.prompt import build_messages
from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.models import Reply
from thinkworth.runner.scoring.scorer import score_reply


class ReplySummary(NamedTuple):
    is_correct: bool
    token_count: int
    is_finished: bool
    generated_count: int  # excludes a branch's prefix
    seconds: float | None = None  # the share of server time; None for a peer


Arms = dict[str, list[ReplySummary]]  # by thinking mode


def load_arms(home: Path, modes: list[str]) -> Arms:
    """Load the replies of the only run in the data directory `home`."""
    query = """SELECT configuration, outcome = 'correct', completion_tokens, finish_reason = 'stop',
            completion_tokens - coalesce((timings ->> '$.branch.prefix_tokens')::INT, 0),
            coalesce((timings ->> '$.branch.machine_ms')::DOUBLE, machine_ms) / 1000
        FROM answer WHERE outcome != 'error' ORDER BY configuration, question"""
    arms: Arms = defaultdict(list)
    with duckdb.connect(next(home.glob("*.duckdb")), read_only=True) as database:
        for position, *fields in database.execute(query).fetchall():
            arms[modes[position]].append(ReplySummary(*fields))
    return arms


@contextmanager
def record_replies(url: str, questions: list[Question]) -> Iterator[tuple[str, Arms]]:
    """Yield the URL of a proxy for `url`, and its replies. They are scored afterwards, by Thinkworth's rules."""
    exchanges, arms, start_time = [], defaultdict(list), time.perf_counter()
    client = httpx.Client(base_url=url, trust_env=False, timeout=None, limits=httpx.Limits(max_keepalive_connections=0))

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *args: object) -> None:
            pass

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            response = client.post(self.path, json=body)
            self.send_response(response.status_code)
            self.send_header("Content-Type", response.headers["Content-Type"])
            self.end_headers()
            self.wfile.write(response.content)
            exchanges.append((body, response))
            if len(exchanges) % len(questions) == 0:
                print(f"    {len(exchanges)} replies after {time.perf_counter() - start_time:.0f} s", flush=True)

    class Proxy(ThreadingHTTPServer):
        request_queue_size = 256

    with client, Proxy(("127.0.0.1", 0), Handler) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{proxy.server_port}", arms
        proxy.shutdown()
    questions_by_prompt = {build_messages(question)[-1]["content"]: question for question in questions}
    for body, response in exchanges:
        if response.is_success and (question := questions_by_prompt.get(body["messages"][-1]["content"])):
            switch = "on" if body["chat_template_kwargs"]["enable_thinking"] else "off"
            arms[str(body.get("thinking_budget_tokens", switch))].append(_summarize_response(question, response.json()))


def _summarize_response(question: Question, response: dict) -> ReplySummary:
    message, finish_reason = response["choices"][0]["message"], response["choices"][0]["finish_reason"]
    score = score_reply(
        question, Reply(message.get("content") or "", message.get("reasoning_content") or "", finish_reason)
    )
    token_count = response["usage"]["completion_tokens"]
    return ReplySummary(score.outcome == "correct", token_count, finish_reason == "stop", token_count)


def print_arms(arms: Arms, modes: list[str]) -> None:
    for mode in filter(arms.get, modes):
        correct, lengths, finished, generated, seconds = zip(*arms[mode], strict=True)
        standard_error = statistics.pstdev(lengths) / max(1, len(lengths) - 1) ** 0.5
        print(
            f"    {mode:>5}: {sum(correct):>3} of {len(correct)} correct, {sum(finished):>3} finished, mean length "
            f"{statistics.mean(lengths):6.1f} ± {standard_error:4.1f}, {sum(generated):>6,} generated"
            + ("" if None in seconds else f" in {sum(seconds):.0f} s of server time"),
            flush=True,
        )
