"""Render the user turn of each question from a prompt layout, in the template sandbox."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.questions.prompt import build_messages, format_choices, format_user_turn, get_answer_instruction
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.templates.rendering.sandbox import (
    LAYOUT_SOURCE,
    Sandbox,
    TemplateCompileError,
    TemplateRejectedError,
    open_sandbox,
)
from thinkworth.runner.templates.template import Template

LAYOUT_VARIABLES = ("context", "question", "choices", "answer_instruction", "category", "id", "variables")
MAX_RENDERINGS_PER_PROCESS = 20_000  # keeps each sandbox process under its absolute CPU time limit
_JINJA_PATTERN = re.compile(r"\{[{%#]")
_FORMAT_FIELD_PATTERN = re.compile(r"\{(question|context|choices)\}")


def render_user_turns(questions: Sequence[Question], configuration: Configuration) -> Iterator[str]:
    """Yield each question's user turn. A layout without Jinja syntax is an instruction that follows the question."""
    if not is_jinja(layout := configuration.layout or ""):
        for question in questions:
            yield format_user_turn(question, layout, _get_instruction(question, configuration))
        return
    for chunk in batched(questions, MAX_RENDERINGS_PER_PROCESS, strict=False):
        with _open_layout(configuration) as sandbox:
            yield from (_render_turn(sandbox, question, configuration) for question in chunk)


def build_requests(questions: Sequence[Question], configuration: Configuration) -> list[dict[str, Any]]:
    """Return the messages and tools that `configuration` sends for each question."""
    return [
        configuration.get_logged_request(question)
        or {"messages": build_messages(question, configuration.system, turn), "tools": question.tools}
        for question, turn in zip(questions, render_user_turns(questions, configuration), strict=True)
    ]


def is_jinja(layout: str) -> bool:
    return _JINJA_PATTERN.search(layout) is not None


def list_variable_names(columns: Iterable[str]) -> list[str]:
    """Return the expressions that a layout can use, for questions with the further `columns`."""
    names = (
        name if name.isidentifier() and name not in LAYOUT_VARIABLES else f"variables[{name!r}]" for name in columns
    )
    return [*LAYOUT_VARIABLES, *names]


def check_layout(questions: Sequence[Question], configuration: Configuration) -> None:
    """Raise UserError unless the layout of `configuration` renders every question."""
    subject = f"The prompt {configuration.prompt!r}"
    if not is_jinja(layout := configuration.layout or ""):
        if match := _FORMAT_FIELD_PATTERN.search(layout):
            raise UserError(f"{subject} has {match[0]}, which would be sent as text. Write {{{{ {match[1]} }}}}.")
        return
    columns = dict.fromkeys(name for question in questions for name in question.variables)
    with _open_layout(configuration) as sandbox:
        used_names = set(sandbox.variables) - set(sandbox.assigned_variables)
        reads_question = not {"question", "variables", *columns}.isdisjoint(sandbox.variables)
    if undefined_names := sorted(used_names - {*LAYOUT_VARIABLES, *columns}):
        raise UserError(
            f"{subject} uses {undefined_names[0]!r}, which is undefined for these questions. "
            f"Use one of: {', '.join(list_variable_names(columns))}. "
            "To use another column, map it to the field variable when you import the file."
        )
    if not reads_question:
        raise UserError(f"{subject} omits the question. Add {{{{ question }}}} to its layout.")
    for question, turn in zip(questions, render_user_turns(questions, configuration), strict=True):
        if not turn:
            raise UserError(f"{subject} is empty for question {question.id!r}. Correct its layout.")


@contextmanager
def _open_layout(configuration: Configuration) -> Iterator[Sandbox]:
    try:
        with open_sandbox(Template(name="", source=LAYOUT_SOURCE, text=configuration.layout or "")) as sandbox:
            yield sandbox
    except (TemplateCompileError, TemplateRejectedError) as error:
        failure = "is not valid Jinja" if isinstance(error, TemplateCompileError) else "was rejected"
        raise UserError(f"The prompt {configuration.prompt!r} {failure}: {error.cause}. Correct its layout.") from error


def _get_instruction(question: Question, configuration: Configuration) -> str:
    if configuration.verbatim:
        return ""
    return get_answer_instruction(question, configuration.get_response_format(question))


def _render_turn(sandbox: Sandbox, question: Question, configuration: Configuration) -> str:
    values: dict[str, Any] = {
        **question.variables,
        "context": question.context,
        "question": question.question,
        "answer_instruction": _get_instruction(question, configuration),
        "category": question.category,
        "id": question.id,
        "variables": question.variables,
    }
    # A row may lack a column that other rows have. `check_layout` rejects the names that no row has.
    variables = {name: values.get(name, "") for name in sandbox.variables}
    rendering = sandbox.render_variables(variables, {"choices": (question.choices, format_choices(question))})
    if rendering.error:
        raise UserError(
            f"The prompt {configuration.prompt!r} fails on question {question.id!r}: {rendering.error}. "
            "Correct its layout."
        )
    return rendering.prompt.strip()
