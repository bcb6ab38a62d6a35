"""The verdicts and choices of all the compared pairs of a run."""

from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np

from thinkworth.runner.verdict.decision.choice import Posterior, add_choice
from thinkworth.runner.verdict.decision.comparison import allocate_alpha
from thinkworth.runner.verdict.decision.error_bounds import BoundedComparison, BoundedMetrics
from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.decision.preferences import has_preferences, resolve_preferences
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.models import Verdict
from thinkworth.runner.verdict.statistics.answer_matrix import OVERALL
from thinkworth.runner.verdict.statistics.clustered_scores import Floats
from thinkworth.runner.verdict.statistics.posterior import AccuracyDraws, draw_accuracies
from thinkworth.runner.verdict.statistics.shrinkage import Shrinkage, estimate_shrinkage
from thinkworth.runner.verdict.statistics.stratification import RunMatrices, build_matrices, stratify_verdict


class RunVerdicts:
    def __init__(
        self,
        inputs: AnalysisInput,
        pairs: Sequence[Pair],
        matrices: RunMatrices,
        metrics: Mapping[str, list[BoundedMetrics]],
    ) -> None:
        self._inputs, self._pairs, self._matrices, self._metrics = inputs, pairs, matrices, metrics
        self._alpha = allocate_alpha(matrices.categories.group_count, sum(pair.is_valid for pair in pairs))
        self._advantages: dict[tuple[str, str], Floats] = {}  # overall draws, by the chosen and the other name
        self._gains: dict[str, Floats] = {}  # overall draws, by the candidate's name
        self._shrinkages: dict[str, Shrinkage | None] = {}  # by the baseline's name
        self.verdicts_by_pair = [(pair, self._compute_verdicts(pair)) for pair in pairs]

    def list_verdicts(self) -> list[Verdict]:
        """Return all the verdicts, the overall ones first."""
        return list(chain.from_iterable(zip(*(verdicts for _, verdicts in self.verdicts_by_pair), strict=True)))

    def draw_advantage(self, name: str, option_names: Sequence[str]) -> Floats | None:
        """Draw the overall advantage of `name` over the closest of `option_names` and of its compared pairs.

        An alternative that no verdict rejects in favour of `name` must beat it by the margin.
        """
        advantages = {alternative: draws for (chosen, alternative), draws in self._advantages.items() if chosen == name}
        shrinkages = (entry for entry in self._shrinkages.values() if entry and name in entry.deviations)
        shrinkage = next(shrinkages, None)
        for alternative in option_names:
            if alternative != name and alternative not in advantages:
                gain = self._draw_difference(name, alternative)
                gain = shrinkage.adjust_gain(gain, OVERALL, (name, alternative)) if shrinkage else gain
                advantages[alternative] = self._inputs.criteria.margin - gain
        if len(advantages) < 2:
            return next(iter(advantages.values()), None)
        # Each difference is drawn separately, so couple their ranks through one error per configuration.
        sorted_draws = np.sort(list(advantages.values()), axis=1)
        names = [name, *advantages]
        errors = np.random.default_rng(0).normal(size=(len(names), sorted_draws.shape[1]))
        if shrinkage := shrinkage or self._shrinkages.get(name):
            errors = shrinkage.adjust_errors(errors, OVERALL, names)
        ranks = np.argsort(np.argsort(errors[0] - errors[1:], axis=1), axis=1)
        advantage: Floats = np.take_along_axis(sorted_draws, ranks, axis=1).min(axis=0)
        return advantage

    def _draw_difference(self, first: str, second: str) -> Floats:
        """Draw the overall gain of `second` over `first`, which no verdict compares."""
        if not has_preferences(self._inputs):
            gain: Floats = self._draw_accuracies(self._matrices, (first, second)).gain[OVERALL]
            return gain
        no_gain = np.zeros_like(next(iter(self._gains.values())))
        return self._gains.get(second, no_gain) - self._gains.get(first, no_gain)[::-1]  # reversed for independence

    def _compute_verdicts(self, pair: Pair) -> list[Verdict]:
        inputs, matrices = self._inputs, self._matrices
        if len(self._pairs) > 1 and has_preferences(inputs):
            matrices = build_matrices(resolve_preferences(inputs, [pair]))
        verdicts = self._decide_groups(pair, matrices)
        draws = self._draw_accuracies(matrices, pair.names)
        shrinkage, self._gains[pair.candidate.name] = self._get_shrinkage(pair), draws.gain[OVERALL]
        for index, (verdict, gain) in enumerate(zip(verdicts, draws.gain, strict=False)):
            baseline, candidate = (self._metrics[name][index].worst_case for name in pair.names)
            posterior = Posterior(
                draws.baseline[index], gain, shrinkage.adjust_gain(gain, index, pair.names) if shrinkage else gain
            )
            advantage = add_choice(verdict, pair, posterior, (baseline, candidate), inputs)
            if index == OVERALL and advantage is not None:
                self._advantages[pair.names if verdict.choice == verdict.baseline else pair.names[::-1]] = advantage
        return verdicts

    def _decide_groups(self, pair: Pair, matrices: RunMatrices) -> list[Verdict]:
        matrix, (baseline, candidate) = matrices.categories, (self._metrics[name] for name in pair.names)
        comparison = BoundedComparison(pair, matrix, self._inputs, self._alpha)
        category_indexes = range(1, matrix.group_count if len(matrix.categories) > 1 else 1)
        verdicts = [comparison.compute_verdict(index, baseline[index], candidate[index]) for index in category_indexes]
        if matrices.overall is not matrix:
            comparison = BoundedComparison(pair, matrices.overall, self._inputs, self._alpha)
        overall_verdict = comparison.compute_verdict(OVERALL, baseline[OVERALL], candidate[OVERALL])
        if (sizes := matrices.category_sizes) is not None:
            overall_verdict = stratify_verdict(overall_verdict, verdicts, sizes, self._inputs.criteria.margin)
            overall_verdict.passages = matrix.count_passages(*pair.names)
        return [overall_verdict, *verdicts]

    def _draw_accuracies(self, matrices: RunMatrices, names: tuple[str, str]) -> AccuracyDraws:
        draws = draw_accuracies(matrices.categories, names, self._inputs.criteria)
        if (sizes := matrices.category_sizes) is not None:
            weights = sizes * (draws.effective_size[1:] > 0) + 1e-9
            for accuracies in (draws.baseline, draws.candidate):
                accuracies[OVERALL] = np.average(accuracies[1:], axis=0, weights=weights)
        elif matrices.overall is not matrices.categories:
            pooled_draws = draw_accuracies(matrices.overall, names, self._inputs.criteria)
            draws.baseline[OVERALL], draws.candidate[OVERALL] = (side[OVERALL] for side in pooled_draws[:2])
        return draws

    def _get_shrinkage(self, pair: Pair) -> Shrinkage | None:
        """Return the candidate's shrinkage towards the other valid candidates of its baseline."""
        if pair.is_valid and not has_preferences(self._inputs) and pair.baseline.name not in self._shrinkages:
            names = [
                other.candidate.name for other in self._pairs if other.is_valid and other.baseline is pair.baseline
            ]
            self._shrinkages[pair.baseline.name] = estimate_shrinkage(self._matrices.categories, names)
        return self._shrinkages.get(pair.baseline.name)
