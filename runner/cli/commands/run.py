"""The `run`, `resume` and `cancel` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from thinkworth.runner.cli.commands.column_option import Columns, parse_column_options
from thinkworth.runner.cli.commands.options import Json, RunArgument
from thinkworth.runner.errors import UserError


def start_run(
    context: Context,
    file: Annotated[Path | None, Argument(help="A TOML file with the same settings as these options.")] = None,
    column: Columns = None,
    estimate: Annotated[bool, Option("--estimate", help="Estimate the duration, and ask nothing.")] = False,
    json: Json = False,
) -> None:
    """Evaluate a model on a question set under each template and thinking mode, and print the verdict."""
    from thinkworth.runner.cli import run_monitor
    from thinkworth.runner.runs.settings_file import read_settings

    settings = read_settings(file, context.obj | {"column": column or None})
    run_monitor.start_run(settings, parse_column_options(settings.column), as_json=json, only_estimate=estimate)


def resume_run(
    run: RunArgument,
    thinking: Annotated[
        list[str] | None, Option(metavar="BUDGETS", help="Add these thinking budgets, such as 64,256, or sweep.")
    ] = None,
    json: Json = False,
) -> None:
    """Resume a stopped run and retry its failed requests, or add thinking budgets to a run."""
    from thinkworth.runner.cli import run_monitor

    budgets = " ".join(thinking).replace(",", " ").split() if thinking else None
    run_monitor.resume_run(run, budgets, as_json=json)


def cancel_run(run: RunArgument) -> None:
    """Cancel a queued or running run. Its stored answers are preserved."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice

    def raise_locked_error(_: str) -> None:
        raise UserError("Another command has locked the database. If that is the run, press Ctrl-C in its terminal.")

    with connect_workspace(raise_locked_error) as workspace:
        summary = workspace.runs.find_run(run)
        workspace.runs.cancel_run(summary.id)
        status = workspace.runs.get_run(summary.id).status
        print_notice(
            f"Run {summary.id} is {status}." if summary.is_active else f"Run {summary.id} had already ended ({status})."
        )
