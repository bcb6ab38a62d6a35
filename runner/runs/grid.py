"""Expand lists of models, templates, prompts and thinking modes into named configurations."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain, count, product
from typing import Any, NamedTuple

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.policy.router import POLICY_MODE, Policy
from thinkworth.runner.runs.attached_server import AttachedServer, group_into_pools, inspect_server, label_models
from thinkworth.runner.runs.budgets import SWEEP_MODE, require_budget_support
from thinkworth.runner.runs.configuration_names import resolve_configuration_name
from thinkworth.runner.runs.response_schema import to_response_format
from thinkworth.runner.runs.settings import (
    BUILT_IN_PROMPTS,
    DEFAULT_PROMPT,
    MAX_NAME_LENGTH,
    OWN_TEMPLATE,
    GridSettings,
    OperatorSettings,
    PromptVariant,
    RunSettings,
    SharedSettings,
)
from thinkworth.runner.runs.spec import Configuration, RunSpec, TemplateChoice
from thinkworth.runner.validation import translate_validation_errors

EFFORT_LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
_MODE_ALIASES = {"true": "on", "false": "off"}


class Grid(GridSettings, frozen=True):
    """The Cartesian product of models (normalized identifiers) or servers, templates, prompts and thinking modes."""

    servers: Sequence[Server] = ()
    templates: Sequence[TemplateChoice] = (TemplateChoice(),)
    prompts: Sequence[PromptVariant] = (BUILT_IN_PROMPTS[DEFAULT_PROMPT],)
    sampling: Sampling = Sampling()
    flags: tuple[str, ...] = ()
    name: str = ""


def resolve_prompt(prompt: str | PromptVariant) -> PromptVariant:
    """Return `prompt`, or the built-in prompt with that name."""
    if isinstance(prompt, PromptVariant):
        return prompt
    if prompt not in BUILT_IN_PROMPTS:
        raise UserError(f"There is no prompt {prompt!r}. Use {', '.join(BUILT_IN_PROMPTS)} or a layout of your own.")
    return BUILT_IN_PROMPTS[prompt]


def parse_thinking_mode(text: str, max_tokens: int) -> str:
    mode = _MODE_ALIASES.get(normalized_text := text.strip().lower(), normalized_text)
    if mode in ("off", "on", SWEEP_MODE, *EFFORT_LEVELS):
        return mode
    if not re.fullmatch(r"[0-9]{1,9}", mode):
        raise UserError(
            f"{text!r} is not a thinking mode. Use off, on, a budget such as 256, sweep or an effort such as low."
        )
    if int(mode) >= max_tokens:
        raise UserError(f"The thinking budget {mode} leaves no room for an answer. Raise max_tokens ({max_tokens}).")
    return str(int(mode))


class _Target(NamedTuple):
    model: str
    server: str | None
    template: TemplateChoice
    replicas: tuple[str, ...] = ()


def build_configurations(grids: Sequence[Grid]) -> tuple[Configuration, ...]:
    pools = [
        group_into_pools(map(inspect_server, _deduplicate(grid.servers)), allow_unverified=grid.pool) for grid in grids
    ]
    labels = label_models(list({pool[0].server.url: pool[0] for pool in chain(*pools)}.values()))
    targets = list(map(_build_targets, grids, pools, strict=True))
    all_targets = _deduplicate(chain(*targets))
    has_many_models = len({labels.get(target.server or "", target.model) for target in all_targets}) > 1
    prompts = _list_prompts(grids)
    has_prompt_names, has_many_prompts = prompts != [BUILT_IN_PROMPTS[DEFAULT_PROMPT]], len(prompts) > 1
    variants: dict[str, int] = {}
    drafts: list[dict[str, Any]] = []
    names = []
    for grid, grid_targets, grid_pools in zip(grids, targets, pools, strict=True):
        modes, is_sweep = _resolve_modes(grid, grid_pools)
        policy = None if grid.policy is None else Policy(grid.policy).to_json()
        modes += [POLICY_MODE] if policy else []
        fields = {
            name: getattr(grid, name) for name in ("sampling", "max_tokens", "budget_message", "flags", "verbatim")
        }
        fields["response_format"] = None if grid.response_schema is None else to_response_format(grid.response_schema)
        fields["system"] = grid.system or None
        fields["variant"] = variants.setdefault(repr(fields), len(variants))
        grid_label = grid.name or " ".join(map(get_short_name, grid.flags))
        combinations = list(product(grid_targets, _deduplicate(grid.prompts), modes))
        for target, prompt, mode in combinations:
            template, label = _disambiguate_template(target, all_targets), labels.get(target.server or "")
            model = (label or get_short_name(target.model)) if has_many_models else None
            suffix = _format_configuration_name(template.name, prompt.name if has_many_prompts else None, mode)
            name = ", ".join(filter(None, [model, grid_label, suffix]))
            names.append(grid.name if grid.name and len(combinations) == 1 else name)
            draft = fields | target._asdict() | {"model_label": label, "template": template, "thinking": mode}
            draft |= {"prompt": prompt.name if has_prompt_names else None, "layout": prompt.layout or None}
            draft["sweep"] = "pending" if is_sweep and mode == "on" else None
            draft |= {"thinking": "on", "policy": policy} if mode == POLICY_MODE else {}
            drafts.append(draft if prompt.system is None else draft | {"system": prompt.system or None})
    with translate_validation_errors("the configurations"):
        named_drafts = zip(_number_duplicates(names), drafts, strict=True)
        return tuple(Configuration(name=name, **draft) for name, draft in named_drafts)


def _resolve_modes(grid: Grid, pools: list[list[AttachedServer]]) -> tuple[list[str], bool]:
    """Return the grid's distinct modes, with off and on in place of a sweep, and whether it has a sweep."""
    modes = [parse_thinking_mode(mode, grid.max_tokens) for mode in grid.thinking]
    for server in chain(*pools) if SWEEP_MODE in modes else ():
        require_budget_support(server.properties.kind, server.server.url)
    return _deduplicate(
        chain(*(("off", "on") if mode == SWEEP_MODE else (mode,) for mode in modes))
    ), SWEEP_MODE in modes


