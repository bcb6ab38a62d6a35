"""The database schema. A change here needs a migration.

There are no foreign keys, secondary indexes or native enums: in DuckDB each blocks later updates or migrations.
"""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from sqlalchemy import BigInteger, DateTime, Double
from sqlmodel import Field, SQLModel

RunStatus = Literal["queued", "running", "cancelling", "cancelled", "failed", "finished"]
ACTIVE_STATUSES: tuple[RunStatus, ...] = ("queued", "running", "cancelling")
WITHHELD_DIGEST = "withheld"  # digest of the placeholder for a question that a run file omits; matches no question
PENDING_REASON = "It awaits the run's custom scorer, which only Python can call."  # identifies such answers by `why`
Position = Annotated[int, pydantic.Field(ge=0, lt=2**31)]


def get_utc_now() -> datetime:
    return datetime.now(UTC)


def _define_primary_key() -> Any:
    return Field(primary_key=True, sa_column_kwargs={"autoincrement": False})


def _define_timestamp(**options: Any) -> Any:
    return Field(sa_type=DateTime(timezone=True), **options)


def _define_duration_ms() -> Any:
    return Field(default=None, sa_type=Double)


class QuestionSet(SQLModel, table=True):
    """One immutable version of a named question set."""

    __tablename__ = "question_set"

    id: int = _define_primary_key()
    name: str
    version: int
    source: str
    size: int
    digest: str  # SHA-256 of all the set's questions, in order
    listed: bool = True  # false for deleted sets, and for sets that only belong to a run
    created_at: datetime = _define_timestamp(default_factory=get_utc_now)


class StoredQuestion(SQLModel, table=True):
    __tablename__ = "question"

    set_id: int = _define_primary_key()
    position: int = _define_primary_key()
    id: str
    category: str
    question: str
    digest: str  # hash of the prompt and expected answers; identifies the question across sets and versions
    record: str  # the question without its context, as JSON
    context_digest: str | None = None  # digest of the question's Passage; None if the question has no context


class Passage(SQLModel, table=True):
    """A context, stored once for all the questions, sets and versions that have it."""

    __tablename__ = "passage"

    digest: str = _define_primary_key()
    text: str


class AcceptedAnswer(SQLModel, table=True):
    """An additional correct answer from a reviewer. It applies to every question with `question_digest`."""

    __tablename__ = "accepted_answer"

    question_digest: str = _define_primary_key()
    answer: str = _define_primary_key()
    who: str
    created_at: datetime = _define_timestamp(default_factory=get_utc_now)


class SavedTemplate(SQLModel, table=True):
    __tablename__ = "saved_template"

    name: str = _define_primary_key()
    version: int = _define_primary_key()
    text: str
    created_at: datetime = _define_timestamp(default_factory=get_utc_now)


class Run(SQLModel, table=True):
    __tablename__ = "run"

    id: int = _define_primary_key()
    name: str
    status: str  # one of the RunStatus values
    message: str = ""  # the reason for a failure or an early stop
    spec: str  # the run specification, as JSON
    set_id: int
    planned: int  # planned answer count, summed over all configurations
    looked: bool = False  # true if the run was extended after its results were viewed
    imported: bool = False  # true if read from a run file, whose commands, paths and URLs must never be used
    decision: str | None = None  # the recorded decision, as JSON
    created_at: datetime = _define_timestamp(default_factory=get_utc_now)
    queued_at: datetime = _define_timestamp(default_factory=get_utc_now)
    finished_at: datetime | None = _define_timestamp(default=None)
    seconds: float = Field(default=0, sa_type=Double)  # execution time, over all attempts
    started_by: str | None = None
    stops: str | None = None  # JSON: the first excluded block of each category that stopped early
    scorer_version: int | None = None  # version of the scorer that produced every outcome; None if unknown
    previous_scorer_version: int | None = None  # the value of scorer_version before the last rescoring changed it
    thinkworth_version: str | None = None  # the release that created the run; None if unknown


class PlannedQuestion(SQLModel, table=True):
    """A question's entry in a run's randomized plan."""

    __tablename__ = "planned_question"

    run_id: int = _define_primary_key()
    question: int = _define_primary_key()  # the question's index in the run's question set
    passage: int
    block: int


class PlanEntry(NamedTuple):
    question: int  # the question's index in the question set
    passage: int  # passage index in plan order; equal for questions with the same context
    block: int


class StoredConfiguration(SQLModel, table=True):
    __tablename__ = "configuration"

    run_id: int = _define_primary_key()
    position: int = _define_primary_key()
    model: str
    fingerprint: str | None = None
    setup: str  # metadata JSON: hashes, template text, server build and flags, hardware, prompt and findings


class AnswerPrimaryKey(SQLModel):
    run_id: int = _define_primary_key()
    configuration: int = _define_primary_key()
    question: int = _define_primary_key()
    repeat: int = _define_primary_key()


class AnswerId(NamedTuple):
    """Identifies one answer within a run."""

    configuration: Position
    question: Position
    repeat: Position

    @classmethod
    def from_answer(cls, answer: AnswerPrimaryKey) -> AnswerId:
        return cls(answer.configuration, answer.question, answer.repeat)


