"""The schema of a run file's lines. The input is untrusted, so every value is validated."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, AwareDatetime, BaseModel, Field, TypeAdapter, model_validator

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.importing.limits import MAX_ANSWERS
from thinkworth.runner.questions.question import DEFAULT_CATEGORY, Question
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import Name, RunSpec
from thinkworth.runner.scoring.models import Outcome
from thinkworth.runner.service.runs.decisions import TeamDecision
from thinkworth.runner.templates.template import Template

VERSION = 4
MAX_NUMBER = 2**31 - 1  # maximum of a signed 32-bit column, which is 24 days in milliseconds

Count = Annotated[int, Field(ge=0, le=MAX_ANSWERS)]
ScorerVersion = Annotated[int, Field(ge=1, le=MAX_NUMBER)]


def _validate_timestamp(timestamp: datetime) -> datetime:
    if not 1970 < timestamp.year < 3000:
        raise ValueError(f"the year must be from 1971 to 2999 (got {timestamp.year})")
    return timestamp.astimezone(UTC)


Timestamp = Annotated[AwareDatetime, AfterValidator(_validate_timestamp)]


class Line(BaseModel, extra="forbid", allow_inf_nan=False):
    pass


class Signature(BaseModel):
    """The first line, which has the same fields in every format version."""

    format: Literal["thinkworth-run"]
    version: int = Field(ge=1)


class QuestionSetInfo(Line, from_attributes=True):
    name: Name
    version: int = Field(ge=1, le=MAX_ANSWERS)
    source: str
    created_at: Timestamp


class Header(Line):
    """The second line. The questions, answers, overrides and preferences follow it, in that order."""

    name: Name
    status: Literal["cancelled", "failed", "finished"]  # excludes the statuses that a worker would claim
    message: str
    spec: RunSpec
    planned: int = Field(ge=1, le=MAX_ANSWERS)
    looked: bool
    started_by: Annotated[str, Field(max_length=100)] | None = None
    stops: dict[str, Count] = {}
    scorer_version: ScorerVersion | None = 1  # formats 1 and 2 imply scorer version 1
    previous_scorer_version: ScorerVersion | None = None
    thinkworth_version: Annotated[str, Field(max_length=100)] | None = None
    decision: TeamDecision | None
    created_at: Timestamp
    finished_at: Timestamp | None
    seconds: float = Field(ge=0, le=MAX_NUMBER)
    question_set: QuestionSetInfo
    setups: dict[int, ConfigurationMetadata]
    questions: int = Field(ge=1, le=MAX_ANSWERS)
    answers: Count
    overrides: Count
    preferences: Annotated[int, Field(ge=0, le=MAX_NUMBER)] = 0  # formats 1 to 3 have none

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        configurations = self.spec.configurations
        is_complete = self.status == "finished" and not self.spec.can_stop_early
        if self.answers > self.planned or (is_complete and self.answers < self.planned):
            raise ValueError(f"a {self.status} run of {self.planned} answers cannot have {self.answers}")
        if any(len(configuration.thinking or "") > 20 for configuration in configurations):
            raise ValueError("thinking must have at most 20 characters")
        if self.decision:
            _validate_timestamp(self.decision.at)
            if self.decision.configuration not in [configuration.name for configuration in configurations]:
                raise ValueError(f"decision has the unknown configuration {self.decision.configuration!r}")
        for position, metadata in self.setups.items():
            if not 0 <= position < len(configurations):
                raise ValueError(f"setups has the unknown configuration index {position}")
            if Template(name="", source="", text=metadata.template_text).hash != metadata.template_hash:
                raise ValueError(f"setups.{position}.template_text does not match template_hash")
            if metadata.pace and not all(abs(value) <= MAX_NUMBER for _, value in metadata.pace):
                raise ValueError(f"the values of setups.{position}.pace must be at most {MAX_NUMBER}")
        return self


class QuestionLine(Line):
    question: Question | None = None  # None if the run planned the question but never asked it
    context_from: Count | None = None  # the position of an earlier question whose context this one shares
    category: str = DEFAULT_CATEGORY  # used only if `question` is None
    accepted: tuple[str, ...] = ()  # answers accepted in review
    passage: Count | None = None  # formats 1 and 2 omit `passage` and `block` beyond the run's `limit`
    block: Count | None = None


class _ToolCall(BaseModel):
    name: str
    arguments: str


_JSON_FIELD_ADAPTERS: dict[str | None, TypeAdapter[Any]] = {
    "tool_calls": TypeAdapter(list[_ToolCall]),
    "timings": TypeAdapter(dict[str, Any]),
    "field_outcomes": TypeAdapter(dict[str, Outcome]),
}


class AnswerLine(AnswerRecord):
    model_config = AnswerRecord.model_config | {"extra": "forbid"}

    run_id: int = Field(default=0, exclude=True)
    # Both hashes are always None, so that local runs never reuse imported answers.
    request_hash: None = Field(default=None, exclude=True)
    prompt_hash: None = Field(default=None, exclude=True)
    outcome: Outcome
    override: Outcome | None = None
    overridden_by_model: bool = False

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and not 0 <= value <= MAX_NUMBER:
                raise ValueError(f"{name} must be from 0 to {MAX_NUMBER} (got {value})")
            if value is not None and name in _JSON_FIELD_ADAPTERS:
                _JSON_FIELD_ADAPTERS[name].validate_json(value)
        return self


class OverrideLine(Line):
    configuration: Count
    question: Count
    repeat: Count
    outcome: Outcome | None
    previous: Outcome
    who: str
    by_model: bool = False
    created_at: Timestamp


class PreferenceLine(Line):
    question: Count
    repeat: Count
    first: Count
    second: Count
    by_model: bool
    winner: Literal["first", "second", "tie"]
    who: str
    created_at: Timestamp

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.first >= self.second:
            raise ValueError(f"first must be less than second (got {self.first} and {self.second})")
        return self
