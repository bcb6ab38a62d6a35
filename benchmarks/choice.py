"""Measure the calibration of the choice, and the questions that stopping by expected loss saves.

    python benchmarks/choice.py outcomes.jsonl [--runs 100]

A row has `task`, `off_correct` and `on_correct`. Each task is resampled, so its own gain is the true gain.
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri
from simulated_runs import Array, build_runs

from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.plan import plan_questions
from thinkworth.runner.verdict.analysis import analyze_run
from thinkworth.runner.verdict.decision.choice import MIN_QUESTIONS
from thinkworth.runner.verdict.inputs import DEFAULT_MAX_EXPECTED_LOSS, Criteria
from thinkworth.runner.verdict.statistics.answer_matrix import AnswerMatrix
from thinkworth.runner.verdict.statistics.betting import BettingTest
from thinkworth.runner.verdict.statistics.posterior import draw_accuracies

MARGIN = Criteria().margin
MAX_QUESTIONS = 4000
# Each design is (configurations, passages, questions per passage, repeats).
DESIGNS = ((2, 20, 3, 1), (2, 6, 10, 1), (2, 40, 1, 4), (2, 12, 3, 2), (5, 60, 1, 1), (5, 20, 3, 2))
RUNS_PER_ANALYSIS = 100  # each run is a category, and more categories would get fewer posterior draws


class Calibration(NamedTuple):
    stated_probability: float
    right_rate: float
    stated_loss: float
    real_loss: float

    @classmethod
    def from_choices(cls, choices: Iterable[tuple[float | None, float | None, float]]) -> Calibration:
        """Each choice is its stated probability, its stated loss, and its true advantage over the alternative."""
        probability, loss, advantage = np.array(list(choices), np.float64).T
        return cls(probability.mean(), np.mean(advantage >= 0), loss.mean(), np.maximum(-advantage, 0).mean())

    def __str__(self) -> str:
        losses = f"{100 * self.stated_loss:.2f} / {100 * self.real_loss:.2f} points"
        return f"probability {self.stated_probability:.1%} / {self.right_rate:.1%}, loss {losses}"


def load_tasks(path: Path) -> dict[str, Array]:
    """Return each task's outcomes, of shape (2, questions)."""
    outcomes = defaultdict(list)
    for row in map(json.loads, path.read_text().splitlines()):
        outcomes[row["task"]].append((row["off_correct"], row["on_correct"]))
    return {task: np.array(pairs).T for task, pairs in outcomes.items()}


def compute_gains(tasks: dict[str, Array]) -> Array:
    return np.array([np.diff(outcomes.mean(axis=1))[0] for outcomes in tasks.values()])


def resample_task(outcomes: Array, run_count: int, question_count: int, rng: np.random.Generator) -> Array:
    return outcomes[:, rng.integers(outcomes.shape[1], size=(run_count, question_count))]


def calibrate_verdicts(is_correct: Array, accuracies: Array, **structure: int) -> Calibration:
    """Calibrate the verdict of each run's highest-gain candidate. `accuracies` has shape (configurations, runs)."""
    choices = []
    for start in range(0, is_correct.shape[1], RUNS_PER_ANALYSIS):
        verdicts = defaultdict(list)
        for verdict in analyze_run(build_runs(is_correct[:, start : start + RUNS_PER_ANALYSIS], **structure)).verdicts:
            verdicts[verdict.question_category].append(verdict)
        for category in filter(None, verdicts):
            verdict = max(verdicts[category], key=lambda entry: entry.gain or 0)
            truth = accuracies[:, start + int(category)]
            advantage = (truth[int(verdict.candidate)] - truth[0] - MARGIN) * (-1 if verdict.choice == "0" else 1)
            choices.append((verdict.probability, verdict.expected_loss, advantage))
    return Calibration.from_choices(choices)


def calibrate_recommendations(is_correct: Array, accuracies: Array, **structure: int) -> Calibration:
    choices = []
    for run, truth in enumerate(accuracies.T):
        recommendation = analyze_run(build_runs(is_correct[:, [run]], **structure)).recommendation
        assert recommendation and recommendation.choice
        index = int(recommendation.choice)
        advantages = truth[index] + MARGIN - truth
        advantages[0] = truth[index] - truth[0] - MARGIN
        choices.append((recommendation.probability, recommendation.expected_loss, np.delete(advantages, index).min()))
    return Calibration.from_choices(choices)


def simulate_outcomes(
    accuracies: Array, rng: np.random.Generator, passages: int, passage_size: int, repeats: int
) -> Array:
    """Draw outcomes from a probit model in which passages and questions affect all configurations, and each one."""
    shape = (*accuracies.shape, passages, passage_size, repeats)
    latent = np.sqrt(0.15) * rng.normal(size=shape)
    for depth, shared_variance, own_variance in ((3, 0.15, 0.15), (4, 0.4, 0.15)):
        effect_shape = (*shape[1:depth], *[1] * (5 - depth))
        latent += np.sqrt(shared_variance) * rng.normal(size=effect_shape)
        latent += np.sqrt(own_variance) * rng.normal(size=(len(accuracies), *effect_shape))
    return (latent < ndtri(accuracies)[..., None, None, None]).reshape(*accuracies.shape, -1)


