"""A fake llama-server for failure and load tests. test_contract.py checks it against the real server.

As a script it accepts llama-server's flags, so it can also replace a managed server.
"""

import argparse
import json
import os
import re
import sys
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

VALID_TEMPLATE = Path(__file__).parents[2] / "runner" / "templates" / "teaching" / "sound.jinja"
# Total tokens per second by busy slot count, measured for SmolLM3-3B at Q4_0 on two cores.
THROUGHPUT_BY_SLOTS = {1: 14, 2: 16, 4: 24, 8: 26, 16: 35}
PROMPT_TOKENS_PER_SECOND = 45
TICK_SECONDS = 0.005
PROBE_PREFIXES = ("How many integers from 1 to 1000", "Prove or disprove", "What is 37 times 43")


def make_reply(content, reasoning="", finish_reason="stop"):
    """Build the stream events of a valid reply, with one token per word."""
    deltas = [{"reasoning_content": word + " "} for word in reasoning.split()]
    deltas += [{"content": word} for word in re.findall(r"[^ ]+ ?", content)]
    return [{"choices": [{"delta": delta}]} for delta in deltas] + [
        {"choices": [{"delta": {}, "finish_reason": finish_reason}]}
    ]


def make_error(message, status=500, **fields):
    return status, {"error": {"code": status, "message": message, **fields}}


def is_thinking(body):
    return body.get("chat_template_kwargs", {}).get("enable_thinking", False)


def make_default_reply(body):
    return make_reply("Answer: 4", "Two and two make four." if is_thinking(body) else "")


def make_thinking_responder(token_count):
    replies = [make_reply("Answer: 4", "hm " * (token_count - 2) * thinking) for thinking in (False, True)]
    return lambda body: replies[is_thinking(body)]


