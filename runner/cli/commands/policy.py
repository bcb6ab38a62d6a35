"""The `policy fit` and `policy apply` commands."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from thinkworth.runner.cli.commands.options import Json, RunArgument

app = Typer(help="Choose a thinking mode for each request, from its text.", no_args_is_help=True)


@app.command("fit")
def fit_policy(
    run: RunArgument,
    out: Annotated[Path, Option(metavar="POLICY.json", help="Write the policy to this file.")],
    max_loss: Annotated[float | None, Option(metavar="SHARE", help="The accuracy that may be lost. [0.02]")] = None,
    configuration: Annotated[str | None, Option(help="Selects the model and template, if the run has several.")] = None,
    requests: Annotated[int | None, Option(help="Predict the tokens of this many fresh requests. [1000]")] = None,
    json: Json = False,
) -> None:
    """Fit a policy on a run, and compare it with the fixed settings and with random routing."""
    from rich.table import Table

    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice, sanitize_text, stdout_console
    from thinkworth.runner.cli.report_output import print_json
    from thinkworth.runner.errors import UserError
    from thinkworth.runner.paths import write_atomically
    from thinkworth.runner.policy.models import PRIVACY_NOTICE, FitOptions
    from thinkworth.runner.policy.router import Policy
    from thinkworth.runner.policy.summary import build_comparison_table
    from thinkworth.runner.validation import translate_validation_errors

    values = {"max_loss": max_loss, "configuration": configuration, "request_count": requests}
    with translate_validation_errors("the options (a loss of 2 points is written 0.02)"):
        options = FitOptions.model_validate({name: value for name, value in values.items() if value is not None})
    if out.is_dir() or not out.parent.is_dir():
        raise UserError(f"Cannot write the policy to {out}. Give --out a file name in a directory that exists.")
    with connect_workspace(print_notice) as workspace:
        fit = workspace.policies.fit_policy(workspace.runs.find_run(run).id, options)
    with write_atomically(out) as temporary_path:
        temporary_path.write_text(Policy(fit.policy).to_json(), "utf-8")
    if json:
        print_json(fit.model_dump(exclude={"policy"}))
    else:
        rows = build_comparison_table(fit)
        table = Table(*rows[0], box=None, pad_edge=False)
        for row in rows:
            table.add_row(*map(sanitize_text, row.values()))
        stdout_console.print(sanitize_text(f"{fit.headline}\n\n{fit.summary}\n"))
        stdout_console.print(table)
        for name, texts in fit.examples.items():
            stdout_console.print(sanitize_text("\n- ".join([f"\nRouted to {name}:", *texts])))
    for warning in fit.warnings:
        print_notice(f"Warning: {warning}", "yellow")
    print_notice(f"Wrote {out}. {PRIVACY_NOTICE}")


@app.command("apply")
def apply_policy(
    policy_file: Annotated[Path, Argument(metavar="POLICY.json", help="A file from `policy fit`.")],
    requests_file: Annotated[Path, Argument(metavar="REQUESTS.jsonl", help="Chat requests, or a request log.")],
    json: Json = False,
) -> None:
    """Print each chat request with its thinking fields, one per line and in order. It sends nothing."""
    import sys
    from collections import Counter

    from pydantic_core import to_json

    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.formatting import format_count
    from thinkworth.runner.importing.formats.detection import read_file
    from thinkworth.runner.importing.logs.request_list import list_requests
    from thinkworth.runner.policy.router import load_policy

    policy = load_policy(policy_file)
    requests, notes = list_requests(read_file(requests_file), requests_file.name)
    routes = [{"configuration": policy.choose(request), "request": policy.apply(request)} for request in requests]
    for document in [{"routes": routes}] if json else [route["request"] for route in routes]:
        sys.stdout.buffer.write(to_json(document, indent=2 if json else None, inf_nan_mode="null") + b"\n")
    counts = Counter(route["configuration"] for route in routes)
    for note in [*notes, *(f"{format_count(count, 'request')} to {name}" for name, count in counts.most_common())]:
        print_notice(note)
