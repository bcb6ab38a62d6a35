"""Simulate a biased judge, and measure the verdict with and without the correction from labels.

python benchmarks/judge_correction.py [--runs 500]
"""

import argparse
from typing import NamedTuple

import numpy as np
from simulated_runs import Array, build_runs

from thinkworth.runner.verdict.decision.comparison import Comparison
from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.inputs import AnalysisInput, Criteria
from thinkworth.runner.verdict.models import Metrics, Verdict
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.label_sample import compute_sample_keys

MARGIN = Criteria().margin


class Scenario(NamedTuple):
    gain: float
    bias: float = 0  # the judge's expected gain minus the true gain that it would measure without a length preference
    error_rate: float = 0.1
    questions: int = 500
    labels: int = 100
    passage_size: int = 1


class Rates(NamedTuple):
    coverage: float
    false_verdicts: float
    settled: float

    def __str__(self) -> str:
        return " / ".join(f"{rate:6.1%}" for rate in self)


def simulate_grades(scenario: Scenario, run_count: int, seed: int) -> tuple[Array, Array]:
    """Return true outcomes and grades, of shape (2, runs, questions). The candidate's replies are the longer ones."""
    rng, shape = np.random.default_rng(seed), (run_count, scenario.questions)

    def draw_uniform() -> Array:
        """Draw a value per question. Half of a passage's questions share the passage's value."""
        passage_values = rng.random(shape)[:, np.arange(shape[1]) // scenario.passage_size]
        return np.where(rng.random(shape) < 0.5, passage_values, rng.random(shape))

    break_rate, change = 0.08 + max(-scenario.gain, 0), draw_uniform()
    is_broken, is_fixed = change < break_rate, change > 1 - break_rate - scenario.gain
    is_shared = ~is_broken & ~is_fixed & (draw_uniform() < 0.65)
    is_correct = np.array([is_shared | is_broken, is_shared | is_fixed])
    grades = is_correct ^ (np.array([draw_uniform(), draw_uniform()]) < scenario.error_rate)
    grades[1] |= draw_uniform() < scenario.bias / (1 - grades[1].mean())
    return is_correct, grades


def label_sample(is_correct: Array, grades: Array, label_count: int, passage_size: int = 1) -> AnalysisInput:
    """Return the runs that `grades` give after reviewers label the first `label_count` questions of the sample."""
    keys = compute_sample_keys(np.arange(is_correct[0].size), 0).reshape(is_correct[0].shape)
    is_labelled = keys.argsort(axis=1).argsort(axis=1) < label_count
    columns = {"judge_correct": grades.astype(float), "is_labelled": is_labelled, "is_preference": np.array(False)}
    columns["reply_hash"] = np.arange(2.0)[:, None, None]
    return build_runs(np.where(is_labelled, is_correct, grades), passage_size=passage_size, columns=columns)


def compute_verdicts(inputs: AnalysisInput) -> list[Verdict]:
    """Return each simulated run's verdict, at the alpha of a run with one comparison."""
    matrix = AnswerMatrix(inputs, corrects_by_category=True)
    comparison = Comparison(Pair(*inputs.configurations), matrix, inputs, np.full(matrix.group_count, 0.05))
    return [comparison.compute_verdict(index, Metrics(), Metrics()) for index in range(1, matrix.group_count)]


def measure_rates(verdicts: list[Verdict], gain: float) -> Rates:
    low, high = np.array([(verdict.low, verdict.high) for verdict in verdicts]).T
    decisions = np.array([verdict.decision for verdict in verdicts])
    is_false = ((decisions == "switch") & (gain <= MARGIN)) | ((decisions == "stay") & (gain >= MARGIN))
    return Rates(np.mean((low <= gain) & (gain <= high)), is_false.mean(), np.mean(decisions != "undecided"))


def run_scenario(scenario: Scenario, run_count: int, seed: int = 0) -> tuple[Rates, Rates]:
    """Return the corrected rates, and those of treating the grades as true."""
    is_correct, grades = simulate_grades(scenario, run_count, seed)
    corrected_inputs = label_sample(is_correct, grades, scenario.labels, scenario.passage_size)
    uncorrected_inputs = build_runs(grades, passage_size=scenario.passage_size)
    return (
        measure_rates(compute_verdicts(corrected_inputs), scenario.gain),
        measure_rates(compute_verdicts(uncorrected_inputs), scenario.gain),
    )


def measure_repeated_looks(scenario: Scenario, run_count: int) -> float:
    """Return the rate of a firm verdict at any look, for a reviewer who looks after every 20 labels."""
    is_correct, grades = simulate_grades(scenario, run_count, 0)
    looks = (compute_verdicts(label_sample(is_correct, grades, count)) for count in range(20, scenario.labels + 1, 20))
    return float(np.any([[verdict.decision != "undecided" for verdict in look] for look in looks], axis=0).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    run_count = parser.parse_args().runs
    scenarios = [Scenario(0, 0.1), Scenario(0.05, 0.1), Scenario(0.2), Scenario(0.2, 0.1), Scenario(0.2, labels=50)]
    scenarios += [Scenario(0.05, 0.1, labels=20), Scenario(0.05, 0.1, 0.02, 100, 20), Scenario(0.05, 0, 0.5, 100, 30)]
    scenarios += [Scenario(0.05, 0.1, passage_size=10)]
    print("covered / false verdicts / settled: corrected, then uncorrected")
    for scenario in scenarios:
        print(*run_scenario(scenario, run_count), scenario, sep="   ", flush=True)
    print(f"False verdicts with a look every 20 labels: {measure_repeated_looks(Scenario(0.05, 0.1), run_count):.1%}")


if __name__ == "__main__":
    main()
