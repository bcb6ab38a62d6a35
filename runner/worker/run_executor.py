"""Execute a run, for both the dashboard's worker and the command line."""

import asyncio
import math
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from time import monotonic

from thinkworth.runner import formatting, retry
from thinkworth.runner.errors import ServerUnavailableError, StoreUnavailableError, UserError
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.llama.progress import ProgressCallback
from thinkworth.runner.logs import logger
from thinkworth.runner.runs.metadata import needs_load_test
from thinkworth.runner.runs.plan import compute_round_ends
from thinkworth.runner.runs.protocol import Assignment, RunQueueClient, RunResult
from thinkworth.runner.runs.settings import OWN_TEMPLATE
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.worker.answer_recorder import AnswerRecorder
from thinkworth.runner.worker.backends.base import ExecutionBackend, PoolContext
from thinkworth.runner.worker.backends.local import LocalBackend
from thinkworth.runner.worker.endpoints.endpoint import ContextTooSmallError, ServerRequirements
from thinkworth.runner.worker.group_executor import GroupExecutor
from thinkworth.runner.worker.jobs.job import Job, create_jobs
from thinkworth.runner.worker.judging.grader import Grader
from thinkworth.runner.worker.judging.judge import verify_judge
from thinkworth.runner.worker.load.planning import get_answer_time_limit
from thinkworth.runner.worker.load.tester import LoadTester
from thinkworth.runner.worker.metadata_tracker import MetadataTracker
from thinkworth.runner.worker.preflight.checks import ConfigurationGroup
from thinkworth.runner.worker.preflight.downloads import MODEL_STEP, SERVER_STEP, fetch_models_and_server
from thinkworth.runner.worker.result_uploader import ResultUploader, RunCancelled
from thinkworth.runner.worker.scheduling.crash_isolation import CrashLog
from thinkworth.runner.worker.scheduling.job_queue import JobQueue

CHECK_STEP, LOAD_STEP, JUDGE_STEP = "Check the templates", "Measure the load", "Judge the answers"


def execute_run(client: RunQueueClient, assignment: Assignment) -> None:
    """Execute `assignment`. On any error, store the completed answers and end the run with a message."""
    logger.info("Run %d started with %d stored answers.", run_id := assignment.run_id, len(assignment.answered))
    try:
        result = RunResult(status="finished", message=_execute_assignment(client, assignment, math.inf))
    except RunCancelled:
        result = RunResult(status="cancelled")
    except Exception as error:
        logger.exception("Run %d failed.", run_id)
        result = RunResult(status="failed", message=_format_failure(error))
    retry.create_retrying("Ending the run", StoreUnavailableError)(client.end_run, run_id, assignment.attempt, result)
    logger.info("Run %d ended (%s).", run_id, result.status)


def _execute_assignment(client: RunQueueClient, assignment: Assignment, deadline: float) -> str:
    """Execute `assignment` and, if it is a sweep's pilot, the rest of its run. Return the run's message."""
    with ResultUploader(client, assignment) as uploader:
        message = (executor := _RunExecutor(assignment, uploader, deadline)).execute_with_restarts()
    if message or not assignment.is_pilot:
        return message
    retrying = retry.create_retrying("Choosing budgets", StoreUnavailableError)
    if (next_assignment := retrying(client.end_pilot, assignment.run_id, assignment.attempt)) is None:
        raise RunCancelled
    return _execute_assignment(client, next_assignment, executor.deadline)


def _format_failure(error: Exception) -> str:
    if isinstance(error, ServerUnavailableError):
        return f"{error} The server failed {len(retry.RESTART_DELAYS) + 1} consecutive attempts."
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Correct the cause, then resume the run."
    return f"Internal error ({error!r}). Please report it with logs/thinkworth.log from the worker's data directory."


