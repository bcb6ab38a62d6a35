"""Compare routings with the best random routing at equal cost: a mixture of at most two fixed settings."""

import math
from collections.abc import Sequence
from itertools import permutations
from operator import attrgetter
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from thinkworth.runner.policy.models import Interval
from thinkworth.runner.policy.outcomes import ALPHA, RouteOutcomes, select_routed
from thinkworth.runner.verdict.statistics.clustered_scores import Floats, Ints, safe_divide

# Each fold's outcomes train the other folds' models. With no signal, every pair of questions then contributes twice
# to the estimate, which at most doubles its variance.
_CROSS_FITTING_VARIANCE_FACTOR = 2
_DRAW_COUNT = 4000


class _Mixture(NamedTuple):
    accuracy: float
    cheap_route: int
    costly_route: int
    costly_share: float = 0
    slope: float = 0


def estimate_advantages(outcomes: RouteOutcomes, routings: Sequence[Ints]) -> list[Interval]:
    """Return each routing's accuracy minus that of random routing.

    The lower bounds hold for all `routings` at once with 95% confidence, so choosing among them adds no false claims.
    """
    advantages = [_compute_question_advantages(outcomes, routing) for routing in routings]
    columns = [outcomes.compute_residuals(advantage) for advantage in advantages]
    residuals: Floats = np.column_stack(columns)
    errors: Floats = np.linalg.norm(residuals, axis=0)
    standardized = safe_divide(residuals, np.broadcast_to(errors, residuals.shape), 0)
    # These variables are annotated because mypy's overload resolution is exponential in nested NumPy calls.
    correlations: Floats = standardized.T @ standardized
    means, rng = np.zeros(len(routings)), np.random.default_rng(0)
    draws: Floats = rng.multivariate_normal(means, correlations, _DRAW_COUNT, method="eigh", check_valid="ignore")
    maxima: Floats = draws.max(axis=1)
    critical_value = float(np.quantile(maxima, 1 - ALPHA))
    level = max(NormalDist().cdf(critical_value), 1 - ALPHA)
    multiplier = float(stdtrit(outcomes.degrees_of_freedom, level)) * math.sqrt(_CROSS_FITTING_VARIANCE_FACTOR)
    margins: Floats = multiplier * errors
    values = [round(outcomes.compute_mean(advantage), 12) for advantage in advantages]  # drops rounding errors
    return [
        Interval(value=value, low=value - margin, high=value + margin)
        for value, margin in zip(values, margins, strict=True)
    ]


def _compute_question_advantages(outcomes: RouteOutcomes, routing: Ints) -> Floats:
    """Return values whose mean is the advantage, and whose variance includes the error of matching the two costs."""
    tokens = select_routed(outcomes.tokens, routing)
    shares, slope = _find_best_mixture(outcomes, outcomes.compute_mean(tokens))
    random_accuracy: Floats = outcomes.accuracy @ shares
    random_tokens: Floats = outcomes.tokens @ shares
    gains: Floats = select_routed(outcomes.accuracy, routing) - random_accuracy
    return gains - slope * (tokens - random_tokens)


def _find_best_mixture(outcomes: RouteOutcomes, max_tokens: float) -> tuple[Floats, float]:
    """Return the route shares with the best accuracy within `max_tokens`, and that accuracy's slope per token."""
    accuracies: list[float] = np.average(outcomes.accuracy, 0, outcomes.weight).tolist()
    costs: list[float] = np.average(outcomes.tokens, 0, outcomes.weight).tolist()
    max_tokens = max(max_tokens, min(costs))
    mixtures = [_Mixture(accuracies[route], route, route) for route, cost in enumerate(costs) if cost <= max_tokens]
    for cheap_route, costly_route in permutations(range(len(costs)), 2):
        if costs[cheap_route] < max_tokens < costs[costly_route]:
            cost_difference, extra_tokens = costs[costly_route] - costs[cheap_route], max_tokens - costs[cheap_route]
            slope = (accuracies[costly_route] - accuracies[cheap_route]) / cost_difference
            accuracy = accuracies[cheap_route] + slope * extra_tokens
            mixtures.append(_Mixture(accuracy, cheap_route, costly_route, extra_tokens / cost_difference, slope))
    best_mixture, shares = max(mixtures, key=attrgetter("accuracy")), np.zeros(len(costs))
    shares[best_mixture.cheap_route] += 1 - best_mixture.costly_share
    shares[best_mixture.costly_route] += best_mixture.costly_share
    return shares, best_mixture.slope
