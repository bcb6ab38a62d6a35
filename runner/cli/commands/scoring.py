"""The `score` and `rescore` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option, Typer

from thinkworth.runner.cli.commands.column_option import Columns, parse_column_options
from thinkworth.runner.cli.commands.options import Json, RunArgument, add_setting_options

app = Typer()


@app.command("score", cls=add_setting_options("baseline", "margin", "longest_wait_s", "accuracy_floor", "cap_is_limit"))
def score_files(
    context: Context,
    files: Annotated[
        list[Path], Argument(metavar="FILE...", help="Rows of replies or grades, Inspect logs or promptfoo results.")
    ],
    column: Columns = None,
    scorer: Annotated[str | None, Option(help="The scorer whose grades to read from Inspect logs. [the first]")] = None,
    json: Json = False,
    save: Annotated[bool, Option("--save", help="Keep it as a run, to review in the dashboard.")] = False,
    name: Annotated[str | None, Option(help="A name for the saved run. [the file's]")] = None,
) -> None:
    """Score replies that were produced elsewhere, and print the verdict. No server is required."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.cli.report_output import print_report
    from thinkworth.runner.importing.replies import read_reply_files
    from thinkworth.runner.service.reply_files import read_files
    from thinkworth.runner.service.reply_import import build_spec, open_temporary_workspace, save_replies

    default_name, contents = read_files(files)
    replies, notes = read_reply_files(contents, parse_column_options(column), scorer)
    spec = build_spec(replies, name or default_name, context.obj.get("baseline"))
    for note in notes:
        print_notice(note)
    spec = spec.model_copy(update={"criteria": spec.criteria.with_updates(context.obj["criteria"])})
    with connect_workspace(print_notice) if save else open_temporary_workspace() as workspace:
        print_report(workspace, save_replies(workspace, replies, spec), as_json=json, is_stored=save)
    if not (save or json):
        print_notice("For each reply's outcome, add --json, or --save to read them in the dashboard.", "dim")


@app.command("rescore")
def rescore_run(run: RunArgument, json: Json = False) -> None:
    """Rescore a run with the current scorer and expected answers. It preserves overrides and needs no server."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.cli.report_output import print_json

    with connect_workspace(print_notice) as workspace:
        result = workspace.review.rescore_run(workspace.runs.find_run(run).id)
    if json:
        print_json(result)
    else:
        print(result.summary)
