"""The report of one run."""

from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.service.questions.sets import SetSummary
from thinkworth.runner.service.results.comparison_models import Rescoring
from thinkworth.runner.service.results.field_models import FieldAnalysis
from thinkworth.runner.service.runs.decisions import TeamDecision
from thinkworth.runner.service.runs.lifecycle import RunSummary
from thinkworth.runner.verdict.models import RunAnalysis


class Report(RunAnalysis):
    run: RunSummary
    spec: RunSpec
    question_set: SetSummary
    setups: dict[str, ConfigurationMetadata]  # metadata by configuration name
    decision: TeamDecision | None
    fields: FieldAnalysis | None = None  # None if the run has no structured answers


class GateReport(Report):
    rescoring: Rescoring | None  # None if the stored scores are current
