"""Descriptions of a run whose scores are, or were, from another scorer version."""

from thinkworth.db.tables import Run
from thinkworth.runner.findings import Finding
from thinkworth.runner.formatting import format_count
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.service.results.comparison_models import Rescoring


def has_current_scores(run: Run) -> bool:
    """Return whether rescoring is unnecessary. A custom scorer's results do not depend on the version of the rules."""
    return run.scorer_version == SCORER_VERSION or RunSpec.model_validate_json(run.spec).scorer is not None


def _format_version(scorer_version: int | None) -> str:
    return f"version {scorer_version} of the rules" if scorer_version else "an unknown version of the rules"


def describe_rescoring(run: Run, changed_count: int) -> Rescoring:
    message = (
        f"Run {run.id} was scored by {_format_version(run.scorer_version)}, so its replies were rescored here by "
        f"version {SCORER_VERSION}, keeping overrides: {format_count(changed_count, 'outcome')} changed. "
        f"To store these scores, use `thinkworth rescore {run.id}`."
    )
    return Rescoring(run_id=run.id, stored_scorer_version=run.scorer_version, changed=changed_count, message=message)


def build_version_finding(run: Run) -> Finding | None:
    if not has_current_scores(run):
        stored_version = _format_version(run.scorer_version)
        return Finding(
            code="other-scorer-version",
            severity="note",
            message=f"These scores are by {stored_version}, and version {SCORER_VERSION} is installed.",
            consequence="Comparisons and CI gates rescore the replies, so their figures can differ from these.",
            fix=f"To update the stored scores, keeping overrides, use `thinkworth rescore {run.id}`.",
        )
    if run.previous_scorer_version is None:
        return None
    return Finding(
        code="rescored",
        severity="note",
        message=f"Replies that were scored by {_format_version(run.previous_scorer_version)} have been rescored by "
        f"version {SCORER_VERSION}. Overrides were kept.",
        consequence="An earlier report of this run can show other figures.",
    )
