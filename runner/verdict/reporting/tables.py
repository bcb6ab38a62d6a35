"""Format analysis results as tables for the dashboard and the HTML report."""

from collections.abc import Callable

from thinkworth.runner import formatting
from thinkworth.runner.verdict.models import ConfigurationResult, Metrics, RunAnalysis


class Figure(str):
    """A formatted cell that retains its numeric `value` as the dashboard's sort key."""

    value: float | None


def create_figure(value: float | None, text: str | Callable[[float | None], str] = formatting.format_integer) -> Figure:
    """Pair `value` with `text`, or with the result of calling `text` on it."""
    figure = Figure(text if isinstance(text, str) else text(value))
    figure.value = value
    return figure


def build_accuracy_table(analysis: RunAnalysis, category: str | None = None) -> list[dict[str, str]]:
    def format_cells(_: ConfigurationResult, metrics: Metrics) -> dict[str, str]:
        accuracy = formatting.format_percent(metrics.accuracy)
        if metrics.outcomes.get("review"):
            accuracy += f" (up to {formatting.format_percent(metrics.accuracy_if_reviews_right)})"
        return {
            analysis.score_label: create_figure(metrics.accuracy, accuracy),
            "95% interval": create_figure(metrics.low, formatting.format_interval(metrics.low, metrics.high)),
        } | {label: create_figure(metrics.outcomes.get(name, 0)) for name, label in formatting.OUTCOME_LABELS.items()}

    return _build_table(analysis, category, format_cells)


def build_cost_table(analysis: RunAnalysis, category: str | None = None) -> list[dict[str, str]]:
    """Return one row per configuration, or no rows if no cost is known. Load is measured only over all categories."""
    user_count, p95_heading = get_load_users(analysis), f"p95, {describe_latency_load(analysis)}"

    def format_cells(result: ConfigurationResult, metrics: Metrics) -> dict[str, str]:
        latencies = {"Median wait": metrics.wait_median_s, p95_heading: metrics.wait_p95_s}
        if user_count and not category:
            heading = f"p95, {formatting.format_count(user_count, 'user')}"
            latencies[heading] = result.load.wait_p95_s if result.load else None
        latencies["First word"] = metrics.first_answer_median_s
        return {
            **{label: create_figure(seconds, formatting.format_latency) for label, seconds in latencies.items()},
            "Prompt": create_figure(metrics.prompt_tokens),
            "Thinking": create_figure(metrics.thinking_tokens),
            "Answer": create_figure(metrics.answer_tokens),
            "Per correct": create_figure(metrics.tokens_per_correct),
            "Hours per 1,000": create_figure(metrics.machine_hours_per_1000, formatting.format_decimal),
            "Price per 1,000": create_figure(metrics.money_per_1000, formatting.format_decimal),
        }

    rows = _build_table(analysis, category, format_cells)
    return rows if len(rows[0]) > 1 else []


def abbreviate_label(result: ConfigurationResult) -> str:
    """Return the label without the default template's name, for plot labels and captions."""
    return result.label.replace("own template, ", "", 1) if result.template == "model" else result.label


def describe_latency_load(analysis: RunAnalysis) -> str:
    """Return the load at which `wait_median_s` and `wait_p95_s` apply."""
    return "as imported" if any(result.wait_basis == "imported" for result in analysis.configurations) else "1 user"


def get_load_users(analysis: RunAnalysis) -> int | None:
    return next((result.load.users for result in analysis.configurations if result.load), None)


def _build_table(
    analysis: RunAnalysis, category: str | None, format_cells: Callable[[ConfigurationResult, Metrics], dict[str, str]]
) -> list[dict[str, str]]:
    """Return one row per configuration, omitting columns that are entirely unknown or zero."""
    rows = [
        format_cells(result, result.categories.get(category, Metrics()) if category else result)
        for result in analysis.configurations
    ]
    columns = [
        name for name in rows[0] if name == "Correct" or any(row[name] not in (formatting.UNKNOWN, "0") for row in rows)
    ]
    return [
        {"Configuration": result.label} | {name: row[name] for name in columns}
        for result, row in zip(analysis.configurations, rows, strict=True)
    ]


def format_accuracy_caption(analysis: RunAnalysis) -> str:
    sentences = []
    if analysis.score_label != "Accuracy":
        sentences.append(f"{analysis.score_label} is the share of replies that are at least as good as the other's.")
    if any(result.outcomes.get("review") for result in analysis.configurations):
        sentences.append('"Up to" counts the answers that await review as correct.')
    if any(result.error_count for result in analysis.configurations):
        sentences.append(
            "Accuracy and costs leave out errors. The 95% interval allows for their being all right or all wrong."
        )
    return " ".join(sentences)


def format_cost_caption(analysis: RunAnalysis) -> str:
    sentences = []
    if latency_caption := format_latency_caption(analysis):
        sentences.append(
            f"{latency_caption} One reply in 20 takes longer than p95, and first word is when the answer proper begins."
        )
    if any(result.completion_tokens for result in analysis.configurations):
        sentences.append(
            "Prompt, thinking and answer are mean tokens, and per correct is tokens generated for each correct answer."
        )
    if any(result.machine_hours_per_1000 for result in analysis.configurations):
        sentences.append("Hours are the machine's, for 1,000 questions asked as this run asked them.")
    return " ".join(sentences)


def format_latency_caption(analysis: RunAnalysis) -> str:
    bases = {result.wait_basis for result in analysis.configurations} - {None}
    if bases == {"imported"}:
        return "Waits are as given in the file, at an unknown load."
    method = "measured one request at a time" if bases == {"measured"} else "estimated from a sample sent alone"
    return f"Waits for one user are {method}." if bases else ""


def format_accuracy(metrics: Metrics | None) -> str:
    if metrics is None or metrics.accuracy is None:
        return formatting.UNKNOWN
    return f"{formatting.format_percent(metrics.accuracy)} ({formatting.format_interval(metrics.low, metrics.high)})"


def build_category_table(analysis: RunAnalysis) -> list[dict[str, str]]:
    return [
        {"Category": category}
        | {
            result.label: create_figure(metrics.accuracy, format_accuracy(metrics))
            for result in analysis.configurations
            for metrics in [result.categories.get(category, Metrics())]
        }
        for category in analysis.categories
    ]
