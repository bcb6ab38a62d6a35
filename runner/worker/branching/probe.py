"""Learn a template's ThinkingFormat from one short budget reply, and verify it against that reply's tokens."""

from dataclasses import replace
from pathlib import Path

from thinkworth.runner.llama.client.connection import Connection
from thinkworth.runner.llama.client.dialects import set_max_tokens
from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.templates.markers import find_thinking_tags
from thinkworth.runner.worker.branching.tokens import REPLACEMENT_CHARACTER, read_slot_tokens, tokenize_prompt
from thinkworth.runner.worker.branching.trace import find_cut_index
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.jobs.thinking_format import ThinkingFormat

PROBE_THINKING_TOKENS = 2
PROBE_EXTRA_TOKENS = 6  # the end of a character, and the start of the answer
PROBE_FILE_NAME = "probe.slot"


async def probe_format(connection: Connection, job: Job, slot_directory: Path | None) -> ThinkingFormat | None:
    """Return the format of the budget `job`, or None if the server's reply differs from a branch's prediction."""
    start_tag, end_tag = find_thinking_tags(job.arm.metadata.template_text) or ("", None)
    if not end_tag or not (prompt_text := await connection.render_prompt(job.body)):
        return None
    prompt, message = await tokenize_prompt(connection, prompt_text, start_tag), job.arm.configuration.budget_message
    start_tokens, end_tokens, message_tokens = [
        await connection.tokenize_text(text) for text in (start_tag, end_tag, message)
    ]
    budget = max(0, len(prompt.prefill_tokens) - len(start_tokens)) + PROBE_THINKING_TOKENS
    max_tokens = PROBE_THINKING_TOKENS + len(start_tokens + message_tokens + end_tokens) + PROBE_EXTRA_TOKENS
    fields = {"thinking_budget_tokens": budget, "temperature": 0, "verbose": True, "return_tokens": True}
    fields |= {"id_slot": 0} if slot_directory else {}
    response = await connection.fetch_completion(set_max_tokens(job.body, max_tokens) | fields)
    if not (tokens := await _read_reply_tokens(connection, response, prompt.tokens, slot_directory)):
        return None
    stop_strings = response.get("__verbose", {}).get("generation_settings", {}).get("stop", [])
    all_tokens = prompt.prefill_tokens + tokens
    for forced_end_tag in (end_tag, f"\n{end_tag}"):
        forced_tokens = message_tokens + await connection.tokenize_text(forced_end_tag)
        candidate = ThinkingFormat(
            start_tag, end_tag, forced_end_tag, message, start_tokens, end_tokens, forced_tokens, stop_strings
        )
        cut_index = await find_cut_index(connection, all_tokens, budget, candidate)
        if cut_index and all_tokens[cut_index : cut_index + len(forced_tokens)] == forced_tokens:
            text = (prompt.prefill + await connection.detokenize_tokens(tokens)).partition(start_tag)[2]
            return _match_parser(candidate, text.rstrip(REPLACEMENT_CHARACTER), response["choices"][0]["message"])
    return None


async def _read_reply_tokens(
    connection: Connection, response: RequestBody, prompt_tokens: list[int], slot_directory: Path | None
) -> list[int] | None:
    """Return the tokens of `response` but the last, which may be an end-of-sequence token that its text omits."""
    if (usage := response.get("usage", {})).get("prompt_tokens") != len(prompt_tokens):
        return None
    tokens: list[int] | None = response.get("__verbose", {}).get("tokens", [])[:-1]
    if not tokens and slot_directory:  # older builds ignore `verbose`
        await connection.run_slot_action(0, "save", PROBE_FILE_NAME)
        tokens = read_slot_tokens(slot_directory / PROBE_FILE_NAME, prompt_tokens, usage["completion_tokens"])
        (slot_directory / PROBE_FILE_NAME).unlink(missing_ok=True)
    return tokens


def _match_parser(candidate: ThinkingFormat, text: str, message: RequestBody) -> ThinkingFormat | None:
    """Add the whitespace that the parser dropped from `text`. Return None if `message` differs in any other way."""
    thinking, _, answer = text.partition(candidate.end_tag)
    reasoning, content = message.get("reasoning_content") or "", message.get("content") or ""
    if not reasoning or reasoning not in thinking or reasoning.strip() != thinking.strip():
        return None
    if not content.strip().startswith(answer.strip()):
        return None
    space_after_start, _, space_before_end = thinking.partition(reasoning)
    space_count = len(answer) - len(answer.lstrip()) - (len(content) - len(content.lstrip()))
    return replace(
        candidate,
        space_after_start=space_after_start,
        space_before_end=space_before_end,
        space_after_end=answer[: max(0, space_count)],
    )
