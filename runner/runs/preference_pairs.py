"""The configuration pairs whose replies to a `preference` question are compared."""

from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.verdict.decision.pairs import choose_pairs, list_compared_pairs
from thinkworth.runner.verdict.inputs import ConfigurationInfo


def list_preference_pairs(spec: RunSpec) -> list[tuple[int, int]]:
    """Return each pair's configuration positions, the lower first."""
    infos = [
        ConfigurationInfo(
            name=configuration.name,
            model=configuration.model_label or configuration.model,
            template=configuration.template.name if configuration.template else None,
            thinking=configuration.mode,
            prompt=configuration.prompt,
            variant=configuration.variant,
        )
        for configuration in spec.configurations
    ]
    pairs = list_compared_pairs(infos, choose_pairs(infos, spec.baseline))
    positions = [(infos.index(pair.baseline), infos.index(pair.candidate)) for pair in pairs]
    return sorted({(min(pair), max(pair)) for pair in positions})
