"""The load test's sentences and tables, for the terminal, the dashboard and the HTML report."""

from collections.abc import Sequence

from thinkworth.runner import formatting
from thinkworth.runner.verdict.load import LoadPoint, LoadResult
from thinkworth.runner.verdict.models import ConfigurationResult, RunAnalysis
from thinkworth.runner.verdict.reporting.tables import create_figure


def list_load_results(results: Sequence[ConfigurationResult]) -> list[tuple[ConfigurationResult, LoadResult]]:
    return [(result, result.load) for result in results if result.load]


def format_capacity(analysis: RunAnalysis) -> str:
    """State the users that each fault-free configuration serves within the limit. Return "" if there is no limit."""
    results = [result for result in analysis.configurations if not result.is_faulty]
    has_unique_modes = len({(result.model, result.template) for result in results}) == 1
    has_unique_modes &= len({result.thinking for result in results}) == len(results)
    entries = [(result, load) for result, load in list_load_results(results) if load.max_users is not None]
    entries.sort(key=lambda entry: -(entry[1].max_users or 0))
    parts = [
        f"{_format_max_users(load, with_unit=index == 0)} {_describe_configuration(result, has_unique_modes)}"
        for index, (result, load) in enumerate(entries)
    ]
    return f"This machine serves {' and '.join(filter(None, [', '.join(parts[:-1]), parts[-1]]))}." if parts else ""


def _format_max_users(load: LoadResult, *, with_unit: bool = False) -> str:
    if load.over_limit_users is None:
        prefix, count = "at least ", load.max_users or 0
    elif load.max_users:
        prefix, count = "", load.max_users
    elif load.over_limit_users > 1:  # no smaller level was measured
        prefix, count = "fewer than ", load.over_limit_users
    else:
        return "no users" if with_unit else "none"
    return prefix + (formatting.format_count(count, "user") if with_unit else str(count))


def _describe_configuration(result: ConfigurationResult, by_mode: bool) -> str:
    mode = result.thinking
    if not by_mode or mode is None:
        return f'with "{result.label}"'
    if mode.isdecimal():
        starts_with_vowel = mode.startswith("8") or (len(mode) % 3 == 2 and mode[:2] in ("11", "18"))
        return f"with {'an' if starts_with_vowel else 'a'} {int(mode):,}-token budget"
    return {"off": "without thinking", "on": "with thinking"}.get(mode, f"with {mode} effort")


def format_load_latency(seconds: float | None) -> str:
    return "over any limit" if seconds is None else formatting.format_latency(seconds)


def build_load_table(analysis: RunAnalysis) -> list[dict[str, str]]:
    """Return one row per configuration at the run's number of users. Without a load test, there are none."""
    return [
        {"Configuration": result.label}
        | ({} if load.max_users is None else {"Most users": create_figure(load.max_users, _format_max_users(load))})
        | _format_cells(load)
        for result, load in list_load_results(analysis.configurations)
    ]


def build_level_table(analysis: RunAnalysis) -> list[dict[str, str]]:
    """Return one row per configuration and measured number of users."""
    return [
        {"Configuration": result.label} | _format_cells(point) | {"Slots": create_figure(point.slots)}
        for result, load in list_load_results(analysis.configurations)
        for point in load.curve
    ]


def _format_cells(point: LoadPoint) -> dict[str, str]:
    failure_suffix = f" ({point.failures:,} failed)" if point.failures else ""
    return {
        "Tested users": create_figure(point.users),
        "Median wait": create_figure(point.wait_median_s, format_load_latency),
        "p95 wait": create_figure(point.wait_p95_s, format_load_latency),
        "Median first word": create_figure(point.first_answer_median_s, formatting.format_latency),
        "p95 first word": create_figure(point.first_answer_p95_s, formatting.format_latency),
        "Requests": create_figure(point.requests, f"{point.requests:,}{failure_suffix}"),
        "Basis": point.basis,
    }


def format_load_caption(analysis: RunAnalysis, pause_s: float) -> str:
    """Explain the load tables. `pause_s` is the run's `user_pause_s`."""
    if not (loads := [load for _, load in list_load_results(analysis.configurations)]):
        return ""
    pause = f"after a random pause of {pause_s:g} s on average" if pause_s else "as soon as a reply ends"
    sentences = [f"Each user asks again {pause}. Waits include queueing, and first word is when the answer begins."]
    if any(point.basis == "estimated" for load in loads for point in load.curve):
        sentences.append("An estimated wait applies the speed measured at that load to all the run's reply lengths.")
    if any(load.max_users is not None for load in loads):
        sentences.append("Most users is the largest number measured within the limit.")
    return " ".join(sentences)
