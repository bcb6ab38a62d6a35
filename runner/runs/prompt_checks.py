"""Check a run's layouts, response schemas and verbatim settings against its questions, before it is queued."""

from collections.abc import Sequence
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.cells.redaction import redact_request
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.layouts import check_layout
from thinkworth.runner.runs.response_schema import check_response_format
from thinkworth.runner.runs.spec import Configuration, RunSpec


def check_prompts(spec: RunSpec, questions: Sequence[Question]) -> None:
    """Raise UserError if any configuration cannot build the request of every question."""
    has_logged_requests = any(question.request for question in questions)
    for question in questions if any(configuration.verbatim for configuration in spec.configurations) else ():
        if question.request and (cause := _get_replay_error(question.request)):
            raise UserError(
                f"The logged request of question {question.id!r} cannot be sent verbatim: {cause}. "
                "Correct the request, or turn verbatim off."
            )
    for configuration in spec.configurations:
        if configuration.verbatim and has_logged_requests:
            _reject_overrides(configuration)
        if configuration.response_format is not None:
            check_response_format(configuration.response_format)
    for configuration in {entry.layout: entry for entry in spec.configurations if entry.layout}.values():
        check_layout(questions, configuration)


def _get_replay_error(request: dict[str, Any]) -> str | None:
    """Return why `request` must not be sent. The API and run files store requests that no importer has checked."""
    messages = request.get("messages")
    if not isinstance(messages, list) or not messages or not all(map(_is_text_message, messages)):
        return "messages must be a list of messages that have a role and only text"
    fields = {name: value for name, value in request.items() if name not in ("messages", "tools")}
    # A gateway would send its API key to a field such as api_base, and vLLM would render chat_template.
    allowed_fields, arguments = redact_request(fields), fields.get("chat_template_kwargs")
    if "chat_template" in fields or (isinstance(arguments, dict) and "chat_template" in arguments):
        return "it sets chat_template, which would replace the server's template"
    names = (name for name, value in fields.items() if name not in allowed_fields or allowed_fields[name] != value)
    return (name := next(names, None)) and f"its field {name!r} has a credential or a connection setting"


def _is_text_message(message: object) -> bool:
    """Return False for a malformed message, or one with an attachment, whose URL the server would fetch."""
    if not isinstance(message, dict) or not isinstance(message.get("role"), str):
        return False
    if not isinstance(content := message.get("content"), list):
        return isinstance(content, str | None)
    return all(
        isinstance(part, dict)
        and isinstance(part.get("text"), str)
        and str(part.get("type", "text")).endswith("text")
        and not any(key.endswith("url") for key in part)
        for part in content
    )


def _reject_overrides(configuration: Configuration) -> None:
    overrides = {
        "system prompt": configuration.system,
        "prompt layout": configuration.layout,
        "response schema": configuration.response_format,
        **dict.fromkeys(configuration.sampling.model_dump(exclude_none=True), True),
    }
    if names := [name for name, value in overrides.items() if value]:
        raise UserError(
            f"A verbatim run sends each logged request unchanged, so it cannot apply the {', '.join(names)} of "
            f"{configuration.name!r}. Remove {'that setting' if len(names) == 1 else 'those settings'}, or turn "
            "verbatim off."
        )
