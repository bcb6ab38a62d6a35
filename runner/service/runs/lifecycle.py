"""The run lifecycle: submit, inspect, rename, cancel and resume."""

import json
import threading
import time
from collections.abc import Collection
from datetime import datetime
from importlib.metadata import version
from typing import Literal, cast

from pydantic import BaseModel, Field

from thinkworth.db import answers, preferences, reviews, runs
from thinkworth.db.answers import AnswerCounts
from thinkworth.db.store import Store
from thinkworth.db.tables import ACTIVE_STATUSES, AnswerId, AnswerRecord, Run, RunStatus, StoredConfiguration
from thinkworth.runner import formatting
from thinkworth.runner.auth.allowlist import require_allowed_configurations, require_allowed_spec, resolve_api_keys
from thinkworth.runner.auth.roles import get_current_actor, resolve_author
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.importing.limits import MAX_ANSWERS
from thinkworth.runner.llama.client.api_keys import KeysByOrigin, create_server
from thinkworth.runner.llama.client.api_keys import ServerCredentials as ServerCredentials
from thinkworth.runner.llama.client.stream import fix_surrogates
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs import plan
from thinkworth.runner.runs.budgets import append_nominal_budgets, require_budget_support
from thinkworth.runner.runs.metadata import ConfigurationMetadata, needs_load_test
from thinkworth.runner.runs.preference_pairs import list_preference_pairs
from thinkworth.runner.runs.protocol import ANSWERING_STEP, Activity, LiveReply, StopBlocks
from thinkworth.runner.runs.settings import MAX_BUDGET_MESSAGE_LENGTH, MAX_NAME_LENGTH
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.service.change_log import record_change
from thinkworth.runner.service.operations import operation, requires_role
from thinkworth.runner.service.questions.sets import MAX_INT32, QuestionSetService
from thinkworth.runner.service.runs.lease import WATCH_SECONDS, QueueState
from thinkworth.runner.service.runs.live_view import BlockBounds, compute_first_block_bounds


class RunSummary(BaseModel):
    id: int
    name: str
    status: RunStatus
    message: str
    answered: int  # answer count, including server errors
    errors: int
    planned: int
    can_ask: bool  # false for imported runs and replies
    created_at: datetime
    seconds: float
    activity: Activity | None  # None unless the run is executing
    started_by: str | None = None
    position: int | None = None  # one-based queue position; None unless the run is queued
    has_worker: bool = True  # false if the run is active and no worker has a recent heartbeat
    scorer_version: int | None = None  # the scorer version of the stored scores; None if unknown
    previous_scorer_version: int | None = None  # None unless rescoring changed scorer_version
    thinkworth_version: str | None = None  # the release that created the run; None if unknown

    @property
    def is_active(self) -> bool:
        return self.status in ACTIVE_STATUSES

    @property
    def progress(self) -> tuple[str, float | None, str]:
        """The current step, its completed fraction, and a detail text."""
        default_step = f"Waiting for its turn, number {self.position} in the queue" if self.position else "Working"
        activity = self.activity or Activity(step=default_step)
        if not self.has_worker:
            return "Waiting for a worker", None, ""
        if self.status == "cancelling":
            return "Stopping", None, ""
        if activity.step != ANSWERING_STEP:
            return activity.step, activity.done, activity.detail
        seconds = activity.seconds_left
        eta_text = "" if seconds is None else f", about {formatting.format_duration(max(seconds, 10))} left"
        return ANSWERING_STEP, self.answered / self.planned, f"{self.answered:,} of {self.planned:,} answers{eta_text}"


class Submission(ServerCredentials):
    spec: RunSpec


class ModelGrades(BaseModel):
    """Answers to which a model outside Thinkworth gave one grade."""

    judge: str = Field(min_length=1, max_length=MAX_NAME_LENGTH)
    outcome: Literal["correct", "wrong"]
    answer_ids: list[AnswerId]


class ScoredRun(BaseModel):
    spec: RunSpec
    answers: list[AnswerRecord]
    scorer_version: int = Field(default=SCORER_VERSION, ge=1, lt=2**31)  # the client's scorer version
    model_grades: list[ModelGrades] = []  # applied to answers whose outcome is "review"


