"""Accumulate a streamed chat completion, with the arrival time of each part."""

from dataclasses import dataclass, field
from typing import Any

EMPTY_THINKING_TOKENS = 4  # two markers and the line breaks around them


class RequestFailedError(Exception):
    """No complete reply was received. This is missing data, never a wrong answer."""

    def __init__(
        self, message: str, *, is_permanent: bool = False, status: int | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.is_permanent = is_permanent  # a retry would fail identically
        self.status, self.retry_after = status, retry_after  # HTTP status code, and Retry-After in seconds

    @property
    def is_kv_cache_full(self) -> bool:
        """Whether a unified KV cache overflowed, which fails every active slot."""
        return "Context size has been exceeded" in str(self)


class StreamTimeoutError(RequestFailedError):
    """The server sent no tokens within the idle timeout."""


@dataclass
class Completion:
    """A streamed reply. Times are milliseconds since the request was sent."""

    content_parts: list[tuple[str, float]] = field(default_factory=list)
    reasoning_parts: list[str] = field(default_factory=list)
    tool_calls: dict[int, dict[str, str]] = field(default_factory=dict)
    finish_reason: str | None = None
    usage: dict[str, Any] = field(default_factory=dict)
    timing_history: list[dict[str, Any]] = field(default_factory=list)  # per chunk if `timings_per_token` is set
    chunk_count: int = 0
    first_token_ms: float | None = None
    first_tool_call_ms: float | None = None
    last_token_ms: float | None = None
    total_ms: float | None = None

    @property
    def timings(self) -> dict[str, Any]:
        return self.timing_history[-1] if self.timing_history else {}

    @property
    def completion_tokens(self) -> int | None:
        """The token count including thinking. Gemini reports hidden thinking only in total_tokens."""
        token_count: int | None = self.usage.get("completion_tokens")
        total_count, prompt_count = self.usage.get("total_tokens"), self.usage.get("prompt_tokens")
        if token_count is None or not total_count or not prompt_count:
            return token_count
        return max(token_count, total_count - prompt_count)

    @property
    def reasoning_tokens(self) -> int:
        """The thinking tokens that the server reported, or 0. A hosted server may report them and hide their text."""
        reported_count = (self.usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
        token_count: int = reported_count or (self.completion_tokens or 0) - (self.usage.get("completion_tokens") or 0)
        # A server may count the empty block that a model writes with thinking off.
        return token_count if token_count > EMPTY_THINKING_TOKENS or self.reasoning.strip() else 0

    @property
    def content(self) -> str:
        return fix_surrogates("".join(text for text, _ in self.content_parts))

    @property
    def reasoning(self) -> str:
        return fix_surrogates("".join(self.reasoning_parts))

    def get_arrival_ms(self, offset: int) -> float | None:
        """Return the arrival time of the content character at `offset`."""
        for text, elapsed_ms in self.content_parts:
            offset -= len(text)
            if offset < 0:
                return elapsed_ms
        return None

    def apply_event(self, event: dict[str, Any], elapsed_ms: float) -> None:
        if error := event.get("error"):
            raise RequestFailedError(str(error.get("message", error) if isinstance(error, dict) else error))
        self.usage = event.get("usage") or self.usage
        if timings := event.get("timings"):
            self.timing_history.append(timings)
        if "stop" in event and "choices" not in event:
            self._apply_native_event(event, elapsed_ms)
        for choice in event.get("choices") or ():
            if choice.get("finish_reason") in ("abort", "error"):  # vLLM aborted the request
                raise RequestFailedError(f"The server aborted the reply (finish_reason {choice['finish_reason']}).")
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            self._apply_delta(choice.get("delta") or {}, elapsed_ms)

    def _apply_native_event(self, event: dict[str, Any], elapsed_ms: float) -> None:
        """Apply an event of llama-server's /completion route."""
        self._apply_delta({"content": event.get("content")}, elapsed_ms)
        if event["stop"]:
            self.finish_reason = "stop" if event.get("stop_type") in ("eos", "word") else "length"
            self.usage = {"completion_tokens": event.get("tokens_predicted")}

    def _apply_delta(self, delta: dict[str, Any], elapsed_ms: float) -> None:
        reasoning = delta.get("reasoning_content") or delta.get("reasoning")  # vLLM and Ollama send "reasoning"
        if isinstance(content := delta.get("content"), list):  # Mistral's API sends typed parts
            reasoning = reasoning or "".join(_join_text(part.get("thinking") or []) for part in content)
            content = _join_text(content)
        if not isinstance(reasoning or "", str) or not isinstance(content or "", str):
            raise RequestFailedError("A streamed delta's content or reasoning is not text.", is_permanent=True)
        if reasoning:
            self.reasoning_parts.append(reasoning)
        if content:
            self.content_parts.append((content, elapsed_ms))
        for fragment in (calls := delta.get("tool_calls") or ()):
            call = self.tool_calls.setdefault(fragment.get("index", 0), {"name": "", "arguments": ""})
            for part in call:
                call[part] += fragment.get("function", {}).get(part) or ""
            self.first_tool_call_ms = self.first_tool_call_ms or elapsed_ms
        if reasoning or content or calls:
            self.last_token_ms = elapsed_ms
            self.chunk_count += 1
            self.first_token_ms = self.first_token_ms or elapsed_ms


def _join_text(parts: list[dict[str, Any]]) -> str:
    return "".join(part.get("text") or "" for part in parts)


def fix_surrogates(text: str) -> str:
    """Join surrogate pairs split across chunks, and replace lone surrogates, which databases reject."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