def draw_truths(gains: Array, configuration_count: int, run_count: int, rng: np.random.Generator) -> Array:
    """Draw true accuracies. The candidates share one of `gains`, and differ by about 4 points."""
    candidates = rng.choice(gains, run_count) + rng.normal(0, 0.04, (configuration_count - 1, run_count))
    baseline = 0.5 - candidates.mean(axis=0) / 2 + (ndtr(rng.normal(size=run_count)) - 0.5) / 4
    return np.clip(np.vstack([baseline, baseline + candidates]), 0.02, 0.98)


def stop_runs(is_correct: Array, decide: Callable[[AnswerMatrix], tuple[Array, Array]]) -> tuple[Array, Array]:
    """Return each run's question count and choice. `decide` returns which runs stop, and which of them switch."""
    questions = [Question(id=str(index), question=str(index), answers=("1",)) for index in range(MAX_QUESTIONS)]
    checkpoints = np.cumsum(np.bincount([entry.block for entry in plan_questions(questions, 0, can_stop_early=True)]))
    counts, switches = np.zeros((2, is_correct.shape[1]), int)
    active_runs = np.arange(is_correct.shape[1])
    for count in checkpoints:
        should_stop, should_switch = decide(AnswerMatrix(build_runs(is_correct[:, active_runs, :count])))
        counts[active_runs], switches[active_runs] = count, should_switch[1:]
        if not len(active_runs := active_runs[~should_stop[1:]]):
            break
    return counts, switches.astype(bool)


def decide_by_proof(matrix: AnswerMatrix) -> tuple[Array, Array]:
    test = BettingTest(scores := matrix.cluster_pair("0", "1"), 0.05)
    return test.is_above(MARGIN) | test.is_below(MARGIN), scores.mean > MARGIN


def decide_by_loss(matrix: AnswerMatrix) -> tuple[Array, Array]:
    advantage = draw_accuracies(matrix, ("0", "1"), Criteria()).gain - MARGIN
    should_switch = np.median(advantage, axis=1) > 0
    loss = np.maximum(np.where(should_switch[:, None], -advantage, advantage), 0).mean(axis=1)
    is_safe = (loss <= DEFAULT_MAX_EXPECTED_LOSS) & (matrix.cluster_pair("0", "1").answer_count >= MIN_QUESTIONS)
    return is_safe | decide_by_proof(matrix)[0], should_switch


def report_resampled_tasks(tasks: dict[str, Array], run_count: int, rng: np.random.Generator) -> None:
    for size in (30, 60, 200):
        results = [
            calibrate_verdicts(resample_task(task, run_count, size, rng), np.tile(task.mean(axis=1), (run_count, 1)).T)
            for task in tasks.values()
        ]
        print(f"{size} questions: {Calibration(*np.mean(results, axis=0))}")
        print(f"  worst task: {min(results, key=lambda result: result.right_rate - result.stated_probability)}")


def report_simulations(tasks: dict[str, Array], run_count: int, rng: np.random.Generator) -> None:
    """Simulate designs with the gains of `tasks`, then single gains near the margin."""
    for configuration_count, passages, passage_size, repeats in DESIGNS:
        truths = draw_truths(compute_gains(tasks), configuration_count, 20 * run_count, rng)
        outcomes = simulate_outcomes(truths, rng, passages, passage_size, repeats)
        structure = {"passage_size": passage_size, "repeats": repeats}
        name = f"{configuration_count} configurations, {passages} passages of {passage_size}, {repeats} repeats"
        print(f"{name}: {calibrate_verdicts(outcomes, truths, **structure)}", flush=True)
        if configuration_count > 2:
            print(f"  recommendation: {calibrate_recommendations(outcomes, truths[:, : 10 * run_count], **structure)}")
    for gain in (0.02, 0.08):
        truths = np.tile([[0.55], [0.55 + gain]], 10 * run_count)
        print(f"60 questions, gain {gain:.0%}: {calibrate_verdicts(simulate_outcomes(truths, rng, 60, 1, 1), truths)}")


def report_stopping(tasks: dict[str, Array], run_count: int, rng: np.random.Generator) -> None:
    for name, decide in (("Until decided", decide_by_proof), ("By expected loss", decide_by_loss)):
        stops = [stop_runs(resample_task(task, run_count // 2, MAX_QUESTIONS, rng), decide) for task in tasks.values()]
        counts, switches = np.array(stops).transpose(1, 0, 2)
        losses = 100 * np.maximum(np.where(switches, -1, 1) * (compute_gains(tasks)[:, None] - MARGIN), 0).mean(axis=1)
        sizes = f"mean {counts.mean():.0f}, median {np.median(counts):.0f}, p95 {np.quantile(counts, 0.95):.0f}"
        print(f"{name}: {sizes} questions; real loss {losses.mean():.2f} points, worst task {losses.max():.2f}")


def main() -> None:
    reports = {"tasks": report_resampled_tasks, "simulations": report_simulations, "stopping": report_stopping}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("outcomes", type=Path)
    parser.add_argument("--runs", type=int, default=100, help="per task")
    parser.add_argument("--only", choices=reports)
    args = parser.parse_args()
    tasks = load_tasks(args.outcomes)
    print(f"Stated / real. True gains: {np.sort(100 * compute_gains(tasks)).round(1)}")
    for name in [args.only] if args.only else reports:
        reports[name](tasks, args.runs, np.random.default_rng(0))


if __name__ == "__main__":
    main()