class AnswerRecord(AnswerPrimaryKey):
    """One raw reply with its score and costs. An unknown value is None, never zero."""

    outcome: str  # the scorer's outcome; an override is stored separately, so that rescoring preserves it
    extracted: str | None = None
    why: str = ""
    content: str = ""
    reasoning: str = ""
    tool_calls: str | None = None  # the reply's tool calls, as JSON
    starts_in_thinking: bool = False
    finish_reason: str | None = None
    seed: int | None = Field(default=None, sa_type=BigInteger)
    first_token_ms: float | None = _define_duration_ms()
    first_answer_ms: float | None = _define_duration_ms()
    total_ms: float | None = _define_duration_ms()
    machine_ms: float | None = _define_duration_ms()  # server time, divided equally among concurrent requests
    beside: int | None = None  # peak number of other concurrent requests
    chunks: int | None = None
    prompt_tokens: int | None = None
    cached_tokens: int | None = None
    thinking_tokens: int | None = None
    answer_tokens: int | None = None
    completion_tokens: int | None = None
    thinking_chars: int = 0
    leaked_thinking_chars: int = 0  # thinking that appeared in the content field
    answer_chars: int = 0
    role_bleed: bool = False
    timings: str | None = None  # the server's `timings` object, as JSON
    machine: str | None = None  # the hardware that generated the reply; timings are never pooled across hardware
    request_hash: str | None = None  # hash of the fingerprint and full request; None if the answer is not reusable
    prompt_hash: str | None = None  # hash of the prompt as the server rendered it
    reused_from: int | None = None  # id of the source run if this row is a copy; 0 for a run on another machine
    grade: bool | None = None  # an imported reply's ready-made grade, which replaces the scorer's
    schema_valid: bool | None = None  # None if the request had no response schema
    field_outcomes: str | None = None  # JSON object: the outcome of each field of a structured reply, by field path


class Answer(AnswerRecord, table=True):
    __tablename__ = "answer"
    __setattr__ = SQLModel.__setattr__

    override: str | None = None  # the outcome of the latest Override
    overridden_by_model: bool = False


class Override(SQLModel, table=True):
    """One change of an answer's outcome. The table is append-only."""

    __tablename__ = "override"

    id: int = _define_primary_key()
    run_id: int
    configuration: int
    question: int
    repeat: int
    outcome: str | None  # None restores the scorer's outcome
    previous: str
    who: str
    by_model: bool = False
    created_at: datetime = _define_timestamp(default_factory=get_utc_now)


class Preference(SQLModel, table=True):
    """The judge's or a user's comparison of two configurations' replies to one question."""

    __tablename__ = "preference"

    run_id: int = _define_primary_key()
    question: int = _define_primary_key()
    repeat: int = _define_primary_key()
    first: int = _define_primary_key()  # the lower configuration position
    second: int = _define_primary_key()
    by_model: bool = _define_primary_key()
    winner: str  # "first", "second" or "tie"
    who: str
    created_at: datetime = _define_timestamp(default_factory=get_utc_now)


class JudgeVerdict(SQLModel, table=True):
    """A cached verdict of a judge. It contains no text of the question or the reply."""

    __tablename__ = "judge_verdict"

    request_hash: str = _define_primary_key()  # hash of the judge's identity and the full request
    passed: bool


class JudgeJob(SQLModel, table=True):
    """A run's latest judging: a job in the worker's queue, or the last phase of a run that has a judge."""

    __tablename__ = "judge_job"

    run_id: int = _define_primary_key()
    status: str  # one of the RunStatus values
    message: str = ""
    spec: str  # the judge's model or server, as JSON
    judge: str  # the judge's short model name
    correct: int = 0  # answers graded as correct
    wrong: int = 0
    compared: int = 0  # pairs of replies with a preference
    unclear: int = 0  # answers and pairs left in review
    queued_at: datetime = _define_timestamp(default_factory=get_utc_now)


class Change(SQLModel, table=True):
    """One entry of the history of a run, a question set or a saved template."""

    __tablename__ = "change"

    id: int = _define_primary_key()
    subject: str  # has the form "run:ID", "set:NAME" or "template:NAME"
    summary: str
    who: str
    created_at: datetime = _define_timestamp(default_factory=get_utc_now)


class DeletedRun(SQLModel, table=True):
    """Tombstone that reserves a deleted run's id. Rows are never deleted, not even by restoring a backup."""

    __tablename__ = "deleted_run"

    id: int = _define_primary_key()


class StoredUser(SQLModel, table=True):
    """A user. Rows are never deleted, so that restoring a backup cannot reinstate a revoked user."""

    __tablename__ = "person"

    id: str = Field(primary_key=True)
    name: str
    role: str
    created_at: datetime = _define_timestamp(default_factory=get_utc_now)
    revoked_at: datetime | None = _define_timestamp(default=None)


class Credential(SQLModel, table=True):
    __tablename__ = "credential"

    hash: str = Field(primary_key=True)  # hash of the token; the token itself is never stored
    person_id: str
    kind: str  # a one-time "link", a browser's "session" or an "api" token
    expires_at: datetime = _define_timestamp()