def parse_stops(run: Run) -> StopBlocks:
    return cast(StopBlocks, json.loads(run.stops or "{}"))


def load_run(store: Store, run_id: int) -> Run:
    if not 0 < run_id < MAX_INT32 or (run := runs.get_run(store, run_id)) is None:
        raise UserError(f"There is no run {run_id}. List them with `thinkworth runs`.")
    return run


class RunOperations:
    def __init__(self, store: Store, sets: QuestionSetService, state: QueueState) -> None:
        self._store, self._sets, self._state = store, sets, state
        self.spec_lock = threading.RLock()  # makes each read, change and write of a stored spec atomic
        self._rename_lock = threading.Lock()  # makes the check of expected_name and the write atomic

    @operation("POST", "/runs")
    def submit_run(self, submission: Submission) -> int:
        """Queue a run and return its id."""
        from thinkworth.runner.runs.prompt_checks import check_prompts  # it loads the template sandbox

        questions = self._load_questions(spec := _validate_spec(submission.spec))
        check_prompts(spec, questions)
        count_planned_answers(append_nominal_budgets(spec), len(questions))  # a sweep must fit the limits too
        run = _create_run(spec, "queued", count_planned_answers(spec, len(questions)))
        entries = plan.plan_run(spec, questions)
        api_keys = submission.bind_to_origins(spec.servers)
        run_id = runs.add_run(self._store, run, plan.to_columns(entries))
        self._state.server_keys[run_id] = api_keys
        return run_id

    @operation("POST", "/scored-runs")
    def save_scored_run(self, scored: ScoredRun) -> int:
        """Store replies that were produced elsewhere as a finished run."""
        # Any other field would let a resumed run bypass the allowlist.
        for configuration in scored.spec.configurations if get_current_actor().role != "operator" else ():
            if configuration != Configuration(name=configuration.name):
                raise UserError(f"The scored configuration {configuration.name!r} may set only a name. Omit the rest.")
        entries = plan.plan_questions(self._load_questions(scored.spec), scored.spec.seed)
        run = _create_run(scored.spec, "finished", len(scored.answers))
        run.scorer_version = scored.scorer_version
        run_id = runs.add_run(self._store, run, plan.to_columns(entries), scored.answers)
        for grades in scored.model_grades:
            reviews.add_overrides(self._store, run_id, grades.answer_ids, grades.outcome, grades.judge, by_model=True)
        preferences.refresh_outcomes(self._store, run_id, list_preference_pairs(scored.spec))
        return run_id

    @operation("GET", "/runs")
    def list_runs(self) -> list[RunSummary]:
        counts, queued_ids = answers.count_answers_by_run(self._store), runs.list_queued_ids(self._store)
        all_runs = runs.list_runs(self._store)
        return [self._build_summary(run, queued_ids, counts.get(run.id, AnswerCounts())) for run in all_runs]

    @operation("POST", "/runs/find", "viewer")
    def find_run(self, name: str) -> RunSummary:
        """Resolve `name`: a run's id, a run's name (the newest match), or `latest`."""
        if name.isdecimal():
            return self.get_run(int(name[:18]))
        for run_id, run_name in runs.get_run_names(self._store).items():
            if name in (run_name, "latest"):
                return self.get_run(run_id)
        raise UserError(f"There is no run {name!r}. List them with `thinkworth runs`.")

    @operation("GET", "/runs/{run_id}")
    def get_run(self, run_id: int) -> RunSummary:
        run = load_run(self._store, run_id)
        queued_ids = runs.list_queued_ids(self._store) if run.status == "queued" else []
        return self._build_summary(run, queued_ids, answers.count_answers(self._store, run_id))

    @operation("GET", "/runs/{run_id}/spec")
    def get_spec(self, run_id: int) -> RunSpec:
        return RunSpec.model_validate_json(load_run(self._store, run_id).spec)

    @operation("GET", "/runs/{run_id}/setups")
    def get_metadata(self, run_id: int) -> dict[int, ConfigurationMetadata]:
        """Return each configuration's resolved metadata by position. The worker stores it before generation."""
        return {
            row.position: ConfigurationMetadata.model_validate_json(row.setup)
            for row in runs.list_configurations(self._store, run_id)
        }

    @operation("POST", "/runs/{run_id}/rename")
    def rename_run(self, run_id: int, name: str, expected_name: str | None = None) -> None:
        """Rename a run. If `expected_name` is given, the run must still have that name."""
        if not 0 < len(name := " ".join(fix_surrogates(name).split())) <= MAX_NAME_LENGTH:
            raise UserError(f"A run's name must have 1 to {MAX_NAME_LENGTH} characters (got {len(name)}).")
        with self._rename_lock:
            if (old_name := load_run(self._store, run_id).name) == name:
                return
            if expected_name not in (None, old_name):
                raise ConflictError(f'Nothing was saved: run {run_id} has since been renamed to "{old_name}".')
            runs.update_run(self._store, run_id, name=name)
            record_change(self._store, f"run:{run_id}", f'Renamed from "{old_name}" to "{name}".')

    @operation("POST", "/runs/{run_id}/cancel")
    def cancel_run(self, run_id: int) -> None:
        """Cancel a run. Its stored answers are preserved."""
        load_run(self._store, run_id)
        if not runs.transition_status(self._store, run_id, ["queued"], "cancelled"):
            status: RunStatus = "cancelling" if self._state.has_worker else "cancelled"
            runs.transition_status(self._store, run_id, ["running"], status)

    @operation("POST", "/runs/{run_id}/resume")
    def resume_run(self, run_id: int, key: ServerCredentials) -> None:
        """Requeue a run for its missing answers, server errors and unfinished judging.

        A run that ended by early stopping continues with its remaining questions.
        """
        if not (summary := self.get_run(run_id)).can_ask:
            raise UserError(f"Run {run_id} came from a file, so it cannot be resumed. Start a new run.")
        api_keys = authorize_resume(self.get_spec(run_id), key)
        needs_load = needs_load_test(self.get_spec(run_id).users, self.get_metadata(run_id).values())
        if summary.status == "finished" and summary.answered - summary.errors >= summary.planned and not needs_load:
            raise UserError(f"Run {run_id} already has all its answers. See `thinkworth report {run_id}`.")
        if summary.status == "finished" and summary.answered < summary.planned:  # requires the anytime-valid test
            runs.update_run(self._store, run_id, looked=True)
        if summary.status == "finished" and self._is_complete_except_stopped(run_id) and not needs_load:
            with self.spec_lock:
                spec = self.get_spec(run_id).model_copy(update={"until_decided": False, "max_expected_loss": None})
                runs.update_run(self._store, run_id, spec=spec.model_dump_json(), stops=None)
        self._state.add_api_keys(run_id, api_keys)
        runs.transition_status(self._store, run_id, ["cancelled", "failed", "finished"], "queued")

    def _load_questions(self, spec: RunSpec) -> list[Question]:
        if not (questions := self._sets.load_questions(spec.set_id, 0, min(spec.limit or MAX_INT32, MAX_INT32))):
            raise UserError(f"The question set with set_id {spec.set_id} has been deleted. Choose another.")
        return questions

    def _is_complete_except_stopped(self, run_id: int) -> bool:
        spec, stop_blocks = self.get_spec(run_id), parse_stops(load_run(self._store, run_id))
        open_blocks = answers.find_incomplete_blocks(self._store, run_id, spec.answers_per_question, 0)
        stop_flags = (block >= stop_blocks.get(category, block + 1) for category, block in open_blocks.items())
        return bool(stop_blocks) and all(stop_flags)

    def _build_summary(self, run: Run, queued_ids: list[int], counts: AnswerCounts) -> RunSummary:
        if (lease := self._state.lease) and (lease.run_id != run.id or lease.is_judge_job):
            lease = None
        return RunSummary(
            id=run.id,
            name=run.name,
            status=cast(RunStatus, run.status),
            message=run.message,
            answered=counts.answer_count,
            errors=counts.error_count,
            planned=run.planned,
            can_ask=not run.imported and not RunSpec.model_validate_json(run.spec).has_imported_replies,
            created_at=run.created_at,
            seconds=run.seconds + (time.monotonic() - lease.started_at if lease else 0),
            activity=lease.activity if lease else None,
            started_by=run.started_by,
            position=queued_ids.index(run.id) + 1 if run.id in queued_ids else None,
            has_worker=run.status not in ACTIVE_STATUSES or self._state.has_worker,
            scorer_version=run.scorer_version,
            previous_scorer_version=run.previous_scorer_version,
            thinkworth_version=run.thinkworth_version,
        )


