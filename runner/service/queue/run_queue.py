"""The server side of the run queue: workers claim runs and judge jobs from it, and upload their results to it."""

import re
import secrets
import threading
import time
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from thinkworth.db import answers, judging, preferences, runs
from thinkworth.db.runs import QueueEntry
from thinkworth.db.store import Store
from thinkworth.db.tables import AnswerRecord, JudgeJob, RunStatus, StoredConfiguration
from thinkworth.runner.auth.allowlist import resolve_api_keys
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.logs import logger
from thinkworth.runner.runs.judge_target import JudgeTarget
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.model_changes import detect_model_changes
from thinkworth.runner.runs.preference_pairs import list_preference_pairs
from thinkworth.runner.runs.protocol import Assignment, Heartbeat, HeartbeatResponse, JudgeCase, JudgeUpdate, RunResult
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.service.operations import operation
from thinkworth.runner.service.queue.early_stopping import stop_decided_categories
from thinkworth.runner.service.results.service import ResultService
from thinkworth.runner.service.review import judge_cases
from thinkworth.runner.service.review.corrections import ReviewService
from thinkworth.runner.service.runs.added_budgets import BudgetPlanner, count_run_questions, select_pilot
from thinkworth.runner.service.runs.estimates import estimate_reply_tokens
from thinkworth.runner.service.runs.lease import QueueState, RunLease
from thinkworth.runner.service.runs.lifecycle import RunService, count_planned_answers, load_run, parse_stops

MAX_FAILED_ATTEMPTS = 10  # prevents a run that always crashes its worker from blocking the queue


