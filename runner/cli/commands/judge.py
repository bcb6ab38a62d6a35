"""The `judge` command."""

from typing import Annotated

from typer import Exit, Option, Typer

from thinkworth.runner.cli.commands.options import Json, RunArgument
from thinkworth.runner.errors import UserError

app = Typer()


@app.command("judge")
def judge_run(
    run: RunArgument,
    model: Annotated[str | None, Option(help="The judge: a GGUF file, Hub repository or preset.")] = None,
    server: Annotated[str | None, Option(help="The URL of a running server to use instead.")] = None,
    json: Json = False,
) -> None:
    """Have a judge model grade a run's `review` answers, and compare its open-ended replies."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice, sanitize_text
    from thinkworth.runner.cli.report_output import print_json
    from thinkworth.runner.cli.run_monitor import INTERRUPTED_EXIT_CODE, monitor_judge_job
    from thinkworth.runner.llama.client.api_keys import ServerCredentials
    from thinkworth.runner.llama.installation.binary import get_configured_binary
    from thinkworth.runner.llama.models.resolver import resolve_model_id
    from thinkworth.runner.service.review.judge_jobs import JudgeRequest
    from thinkworth.runner.service.workspace import Workspace

    # Resolve paths and API keys here: the dashboard may have another working directory and environment.
    binary = get_configured_binary() if model else None
    api_keys = dict(ServerCredentials.from_environment())
    request = JudgeRequest(model=model and resolve_model_id(model), server=server, llama_server=binary, **api_keys)
    with connect_workspace(print_notice) as workspace:
        run_id = workspace.runs.find_run(run).id
        if isinstance(workspace, Workspace):  # with no dashboard, an active job is left from an interrupted process
            workspace.judge_jobs.stop_judge(run_id)
        workspace.judge_jobs.start_judge(run_id, request)
        progress = monitor_judge_job(workspace, run_id)
    if progress.status == "failed":
        raise UserError(progress.summary)
    if json:
        print_json(progress.model_dump(exclude={"step", "done", "detail"}))
    else:
        print(sanitize_text(progress.summary))
    raise Exit(INTERRUPTED_EXIT_CODE if progress.status == "stopped" else 0)
