"""Seeded simulations of the verdict's statistics: `python benchmarks/coverage.py`.

Each simulated run is one group of a ClusteredScores, so the product's tests evaluate thousands of runs at once. Exits 1
if an interval's coverage is below 93%, or the false decision rate at the margin exceeds 6%.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from thinkworth.runner.verdict.statistics.betting import BettingTest
from thinkworth.runner.verdict.statistics.clustered_scores import ClusteredScores, Floats, Ints, MeanTest
from thinkworth.runner.verdict.statistics.intervals import CorrectedTango, CorrectedWilson
from thinkworth.runner.verdict.statistics.metrics import ALPHA

MARGIN = 0.05
QUESTION_COUNTS = (12, 30, 100, 300, 1000)
AT_MARGIN = ((0.6, 0.65), (0.9, 0.95))
ABOVE_MARGIN = ((0.55, 0.9),)
BLOCK_SIZE = 10


@dataclass(frozen=True)
class Design:
    """A correlation structure. An answer is correct if its uniform draw is below its configuration's accuracy."""

    passage_sizes: tuple[int, ...] = (1,)
    repeats: int = 1
    passage_coupling: float = 0.0  # probability that an answer uses its passage's draw
    question_coupling: float = 0.0  # probability that any other answer uses its question's draw
    pair_coupling: float = 0.0  # probability that both configurations share a draw


UNEQUAL_SIZES = (1, 1, 2, 3, 4, 5, 8, 12)
DESIGNS = {
    "independent": Design(),
    "independent, coupled pairs": Design(pair_coupling=0.9),
    "passages, weak coupling": Design(UNEQUAL_SIZES, passage_coupling=0.4),
    "passages, strong coupling": Design(UNEQUAL_SIZES, passage_coupling=0.8),
    "passages, full coupling": Design(UNEQUAL_SIZES, passage_coupling=1.0),
    "passages, coupled pairs": Design(UNEQUAL_SIZES, passage_coupling=0.6, pair_coupling=0.9),
    "passages, rarely differ": Design(UNEQUAL_SIZES, passage_coupling=1.0, pair_coupling=0.95),
    "a few large passages": Design((1, 1, 1, 1, 2, 2, 3, 30), passage_coupling=0.7),
    "3 repeats": Design(repeats=3, question_coupling=0.6),
    "3 repeats, identical": Design(repeats=3, question_coupling=1.0),
    "passages and repeats": Design(UNEQUAL_SIZES, repeats=2, passage_coupling=0.5, question_coupling=0.7),
}


@dataclass(frozen=True)
class SimulatedRuns:
    """Simulated scores with shape (runs, questions)."""

    passage: Ints
    baseline: Floats
    candidate: Floats
    repeats: int

    def cluster_scores(self, score: Floats, question_count: int | None = None) -> ClusteredScores:
        run_count, stride = self.passage.shape
        cluster_keys = (np.arange(run_count)[:, None] * stride + self.passage)[:, :question_count].ravel()
        scores = score[:, :question_count].ravel()
        answer_counts, positive_sums, negative_sums = (
            np.bincount(cluster_keys, values) for values in (None, np.maximum(scores, 0), np.maximum(-scores, 0))
        )
        cluster_indexes = np.flatnonzero(answer_counts)
        return ClusteredScores(
            run_count,
            cluster_indexes // stride,
            *(
                self.repeats * values[cluster_indexes].astype(float)
                for values in (answer_counts, positive_sums, negative_sums)
            ),
        )

    def cluster_gains(self, question_count: int | None = None) -> ClusteredScores:
        return self.cluster_scores(self.candidate - self.baseline, question_count)


def simulate_runs(
    design: Design, accuracies: tuple[float, float], question_count: int, run_count: int, rng: Generator
) -> SimulatedRuns:
    is_start = np.zeros((run_count, question_count + 1), dtype=np.int64)
    end_indexes = np.minimum(
        rng.choice(design.passage_sizes, (run_count, question_count)).cumsum(axis=1), question_count
    )
    np.put_along_axis(is_start, end_indexes, 1, axis=1)
    passage = is_start.cumsum(axis=1)[:, :question_count]

    def draw_pair(*shape: int) -> Floats:
        first_draw, second_draw = rng.random((2, *shape), dtype=np.float32)
        return np.stack(
            [first_draw, np.where(rng.random(shape, dtype=np.float32) < design.pair_coupling, first_draw, second_draw)]
        )

    shape = (design.repeats, run_count, question_count)
    draw = draw_pair(*shape)
    if design.question_coupling:
        draw = np.where(rng.random(shape) < design.question_coupling, draw_pair(1, run_count, question_count), draw)
    if design.passage_coupling:
        passage_draw = np.take_along_axis(draw_pair(1, run_count, passage.max() + 1), passage[None, None], axis=3)
        draw = np.where(rng.random((run_count, question_count)) < design.passage_coupling, passage_draw, draw)
    baseline, candidate = ((draws < accuracy).mean(axis=0) for draws, accuracy in zip(draw, accuracies, strict=True))
    return SimulatedRuns(passage, baseline, candidate, design.repeats)


def compute_miss_rate(test: MeanTest, true_value: float) -> float:
    return float(np.mean(test.is_above(true_value) | test.is_below(true_value)))


