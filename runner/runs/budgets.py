"""Append budget configurations to a run's specification. Existing names and positions never change."""

from collections.abc import Mapping, Sequence
from itertools import chain, count

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import ServerKind
from thinkworth.runner.runs.settings import MAX_NAME_LENGTH
from thinkworth.runner.runs.spec import MAX_CONFIGURATIONS, Configuration, RunSpec

SWEEP_MODE = "sweep"
MAX_SWEEP_BUDGETS = 5
_NOMINAL_BUDGET_DIVISORS = (64, 32, 16, 8, 4)  # of max_tokens


def require_budget_support(kind: ServerKind, url: str) -> None:
    if kind not in ("llama-server", "vLLM"):
        raise UserError(f"The server at {url} ({kind}) has no thinking budgets. Use off, on or an effort level.")


def append_budgets(spec: RunSpec, budgets_by_position: Mapping[int, Sequence[int]]) -> RunSpec:
    """Return `spec` with a copy of the configuration at each position for each budget that it lacks."""
    configurations, stage = list(spec.configurations), 1 + max(entry.stage for entry in spec.configurations)
    for position, budgets in budgets_by_position.items():
        source = spec.configurations[position]
        existing_budgets = {entry.budget for entry in configurations if _differs_only_in_mode(entry, source)}
        for budget in sorted(set(budgets) - existing_budgets):
            name = _name_budget(source.name, budget, {entry.name for entry in configurations})
            fields = {"name": name, "thinking": str(budget), "sweep": None, "stage": stage}
            configurations.append(source.model_copy(update=fields))
    _require_configuration_count(len(configurations))
    return spec.model_copy(update={"configurations": tuple(configurations)})


def append_nominal_budgets(spec: RunSpec) -> RunSpec:
    """Return `spec` with typical budgets for its pending sweeps, to estimate its size before they are chosen."""
    positions = spec.pending_sweep_positions
    _require_configuration_count(len(spec.configurations) + MAX_SWEEP_BUDGETS * len(positions))
    limits = {position: spec.configurations[position].max_tokens or 0 for position in positions}
    return append_budgets(
        spec, {position: [limits[position] // divisor for divisor in _NOMINAL_BUDGET_DIVISORS] for position in limits}
    )


def end_sweeps(spec: RunSpec) -> RunSpec:
    configurations = (entry.model_copy(update={"sweep": entry.sweep and "done"}) for entry in spec.configurations)
    return spec.model_copy(update={"configurations": tuple(configurations)})


def describe_empty_sweeps(spec: RunSpec) -> list[str]:
    """Return a sentence for each configuration for which a sweep chose no budget."""
    budget_configurations = [entry for entry in spec.configurations if entry.budget is not None]
    return [
        f'The sweep chose no budget for "{source.name}": it has a fault, or its thinking or token cap is too short.'
        for source in spec.configurations
        if source.sweep == "done" and not any(_differs_only_in_mode(entry, source) for entry in budget_configurations)
    ]


def _require_configuration_count(configuration_count: int) -> None:
    if configuration_count > MAX_CONFIGURATIONS:
        raise UserError(
            f"A run has at most {MAX_CONFIGURATIONS} configurations (got {configuration_count} with these budgets). "
            "Name fewer budgets, or compare fewer models, templates and prompts."
        )


def _differs_only_in_mode(left: Configuration, right: Configuration) -> bool:
    return all(
        value == getattr(right, name) for name, value in left if name not in ("name", "thinking", "sweep", "stage")
    )


def _name_budget(source_name: str, budget: int, used_names: set[str]) -> str:
    """Name a budget as a grid would have. A custom `source_name` gets a suffix, and a duplicate gets a number."""
    prefix, mode, suffix = source_name.rpartition("thinking on")
    name = f"{prefix}budget {budget}{suffix}" if mode else f"{source_name}, budget {budget}"
    names = chain([name], (f"{name} ({number})" for number in count(2)))
    return next(name for name in (name[-MAX_NAME_LENGTH:] for name in names) if name not in used_names)
