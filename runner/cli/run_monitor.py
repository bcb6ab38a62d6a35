"""Starting or resuming a run from the command line, and monitoring it or its judge job until it ends."""

import signal
import sys
import threading

from thinkworth.runner.api.client import connect_workspace
from thinkworth.runner.cli import gates
from thinkworth.runner.cli.console import print_notice, show_progress, stderr_console
from thinkworth.runner.cli.report_output import print_findings, print_json, print_report
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.api_keys import ServerCredentials
from thinkworth.runner.llama.installation.binary import get_configured_binary
from thinkworth.runner.llama.models.resolver import get_short_name
from thinkworth.runner.paths import expand_path
from thinkworth.runner.runs.grid import build_configurations, build_spec
from thinkworth.runner.runs.grid_loader import build_grids
from thinkworth.runner.runs.judge_target import JudgeTarget
from thinkworth.runner.runs.settings_file import FileSettings
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.questions.sets import MAX_INT32, NewSet, SetSummary
from thinkworth.runner.service.results.reports import Report
from thinkworth.runner.service.review.judge_jobs import JudgeProgress
from thinkworth.runner.service.runs.decisions import BudgetAddition
from thinkworth.runner.service.runs.estimates import Estimate, EstimateRequest
from thinkworth.runner.service.runs.lifecycle import RunSummary, Submission
from thinkworth.runner.service.workspace import Workspace, WorkspaceClient

INTERRUPTED_EXIT_CODE = 130
POLL_SECONDS = 0.5


def start_run(settings: FileSettings, columns: dict[str, str | None], *, as_json: bool, only_estimate: bool) -> None:
    configurations = build_configurations(build_grids(settings))
    with connect_workspace(print_notice) as workspace:
        baseline_run = gates.check_gate_options(
            workspace, settings.min_accuracy, settings.no_worse_than, settings.max_p95_s
        )
        question_set = resolve_question_set(workspace, settings.questions, settings.sheet, columns)
        spec = prepare_spec(workspace, settings, configurations, question_set)
        if only_estimate:
            estimate = workspace.estimates.estimate_duration(EstimateRequest(spec=spec))
            estimate = _calibrate_estimate(workspace, spec) if estimate.seconds is None else estimate
            print_json(estimate) if as_json else print(estimate.summary)
            return
        run_id = submit_run(workspace, spec)
        report = _wait_and_report(workspace, run_id, as_json)
        gates.enforce_gates(
            gates.check_gates(workspace, report, settings.min_accuracy, baseline_run, settings.max_p95_s)
        )


def prepare_spec(
    workspace: WorkspaceClient, settings: FileSettings, configurations: tuple[Configuration, ...], questions: SetSummary
) -> RunSpec:
    """Build the spec to submit, with this process's llama-server binary."""
    has_managed_server = any(configuration.server is None for configuration in configurations)
    has_managed_server |= bool(settings.judge and not settings.judge_server)
    binary = get_configured_binary() if has_managed_server and not settings.scheduler else None
    spec = build_spec(settings, configurations, questions.id, questions.name)
    is_verbatim = any(configuration.verbatim for configuration in configurations)
    if not is_verbatim and workspace.sets.load_questions(questions.id, 0, 1)[0].request:
        print_notice("Note: These are logged requests. Add --verbatim to send them unchanged, sampling included.")
    return spec.model_copy(update={"llama_server": binary})


def submit_run(workspace: WorkspaceClient, spec: RunSpec) -> int:
    """Print the estimate and any warning, queue the run with this process's API keys, and return its id."""
    if (estimate := workspace.estimates.estimate_duration(EstimateRequest(spec=spec))).seconds is not None:
        print_notice(estimate.summary)
    if judge := JudgeTarget.from_spec(spec):
        api_keys = ServerCredentials.from_environment().bind_to_origins(spec.servers)
        _warn_if_self_judged(judge.fetch_name(api_keys), spec)
    return workspace.runs.submit_run(Submission(spec=spec, **dict(ServerCredentials.from_environment())))


def _warn_if_self_judged(judge_name: str, spec: RunSpec) -> None:
    if judge_name in {get_short_name(configuration.model or "") for configuration in spec.configurations}:
        print_notice(
            f"Warning: {judge_name} judges its own replies, and models favour their own. "
            "Choose another judge, or check its grades on the Review page.",
            "yellow",
        )


def _calibrate_estimate(workspace: WorkspaceClient, spec: RunSpec) -> Estimate:
    from thinkworth.runner.worker.speed_test import measure_server_speeds

    if active_ids := [run.id for run in workspace.runs.list_runs() if run.is_active]:
        raise UserError(f"The model has not been timed yet, and timing would slow run {active_ids[-1]}. Retry later.")
    if (progress := workspace.judge_jobs.get_judge_progress()) and progress.status == "running":
        raise UserError(
            f"The model has not been timed yet, and a judge is busy with run {progress.run_id}. Retry later."
        )
    questions = workspace.sets.load_questions(spec.set_id, 0, spec.limit or MAX_INT32)
    with show_progress() as update_progress:
        speeds = measure_server_speeds(spec, questions, update_progress)
    return workspace.estimates.estimate_duration(EstimateRequest(spec=spec, speeds=speeds))