class RunService(RunOperations):
    load_questions = RunOperations._load_questions

    def verify_budget_servers(self, run_id: int, urls: Collection[str], api_keys: KeysByOrigin) -> None:
        """Require that the run's attached servers at `urls` are up and have budgets, then retain `api_keys`."""
        all_keys = resolve_api_keys(urls, self._state.server_keys.get(run_id, {}) | api_keys)
        for url in urls:
            require_budget_support(create_server(url, all_keys).fetch_properties().kind, url)
        self._state.add_api_keys(run_id, api_keys)

    @requires_role("viewer")
    def get_names(self) -> dict[int, str]:
        """Return run names by id, newest first. Unlike `list_runs`, it reads no answers."""
        return runs.get_run_names(self._store)

    @requires_role("viewer")
    def get_statuses(self) -> dict[int, str]:
        """Return run statuses by id. It reads no answers, so a page can poll it."""
        return runs.get_statuses(self._store)

    @requires_role("viewer")
    def find_latest_configuration(self, model: str) -> StoredConfiguration | None:
        return runs.find_previous_configuration(self._store, model, MAX_INT32)

    @requires_role("viewer")
    def get_revision(self, run_id: int) -> tuple[int, int]:
        """Return a cache key that changes with every write to the run."""
        return self._store.get_revision(run_id)

    @requires_role("viewer")
    def watch_replies(self, run_id: int) -> list[LiveReply]:
        """Return the replies that are streaming. The worker sends them only for WATCH_SECONDS after each call."""
        if (lease := self._state.lease) is None or lease.run_id != run_id:
            return []
        lease.watched_until = time.monotonic() + WATCH_SECONDS
        return lease.replies

    @requires_role("viewer")
    def get_first_block_bounds(self, run_id: int) -> list[BlockBounds]:
        return compute_first_block_bounds(self._store, run_id, self.get_spec(run_id), self.watch_replies(run_id))


