"""Detect a template's thinking switch by rendering it with different arguments."""

import re
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

from thinkworth.runner.templates.markers import ThinkingState, get_thinking_state
from thinkworth.runner.templates.probes import PROBES, QUESTION
from thinkworth.runner.templates.rendering.sandbox import Renderer, Rendering
from thinkworth.runner.templates.transforms import merge_arguments

ToggleValue = bool | int | str
_PlainRenderer = Callable[[dict[str, Any]], Rendering]  # Renders the plain probe with the given template arguments.

COMMON_ARGUMENTS = ("enable_thinking", "thinking", "thinking_budget", "reasoning_effort")
OFF_PHRASE = "/no_think"
# The pattern only selects candidate variables; each is then tested for an effect on the prompt.
_CANDIDATE_PATTERN = re.compile(r"think|reason|thought|effort|budget|\bcot\b|_cot\b", re.IGNORECASE)
_EFFORT_PATTERN = re.compile(r"effort|strength|level", re.IGNORECASE)
_NEGATION_PATTERN = re.compile(r"^(?:no|skip|disable)_", re.IGNORECASE)
_MAX_CANDIDATES = 12
_EFFORT_LEVELS = ("none", "no_think", "minimal", "low", "medium", "high", "xhigh", "max")
_INVALID_LEVEL = "zzlevel"


class Toggle(BaseModel, frozen=True):
    variable: str
    off: ToggleValue
    on: ToggleValue


class ThinkingSwitch(BaseModel, frozen=True):
    toggles: tuple[Toggle, ...] = ()
    effort_variable: str | None = None
    effort_levels: tuple[str, ...] = ()
    phrase: str | None = None  # System text that turns thinking off, for templates with no toggle.

    def build_arguments(self, on: bool) -> dict[str, Any]:
        """Return the template arguments for thinking `on`. `enable_thinking` is always set: llama-server reads it."""
        first_toggle = {toggle.variable: toggle.on if on else toggle.off for toggle in self.toggles[:1]}
        return {"enable_thinking": on} | first_toggle

    def build_effort_arguments(self, level: str) -> dict[str, Any]:
        return self.build_arguments(on=True) | {str(self.effort_variable): level}

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*(toggle.variable for toggle in self.toggles), self.effort_variable])))


def get_probe_ending(rendering: Rendering) -> str:
    return rendering.prompt.rpartition(QUESTION)[2]


def get_probe_state(rendering: Rendering) -> ThinkingState:
    return get_thinking_state(get_probe_ending(rendering))


def find_switch(render: Renderer, variables: list[str]) -> ThinkingSwitch:
    def render_plain(arguments: dict[str, Any]) -> Rendering:
        return render(merge_arguments(PROBES["plain"], arguments))

    common_names = [name for name in COMMON_ARGUMENTS if name in variables or name == "enable_thinking"]
    names = list(dict.fromkeys([*common_names, *filter(_CANDIDATE_PATTERN.search, variables)]))[:_MAX_CANDIDATES]
    toggles = (_detect_toggle(render_plain, name) for name in names if not _EFFORT_PATTERN.search(name))
    switch = ThinkingSwitch(toggles=tuple(filter(None, toggles)))
    for name in filter(_EFFORT_PATTERN.search, names):
        switch = _detect_effort_levels(render_plain, name, switch)
    if not switch.toggles and get_probe_state(render_plain({})) == "open":
        messages = [{"role": "system", "content": OFF_PHRASE}, *PROBES["plain"]["messages"]]
        if get_probe_state(render({"messages": messages})) == "closed":
            return switch.model_copy(update={"phrase": OFF_PHRASE})
    return switch


def _detect_toggle(render_plain: _PlainRenderer, name: str) -> Toggle | None:
    """Find off and on values for `name`, preferring those that change the thinking state over wording only."""
    fallback = None
    for off_value, on_value in _list_candidate_values(name):
        off_rendering, on_rendering = render_plain({name: off_value}), render_plain({name: on_value})
        if off_rendering.error or on_rendering.error or off_rendering == on_rendering:
            continue
        toggle = Toggle(variable=name, off=off_value, on=on_value)
        if get_probe_state(off_rendering) != get_probe_state(on_rendering):
            return toggle
        if get_probe_state(off_rendering) == "free":
            fallback = fallback or toggle
    return fallback


def _list_candidate_values(name: str) -> list[tuple[ToggleValue, ToggleValue]]:
    if "budget" in name:
        return [(0, -1)]
    if name == "enable_thinking":
        return [(False, True)]
    if _NEGATION_PATTERN.search(name):
        return [(True, False)]
    return [(False, True), ("off", "on"), ("disabled", "enabled"), ("chat", "thinking")]


def _detect_effort_levels(render_plain: _PlainRenderer, name: str, switch: ThinkingSwitch) -> ThinkingSwitch:
    on_arguments = switch.build_arguments(on=True)
    invalid_rendering = render_plain(on_arguments | {name: _INVALID_LEVEL})
    # gpt-oss copies any value into its prompt, so rendering cannot identify the levels it was trained on.
    candidates = ("low", "medium", "high") if _INVALID_LEVEL in invalid_rendering.prompt else _EFFORT_LEVELS
    renderings = {level: render_plain(on_arguments | {name: level}) for level in candidates}
    states = {level: get_probe_state(rendering) for level, rendering in renderings.items() if not rendering.error}
    recognized_levels = [level for level in states if renderings[level] != invalid_rendering]
    off_levels = [level for level in recognized_levels if states[level] == "closed"]
    on_levels = [level for level in ("high", "medium", "low") if states.get(level, "closed") != "closed"]
    if off_levels and on_levels and not switch.toggles:
        switch = switch.model_copy(update={"toggles": (Toggle(variable=name, off=off_levels[-1], on=on_levels[0]),)})
    levels = tuple(level for level in recognized_levels if level not in off_levels)
    if not levels or switch.effort_variable:
        return switch
    return switch.model_copy(update={"effort_variable": name, "effort_levels": levels})
