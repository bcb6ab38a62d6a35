"""The `runs`, `report`, `export` and `import` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from thinkworth.runner.cli.commands.options import Json, RunArgument, add_setting_options

app = Typer()
_CRITERIA_KEYS = ("margin", "longest_wait_s", "accuracy_floor", "cap_is_limit", "hourly_price")


@app.command("runs")
def list_runs(json: Json = False) -> None:
    """List the runs, newest first."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice, sanitize_text
    from thinkworth.runner.cli.report_output import print_json

    with connect_workspace(print_notice) as workspace:
        summaries = workspace.runs.list_runs()
    if json:
        print_json({"runs": summaries})
        return
    if not summaries:
        print_notice("There are no runs yet. Start one with `thinkworth run`.")
    for run in summaries:
        timestamp, progress = f"{run.created_at.astimezone():%Y-%m-%d %H:%M}", f"{run.answered:,}/{run.planned:,}"
        status = f"{run.status} #{run.position}" if run.position else run.status
        name = f"{run.name} ({run.started_by})" if run.started_by else run.name
        print(f"{run.id:>4}  {timestamp}  {status:<10} {progress:>13}  {sanitize_text(name)}")


@app.command(
    "report", cls=add_setting_options(*_CRITERIA_KEYS, "baseline", "min_accuracy", "no_worse_than", "max_p95_s")
)
def show_report(
    context: Context,
    run: RunArgument,
    json: Json = False,
    html: Annotated[Path | None, Option(help="Write a self-contained report to this file.")] = None,
    csv: Annotated[Path | None, Option(help="Write every answer to this file, safe for spreadsheets.")] = None,
    parquet: Annotated[Path | None, Option(help="Write every answer to this file, exactly.")] = None,
) -> None:
    """Print a run's verdict and metrics."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli import gates
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.cli.report_output import print_report
    from thinkworth.runner.service.export import exporters

    min_accuracy, no_worse_than = context.obj.get("min_accuracy"), context.obj.get("no_worse_than")
    max_p95_s = context.obj.get("max_p95_s")
    exporters.validate_output_paths(paths := [path for path in (html, csv, parquet) if path])
    with connect_workspace(print_notice) as workspace:
        baseline_run = gates.check_gate_options(workspace, min_accuracy, no_worse_than, max_p95_s)
        run_id = workspace.runs.find_run(run).id
        criteria = workspace.runs.get_spec(run_id).criteria.with_updates(context.obj["criteria"])
        report = print_report(workspace, run_id, as_json=json, criteria=criteria, baseline=context.obj.get("baseline"))
        contents = {html: exporters.export_html(report)} if html else {}
        contents |= {csv: exporters.export_csv(workspace, report)} if csv else {}
        exporters.write_files(contents | ({parquet: exporters.export_parquet(workspace, report)} if parquet else {}))
        for path in paths:
            print_notice(f"Wrote {path}.")
        gates.enforce_gates(gates.check_gates(workspace, report, min_accuracy, baseline_run, max_p95_s))


@app.command("export")
def export_run(run: RunArgument, file: Annotated[Path, Argument(help="Such as run-3.thinkworth.")]) -> None:
    """Write a run, with its questions, answers and decision, to one file."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.service.export import exporters

    exporters.validate_output_paths([file])
    with connect_workspace(print_notice) as workspace:
        run_id = workspace.runs.find_run(run).id
        exporters.write_files({file: workspace.run_files.export_file(run_id).data})
    print_notice(f"Wrote run {run_id} to {file}.")


@app.command("import")
def import_run(
    file: Annotated[Path, Argument(exists=True, dir_okay=False, help="A file from `thinkworth export`.")],
    json: Json = False,
) -> None:
    """Import a run file and print the new run's id."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.cli.report_output import print_json
    from thinkworth.runner.service.run_files.transfer import RunFile

    run_file = RunFile.from_path(file)
    with connect_workspace(print_notice) as workspace:
        run = workspace.runs.get_run(workspace.run_files.import_file(run_file))
    print_notice(f"Imported {run.name} as run {run.id}. See `thinkworth report {run.id}`.")
    if json:
        print_json({"run": run})
    else:
        print(run.id)
