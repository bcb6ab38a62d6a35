"""Checks that fail a CI job: an accuracy floor, a latency limit, and no regression against another run."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from thinkworth.runner.cli.console import print_notice
from thinkworth.runner.errors import UserError
from thinkworth.runner.findings import filter_faults
from thinkworth.runner.formatting import format_count, format_duration
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.service.results.comparison_models import ComparisonRequest, ConfigurationMatch
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.workspace import WorkspaceClient
from thinkworth.runner.verdict.models import ConfigurationResult
from thinkworth.runner.verdict.reporting.phrases import describe_gain, format_threshold
from thinkworth.runner.verdict.statistics.label_sample import MIN_LABELS

_EPSILON = 1e-9


class GateResult(NamedTuple):
    message: str
    passed: bool = False


def check_gate_options(
    workspace: WorkspaceClient, min_accuracy: float | None, no_worse_than: str | None, max_p95_s: float | None = None
) -> str | None:
    """Validate the options before a run starts. Resolve `no_worse_than` to an id, as a name could match the new run."""
    if min_accuracy is not None and not 0 <= min_accuracy <= 1:
        raise UserError(f"--min-accuracy must be from 0 to 1 (got {min_accuracy:g}). Write 80% as 0.8.")
    if max_p95_s is not None and not 0 < max_p95_s < math.inf:
        raise UserError(f"--max-p95 must be a positive number of seconds (got {max_p95_s:g}).")
    if no_worse_than is None:
        return None
    baseline = workspace.runs.find_run(no_worse_than)
    if baseline.status != "finished":
        raise UserError(f"Run {baseline.id} is {baseline.status}. Name a finished run in --no-worse-than.")
    return str(baseline.id)


def check_gates(
    workspace: WorkspaceClient,
    report: Report,
    min_accuracy: float | None,
    no_worse_than: str | None,
    max_p95_s: float | None = None,
) -> list[GateResult]:
    """Check each gate that is not None. A gate that cannot be checked fails."""
    if (run := report.run).status != "finished" and (min_accuracy, no_worse_than, max_p95_s) != (None, None, None):
        progress = f"{run.answered:,} of {run.planned:,} answers"
        return [GateResult(f"Run {run.id} is {run.status}, with {progress}: it cannot be checked.")]
    results = [] if min_accuracy is None else [_check_rescored_accuracy(workspace, report, min_accuracy)]
    results += [] if max_p95_s is None else [_check_latency(report, max_p95_s)]
    return results if no_worse_than is None else results + _check_regressions(workspace, report, no_worse_than)


def enforce_gates(results: list[GateResult]) -> None:
    """Print each gate's result to standard error, failures last, and exit with status 1 if any failed."""
    for message, passed in sorted(results, key=lambda result: not result.passed):
        print_notice(f"Gate {'passed' if passed else 'failed'}: {message}", "green" if passed else "red")
    if not all(result.passed for result in results):
        raise SystemExit(1)


def _check_rescored_accuracy(workspace: WorkspaceClient, report: Report, min_accuracy: float) -> GateResult:
    if report.run.scorer_version == SCORER_VERSION:
        return _check_accuracy(report, min_accuracy)
    gate_report = workspace.results.build_gate_report(report.run.id, report.spec.criteria, report.spec.baseline)
    result = _check_accuracy(gate_report, min_accuracy)
    rescoring = gate_report.rescoring
    return result._replace(message=f"{result.message}\n{rescoring.message}") if rescoring else result


def _select_configuration(report: Report) -> tuple[ConfigurationResult | None, str]:
    """Return the configuration in `report.decision`, or by default `report.recommended`, and its description."""
    name = report.decision.configuration if report.decision else report.recommended
    result = next((result for result in report.configurations if result.name == name), None)
    return result, f'"{name}" ({"the team's choice" if report.decision else "recommended"})'


def _check_latency(report: Report, max_p95_s: float) -> GateResult:
    """Check the p95 latency with the run's users, or with one user if the run has no `users`."""
    result, subject = _select_configuration(report)
    if result is None:
        message = "No configuration is recommended, so there is none to hold to the latency limit."
        return GateResult(f"{message} {report.next_steps}".rstrip())
    load, users = result.load, format_count(report.spec.users or 1, "user")
    if report.spec.users is None:
        p95_s, basis = result.wait_p95_s, result.wait_basis
    else:
        p95_s, basis = (load.wait_p95_s, load.basis) if load else (None, None)
    if load and p95_s is None:
        return GateResult(f"{subject} did not complete 95% of its {load.requests:,} requests with {users}.")
    if p95_s is None:
        return GateResult(f"{subject} has no known p95 wait with {users}, so it cannot be checked. See its findings.")
    passed = p95_s <= max_p95_s
    # Rounding must not make a p95 appear to be on the other side of the limit.
    p95_text = f"{p95_s:,.3f} s" if math.isclose(p95_s, max_p95_s, rel_tol=0.3) else format_duration(p95_s)
    scope = "as imported, at an unknown load" if basis == "imported" else f"with {users} ({basis})"
    summary = f"{subject} has a p95 wait of {p95_text} {scope}"
    return GateResult(f"{summary}, {'within' if passed else 'over'} the limit of {max_p95_s:g} s.", passed)


