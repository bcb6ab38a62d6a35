"""Seeded random draws that are identical on every Python version."""

from collections.abc import Sequence
from random import Random


class SeededRandom:
    """A generator that uses only `Random.random`: Python guarantees its sequence, but not `choice`'s or `sample`'s."""

    def __init__(self, seed: str) -> None:
        self._random = Random(seed).random

    def choice[T](self, population: Sequence[T]) -> T:
        return population[int(self._random() * len(population))]

    def sample[T](self, population: Sequence[T], size: int) -> list[T]:
        candidates = list(population)
        return [candidates.pop(int(self._random() * len(candidates))) for _ in range(size)]

    def sample_with_error[T](self, population: Sequence[T]) -> tuple[list[T], T]:
        """Draw three values and an incorrect second value. The correction changes which has the highest index."""
        *lower_values, max_value = (population[index] for index in sorted(self.sample(range(len(population)), 4)))
        correct_value, incorrect_value = self.sample([max_value, lower_values.pop(self.choice((0, 1)))], 2)
        first_value, third_value = self.sample(lower_values, 2)
        return [first_value, correct_value, third_value], incorrect_value
