"""The `thinkworth` command. Commands import their dependencies lazily, to keep `--help` fast."""

import gc
import os
import sys
from typing import TYPE_CHECKING

import typer

from thinkworth.runner.auth.roles import OPERATOR, use_actor
from thinkworth.runner.cli.commands import (
    backup,
    judge,
    manage_runs,
    policy,
    questions,
    report,
    run,
    scoring,
    serve,
    setup,
    template,
    users,
)
from thinkworth.runner.cli.commands.options import add_setting_options
from thinkworth.runner.errors import UserError

if TYPE_CHECKING:
    from thinkworth.runner.cli.dashboard_server import ServerRunner

app = typer.Typer(
    help="Find out whether thinking is worth its cost on your model, and whether your chat template works.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("serve")(serve.start_dashboard)
app.command("setup")(setup.run_setup)
app.command("run", cls=add_setting_options())(run.start_run)
app.command("resume")(run.resume_run)
app.command("cancel")(run.cancel_run)
app.command("worker")(serve.start_worker)
app.command("backup")(backup.create_backup)
app.command("restore")(backup.restore_backup)
app.add_typer(report.app)
app.add_typer(manage_runs.app)
app.add_typer(scoring.app)
app.add_typer(judge.app)
app.add_typer(questions.app, name="questions")
app.add_typer(template.app, name="template")
app.add_typer(policy.app, name="policy")
app.add_typer(users.app, name="people")


@app.callback()
def _set_actor(context: typer.Context) -> None:
    # `serve` and `worker` derive their actor from each request or token.
    if context.invoked_subcommand not in ("serve", "worker"):
        context.with_resource(use_actor(OPERATOR))


def run_command(run_server: ServerRunner) -> None:
    """Run the command in sys.argv. `serve` calls `run_server`, which belongs to a higher layer."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")  # stops NumPy's and SciPy's threads spinning on import
    gc.set_threshold(100_000)  # avoids rescanning the long-lived objects that imports create
    try:
        app(prog_name="thinkworth", obj=run_server)
    except UserError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(f"{error}. Check the path, its permissions and the free disk space.")


def _exit_with_error(message: str) -> None:
    from thinkworth.runner.cli.console import sanitize_text

    print(f"Error: {sanitize_text(message)}", file=sys.stderr)
    sys.exit(2)
