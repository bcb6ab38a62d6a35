"""The text of a run's one-page summary, shared by the dashboard, the HTML report and the terminal."""

from typing import NamedTuple

from thinkworth.runner import formatting
from thinkworth.runner.verdict.models import ConfigurationResult, Forecast, Level, Recommendation, RunAnalysis, Verdict
from thinkworth.runner.verdict.reporting import phrases, tables
from thinkworth.runner.verdict.reporting.load_summary import format_load_latency

# Ordered from the weakest evidence to the strongest.
LEVEL_DESCRIPTIONS: dict[Level, str] = {
    "too_early": "This is only the best guess so far. If you can, test more before you act.",
    "safe": "This is not proof. The choice could be wrong, but little accuracy is at risk.",
    "proven": "A statistical test at 95% confidence, or your wait limit, settles this choice.",
}
GLOSSARY = (
    'A point is one more right answer in 100. "How sure" is the probability that this is the best choice of all the '
    "configurations. Expected loss is the accuracy that it gives up on average, since it might not be."
)
CHECK_LABELS = {True: "Pass", False: "Fail", None: "Unknown"}


class SummaryFigure(NamedTuple):
    label: str
    value: str
    note: str = ""


class Comparison(NamedTuple):
    """The results that the summary's figures report. If `is_switch`, they read from `alternative` to `chosen`."""

    chosen: ConfigurationResult
    alternative: ConfigurationResult | None = None
    verdict: Verdict | None = None

    @property
    def is_switch(self) -> bool:
        return self.verdict is not None and self.verdict.candidate == self.chosen.name

    @property
    def caption(self) -> str:
        chosen = tables.abbreviate_label(self.chosen)
        if not (self.alternative and self.verdict):
            return f"Figures for {phrases.quote_name(chosen)}"
        alternative = tables.abbreviate_label(self.alternative)
        names = f"{alternative} → {chosen}" if self.is_switch else f"{chosen}, against {alternative}"
        return f"On {formatting.format_count(self.verdict.questions, 'question')}: {names}"


def format_heading(analysis: RunAnalysis) -> str:
    return analysis.recommendation.heading if analysis.recommendation else analysis.headline


def select_comparison(analysis: RunAnalysis) -> Comparison | None:
    """Return the configuration that the limits are checked on and, if it is the choice, its comparison.

    Return None if that configuration has a fault or no answers.
    """
    results = {result.name: result for result in analysis.configurations}
    verdict, recommendation = analysis.leading, analysis.recommendation
    fallback_name = (verdict.choice or verdict.baseline) if verdict else next(iter(results))
    chosen = results[analysis.recommended or fallback_name]
    if chosen.is_faulty or not chosen.answered:
        return None
    if verdict and recommendation and recommendation.effect:
        alternatives = {verdict.baseline: verdict.candidate, verdict.candidate: verdict.baseline}
        if analysis.recommended in alternatives:
            return Comparison(chosen, results[alternatives[chosen.name]], verdict)
    return Comparison(chosen)


def list_figures(analysis: RunAnalysis, comparison: Comparison) -> list[SummaryFigure]:
    """Return the accuracy, the cost and, if the run has a recommendation, its probability."""
    figures = [_build_accuracy_figure(analysis.score_label, comparison), _build_cost_figure(analysis, comparison)]
    return [*figures, _build_risk_figure(analysis.recommendation)] if analysis.recommendation else figures


def _build_risk_figure(recommendation: Recommendation) -> SummaryFigure:
    probability, loss = recommendation.probability, recommendation.expected_loss
    if recommendation.blocker or probability is None or loss is None:
        return SummaryFigure(
            "How sure", formatting.UNKNOWN, "not known yet" if recommendation.blocker else "no comparison"
        )
    return SummaryFigure(
        "How sure", phrases.format_probability(probability), f"expected loss {phrases.format_loss(loss)}"
    )


def _build_accuracy_figure(label: str, comparison: Comparison) -> SummaryFigure:
    chosen, _, verdict = comparison
    if verdict is None and 2 * (review_count := chosen.outcomes.get("review", 0)) >= chosen.answered:
        return SummaryFigure(label, formatting.UNKNOWN, f"{formatting.format_count(review_count, 'answer')} ungraded")
    if verdict is None:
        interval = formatting.format_interval(chosen.low, chosen.high)
        return SummaryFigure(label, formatting.format_percent(chosen.accuracy), f"95% interval {interval}")
    baseline, candidate = map(formatting.format_percent, (verdict.baseline_accuracy, verdict.candidate_accuracy))
    if comparison.is_switch:
        return SummaryFigure(label, f"{baseline} → {candidate}", phrases.format_points(verdict.gain or 0, signed=True))
    return SummaryFigure(label, baseline, f"against {candidate}")


def _build_cost_figure(analysis: RunAnalysis, comparison: Comparison) -> SummaryFigure:
    """Report the first cost that both sides have: p95 latency under load, single-user latency, or tokens."""
    results = [result for result in (comparison.alternative, comparison.chosen) if result]
    if len(loads := [result.load for result in results if result.load]) == len(results):
        label = f"p95 wait, {formatting.format_count(loads[0].users, 'user')}"
        values, note = [format_load_latency(load.wait_p95_s) for load in loads], str(loads[-1].basis)
    elif all(result.wait_median_s is not None for result in results):
        label = f"Median wait, {tables.describe_latency_load(analysis)}"
        values = [formatting.format_latency(result.wait_median_s) for result in results]
        note = f"1 in 20 over {formatting.format_latency(comparison.chosen.wait_p95_s)} (p95)"
    elif all(result.completion_tokens for result in results):
        label, note = "Tokens per reply", "no wait was measured"
        values = [formatting.format_integer(result.completion_tokens) for result in results]
    else:
        return SummaryFigure("Wait", formatting.UNKNOWN, "not measured")
    if len(values) == 1 or comparison.is_switch:
        return SummaryFigure(label, " → ".join(values), note)
    return SummaryFigure(label, values[1], f"against {values[0]}")


def describe_forecast(forecast: Forecast) -> str:
    duration = "" if forecast.seconds is None else f", in about {forecast.duration_text}"
    questions = formatting.format_count(forecast.questions, "more question")
    return f"With {questions}: expected loss {phrases.format_loss(forecast.expected_loss)}{duration}."
