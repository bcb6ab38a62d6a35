"""The tables and sentences about thinking budgets that the dashboard, the HTML report and the terminal share."""

from typing import NamedTuple

from thinkworth.runner import formatting
from thinkworth.runner.verdict.models import BudgetCurve, Recovery, RunAnalysis
from thinkworth.runner.verdict.reporting.tables import create_figure


class BudgetSection(NamedTuple):
    """The budget results of one model, template and prompt."""

    title: str  # empty if the run has only one section
    curve: BudgetCurve | None
    recovery: Recovery | None

    @property
    def names(self) -> list[str]:
        curve_names = [point.name for point in self.curve.points] if self.curve else []
        return [*curve_names, self.recovery.configuration] if self.recovery else curve_names

    @property
    def summary(self) -> str:
        return " ".join(part.summary for part in (self.curve, self.recovery) if part)

    @property
    def caption(self) -> str:
        sentences = ["Brackets and bands hold 95% intervals."] if self.curve else []
        if self.curve and self.curve.configuration:
            sentences.append("★ is the smallest budget that keeps the gain, or seems to.")
        if self.recovery and self.recovery.budgets:
            sentences.append(
                "Recovered counts the replies that gave no answer without a limit. "
                "Lost counts those that were correct without one."
            )
        return " ".join(sentences)


def list_sections(curves: list[BudgetCurve], recoveries: list[Recovery], labels: dict[str, str]) -> list[BudgetSection]:
    """Pair each curve with its recovery. `labels` maps a configuration's name to its display name."""
    curves_by_name = {curve.points[-1].name: curve for curve in curves}
    recoveries_by_name = {recovery.configuration: recovery for recovery in recoveries}
    names = curves_by_name | recoveries_by_name
    return [
        BudgetSection(labels[name] if len(names) > 1 else "", curves_by_name.get(name), recoveries_by_name.get(name))
        for name in names
    ]


def list_run_sections(analysis: RunAnalysis) -> list[BudgetSection]:
    labels = {result.name: result.label for result in analysis.configurations}
    return list_sections(analysis.budget_curves, analysis.recoveries, labels)


def build_budget_table(section: BudgetSection, score_label: str) -> list[dict[str, str]]:
    """Return one row per point of the section's curve, without the columns that are unknown throughout."""
    counts = {entry.name: entry for entry in section.recovery.budgets} if section.recovery else {}
    rows = []
    for index, point in enumerate(section.curve.points if section.curve else ()):
        accuracy = f"{formatting.format_percent(point.accuracy)} ({formatting.format_interval(point.low, point.high)})"
        tokens = formatting.format_integer(point.completion_tokens)
        if point.tokens_low is not None and point.tokens_high is not None:
            tokens += f" ({point.tokens_low:,.0f}–{point.tokens_high:,.0f})"
        is_smallest = section.curve is not None and point.name == section.curve.configuration
        entry = counts.get(point.name)
        recovered = f"{entry.answered:,} of {entry.asked:,}, {entry.correct:,} right" if entry else formatting.UNKNOWN
        rows.append(
            {
                "Budget": create_figure(index, point.label + (" ★" if is_smallest else "")),
                score_label: create_figure(point.accuracy, accuracy),
                "Tokens per reply": create_figure(point.completion_tokens, tokens),
                "Median wait": create_figure(point.wait_median_s, formatting.format_latency),
                "Recovered": create_figure(entry.answered if entry else None, recovered),
                "Lost": create_figure(entry.broke if entry else None),
            }
        )
    columns = [name for name in (rows[0] if rows else ()) if any(row[name] != formatting.UNKNOWN for row in rows)]
    return [{name: row[name] for name in columns} for row in rows]