def resume_run(run: str, budgets: list[str] | None = None, *, as_json: bool) -> None:
    """Resume `run` or, unless `budgets` is None, add those to it."""
    with connect_workspace(print_notice) as workspace:
        run_id, credentials = workspace.runs.find_run(run).id, ServerCredentials.from_environment()
        if budgets is None:
            workspace.runs.resume_run(run_id, credentials)
        else:
            workspace.decisions.add_budgets(run_id, BudgetAddition(thinking=budgets, **dict(credentials)))
        _wait_and_report(workspace, run_id, as_json)


def resolve_question_set(
    workspace: WorkspaceClient, name: str, sheet: str | None, columns: dict[str, str | None]
) -> SetSummary:
    path = expand_path(name)
    if not path.is_file():
        if columns:
            raise UserError(f"--column maps the columns of a file, and {name!r} is not one. Check --questions.")
        return workspace.sets.find_set(name)

    from thinkworth.runner.importing.formats.detection import read_file
    from thinkworth.runner.importing.questions import preview_questions

    preview = preview_questions(read_file(path), path.name, columns, sheet)
    for note in () if preview.problems else preview.notes:
        print_notice(f"Note: {note}")
    name = f"{path.name}, {sheet}" if sheet else path.name
    return workspace.sets.save_set(NewSet.from_file(preview, path.name, name))


def _wait_and_report(workspace: WorkspaceClient, run_id: int, as_json: bool) -> Report:
    run, command = monitor_run(workspace, run_id, _handle_signals()), f"`thinkworth resume {run_id}`"
    if run.status == "failed":
        note = f"\nRun {run_id} keeps its {run.answered - run.errors:,} answers. Continue with {command}."
        raise UserError(run.message + (note if run.answered > run.errors else ""))
    if run.status == "cancelled":
        print_notice(f"Run {run_id} is cancelled, with {run.answered:,} answers. Continue with {command}.")
        sys.exit(INTERRUPTED_EXIT_CODE)
    if workspace.runs.get_spec(run_id).judge and (progress := workspace.judge_jobs.get_judge_progress(run_id)):
        print_notice(progress.summary)
    if run.message:
        print_notice(f"{run.message} To ask the rest: {command}.")
    return print_report(workspace, run_id, as_json=as_json)


def _handle_signals() -> threading.Event:
    """Return an event that SIGINT or SIGTERM sets."""
    interrupt_event = threading.Event()

    def handle_signal(signal_number: int, frame: object) -> None:
        interrupt_event.set()
        signal.signal(signal_number, signal.SIG_DFL)  # a second signal terminates immediately

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, handle_signal)
    return interrupt_event


def _start_worker(workspace: WorkspaceClient, run_id: int, *, is_judge_job: bool = False) -> threading.Event:
    """If no dashboard is running, execute the run or its judge job on a thread. Return an event that its end sets."""
    done_event = threading.Event()
    if isinstance(workspace, Workspace) and (
        assignment := workspace.queue.claim_run(run_id, is_judge_job=is_judge_job)
    ):
        from thinkworth.runner.worker.run_executor import execute_run

        def run_worker() -> None:
            try:
                execute_run(workspace.queue, assignment)
            finally:
                done_event.set()

        threading.Thread(target=run_worker, daemon=True).start()
    return done_event


def monitor_judge_job(workspace: WorkspaceClient, run_id: int) -> JudgeProgress:
    """Display progress until the run's judge job ends, and return its result."""

    def fetch_progress() -> JudgeProgress:
        if (progress := workspace.judge_jobs.get_judge_progress(run_id)) is None:
            raise UserError(f"The judge job of run {run_id} was removed by a restore or a deletion. Start it again.")
        return progress

    _warn_if_self_judged(fetch_progress().judge, workspace.runs.get_spec(run_id))
    interrupt_event, done_event = _handle_signals(), _start_worker(workspace, run_id, is_judge_job=True)
    with show_progress() as update_progress:
        while (progress := fetch_progress()).status == "running":
            if interrupt_event.is_set():
                workspace.judge_jobs.stop_judge(run_id)
            update_progress(progress.step, progress.done, progress.detail)
            if done_event.wait(POLL_SECONDS) and fetch_progress().status == "running":
                raise UserError(f"The grades of run {run_id} could not be stored. Check the disk, then retry.")
    return progress


def monitor_run(workspace: WorkspaceClient, run_id: int, interrupt_event: threading.Event) -> RunSummary:
    """Display progress until the run ends. Setting `interrupt_event` cancels the run."""
    done_event = _start_worker(workspace, run_id)
    names, has_warned = [configuration.name for configuration in workspace.runs.get_spec(run_id).configurations], False
    with show_progress() as update_progress:
        while (run := workspace.runs.get_run(run_id)).is_active:
            if interrupt_event.is_set():
                workspace.runs.cancel_run(run_id)
            if not has_warned and len(all_metadata := workspace.runs.get_metadata(run_id)) == len(names):
                findings = {names[position]: metadata.findings for position, metadata in sorted(all_metadata.items())}
                print_findings(stderr_console, findings)
                has_warned = True
            update_progress(*run.progress, steps=run.activity.steps if run.activity else ())
            if done_event.wait(POLL_SECONDS) and workspace.runs.get_run(run_id).is_active:
                raise UserError(f"Run {run_id} could not be stored. Check the disk, then `thinkworth resume {run_id}`.")
    return run