class RunQueue:
    def __init__(
        self, store: Store, run_service: RunService, results: ResultService, review: ReviewService, state: QueueState
    ) -> None:
        self._store, self._runs, self._results, self._review, self._state = store, run_service, results, review, state
        self._lock = threading.RLock()
        self._failed_attempts: Counter[QueueEntry] = Counter()

    @operation("GET", "/worker", "worker")
    def verify_token(self) -> None:
        """Succeed if the token is a worker's."""

    @operation("POST", "/worker/claim", "worker")
    def claim_run_for_worker(self, run_id: int | None = None, scorer_version: int = 1) -> Assignment | None:
        """Claim a run for a worker with the same `scorer_version`. A version 1 worker omits that parameter."""
        if scorer_version != SCORER_VERSION:
            raise UserError(
                f"This worker has scorer version {scorer_version} and the dashboard has {SCORER_VERSION}. "
                "Install the same Thinkworth version on both."
            )
        return self.claim_run(run_id)

    def claim_run(self, run_id: int | None = None, *, is_judge_job: bool = False) -> Assignment | None:
        """Claim `run_id` or its judge job, or by default the oldest entry. Return None while another is executing."""
        with self._lock:
            if self._state.lease and self._state.has_worker:
                return None
            if self._state.lease:
                logger.warning("The lease on run %d expired.", self._state.lease.run_id)
            self.requeue_interrupted_runs()
            self._state.last_heartbeat = time.monotonic()
            if (entry := QueueEntry(run_id, is_judge_job) if run_id else runs.find_next_entry(self._store)) is None:
                return None
            run_id, is_judge_job = entry
            if self._failed_attempts[entry] >= MAX_FAILED_ATTEMPTS:
                cause = f"The worker died {self._failed_attempts.pop(entry)} times. Check its memory, then retry."
                logger.error("Run %d failed. %s", run_id, cause)
                self._dequeue_entry(entry, "failed", cause)
                return None
            if not is_judge_job:
                self._review.rescore_if_outdated(run_id)
            assignment = self._build_judge_assignment(run_id) if is_judge_job else self._build_assignment(run_id)
            if not self._dequeue_entry(entry, "running"):
                return None
            self._failed_attempts[entry] += 1
            self._state.lease = RunLease(assignment.attempt, run_id, assignment.spec, is_judge_job, is_judge_job)
            self._state.last_heartbeat = time.monotonic()
            return assignment

    @operation("PUT", "/worker/runs/{run_id}/setups", "worker")
    def save_metadata(self, run_id: int, attempt: str, setups: dict[int, ConfigurationMetadata]) -> None:
        with self._validate_lease(run_id, attempt) as lease:
            if not lease:
                return
            for position, metadata in setups.items():
                model = lease.spec.configurations[position].model or ""
                self._save_configuration(run_id, position, model, metadata)
                self._label_run(run_id, get_short_name(model), metadata.model_label)

    @operation("GET", "/worker/runs/{run_id}/precedents", "worker")
    def list_matching_metadata(self, run_id: int, fingerprint: str) -> list[ConfigurationMetadata]:
        """Return the metadata of other runs' configurations with `fingerprint`, newest first."""
        documents = runs.find_metadata_by_fingerprint(self._store, fingerprint, run_id)
        return list(map(ConfigurationMetadata.model_validate_json, documents))

    @operation("POST", "/worker/runs/{run_id}/recall", "worker")
    def find_cached_answers(self, run_id: int, fingerprint: str, request_hashes: list[str]) -> list[AnswerRecord]:
        """Return other runs' reusable answers for `request_hashes`."""
        return answers.find_reusable_answers(self._store, run_id, fingerprint, request_hashes)

    @operation("POST", "/worker/runs/{run_id}/update", "worker")
    def send_heartbeat(self, run_id: int, attempt: str, update: Heartbeat) -> HeartbeatResponse:
        """Store the answers idempotently, and return whether to continue and which categories are stopped."""
        with self._validate_lease(run_id, attempt) as lease:
            if not lease:
                return HeartbeatResponse(go_on=False)
            if update.answers and not lease.is_judge_job:
                source_ids = filter(None, {answer.reused_from for answer in update.answers} - {run_id})
                if any(self._is_sequential_source(lease, source_id) for source_id in source_ids):
                    runs.update_run(self._store, run_id, looked=True)
                answers.add_answers(self._store, run_id, update.answers)
                self._failed_attempts.pop(QueueEntry(run_id), None)
                if lease.spec.has_stopping_rule and not lease.spec.pending_sweep_positions:
                    lease.analyzed_blocks = stop_decided_categories(self._store, self._results, lease)
            lease.activity, lease.replies, run = update.activity, update.replies, load_run(self._store, run_id)
            should_continue = lease.is_judge_job or run.status == "running"
            if lease.is_judging:
                should_continue &= self._load_job(run_id).status == "running"
            is_watched = time.monotonic() < lease.watched_until
            return HeartbeatResponse(go_on=should_continue, stops=parse_stops(run), is_watched=is_watched)

    @operation("POST", "/worker/runs/{run_id}/end-pilot", "worker")
    def end_pilot(self, run_id: int, attempt: str) -> Assignment | None:
        """Add a sweep's budgets idempotently, and return the rest of the run. Return None if the lease has expired."""
        with self._validate_lease(run_id, attempt) as lease, self._runs.spec_lock:
            if not lease or lease.is_judge_job:
                return None
            if (spec := self._runs.get_spec(run_id)).pending_sweep_positions:
                spec = BudgetPlanner(self._store, run_id, spec, self._runs.get_metadata(run_id)).plan_sweep()
                answer_count = count_planned_answers(spec, count_run_questions(self._store, run_id))
                runs.update_run(self._store, run_id, spec=spec.model_dump_json(), planned=answer_count)
            lease.spec = spec
            return self._build_assignment(run_id).model_copy(update={"attempt": attempt})

    @operation("POST", "/worker/runs/{run_id}/judge-cases", "worker")
    def list_judge_cases(self, run_id: int, attempt: str, judge_name: str) -> list[JudgeCase]:
        """Record that `judge_name` starts judging, and return the run's open cases."""
        with self._validate_lease(run_id, attempt) as lease:
            if not lease:
                return []
            if lease.is_judging:  # the cases that an earlier attempt left in review are counted again
                judging.update_job(self._store, run_id, ["running"], judge=judge_name, unclear=0)
            elif target := JudgeTarget.from_spec(lease.spec):
                job = JudgeJob(run_id=run_id, status="running", spec=target.model_dump_json(), judge=judge_name)
                judging.save_job(self._store, job)
                lease.is_judging = True
            preferences.refresh_outcomes(self._store, run_id, list_preference_pairs(lease.spec))
        return judge_cases.list_cases(self._store, run_id, lease.spec)  # outside the lock, which heartbeats need

    @operation("POST", "/worker/verdicts", "worker")
    def find_cached_verdicts(self, request_hashes: list[str]) -> dict[str, bool]:
        return judging.find_verdicts(self._store, request_hashes)

    @operation("POST", "/worker/runs/{run_id}/judgments", "worker")
    def save_judgments(self, run_id: int, attempt: str, update: JudgeUpdate) -> None:
        """Store the judge's results. A user's override or preference takes precedence."""
        with self._validate_lease(run_id, attempt) as lease:
            if lease and lease.is_judging:
                judge_cases.save_update(self._store, self._load_job(run_id), lease.spec, update)
                if update.verdicts:
                    self._failed_attempts.pop(QueueEntry(run_id, lease.is_judge_job), None)

    @operation("POST", "/worker/runs/{run_id}/end", "worker")
    def end_run(self, run_id: int, attempt: str, ending: RunResult) -> None:
        with self._validate_lease(run_id, attempt) as lease:
            if not lease:
                return
            preferences.refresh_outcomes(self._store, run_id, list_preference_pairs(lease.spec))
            if lease.is_judging:
                failure = {"message": ending.message} if ending.status == "failed" else {}
                judging.update_job(self._store, run_id, ["running", "cancelling"], status=ending.status, **failure)
            if not lease.is_judge_job:
                runs.update_run(self._store, run_id, seconds=self._runs.get_run(run_id).seconds)
            self._state.lease = None
            self._failed_attempts.pop(QueueEntry(run_id, lease.is_judge_job), None)
            if not lease.is_judge_job:
                self._set_final_status(run_id, ending)

    def _set_final_status(self, run_id: int, ending: RunResult) -> None:
        status, message, run = ending.status, ending.message, load_run(self._store, run_id)
        answer_count, error_count = answers.count_answers(self._store, run_id)
        if status == "finished" and 0 < error_count == answer_count:
            logger.error("Run %d failed: all %d requests failed.", run_id, error_count)
            cause = answers.summarize_errors(self._store, run_id)[0].message
            status, message = "failed", f"Every request failed. {cause}"
        elif status == "finished" and not message and run.stops and answer_count < run.planned:
            message = f"It stopped early with enough evidence, which spared {run.planned - answer_count:,} answers."
        runs.transition_status(self._store, run_id, ["running", "cancelling"], status, message)

    @property
    def last_heartbeat(self) -> float:
        return self._state.last_heartbeat

    def requeue_interrupted_runs(self) -> None:
        """Requeue the runs that were executing. Call this method after the worker process has exited."""
        with self._lock:
            if (lease := self._state.lease) and not lease.is_judge_job:
                run_id, duration = lease.run_id, max(self._state.last_heartbeat - lease.started_at, 0)
                runs.update_run(self._store, run_id, seconds=load_run(self._store, run_id).seconds + duration)
            runs.recover_interrupted_runs(self._store)
            self._state.lease = None

    @contextmanager
    def suspend_claims(self) -> Iterator[None]:
        """Block claims during a restore, then revoke the lease, so that the worker aborts its run and claims again."""
        with self._lock:
            yield
            self._state.lease = None
            self._state.server_keys.clear()
            self._failed_attempts.clear()
            self.requeue_interrupted_runs()

    @contextmanager
    def release_run(self, run_id: int) -> Iterator[None]:
        """Block claims while a run is deleted, then clear its queue state. A cancelled run can still have a lease."""
        with self._lock:
            yield
            if self._state.lease and self._state.lease.run_id == run_id:
                self._state.lease = None
            self._state.server_keys.pop(run_id, None)

    @contextmanager
    def _validate_lease(self, run_id: int, attempt: str) -> Iterator[RunLease | None]:
        with self._lock:
            lease = self._state.lease
            if lease is None or (lease.run_id, lease.id) != (run_id, attempt):
                yield None
                return
            try:
                yield lease
            finally:
                self._state.last_heartbeat = time.monotonic()

    def _dequeue_entry(self, entry: QueueEntry, status: RunStatus, message: str = "") -> bool:
        """Set the `status` of a queued run or judge job, and return whether it was still queued."""
        if entry.is_judge_job:
            return judging.update_job(self._store, entry.run_id, ["queued"], status=status, message=message)
        return runs.transition_status(self._store, entry.run_id, ["queued"], status, message)

    def _load_job(self, run_id: int) -> JudgeJob:
        if (job := judging.find_job(self._store, run_id)) is None:
            raise UserError(f"Run {run_id} has no judge job. Start the judge again.")
        return job

    def _create_assignment(self, run_id: int, spec: RunSpec, urls: Collection[str], **fields: Any) -> Assignment:
        return Assignment.model_construct(
            run_id=run_id,
            attempt=secrets.token_hex(8),
            spec=spec,
            questions=self._runs.load_questions(spec),
            plan=runs.load_plan(self._store, run_id),
            server_keys=resolve_api_keys(urls, self._state.server_keys.get(run_id, {})),
            **fields,
        )

    def _build_judge_assignment(self, run_id: int) -> Assignment:
        """Build a judge job's assignment. Its judge comes from the job alone, since the run may be imported."""
        target = JudgeTarget.model_validate_json(self._load_job(run_id).spec)
        return self._create_assignment(
            run_id, self._runs.get_spec(run_id), target.servers, judge=target, is_judge_job=True
        )

    def _build_assignment(self, run_id: int) -> Assignment:
        spec = self._runs.get_spec(run_id)
        assignment = self._create_assignment(
            run_id,
            spec,
            spec.servers,
            judge=JudgeTarget.from_spec(spec),
            setups=self._runs.get_metadata(run_id),
            answered=list(answers.list_completed_ids(self._store, run_id)),
            stops=parse_stops(load_run(self._store, run_id)),
            machines=answers.get_question_machines(self._store, run_id),
            reply_tokens=estimate_reply_tokens(self._store, spec),
        )
        if spec.pending_sweep_positions:
            return assignment.model_copy(update={"plan": select_pilot(assignment.plan), "is_pilot": True})
        return assignment

    def _save_configuration(self, run_id: int, position: int, model: str, metadata: ConfigurationMetadata) -> None:
        if previous_row := runs.find_previous_configuration(self._store, model, run_id):
            previous_metadata = ConfigurationMetadata.model_validate_json(previous_row.setup)
            changes = detect_model_changes(previous_metadata, metadata, previous_row.run_id)
            metadata = metadata.model_copy(update={"findings": list(dict.fromkeys([*metadata.findings, *changes]))})
        digest, document = metadata.fingerprint, metadata.model_dump_json()
        row = StoredConfiguration(run_id=run_id, position=position, model=model, fingerprint=digest, setup=document)
        runs.save_configuration(self._store, row)

    def _label_run(self, run_id: int, model_name: str, model_label: str | None) -> None:
        """Add the quantisation to a generated run name, since `model_label` is unknown until the model is fetched."""
        if model_label not in (None, model_name):
            name = load_run(self._store, run_id).name
            pattern = rf"(?:^|(?<= and )){re.escape(model_name)}(?= on | and )"
            runs.update_run(self._store, run_id, name=re.sub(pattern, lambda _: model_label or "", name, count=1))

    def _is_sequential_source(self, lease: RunLease, source_id: int) -> bool:
        """Return whether the run `source_id` is shorter or sequential, which requires the anytime-valid test."""
        if (source := runs.get_run(self._store, source_id)) is None:  # a deleted run's length is unknown
            return True
        is_finished = source.status == "finished"
        answer_count = answers.count_answers(self._store, source_id).answer_count if is_finished else source.planned
        source_size = answer_count / len(self._runs.get_spec(source_id).configurations)
        run_size = load_run(self._store, lease.run_id).planned / len(lease.spec.configurations)
        return source.looked or source_size < run_size
