"""Detect a server that silently dropped part of a prompt which exceeded its context."""

import json
from contextlib import suppress
from typing import Any

from thinkworth.runner.llama.client.endpoint import RequestBody, Server, ServerKind
from thinkworth.runner.llama.client.stream import Completion, RequestFailedError

TEMPLATE_ALLOWANCE_TOKENS = 1024
MIN_TOKENS_PER_WORD = 0.75  # tokenizers split at whitespace, so the true ratio is at least 1
VERIFICATION_TIMEOUT_SECONDS = 1800  # the request queues behind others, and may evaluate the prompt again


def detect_truncation(
    server: Server, kind: ServerKind, body: RequestBody, reply: Completion
) -> RequestFailedError | None:
    """Return the error to store instead of `reply` if the server truncated the conversation."""
    if kind == "Ollama" and (cause := _detect_ollama_truncation(server, body, reply)):
        return RequestFailedError(f"{cause}. Start Ollama with a larger OLLAMA_CONTEXT_LENGTH.", is_permanent=True)
    cached_tokens = (reply.usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0
    prompt_tokens = reply.usage.get("prompt_tokens")
    # Assistant turns are not counted, because templates drop their thinking.
    texts = (message.get("content") for message in body["messages"] if message["role"] != "assistant")
    word_count = sum(len(text.split()) for text in texts if isinstance(text, str))
    if prompt_tokens and prompt_tokens + cached_tokens < MIN_TOKENS_PER_WORD * word_count:
        cause = f"The server truncated the prompt: it read {prompt_tokens:,} tokens of {word_count:,} words"
        return RequestFailedError(f"{cause}. Increase its context size.", is_permanent=True)
    return None


def _detect_ollama_truncation(server: Server, body: RequestBody, reply: Completion) -> str | None:
    """Return the truncation message, or None. Only Ollama's native route can reject an oversized prompt."""
    context_size = 0
    with suppress(ValueError, LookupError, TypeError):
        models = {model["name"]: model for model in server.send_request("/api/ps").json()["models"]}
        context_size = int(models[server.model]["context_length"])
    if context_size and reply.usage.get("prompt_tokens", 0) + reply.usage.get("completion_tokens", 0) > context_size:
        return f"The prompt and reply exceeded Ollama's context of {context_size:,} tokens, so it dropped part"
    conversation = {"messages": list(map(_convert_message, body["messages"])), "tools": body.get("tools", [])}
    # The byte count is an upper bound on the token count.
    if len(json.dumps(conversation, ensure_ascii=False).encode()) + TEMPLATE_ALLOWANCE_TOKENS < context_size:
        return None
    options = {"stream": False, "truncate": False, "options": {"num_predict": 1}}
    response = server.send_request("/api/chat", conversation | options, timeout=VERIFICATION_TIMEOUT_SECONDS)
    is_rejected = response.is_error and "context" in response.text.lower()
    return "The question is longer than Ollama's context, so Ollama truncated it" if is_rejected else None


def _convert_message(message: dict[str, Any]) -> dict[str, Any]:
    """Convert `message` to Ollama's native format, which expects tool arguments as an object instead of JSON text."""
    calls = [{"function": dict(call["function"])} for call in message.get("tool_calls") or ()]
    for call in calls:
        with suppress(ValueError, KeyError, TypeError):  # `arguments` is absent, already an object, or not JSON
            call["function"]["arguments"] = json.loads(call["function"]["arguments"])
    return message | {"tool_calls": calls}
