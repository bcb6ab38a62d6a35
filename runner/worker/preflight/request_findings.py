"""Findings on a configuration's prompt layout and logged requests."""

import re
from collections.abc import Iterator, Sequence

from thinkworth.runner.findings import Finding
from thinkworth.runner.llama.client.dialects import get_max_tokens
from thinkworth.runner.llama.client.endpoint import RequestBody
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.layouts import is_jinja
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.worker.jobs import verbatim

MIN_THINKING_TOKENS = 1024  # a lower limit often ends a reply before its thinking does


def find_layout_omissions(questions: Sequence[Question], configuration: Configuration) -> Iterator[Finding]:
    if not is_jinja(layout := configuration.layout or ""):
        return
    for name in ("context", "choices"):
        is_used = re.search(rf"\{{[{{%][^}}]*\b{name}\b", layout)
        if not is_used and any(getattr(question, name) for question in questions):
            yield Finding(
                code="layout-omits",
                severity="note",
                message=f"The layout does not use {name}, which some questions have.",
                consequence="The model answers without that text.",
                fix=f"Add {{{{ {name} }}}} to the layout, unless that is intended.",
            )


def check_logged_requests(requests: list[RequestBody], mode: str) -> Iterator[Finding]:
    def format_share(count: int) -> str:
        return f"{count:,} of {len(requests):,} logged requests"

    if count := sum(map(verbatim.has_several_choices, requests)):
        yield Finding(
            code="one-choice-requested",
            severity="note",
            message=f"In {format_share(count)}, n asks for several replies. One was requested instead.",
            consequence="Tokens and latency are for one reply.",
            fix="Set repeats to sample more replies.",
        )
    if count := sum(verbatim.has_opposite_directive(request, mode) for request in requests):
        yield Finding(
            code="thinking-directive-replaced",
            severity="note",
            message=f"In {format_share(count)}, the system prompt's /think or /no_think was changed to match the mode.",
            consequence="That directive overrides the request's thinking switch.",
            fix="To serve this configuration, make the same change in your system prompt.",
        )
    if mode == "off":
        return
    required_tokens = int(mode) + 1 if mode.isdecimal() else MIN_THINKING_TOKENS
    if count := sum((get_max_tokens(request) or required_tokens) < required_tokens for request in requests):
        yield Finding(
            code="logged-limit-low",
            severity="note",
            message=f"In {format_share(count)}, the token limit is under {required_tokens:,}, thinking included.",
            consequence="A reply may be cut off before its answer, as it would be in production.",
            fix="Raise the limit in the log, or turn verbatim off to apply the run's token cap.",
        )
    if count := sum(bool(request.get("stop")) for request in requests):
        yield Finding(
            code="logged-stop",
            severity="note",
            message=f"In {format_share(count)}, stop strings apply to the thinking too.",
            consequence="A reply whose thinking contains one ends with no answer, as it would in production.",
        )
