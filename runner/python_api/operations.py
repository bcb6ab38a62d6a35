"""`run`, `score` and `load_run`, which call the same operations as the commands `run`, `score` and `report`."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from thinkworth.runner.cli import gates, run_monitor
from thinkworth.runner.cli.commands.column_option import parse_column_options
from thinkworth.runner.cli.console import print_notice
from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.importing.replies import read_reply_files
from thinkworth.runner.importing.results.records import ImportedReply
from thinkworth.runner.paths import expand_path
from thinkworth.runner.python_api.inputs import ColumnMapping, Rows, StrPath, serialize_rows, to_options
from thinkworth.runner.python_api.results import RunResult
from thinkworth.runner.python_api.scorers import assign_scorer, is_registered, resolve_scorer, score_stored_run
from thinkworth.runner.python_api.session import (
    TemporaryDatabase,
    act_as_operator,
    connect_shared_database,
    wait_for_run,
)
from thinkworth.runner.runs.grid import build_configurations
from thinkworth.runner.runs.grid_loader import build_grids
from thinkworth.runner.runs.settings_file import FileSettings, read_settings
from thinkworth.runner.scoring.custom import ScorerFunction
from thinkworth.runner.service import reply_files, reply_import
from thinkworth.runner.service.questions.sets import NewSet
from thinkworth.runner.service.run_files import serialization
from thinkworth.runner.service.run_files.transfer import RunFile


@act_as_operator()
def run(
    questions: StrPath | Rows | None = None,
    *,
    model: StrPath | Sequence[StrPath] | None = None,
    server: str | Sequence[str] | None = None,
    template: StrPath | Sequence[StrPath] | None = None,
    thinking: str | int | Sequence[str | int] | None = None,
    column: ColumnMapping | None = None,
    scorer: ScorerFunction | str | None = None,
    file: StrPath | None = None,
    **settings: Any,
) -> RunResult:
    """Evaluate a model under each template and thinking mode, like `thinkworth run`, and wait for the result.

    `questions` is a path, a set's name, a DataFrame or a list of dicts. `column` maps a column to its field, or to None
    to ignore it. `scorer` is a function or a registered name that replaces the built-in rules. `file` is a TOML file of
    settings, and `settings` takes any of its keys, such as `limit`, `max_tokens` or `margin`.

    KeyboardInterrupt cancels the run and preserves its answers. Bad input, a failed run or a failed gate raises
    UserError.
    """
    settings |= {"model": model, "server": server, "template": template, "thinking": thinking}
    settings["column"] = _format_column_options(column)
    table = None
    if questions is None or isinstance(questions, str | os.PathLike):
        settings["questions"] = questions
    else:
        table = serialize_rows(questions, "questions")
    run_settings = read_settings(None if file is None else _to_path(file), to_options(settings))
    columns = parse_column_options(run_settings.column)
    if custom_scorer := None if scorer is None else resolve_scorer(scorer):
        _check_scorer_settings(run_settings)
    new_set = _build_question_set(*table, columns) if table else None
    configurations = build_configurations(build_grids(run_settings))
    min_accuracy, max_p95_s = run_settings.min_accuracy, run_settings.max_p95_s
    with ExitStack() as stack:
        workspace = stack.enter_context(connect_shared_database())
        baseline_run = gates.check_gate_options(workspace, min_accuracy, run_settings.no_worse_than, max_p95_s)
        question_set = (
            workspace.sets.save_set(new_set)
            if new_set
            else run_monitor.resolve_question_set(workspace, run_settings.questions, run_settings.sheet, columns)
        )
        spec = run_monitor.prepare_spec(workspace, run_settings, configurations, question_set)
        submit_run = partial(run_monitor.submit_run, workspace, assign_scorer(spec, custom_scorer))
        run_id = wait_for_run(stack.pop_all(), workspace, submit_run)
    if custom_scorer:
        score_stored_run(connect_shared_database, run_id, custom_scorer)
    result = RunResult(connect_shared_database, run_id)
    if (min_accuracy, baseline_run, max_p95_s) != (None, None, None):
        with connect_shared_database() as workspace:
            gate_results = gates.check_gates(workspace, result.report, min_accuracy, baseline_run, max_p95_s)
        if failures := [f"Gate failed: {message}" for message, passed in gate_results if not passed]:
            raise UserError("\n".join([*failures, f"See thinkworth.load_run({run_id})."]))
    return result


@act_as_operator()
def score(
    replies: StrPath | Iterable[StrPath] | Rows,
    *,
    baseline: str | None = None,
    column: ColumnMapping | None = None,
    scorer: ScorerFunction | str | None = None,
    save: bool = False,
    name: str | None = None,
    **criteria: Any,
) -> RunResult:
    """Score replies that were produced elsewhere, like `thinkworth score`. No server is required.

    `replies` is a path, several paths, a DataFrame or a list of dicts. `scorer` is a function, a registered name, or
    the scorer whose grades to read from Inspect logs. With `save`, the run is stored for the dashboard under `name`.
    `criteria` takes `margin`, `longest_wait_s`, `accuracy_floor`, `cap_is_limit` and `hourly_price`.
    """
    replies = cast(Rows, list(replies)) if isinstance(replies, Iterator) else replies
    contents: Iterable[tuple[str, bytes]]
    if paths := _list_paths(replies):
        default_name, contents = reply_files.read_files(paths)
    else:
        default_name, data = serialize_rows(cast(Rows, replies), "replies")
        contents = [(default_name, data)]
    inspect_scorer = scorer if paths and isinstance(scorer, str) and not is_registered(scorer) else None
    custom_scorer = None if scorer is None or inspect_scorer is not None else resolve_scorer(scorer)
    columns = parse_column_options(_format_column_options(column))
    imported_replies, notes = read_reply_files(contents, columns, inspect_scorer)
    if custom_scorer:
        imported_replies = _remove_grades(imported_replies)
        notes = [*notes, f"The scorer {custom_scorer.name} replaces the rules, comparisons and any imported grades."]
    spec = reply_import.build_spec(imported_replies, name or default_name, baseline)
    spec = spec.model_copy(update={"criteria": spec.criteria.with_updates(_parse_criteria(criteria))})
    for note in notes:
        print_notice(note)
    connect = connect_shared_database if save else TemporaryDatabase()
    with connect() as workspace:
        run_id = reply_import.save_replies(workspace, imported_replies, assign_scorer(spec, custom_scorer))
    if custom_scorer:
        score_stored_run(connect, run_id, custom_scorer)
    return RunResult(connect, run_id)


@act_as_operator()
def load_run(run: int | StrPath = "latest", *, baseline: str | None = None, **criteria: Any) -> RunResult:
    """Analyze a stored run, finished or not, like `thinkworth report`.

    `run` is its number, its name, `latest`, or the path of a run file, which is read without being imported.
    `baseline` and `criteria`, as in `score`, default to the run's own.
    """
    is_file = isinstance(run, os.PathLike) or str(run).endswith(serialization.SUFFIX)
    connect = TemporaryDatabase() if is_file else connect_shared_database
    with connect() as workspace:
        if is_file:
            run_id = workspace.run_files.import_file(RunFile.from_path(_to_path(cast(StrPath, run))))
        else:
            run_id = workspace.runs.find_run(str(run)).id
        run_criteria = workspace.runs.get_spec(run_id).criteria.with_updates(_parse_criteria(criteria))
    return RunResult(connect, run_id, run_criteria, baseline)


def _to_path(path: StrPath) -> Path:
    return expand_path(os.fspath(path))


def _parse_criteria(criteria: dict[str, Any]) -> dict[str, Any]:
    """Return the criteria that are set, with any unknown key, which `Criteria` rejects."""
    options = to_options(criteria)
    return dict(options.pop("criteria")) | options


def _format_column_options(column: ColumnMapping | None) -> list[str] | None:
    if column is None:
        return None
    if not isinstance(column, Mapping):
        raise UserError(f'column must be a dict, such as {{"Frage": "question"}} (got {type(column).__name__}).')
    return [f"{name}={field or ''}" for name, field in column.items()]


def _check_scorer_settings(settings: FileSettings) -> None:
    """Refuse the settings that need scores during the run, since a custom scorer is called after it."""
    for name in ("until_decided", "max_expected_loss", "judge"):
        if getattr(settings, name):
            cause = "which scores the replies after the last one arrives"
            raise UserError(f"{name} cannot be combined with a custom scorer, {cause}. Remove one of the two.")


def _build_question_set(name: str, data: bytes, columns: ColumnMapping) -> NewSet:
    """Return a set that belongs only to its run, so that calls do not add to the team's list of sets."""
    preview = preview_questions(data, name, columns)
    new_set = NewSet.from_file(preview, name).model_copy(update={"listed": False})
    for note in preview.notes:
        print_notice(f"Note: {note}")
    return new_set


def _list_paths(replies: object) -> list[Path]:
    """Return the paths in `replies`, or [] if it has rows."""
    sources: Sequence[Any] = replies if isinstance(replies, list | tuple) else [replies]
    return list(map(_to_path, sources)) if all(isinstance(source, str | os.PathLike) for source in sources) else []


def _remove_grades(replies: list[ImportedReply]) -> list[ImportedReply]:
    """Return `replies` without their ready-made grades. A row that has only a grade would count as unanswered."""
    graded_replies = [entry for entry in replies if entry.grade and not entry.error]
    empty_replies = [entry for entry in graded_replies if not (entry.reply.content or entry.reply.tool_calls)]
    for entry in empty_replies:
        if len(empty_replies) == len(graded_replies) or (entry.grade and entry.grade.is_correct):
            cause = f"Question {entry.question.id!r} has a grade but no response, which a custom scorer needs"
            raise UserError(f"{cause}. Add the responses, or omit scorer to use the grades.")
    return [replace(entry, grade=None) for entry in replies]
