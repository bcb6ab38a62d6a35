"""The records that every reader of replies produces."""

from dataclasses import dataclass, field

from thinkworth.runner.importing.values import SURROGATE_PATTERN
from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.models import Reply

MAX_MEASUREMENT = 2**31 - 1  # maximum of a signed 32-bit column, which is 24 days in milliseconds


@dataclass(frozen=True, slots=True)
class Grade:
    """A grade that was given outside Thinkworth."""

    is_correct: bool | None  # None if the grade is neither right nor wrong, so that the reply needs review
    judge: str | None = None  # the model that gave the grade; None for a rule or a user


@dataclass(frozen=True, slots=True)
class Usage:
    """A reply's costs. An unknown value is None."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None  # includes `thinking_tokens`
    thinking_tokens: int | None = None
    latency_ms: float | None = None


@dataclass(slots=True)
class ImportedReply:
    question: Question  # its id is empty until `merge_sources`, unless the file has ids
    reply: Reply
    grade: Grade | None = None
    usage: Usage = field(default_factory=Usage)
    error: str | None = None  # the reason that the request failed
    row_number: int = 0  # preserves the order of a table whose rows alternate between configurations
    configuration: str = ""  # assigned by `merge_sources`
    repeat: int = 0  # zero-based repeat index, assigned by `merge_sources`


@dataclass(slots=True)
class ReplySource:
    """The replies that one file has for one configuration."""

    filename: str
    settings: dict[str, str]  # the parts that the configuration's name may have, in order of precedence
    replies: list[ImportedReply] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    scorer: str | None = None  # the Inspect scorer that gave the grades
    is_unfinished: bool = False  # the tool stopped before it had asked every question


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which truncation can leave and the database rejects."""
    return text if text.isascii() else SURROGATE_PATTERN.sub("\ufffd", text)


def normalize_finish_reason(reason: str | None) -> str | None:
    """Map other servers' names for a truncation to `length`."""
    reason = (reason or "").lower()
    return "length" if reason in ("max_tokens", "max_output_tokens", "model_length") else reason or None
