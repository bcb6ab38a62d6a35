"""Choose the budgets to add to a stored run, for a sweep or on a user's request."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING

from thinkworth.db import answers, runs
from thinkworth.db.store import Store
from thinkworth.db.tables import PlanEntry
from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import filter_faults
from thinkworth.runner.runs import budgets
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.settings import DEFAULT_BUDGET_MESSAGE
from thinkworth.runner.runs.spec import Configuration, RunSpec

if TYPE_CHECKING:
    import pandas as pd

MIN_PILOT_SIZE = 20  # question count


def select_pilot(plan: Sequence[PlanEntry]) -> list[PlanEntry]:
    """Return the entries of the fewest leading blocks that have MIN_PILOT_SIZE questions, or all of `plan`."""
    last_block = sorted(entry.block for entry in plan)[:MIN_PILOT_SIZE][-1]
    return [entry for entry in plan if entry.block <= last_block]


class BudgetPlanner:
    def __init__(self, store: Store, run_id: int, spec: RunSpec, metadata: Mapping[int, ConfigurationMetadata]) -> None:
        self._store, self._run_id, self._spec, self._metadata = store, run_id, spec, metadata
        self._metrics = answers.load_metrics(store, run_id)

    def plan_sweep(self) -> RunSpec:
        """Return the spec with its pending sweeps' budgets. Raise UserError if their pilot has no reply."""
        positions = self._spec.pending_sweep_positions
        if all(self._select_replies(position).empty for position in positions):
            cause = "".join(f" {error.message}" for error in answers.summarize_errors(self._store, self._run_id)[:1])
            raise UserError(f"Every request with thinking on failed, so the sweep cannot choose budgets.{cause}")
        choices = {position: self._choose_budgets(position) for position in self._filter_fault_free(positions)}
        return budgets.end_sweeps(self._append_budgets(choices))

    def plan_addition(self, modes: Sequence[str]) -> RunSpec:
        """Return the spec with `modes`, each a budget or "sweep", for every fault-free "on" configuration."""
        from thinkworth.runner.runs.grid import parse_thinking_mode

        configurations, choices = self._spec.configurations, dict[int, list[int]]()
        positions = self._filter_fault_free(index for index, entry in enumerate(configurations) if entry.mode == "on")
        if not positions:
            raise UserError(
                f"Run {self._run_id} has no replies from a fault-free configuration with thinking on, which budgets "
                "are added to. Start a new run with those budgets."
            )
        for position in positions:
            choices[position] = []
            for text in modes:
                if (mode := parse_thinking_mode(text, configurations[position].max_tokens or 0)) == budgets.SWEEP_MODE:
                    choices[position] += self._choose_budgets(position)
                elif mode.isdecimal():
                    choices[position].append(int(mode))
                else:
                    raise UserError(f"Only budgets can be added to a run (got {text!r}). Use a number or sweep.")
        if not any(choices.values()):
            raise UserError(
                f"The thinking or the token cap of run {self._run_id} is too short for a sweep. Name a budget."
            )
        if (spec := self._append_budgets(choices)).configurations == configurations:
            raise UserError(f"Run {self._run_id} already has those budgets. Choose others.")
        return spec

    def _append_budgets(self, choices: Mapping[int, Sequence[int]]) -> RunSpec:
        answered_blocks = int(self._metrics["block"].max()) + 1
        return budgets.append_budgets(self._spec, choices).model_copy(update={"min_stop_block": answered_blocks})

    def _select_replies(self, position: int) -> pd.DataFrame:
        return self._metrics[(self._metrics["configuration"] == position) & (self._metrics["outcome"] != "error")]

    def _filter_fault_free(self, positions: Iterable[int]) -> list[int]:
        """Return the `positions` that have replies, and no fault in their template or in those replies."""
        from thinkworth.runner.templates.checks.replies import check_replies

        def is_fault_free(position: int, configuration: Configuration) -> bool:
            if (replies := self._select_replies(position)).empty:
                return False
            findings = check_replies(replies, mode=configuration.thinking, max_tokens=configuration.shared_max_tokens)
            return not filter_faults([*self._metadata[position].findings, *findings])

        return [position for position in positions if is_fault_free(position, self._spec.configurations[position])]

    def _choose_budgets(self, position: int) -> list[int]:
        import numpy as np

        from thinkworth.runner.templates.checks.replies import CHARACTERS_PER_TOKEN
        from thinkworth.runner.verdict.recommendation.budget_choice import choose_sweep_budgets, list_feasible_budgets

        configuration, replies = self._spec.configurations[position], self._select_replies(position)
        thinking_lengths, answer_lengths = (
            np.asarray(
                replies[f"{part}_tokens"].astype(float).fillna(replies[f"{part}_chars"] / CHARACTERS_PER_TOKEN),
                np.float64,
            )
            for part in ("thinking", "answer")
        )
        is_complete = ((replies["finish_reason"] != "length") & (replies["answer_chars"] > 0)).to_numpy(bool)
        extra_bytes = max(len(configuration.budget_message.encode()) - len(DEFAULT_BUDGET_MESSAGE), 0)
        max_tokens = (configuration.max_tokens or 0) - extra_bytes / CHARACTERS_PER_TOKEN
        feasible_budgets = list_feasible_budgets(answer_lengths[is_complete], max_tokens)
        return choose_sweep_budgets(thinking_lengths, feasible_budgets, budgets.MAX_SWEEP_BUDGETS)


def count_run_questions(store: Store, run_id: int) -> int:
    return sum(runs.get_block_sizes(store, run_id))
