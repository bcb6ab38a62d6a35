"""Ridge regressions that predict each route's accuracy gain and log tokens from a request's features."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold

from thinkworth.runner.policy.features import STRUCTURE_VALUE, Features
from thinkworth.runner.policy.outcomes import RouteOutcomes
from thinkworth.runner.policy.router import MAX_LOG_TOKENS
from thinkworth.runner.verdict.statistics.clustered_scores import Bools, Floats, Ints

MAX_TERMS, MAX_WEIGHTS = 4000, 100_000
MIN_TERM_PASSAGES = 3  # a rarer term says little about new passages, and may be a name or a secret
MAX_FOLDS, MIN_FOLDS, MAX_FITTED_ROWS = 10, 5, 30_000
# The penalties are relative to the features' total variance. They are not tuned per run, since tuning them on the
# held-out predictions would bias every figure.
_GAIN_PENALTY, _COST_PENALTY = 4.0, 0.5
_WEIGHT_DECIMALS = 4


@dataclass(frozen=True)
class RouteModel:
    """The mean of the folds' models, and each question's predictions from the fold that held out its passage."""

    terms: list[str]
    min_coverage: float
    gain_weights: Floats  # shape (routes, terms + 1); the last column is the intercept
    cost_weights: Floats
    held_out_gains: Floats  # shape (questions, routes)
    held_out_tokens: Floats
    is_covered: Bools  # per question; the others take the default route


def fit_model(features: Sequence[Features], outcomes: RouteOutcomes, reference: int) -> RouteModel:
    route_count = len(outcomes.names)
    terms = _select_terms(features, outcomes.passage, min(MAX_TERMS, MAX_WEIGHTS // (2 * route_count)))
    matrix, coverage = build_feature_matrix(features, terms)
    gains = outcomes.accuracy - outcomes.accuracy[:, [reference]]
    targets = np.hstack([gains, np.log1p(outcomes.tokens)])
    feature_means: Floats = matrix.mean(axis=0)
    total_variance = float(matrix.power(2).sum()) / len(features) - float(feature_means @ feature_means)
    penalties = np.repeat([_GAIN_PENALTY, _COST_PENALTY], route_count) * max(total_variance, 0.01)
    fold_count = min(max(MAX_FITTED_ROWS // len(features), MIN_FOLDS), MAX_FOLDS)
    folds = GroupKFold(fold_count, shuffle=True, random_state=0).split(targets, groups=outcomes.passage)
    predictions, fold_weights = np.empty_like(targets), []
    for training_rows, held_out_rows in folds:
        ridge = Ridge(penalties, solver="lsqr", tol=1e-3).fit(matrix[training_rows], targets[training_rows])
        predictions[held_out_rows] = ridge.predict(matrix[held_out_rows])
        fold_weights.append(np.column_stack([ridge.coef_, ridge.intercept_]))
    mean_weights: Floats = np.mean(fold_weights, axis=0)
    gain_weights, cost_weights = np.split(mean_weights.round(_WEIGHT_DECIMALS), 2)
    held_out_gains, held_out_costs = np.split(predictions, 2, axis=1)
    held_out_tokens = np.exp(np.minimum(held_out_costs, MAX_LOG_TOKENS))
    low_coverage = float(np.quantile(coverage, 0.01))
    min_coverage = round(low_coverage / 2, _WEIGHT_DECIMALS)
    return RouteModel(
        terms, min_coverage, gain_weights, cost_weights, held_out_gains, held_out_tokens, coverage > min_coverage
    )


def build_feature_matrix(features: Sequence[Features], terms: Sequence[str]) -> tuple[sparse.csr_array, Floats]:
    """Return the value of each of `terms` in each request, and the share of each request's text terms in `terms`."""
    term_indexes = {term: index for index, term in enumerate(terms)}
    columns: list[int] = []
    values: list[float] = []
    row_starts, coverage = [0], []
    for entry in features:
        text_indexes = [term_indexes[term] for term in entry.text_terms if term in term_indexes]
        structure_indexes = [term_indexes[term] for term in entry.structure_terms if term in term_indexes]
        columns += text_indexes + structure_indexes
        values += [entry.text_value] * len(text_indexes) + [STRUCTURE_VALUE] * len(structure_indexes)
        row_starts.append(len(columns))
        coverage.append(len(text_indexes) / max(len(entry.text_terms), 1))
    return sparse.csr_array((values, columns, row_starts), shape=(len(features), len(terms))), np.array(coverage)


def _select_terms(features: Sequence[Features], passages: Ints, max_terms: int) -> list[str]:
    """Return the terms that occur in the most passages. No outcome is used, so held-out passages may take part."""
    terms_by_passage: dict[int, set[str]] = {}
    for passage, entry in zip(passages.tolist(), features, strict=True):
        terms_by_passage.setdefault(passage, set()).update(entry.text_terms, entry.structure_terms)
    counts = Counter[str]()
    for passage_terms in terms_by_passage.values():
        counts.update(passage_terms)
    ranking = sorted((-count, term) for term, count in counts.items() if count >= MIN_TERM_PASSAGES)
    return sorted(term for _, term in ranking[:max_terms]) or features[0].structure_terms[:1]  # Ridge needs a column