class _RunExecutor:
    """Executes a run's groups and then its judge, and owns the state that persists across server restarts."""

    def __init__(self, assignment: Assignment, uploader: ResultUploader, deadline: float) -> None:
        self._assignment, self._spec, self._uploader = assignment, assignment.spec, uploader
        self._steps = uploader.steps
        models = [entry.model for entry in self._spec.configurations if entry.model and not entry.server]
        self._local_models = [] if _get_scheduler(self._spec) else list(dict.fromkeys(models))
        self._crashes = CrashLog.from_metadata(assignment.setups)
        self._recorder = AnswerRecorder(assignment, uploader, self._crashes)
        self._tracker = MetadataTracker(assignment, uploader.save_metadata)
        self._load_tester = LoadTester(assignment, uploader, self._tracker, self._recorder)
        self._grader = Grader(assignment, uploader)
        self.deadline, self._needs_max_context = deadline, False
        self._delays, self._last_progress = iter(retry.RESTART_DELAYS), self._count_progress()

    def execute_with_restarts(self) -> str:
        """Execute all groups, then the judge. Return a message if the time limit ended the generation."""
        assignment, message = self._assignment, ""
        # A run that lacks only grades does not need its configurations' servers.
        needs_servers = self._has_missing_answers or needs_load_test(self._spec.users, assignment.setups.values())
        has_groups = not assignment.is_judge_job and (needs_servers or not assignment.judge)
        judge_stage = [JUDGE_STEP] * bool(assignment.judge)
        self._steps.plan_stages([*(self._list_group_stages() if has_groups else ()), judge_stage])
        if has_groups:
            if judge := assignment.judge:
                self._execute_phase(lambda: verify_judge(judge, assignment.server_keys, self._uploader.report_progress))
            self._execute_phase(self._execute_groups)
            if self._spec.time_limit_s and self._has_timed_out:
                message = f"It stopped at its time limit of {formatting.format_duration(self._spec.time_limit_s)}."
        if assignment.judge and self._is_final_stage:
            with self._steps.track_step(JUDGE_STEP):
                self._execute_phase(self._grader.grade_cases)
        return message

    def _list_group_stages(self) -> list[list[str]]:
        first_stage = [MODEL_STEP, CHECK_STEP, SERVER_STEP] if self._local_models else [CHECK_STEP]
        configurations = sorted(self._spec.configurations, key=_has_custom_template)
        load_stage = [LOAD_STEP] * bool(self._spec.users)
        return [first_stage, *([_get_step_name(entry)] for entry in configurations), load_stage]

    @property
    def _has_timed_out(self) -> bool:
        return monotonic() >= self.deadline and self._has_missing_answers

    @property
    def _is_final_stage(self) -> bool:
        """Whether the run ends with this assignment, which a sweep's pilot does only at the time limit."""
        return not self._assignment.is_pilot or self._has_timed_out

    @property
    def _has_missing_answers(self) -> bool:
        return len(self._recorder.answered) < len(self._assignment.plan) * self._spec.answers_per_question

    def _execute_phase(self, phase: Callable[[], None]) -> None:
        """Call `phase`, and call it again while its server may recover."""
        self._delays = iter(retry.RESTART_DELAYS)
        operation, errors = f"Server of run {self._assignment.run_id}", (ServerUnavailableError, ContextTooSmallError)
        retry.create_retrying(operation, errors, self._prepare_restart, self._uploader.sleep_unless_stopped)(phase)

    def _count_progress(self) -> int:
        return len(self._recorder.answered) + self._crashes.evidence_count + self._grader.verdict_count

    def _prepare_restart(self, error: Exception, attempt: int) -> float | None:
        """Return the restart delay. The sequence resets when an attempt yields an answer or narrows the suspects."""
        if isinstance(error, ContextTooSmallError):
            self._needs_max_context = True
            return 0
        if self._crashes.evidence_count:  # an attached server may recover only after the run has failed
            self._tracker.save_crash_suspects(self._crashes)
        if (progress := self._count_progress()) > self._last_progress:
            self._delays, self._last_progress = iter(retry.RESTART_DELAYS), progress
        if delay := next(self._delays, None):
            self._uploader.report_progress(f"Trying the server again. {str(error).splitlines()[0].rstrip(':.')}")
        return delay

    def _execute_groups(self) -> None:
        answer_ids = self._recorder.answered
        # Include the current progress, so that a restart does not probe the server again.
        assignment = self._assignment.model_copy(update={"setups": self._tracker.saved, "answered": list(answer_ids)})
        with open_backend(self._spec, self._uploader.report_progress) as backend:
            groups = self._prepare_groups(backend, assignment)
            jobs_by_group = [create_jobs(assignment, group.arms, answer_ids) for group in groups]
            round_ends = compute_round_ends(assignment.plan)
            for end_block in round_ends if self._spec.can_stop_early and len(groups) > 1 else round_ends[-1:]:
                for group_number, (group, group_jobs) in enumerate(zip(groups, jobs_by_group, strict=True), 1):
                    jobs = [
                        job for job in group_jobs if job.entry.block < end_block and job.answer_id not in answer_ids
                    ]
                    step_name = _get_step_name(group.arms[0].configuration)
                    with self._steps.track_step(step_name, is_last_round=end_block == round_ends[-1]):
                        if JobQueue(jobs, stop_blocks=self._uploader.stops).is_finished or monotonic() >= self.deadline:
                            continue
                        name = f"run-{assignment.run_id}-server-{group_number}"
                        requirements = ServerRequirements.from_arms(name, assignment, group.arms, len(jobs))
                        requirements = replace(requirements, needs_max_context=self._needs_max_context)
                        asyncio.run(self._execute_group(backend.open_pool(group, requirements), group, jobs))
            if self._spec.users and self._is_final_stage:
                with self._steps.track_step(LOAD_STEP):
                    self._load_tester.measure_groups(backend, groups, self.deadline, self._needs_max_context)

    def _prepare_groups(self, backend: ExecutionBackend, assignment: Assignment) -> list[ConfigurationGroup]:
        """Run the preflight while llama-server installs. Return the groups, with the models' own templates first."""
        arguments = self._local_models, self._spec.llama_server, self._steps, self._uploader.report_progress
        downloads = fetch_models_and_server(*arguments) if self._local_models else nullcontext()
        with downloads, self._steps.track_step(CHECK_STEP):
            groups = backend.prepare_groups(assignment)
            self._tracker.record_preflight(groups, self._recorder.list_started_positions())
        return sorted(groups, key=lambda group: _has_custom_template(group.arms[0].configuration))

    async def _execute_group(self, pool_context: PoolContext, group: ConfigurationGroup, jobs: list[Job]) -> None:
        async with pool_context as pool:
            # The time limit starts when the first server is ready, to exclude downloads and builds.
            self.deadline = min(self.deadline, monotonic() + (get_answer_time_limit(self._spec) or math.inf))
            services = self._uploader, self._tracker, self._recorder, self._crashes
            await GroupExecutor(self._assignment, group, pool, self.deadline, *services).execute_jobs(jobs)


def _has_custom_template(configuration: Configuration) -> bool:
    """Return whether a managed server replaces the model's own template."""
    return not configuration.server and bool(configuration.template and configuration.template.text is not None)


def _get_step_name(configuration: Configuration) -> str:
    assert configuration.model and configuration.template, "checked when the run was submitted"
    template_name = "its own template" if configuration.template.name == OWN_TEMPLATE else configuration.template.name
    return f"Ask {get_short_name(configuration.model)} with {template_name}"


def _get_scheduler(spec: RunSpec) -> str | None:
    return spec.scheduler or os.environ.get("THINKWORTH_SCHEDULER")


def open_backend(spec: RunSpec, progress: ProgressCallback) -> AbstractContextManager[ExecutionBackend]:
    scheduler = _get_scheduler(spec)
    if not scheduler or all(configuration.server for configuration in spec.configurations):
        return nullcontext(LocalBackend(progress))
    try:
        from thinkworth.runner.worker.backends.dask_client import connect_to_cluster
    except ModuleNotFoundError as error:
        raise UserError('--scheduler requires Dask. Run `pip install ".[dask]"` in the checkout.') from error
    return connect_to_cluster(scheduler, progress)
