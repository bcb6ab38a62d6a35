"""Select the configuration pairs to compare: those that differ in exactly one setting."""

from dataclasses import dataclass
from itertools import combinations, starmap
from typing import Literal

from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import Finding, filter_faults
from thinkworth.runner.verdict.inputs import ConfigurationInfo
from thinkworth.runner.verdict.models import ConfigurationResult

Setting = Literal["thinking", "template", "model", "prompt", "variant"]
SETTINGS: tuple[Setting, ...] = ("thinking", "template", "model", "prompt", "variant")
_MAX_ROUND_ROBIN_CONFIGURATIONS = 3  # up to this count, comparing every pair keeps any baseline available
_EFFORTS = ("none", "minimal", "low", "medium", "high")


def list_faults(configuration: ConfigurationInfo | ConfigurationResult) -> list[Finding]:
    return filter_faults(configuration.findings)


def get_budget(configuration: ConfigurationInfo) -> int | None:
    return int(configuration.thinking) if configuration.thinking and configuration.thinking.isdecimal() else None


@dataclass(frozen=True)
class Pair:
    baseline: ConfigurationInfo
    candidate: ConfigurationInfo

    @property
    def names(self) -> tuple[str, str]:
        return self.baseline.name, self.candidate.name

    @property
    def is_valid(self) -> bool:
        return not list_faults(self.baseline) and not list_faults(self.candidate)

    @property
    def changed_setting(self) -> Setting | None:
        """The only setting that differs, or None if several or only `variant` differ."""
        settings = [name for name in SETTINGS if getattr(self.baseline, name) != getattr(self.candidate, name)]
        return settings[0] if len(settings) == 1 and settings != ["variant"] else None

    @property
    def enables_thinking(self) -> bool:
        if self.baseline.thinking is None and self.candidate.thinking is None:
            return tuple(name.strip().casefold() for name in self.names) == ("off", "on")
        return self.changed_setting == "thinking" and self.baseline.thinking == "off"


def choose_pairs(configurations: list[ConfigurationInfo], baseline: str | None) -> list[Pair]:
    infos = {info.name: info for info in configurations}
    if baseline is not None:
        if baseline not in infos:
            raise UserError(f"No configuration is named {baseline!r}. Choose the baseline from: {', '.join(infos)}.")
        return [Pair(infos[baseline], candidate) for candidate in configurations if candidate.name != baseline]
    pairs = [pair for setting in SETTINGS for pair in _pair_by_setting(setting, configurations)]
    # Pair the remaining configurations, including imported configurations, with the default baseline.
    paired_names = {name for pair in pairs for name in pair.names}
    if unpaired_infos := [info for info in configurations if info.name not in paired_names]:
        default_baseline = pairs[0].baseline if pairs else min(unpaired_infos, key=_rank_as_baseline)
        pairs += [Pair(default_baseline, info) for info in unpaired_infos if info is not default_baseline]
    return pairs


def list_compared_pairs(configurations: list[ConfigurationInfo], pairs: list[Pair]) -> list[Pair]:
    """Return the pairs whose replies to a preference question are compared, given the `pairs` that have verdicts."""
    if len(configurations) > _MAX_ROUND_ROBIN_CONFIGURATIONS:
        return pairs
    return list(starmap(Pair, combinations(configurations, 2)))


def _pair_by_setting(setting: Setting, configurations: list[ConfigurationInfo]) -> list[Pair]:
    groups: dict[tuple[str | None, ...], list[ConfigurationInfo]] = {}
    for configuration in configurations:
        key = tuple(getattr(configuration, name) for name in SETTINGS if name != setting)
        groups.setdefault(key, []).append(configuration)
    values = [getattr(configuration, setting) for configuration in configurations]
    pairs = []
    for group in groups.values():
        if len({getattr(member, setting) for member in group}) > 1:
            members = sorted(group, key=lambda member: values.index(getattr(member, setting)))
            baseline = min(members, key=lambda member: _rank_setting(member, setting))
            pairs += [Pair(baseline, member) for member in group if member is not baseline]
    return pairs


def _rank_as_baseline(info: ConfigurationInfo) -> tuple[object, ...]:
    return info.name.strip().casefold() != "off", *(_rank_setting(info, setting) for setting in SETTINGS)


def _rank_setting(configuration: ConfigurationInfo, setting: Setting) -> tuple[int, int]:
    """Return a sort key that puts the lowest thinking mode and the model's own template first."""
    if setting != "thinking":
        return int(setting == "template" and configuration.template != "model"), 0
    if configuration.thinking == "off":
        return 0, 0
    if (budget := get_budget(configuration)) is not None:
        return 1, budget
    return (2, _EFFORTS.index(configuration.thinking)) if configuration.thinking in _EFFORTS else (3, 0)
