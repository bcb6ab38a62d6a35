"""The registry of custom scorers, and the scoring of a stored run with one."""

import inspect
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import overload

from thinkworth.runner.cli.console import show_progress
from thinkworth.runner.errors import UserError
from thinkworth.runner.python_api.session import Connector
from thinkworth.runner.runs.settings import MAX_NAME_LENGTH
from thinkworth.runner.runs.spec import RunSpec
from thinkworth.runner.scoring.custom import CustomScorer, ScorerFunction, ScorerReply
from thinkworth.runner.service.custom_scores import CustomScore
from thinkworth.runner.service.questions.sets import MAX_INT32

_PROGRESS_INTERVAL_SECONDS = 1

_scorers: dict[str, CustomScorer] = {}


@overload
def register_scorer[F: ScorerFunction](function: F, /, *, name: str | None = None) -> F: ...
@overload
def register_scorer[F: ScorerFunction](*, name: str) -> Callable[[F], F]: ...
def register_scorer(function: ScorerFunction | None = None, /, *, name: str | None = None) -> object:
    """Register `function(question, reply)` in this process, under `name` or its own. Usable as a decorator.

    It returns True, False or None (for review), optionally paired with a reason. It never receives the thinking.
    """
    if function is None:
        return partial(register_scorer, name=name)
    scorer = _create_scorer(function, name)
    _scorers.pop(scorer.name, None)  # `resolve_scorer` depends on the order of registration
    _scorers[scorer.name] = scorer
    return function


def is_registered(name: str) -> bool:
    return name in _scorers


def resolve_scorer(scorer: ScorerFunction | str) -> CustomScorer:
    """Return the scorer with that name or function. An unregistered function has its own name."""
    if not isinstance(scorer, str):
        matches = (entry for entry in reversed(_scorers.values()) if entry.function is scorer)
        return next(matches, None) or _create_scorer(scorer, None)
    if scorer not in _scorers:
        next_step = "Pass its function as scorer, or register it with thinkworth.register_scorer."
        raise UserError(f'No scorer named "{scorer}" is registered in this process. {next_step}')
    return _scorers[scorer]


def _create_scorer(function: ScorerFunction, name: str | None) -> CustomScorer:
    if not callable(function) or inspect.iscoroutinefunction(function):
        raise UserError(f"A scorer must be a synchronous function of a question and a reply (got {function!r:.80}).")
    if name is None:
        target = function.func if isinstance(function, partial) else function
        name = getattr(target, "__name__", type(target).__name__)
    if not (isinstance(name, str) and name.isprintable() and 0 < len(name.strip()) <= len(name) <= MAX_NAME_LENGTH):
        raise UserError(f"A scorer's name must have 1 to {MAX_NAME_LENGTH} printable characters (got {name!r:.80}).")
    try:
        inspect.signature(function).bind("question", "reply")
    except (TypeError, ValueError) as error:
        raise UserError(f'The scorer "{name}" must accept two arguments, question and reply ({error}).') from error
    return CustomScorer(name, function)


def assign_scorer(spec: RunSpec, scorer: CustomScorer | None) -> RunSpec:
    if scorer is None:
        return spec
    configurations = tuple(entry.model_copy(update={"scorer": scorer.name}) for entry in spec.configurations)
    return spec.model_copy(update={"configurations": configurations})


def score_stored_run(connect: Connector, run_id: int, scorer: CustomScorer) -> None:
    """Score every complete reply, then store all the scores at once, so that two versions of a function never mix.

    The function runs on the caller's thread, with the database unlocked.
    """
    with connect() as workspace:
        spec, replies = workspace.runs.get_spec(run_id), workspace.custom_scores.list_scorable_replies(run_id)
        questions = workspace.sets.load_questions(spec.set_id, 0, min(spec.limit or MAX_INT32, MAX_INT32))
    scores, last_update = [], monotonic()
    with show_progress() as update_progress:
        for index, reply in enumerate(replies):
            if monotonic() - last_update >= _PROGRESS_INTERVAL_SECONDS:
                last_update = monotonic()
                update_progress(f"Scoring with {scorer.name}", index / len(replies))
            score = scorer.score_reply(questions[reply.answer.question], ScorerReply(reply.text, reply.tool_calls))
            scores.append(
                CustomScore.model_validate({"answer": reply.answer, "outcome": score.outcome, "why": score.reason})
            )
    with connect() as workspace:
        workspace.custom_scores.save_custom_scores(run_id, scores)