def _check_accuracy(report: Report, min_accuracy: float) -> GateResult:
    result, subject = _select_configuration(report)
    if result is None:
        message = "No configuration is recommended, so there is none to hold to the accuracy floor."
        return GateResult(f"{message} {report.next_steps}".rstrip())
    if result.is_faulty or result.accuracy is None:
        return GateResult(f"{subject} has a fault or no answers, so its accuracy cannot be checked.")
    correct_count, error_count, review_count = (result.outcomes.get(name, 0) for name in ("correct", "error", "review"))
    summary = f"{subject} got {correct_count:,} of {result.answered:,} right ({result.accuracy:.1%})"
    if report.judging:
        state = "provisional" if report.judging.more_labels and report.judging.labels < MIN_LABELS else "corrected"
        summary = f"{subject} scored {result.accuracy:.1%} on a judge's {state} grades"
    if result.accuracy < min_accuracy - _EPSILON:
        message = f"{summary}, under the floor of {format_threshold(min_accuracy)}."
        if (result.accuracy_if_reviews_right or 0) >= min_accuracy - _EPSILON:
            message += f" Reviewing its {format_count(review_count, 'doubtful answer')} could change that."
        if (result.accuracy_if_errors_right or 0) >= min_accuracy - _EPSILON:
            message += f" Retrying its {format_count(error_count, 'server error')} could change that."
        return GateResult(message)
    if (result.accuracy_if_errors_wrong or 0) < min_accuracy - _EPSILON:
        error_text = format_count(error_count, "server error")
        return GateResult(f"{summary}, but {error_text} could hide a miss. Resume the run.")
    return GateResult(f"{summary}, and the floor is {format_threshold(min_accuracy)}.", passed=True)


def _check_regressions(workspace: WorkspaceClient, report: Report, name: str) -> list[GateResult]:
    baseline = workspace.runs.find_run(name)
    baseline_name = f"run {baseline.id}"
    if baseline.id == report.run.id:
        return [GateResult(f"Run {baseline.id} cannot be checked against itself. Name another by its number.")]
    if baseline.status != "finished":
        return [GateResult(f"Nothing can be checked against {baseline_name}, which is {baseline.status}.")]
    comparison = workspace.results.compare_runs(ComparisonRequest(before=baseline.id, after=report.run.id))
    if not comparison.shared_questions:
        return [GateResult(f"No question is shared with {baseline_name}. Run the same set to check against it.")]
    if not (valid_matches := [match for match in comparison.matches if not match.before.is_faulty]):
        cause = f"No configuration has the template and thinking mode of a sound one in {baseline_name}"
        return [GateResult(f"{cause}, so nothing can be checked. Run the same configurations.")]
    checks = [check for match in valid_matches for check in _check_match(match, baseline_name)]
    notes, matched_names = [*comparison.cautions], {match.after.name for match in valid_matches}
    if omitted_names := [f'"{result.name}"' for result in report.configurations if result.name not in matched_names]:
        notes.append(f"Not checked, with no sound match in {baseline_name}: {', '.join(omitted_names)}.")
    return [*checks[:-1], checks[-1]._replace(message="\n".join([checks[-1].message, *notes]))]


def _check_match(match: ConfigurationMatch, baseline_name: str) -> Iterator[GateResult]:
    subject, overall_verdict = f'"{match.after.name}"', match.overall.verdict
    if match.after.is_faulty:
        codes = ", ".join(finding.code for finding in filter_faults(match.after.findings))
        yield GateResult(f"{subject} has a fault that it did not have in {baseline_name}: {codes}.")
        return
    if match.lost_to_errors:
        lost_text = f"{format_count(match.lost_to_errors, 'question')} that {baseline_name} answered"
        yield GateResult(f"{subject} has only server errors for {lost_text}. Resume the run.")
    # Unreviewed answers count as not correct, so that answers that are hard to score cannot hide a regression.
    verdicts = [overall_verdict, *(change.verdict for change in match.categories)]
    regressions = [verdict for verdict in verdicts if verdict.high is not None and verdict.high < 0]
    for regression in regressions:
        category_suffix = "" if regression.question_category is None else f" for {regression.question_category}"
        review_hint = " Reviewing its doubtful answers could change that." if regression.reason == "unreviewed" else ""
        effect = f"{describe_gain(regression)} on {format_count(regression.questions, 'question')}"
        yield GateResult(f"{subject} is worse than in {baseline_name}{category_suffix}: {effect}.{review_hint}")
    # Observed accuracy excludes errors, so a regression on the failed questions would otherwise pass.
    possible_regressions = [verdict for verdict in verdicts if verdict.worst_case and verdict.worst_case.high < 0]
    if possible_regressions and not regressions:
        verdict = possible_regressions[0]
        scope = "" if verdict.question_category is None else f" for {verdict.question_category}"
        cause = f"{format_count(verdict.errors, 'server error')} could hide a drop from {baseline_name}{scope}"
        yield GateResult(f"{subject} cannot be checked: {cause}. Retry the failed requests of both runs.")
    elif not overall_verdict.questions:
        yield GateResult(f"{subject} answered no question that {baseline_name} did, so it cannot be checked.")
    elif not regressions and not match.lost_to_errors:
        effect = f"{describe_gain(overall_verdict)} on {format_count(overall_verdict.questions, 'shared question')}"
        yield GateResult(f"{subject} is not clearly worse than in {baseline_name}: {effect}.", passed=True)
