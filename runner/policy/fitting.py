"""Fit a policy: predict each route's result, choose a threshold on held-out passages, and test the outcome."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from thinkworth.runner.policy import summary
from thinkworth.runner.policy.advantage import estimate_advantages
from thinkworth.runner.policy.features import FeatureExtractor, Request, hash_text
from thinkworth.runner.policy.models import CurvePoint, FitOptions, Interval, PolicyFit, Prediction
from thinkworth.runner.policy.outcomes import ALPHA, RouteOutcomes, predict_tokens, select_routed
from thinkworth.runner.policy.regression import RouteModel, fit_model
from thinkworth.runner.policy.router import Policy, Route
from thinkworth.runner.policy.schema import FORMAT_NAME, FORMAT_VERSION, MAX_QUESTION_HASHES
from thinkworth.runner.verdict.statistics.clustered_scores import Floats, Ints

THRESHOLD_COUNT = 120
MAX_EXAMPLES, MAX_EXAMPLE_CANDIDATES, MAX_EXAMPLE_LENGTH = 3, 200, 200


@dataclass(frozen=True)
class FitInput:
    routes: Sequence[Route]  # from the least thinking to the most; the last is the reference
    outcomes: RouteOutcomes
    requests: Sequence[Request]  # one per question of `outcomes`, as it was sent
    extractor: FeatureExtractor = field(default_factory=FeatureExtractor)
    measured_on: dict[str, Any] = field(default_factory=dict)
    warnings: Sequence[str] = ()


def fit_policy(inputs: FitInput, options: FitOptions, run_id: int = 0) -> PolicyFit:
    outcomes, names = inputs.outcomes, inputs.outcomes.names
    limit = _LossLimit(outcomes, options.max_loss)
    fixed_alpha = ALPHA / (len(names) - 1)  # Bonferroni's correction, since any of the settings may be selected
    fixed_routings = list(map(outcomes.create_fixed_routing, range(len(names))))
    fixed_predictions = [limit.predict_result(routing, fixed_alpha) for routing in fixed_routings]
    permitted_routes = [route for route, prediction in enumerate(fixed_predictions) if prediction.is_within_max_loss]
    best_fixed = min(
        permitted_routes, key=lambda route: fixed_predictions[route].tokens, default=limit.most_accurate_route
    )

    model = fit_model(list(map(inputs.extractor.extract_features, inputs.requests)), outcomes, limit.reference)
    prices = _list_token_prices(model, limit.reference)
    routings = [_route_held_out(model, price, limit.most_accurate_route) for price in prices]
    advantages = estimate_advantages(outcomes, routings)
    tokens = [outcomes.compute_mean(select_routed(outcomes.tokens, routing)) for routing in routings]
    candidates = sorted(limit.list_permitted_indexes(routings), key=tokens.__getitem__)
    if permitted_routes:
        candidates = [index for index in candidates if outcomes.estimate_saving(routings[index], best_fixed).low > 0]
    chosen_index = next((index for index in candidates if advantages[index].low > 0), None)

    routing = fixed_routings[best_fixed] if chosen_index is None else routings[chosen_index]
    statistics = outcomes.summarize_tokens(routing)
    if chosen_index is None:
        prediction, rule = fixed_predictions[best_fixed], _build_fixed_rule(inputs.routes[best_fixed])
    else:
        prediction = limit.predict_result(routing, ALPHA)
        rule = _build_routing_rule(inputs.routes, model, prices[chosen_index], limit.most_accurate_route)
    policy = Policy(_build_document(inputs, options, statistics.model_dump()) | rule)
    fit = PolicyFit(
        run_id=run_id,
        options=options,
        recommendation="fixed" if chosen_index is None else "policy",
        beats_random=chosen_index is not None,
        headline="",
        summary="",
        warnings=list(inputs.warnings),
        question_count=len(routing),
        passage_count=outcomes.passage_count,
        reference=names[limit.reference],
        best_fixed=names[best_fixed],
        prediction=prediction,
        fresh_tokens=predict_tokens(statistics, options.request_count),
        advantage=advantages[candidates[0] if chosen_index is None else chosen_index] if candidates else None,
        fixed=dict(zip(names, fixed_predictions, strict=True)),
        curve=[
            _build_curve_point(outcomes, routings[index], advantages[index], index == chosen_index)
            for index in range(len(routings))
        ],
        examples=_select_examples(policy, inputs.requests) if chosen_index is not None else {},
        policy=policy.document,
    )
    return fit.model_copy(update={"headline": summary.format_headline(fit), "summary": summary.format_summary(fit)})


class _LossLimit:
    """The limit on the accuracy lost, against both the most thinking and the most accurate fixed setting."""

    def __init__(self, outcomes: RouteOutcomes, max_loss: float) -> None:
        self._outcomes, self._max_loss = outcomes, max_loss
        self.reference = len(outcomes.names) - 1
        accuracies = np.average(outcomes.accuracy, 0, outcomes.weight).round(12)
        self.most_accurate_route = self.reference - int(accuracies[::-1].argmax())  # a tie selects more thinking

    def list_permitted_indexes(self, routings: Sequence[Ints]) -> list[int]:
        """Return the indexes within the limit, by fixed-sequence testing (Learn then Test, arXiv 2110.01052).

        `routings` go from the costliest to the cheapest. Stopping at the first failure needs no alpha correction.
        """
        indexes = []
        for index, routing in enumerate(routings):
            if not self._outcomes.is_loss_within(routing, self.reference, self._max_loss):
                break
            if self.most_accurate_route == self.reference or self._is_within_limit(routing, ALPHA):
                indexes.append(index)
        return indexes

    def _is_within_limit(self, routing: Ints, alpha: float) -> bool:
        routes = {self.reference, self.most_accurate_route}
        return all(self._outcomes.is_loss_within(routing, route, self._max_loss, alpha) for route in routes)

    def predict_result(self, routing: Ints, alpha: float) -> Prediction:
        outcomes = self._outcomes
        shares = np.bincount(routing, outcomes.weight, len(outcomes.names)) / outcomes.weight.sum()
        return Prediction(
            accuracy=outcomes.compute_mean(select_routed(outcomes.accuracy, routing)),
            tokens=outcomes.compute_mean(select_routed(outcomes.tokens, routing)),
            saving=outcomes.estimate_saving(routing, self.reference),
            loss=outcomes.estimate_loss(routing, self.reference, alpha),
            is_within_max_loss=self._is_within_limit(routing, alpha),
            shares={name: share for name, share in zip(outcomes.names, shares.tolist(), strict=True) if share},
        )


def _list_token_prices(model: RouteModel, reference: int) -> list[float]:
    """Return ascending prices of a token in accuracy, at quantiles of those at which a question changes its route."""
    extra_tokens = np.delete(model.held_out_tokens[:, [reference]] - model.held_out_tokens, reference, axis=1)
    ratios = -np.delete(model.held_out_gains, reference, axis=1) / np.maximum(extra_tokens, 1)
    levels = (np.arange(THRESHOLD_COUNT) + 0.5) / THRESHOLD_COUNT
    prices: Floats = np.quantile(ratios, levels)
    return sorted(set(prices.tolist()))


def _route_held_out(model: RouteModel, token_price: float, default_route: int) -> Ints:
    utilities = model.held_out_gains - token_price * model.held_out_tokens
    return np.where(model.is_covered, utilities.argmax(axis=1), default_route)


def _build_curve_point(outcomes: RouteOutcomes, routing: Ints, advantage: Interval, is_chosen: bool) -> CurvePoint:
    accuracy = outcomes.compute_mean(select_routed(outcomes.accuracy, routing))
    median_latency, p95_latency = outcomes.compute_latencies(routing)
    return CurvePoint(
        accuracy=accuracy,
        random_accuracy=accuracy - advantage.value,
        tokens=outcomes.compute_mean(select_routed(outcomes.tokens, routing)),
        wait_median_s=median_latency,
        wait_p95_s=p95_latency,
        is_chosen=is_chosen,
    )


def _build_document(inputs: FitInput, options: FitOptions, token_statistics: dict[str, float]) -> dict[str, Any]:
    hashes = {hash_text(inputs.extractor.get_user_text(request)) for request in inputs.requests}
    return {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "measured_on": inputs.measured_on,
        "max_loss": options.max_loss,
        "token_statistics": token_statistics,
        "ignored_suffixes": list(inputs.extractor.ignored_suffixes),
        "skips_passage": inputs.extractor.skips_passage,
        "question_hashes": sorted(hashes)[:MAX_QUESTION_HASHES],
    }


def _build_fixed_rule(route: Route) -> dict[str, Any]:
    """Build the fields of a policy with one route and no terms."""
    empty_table, empty_mask = np.zeros((1, 1)), np.zeros(0, bool)
    model = RouteModel([], 0, empty_table, empty_table, empty_table, empty_table, empty_mask)
    return _build_routing_rule([route], model, 0, 0)


def _build_routing_rule(routes: Sequence[Route], model: RouteModel, price: float, default_route: int) -> dict[str, Any]:
    return {
        "routes": [route._asdict() for route in routes],
        "default_route": default_route,
        "token_price": price,
        "min_coverage": model.min_coverage,
        "terms": model.terms,
        "gain_weights": model.gain_weights.tolist(),
        "cost_weights": model.cost_weights.tolist(),
    }


def _select_examples(policy: Policy, requests: Sequence[Request]) -> dict[str, list[str]]:
    """Route a random sample of `requests`, and return the first distinct texts of each route."""
    examples: dict[str, list[str]] = {route.configuration: [] for route in policy.routes}
    for index in np.random.default_rng(0).permutation(len(requests))[:MAX_EXAMPLE_CANDIDATES].tolist():
        text = " ".join(policy.extractor.select_text(requests[index])[: 2 * MAX_EXAMPLE_LENGTH].split())
        text = text if len(text) <= MAX_EXAMPLE_LENGTH else text[: MAX_EXAMPLE_LENGTH - 1] + "…"
        if len(texts := examples[policy.choose(requests[index])]) < MAX_EXAMPLES and text not in texts:
            texts.append(text)
    return {name: texts for name, texts in examples.items() if texts}
