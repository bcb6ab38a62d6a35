"""The `questions` commands."""

import sys
from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from thinkworth.runner.cli.commands.column_option import Columns, parse_column_options
from thinkworth.runner.cli.commands.options import Json
from thinkworth.runner.errors import UserError
from thinkworth.runner.formatting import format_count
from thinkworth.runner.importing.table import build_import_error, quote_list, quote_text

if TYPE_CHECKING:
    from thinkworth.runner.questions.question import Question

app = typer.Typer(help="Check and manage question sets.", no_args_is_help=True)

SetName = Annotated[str, Argument(help="A saved set's name.")]
SheetName = Annotated[str | None, Option(help="The workbook sheet to read.")]
SampleSize = Annotated[int | None, Option(min=1, metavar="N", help="Take N questions at random.")]
SampleSeed = Annotated[int, Option(help="The seed of the sample, and of a log's order.")]

_MAX_LISTED_QUESTIONS = 5


class Format(StrEnum):
    csv = "csv"
    jsonl = "jsonl"


@app.command("check")
def check_file(
    file: Annotated[Path, Argument(help="A CSV, TSV, Excel, ODS, JSON, JSON Lines, YAML or Parquet file.")],
    json: Annotated[bool, Option("--json", help="Print every question as one JSON document.")] = False,
    column: Columns = None,
    sheet: SheetName = None,
    sample: SampleSize = None,
    seed: SampleSeed = 0,
) -> None:
    """Preview how a question file is parsed, and list every invalid row. Nothing is saved."""
    from thinkworth.runner.importing.formats.detection import read_file
    from thinkworth.runner.importing.questions import preview_questions

    preview = preview_questions(read_file(file), file.name, parse_column_options(column), sheet, sample, seed)
    if preview.problems:
        error = build_import_error(file.name, preview.problems, max_count=len(preview.problems))
        hint = f"\nThe sheet {quote_text(preview.sheet or '')} was read. To select another, add --sheet NAME."
        raise UserError(f"{error}{hint}") if len(preview.sheets) > 1 else error
    if json:
        records = [question.model_dump() for question in preview.questions]
        print(dumps({"questions": records, "mapping": preview.mapping, "notes": preview.notes}))
    else:
        typer.echo("\n".join(_iter_summary_lines(preview.questions, preview.mapping, preview.notes)))


def _iter_summary_lines(questions: list[Question], mapping: dict[str, str | None], notes: list[str]) -> Iterator[str]:
    categories = Counter(question.category for question in questions).most_common(20)
    types = Counter(question.type for question in questions).most_common()
    yield f"{format_count(len(questions), 'question')}, no problems."
    yield "Columns:      " + ", ".join(f"{quote_text(name)} as {field}" for name, field in mapping.items() if field)
    yield "Categories:   " + ", ".join(f"{quote_text(name)} {count:,}" for name, count in categories)
    yield "Answer types: " + ", ".join(f"{name} {count:,}" for name, count in types)
    yield from (f"Note: {note}" for note in notes)
    yield ""
    for question in questions[:_MAX_LISTED_QUESTIONS]:
        answers = quote_list(question.answers) or "no expected answer"
        yield f"{quote_text(question.question)}\n    {answers} ({question.type})"
    if len(questions) > _MAX_LISTED_QUESTIONS:
        yield f"… and {len(questions) - _MAX_LISTED_QUESTIONS:,} more."


