"""Each question's result under each route, and estimates for a routing: an array of one route index per question."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import stdtrit

from thinkworth.runner.policy.models import Interval, TokenStatistics
from thinkworth.runner.verdict.statistics.answer_matrix import OVERALL, AnswerMatrix
from thinkworth.runner.verdict.statistics.clustered_scores import Bools, Floats, Ints, safe_divide
from thinkworth.runner.verdict.statistics.intervals import CorrectedTango

ALPHA = 0.05


class RouteOutcomes:
    """Arrays of shape (questions, routes), for the questions that every configuration in `names` was asked."""

    def __init__(self, matrix: AnswerMatrix, names: Sequence[str]) -> None:
        self.names, self._matrix = names, matrix
        observed, worst_case, best_case = matrix.scores, matrix.worst_case.scores, matrix.best_case.scores
        self._matrix_weight: Floats = np.min([worst_case[name].answered for name in names], axis=0)
        self._indexes = np.flatnonzero(self._matrix_weight)
        self.question_numbers: Ints = matrix.question_numbers[self._indexes]
        self.weight = self._matrix_weight[self._indexes]
        self.passage: Ints = np.unique(matrix.passage[self._indexes], return_inverse=True)[1]
        self.passage_count = int(self.passage.max(initial=-1)) + 1
        accuracy = self._stack(lambda name: np.where(observed[name].answered > 0, observed[name].correct, np.nan))
        tokens = self._stack(lambda name: self._average_tokens(name, power=1))
        self.uncounted_shares: Floats = np.isnan(tokens).sum(axis=0) / max(len(tokens), 1)
        self.accuracy, self.tokens = _impute_means(accuracy), _impute_means(tokens)
        self._square_tokens = _impute_means(self._stack(lambda name: self._average_tokens(name, power=2)))
        self._residual = self._stack(lambda name: observed[name].residual)
        self.cut_off_rates = self._stack(lambda name: observed[name].cut_off)
        # An error, an ungraded answer and a judge's uncorrected grade may each be right or wrong.
        self._min_accuracy = self._stack(lambda name: worst_case[name].correct - worst_case[name].unconfirmed_correct)
        self._max_accuracy = self._stack(
            lambda name: best_case[name].correct + best_case[name].review + best_case[name].unconfirmed_wrong
        )
        self.ungraded_shares: Floats = (self._max_accuracy - self._min_accuracy).sum(axis=0) / max(len(tokens), 1)

    def _stack(self, get_column: Callable[[str], Floats]) -> Floats:
        return np.column_stack([get_column(name)[self._indexes] for name in self.names])

    def _average_tokens(self, name: str, power: int) -> Floats:
        matrix, rows = self._matrix, self._matrix.rows[name]
        tokens, size = matrix.costs["completion_tokens"][rows], len(matrix.question_numbers)
        is_known = np.isfinite(tokens) & ~matrix.has_outcome(rows, "error")
        questions = matrix.question[rows][is_known]
        counts = np.bincount(questions, minlength=size).astype(np.float64)
        return safe_divide(np.bincount(questions, tokens[is_known] ** power, size).astype(np.float64), counts)

    def create_fixed_routing(self, route: int) -> Ints:
        return np.full(len(self.weight), route)

    def compute_mean(self, values: Floats) -> float:
        return float(np.average(values, weights=self.weight))

    def compute_residuals(self, values: Floats) -> Floats:
        """Return each passage's share of the error of the mean of `values`. Their squares sum to its variance."""
        weighted_errors = self.weight * (values - self.compute_mean(values)) / self.weight.sum()
        leverage = np.bincount(self.passage, self.weight) / self.weight.sum()
        residuals: Floats = np.bincount(self.passage, weighted_errors) / np.sqrt(1 - leverage)
        return residuals

    @property
    def degrees_of_freedom(self) -> float:
        """The effective number of passages, minus 1."""
        sizes = np.bincount(self.passage, self.weight)
        return max(float(sizes.sum() ** 2 / (sizes**2).sum()) - 1, 1)

    def is_loss_within(self, routing: Ints, reference: int, max_loss: float, alpha: float = ALPHA) -> bool:
        """Test, at the one-sided level `alpha`, that `routing` loses less than `max_loss` against route `reference`."""
        if (routing == reference).all():
            return True
        return bool(self._build_test(routing, reference, alpha, direction=-1).is_above(-max_loss)[OVERALL])

    def estimate_loss(self, routing: Ints, reference: int, alpha: float = ALPHA) -> Interval:
        if (routing == reference).all():
            return Interval(value=0, low=0, high=0)
        loss = self.compute_mean(self.accuracy[:, reference] - select_routed(self.accuracy, routing))
        min_gain = self._build_test(routing, reference, alpha, direction=-1).compute_interval()[0][OVERALL]
        max_gain = self._build_test(routing, reference, alpha, direction=1).compute_interval()[1][OVERALL]
        return Interval(value=loss, low=min(-max_gain, loss), high=max(-min_gain, loss))

    def _build_test(self, routing: Ints, reference: int, alpha: float, direction: int) -> CorrectedTango:
        """Test the gain over route `reference`, with unknown grades at their worst (`direction` -1) or best (1)."""
        routed_accuracy, reference_accuracy = (self._max_accuracy, self._min_accuracy)[::direction]
        scores = self._matrix.worst_case.scores  # identical ungraded answers get the same grade
        tied_shares = self._stack(lambda name: scores[name].compute_tied_fraction(scores[self.names[reference]]))
        gain = select_routed(routed_accuracy - direction * tied_shares, routing) - reference_accuracy[:, reference]
        gains, residuals = np.zeros((2, len(self._matrix_weight)))
        gains[self._indexes] = np.where(routing == reference, 0, np.clip(gain, -1, 1))
        residuals[self._indexes] = select_routed(self._residual, routing) - self._residual[:, reference]
        return CorrectedTango(self._matrix.cluster_gain(self._matrix_weight, gains, residuals), 2 * alpha)

    def estimate_saving(self, routing: Ints, reference: int) -> Interval:
        """Return the share of route `reference`'s tokens that `routing` saves, with a delta-method 95% interval."""
        tokens, reference_tokens = select_routed(self.tokens, routing), self.tokens[:, reference]
        reference_mean = self.compute_mean(reference_tokens)
        ratio = self.compute_mean(tokens) / reference_mean
        error = np.linalg.norm(self.compute_residuals(tokens - ratio * reference_tokens)) / reference_mean
        margin = float(stdtrit(self.degrees_of_freedom, 1 - ALPHA / 2) * error)
        return Interval(value=1 - ratio, low=1 - ratio - margin, high=min(1 - ratio + margin, 1))

    def summarize_tokens(self, routing: Ints) -> TokenStatistics:
        tokens, question_count = select_routed(self.tokens, routing), len(routing)
        mean = self.compute_mean(tokens)
        question_variance = self.compute_mean((tokens - mean) ** 2)
        mean_variance = max(float((self.compute_residuals(tokens) ** 2).sum()), question_variance / question_count)
        repeat_variance = max(self.compute_mean(select_routed(self._square_tokens, routing) - tokens**2), 0)
        return TokenStatistics(
            mean=mean,
            mean_variance=mean_variance,
            request_variance=mean_variance * question_count + repeat_variance,
            degrees_of_freedom=self.degrees_of_freedom,
        )

    def compute_latencies(self, routing: Ints) -> tuple[float | None, float | None]:
        """Return the median and p95 single-user latency of `routing` in seconds, or None where a route has none."""
        matrix, routes = self._matrix, np.full(len(self._matrix_weight), -1)
        routes[self._indexes] = routing
        groups: list[Floats] = []
        for route, name in enumerate(self.names):
            # These variables are annotated because mypy's overload resolution is exponential in nested NumPy indexing.
            questions: Ints = matrix.question[matrix.rows[name]]
            is_routed: Bools = routes[questions] == route
            rows: Ints = matrix.rows[name][is_routed]
            groups.append(matrix.costs["wait_ms"][rows])
        if any(len(group) and np.isnan(group).all() for group in groups):
            return None, None
        median, p95 = np.nanquantile(np.concatenate(groups), [0.5, 0.95]) / 1000
        return float(median), float(p95)


def select_routed(values: Floats, routing: Ints) -> Floats:
    selected_values: Floats = values[np.arange(len(routing)), routing]
    return selected_values


def predict_tokens(statistics: TokenStatistics, request_count: int) -> Interval:
    """Return a 95% prediction interval for the mean tokens of `request_count` fresh requests.

    It is symmetric on a logarithmic scale, because token counts are positive and right-skewed.
    """
    mean, variance = statistics.mean, statistics.mean_variance + statistics.request_variance / request_count
    log_error = np.sqrt(np.log1p(variance / mean**2)) if mean else 0
    factor = float(np.exp(stdtrit(statistics.degrees_of_freedom, 1 - ALPHA / 2) * log_error))
    return Interval(value=mean, low=mean / factor, high=mean * factor)


def _impute_means(values: Floats) -> Floats:
    """Replace each NaN with its column's mean."""
    is_known = np.isfinite(values)
    means = safe_divide(np.nansum(values, axis=0), is_known.sum(axis=0).astype(np.float64), 0)
    return np.where(is_known, values, means)
