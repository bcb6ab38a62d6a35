"""The sentences and the table that describe a fitted policy."""

from thinkworth.runner.formatting import format_bounds, format_count, format_integer, format_percent
from thinkworth.runner.policy.models import Interval, PolicyFit, Prediction
from thinkworth.runner.verdict.reporting.phrases import quote_name


def format_headline(fit: PolicyFit) -> str:
    if fit.recommendation == "fixed":
        return f"Routing has no proven advantage here. Use {quote_name(fit.best_fixed)} for every request."
    # The threshold is selected by its own bound, so only the limit keeps the 95% confidence.
    return (
        f"Route each request: {fit.prediction.saving.value:.0%} fewer tokens than {quote_name(fit.reference)}, "
        f"with 95% confidence that the loss is within the {100 * fit.options.max_loss:g}-point limit."
    )


def format_summary(fit: PolicyFit) -> str:
    tokens = fit.fresh_tokens
    return " ".join([
        *_describe_decision(fit),
        f"Over {format_count(fit.options.request_count, 'fresh request')} like these, expect a mean of "
        f"{tokens.value:,.0f} tokens per request (95% prediction interval {tokens.low:,.0f} to {tokens.high:,.0f}).",
        f"The figures come from {format_count(fit.question_count, 'question')} on "
        f"{format_count(fit.passage_count, 'passage')}, each routed by a model that was fitted without its passage.",
    ])  # fmt: skip


def _describe_decision(fit: PolicyFit) -> list[str]:
    limit, best_fixed = f"{100 * fit.options.max_loss:g}-point limit", quote_name(fit.best_fixed)
    if fit.advantage is None:
        sentences = [f"No threshold is proven to stay within the {limit} with fewer tokens than {best_fixed}."]
    else:
        verdict = "beats" if fit.beats_random else "is not proven to beat"
        sentences = [f"It {verdict} random routing at equal cost: {_format_points(fit.advantage)} points of accuracy."]
    if fit.recommendation == "policy":
        tokens = format_integer(fit.fixed[fit.best_fixed].tokens)
        return [*sentences, f"The best fixed setting, {best_fixed}, uses {tokens} tokens per request."]
    if not fit.prediction.is_within_max_loss:
        sentences.append(f"{best_fixed} was the most accurate setting, but it is not proven to be within the {limit}.")
    if fit.advantage or fit.best_fixed == fit.reference:
        sentences.append("More questions or a higher limit may change that.")
    return [*sentences, f"The policy file sends every request to {best_fixed}."]


def build_comparison_table(fit: PolicyFit) -> list[dict[str, str]]:
    """Return a row for the policy, if it is recommended, and one for each fixed setting."""

    def build_row(name: str, prediction: Prediction, share: float) -> dict[str, str]:
        saving = prediction.saving
        return {
            "Setting": name,
            "Routed": format_percent(share),
            "Accuracy": f"{prediction.accuracy:.1%}",
            "Tokens": format_integer(prediction.tokens),
            "Saving": f"{saving.value:.0%} ({' to '.join(format_bounds(saving.low, saving.high))})",
            "Loss in points": _format_points(prediction.loss),
            "Within limit": "yes" if prediction.is_within_max_loss else "not proven",
        }

    rows = [build_row(name, result, fit.prediction.shares.get(name, 0)) for name, result in fit.fixed.items()]
    return [build_row("Routing policy", fit.prediction, 1), *rows] if fit.recommendation == "policy" else rows


def _format_points(interval: Interval) -> str:
    return f"{100 * interval.value:z.1f} ({100 * interval.low:z.1f} to {100 * interval.high:z.1f})"