@app.command("add")
def add_set(
    file: Annotated[Path, Argument(help="Any file that `questions check` reads.")],
    name: Annotated[str | None, Option(help="The set's name. By default, the file's without its extension.")] = None,
    append: Annotated[bool, Option("--append", help="Keep the set's questions, and put these after them.")] = False,
    column: Columns = None,
    sheet: SheetName = None,
    sample: SampleSize = None,
    seed: SampleSeed = 0,
    json: Json = False,
) -> None:
    """Save a file as a set, or as a set's next version. Nothing is saved if any row is invalid."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice, sanitize_text
    from thinkworth.runner.importing.formats.detection import read_file
    from thinkworth.runner.importing.questions import preview_questions
    from thinkworth.runner.service.questions.sets import NewSet

    preview = preview_questions(read_file(file), file.name, parse_column_options(column), sheet, sample, seed)
    new_set = NewSet.from_file(preview, file.name, name, append=append)
    for note in preview.notes:
        print_notice(f"Note: {note}")
    with connect_workspace(print_notice) as workspace:
        existing_versions = workspace.sets.list_versions()
        saved_set = workspace.sets.save_set(new_set)
    if json:
        print(saved_set.model_dump_json(indent=2, ensure_ascii=True))
        return
    status = "Already saved as" if saved_set.id in {version.id for version in existing_versions} else "Saved"
    print(sanitize_text(f"{status} {saved_set.name}@{saved_set.version}: {format_count(saved_set.size, 'question')}."))


@app.command("list")
def list_sets(json: Json = False) -> None:
    """List every version of every saved set, newest first."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice, sanitize_text
    from thinkworth.runner.cli.report_output import print_json

    with connect_workspace(print_notice) as workspace:
        versions = workspace.sets.list_versions()
    if json:
        print_json({"sets": versions})
        return
    if not versions:
        print_notice("There are no saved sets yet. Save one with `thinkworth questions add FILE`.")
    for version in versions:
        timestamp, size = f"{version.created_at.astimezone():%Y-%m-%d %H:%M}", format_count(version.size, "question")
        print(sanitize_text(f"{timestamp}  {size:>17}  {version.name}@{version.version}  (from {version.source})"))


@app.command("export")
def export_set(
    name: Annotated[str, Argument(help="A saved set, NAME@VERSION, or a size of the built-in suite.")],
    file: Annotated[Path | None, Argument(help="A .csv or .jsonl file. By default, standard output.")] = None,
    format: Annotated[Format | None, Option(help="By default, the file's extension, or else jsonl.")] = None,
    force: Annotated[bool, Option("--force", help="Replace the file if it exists.")] = False,
) -> None:
    """Export a set as CSV or JSON Lines. Both formats can be imported again."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice
    from thinkworth.runner.importing.export import export_questions
    from thinkworth.runner.paths import write_atomically

    output_format = format or (file.suffix[1:].lower() if file else "jsonl")
    if output_format not in list(Format):
        raise UserError(f"The file's extension must be .csv or .jsonl (got {file}). Change it, or add --format.")
    if file and not file.parent.is_dir():
        raise UserError(f"The directory {file.parent} does not exist. Create it, or check the path.")
    if file and file.exists() and not force:
        raise UserError(f"{file} already exists. Choose another name, or add --force to replace it.")
    with connect_workspace(print_notice) as workspace:
        questions = workspace.sets.load_questions(workspace.sets.find_set(name).id, include_accepted=False)
    data = export_questions(questions, "csv" if output_format == "csv" else "jsonl")
    if file is None:
        sys.stdout.buffer.write(data)
        return
    with write_atomically(file) as temp_path:
        temp_path.write_bytes(data)
    print_notice(f"Wrote {format_count(len(questions), 'question')} to {file}.")


@app.command("rename")
def rename_set(name: SetName, new_name: Annotated[str, Argument(help="A name that no other set has.")]) -> None:
    """Rename a set, with all its versions."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice

    with connect_workspace(print_notice) as workspace:
        workspace.sets.rename_set(workspace.sets.get_latest_version(name).id, new_name)
    print_notice(f"Renamed {name} to {new_name.strip()}.")


@app.command("delete")
def delete_set(name: SetName, yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first.")] = False) -> None:
    """Delete a set, with all its versions. Existing runs retain their questions."""
    from thinkworth.runner.api.client import connect_workspace
    from thinkworth.runner.cli.console import print_notice, sanitize_text

    with connect_workspace(print_notice) as workspace:
        question_set = workspace.sets.get_latest_version(name)
    if not yes:  # prompt with the database unlocked, so that other commands are not blocked
        if not sys.stdin.isatty():
            raise UserError("Nothing was deleted, because standard input is not a terminal. Add --yes to confirm.")
        prompt = f"Delete {name} and its {format_count(question_set.version, 'version')}?"
        typer.confirm(sanitize_text(prompt), abort=True, err=True)
    with connect_workspace(print_notice) as workspace:
        workspace.sets.delete_set(question_set.id)
    print_notice(f"Deleted {name}.")
