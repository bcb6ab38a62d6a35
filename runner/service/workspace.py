"""The workspace: one database and the services that operate on it."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path

from thinkworth.db.store import Store
from thinkworth.runner.auth.credentials import CredentialStore
from thinkworth.runner.auth.roles import Actor
from thinkworth.runner.service.backups import BackupService
from thinkworth.runner.service.change_log import ChangeLog
from thinkworth.runner.service.custom_scores import CustomScoreService
from thinkworth.runner.service.operations import create_authorizing_proxy
from thinkworth.runner.service.policies.service import PolicyService
from thinkworth.runner.service.questions.sets import QuestionSetOperations, QuestionSetService
from thinkworth.runner.service.queue.run_queue import RunQueue
from thinkworth.runner.service.queue.submission import SubmissionService
from thinkworth.runner.service.results.service import ResultOperations, ResultService
from thinkworth.runner.service.review.corrections import ReviewOperations, ReviewService
from thinkworth.runner.service.review.judge_jobs import JudgeJobService
from thinkworth.runner.service.review.labels import LabelOperations, LabelService
from thinkworth.runner.service.run_deletion import RunDeletionService
from thinkworth.runner.service.run_files.transfer import RunFileOperations, RunFileService
from thinkworth.runner.service.runs.decisions import DecisionService
from thinkworth.runner.service.runs.estimates import EstimateService
from thinkworth.runner.service.runs.lease import QueueState
from thinkworth.runner.service.runs.lifecycle import RunOperations, RunService
from thinkworth.runner.service.templates.saved import TemplateService
from thinkworth.runner.service.users import UserService

DATABASE_FILE = "thinkworth.duckdb"


@dataclass(frozen=True)
class WorkspaceClient:
    """The operations that a command can call, in process or over HTTP. Every public method has an API route."""

    sets: QuestionSetOperations
    runs: RunOperations
    results: ResultOperations
    decisions: DecisionService
    templates: TemplateService
    review: ReviewOperations
    custom_scores: CustomScoreService
    judge_jobs: JudgeJobService
    labels: LabelOperations
    run_files: RunFileOperations
    estimates: EstimateService
    users: UserService
    backups: BackupService
    change_log: ChangeLog
    deletion: RunDeletionService
    policies: PolicyService


@dataclass(frozen=True)
class Workspace(WorkspaceClient):
    """The services in the process that owns the database, including their methods without a route."""

    sets: QuestionSetService
    runs: RunService
    results: ResultService
    review: ReviewService
    labels: LabelService
    run_files: RunFileService
    credentials: CredentialStore
    submission: SubmissionService
    queue: RunQueue
    store: Store | None  # None in an actor-restricted workspace

    @property
    def services(self) -> dict[str, object]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.name != "store"}

    def restrict_to_actor(self, get_actor: Callable[[], Actor]) -> Workspace:
        services = {name: create_authorizing_proxy(service, get_actor) for name, service in self.services.items()}
        return Workspace(**services, store=None)


@contextmanager
def open_workspace(database: Path) -> Iterator[Workspace]:
    with closing(Store(database)) as store:
        state, sets, credentials = QueueState(), QuestionSetService(store), CredentialStore(store)
        runs = RunService(store, sets, state)
        results, review = ResultService(store, runs, sets), ReviewService(store, runs, sets)
        queue = RunQueue(store, runs, results, review, state)
        templates, run_files, estimates = TemplateService(store), RunFileService(store), EstimateService(store, runs)
        queue.requeue_interrupted_runs()
        yield Workspace(
            sets=sets,
            runs=runs,
            results=results,
            decisions=DecisionService(store, runs, sets),
            templates=templates,
            review=review,
            custom_scores=CustomScoreService(store, runs),
            judge_jobs=JudgeJobService(store, runs, state),
            labels=LabelService(store, runs, sets),
            run_files=run_files,
            estimates=estimates,
            submission=SubmissionService(sets, runs, templates, estimates, run_files),
            users=UserService(store, credentials),
            credentials=credentials,
            backups=BackupService(store, queue),
            change_log=ChangeLog(store),
            deletion=RunDeletionService(store, queue),
            policies=PolicyService(runs, results),
            queue=queue,
            store=store,
        )
