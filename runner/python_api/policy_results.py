"""The result of `RunResult.fit_policy`."""

import os
from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from thinkworth.runner.cli.console import print_notice, sanitize_text
from thinkworth.runner.paths import expand_path
from thinkworth.runner.policy.models import PRIVACY_NOTICE, PolicyFit
from thinkworth.runner.policy.router import Policy
from thinkworth.runner.python_api.inputs import StrPath
from thinkworth.runner.python_api.markup import render_policy_fit
from thinkworth.runner.service.export import exporters


@dataclass(frozen=True, repr=False)
class PolicyResult:
    """A fitted routing policy. `report` has the figures of `policy fit --json`, all from held-out passages."""

    report: PolicyFit

    @property
    def headline(self) -> str:
        return self.report.headline

    @cached_property
    def policy(self) -> Policy:
        """The policy. If routing does not beat the best fixed setting, it sends every request to that setting."""
        return Policy(self.report.policy)

    @property
    def curve(self) -> pd.DataFrame:
        """One row per threshold: its tokens and accuracy, and the accuracy of random routing at that cost."""
        return pd.DataFrame(list(map(dict, self.report.curve)))

    def to_json(self, path: StrPath) -> None:
        """Write the file that `load_policy` reads. It may contain words from the questions."""
        exporters.validate_output_paths([target := expand_path(os.fspath(path))])
        exporters.write_files({target: self.policy.to_json().encode()})
        print_notice(f"Wrote {target}. {PRIVACY_NOTICE}")

    def __repr__(self) -> str:
        warnings = (f"Warning: {warning}" for warning in self.report.warnings)
        return sanitize_text("\n".join([self.headline, self.report.summary, *warnings]))

    def _repr_html_(self) -> str:
        return render_policy_fit(self.report)
