"""Operations that follow a verdict: set the criteria and baseline, add questions or budgets, record the decision."""

import hashlib
from datetime import UTC, datetime

from pydantic import BaseModel, Field

from thinkworth.db import preferences, question_sets, runs
from thinkworth.db.store import Store
from thinkworth.runner.auth.roles import resolve_author
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.llama.client.api_keys import ServerCredentials
from thinkworth.runner.questions import suite
from thinkworth.runner.runs import plan
from thinkworth.runner.runs.configuration_names import resolve_configuration_name
from thinkworth.runner.runs.preference_pairs import list_preference_pairs
from thinkworth.runner.runs.spec import MAX_CONFIGURATIONS
from thinkworth.runner.service.change_log import record_change
from thinkworth.runner.service.operations import operation
from thinkworth.runner.service.questions.sets import BUILT_IN_SOURCE, QuestionSetService, SetSummary
from thinkworth.runner.service.runs.added_budgets import BudgetPlanner, count_run_questions
from thinkworth.runner.service.runs.lifecycle import (
    RunService,
    authorize_resume,
    count_planned_answers,
    load_run,
    parse_stops,
)
from thinkworth.runner.service.runs.stopped_questions import count_stopped_questions, postpone_stops
from thinkworth.runner.verdict.inputs import Criteria


class TeamDecision(BaseModel, extra="forbid"):
    configuration: str
    note: str = Field(default="", max_length=5000)
    who: str = Field(default="", max_length=100)
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))


class Baseline(BaseModel, extra="forbid"):
    configuration: str | None  # a name in any unambiguous short form; None pairs the configurations automatically


def compute_version(record: Criteria | Baseline | TeamDecision | None) -> str:
    """Return a hash of the record, which a writer passes as `expected_version` to detect a concurrent change."""
    return hashlib.blake2b(record.model_dump_json().encode() if record else b"", digest_size=8).hexdigest()


def describe_criteria(criteria: Criteria) -> dict[str, str]:
    """Return each criterion's value as text, by its label."""
    max_latency, floor, price = criteria.longest_wait_s, criteria.accuracy_floor, criteria.hourly_price
    margin = f"{criteria.margin * 100:g}"
    return {
        "Gain worth paying for": f"{margin} {'point' if margin == '1' else 'points'}",
        "p95 wait limit": "any" if max_latency is None else f"{max_latency:g} s",
        "Lowest accuracy": "any" if floor is None else f"{floor * 100:g}%",
        "Price of a machine-hour": "none" if price is None else f"{price:g}",
        "Token cap is a real limit": "yes" if criteria.cap_is_limit else "no",
    }


def _describe_baseline(name: str | None) -> str:
    return "automatic pairing" if name is None else f'"{name}"'


def _describe_decision(decision: TeamDecision) -> str:
    """Format `decision` with its author, date and note, since an imported or old decision has no log entry."""
    reason = f": {decision.note}" if decision.note else "."
    return f'"{decision.configuration}", which {decision.who} chose on {decision.at.astimezone():%d %b %Y}{reason}'


class Extension(ServerCredentials):
    questions: int = Field(ge=1)


class BudgetAddition(ServerCredentials):
    thinking: list[str] = Field(max_length=MAX_CONFIGURATIONS, description="Token budgets, or sweep to choose them.")
    expected_configurations: int | None = None  # if set, the run must still have this many configurations


