"""`check_template` and its result."""

import os
from dataclasses import dataclass

import pandas as pd

from thinkworth.runner.cli.console import sanitize_text
from thinkworth.runner.findings import Finding
from thinkworth.runner.python_api.inputs import StrPath
from thinkworth.runner.python_api.markup import render_template_report
from thinkworth.runner.python_api.session import act_as_operator
from thinkworth.runner.templates.analysis.profile import ThinkingSupport
from thinkworth.runner.templates.checks.report import TemplateReport
from thinkworth.runner.templates.inspection import check_location


@dataclass(frozen=True, repr=False)
class TemplateCheck:
    """A chat template's behaviour and findings. `report` is the document of `template check --json`."""

    report: TemplateReport

    @property
    def thinking(self) -> ThinkingSupport:
        return self.report.thinking

    @property
    def has_fault(self) -> bool:
        return self.report.has_fault

    @property
    def findings(self) -> pd.DataFrame:
        """One row per finding, faults first."""
        return pd.DataFrame(list(map(dict, self.report.findings)), columns=list(Finding.model_fields))

    def __repr__(self) -> str:
        findings = ", ".join(f"{finding.severity} {finding.code}" for finding in self.report.findings) or "none"
        return sanitize_text(f"{self.report.name}. Thinking: {self.thinking}. Findings: {findings}.")

    def _repr_html_(self) -> str:
        return render_template_report(self.report, repr(self))


@act_as_operator()
def check_template(template: StrPath, *, against: StrPath | None = None) -> TemplateCheck:
    """Check a chat template without running a model, like `thinkworth template check`.

    `template` is a GGUF, Jinja or tokenizer_config.json file, a Hub repository, a server's URL, chatml or a teaching
    template. `against` is the model, or its own template. A fault is a result, and raises nothing.
    """
    return TemplateCheck(check_location(os.fspath(template), None if against is None else os.fspath(against)))
