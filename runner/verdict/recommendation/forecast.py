"""Forecast the expected loss after more questions, by a normal preposterior analysis."""

import numpy as np
from scipy.special import ndtr

from thinkworth.runner.verdict.statistics.clustered_scores import Floats


def forecast_loss(advantage: Floats, question_count: int, added_count: int) -> float:
    """Return the expected loss of the choice that `added_count` more questions would lead to, averaged over them.

    The loss falls by the value of the information: the probability and benefit of changing the choice.
    """
    distance, standard_deviation = abs(float(advantage.mean())), float(advantage.std())
    if not (loss := float(np.maximum(-advantage, 0).mean())) or not (
        perfect_information_value := _integrate_loss(distance, standard_deviation)
    ):
        return loss
    sample_information_value = _integrate_loss(
        distance, standard_deviation * np.sqrt(added_count / (question_count + added_count))
    )
    return loss * (1 - sample_information_value / perfect_information_value)


def _integrate_loss(distance: float, standard_deviation: float) -> float:
    """Return the expected shortfall below zero of a normal variable with mean `distance`."""
    z = distance / max(standard_deviation, 1e-12)
    return max(float(standard_deviation * (np.exp(-z * z / 2) / np.sqrt(2 * np.pi) - z * ndtr(-z))), 0)
