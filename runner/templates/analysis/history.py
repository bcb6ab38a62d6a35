"""Analyze how a template renders earlier reasoning and tool arguments."""

import re
from collections.abc import Callable
from typing import Literal, NamedTuple

from pydantic import BaseModel

from thinkworth.runner.templates import transforms
from thinkworth.runner.templates.markers import CLOSER, MARKER, OPENER, find_thinking_tags
from thinkworth.runner.templates.probes import ANSWER, CITY, PROBES, Body, Message
from thinkworth.runner.templates.rendering.sandbox import Renderer, Rendering
from thinkworth.runner.templates.transforms import add_sentinels, map_messages, serialize_tool_arguments

ArgumentEncoding = Literal["encoded once", "encoded twice", "left out", "an error"]
IN_FIELD, INLINE = "in its own field", "inside the content"
_APPROXIMATE_TOKEN = re.compile(rf"{MARKER.pattern}|[A-Za-z]{{1,10}}|\d{{1,3}}|\S|\n+")


class HistoryHandling(NamedTuple):
    """Rendering of reasoning and tool arguments. Clients send each in two forms, which key the mappings."""

    stale_reasoning: dict[str, str]  # Maps each form to retained reasoning from before the last user turn, or "".
    retains_loop_reasoning: dict[str, bool]
    tool_arguments: dict[str, ArgumentEncoding]
    tool_call_text: dict[str, str]
    handles_reasoning: bool


class CheckpointSaving(BaseModel, frozen=True):
    prompt_tokens: int
    saved_tokens: int  # Tokens of reasoning from before the last user turn that the prompt omits.
    stale_tokens: int  # Tokens of reasoning from before the last user turn that the prompt retains.
    estimated: bool  # True if the counts are approximate because no tokenizer was available.


def render_with_fallback(render: Renderer, body: Body) -> Rendering:
    """Render `body`, retrying with tool arguments as JSON strings, since llama-server supports both forms."""
    rendering = render(body)
    if rendering.error and not (fallback := render(serialize_tool_arguments(body))).error:
        return fallback
    return rendering


def find_dropped_parts(render: Renderer, body: Body) -> list[str]:
    """Return the parts of `body` (message kinds and tool definitions) that are missing from its prompt."""
    body, sentinels = add_sentinels(body)
    rendering = render_with_fallback(render, body)
    dropped_parts = dict.fromkeys(part for sentinel, part in sentinels.items() if sentinel not in rendering.prompt)
    return [] if rendering.error else list(dropped_parts)


def analyze_history(render: Renderer, plain_prompts: str) -> HistoryHandling:
    def render_probes(transform: Callable[[Message], Message]) -> list[Rendering]:
        bodies = PROBES["multi-turn"], PROBES["tool-loop"]
        return [render_with_fallback(render, map_messages(body, transform)) for body in bodies]

    stale_texts, loop_texts = split_reasoning(PROBES["tool-loop"])
    # llama-server passes `reasoning_content` to Ministral's template as a content block.
    block_renderings = render_probes(transforms.to_content_blocks)
    prefix, reasoning, _ = block_renderings[1].prompt.partition(loop_texts[0])
    reads_blocks = reasoning and OPENER.search(prefix[-20:])
    forms = {IN_FIELD: block_renderings if reads_blocks else render_probes(transforms.add_reasoning_aliases)}
    field_prompts = "".join(rendering.prompt for rendering in forms[IN_FIELD])
    opener, closer = find_thinking_tags(plain_prompts + field_prompts) or ("<think>", "</think>")
    if closer:
        forms[INLINE] = render_probes(lambda message: transforms.move_reasoning_inline(message, opener, closer))
    stale_reasoning = {
        form: next((text for text in stale_texts if any(text in rendering.prompt for rendering in renderings)), "")
        for form, renderings in forms.items()
        if not renderings[0].error
    }
    retains_loop_reasoning = {
        form: all(text in loop_rendering.prompt for text in loop_texts)
        for form, (_, loop_rendering) in forms.items()
        if not loop_rendering.error
    }
    call_body = map_messages(PROBES["tool-loop"], transforms.remove_reasoning)
    call_renderings = {"an object": render(call_body), "a JSON string": render(serialize_tool_arguments(call_body))}
    strips_inline = stale_reasoning.get(INLINE) == "" and ANSWER in forms[INLINE][0].prompt
    renders_field = any(text in field_prompts for text in stale_texts + loop_texts)
    return HistoryHandling(
        stale_reasoning=stale_reasoning,
        retains_loop_reasoning=retains_loop_reasoning,
        tool_arguments={form: _classify_encoding(rendering) for form, rendering in call_renderings.items()},
        tool_call_text={form: _extract_excerpt(rendering.prompt, CITY) for form, rendering in call_renderings.items()},
        handles_reasoning=strips_inline or renders_field or bool(CLOSER.search(field_prompts)),
    )


def compute_checkpoint_saving(
    body: Body, prompt: str, count_tokens: Callable[[str], int] | None = None
) -> CheckpointSaving:
    """Count the tokens that pruning earlier reasoning saves in `prompt`, which was rendered from `body`."""
    token_counter = count_tokens or (lambda text: len(_APPROXIMATE_TOKEN.findall(text)))
    stale_texts, _ = split_reasoning(body)
    return CheckpointSaving(
        prompt_tokens=token_counter(prompt),
        saved_tokens=sum(token_counter(text) for text in stale_texts if text not in prompt),
        stale_tokens=sum(token_counter(text) for text in stale_texts if text in prompt),
        estimated=count_tokens is None,
    )


def split_reasoning(body: Body) -> tuple[list[str], list[str]]:
    """Return the reasoning texts of `body` before the last user turn, and those after it."""
    stale_texts: list[str] = []
    loop_texts: list[str] = []
    for message in body["messages"]:
        if message["role"] == "user":
            stale_texts += loop_texts
            loop_texts = []
        elif message["role"] == "assistant":
            *inline_parts, _ = CLOSER.split(str(message.get("content")), maxsplit=1)
            if text := (message.get("reasoning_content") or OPENER.sub("", "".join(inline_parts))).strip():
                loop_texts.append(text)
    return stale_texts, loop_texts


def _classify_encoding(rendering: Rendering) -> ArgumentEncoding:
    if rendering.error:
        return "an error"
    if CITY not in rendering.prompt:
        return "left out"
    return "encoded twice" if f'\\"{CITY}\\' in rendering.prompt else "encoded once"


def _extract_excerpt(prompt: str, word: str) -> str:
    prefix, match, suffix = prompt.partition(word)
    return prefix[-40:] + match + suffix[:20] if match else ""