class DecisionService:
    def __init__(self, store: Store, run_service: RunService, sets: QuestionSetService) -> None:
        self._store, self._runs, self._sets = store, run_service, sets
        self._lock = run_service.spec_lock  # also makes a version check and its write atomic

    @operation("PUT", "/runs/{run_id}/criteria")
    def set_criteria(self, run_id: int, criteria: Criteria, expected_version: str | None = None) -> None:
        """Set the criteria of the run's verdicts, for all users."""
        with self._lock:
            spec = self._runs.get_spec(run_id)
            if expected_version not in (None, compute_version(spec.criteria)):
                raise ConflictError("Nothing was saved: somebody else has changed the criteria since you opened them.")
            runs.update_run(self._store, run_id, spec=spec.model_copy(update={"criteria": criteria}).model_dump_json())
            old_values, new_values = describe_criteria(spec.criteria), describe_criteria(criteria)
            changed_labels = [label for label in new_values if old_values[label] != new_values[label]]
            if differences := [f"{label}: {old_values[label]} → {new_values[label]}." for label in changed_labels]:
                record_change(self._store, f"run:{run_id}", f"Changed the criteria. {' '.join(differences)}")

    @operation("PUT", "/runs/{run_id}/baseline")
    def set_baseline(self, run_id: int, baseline: Baseline, expected_version: str | None = None) -> None:
        """Set the configuration that all others are compared with, for all users."""
        with self._lock:
            spec = self._runs.get_spec(run_id)
            names = [configuration.name for configuration in spec.configurations]
            name = None if baseline.configuration is None else resolve_configuration_name(names, baseline.configuration)
            old_value = _describe_baseline(spec.baseline)
            if name == spec.baseline:
                return
            if expected_version not in (None, compute_version(Baseline(configuration=spec.baseline))):
                raise ConflictError(f"Nothing was saved: somebody else has since changed the baseline to {old_value}.")
            spec = spec.model_copy(update={"baseline": name})
            runs.update_run(self._store, run_id, spec=spec.model_dump_json())
            preferences.refresh_outcomes(self._store, run_id, list_preference_pairs(spec))
            summary = f"Changed the baseline from {old_value} to {_describe_baseline(name)}."
            record_change(self._store, f"run:{run_id}", summary)

    @operation("PUT", "/runs/{run_id}/decision")
    def record_decision(self, run_id: int, decision: TeamDecision, expected_version: str | None = None) -> None:
        names = [configuration.name for configuration in self._runs.get_spec(run_id).configurations]
        if decision.configuration not in names:
            raise UserError(f"Run {run_id} has no configuration {decision.configuration!r}. Choose from {names}.")
        decision = decision.model_copy(update={"who": resolve_author(decision.who)})
        with self._lock:
            old_decision = self._load_unchanged_decision(run_id, expected_version)
            runs.update_run(self._store, run_id, decision=decision.model_dump_json())
            summary = f'Decided on "{decision.configuration}"{f": {decision.note}" if decision.note else "."}'
            summary += f"\nThis replaced {_describe_decision(old_decision)}" if old_decision else ""
            record_change(self._store, f"run:{run_id}", summary, decision.who)

    @operation("DELETE", "/runs/{run_id}/decision")
    def withdraw_decision(self, run_id: int, expected_version: str | None = None) -> None:
        """Remove the run's decision. The change log retains it."""
        with self._lock:
            if not (old_decision := self._load_unchanged_decision(run_id, expected_version)):
                raise ConflictError(f"Run {run_id} has no decision. Somebody may have withdrawn it already.")
            runs.update_run(self._store, run_id, decision=None)
            record_change(self._store, f"run:{run_id}", f"Withdrew the decision for {_describe_decision(old_decision)}")

    def _load_unchanged_decision(self, run_id: int, expected_version: str | None) -> TeamDecision | None:
        """Return the stored decision, if any. Raise ConflictError if its version is not `expected_version`."""
        stored_json = load_run(self._store, run_id).decision
        decision = TeamDecision.model_validate_json(stored_json) if stored_json else None
        if decision and expected_version not in (None, compute_version(decision)):
            raise ConflictError(f'Nothing was saved: {decision.who} has since recorded "{decision.configuration}".')
        return decision

    @operation("GET", "/runs/{run_id}/spare-questions")
    def count_unasked_questions(self, run_id: int) -> int:
        """Return the number of questions that the run can be extended by."""
        stopped_count = count_stopped_questions(self._store, run_id)
        asked_count, current_set = self._get_asked_count_and_set(run_id)
        if current_set.source == BUILT_IN_SOURCE:
            return suite.MAX_SIZE - asked_count + stopped_count
        return self._find_extended_set(current_set, asked_count).size - asked_count + stopped_count

    @operation("POST", "/runs/{run_id}/extend")
    def extend_run(self, run_id: int, extension: Extension) -> None:
        """Ask more questions, starting with those that early stopping skipped. Verdicts are then anytime-valid."""
        with self._lock:
            self._extend_plan(run_id, extension)

    @operation("POST", "/runs/{run_id}/budgets")
    def add_budgets(self, run_id: int, addition: BudgetAddition) -> None:
        """Add budgets to each fault-free "on" configuration, and queue the run. Verdicts are then anytime-valid."""
        if not addition.thinking:
            raise UserError("Name at least one budget, such as 256, or sweep.")
        if not self._runs.get_run(run_id).can_ask:
            raise UserError(f"Run {run_id} came from a file, so budgets cannot be added. Start a new run.")
        api_keys = authorize_resume(spec := self._runs.get_spec(run_id), addition)
        # A configuration cannot be removed again, so its server is verified first.
        urls = {entry.server for entry in spec.configurations if entry.server and entry.mode == "on"}
        self._runs.verify_budget_servers(run_id, urls, api_keys)
        active_error = ConflictError(f"No budgets were added: run {run_id} is active. Wait until it ends.")
        with self._lock:
            old_count = len((spec := self._runs.get_spec(run_id)).configurations)
            if addition.expected_configurations not in (None, old_count):
                raise ConflictError(f"No budgets were added: another user has since added some to run {run_id}.")
            if self._runs.get_run(run_id).is_active:
                raise active_error
            if spec.pending_sweep_positions:
                raise UserError(f"The sweep of run {run_id} has yet to choose its budgets. Resume the run first.")
            planner = BudgetPlanner(self._store, run_id, spec, self._runs.get_metadata(run_id))
            spec = planner.plan_addition(addition.thinking)
            answer_count = count_planned_answers(spec, count_run_questions(self._store, run_id))
            if not runs.requeue_with_spec(self._store, run_id, spec=spec.model_dump_json(), planned_count=answer_count):
                raise active_error
        budgets = ", ".join(dict.fromkeys(str(entry.budget) for entry in spec.configurations[old_count:]))
        record_change(self._store, f"run:{run_id}", f"Added thinking budgets: {budgets}.")

    def _extend_plan(self, run_id: int, extension: Extension) -> None:
        spec = self._runs.get_spec(run_id)
        if not (run := self._runs.get_run(run_id)).can_ask or run.is_active:
            raise UserError(f"Run {run_id} is active or imported, so it cannot be extended. Wait, or start a new run.")
        authorize_resume(spec, extension)  # authorize before changing the plan
        if extension.questions > (unused_count := self.count_unasked_questions(run_id)):
            raise UserError(f"The set has only {unused_count:,} more questions. Add some at its end, as a new version.")
        if extension.questions <= (stopped_count := count_stopped_questions(self._store, run_id)):
            postpone_stops(self._store, run_id, extension.questions)
            self._runs.resume_run(run_id, extension)
            return
        asked_count, current_set = self._get_asked_count_and_set(run_id)
        new_size = asked_count + extension.questions - stopped_count
        if current_set.source != BUILT_IN_SOURCE:
            extended_set = self._find_extended_set(current_set, asked_count)
        elif new_size > current_set.size:
            extended_set = self._sets.find_set(suite.replace_size(current_set.name, new_size))
        else:
            extended_set = current_set
        if not question_sets.has_common_prefix(self._store, current_set.id, extended_set.id, asked_count):
            raise UserError("The built-in suite has changed since this run. Start a new run at a larger size.")
        spec = spec.model_copy(update={"set_id": extended_set.id, "limit": new_size})
        entries = plan.plan_run(spec, self._runs.load_questions(spec), runs.load_plan(self._store, run_id))
        if spec.max_expected_loss is not None or parse_stops(load_run(self._store, run_id)):
            # Otherwise the stopping rule would skip the added questions, on the evidence of the existing answers.
            spec = spec.model_copy(update={"until_decided": False, "max_expected_loss": None})
        spec_json, answer_count = spec.model_dump_json(), count_planned_answers(spec, new_size)
        columns, set_id = plan.to_columns(entries), extended_set.id
        runs.extend_run(self._store, run_id, columns, set_id=set_id, spec=spec_json, planned_count=answer_count)
        runs.update_run(self._store, run_id, stops=None)
        self._runs.resume_run(run_id, extension)

    def _get_asked_count_and_set(self, run_id: int) -> tuple[int, SetSummary]:
        return count_run_questions(self._store, run_id), self._sets.get_set(self._runs.get_spec(run_id).set_id)

    def _find_extended_set(self, current_set: SetSummary, asked_count: int) -> SetSummary:
        """Return the set's latest version if it is longer and has the same first `asked_count` questions."""
        versions = (version for version in self._sets.list_versions() if version.name == current_set.name)
        if (latest_set := next(versions, current_set)).size <= current_set.size:
            return current_set
        has_prefix = question_sets.has_common_prefix(self._store, current_set.id, latest_set.id, asked_count)
        return latest_set if has_prefix else current_set