def authorize_resume(spec: RunSpec, credentials: ServerCredentials) -> KeysByOrigin:
    """Require that the actor may use the run's models, servers and flags, and return its servers' API keys."""
    require_allowed_configurations(spec)
    return credentials.bind_to_origins(spec.servers)


def _validate_spec(spec: RunSpec) -> RunSpec:
    for configuration in spec.configurations:
        if not (configuration.model and configuration.template and configuration.thinking and configuration.max_tokens):
            raise UserError(f"Configuration {configuration.name!r} must set model, template, thinking and max_tokens.")
        if configuration.sweep and configuration.thinking != "on":
            raise UserError(f'Configuration {configuration.name!r} sets sweep, so its thinking must be "on".')
        if "\0" in configuration.budget_message:
            raise UserError("budget_message must not contain a NUL character. Remove it.")
        if (length := len(configuration.budget_message)) > MAX_BUDGET_MESSAGE_LENGTH:
            raise UserError(f"budget_message must have at most {MAX_BUDGET_MESSAGE_LENGTH} characters (got {length}).")
    require_allowed_spec(spec)
    return spec


def count_planned_answers(spec: RunSpec, question_count: int) -> int:
    if (answer_count := question_count * spec.answers_per_question) > MAX_ANSWERS:
        raise UserError(f"A run has at most {MAX_ANSWERS:,} answers (got {answer_count:,}). Lower limit or repeats.")
    return answer_count


def _create_run(spec: RunSpec, status: RunStatus, planned_count: int) -> Run:
    return Run(
        id=0,
        name=spec.name,
        status=status,
        spec=spec.model_dump_json(),
        set_id=spec.set_id,
        planned=planned_count,
        looked=spec.has_stopping_rule,
        started_by=resolve_author(),
        scorer_version=SCORER_VERSION,
        thinkworth_version=version("thinkworth"),
    )
