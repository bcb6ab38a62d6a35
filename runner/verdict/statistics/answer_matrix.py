"""Scored answers as NumPy arrays, indexed by question, passage and group."""

import copy
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd

from thinkworth.runner.scoring.models import Outcome
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.statistics.clustered_scores import (
    Bools,
    ClusteredScores,
    Floats,
    Ints,
    LabelError,
    safe_divide,
)
from thinkworth.runner.verdict.statistics.judge_correction import JudgeCorrection, correct_grades

OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
OVERALL = 0  # index of the group of all questions; categories start at 1
TOKEN_COSTS = ("prompt_tokens", "thinking_tokens", "answer_tokens", "completion_tokens")
COSTS = (*TOKEN_COSTS, "wait_ms", "first_answer_wait_ms", "machine_ms")
_UNBOUNDED_WAIT_MS = 1e15  # the value is finite so that quantiles can be interpolated
_FITTED_MEAN_COUNT = 4  # the correction fits two grades for each of two configurations
_PSEUDO_RESIDUAL_COUNT = 1  # keeps the variance positive when the judge agrees with every label


@dataclass(frozen=True)
class QuestionScores:
    """One configuration's answer count and outcome fractions, per question."""

    answered: Floats
    correct: Floats
    review: Floats
    cut_off: Floats
    review_hash: Floats  # equal for configurations with identical unreviewed answers
    adjustment: Floats  # the part of `correct` that comes from the judge correction
    residual: Floats  # the labels minus their imputed values, for sampled questions
    unconfirmed_correct: Floats  # graded correct by a judge alone, with too few labels to correct it
    unconfirmed_wrong: Floats

    def compute_tied_fraction(self, other: QuestionScores) -> Floats:
        """Return the fraction of unreviewed answers that `other` shares, which must get the same outcome."""
        fraction: Floats = (self.review_hash == other.review_hash) * np.minimum(self.review, other.review)
        return fraction