def _list_prompts(grids: Sequence[Grid]) -> list[PromptVariant]:
    """Return the distinct prompts. Their names must be unique, since comparisons match by name."""
    prompts = _deduplicate(prompt for grid in grids for prompt in grid.prompts)
    if duplicates := [name for name, count in Counter(prompt.name for prompt in prompts).items() if count > 1]:
        raise UserError(f"Two different prompts have the name {duplicates[0]!r}. Give each a unique name.")
    return prompts


def _build_targets(grid: Grid, pools: list[list[AttachedServer]]) -> list[_Target]:
    if not (grid.models or grid.servers) or not grid.templates or not grid.thinking:
        raise UserError("Choose at least one model or server, one template and one thinking mode.")
    if not grid.prompts:
        raise UserError(f"Choose at least one prompt, such as {DEFAULT_PROMPT}.")
    if grid.flags and grid.servers:
        raise UserError("flags cannot be applied to a running server. Use --model to let Thinkworth start one.")
    managed_targets = [_Target(model, None, template) for model, template in product(grid.models, grid.templates)]
    return _deduplicate([*managed_targets, *_build_attached_targets(grid, pools)])


def _disambiguate_template(target: _Target, all_targets: Sequence[_Target]) -> TemplateChoice:
    """Number templates that share a name and model but differ in text, since comparisons match by name."""
    template = target.template
    peers = [peer for peer in all_targets if (peer.model, peer.template.name) == (target.model, template.name)]
    texts = _deduplicate(peer.template.text for peer in peers)
    if len(texts) == 1 or template.name == OWN_TEMPLATE:
        return template
    return template.model_copy(update={"name": f"{template.name} {texts.index(template.text) + 1}"})


def _number_duplicates(names: Sequence[str]) -> list[str]:
    counters = {name: count(1) for name, name_count in Counter(names).items() if name_count > 1}
    return [f"{name} ({next(counters[name])})" if name in counters else name for name in names]


def _build_attached_targets(grid: Grid, pools: list[list[AttachedServer]]) -> list[_Target]:
    """Build one target per pool, with the template that its servers were started with."""
    for template in grid.templates if pools else ():
        if template.text is not None and not any(server.uses_template(template.text) for server in chain(*pools)):
            raise UserError(
                f"The template {template.name} cannot be applied to a running server: llama-server fixes its template "
                "when it starts. Start another with that template and name it in a second --server, or use --model "
                "to let Thinkworth start them."
            )
    targets = []
    for primary, *replicas in pools:
        matches = (template for template in grid.templates if primary.uses_template(template.text))
        replica_urls = tuple(replica.server.url for replica in replicas)
        targets.append(_Target(primary.model, primary.server.url, next(matches, primary.template_choice), replica_urls))
    return targets


def _format_configuration_name(template: str, prompt: str | None, mode: str) -> str:
    prefix = "budget" if mode.isdecimal() else "effort" if mode in EFFORT_LEVELS else "thinking"
    parts = [
        "own template" if template == OWN_TEMPLATE else template,
        prompt and f"{prompt} prompt",
        "routing policy" if mode == POLICY_MODE else f"{prefix} {mode}",
    ]
    return ", ".join(filter(None, parts))


def build_spec(
    settings: SharedSettings, configurations: tuple[Configuration, ...], set_id: int, set_name: str
) -> RunSpec:
    """Build the spec to store. Its default name lists the models and the question set."""
    models = _deduplicate(get_short_name(configuration.model or "") for configuration in configurations)
    default_name = f"{' and '.join(models) if len(models) < 3 else f'{len(models)} models'} on {set_name}"
    name = settings.name.strip() or default_name[:MAX_NAME_LENGTH]
    stored_settings = settings.select_fields(RunSettings, OperatorSettings)
    if settings.baseline is not None:
        names = [configuration.name for configuration in configurations]
        stored_settings["baseline"] = resolve_configuration_name(names, settings.baseline)
    with translate_validation_errors("the run's settings"):
        return RunSpec(name=name, configurations=configurations, set_id=set_id, **stored_settings)


def _deduplicate[T](values: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(values))
