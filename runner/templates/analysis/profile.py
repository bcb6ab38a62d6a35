"""A template's profile, inferred by rendering the probe conversations."""

import re
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, lru_cache
from typing import Literal

from thinkworth.runner.templates.analysis import history
from thinkworth.runner.templates.analysis.history import HistoryHandling
from thinkworth.runner.templates.analysis.thinking_switch import ThinkingSwitch, find_switch, get_probe_state
from thinkworth.runner.templates.analysis.turn_format import TurnFormat, extract_injected_text, infer_turn_format
from thinkworth.runner.templates.markers import MARKER, OPENER
from thinkworth.runner.templates.probes import PROBES, Body
from thinkworth.runner.templates.rendering.sandbox import Renderer, Rendering, Sandbox, open_sandbox
from thinkworth.runner.templates.rendering.server_transforms import add_date
from thinkworth.runner.templates.template import Template
from thinkworth.runner.templates.transforms import map_messages, merge_arguments, remove_reasoning

ThinkingSupport = Literal["switchable", "always", "never", "unknown"]
_SAMPLE_DATES = (datetime(2025, 3, 4, 5, 6, 7), datetime(2026, 11, 20, 18, 19, 20))
_REASONING_INSTRUCTION = re.compile(r"reasoning step|thought process", re.IGNORECASE)


@dataclass(frozen=True)
class TemplateProfile:
    template: Template
    switch: ThinkingSwitch
    renderings: dict[str, Rendering]  # Maps each probe's name to its rendering with thinking on.
    thinking_off: Rendering  # The plain probe's rendering with thinking off.
    tokenizer_input: str  # The plain probe's prompt before a server removes any BOS token.
    dropped_parts: dict[str, list[str]]
    turn_format: TurnFormat
    history: HistoryHandling
    date_dependent_lines: tuple[str, str] | None

    @property
    def plain(self) -> Rendering:
        return self.renderings["plain"]

    @property
    def default_system_prompt(self) -> str:
        return extract_injected_text(self.plain.prompt) or extract_injected_text(self.thinking_off.prompt)

    @property
    def instructs_thinking(self) -> bool:
        return bool(OPENER.search(extract_injected_text(self.plain.prompt)))

    @cached_property
    def markers(self) -> set[str]:
        prompts = [rendering.prompt for rendering in (*self.renderings.values(), self.thinking_off)]
        return {*MARKER.findall("\n".join(prompts)), *self.turn_format.after_last_answer}

    @property
    def thinking(self) -> ThinkingSupport:
        if self.switch.toggles or self.switch.phrase:
            return "switchable"
        if self.plain.error:
            return "unknown"
        if (state := get_probe_state(self.plain)) != "free":
            return "always" if state == "open" else "never"
        if self.switch.effort_levels or self.instructs_thinking:
            return "always"
        may_think = self.history.handles_reasoning or _REASONING_INSTRUCTION.search(self.plain.prompt)
        return "unknown" if may_think else "never"


@lru_cache(maxsize=32)
def get_profile(template: Template) -> TemplateProfile:
    with open_sandbox(template) as sandbox:
        return build_profile(sandbox, sandbox.render)


def build_profile(sandbox: Sandbox, render: Renderer) -> TemplateProfile:
    """Profile a template through `render`, using `sandbox` for what a server cannot render, such as other dates."""
    switch = find_switch(render, sandbox.variables)

    def render_thinking_on(body: Body) -> Rendering:
        return render(merge_arguments(body, switch.build_arguments(on=True)))

    renderings = {name: history.render_with_fallback(render_thinking_on, body) for name, body in PROBES.items()}
    thinking_off = render(merge_arguments(PROBES["plain"], switch.build_arguments(on=False)))
    multi_turn_body = map_messages(PROBES["multi-turn"], remove_reasoning)
    completed_rendering = sandbox.render({"messages": multi_turn_body["messages"][:2], "add_generation_prompt": False})
    multi_turn_prompt = render_thinking_on(multi_turn_body).prompt or renderings["plain"].prompt
    return TemplateProfile(
        template=sandbox.template,
        switch=switch,
        renderings=renderings,
        thinking_off=thinking_off,
        tokenizer_input=sandbox.render(PROBES["plain"]).prompt,
        dropped_parts={name: history.find_dropped_parts(render_thinking_on, body) for name, body in PROBES.items()},
        turn_format=infer_turn_format(multi_turn_prompt, completed_rendering.prompt, *sandbox.template.tokens),
        history=history.analyze_history(render_thinking_on, renderings["plain"].prompt + thinking_off.prompt),
        date_dependent_lines=_find_date_dependent_lines(sandbox),
    )


def _find_date_dependent_lines(sandbox: Sandbox) -> tuple[str, str] | None:
    for body in PROBES.values():
        prompts = [sandbox.render(add_date(body, date), date).prompt for date in _SAMPLE_DATES]
        for first_line, second_line in zip(*map(str.splitlines, prompts), strict=False):
            if first_line != second_line:
                return first_line, second_line
    return None
