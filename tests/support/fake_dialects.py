"""Fake OpenAI-compatible servers, with their documented routes and request fields instead of llama-server's."""

import json
from contextlib import contextmanager

from support import fake_server as fake

CONTEXT_TOKENS = 128
MODELS = {
    "vLLM": [{"id": "Qwen/Qwen3-8B", "owned_by": "vllm"}],
    "Mistral on vLLM": [{"id": "m", "owned_by": "vllm"}],
    "Ollama": [{"id": name, "owned_by": "library"} for name in ("q:latest", "other:8b")],
    "OpenRouter": [{"id": "m", "canonical_slug": "m"}],
}
API_PREFIXES = {"OpenRouter": "/api/v1", "gateway": "/v1beta/openai"}
OTHER_ROUTES = {
    "vLLM": {"/version": {"version": "0.30"}},
    "Ollama": {
        "/api/version": {"version": "0.40"},
        "/api/ps": {"models": [{"name": "q:latest", "context_length": CONTEXT_TOKENS}]},
    },
}


def find_rejected_field(kind, body):
    rejected_fields = {
        "OpenAI": {"chat_template_kwargs", "max_tokens", "temperature", "reasoning"},
        "Mistral on vLLM": {"chat_template_kwargs"},
        "gateway": {"chat_template_kwargs"},
    }
    if kind == "Mistral on vLLM" and body.get("reasoning_effort") not in (None, "none", "high"):
        return "reasoning_effort"
    return min(rejected_fields.get(kind, set()) & body.keys(), default=None)


def is_thinking(kind, body):
    """Return True unless `body` disables thinking in the dialect of `kind`. vLLM defaults to False."""
    if kind == "vLLM":
        return fake.is_thinking(body)
    return (
        body.get("reasoning", {}).get("enabled", True)
        if kind == "OpenRouter"
        else body.get("reasoning_effort") != "none"
    )


@contextmanager
def run_dialect_server(kind):
    api_prefix = API_PREFIXES.get(kind, "/v1")

    class Handler(fake.Handler):
        def do_GET(self):
            routes = {f"{api_prefix}/models": {"data": server.models}, **OTHER_ROUTES.get(kind, {})}
            if (document := routes.get(self.path.partition("?")[0])) is None:
                self.send_json(403 if kind == "gateway" else 404, {"detail": "No such route"})
            elif self.check_api_key():
                self.send_json(200, document)

        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            if self.path == f"{api_prefix}/chat/completions":
                if field := find_rejected_field(kind, body):
                    self.send_json(*fake.make_error(f"Unsupported parameter: {field}", 400))
                else:
                    self.send_completion(body)
            elif (kind, self.path) == ("vLLM", "/tokenize"):
                self.send_json(200, {"tokens": body["prompt"].split()})
            elif (kind, self.path) == ("Ollama", "/api/chat"):
                is_rejected = body["truncate"] is False and len(super().render_prompt(body).split()) > CONTEXT_TOKENS
                self.send_json(
                    *((400, {"error": "the input length exceeds the context length"}) if is_rejected else (200, {}))
                )
            else:
                self.send_json(404, {"detail": "Not Found"})

        def render_prompt(self, body):
            words = super().render_prompt(body).split()
            return " ".join(words[-CONTEXT_TOKENS // 2 :] if len(words) > CONTEXT_TOKENS else words)

        def stream_events(self, events, is_buffered):
            super().stream_events(convert_events(events), False)

    def convert_events(events):
        hidden_count = 0
        for event in events:
            event = json.loads(json.dumps(event).replace("reasoning_content", "reasoning"))
            event.pop("timings", None)
            if kind == "OpenAI" and any("reasoning" in choice["delta"] for choice in event["choices"]):
                hidden_count += 1
                continue
            if kind == "OpenAI" and "usage" in event:
                event["usage"]["completion_tokens_details"] = {"reasoning_tokens": hidden_count}
            yield event

    def build_reply(body):
        answer = '{"verdict": "yes"}' if "response_format" in body else "So it is this, as it was before. Answer: 4"
        return fake.make_reply(answer, "Two and two make four." * is_thinking(kind, body))

    with fake.run_fake_server(build_reply, speedup=40) as server:
        server.RequestHandlerClass, server.probe_reply = Handler, build_reply
        server.models = MODELS.get(kind, [{"id": "m", "owned_by": "system"}])
        yield server
