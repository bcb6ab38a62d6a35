"""The stored samples of a load test. Their bounds also validate run files."""

from collections.abc import Iterable
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from thinkworth.runner.runs.settings import MAX_USERS

MAX_LEVELS = 32
MAX_LEVEL_CONTENTION = 0.25  # a level with higher contention is withheld

Seconds = Annotated[float, Field(ge=0, le=1e7)]


class LoadSample(BaseModel, frozen=True, allow_inf_nan=False):
    """One request's times since it was sent, including any time in the server's queue."""

    status: Literal["finished", "unfinished", "failed"] = "finished"  # "unfinished" was cancelled after `total_s`
    total_s: Seconds
    first_token_s: Seconds | None = None
    first_answer_s: Seconds | None = None
    tokens: int | None = Field(default=None, ge=0, le=10**9)  # None if unknown, or if some were not streamed


class LoadLevel(BaseModel, frozen=True, allow_inf_nan=False):
    """The measured requests of one configuration at one user count."""

    users: int = Field(ge=1, le=MAX_USERS)
    slots: int | None = Field(default=None, ge=1, le=10**6)  # None if the server does not report its slots
    samples: tuple[LoadSample, ...] = Field(min_length=1, max_length=MAX_USERS)  # in start order
    seconds: Seconds = 0  # duration, including warm-up and drain
    contention: float = Field(default=0, ge=0, le=1)  # fraction of `seconds` lost to other load

    @property
    def is_contended(self) -> bool:
        return self.contention > MAX_LEVEL_CONTENTION

    @property
    def failure_count(self) -> int:
        return sum(sample.status == "failed" for sample in self.samples)

    @property
    def is_final(self) -> bool:
        """Whether a resumed run keeps this level instead of measuring it again."""
        return not self.is_contended and not self.failure_count


def has_final_level(levels: Iterable[LoadLevel], users: int) -> bool:
    return any(level.users == users and level.is_final for level in levels)
