"""Compare a pair of configurations and derive a decision for each group."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from thinkworth.runner.token_limits import suggest_max_tokens
from thinkworth.runner.verdict.decision.label_counts import measure_labels
from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.inputs import AnalysisInput, ConfigurationInfo
from thinkworth.runner.verdict.models import ALL, Decision, Lean, Metrics, Reason, Verdict
from thinkworth.runner.verdict.statistics.answer_matrix import OVERALL, AnswerMatrix
from thinkworth.runner.verdict.statistics.betting import AccuracyBettingTest, BettingTest
from thinkworth.runner.verdict.statistics.clustered_scores import Bools, ClusteredScores, Floats, MeanTest, safe_divide
from thinkworth.runner.verdict.statistics.intervals import CorrectedTango
from thinkworth.runner.verdict.statistics.metrics import ALPHA, create_accuracy_test, to_optional_floats

_MAX_QUESTIONS = 20_000
_EPSILON = 1e-9
LATENCY_TOLERANCE = 0.15  # relative error of an estimated latency
_MAX_COST_RATIO = 0.8
_DECISIONS: dict[Reason, Decision] = {
    "gain_above_margin": "switch",
    "reaches_floor": "switch",
    "baseline_too_slow": "switch",
    "gain_below_margin": "stay",
    "below_floor": "stay",
    "too_slow": "stay",
    "fault": "invalid",
}


def allocate_alpha(group_count: int, pair_count: int) -> Floats:
    """Return each group's Bonferroni alpha. Overall verdicts get half, regardless of the category count."""
    category_count = group_count - 1
    if category_count < 2:
        return np.full(group_count, ALPHA / max(pair_count, 1))
    overall_alpha = ALPHA / 2 / max(pair_count, 1)
    return np.array([overall_alpha, *[overall_alpha / category_count] * category_count])


def create_gain_test(scores: ClusteredScores, alpha: Floats | float, is_sequential: bool) -> MeanTest:
    return BettingTest(scores, alpha) if is_sequential else CorrectedTango(scores, alpha)


def is_too_slow(metrics: Metrics, limit_s: float | None, tolerance: float = LATENCY_TOLERANCE) -> bool:
    """Return whether the p95 latency exceeds `limit_s`, which is scaled by 1 + `tolerance` for an estimate."""
    factor = 1 + tolerance if metrics.is_p95_estimated else 1
    return limit_s is not None and metrics.limited_p95_s is not None and metrics.limited_p95_s > limit_s * factor


def is_noninferior_and_cheaper(verdict: Verdict, margin: float) -> bool:
    """Return whether the gain is within ±`margin` and the cost ratio is below _MAX_COST_RATIO."""
    cost = verdict.token_ratio if verdict.wait_ratio is None else verdict.wait_ratio
    return verdict.reason == "gain_below_margin" and (cost or 1) < _MAX_COST_RATIO and (verdict.low or 0) > -margin


@dataclass(frozen=True)
class _Scenario:
    """Per-group results under one imputation of unreviewed and cut-off answers."""

    reasons: list[Reason]
    leans_switch: Bools

    def get_decision(self, group_index: int) -> Decision:
        return _DECISIONS.get(self.reasons[group_index], "undecided")