class FakeServer(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 256

    def __init__(self, reply, slots, context, key, port=0, speedup=None):
        """Generate at `speedup` times THROUGHPUT_BY_SLOTS, or without delay if `speedup` is None."""
        super().__init__(("127.0.0.1", port), Handler)
        self.reply, self.slots, self.context, self.key, self.speedup = reply, slots, context, key, speedup
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.template = VALID_TEMPLATE.read_text()
        self.model_path, self.build, self.sampling_defaults = "fake.gguf", "b1-fake", None
        self.question_requests = []  # request bodies, excluding timing samples and probes
        self.probes, self.probe_reply = [], make_default_reply  # request bodies of thinking probes, and their responder
        self.busy, self.free_slots = set(), threading.Semaphore(slots)
        self.first_request_at = self.last_token_at = self.log = self.crash_text = None

    def server_bind(self):
        """Retry a port that is still in use. The script runs without site-packages, so tenacity is unavailable."""
        for _ in range(100):
            with suppress(OSError):
                return super().server_bind()
            time.sleep(0.1)
        return super().server_bind()

    def handle_error(self, request, address):
        """Ignore errors, since clients may disconnect at any time."""

    def compute_token_rate(self):
        """Return tokens per second for each stream."""
        busy_count = max(len(self.busy), 1)
        lower_slots = max(slots for slots in THROUGHPUT_BY_SLOTS if slots <= busy_count)
        upper_slots = min((slots for slots in THROUGHPUT_BY_SLOTS if slots >= busy_count), default=16)
        fraction = (busy_count - lower_slots) / (upper_slots - lower_slots) if upper_slots > lower_slots else 0
        throughput = THROUGHPUT_BY_SLOTS[lower_slots] + fraction * (
            THROUGHPUT_BY_SLOTS[upper_slots] - THROUGHPUT_BY_SLOTS[lower_slots]
        )
        return throughput * self.speedup / busy_count


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_GET(self):
        server, path = self.server, self.path.partition("?")[0]
        if path == "/health":
            self.send_json(200, {"status": "ok"})
        elif not self.check_api_key():
            pass
        elif path == "/props":
            props = {"eos_token": "<|im_end|>", "model_path": server.model_path, "chat_template": server.template}
            props |= {"build_info": server.build, "total_slots": server.slots}
            settings = {"n_ctx": server.context, "params": server.sampling_defaults}
            self.send_json(200, props | {"default_generation_settings": settings})
        else:
            self.send_json(*make_error("File Not Found", 404))

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.check_api_key():
            self.handle_post(body)

    def handle_post(self, body):
        if self.path == "/tokenize":
            self.send_json(200, {"tokens": [0] * len(body["content"].split())})
        elif self.path.startswith("/slots/"):
            self.send_json(200, {"filename": body["filename"]})
        elif self.path == "/apply-template":
            self.send_json(200, {"prompt": self.render_prompt(body)})
        else:
            self.send_completion(body)

    def render_prompt(self, body):
        turns = "".join(f"<|im_start|>{turn['role']}\n{turn.get('content')}<|im_end|>\n" for turn in body["messages"])
        switch = body.get("chat_template_kwargs", {}).get("enable_thinking")
        empty_block = "<think></think>" if switch is False and "enable_thinking" in self.server.template else ""
        return f"{os.environ.get('FAKE_TODAY', '')}{turns}<|im_start|>assistant\n{empty_block}"

    def send_completion(self, body):
        server, prompt_tokens = self.server, len(self.render_prompt(body).split())
        if server.crash_text and server.crash_text in self.render_prompt(body):
            time.sleep(0.1)  # wait until other requests are in flight
            os._exit(1)
        server.first_request_at = server.first_request_at or time.monotonic()
        if server.log:
            print("slot launch_slot_: processing task", file=server.log, flush=True)
        token_limit = body.get("max_completion_tokens") or body.get("max_tokens")
        if prompt_tokens > server.context:
            size_fields = {"n_prompt_tokens": prompt_tokens, "n_ctx": server.context}
            reply = make_error("too long", 400, type="exceed_context_size_error", **size_fields)
        elif body.get("ignore_eos") or body.get("verbose") or (token_limit == 1 and "id_slot" in body):
            reply = make_reply("word " * token_limit, finish_reason="length")
        elif str(body["messages"][0]["content"]).startswith(PROBE_PREFIXES):
            server.probes.append(body)
            reply = server.probe_reply(body)
        else:
            server.question_requests.append(body)
            reply = server.reply(body)
        if isinstance(reply, tuple):
            self.send_json(*reply)
            return
        max_tokens = token_limit or server.context
        events = self.limit_events(reply, prompt_tokens, min(max_tokens, server.context - prompt_tokens))
        events = self.throttle_events(events, prompt_tokens) if server.speedup else events
        try:
            if body.get("stream"):
                self.stream_events(events, is_buffered=isinstance(reply, list) and not server.speedup)
            else:
                self.send_json(200, merge_events(events))
        finally:
            events.close()

    def limit_events(self, events, prompt_tokens, max_tokens):
        token_count, is_finished = 0, False
        for event in events:
            choice = event.get("choices", [{}])[0]
            if choice.get("delta") and token_count == max_tokens:
                event, choice = make_reply("", finish_reason="length")[0], {"finish_reason": "length"}
            token_count += bool(choice.get("delta"))
            yield event
            if is_finished := bool(choice.get("finish_reason")):
                break
        if is_finished:
            speedup = self.server.speedup
            prompt_ms, token_ms = (
                (1000 / PROMPT_TOKENS_PER_SECOND / speedup, 1000 / 14 / speedup) if speedup else (2, 10)
            )
            timings = {"cache_n": 0, "prompt_n": prompt_tokens, "prompt_ms": prompt_tokens * prompt_ms}
            timings |= {"predicted_n": token_count, "predicted_ms": (token_count - 1) * token_ms}
            usage = {"prompt_tokens": prompt_tokens, "completion_tokens": token_count}
            yield {"choices": [], "usage": usage | {"total_tokens": prompt_tokens + token_count}, "timings": timings}

    def throttle_events(self, events, prompt_tokens):
        server = self.server
        with server.free_slots:
            server.busy.add(self)
            try:
                token_credit = -prompt_tokens * THROUGHPUT_BY_SLOTS[16] / PROMPT_TOKENS_PER_SECOND
                last_tick = time.monotonic()
                for event in events:
                    while token_credit < 1:
                        time.sleep(TICK_SECONDS)
                        token_credit += ((now := time.monotonic()) - last_tick) * server.compute_token_rate()
                        last_tick = now
                    token_credit -= 1
                    yield event
            finally:
                server.busy.discard(self)
                server.last_token_at = time.monotonic()

    def check_api_key(self):
        if self.server.key and self.headers["Authorization"] != f"Bearer {self.server.key}":
            self.send_json(*make_error("Invalid API Key", 401))
            return False
        return True

    def send_json(self, status, document, *headers):
        data = json.dumps(document).encode()
        self.start_response(status, "application/json", "\r\n".join([f"Content-Length: {len(data)}", *headers]), data)

    def start_response(self, status, content_type, headers, data):
        self.wfile.write(f"HTTP/1.1 {status} -\r\nContent-Type: {content_type}\r\n{headers}\r\n\r\n".encode() + data)

    def stream_events(self, events, is_buffered):
        self.close_connection = True
        with suppress(ConnectionError):
            self.start_response(200, "text/event-stream", "Transfer-Encoding: chunked", encode_chunk(b":\n\n"))
            for data in [b"".join(encode_events(events))] if is_buffered else encode_events(events):
                self.wfile.write(data)


ENCODER = json.JSONEncoder(ensure_ascii=False)


def encode_events(events):
    event = {}
    for event in events:
        yield encode_chunk(
            b"data: %s\n\n" % ENCODER.encode(event).encode(errors="backslashreplace") if event else b":\n\n"
        )
    yield (encode_chunk(b"data: [DONE]\n\n") if "usage" in event else b"") + encode_chunk(b"")


def encode_chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def merge_events(events):
    """Merge stream events into a non-streaming response."""
    *deltas, finish_event, usage_event = events
    message = {"role": "assistant"} | {
        field: "".join(event["choices"][0]["delta"].get(field, "") for event in deltas)
        for field in ("content", "reasoning_content")
    }
    choice = {"index": 0, "message": message, "finish_reason": finish_event["choices"][0]["finish_reason"]}
    return usage_event | {"id": "fake", "object": "chat.completion", "created": 0, "model": "fake", "choices": [choice]}


@contextmanager
def run_fake_server(reply=make_default_reply, *, slots=4, context=4096, key=None, port=0, speedup=None):
    """Serve `reply`, which maps a request body to stream events or (status, document). An empty event is a ping."""
    with FakeServer(reply, slots, context, key, port, speedup) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    for flag, default in {"--port": 0, "--parallel": 4, "--ctx-size": 16384, "--thinking-tokens": 60}.items():
        parser.add_argument(flag, type=int, default=default)
    parser.add_argument("--speedup", type=float)
    parser.add_argument("--crash-on", help="Exit on any request whose prompt contains this text.")
    parser.add_argument("--model", default="fake.gguf")
    parser.add_argument("--chat-template-file", type=Path, default=VALID_TEMPLATE)
    args, _ = parser.parse_known_args()
    slot_config = args.parallel, args.ctx_size // args.parallel
    key = os.environ.get("LLAMA_API_KEY")
    server = FakeServer(make_thinking_responder(args.thinking_tokens), *slot_config, key, args.port, args.speedup)
    server.model_path, server.template = args.model, args.chat_template_file.read_text()
    server.log, server.crash_text = sys.stdout, args.crash_on
    server.serve_forever()


if __name__ == "__main__":
    main()
