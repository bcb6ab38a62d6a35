"""Matching of two runs' configurations, and the diff of their settings."""

import difflib
import json
import shlex
from collections.abc import Sequence
from itertools import product

from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.runs.metadata import ConfigurationMetadata, collect_fingerprint_inputs
from thinkworth.runner.runs.settings import DEFAULT_PROMPT
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.service.results.comparison_models import Difference

UNKNOWN, NONE = "unknown", "none"
_TRAITS_LISTED_BY_VALUE = ("model", "model id", "hash", "template", "build", "kind")
_TRAIT_PREFIX = "Attached server's "
_LABELS = {
    "model": "Model's SHA-256",
    "server_build": "llama-server",
    "template_hash": "Template's SHA-256",
    "system": "System prompt",
    "layout": "Prompt layout",
    "response_format": "Response format",
    "verbatim": "Verbatim",
    "flags": "Server flags",
    "chat_template_kwargs": "Template arguments",
    "reasoning_budget_message": "Budget's closing message",
    "max_tokens": "Token cap",
}


def match_configurations(old_run: Sequence[Configuration], new_run: Sequence[Configuration]) -> list[tuple[int, int]]:
    """Pair positions with the same template and thinking mode. Prompt, model or name must break any tie."""
    matches: dict[int, int] = {}
    for by_prompt, by_model, by_name in product((True, False), repeat=3):
        groups: dict[object, tuple[list[int], list[int]]] = {}
        matched_positions = set(matches.values()), set(matches)
        for run_index, configurations in enumerate([old_run, new_run]):
            for position, configuration in enumerate(configurations):
                template, name = configuration.template, configuration.name
                kind = (template.name, configuration.mode) if template else name  # imported replies have neither
                prompt, model = configuration.prompt or DEFAULT_PROMPT, get_short_name(configuration.model or "")
                key = kind, by_prompt and prompt, by_model and model, by_name and name
                if position not in matched_positions[run_index]:
                    groups.setdefault(key, ([], []))[run_index].append(position)
        matches |= {new_ids[0]: old_ids[0] for old_ids, new_ids in groups.values() if len(old_ids) == len(new_ids) == 1}
    return [(old_position, new_position) for new_position, old_position in sorted(matches.items())]


def diff_configurations(
    old_entry: tuple[Configuration, ConfigurationMetadata | None],
    new_entry: tuple[Configuration, ConfigurationMetadata | None],
) -> list[Difference]:
    include_flags = all(metadata and metadata.attached_flags is not None for _, metadata in (old_entry, new_entry))
    old_values, new_values = _list_settings(*old_entry, include_flags), _list_settings(*new_entry, include_flags)
    default = NONE if old_entry[1] and new_entry[1] else UNKNOWN
    pairs = ((name, old_values.get(name, default), new_values.get(name, default)) for name in old_values | new_values)
    return [
        Difference(setting=name, before=old_value, after=new_value)
        for name, old_value, new_value in pairs
        # A trait that only one run recorded is not known to differ.
        if old_value != new_value and not (name.startswith(_TRAIT_PREFIX) and default in (old_value, new_value))
    ]


def _list_settings(
    configuration: Configuration, metadata: ConfigurationMetadata | None, include_flags: bool
) -> dict[str, str]:
    """List the configuration's display names, every input of its fingerprint, and its server's traits."""
    settings: dict[str, object] = {
        "Model": configuration.model_label or (metadata and metadata.model_label) or configuration.model,
        "Template": configuration.template and configuration.template.name,
        "Prompt": configuration.template and (configuration.prompt or DEFAULT_PROMPT),
        "Thinking": configuration.mode,
    }
    if metadata:
        inputs = collect_fingerprint_inputs(metadata, UNKNOWN, configuration.system)._asdict()
        # A request's "model" field names the model on a router, and must not replace the hash.
        request = {"served model" if name == "model" else name: value for name, value in inputs.pop("request").items()}
        prompt_options = inputs.pop("prompt_options")
        for name, value in (inputs | prompt_options | request).items():
            label = f"Sampling: {name}" if name in Sampling.model_fields else _LABELS.get(name, f"Request: {name}")
            settings[label] = _format_value(value)
        traits = {name: value for name, value in metadata.traits.items() if name not in _TRAITS_LISTED_BY_VALUE}
        settings |= {_TRAIT_PREFIX + name: f"hash {value}" for name, value in traits.items()}
        if metadata.attached_flags is not None and include_flags:
            settings[f"{_TRAIT_PREFIX}flags"] = f"{metadata.attached_flags or NONE} (hash {traits.get('flags')})"
        settings["Hardware"] = metadata.hardware or metadata.machine
    return {name: UNKNOWN if value is None else str(value) for name, value in settings.items()}


def _format_value(value: object) -> str:
    if isinstance(value, list):
        return shlex.join(map(str, value)) or NONE
    if isinstance(value, dict | bool):
        return json.dumps(value, sort_keys=True)
    return NONE if value is None else str(value)


def diff_templates(old_metadata: ConfigurationMetadata | None, new_metadata: ConfigurationMetadata | None) -> str:
    if old_metadata is None or new_metadata is None:
        return ""
    old_lines, new_lines = old_metadata.template_text.split("\n"), new_metadata.template_text.split("\n")
    return "\n".join(difflib.unified_diff(old_lines, new_lines, "before", "after", lineterm=""))
