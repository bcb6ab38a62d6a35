"""The fields of an Inspect log that an import reads, as of inspect-ai 0.3.299."""

from typing import Annotated, Any

from pydantic import BaseModel, Field

from thinkworth.runner.importing.results.documents import Text, TokenCount
from thinkworth.runner.importing.results.records import MAX_MEASUREMENT

Seconds = Annotated[float, Field(le=MAX_MEASUREMENT / 1000, allow_inf_nan=False)]


class ScorerSpec(BaseModel):
    name: Text
    options: dict[str, Any] | None = None


class EvalSpec(BaseModel):
    model: Text
    model_generate_config: dict[str, Any] = {}
    model_args: dict[str, Any] = {}
    model_roles: dict[str, Any] | None = None
    scorers: list[ScorerSpec] | None = None


class Plan(BaseModel):
    config: dict[str, Any] = {}


class Header(BaseModel):
    status: Text = "started"
    eval: EvalSpec
    plan: Plan = Plan()


class ContentPart(BaseModel, extra="allow"):
    type: Text
    text: Text = ""
    reasoning: Text = ""
    summary: Text | None = None
    redacted: bool = False  # if True, `reasoning` is encrypted


class ToolCall(BaseModel):
    function: Text
    arguments: dict[str, Any] = {}


class ChatMessage(BaseModel):
    role: Text = "assistant"
    content: Text | list[ContentPart]
    tool_calls: list[ToolCall] | None = None


class Choice(BaseModel):
    message: ChatMessage
    stop_reason: Text | None = None


class ModelUsage(BaseModel):
    input_tokens: TokenCount = 0  # excludes the cached tokens
    output_tokens: TokenCount = 0
    input_tokens_cache_read: TokenCount | None = None
    input_tokens_cache_write: TokenCount | None = None
    reasoning_tokens: TokenCount | None = None


class ModelOutput(BaseModel):
    choices: list[Choice] = []
    completion: Text = ""
    usage: ModelUsage | None = None
    time: Seconds | None = None  # the call's working time, which excludes retries and waits for a connection
    error: Text | None = None


class ModelEvent(BaseModel):
    model: Text
    output: ModelOutput = ModelOutput()


class Score(BaseModel):
    value: Any = None
    metadata: dict[str, Any] | None = None


class SampleError(BaseModel):
    message: Text


class Sample(BaseModel):
    id: int | Text
    epoch: int = 1
    input: Text | list[ChatMessage]
    choices: list[Text] | None = None
    target: Text | list[Text] = ""
    output: ModelOutput = ModelOutput()
    scores: dict[Text, Score] | None = None
    metadata: dict[str, Any] | None = None
    events: list[dict[str, Any]] = []
    model_usage: dict[str, ModelUsage] = {}
    working_time: Seconds | None = None  # includes the time spent on scoring
    invalidation: dict[str, Any] | None = None
    error: SampleError | None = None