def compute_worst_rates(
    design: Design, question_count: int, run_count: int, rng: Generator
) -> tuple[float, float, float]:
    """Return the minimum gain and accuracy coverage, and the maximum false decision rate, over several accuracies."""
    gain_miss_rates, accuracy_miss_rates = {}, []
    for baseline, candidate in AT_MARGIN + ABOVE_MARGIN:
        sample = simulate_runs(design, (baseline, candidate), question_count, run_count, rng)
        gain_miss_rates[baseline, candidate] = compute_miss_rate(
            CorrectedTango(sample.cluster_gains(), ALPHA), candidate - baseline
        )
        accuracy_miss_rates.append(
            compute_miss_rate(CorrectedWilson(sample.cluster_scores(sample.candidate), ALPHA), candidate)
        )
    return (
        1 - max(gain_miss_rates.values()),
        1 - max(accuracy_miss_rates),
        max(gain_miss_rates[pair] for pair in AT_MARGIN),
    )


def compute_stopping_times(sample: SimulatedRuns, test_class: Callable[[ClusteredScores, float], MeanTest]) -> Floats:
    """Return each run's question count at its first decision, testing after every block; inf if there is none."""
    stopping_times = np.full(len(sample.passage), np.inf)
    for question_count in range(BLOCK_SIZE, sample.passage.shape[1] + 1, BLOCK_SIZE):
        interim_test = test_class(sample.cluster_gains(question_count), ALPHA)
        stopping_times = np.where(
            interim_test.is_above(MARGIN) | interim_test.is_below(MARGIN),
            np.minimum(stopping_times, question_count),
            stopping_times,
        )
    return stopping_times


def _check_coverage(rng: Generator) -> Iterator[bool]:
    print("Gain coverage / accuracy coverage / verdicts at the margin, in %, each the worst of several accuracies")
    print(f"{'questions':28}" + "".join(f"{question_count:>17}" for question_count in QUESTION_COUNTS))
    for name, design in DESIGNS.items():
        rows = [
            compute_worst_rates(design, question_count, min(6000, 3_000_000 // question_count), rng)
            for question_count in QUESTION_COUNTS
        ]
        print(f"{name:28}" + "".join("/".join(f"{100 * rate:.1f}" for rate in row).rjust(17) for row in rows))
        yield all(gain >= 0.93 and accuracy >= 0.93 and false_rate <= 0.06 for gain, accuracy, false_rate in rows)


def _check_power(rng: Generator) -> Iterator[bool]:
    print("\n55% against 90% on 100 questions: switch, and the median stop when testing every 10 of 300")
    for name, design in DESIGNS.items():
        power = (
            CorrectedTango(simulate_runs(design, (0.55, 0.9), 100, 4000, rng).cluster_gains(), ALPHA)
            .is_above(MARGIN)
            .mean()
        )
        median_stopping_time = np.median(
            compute_stopping_times(simulate_runs(design, (0.55, 0.9), 300, 300, rng), BettingTest)
        )
        print(f"{name:28}{power:8.1%}{median_stopping_time:8.0f}")
        yield name != "independent" or power >= 0.95


def _check_sequential_alpha(rng: Generator) -> Iterator[bool]:
    print("\nVerdicts at the margin when testing every 10 of 400 questions: betting, and Tango for contrast")
    for name, design in DESIGNS.items():
        sample = simulate_runs(design, (0.7, 0.75), 400, 800, rng)
        betting_rate, tango_rate = (
            np.isfinite(compute_stopping_times(sample, test_class)).mean()
            for test_class in (BettingTest, CorrectedTango)
        )
        print(f"{name:28}{betting_rate:8.1%}{tango_rate:8.1%}")
        yield betting_rate <= 0.05


def _check_exact_alpha(_: Generator) -> Iterator[bool]:
    """Compute the false decision rate exactly, because discrete counts make it oscillate with the sample size."""
    from scipy.stats import multinomial  # slow to import, so it is not imported at module level

    rates = {}
    for question_count in range(12, 121):
        fixed_counts, broken_counts = np.mgrid[: question_count * 2 // 3, : question_count // 2].reshape(2, -1)
        index = np.arange(question_count)
        positive_sums, negative_sums = (
            1.0 * mask.ravel() for mask in (index < fixed_counts[:, None], index[::-1] < broken_counts[:, None])
        )
        test = CorrectedTango(
            ClusteredScores(
                len(fixed_counts),
                np.arange(len(positive_sums)) // question_count,
                np.ones(len(positive_sums)),
                positive_sums,
                negative_sums,
            ),
            ALPHA,
        )
        counts = np.stack([fixed_counts, broken_counts, question_count - fixed_counts - broken_counts], axis=1)
        undecided_counts = counts[~(test.is_above(MARGIN) | test.is_below(MARGIN)) & (counts[:, 2] >= 0)]
        for regression_rate in (0.0, 0.01, 0.02, 0.05, 0.1):
            probabilities = (regression_rate + MARGIN, regression_rate, 1 - 2 * regression_rate - MARGIN)
            rates[question_count, regression_rate] = (
                1 - multinomial.pmf(undecided_counts, question_count, probabilities).sum()
            )
    question_count, regression_rate = worst_key = max(rates, key=rates.__getitem__)
    print(f"\nExact verdicts at the margin, 12 to 120 independent questions: mean {np.mean([*rates.values()]):.1%}")
    print(f"Worst {rates[worst_key]:.1%}, on {question_count} questions of which {regression_rate:.0%} break")
    yield rates[worst_key] <= 0.06


if __name__ == "__main__":
    passed = [
        has_passed
        for run_checks in (_check_coverage, _check_power, _check_sequential_alpha, _check_exact_alpha)
        for has_passed in run_checks(np.random.default_rng(0))
    ]
    sys.exit(0 if all(passed) else 1)
