"""Reservations, which give concurrent reviewers different questions."""

import time
from typing import NamedTuple

RESERVATION_SECONDS = 120


class _Reservation(NamedTuple):
    position: int
    expires_at: float  # on the time.monotonic clock


class Reservations:
    """Each reviewer's current question in one run's sample or queue. Not thread-safe."""

    def __init__(self) -> None:
        self._reservations_by_author: dict[str, _Reservation] = {}

    def reserve_question(self, author: str, position: int) -> None:
        self._reservations_by_author[author] = _Reservation(position, time.monotonic() + RESERVATION_SECONDS)

    def select_position(self, author: str, pending_counts: dict[int, int], requested: int | None) -> int | None:
        """Return the `requested` or already reserved question, else the next that no other user has reserved.

        If every pending question is reserved, one is served twice, and the first label wins.
        """
        if requested is not None and pending_counts.get(requested):
            return requested
        reservations, now = dict(self._reservations_by_author), time.monotonic()
        own_reservation = reservations.pop(author, None)
        reserved_positions = {entry.position for entry in reservations.values() if entry.expires_at > now}
        positions = list(pending_counts)
        start = positions.index(requested) if requested is not None and requested in pending_counts else 0
        pending_positions = [position for position in positions[start:] + positions[:start] if pending_counts[position]]
        free_positions = [position for position in pending_positions if position not in reserved_positions]
        if own_reservation and own_reservation.position in free_positions:
            return own_reservation.position
        return next(iter(free_positions or pending_positions), None)
