"""The `template` commands: check, render and diff chat templates without running a model."""

import json
import sys
from typing import Annotated, Any

import typer

from thinkworth.runner.cli.commands.options import Json
from thinkworth.runner.errors import UserError
from thinkworth.runner.paths import expand_path

app = typer.Typer(help="Check, render and compare chat templates.", no_args_is_help=True)

_LOCATION_HELP = (
    "A GGUF, Jinja or tokenizer_config.json file, a Hub repository, a server's URL, chatml or a teaching template."
)
Location = Annotated[str, typer.Argument(metavar="FILE|URL", help=_LOCATION_HELP)]
Conversation = Annotated[
    str, typer.Option(metavar="NAME|FILE", help="plain, system, multi-turn, tool-loop, or a JSON file of messages.")
]


@app.command("check")
def check_template(
    template: Location,
    against: Annotated[str | None, typer.Option(metavar="FILE", help="The model, or its own template.")] = None,
    as_json: Json = False,
) -> None:
    """Report a template's behaviour and findings. Exit with status 1 if there is a fault."""
    from thinkworth.runner.templates.inspection import check_location

    report = check_location(template, against)
    if as_json:
        _print_json(**report.model_dump(mode="json"))
    else:
        from rich.console import Console

        from thinkworth.runner.cli.template_output import format_report

        Console().print(format_report(report))
        if against is None and report.thinking == "never":
            print("It cannot turn thinking on. To see whether your model needs that, add --against MODEL.gguf.")
    if report.has_fault:
        raise typer.Exit(1)


@app.command("render")
def render_template(
    template: Location,
    conversation: Conversation = "plain",
    thinking: Annotated[str | None, typer.Option(metavar="MODE", help="off, on or an effort level.")] = None,
    as_json: Json = False,
) -> None:
    """Print the prompt that the model would receive: highlighted in a terminal, verbatim when piped."""
    from rich.console import Console

    from thinkworth.runner.cli.template_output import format_finding, format_prompt
    from thinkworth.runner.templates.analysis.history import compute_checkpoint_saving
    from thinkworth.runner.templates.display import highlight_prompt
    from thinkworth.runner.templates.inspection import preview_location

    body = _load_conversation(conversation)
    preview = preview_location(template, body, thinking)
    if as_json:
        _print_json(
            prompt=preview.prompt,
            chat_template_kwargs=preview.arguments,
            checkpoint=compute_checkpoint_saving(body, preview.prompt).model_dump(),
            findings=[preview.difference.model_dump()] if preview.difference else [],
        )
        return
    if sys.stdout.isatty():
        Console().print(format_prompt(highlight_prompt(preview.prompt, preview.template.vocabulary)), soft_wrap=True)
    else:
        sys.stdout.buffer.write(preview.prompt.encode(errors="replace"))
    if preview.difference:
        Console(stderr=True).print(format_finding(preview.difference))


@app.command("diff")
def diff_templates(
    first: Location,
    second: Annotated[str | None, typer.Argument(metavar="OTHER", help="Default: the first again.")] = None,
    conversation: Conversation = "plain",
    thinking: Annotated[
        str | None, typer.Option(metavar="MODE[,MODE]", help="One mode, or one for each side. One template: off,on.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Print a diff of the prompts of two templates, or of one template in two thinking modes."""
    from rich.console import Console

    from thinkworth.runner.cli.template_output import escape_text, format_diff, format_table
    from thinkworth.runner.templates.checks.report import compare_capabilities
    from thinkworth.runner.templates.display import Change, diff_words
    from thinkworth.runner.templates.inspection import preview_location

    body = _load_conversation(conversation)
    modes = _parse_mode_pair(thinking or (None if second else "off,on"))
    old_preview = preview_location(first, body, modes[0])
    new_preview = preview_location(second or first, body, modes[1])
    previews = zip((old_preview, new_preview), modes, strict=True)
    names = [preview.report.name + (f", thinking {mode}" if mode else "") for preview, mode in previews]
    changes = diff_words(old_preview.prompt, new_preview.prompt)
    capabilities = compare_capabilities([old_preview.report, new_preview.report], differences_only=True)
    is_identical = old_preview.prompt == new_preview.prompt
    if as_json:
        _print_json(names=names, same=is_identical, changes=list(map(Change._asdict, changes)), abilities=capabilities)
        return
    console = Console()
    console.print(escape_text(f"[-{names[0]}-]", "red"), escape_text(f"{{+{names[1]}+}}", "green"), end="\n\n")
    console.print("The two prompts are identical." if is_identical else format_diff(changes), soft_wrap=True)
    if capabilities:
        console.print()
        console.print(format_table([old_preview.report.name, new_preview.report.name], capabilities))


def _parse_mode_pair(thinking: str | None) -> tuple[str | None, str | None]:
    if thinking is None:
        return None, None
    modes = [mode.strip() for mode in thinking.split(",")]
    if len(modes) > 2:
        raise UserError(f"--thinking must have one or two modes, such as off,on (got {len(modes)}).")
    return modes[0], modes[-1]


def _load_conversation(name: str) -> dict[str, Any]:
    from thinkworth.runner.templates.conversation import parse_conversation
    from thinkworth.runner.templates.probes import PROBES

    if name in PROBES:
        return PROBES[name]
    try:
        return parse_conversation(expand_path(name).read_bytes(), name)
    except OSError as error:
        raise UserError(
            f"Cannot read the conversation {name}: {error.strerror}. Pass a JSON file or one of: {', '.join(PROBES)}."
        ) from error


def _print_json(**document: object) -> None:
    print(json.dumps(document, indent=2))
