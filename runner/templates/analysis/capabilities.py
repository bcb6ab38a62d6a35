"""Short descriptions of a template's capabilities, for comparison tables."""

import json
from collections.abc import Mapping

from thinkworth.runner.templates.analysis.history import IN_FIELD, INLINE
from thinkworth.runner.templates.analysis.profile import TemplateProfile


def describe_capabilities(profile: TemplateProfile) -> dict[str, str]:
    if profile.plain.error:
        return {"Thinking": profile.thinking}
    history, turn_format = profile.history, profile.turn_format
    return {
        "Thinking": profile.thinking,
        "Thinking switch": _describe_switch(profile),
        "Effort levels": ", ".join(profile.switch.effort_levels) or "none",
        "Earlier reasoning": _describe_retention(history.stale_reasoning, "pruned"),
        "Reasoning in a tool loop": _describe_retention(history.retains_loop_reasoning, "dropped"),
        "System message": _describe_part(profile, "system", "system message"),
        "Default system prompt": "yes" if profile.default_system_prompt else "no",
        "Changes with the date": "yes" if profile.date_dependent_lines else "no",
        "Tool definitions": _describe_part(profile, "tool-loop", "tool definition"),
        **{f"Tool arguments as {form}": encoding for form, encoding in history.tool_arguments.items()},
        "User header": " ".join(turn_format.user_header)[:80] or "none",
        "Assistant header": " ".join(turn_format.assistant_header)[:80] or "none",
        "End of turn": " ".join(turn_format.end_markers)[:80] or "none",
    }


def _describe_switch(profile: TemplateProfile) -> str:
    switch = profile.switch
    toggles = [f"{toggle.variable} = {json.dumps(toggle.off)} / {json.dumps(toggle.on)}" for toggle in switch.toggles]
    return ", ".join(toggles) or (f"{switch.phrase} in a message" if switch.phrase else "none")


def _describe_retention(retained_by_form: Mapping[str, str | bool], default: str) -> str:
    if not retained_by_form:
        return "an error"
    if retained_by_form.get(IN_FIELD):
        return "kept"
    return f"kept only {INLINE}" if retained_by_form.get(INLINE) else default


def _describe_part(profile: TemplateProfile, probe: str, part: str) -> str:
    if profile.renderings[probe].error:
        return "an error"
    return "left out" if part in profile.dropped_parts[probe] else "rendered"
