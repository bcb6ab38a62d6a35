"""Diagnostics for a template or a configuration."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

Severity = Literal["fault", "note"]


class Finding(BaseModel, frozen=True):
    code: str
    severity: Severity
    message: str
    evidence: str = ""
    consequence: str = ""
    fix: str = ""


def filter_faults(findings: Sequence[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity == "fault"]


def sort_by_severity(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.severity != "fault")


def group_findings(findings_by_name: Mapping[str, Sequence[Finding]]) -> list[tuple[Finding, list[str]]]:
    """Return each distinct finding with its configuration names, faults first."""
    groups: dict[tuple[str, ...], tuple[Finding, list[str]]] = {}
    for name, findings in findings_by_name.items():
        for finding in findings:
            key = finding.severity, finding.code, finding.message, finding.fix
            groups.setdefault(key, (finding, []))[1].append(name)
    return sorted(groups.values(), key=lambda group: group[0].severity != "fault")
