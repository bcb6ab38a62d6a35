"""Format configuration names, gains and costs for verdict text."""

from collections.abc import Sequence
from dataclasses import dataclass

from thinkworth.runner.formatting import format_bounds, format_count, format_percent
from thinkworth.runner.verdict.decision.pairs import SETTINGS, Pair, Setting, get_budget, list_faults
from thinkworth.runner.verdict.inputs import ConfigurationInfo
from thinkworth.runner.verdict.models import Forecast, Verdict

_MAX_LISTED_NAMES = 3


@dataclass(frozen=True)
class PairLabels:
    """The phrases that refer to one pair."""

    baseline: str
    candidate: str
    adopt: str
    keep: str
    setting: str  # settings shared by the pair that vary in the run, such as "with the chatml template, "


def build_short_names(configurations: Sequence[ConfigurationInfo]) -> dict[str, str]:
    """Map each name to its comma-separated parts that some other configuration's name lacks."""
    parts = {info.name: info.name.split(", ") for info in configurations}
    common_parts = set.intersection(*map(set, parts.values()))
    short_names = {name: ", ".join(part for part in parts[name] if part not in common_parts) for name in parts}
    is_usable = all(short_names.values()) and len(set(short_names.values())) == len(parts)
    return short_names if is_usable else {name: name for name in parts}


def describe_action(name: str, configurations: Sequence[ConfigurationInfo]) -> str:
    """Describe adopting the configuration `name`, by the settings that vary among the fault-free configurations."""
    (chosen_info,) = (info for info in configurations if info.name == name)
    infos = [info for info in configurations if not list_faults(info)]
    infos = infos if len(infos) > 1 else list(configurations)
    mode, varied_keys = chosen_info.thinking, _list_varied_settings(infos)
    if {info.name.strip().casefold() for info in infos} == {"off", "on"}:
        mode, varied_keys = name.strip().casefold(), ["thinking"]
    if mode is None or not varied_keys or "variant" in varied_keys:
        return f"use {quote_name(build_short_names(infos)[name])}"
    settings = [_describe_setting(chosen_info, key) for key in varied_keys]
    if varied_keys[0] != "thinking" or mode not in ("off", "on"):
        return f"use {format_list(settings)}"
    action = "turn thinking on" if mode == "on" else "leave thinking off"
    return f"{action}, with {format_list(settings[1:])}" if settings[1:] else action


def _list_varied_settings(configurations: Sequence[ConfigurationInfo]) -> list[Setting]:
    return [name for name in SETTINGS if len({getattr(info, name) for info in configurations}) > 1]


def _describe_variant(pair: Pair, configurations: Sequence[ConfigurationInfo]) -> list[str]:
    """Return the parts of the pair's names that identify its variant."""
    other_parts = {
        part for info in configurations if info.variant != pair.candidate.variant for part in info.name.split(", ")
    }
    shared_parts = set(pair.baseline.name.split(", ")) - other_parts
    return [quote_name(part) for part in pair.candidate.name.split(", ") if part in shared_parts]


def build_pair_labels(pair: Pair, configurations: list[ConfigurationInfo]) -> PairLabels:
    if pair.enables_thinking and pair.candidate.thinking is None:
        return PairLabels("thinking off", "thinking", "turn thinking on", "leave thinking off", "")
    if (changed_key := pair.changed_setting) is None:
        baseline, candidate = (quote_name(build_short_names(configurations)[name]) for name in pair.names)
        setting = ""
    else:
        # A valid pair's label need not distinguish it from faulty configurations.
        infos = [info for info in configurations if not (pair.is_valid and list_faults(info))]
        varied_keys = [key for key in _list_varied_settings(infos) if key not in (changed_key, "variant")]
        labels = [_describe_setting(pair.candidate, key) for key in varied_keys if getattr(pair.candidate, key)]
        labels += _describe_variant(pair, infos) if "variant" in _list_varied_settings(infos) else []
        setting = f"with {format_list(labels)}, " if labels else ""
        baseline, candidate = (_describe_setting(info, changed_key) for info in (pair.baseline, pair.candidate))
    if not pair.enables_thinking:
        switch_text, stay_text = f"switch from {baseline} to {candidate}", f"keep {baseline} rather than {candidate}"
        return PairLabels(baseline, candidate, switch_text, stay_text, setting)
    if pair.candidate.thinking == "on":
        return PairLabels(baseline, "thinking", "turn thinking on", "leave thinking off", setting)
    return PairLabels(baseline, candidate, f"use {candidate}", f"do not use {candidate}", setting)


