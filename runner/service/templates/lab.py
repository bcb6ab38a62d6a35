"""Checks and rendering for the template lab, cached by content so that a page rerun executes no template."""

import time
from datetime import date
from typing import Any, NamedTuple

from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import Finding
from thinkworth.runner.service.single_flight import call_cached
from thinkworth.runner.service.templates.catalog import TemplateTarget
from thinkworth.runner.templates.analysis import history
from thinkworth.runner.templates.checks.configuration import apply_mode
from thinkworth.runner.templates.checks.report import TemplateReport, check_template
from thinkworth.runner.templates.checks.server import check_server, compare_with_server
from thinkworth.runner.templates.conversation import parse_conversation
from thinkworth.runner.templates.markers import MARKER
from thinkworth.runner.templates.rendering.sandbox import open_sandbox, require_prompt
from thinkworth.runner.templates.rendering.server_renderer import ServerRenderer
from thinkworth.runner.templates.template import Template
from thinkworth.runner.templates.vocabulary import Vocabulary

UNSET_MODE = "not sent"  # the thinking mode that adds no template argument to the request
MAX_CONVERSATION_LENGTH = 100_000
MAX_MARKERS = 100  # each marker requires one request to the server's tokenizer
SERVER_TTL_SECONDS = 30  # a server can be restarted with other flags and the same template


class RenderedPrompt(NamedTuple):
    text: str
    arguments: dict[str, Any]
    unused_arguments: list[str]  # arguments that the template never reads
    checkpoint: history.CheckpointSaving
    vocabulary: Vocabulary | None
    has_string_arguments: bool  # the template failed on tool arguments as objects, and was given JSON strings
    local_text: str  # differs from `text` only if a server renders it differently
    difference: Finding | None


def check_target(target: TemplateTarget, reference: Template | None = None) -> TemplateReport:
    # Check `target` standalone first, so that a rejected template is not rerun per reference or sent to a server.
    call_cached(_run_check, TemplateTarget(target.template), None, None)
    if reference:
        check_target(TemplateTarget(reference))
    return call_cached(_run_check, target, reference, _get_cache_epoch(target))


def list_modes(target: TemplateTarget) -> list[str]:
    return ["off", "on", *check_target(target).switch.effort_levels, UNSET_MODE]


def render_target(
    target: TemplateTarget, conversation: str, mode: str, reference: Template | None = None
) -> RenderedPrompt:
    """Render the JSON `conversation` in `mode`. As in a check, `reference` supplies the model's special tokens."""
    if len(conversation) > (limit := MAX_CONVERSATION_LENGTH):
        raise UserError(f"The conversation must have at most {limit:,} characters (got {len(conversation):,}).")
    check_target(target)
    if reference and not target.server:
        vocabulary = reference.vocabulary or target.template.vocabulary
        template = target.template.bind_model_tokens(reference)
        target = TemplateTarget(template.model_copy(update={"vocabulary": vocabulary}))
    return call_cached(_run_render, target, conversation, mode, _get_cache_epoch(target) or date.today())


def _get_cache_epoch(target: TemplateTarget) -> int | None:
    return int(time.time() // SERVER_TTL_SECONDS) if target.server else None


def _run_check(target: TemplateTarget, reference: Template | None, _epoch: object) -> TemplateReport:
    if target.server:
        return check_server(ServerRenderer(target.server), against=reference)
    return check_template(target.template, against=reference)


def _run_render(target: TemplateTarget, conversation: str, mode: str, _epoch: object) -> RenderedPrompt:
    body, template = parse_conversation(conversation), target.template
    if mode != UNSET_MODE:
        body = apply_mode(body, check_target(target), mode)
    server = ServerRenderer(target.server) if target.server else None
    with open_sandbox(template) as sandbox:
        local_rendering = sandbox.render(body)
        rendering = server.render(body) if server else history.render_with_fallback(sandbox.render, body)
        finding = compare_with_server(sandbox, body, rendering, "this conversation") if server else None
    text = require_prompt(template, rendering)
    arguments = body.get("chat_template_kwargs", {})
    markers = list(dict.fromkeys(MARKER.findall(text)))
    has_string_arguments = bool(local_rendering.error) and not server
    return RenderedPrompt(
        text=text,
        arguments=arguments,
        unused_arguments=[name for name in arguments if name not in sandbox.variables],
        checkpoint=history.compute_checkpoint_saving(body, text, server.count_tokens if server else None),
        vocabulary=server.fetch_vocabulary(markers[:MAX_MARKERS]) if server else template.vocabulary,
        has_string_arguments=has_string_arguments,
        local_text=text if has_string_arguments else local_rendering.prompt,
        difference=finding,
    )
