"""Queue, monitor and stop the judging of a run."""

import threading
from typing import Literal

from pydantic import BaseModel

from thinkworth.db import judging
from thinkworth.db.store import Store
from thinkworth.db.tables import ACTIVE_STATUSES, JudgeJob, Position
from thinkworth.runner.auth.allowlist import load_allowlist, require_allowed_target, resolve_api_keys
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.llama.client.api_keys import ServerCredentials
from thinkworth.runner.llama.client.endpoint import normalize_url
from thinkworth.runner.llama.models.resolver import resolve_model_id
from thinkworth.runner.runs.judge_target import JudgeTarget
from thinkworth.runner.runs.protocol import Activity
from thinkworth.runner.service.operations import operation
from thinkworth.runner.service.review.judge_cases import list_cases
from thinkworth.runner.service.runs.lease import QueueState
from thinkworth.runner.service.runs.lifecycle import RunService

STOPPED_MESSAGE = "The judge was stopped before the end."

type ProgressStatus = Literal["running", "finished", "stopped", "failed"]
_FINAL_STATUSES: dict[str, ProgressStatus] = {"finished": "finished", "cancelled": "stopped", "failed": "failed"}


class JudgeRequest(ServerCredentials, extra="forbid"):
    model: str | None = None
    server: str | None = None
    llama_server: str | None = None


class JudgeProgress(BaseModel):
    """The progress of a run's latest judging. A queued job has the status `running`."""

    run_id: int
    judge: str  # name of the judge model
    status: Literal["running", "finished", "stopped", "failed"] = "running"
    message: str = ""
    step: str = "Starting"
    done: float | None = None  # completed fraction of `step`
    detail: str = ""
    correct: int = 0  # answers
    wrong: int = 0
    compared: int = 0  # pairs of replies
    unclear: int = 0  # answers and pairs left in review

    @property
    def summary(self) -> str:
        actions = [f"compared {format_count(self.compared, 'pair')}"] if self.compared else []
        if self.correct or self.wrong or not self.compared:
            actions.insert(0, f"marked {format_count(self.correct, 'answer')} right and {self.wrong:,} wrong")
        actions += [f"left {self.unclear:,} to review"] if self.unclear else []
        text = ", and ".join(filter(None, [", ".join(actions[:-1]), actions[-1]]))
        return f"{self.judge} {text}. {self.message}".strip()


class JudgeJobService:
    def __init__(self, store: Store, run_service: RunService, state: QueueState) -> None:
        self._store, self._runs, self._state = store, run_service, state
        self._lock = threading.Lock()  # makes the check for an active job and the write atomic

    @operation("POST", "/runs/{run_id}/judge")
    def start_judge(self, run_id: int, choice: JudgeRequest) -> None:
        """Queue the judging of the run's `review` answers and uncompared pairs."""
        target, spec = _resolve_target(choice), self._runs.get_spec(run_id)
        if not list_cases(self._store, run_id, spec):
            raise UserError(f"Run {run_id} has no answers to review, so there is nothing to judge.")
        api_keys = choice.bind_to_origins(target.servers)
        name = target.fetch_name(resolve_api_keys(target.servers, api_keys))
        with self._lock:
            if (job := judging.find_job(self._store, run_id)) and job.status in ACTIVE_STATUSES:
                raise ConflictError(f"{job.judge} is judging run {run_id}. Wait, or stop the judge.")
            if spec.judge and self._runs.get_run(run_id).is_active:
                raise ConflictError(f"Run {run_id} has its own judge, which follows its last answer. Wait for it.")
            self._state.add_api_keys(run_id, api_keys)
            job = JudgeJob(run_id=run_id, status="queued", spec=target.model_dump_json(), judge=name)
            judging.save_job(self._store, job)

    @operation("GET", "/judge")
    def get_judge_progress(self, run_id: Position | None = None) -> JudgeProgress | None:
        """Return the progress or result of the judging of `run_id`, or by default of the latest judging."""
        if (job := judging.find_job(self._store, run_id)) is None:
            return None
        fields = job.model_dump(include=JudgeProgress.model_fields.keys() - {"status"})
        fields["message"] = STOPPED_MESSAGE if job.status == "cancelled" else job.message
        if job.status in _FINAL_STATUSES:
            return JudgeProgress(**fields, status=_FINAL_STATUSES[job.status])
        activity = self._get_activity(job)
        return JudgeProgress(**fields, step=activity.step, done=activity.done, detail=activity.detail)

    @operation("POST", "/judge/stop")
    def stop_judge(self, run_id: Position | None = None) -> None:
        """Stop the judging of `run_id`, or by default the latest judging. Stored grades are preserved."""
        job = judging.find_job(self._store, run_id)
        if job and not judging.update_job(self._store, job.run_id, ["queued"], status="cancelled"):
            status = "cancelling" if self._state.has_worker else "cancelled"
            judging.update_job(self._store, job.run_id, ["running", "cancelling"], status=status)

    def _get_activity(self, job: JudgeJob) -> Activity:
        if not self._state.has_worker:
            return Activity(step="Waiting for a worker")
        if job.status == "running" and (lease := self._state.lease):
            return lease.activity
        return Activity(step="Stopping" if job.status == "cancelling" else "Waiting for its turn")


def _resolve_target(request: JudgeRequest) -> JudgeTarget:
    if bool(request.model) == bool(request.server):
        raise UserError("Name one judge: either --model or --server.")
    require_allowed_target(request.model or None, [request.server] if request.server else [], request.llama_server)
    if request.server:
        return JudgeTarget(server=normalize_url(request.server))
    model = request.model or ""
    is_allowlisted = load_allowlist().contains_all([model])  # its file may exist only on the worker's machine
    return JudgeTarget(model=model if is_allowlisted else resolve_model_id(model), llama_server=request.llama_server)