class Comparison:
    def __init__(self, pair: Pair, matrix: AnswerMatrix, inputs: AnalysisInput, alpha: Floats) -> None:
        self.pair, self.matrix, self.alpha = pair, matrix, alpha
        self.criteria, self.is_sequential = inputs.criteria, inputs.is_sequential
        self.baseline, self.candidate = (matrix.scores[name] for name in pair.names)
        self._sides, self._covers_reviews = (self.baseline, self.candidate), inputs.covers_reviews
        self.weight, raw_gains = matrix.pair_scores(*pair.names)[0], matrix.compute_raw_gains(*pair.names)
        self.scores, self._has_users = matrix.cluster_pair(*pair.names), inputs.users is not None
        low, high = create_gain_test(self.scores, alpha, self.is_sequential).compute_interval()
        review_counts = [side.answered * side.review for side in self._sides]
        statistics = {
            "gain": self.scores.mean,
            "low": low,
            "high": high,
            "questions": matrix.sum_by_group(self.weight > 0),
            "passages": self.scores.sum_by_group(np.ones(len(self.scores.size))),
            "fixed": matrix.sum_by_group(raw_gains > 0),
            "broke": matrix.sum_by_group(raw_gains < 0),
            "ungraded": np.rint(matrix.sum_by_group(review_counts[0] + review_counts[1])),
        }
        for name, scores in (("baseline_accuracy", self.baseline), ("candidate_accuracy", self.candidate)):
            statistics[name] = safe_divide(matrix.sum_by_group(self.weight * scores.correct), self.scores.answer_count)
        self.statistics = {name: to_optional_floats(values) for name, values in statistics.items()}
        self._labels = measure_labels(matrix, pair, self.scores, self.criteria.margin, alpha)
        self.observed = self._evaluate_scenario(self.baseline.correct, self.candidate.correct)
        self._scenarios: dict[tuple[Lean, bool, bool, bool], _Scenario] = {}

    def compute_verdict(self, group_index: int, baseline: Metrics, candidate: Metrics) -> Verdict:
        category = None if group_index == OVERALL else self.matrix.categories[group_index - 1]
        reason = self._determine_reason(group_index, baseline, candidate)
        statistics: dict[str, Any] = {name: values[group_index] for name, values in self.statistics.items()}
        verdict = Verdict(
            category=ALL if category is None else f"{ALL} (category)" if category == ALL else category,
            question_category=category,
            baseline=self.pair.baseline.name,
            candidate=self.pair.candidate.name,
            decision=_DECISIONS.get(reason, "undecided"),
            reason=reason,
            wait_ratio=_compute_cost_ratio(candidate.wait_median_s, baseline.wait_median_s),
            token_ratio=_compute_cost_ratio(candidate.completion_tokens, baseline.completion_tokens),
            **statistics,
        )
        if verdict.decision == "undecided" and reason != "no_answers":
            self._add_advice(verdict, group_index)
        if (
            self._covers_reviews
            and verdict.reason == "unreviewed"
            and verdict.low is not None
            and verdict.high is not None
        ):
            baseline_rate, candidate_rate = (float(rates[group_index]) for rates in self._untied_review_rates)
            verdict.low, verdict.high = max(verdict.low - baseline_rate, -1), min(verdict.high + candidate_rate, 1)
        if self._labels:
            self._labels.update_verdict(verdict, group_index)
        return verdict

    def _evaluate_scenario(self, baseline: Floats, candidate: Floats) -> _Scenario:
        margin, floor = self.criteria.margin, self.criteria.accuracy_floor
        residual = self.candidate.residual - self.baseline.residual
        scores = self.matrix.cluster_gain(self.weight, candidate - baseline, residual)
        gain_test = create_gain_test(scores, self.alpha, self.is_sequential)
        leans_switch = scores.mean > margin + _EPSILON
        above_margin, below_margin = gain_test.is_above(margin), gain_test.is_below(margin)
        cases: list[tuple[Reason, Bools]] = [("gain_above_margin", above_margin), ("gain_below_margin", below_margin)]
        if floor is not None:
            baseline_test, candidate_test = (
                create_accuracy_test(accuracy, self.alpha, self.is_sequential)
                for accuracy in self._cluster_accuracies(baseline, candidate)
            )
            meets_floor = candidate_test.scores.mean >= floor - _EPSILON
            crosses_floor = meets_floor & (baseline_test.scores.mean < floor - _EPSILON)
            cases = [
                ("below_floor", candidate_test.is_below(floor) & ~below_margin),
                ("gain_above_margin", above_margin & candidate_test.is_above(floor)),
                ("reaches_floor", baseline_test.is_below(floor) & candidate_test.is_above(floor)),
                ("floor_unsure", above_margin | (below_margin & crosses_floor)),
                ("gain_below_margin", below_margin),
            ]
            leans_switch = (leans_switch & meets_floor) | crosses_floor
        reasons = np.select([condition for _, condition in cases], [reason for reason, _ in cases], "too_few_questions")
        return _Scenario(reasons.tolist(), leans_switch)

    def _cluster_accuracies(self, *accuracies: Floats) -> list[ClusteredScores]:
        pairs = zip(accuracies, self._sides, strict=True)
        return [self.matrix.cluster_accuracy(self.weight, accuracy, side.residual) for accuracy, side in pairs]

    def _get_adverse_scenario(
        self, lean: Lean, *, with_reviews: bool = False, with_cut_offs: bool = False, with_grades: bool = False
    ) -> _Scenario:
        """Return the scenario least favourable to `lean` for unreviewed, cut-off and unconfirmed judged answers."""
        with_cut_offs = with_cut_offs and not self.criteria.cap_is_limit
        if (key := (lean, with_reviews, with_cut_offs, with_grades)) not in self._scenarios:
            target, control = self._sides if lean == "switch" else self._sides[::-1]
            upper_score = target.correct + with_reviews * target.review + with_cut_offs * target.cut_off
            upper_score += with_grades * target.unconfirmed_wrong
            lower_score = control.correct + with_reviews * target.compute_tied_fraction(control)
            lower_score -= with_grades * control.unconfirmed_correct
            scores = (upper_score, lower_score) if lean == "switch" else (lower_score, upper_score)
            is_unchanged = np.array_equal(upper_score, target.correct) and np.array_equal(lower_score, control.correct)
            self._scenarios[key] = self.observed if is_unchanged else self._evaluate_scenario(*scores)
        return self._scenarios[key]

    def _get_lean(self, group_index: int) -> Lean:
        decision = self.observed.get_decision(group_index)
        leans_switch = self.observed.leans_switch[group_index] if decision == "undecided" else decision == "switch"
        return "switch" if leans_switch else "stay"

    def _determine_reason(self, group_index: int, baseline: Metrics, candidate: Metrics) -> Reason:
        if not self.pair.is_valid:
            return "fault"
        if not self.scores.answer_count[group_index]:
            return "no_answers"
        limit_s, floor = self.criteria.longest_wait_s, self.criteria.accuracy_floor or 0
        if is_too_slow(candidate, limit_s) and (candidate.limited_p95_s or 0) >= (baseline.limited_p95_s or 0):
            return "too_slow"
        is_baseline_slow = is_too_slow(baseline, limit_s)
        is_near_limit = is_too_slow(candidate, limit_s, tolerance=-LATENCY_TOLERANCE)
        is_near_limit |= limit_s is not None and self._has_users and candidate.load is None  # not yet measured
        is_candidate_fast = candidate.limited_p95_s is not None and not is_near_limit
        if is_baseline_slow and is_candidate_fast and (candidate.accuracy or 0) >= floor:
            return "baseline_too_slow"
        reason = self._find_blocking_reason(group_index, baseline, candidate) or self.observed.reasons[group_index]
        is_uncertain = is_near_limit and not is_baseline_slow and _DECISIONS.get(reason) == "switch"
        return "wait_unsure" if is_uncertain else reason

    def _find_blocking_reason(self, group_index: int, baseline: Metrics, candidate: Metrics) -> Reason | None:
        """Return "unreviewed", "cut_off" or "provisional" if those answers or grades could change the decision."""
        decision, lean = self.observed.get_decision(group_index), self._get_lean(group_index)

        def changes_decision(**imputations: bool) -> bool:
            return self._get_adverse_scenario(lean, **imputations).get_decision(group_index) not in (decision, lean)

        if not changes_decision(with_reviews=True, with_cut_offs=True):
            is_provisional = changes_decision(with_reviews=True, with_cut_offs=True, with_grades=True)
            return "provisional" if is_provisional else None
        needs_review = changes_decision(with_reviews=True)
        if needs_review == changes_decision(with_cut_offs=True):
            outcomes = (baseline if lean == "switch" else candidate).outcomes
            needs_review = outcomes.get("review", 0) >= outcomes.get("cut_off", 0)
        return "unreviewed" if needs_review else "cut_off"

    def _add_advice(self, verdict: Verdict, group_index: int) -> None:
        verdict.lean = lean = self._get_lean(group_index)
        is_decided = self.observed.get_decision(group_index) != "undecided"
        is_floor_unsure = self.observed.reasons[group_index] == "floor_unsure"

        def reverses_lean(**imputations: bool) -> bool:
            leans_switch = self._get_adverse_scenario(lean, **imputations).leans_switch
            return bool(leans_switch[group_index] != self.observed.leans_switch[group_index])

        if verdict.reason == "cut_off" or reverses_lean(with_cut_offs=True):
            verdict.cap_to_try = self._token_limits[lean]
            if verdict.reason == "too_few_questions":  # the lean depends on max_tokens, so report that first
                verdict.reason = "cut_off"
        if reverses_lean(with_reviews=True):
            verdict.reason = "unreviewed"
        elif verdict.reason in ("too_few_questions", "floor_unsure") and reverses_lean(with_grades=True):
            verdict.reason = "provisional"
        if not is_decided and verdict.reason not in ("unreviewed", "provisional"):
            multiplier = self._floor_multiplier if is_floor_unsure else self._sample_multiplier
            verdict.more_questions = _round_question_count(verdict.questions * (multiplier[group_index] - 1))

    @cached_property
    def _untied_review_rates(self) -> list[Floats]:
        """For each side, the rate of unreviewed answers that could change the gain."""
        tied_fraction = self.baseline.compute_tied_fraction(self.candidate)
        counts = (self.matrix.sum_by_group(self.weight * (side.review - tied_fraction)) for side in self._sides)
        return [safe_divide(count, self.scores.answer_count, 0) for count in counts]

    @cached_property
    def _sample_multiplier(self) -> Floats:
        # An extended run is sequential, so the estimate uses the betting test.
        return BettingTest(self.scores, self.alpha).estimate_sample_multiplier(self.criteria.margin)

    @cached_property
    def _floor_multiplier(self) -> Floats:
        accuracies = self._cluster_accuracies(self.baseline.correct, self.candidate.correct)
        tests = (AccuracyBettingTest(accuracy, self.alpha) for accuracy in accuracies)
        baseline, candidate = (test.estimate_sample_multiplier(self.criteria.accuracy_floor or 0) for test in tests)
        is_above_margin = self.scores.mean > self.criteria.margin
        return np.maximum(candidate, np.where(is_above_margin, self._sample_multiplier, baseline))

    @cached_property
    def _token_limits(self) -> dict[Lean, int | None]:
        return {"switch": self._suggest_limit(self.pair.baseline), "stay": self._suggest_limit(self.pair.candidate)}

    def _suggest_limit(self, configuration: ConfigurationInfo) -> int | None:
        rows = self.matrix.rows[configuration.name]
        lengths = self.matrix.costs["completion_tokens"][rows[self.matrix.has_outcome(rows, "cut_off")]]
        max_tokens = configuration.max_tokens or int(np.nan_to_num(lengths).max(initial=0))
        return suggest_max_tokens(max_tokens) if max_tokens else None


def _compute_cost_ratio(cost: float | None, baseline_cost: float | None) -> float | None:
    return cost / baseline_cost if cost is not None and baseline_cost else None


def _round_question_count(question_count: float) -> int | None:
    if not question_count <= _MAX_QUESTIONS:
        return None
    step = 10 if question_count < 200 else 50 if question_count < 1000 else 500
    return max(math.ceil(question_count / step), 1) * step
