"""Select the configurations that a policy routes among, and their thinking fields."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.policy.router import POLICY_MODE, Route
from thinkworth.runner.policy.switch import TEMPLATE_ARGUMENTS, select_thinking_fields
from thinkworth.runner.runs.grid import EFFORT_LEVELS
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.settings import DEFAULT_BUDGET_MESSAGE
from thinkworth.runner.verdict.decision.pairs import list_faults
from thinkworth.runner.verdict.inputs import ConfigurationInfo
from thinkworth.runner.verdict.reporting.phrases import format_list, quote_name

# An imported configuration has only a name, such as "on", "budget 256" or "qwen3, thinking off".
_IMPORTED_NAME_PATTERN = re.compile(
    rf"(?:(.*), )?(?:(?:think(?:ing)?|reasoning|budget|effort)[ _=:-]*)?(off|on|\d{{1,9}}|{'|'.join(EFFORT_LEVELS)})"
)

type Modes = dict[str, str]  # thinking modes by configuration name, from the least thinking to the most


def list_mode_groups(infos: Sequence[ConfigurationInfo]) -> list[Modes]:
    """Return the groups of two or more fault-free configurations that differ only in their thinking mode."""
    names_by_mode: dict[object, dict[str, str]] = {}
    for info in infos:
        key: object = info.model, info.template, info.prompt, info.variant
        mode = info.thinking
        if mode is None and (match := _IMPORTED_NAME_PATTERN.fullmatch(info.name.strip().casefold())):
            key, mode = match.groups()
        if mode not in (None, POLICY_MODE) and not list_faults(info):
            names_by_mode.setdefault(key, {}).setdefault(str(mode), info.name)
    groups = [names for names in names_by_mode.values() if len(names) > 1]
    return [{names[mode]: mode for mode in sorted(names, key=_rank_mode)} for names in groups]


def _rank_mode(mode: str) -> tuple[int, int]:
    if mode.isdecimal():
        return 1, int(mode)
    levels = (*EFFORT_LEVELS[:3], "on", *EFFORT_LEVELS[3:])  # "on" is the default effort, which is medium
    return (2, levels.index(mode)) if mode in levels else (0, 0)


def select_modes(infos: Sequence[ConfigurationInfo], configuration: str | None) -> Modes:
    """Return the group that contains `configuration`, or the only group if `configuration` is None."""
    if not (groups := list_mode_groups(infos)):
        faults = [f"{quote_name(info.name)} has a fault" for info in infos if list_faults(info)]
        advice = "Start a run with thinking off and on."
        if faults:
            advice = f"{format_list(faults)}. Correct that, and run again."
        elif infos[0].thinking is None:
            advice = "Name the file's configurations off, on or a budget such as 256."
        raise UserError(f"A policy needs two fault-free thinking modes of one model, template and prompt. {advice}")
    if len(matches := [group for group in groups if configuration in (None, *group)]) == 1:
        return matches[0]
    cause = "This run has several" if matches else f"{quote_name(str(configuration))} has no other mode to route to"
    choices = "; ".join(list(group)[-1] for group in groups)
    raise UserError(f"A policy is for one model, template and prompt. {cause}. Choose a configuration from: {choices}.")


def build_routes(modes: Modes, metadata_by_name: Mapping[str, ConfigurationMetadata]) -> list[Route]:
    """Return each configuration's measured thinking fields or, for imported replies, llama-server's usual fields."""
    return [
        Route(name, mode, select_thinking_fields(metadata_by_name[name].request))
        if name in metadata_by_name
        else Route(name, mode, _build_default_fields(mode))
        for name, mode in modes.items()
    ]


def _build_default_fields(mode: str) -> dict[str, Any]:
    if mode in EFFORT_LEVELS:
        return {TEMPLATE_ARGUMENTS: {"reasoning_effort": mode}}
    fields: dict[str, Any] = {TEMPLATE_ARGUMENTS: {"enable_thinking": mode != "off"}}
    if mode.isdecimal():
        fields |= {"thinking_budget_tokens": int(mode), "reasoning_budget_message": DEFAULT_BUDGET_MESSAGE}
    return fields
