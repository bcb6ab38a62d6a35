"""Sampling and thinking request fields for servers other than llama-server."""

from dataclasses import dataclass
from typing import Literal

from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import Finding
from thinkworth.runner.llama.client.endpoint import RequestBody, ServerKind
from thinkworth.runner.llama.models.presets import Sampling

type ThinkingSwitch = Literal["chat_template_kwargs", "reasoning_effort", "reasoning", "no thinking field"]

# A body field that is never sent. Connection ends the stream at this many tokens, for a request without a limit.
CLIENT_LIMIT_FIELD = "thinkworth_max_tokens"
_LIMIT_FIELDS = ("n_predict", "max_completion_tokens", "max_tokens", CLIENT_LIMIT_FIELD)  # in order of precedence
# Fields that end a reply early, or that leave no valid token once end-of-sequence is suppressed.
_CONSTRAINT_FIELDS = {"stop", "response_format", "grammar", "json_schema", "tool_choice", "min_tokens"}
_STANDARD_SAMPLING = {"temperature", "top_p", "presence_penalty"}
_UNCHECKED_DETAILS: dict[ServerKind, str] = {
    "vLLM": "A budget needs vLLM's reasoning parser, and takes its closing message from the server's settings.",
    "Ollama": "Ollama takes top_k, min_p and the repeat penalty from its Modelfile, and counts no thinking tokens.",
}


@dataclass(frozen=True)
class Dialect:
    kind: ServerKind
    switch: ThinkingSwitch
    on_effort: str = "medium"  # the effort level that means "on"
    cap_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"

    def build_fields(self, sampling: Sampling, mode: str, max_tokens: int | None) -> RequestBody:
        return self._build_sampling_fields(sampling) | self._build_thinking_fields(mode) | {self.cap_field: max_tokens}

    def _build_sampling_fields(self, sampling: Sampling) -> RequestBody:
        values = sampling.model_dump(exclude_none=True)
        if self.kind in ("vLLM", "OpenRouter"):
            return {name.replace("repeat_", "repetition_"): value for name, value in values.items()}
        return {name: value for name, value in values.items() if name in _STANDARD_SAMPLING}

    def _build_thinking_fields(self, mode: str) -> RequestBody:
        if mode.isdecimal():
            if self.kind != "vLLM":
                raise UserError(f"{self.kind} has no thinking budgets (got {mode}). Use off, on or an effort level.")
            return self._build_thinking_fields("on") | {"thinking_token_budget": int(mode)}
        is_effort = mode not in ("off", "on")
        if self.switch == "reasoning":
            return {"reasoning": {"effort": mode} if is_effort else {"enabled": mode == "on"}}
        if is_effort or self.switch == "reasoning_effort":
            return {"reasoning_effort": {"off": "none", "on": self.on_effort}.get(mode, mode)}
        if self.switch == "chat_template_kwargs":
            # The template is not readable, so both variable names are sent. Templates ignore unknown variables.
            return {"chat_template_kwargs": dict.fromkeys(("enable_thinking", "thinking"), mode == "on")}
        return {}


def list_dialects(kind: ServerKind) -> list[Dialect]:
    """Return the dialects that a server of type `kind` may accept, most likely first."""
    if kind == "Ollama":
        return [Dialect(kind, "reasoning_effort")]
    if kind == "OpenRouter":
        return [Dialect(kind, "reasoning")]
    kwargs_dialect, plain_dialect = Dialect(kind, "chat_template_kwargs"), Dialect(kind, "no thinking field")
    # Mistral's tokenizer rejects template arguments, and accepts only the efforts "none" and "high".
    efforts = [Dialect(kind, "reasoning_effort"), Dialect(kind, "reasoning_effort", on_effort="high")]
    if kind == "vLLM":
        return [kwargs_dialect, *efforts, plain_dialect]
    # A gateway's upstream is unknown: LM Studio, OpenAI (which rejects max_tokens) or OpenRouter.
    openai_dialect = Dialect(kind, "reasoning_effort", cap_field="max_completion_tokens")
    return [kwargs_dialect, efforts[0], openai_dialect, efforts[1], Dialect(kind, "reasoning"), plain_dialect]


def set_max_tokens(body: RequestBody, max_tokens: int) -> RequestBody:
    """Return `body` with `max_tokens` set under the field name that it already uses."""
    names = [name for name in _LIMIT_FIELDS if name in body and name != CLIENT_LIMIT_FIELD]
    return remove_client_limit(body) | dict.fromkeys(names or ["max_tokens"], max_tokens)


def build_timing_probe(body: RequestBody, max_tokens: int) -> RequestBody:
    """Return `body` without output constraints, so that it can generate exactly `max_tokens` tokens."""
    return set_max_tokens({name: value for name, value in body.items() if name not in _CONSTRAINT_FIELDS}, max_tokens)


def remove_client_limit(body: RequestBody) -> RequestBody:
    return {name: value for name, value in body.items() if name != CLIENT_LIMIT_FIELD}


def get_max_tokens(body: RequestBody) -> int | None:
    """Return the token limit of `body`, or None if it has none. llama-server reads -1 as unlimited."""
    limits = (body.get(name) for name in _LIMIT_FIELDS)
    return next((int(limit) for limit in limits if isinstance(limit, int | float) and limit >= 1), None)


def create_unchecked_finding(kind: ServerKind) -> Finding:
    detail = _UNCHECKED_DETAILS.get(kind, "Sampling fields that it does not take keep its own values.")
    return Finding(
        code="checks-unavailable",
        severity="note",
        message=f"This server ({kind}) shows neither its template nor its prompts, so there are no template checks, no "
        f"model hash, no cold cache and no reuse of answers. {detail}",
        consequence="A probe verified the thinking switch. Other template faults show only in the replies.",
        fix="Check the template's file with `thinkworth template check`.",
    )
