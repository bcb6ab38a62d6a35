"""Latency under concurrent users, and the most users within a latency limit."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel


class LoadPoint(BaseModel, frozen=True, allow_inf_nan=False):
    """A configuration's latency at one user count. A failed request has infinite latency, which is stored as None."""

    users: int
    wait_median_s: float | None
    wait_p95_s: float | None
    basis: Literal["measured", "estimated"]  # "estimated" combines the measured speed with all the run's reply lengths
    first_answer_median_s: float | None = None  # also None if the replies have no answer
    first_answer_p95_s: float | None = None
    requests: int = 0  # measured request count, including `failures`
    failures: int = 0
    slots: int | None = None  # None if the server does not report its slots

    def meets_limit(self, limit_s: float) -> bool:
        return self.wait_p95_s is not None and self.wait_p95_s <= limit_s


class LoadResult(LoadPoint, frozen=True):
    """A configuration's latency with the run's number of users."""

    max_users: int | None = None  # the most users measured within the latency limit; None if there is no limit
    over_limit_users: int | None = None  # the fewest users measured over it; if None, `max_users` is a lower bound
    curve: tuple[LoadPoint, ...] = ()  # sorted by `users`, including the run's number


def find_capacity(curve: Sequence[LoadPoint], limit_s: float) -> tuple[int, int | None]:
    """Return the most users within `limit_s` below the first crossing, and the users at that crossing.

    Counts between points are not interpolated, since latency rises steeply once requests queue.
    """
    crossing = min((point.users for point in curve if not point.meets_limit(limit_s)), default=None)
    return max((point.users for point in curve if crossing is None or point.users < crossing), default=0), crossing


def apply_latency_limit(load: LoadResult | None, limit_s: float | None) -> LoadResult | None:
    """Set `max_users` and `over_limit_users` for `limit_s`, which can change after the run."""
    if load is None:
        return None
    max_users, crossing = (None, None) if limit_s is None else find_capacity(load.curve or [load], limit_s)
    return load.model_copy(update={"max_users": max_users, "over_limit_users": crossing})
