"""The protocol between a worker and the run queue, used in process or over the dashboard's API."""

from typing import Literal, Protocol

from pydantic import BaseModel, Field

from thinkworth.db.tables import AnswerId, AnswerRecord, PlanEntry
from thinkworth.runner.formatting import format_duration
from thinkworth.runner.judging.requests import VisibleReply
from thinkworth.runner.llama.client.api_keys import KeysByOrigin
from thinkworth.runner.questions.packing import PackedQuestions
from thinkworth.runner.runs.judge_target import JudgeTarget
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import RunSpec

ANSWERING_STEP = "Asking"  # the step whose progress is the answer count
JUDGING_STEP = "Judging"
MAX_LIVE_REPLIES, MAX_EXCERPT_LENGTH = 6, 300

StopBlocks = dict[str, int]  # maps each stopped category to the first block to skip


class Assignment(BaseModel):
    run_id: int
    attempt: str  # fencing token: writes with a stale value are ignored
    spec: RunSpec
    questions: PackedQuestions
    plan: list[PlanEntry]
    setups: dict[int, ConfigurationMetadata] = {}  # a previous attempt's metadata, by configuration position
    answered: list[tuple[int, int, int]] = []  # (configuration, question, repeat) of each stored answer
    stops: StopBlocks = {}
    machines: dict[int, str] = {}  # maps a question's position to the machine that started the question
    reply_tokens: dict[int, float] = {}  # mean reply length in previous runs, by configuration position
    server_keys: KeysByOrigin = {}
    judge: JudgeTarget | None = None  # grades the answers after the last group; the worker never reads `spec.judge`
    is_judge_job: bool = False  # true if the stored answers are only judged, and none is generated
    is_pilot: bool = False  # true if `plan` has only the blocks from which a sweep chooses its budgets


class Step(BaseModel):
    name: str
    stage: int  # steps in one stage overlap
    status: Literal["pending", "running", "done"] = "pending"
    seconds: float = 0
    detail: str = ""  # the operation in progress
    done: float | None = None  # completed fraction of that operation

    @property
    def summary(self) -> str:
        duration = format_duration(self.seconds) if self.seconds < 100 else f"{self.seconds / 60:,.1f} min"
        if self.status != "running":
            return f"Done in {duration}" if self.status == "done" else "To come"
        percentage = "" if self.done is None else f": {self.done:.0%}"
        return f"{duration} so far" + (f". {self.detail}{percentage}" if self.detail else "")


class Activity(BaseModel):
    step: str = "Starting"
    done: float | None = None  # completed fraction of a download or build
    seconds_left: float | None = None
    detail: str = ""  # such as "40 of 120"
    steps: list[Step] = []


class LiveReply(BaseModel):
    """A reply that is streaming. It is never stored."""

    configuration: int
    question: int
    repeat: int
    block: int
    question_text: str = Field(max_length=MAX_EXCERPT_LENGTH)
    token_count: int  # a lower bound, since a streamed chunk may have several tokens
    is_thinking: bool
    text: str = Field(max_length=MAX_EXCERPT_LENGTH)  # the end of the thinking or of the answer


class Heartbeat(BaseModel):
    activity: Activity
    answers: list[AnswerRecord] = []
    replies: list[LiveReply] = Field(default=[], max_length=MAX_LIVE_REPLIES)


class HeartbeatResponse(BaseModel):
    go_on: bool
    stops: StopBlocks = {}
    is_watched: bool = False  # whether the next heartbeat should have `replies`


class RunResult(BaseModel):
    status: Literal["finished", "cancelled", "failed"]
    message: str = ""


class JudgeCase(BaseModel):
    """One reply to grade, with every answer that has it, or the replies of two answers to compare."""

    answers: list[AnswerId]
    replies: list[VisibleReply]


class Judgment(BaseModel):
    answers: list[AnswerId]  # as in the JudgeCase
    result: Literal["correct", "wrong", "first", "second", "tie"]


class JudgeUpdate(BaseModel):
    """The judge's results since its previous update."""

    judgments: list[Judgment] = []
    verdicts: dict[str, bool] = {}  # new cache entries, by request hash
    unclear: int = 0  # answers and pairs left in review
    message: str = ""  # the reasons for all the cases left in review so far


class RunQueueClient(Protocol):
    """The run queue's worker interface. A call that fails because storage or the API is unavailable is retryable."""

    def claim_run_for_worker(self, *, scorer_version: int) -> Assignment | None: ...

    def save_metadata(self, run_id: int, attempt: str, setups: dict[int, ConfigurationMetadata]) -> None: ...

    def list_matching_metadata(self, run_id: int, fingerprint: str) -> list[ConfigurationMetadata]:
        """Return other runs' metadata with `fingerprint`, newest first."""

    def find_cached_answers(self, run_id: int, fingerprint: str, request_hashes: list[str]) -> list[AnswerRecord]:
        """Return other runs' answers that match `request_hashes`."""

    def send_heartbeat(self, run_id: int, attempt: str, update: Heartbeat) -> HeartbeatResponse:
        """Store the answers in `update`. Return whether to continue, and the stopped categories."""

    def end_pilot(self, run_id: int, attempt: str) -> Assignment | None:
        """Add a sweep's budgets, and return the rest of the run. Return None if the lease has expired."""

    def list_judge_cases(self, run_id: int, attempt: str, judge_name: str) -> list[JudgeCase]:
        """Record that `judge_name` starts judging, and return the run's open cases."""

    def find_cached_verdicts(self, request_hashes: list[str]) -> dict[str, bool]: ...

    def save_judgments(self, run_id: int, attempt: str, update: JudgeUpdate) -> None: ...

    def end_run(self, run_id: int, attempt: str, ending: RunResult) -> None: ...


class SupervisedQueue(Protocol):
    @property
    def last_heartbeat(self) -> float: ...

    def requeue_interrupted_runs(self) -> None: ...
