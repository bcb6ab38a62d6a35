"""Check a template by its renderings, alone or against a reference."""

from functools import lru_cache

from pydantic import BaseModel

from thinkworth.runner.findings import Finding, filter_faults, sort_by_severity
from thinkworth.runner.templates.analysis.capabilities import describe_capabilities
from thinkworth.runner.templates.analysis.history import CheckpointSaving, compute_checkpoint_saving
from thinkworth.runner.templates.analysis.profile import TemplateProfile, ThinkingSupport, get_profile
from thinkworth.runner.templates.analysis.thinking_switch import COMMON_ARGUMENTS, ThinkingSwitch
from thinkworth.runner.templates.checks.content import check_content
from thinkworth.runner.templates.checks.markers import check_markers
from thinkworth.runner.templates.comparison.classifier import Comparison, ComparisonSide
from thinkworth.runner.templates.comparison.findings import DifferenceRecord, merge_differences
from thinkworth.runner.templates.probes import PROBES
from thinkworth.runner.templates.rendering.sandbox import reuse_sandboxes
from thinkworth.runner.templates.template import Template
from thinkworth.runner.templates.vocabulary import Vocabulary


class TemplateReport(BaseModel, frozen=True):
    name: str
    hash: str
    thinking: ThinkingSupport
    findings: list[Finding]  # Sorted by severity, with faults first.
    switch: ThinkingSwitch = ThinkingSwitch()
    reference_switch: ThinkingSwitch | None = None
    unread_arguments: list[str] = []
    abilities: dict[str, str] = {}
    checkpoint: CheckpointSaving | None = None  # Measured on the multi-turn probe; None if thinking is "never".
    differences: list[DifferenceRecord] = []  # Differences from the reference template's prompts.

    @property
    def has_render_error(self) -> bool:
        return any(finding.code == "render-error" for finding in self.findings)

    @property
    def has_fault(self) -> bool:
        return bool(filter_faults(self.findings))


@lru_cache(maxsize=32)
@reuse_sandboxes()
def check_template(template: Template, *, against: Template | None = None) -> TemplateReport:
    """Check `template`. Raise UserError if it does not compile or exceeds the sandbox's limits."""
    return build_report(*get_profiles(template, against))


def evaluate_template(template: Template, *, against: Template | None = None) -> TemplateReport:
    """Return the thinking switches and standalone findings, without the slow comparison that `check_template` adds."""
    return evaluate_profile(*get_profiles(template, against))


def get_profiles(
    template: Template, against: Template | None
) -> tuple[TemplateProfile, TemplateProfile | None, Vocabulary | None]:
    """Profile `template` and `against` with the same model's BOS and EOS tokens, as a server would."""
    vocabulary = (against.vocabulary if against else None) or template.vocabulary
    template = template.bind_model_tokens(against).bind_model_tokens(vocabulary)
    return get_profile(template), get_reference_profile(template, against), vocabulary


def get_reference_profile(template: Template, against: Template | None) -> TemplateProfile | None:
    """Return the profile of `against`, or None if it is absent or has the same text as `template`."""
    if against is None or against.missing or (against.text, against.tool_text) == (template.text, template.tool_text):
        return None
    return get_profile(against.bind_model_tokens(template))


def build_report(
    profile: TemplateProfile, reference: TemplateProfile | None, vocabulary: Vocabulary | None
) -> TemplateReport:
    """Evaluate `profile`, and add its differences from `reference` on every probe."""
    report = evaluate_profile(profile, reference, vocabulary)
    if reference is None:
        return report
    differences = build_comparison(profile, reference, vocabulary).compare_probes()
    findings, records = merge_differences(report.findings, differences, reference.template.label)
    return report.model_copy(update={"findings": findings, "differences": records})


def build_comparison(profile: TemplateProfile, reference: TemplateProfile, vocabulary: Vocabulary | None) -> Comparison:
    codes, reference_codes = (
        frozenset(finding.code for finding in filter_faults(evaluate_profile(subject, baseline, vocabulary).findings))
        for subject, baseline in ((profile, reference), (reference, profile))
    )
    return Comparison(ComparisonSide(profile, codes), ComparisonSide(reference, reference_codes), vocabulary)


def evaluate_profile(
    profile: TemplateProfile, reference: TemplateProfile | None, vocabulary: Vocabulary | None
) -> TemplateReport:
    """Run the standalone checks on `profile`. `reference` only supplies the expected thinking switch."""
    findings = [*check_markers(profile, vocabulary), *check_content(profile, reference)]
    multi_turn = profile.renderings["multi-turn"]
    has_checkpoint = profile.thinking != "never" and not multi_turn.error
    return TemplateReport(
        name=profile.template.name,
        hash=profile.template.hash,
        thinking=profile.thinking,
        findings=sort_by_severity(findings),
        switch=profile.switch,
        reference_switch=reference.switch if reference else None,
        unread_arguments=[name for name in COMMON_ARGUMENTS if name not in profile.switch.variables],
        abilities=describe_capabilities(profile),
        checkpoint=compute_checkpoint_saving(PROBES["multi-turn"], multi_turn.prompt) if has_checkpoint else None,
    )


def compare_capabilities(reports: list[TemplateReport], *, differences_only: bool = False) -> dict[str, list[str]]:
    """Map each capability to its value in each of `reports`."""
    names = dict.fromkeys(name for report in reports for name in report.abilities)
    table = {name: [report.abilities.get(name, "unknown") for report in reports] for name in names}
    return {name: values for name, values in table.items() if not differences_only or len(set(values)) > 1}
