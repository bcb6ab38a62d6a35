"""The token ids of a prompt and its reply, which a streamed chat completion does not contain."""

from dataclasses import dataclass
from pathlib import Path

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.server.slot_file import read_cached_tokens
from thinkworth.runner.templates.markers import opens_thinking
from thinkworth.runner.worker.jobs.thinking_format import ThinkingFormat

REPLACEMENT_CHARACTER = "\ufffd"  # /detokenize substitutes it for an incomplete UTF-8 sequence


@dataclass(frozen=True)
class TokenizedPrompt:
    text: str
    tokens: list[int]
    prefill: str  # the end of `text` from the start tag on; empty if the model writes that tag
    prefill_tokens: list[int]


async def tokenize_prompt(connection: Connection, text: str, start_tag: str) -> TokenizedPrompt:
    prefill = text[text.rindex(start_tag) :] if start_tag in text and opens_thinking(text) else ""
    tokens = await connection.tokenize_text(text, add_special=True)
    return TokenizedPrompt(text, tokens, prefill, await connection.tokenize_text(prefill) if prefill else [])


async def is_complete_utf8(connection: Connection, token: int) -> bool:
    """Return whether the bytes of `token` alone end with a whole character, which is the budget sampler's test."""
    piece = await connection.detokenize_tokens([token])
    return not piece.endswith(REPLACEMENT_CHARACTER) or await connection.tokenize_text(piece) == [token]


def read_slot_tokens(path: Path, prompt_tokens: list[int], reply_length: int) -> list[int] | None:
    """Return the reply's tokens in the slot file at `path`. The last one is missing, since it is never evaluated."""
    tokens = read_cached_tokens(path)
    reply_tokens = tokens[len(prompt_tokens) :]
    if tokens[: len(prompt_tokens)] == prompt_tokens and len(reply_tokens) >= reply_length - 1:
        return reply_tokens[: reply_length - 1]  # speculative decoding may leave further tokens
    return None


async def retokenize_reply(
    connection: Connection, prompt: TokenizedPrompt, answer: AnswerRecord, thinking_format: ThinkingFormat
) -> list[int] | None:
    """Rebuild the tokens of `answer` from its text. Return None unless their count is `answer.completion_tokens`."""
    head = thinking_format.start_tag + thinking_format.space_after_start + answer.reasoning
    content = thinking_format.space_after_end + answer.content if answer.content else ""
    closed_head = head + thinking_format.space_before_end + thinking_format.end_tag
    forced_text, tail_tokens = thinking_format.message + thinking_format.forced_end_tag, []
    if thinking_format.message and answer.content and closed_head.endswith(forced_text):
        head = closed_head.removesuffix(forced_text)
        tail_tokens = thinking_format.forced_tokens + await connection.tokenize_text(content)
    elif answer.content:
        head = closed_head + content
    # The prompt is included, because some tokenizers add a space to the start of a text.
    tokens = await connection.tokenize_text(prompt.text + head.removeprefix(prompt.prefill), add_special=True)
    reply_tokens = tokens[len(prompt.tokens) :] + tail_tokens
    token_count = len(reply_tokens) + (answer.finish_reason == "stop")  # the end-of-sequence token has no text
    is_verified = tokens[: len(prompt.tokens)] == prompt.tokens and token_count == answer.completion_tokens
    return reply_tokens if is_verified else None
