"""The `rename` and `delete` commands."""

from typing import Annotated

from typer import Argument, Option, Typer, confirm

from thinkworth.runner.cli.commands.options import RunArgument
from thinkworth.runner.errors import UserError

app = Typer()


@app.command("rename")
def rename_run(run: RunArgument, name: Annotated[str, Argument(help="The new name.")]) -> None:
    """Rename a run."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice

    with connect_workspace(print_notice) as workspace:
        workspace.runs.rename_run(run_id := workspace.runs.find_run(run).id, name)
    print_notice(f"Renamed run {run_id}.")


@app.command("delete")
def delete_run(run: RunArgument, yes: Annotated[bool, Option("--yes", help="Do not ask first.")] = False) -> None:
    """Delete a run with its answers, overrides and decision, and free its disk space."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice, sanitize_text
    from thinkworth.runner.formatting import format_count

    with connect_workspace(print_notice) as workspace:
        target = workspace.runs.find_run(run)
        if run == target.name != str(target.id):
            matching_ids = [str(summary.id) for summary in workspace.runs.list_runs() if summary.name == run]
            if len(matching_ids) > 1:
                raise UserError(f"Runs {', '.join(matching_ids)} are all called {run!r}. Give the id of one.")
        if not yes:
            name, count_text = sanitize_text(target.name), format_count(target.answered, "answer")
            confirm(f'Permanently delete run {target.id}, "{name}", with its {count_text}?', abort=True, err=True)
        print_notice(workspace.deletion.delete_run(target.id).summary)