class AnswerMatrix:
    """The answers of a run. Questions are indexed from 0; `question_numbers` maps indices to the caller's numbers."""

    def __init__(self, inputs: AnalysisInput, *, corrects_by_category: bool = False) -> None:
        answers = inputs.answers
        names = [info.name for info in inputs.configurations]
        configuration = _encode_labels(answers["configuration"], names)
        is_included = _mask_completed_blocks(inputs, configuration)
        self.rows = {name: np.flatnonzero(is_included & (configuration == code)) for code, name in enumerate(names)}
        self.outcome = _encode_labels(answers["outcome"], list(OUTCOMES))
        self._answer_hashes = answers["answer_hash"].to_numpy(np.float64)
        self.costs = {cost: answers[cost].to_numpy(np.float64, na_value=np.nan) for cost in COSTS}
        self.question_numbers, first_rows, self.question = np.unique(
            answers["question"].to_numpy(np.int64), return_index=True, return_inverse=True
        )
        labels = answers["category"].iloc[first_rows].astype(str)
        self.categories: list[str] = inputs.categories or sorted(labels.unique())
        self.group_count = 1 + len(self.categories)
        self.group: Ints = _encode_labels(labels, self.categories) + 1
        self.passage: Ints = np.unique(answers["passage"].to_numpy(np.int64)[first_rows], return_inverse=True)[1]
        # An unfinished run's later blocks have other passages, so its first passage is a sample.
        self.has_fixed_passage = not self.passage.any() and len(inputs.block_sizes or ()) < 2
        self.correction: JudgeCorrection | None = None
        if "judge_correct" in answers and answers["judge_correct"].notna().any():
            stratum = self.group * corrects_by_category
            self.correction = correct_grades(inputs, configuration, self.question, stratum, is_included)
        self.scores = {name: self.aggregate_scores(rows) for name, rows in self.rows.items()}

    @property
    def is_provisional(self) -> bool:
        """Whether some of a judge's grades have too few labels to be corrected."""
        return self.correction is not None and bool(self.correction.is_unconfirmed.any())

    def has_outcome(self, rows: Ints, outcome: Outcome) -> Bools:
        mask: Bools = self.outcome[rows] == OUTCOMES.index(outcome)
        return mask

    def count_errors(self, names: Collection[str]) -> int:
        return sum(int(self.has_outcome(self.rows[name], "error").sum()) for name in names)

    @cached_property
    def worst_case(self) -> AnswerMatrix:
        """This matrix with every error imputed as wrong, with a latency above any limit."""
        return self._replace_errors("wrong", _UNBOUNDED_WAIT_MS)

    @cached_property
    def best_case(self) -> AnswerMatrix:
        """This matrix with every error imputed as correct, with zero latency."""
        return self._replace_errors("correct", 0)

    def impute_errors(self, correct_for: Collection[str]) -> AnswerMatrix:
        """Return a copy whose `scores` count errors as correct for `correct_for`, and as wrong otherwise."""
        matrix = copy.copy(self)
        matrix.scores = self.worst_case.scores | {name: self.best_case.scores[name] for name in correct_for}
        return matrix

    def split_passages(self) -> AnswerMatrix:
        """Return a copy in which each question is its own passage."""
        matrix = copy.copy(self)
        matrix.passage = np.arange(len(self.passage))
        vars(matrix).pop("_clusters", None)
        return matrix

    def _replace_errors(self, outcome: Outcome, latency_ms: float) -> AnswerMatrix:
        is_error: Bools = self.outcome == OUTCOMES.index("error")
        if not is_error.any():
            return self
        latencies: Floats = self.costs["wait_ms"].copy()
        for rows in self.rows.values():
            if np.isfinite(latencies[rows]).any():  # skip configurations without latency measurements
                error_rows: Ints = rows[is_error[rows]]
                latencies[error_rows] = latency_ms
        matrix = copy.copy(self)
        matrix.outcome = np.where(is_error, OUTCOMES.index(outcome), self.outcome)
        matrix.costs = self.costs | {"wait_ms": latencies}
        matrix.scores = {name: matrix.aggregate_scores(rows) for name, rows in self.rows.items()}
        return matrix

    def aggregate_scores(self, rows: Ints) -> QuestionScores:
        def sum_by_question(values: Bools | Floats) -> Floats:
            return np.bincount(self.question[rows], values, len(self.question_numbers)).astype(np.float64)

        answer_counts = sum_by_question(~self.has_outcome(rows, "error"))
        outcomes: tuple[Outcome, ...] = ("correct", "review", "cut_off")
        outcome_counts = (sum_by_question(self.has_outcome(rows, outcome)) for outcome in outcomes)
        accuracy, review_rate, cut_off_rate = (safe_divide(counts, answer_counts, 0) for counts in outcome_counts)
        review_hash = sum_by_question(self.has_outcome(rows, "review") * self._answer_hashes[rows])
        judge_terms = [np.zeros(len(answer_counts))] * 4
        if correction := self.correction:
            is_unconfirmed, is_correct = correction.is_unconfirmed[rows], self.has_outcome(rows, "correct")
            terms: list[Floats | Bools] = [correction.adjustment[rows], correction.residual[rows]]
            terms += [is_unconfirmed & is_correct, is_unconfirmed & ~is_correct]
            judge_terms = [safe_divide(sum_by_question(term), answer_counts, 0) for term in terms]
            accuracy = np.clip(accuracy + judge_terms[0], 0, 1)
        return QuestionScores(answer_counts, accuracy, review_rate, cut_off_rate, review_hash, *judge_terms)

    def sum_by_group(self, values: Floats | Bools, group_indexes: Ints | None = None) -> Floats:
        """Sum `values` by `group_indexes`, which defaults to each question's group."""
        indexes = self.group if group_indexes is None else group_indexes
        sums = np.bincount(indexes, values, self.group_count).astype(np.float64)
        sums[OVERALL] = sums.sum()
        return sums

    @cached_property
    def _clusters(self) -> tuple[Ints, Ints]:
        """Each cluster's group, and each question's two clusters: its passage overall and within its category."""
        stride = len(self.question_numbers) + 1
        all_keys = np.concatenate([self.passage, self.group * stride + self.passage])
        keys, cluster_indexes = np.unique(all_keys, return_inverse=True)
        return keys // stride, cluster_indexes

    def _sum_by_cluster(self, values: Floats) -> Floats:
        group_indexes, cluster_indexes = self._clusters
        return np.bincount(cluster_indexes, np.tile(values, 2), len(group_indexes)).astype(np.float64)

    def cluster_scores(self, weight: Floats, score: Floats) -> ClusteredScores:
        answer_counts, gain_sums, loss_sums = map(
            self._sum_by_cluster, (weight, weight * np.maximum(score, 0), weight * np.maximum(-score, 0))
        )
        mask = answer_counts > 0
        columns = (answer_counts[mask], gain_sums[mask], loss_sums[mask])
        return ClusteredScores(self.group_count, self._clusters[0][mask], *columns)

    def cluster_accuracy(self, weight: Floats, accuracy: Floats, residual: Floats) -> ClusteredScores:
        """Cluster `accuracy`, with the error of the judge correction that `residual` measures."""
        error = self._estimate_label_error(weight, residual)
        return replace(self.cluster_scores(weight, accuracy), label_error=error)

    def cluster_gain(self, weight: Floats, gain: Floats, residual: Floats) -> ClusteredScores:
        """Cluster `gain`, with the error of the judge correction that `residual` measures."""
        error = self._estimate_label_error(weight, residual, gain)
        return replace(self.cluster_scores(weight, gain), label_error=error)

    def cluster_pair(self, baseline: str, candidate: str) -> ClusteredScores:
        residual = self.scores[candidate].residual - self.scores[baseline].residual
        return self.cluster_gain(*self.pair_scores(baseline, candidate), residual)

    def _estimate_label_error(self, weight: Floats, residual: Floats, gain: Floats | None = None) -> LabelError | None:
        """Estimate the second-phase variance of two-phase sampling, and the residuals' correlation in passages."""
        if not self.correction:
            return None
        is_corrected = self.correction.is_corrected & (weight > 0)
        is_sampled = is_corrected & self.correction.is_sampled
        frame_size, sample_size = self.sum_by_group(is_corrected), self.sum_by_group(is_sampled)
        total_weight, terms = self.sum_by_group(weight), weight * residual * is_sampled
        mean_weight = safe_divide(self.sum_by_group(weight * is_corrected), frame_size, 1)
        square_sum, degrees_of_freedom = self.sum_by_group(terms**2), np.maximum(sample_size - _FITTED_MEAN_COUNT, 1)
        term_variance = (square_sum + _PSEUDO_RESIDUAL_COUNT * mean_weight**2) / degrees_of_freedom
        expansion = safe_divide(frame_size, sample_size, 1)
        cluster_square_sum = np.bincount(self._clusters[0], self._sum_by_cluster(terms) ** 2, self.group_count)
        covariance = np.maximum(cluster_square_sum - square_sum, 0) * (expansion**2 - 1)
        variance = safe_divide(frame_size * (expansion - 1) * term_variance + covariance, total_weight**2, 0)
        hidden_rate = np.zeros(self.group_count)
        if gain is not None:  # a true gain is -1, 0 or 1, so its mean absolute value equals its mean square
            imputed_weight = weight * (is_corrected & ~is_sampled)
            hidden_sum = self.sum_by_group(imputed_weight) * term_variance / mean_weight**2
            hidden_sum += self.sum_by_group(imputed_weight * (gain**2 - np.abs(gain)))
            remaining_sum = self.sum_by_group(weight * (1 - np.abs(gain)))
            hidden_rate = safe_divide(np.clip(hidden_sum, 0, remaining_sum), 2 * total_weight, 0)
        return LabelError(variance, degrees_of_freedom, hidden_rate)

    def count_passages(self, baseline: str, candidate: str) -> int:
        return len(np.unique(self.passage[self.pair_scores(baseline, candidate)[0] > 0]))

    def compute_raw_gains(self, baseline: str, candidate: str) -> Floats:
        """Return, per question, the gain in the stored outcomes, without the judge correction."""
        weight, gain = self.pair_scores(baseline, candidate)
        if not self.correction:
            return gain
        return np.round(gain - (weight > 0) * (self.scores[candidate].adjustment - self.scores[baseline].adjustment), 9)

    def pair_scores(self, baseline: str, candidate: str) -> tuple[Floats, Floats]:
        """Return, per question, the paired answer count and the candidate's accuracy minus the baseline's."""
        baseline_scores, candidate_scores = self.scores[baseline], self.scores[candidate]
        weight = np.minimum(baseline_scores.answered, candidate_scores.answered)
        return weight, np.where(weight > 0, candidate_scores.correct - baseline_scores.correct, 0)


def _encode_labels(labels: pd.Series[str], vocabulary: list[str]) -> Ints:
    codes, unique_labels = pd.factorize(labels)
    return pd.Index(vocabulary, dtype=object).get_indexer(unique_labels.astype(object))[codes].astype(np.int64)


def _mask_completed_blocks(inputs: AnalysisInput, name_codes: Ints) -> Bools:
    """Select the answers before the first incomplete block, since short replies finish first.

    The cutoff is per server (model, template and variant) and stage, whose configurations process blocks in lockstep.
    """
    if inputs.block_sizes is None:
        return np.ones(len(name_codes), dtype=bool)
    block_indexes, block_count = inputs.answers["block"].to_numpy(np.int64), len(inputs.block_sizes)
    servers = [(info.model, info.template, info.variant, info.stage) for info in inputs.configurations]
    block_limits = dict.fromkeys(servers, block_count)
    for code, server in enumerate(servers):
        counts = np.bincount(block_indexes[name_codes == code], minlength=block_count)[:block_count]
        block_limits[server] = min(block_limits[server], int(np.cumprod(counts >= inputs.block_sizes).sum()))
    return block_indexes < np.array([*(block_limits[server] for server in servers), 0])[name_codes]