def _describe_setting(configuration: ConfigurationInfo, setting: Setting) -> str:
    value = getattr(configuration, setting)
    if setting == "prompt":
        return f"the {value or 'default'} prompt"
    if value is None:
        return quote_name(configuration.name)
    if setting == "model":
        return quote_name(value)
    if setting == "template":
        return "the model's own template" if value == "model" else f"the {value} template"
    if (budget := get_budget(configuration)) is not None:
        return f"the {budget:,}-token thinking budget"
    if value == "policy":
        return "the routing policy"
    return f"thinking {value}" if value in ("on", "off") else f"{value} thinking effort"


def quote_name(name: str) -> str:
    return f'"{name}"'


def format_sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:].rstrip('.')}."


def format_list(names: list[str]) -> str:
    if len(names) > _MAX_LISTED_NAMES + 1:
        names = [*names[:_MAX_LISTED_NAMES], f"{len(names) - _MAX_LISTED_NAMES} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def format_points(fraction: float, signed: bool = False) -> str:
    point_count = round(100 * fraction)
    return f"{point_count:{'+' if signed and point_count else ''}} point{'' if abs(point_count) == 1 else 's'}"


def format_threshold(fraction: float) -> str:
    return f"{100 * fraction:g}%"


def format_gain_range(verdict: Verdict, conjunction: str) -> str:
    """Format the gain's interval, as in "-1 to +4 points"."""
    low, high = format_bounds(verdict.low or 0, verdict.high or 0, signed=True)
    return f"{low} {conjunction} {high} point{'' if high in ('+1', '-1') else 's'}"


def describe_gain(verdict: Verdict) -> str:
    gain, low, high = verdict.gain or 0, verdict.low or 0, verdict.high or 0
    interval = "({} to {})".format(*format_bounds(low, high))
    if round(100 * gain):
        return f"{format_points(gain, signed=True)} {interval}"
    if low > 0 or high < 0:  # the gain rounds to 0 but is significant
        return f"{100 * gain:+.2f} points ({100 * low:.2f} to {100 * high:.2f})"
    return f"{'no gain so far' if verdict.decision == 'undecided' else 'no gain'} {interval}"


def format_loss(loss: float) -> str:
    """Format an expected loss in points, with enough digits to compare it with a threshold such as 0.25."""
    return "under 0.01 points" if loss < 0.00005 else f"{100 * loss:.{2 if loss < 0.00995 else 1}f} points"


def format_probability(probability: float) -> str:
    return format_percent(min(max(probability, 0.001), 0.999))  # a posterior probability is never 0 or 1


def describe_risk(probability: float | None, loss: float | None, *, is_switch: bool) -> str:
    if probability is None or loss is None:
        return ""
    claim = "worth it" if is_switch else "the right choice"
    return f"{format_probability(probability)} likely to be {claim}; expected loss {format_loss(loss)}."


def describe_forecasts(forecasts: Sequence[Forecast]) -> str:
    parts = [
        f"{forecast.questions} more questions{f' ({forecast.duration_text})' if forecast.seconds else ''} "
        f"{'to' if index else 'would cut the expected loss to about'} {format_loss(forecast.expected_loss)}"
        for index, forecast in enumerate(forecasts)
    ]
    return ", and ".join(parts)


def format_retry(error_count: int) -> str:
    return f"retry the {format_count(error_count, 'failed request')}"


def format_error_range(verdict: Verdict) -> str:
    """Format the interval without the observed gain, which is biased where errors decide the verdict."""
    answers = "its answer" if verdict.errors == 1 else "their answers"
    return f"depending on {answers}, the change could be {format_gain_range(verdict, 'to')}"


def describe_cost(latency_ratio: float | None, token_ratio: float | None) -> str:
    ratio, metric = (latency_ratio, "wait") if latency_ratio is not None else (token_ratio, "tokens")
    if ratio is None:
        return ""
    if ratio < 0.9:
        return f"{min(1 - ratio, 0.99):.0%} {'less waiting' if metric == 'wait' else 'fewer tokens'}"
    if ratio < 1.1:
        return f"about the same {metric}"
    return f"{round(ratio, 0 if ratio >= 3 else 1):,g} times the {metric}"
