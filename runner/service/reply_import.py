"""Import of replies generated elsewhere, which are scored and stored as a finished run."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import gettempdir

from thinkworth.db.tables import AnswerId, AnswerRecord
from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.results.records import ImportedReply
from thinkworth.runner.importing.table import quote_text
from thinkworth.runner.llama.client.stream import fix_surrogates
from thinkworth.runner.paths import create_temporary_directory
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.configuration_names import resolve_configuration_name
from thinkworth.runner.runs.settings import MAX_NAME_LENGTH, MAX_REPEATS
from thinkworth.runner.runs.spec import MAX_CONFIGURATIONS, Configuration, RunSpec
from thinkworth.runner.service.questions.sets import NewSet
from thinkworth.runner.service.runs.lifecycle import ModelGrades, ScoredRun
from thinkworth.runner.service.workspace import DATABASE_FILE, Workspace, WorkspaceClient, open_workspace
from thinkworth.runner.validation import translate_validation_errors
from thinkworth.runner.worker.jobs.answer_records import apply_score, measure_text


@contextmanager
def open_temporary_workspace() -> Iterator[Workspace]:
    """Open a workspace in a temporary directory that is deleted on exit."""
    with create_temporary_directory(Path(gettempdir())) as home, open_workspace(home / DATABASE_FILE) as workspace:
        yield workspace


def build_spec(replies: Sequence[ImportedReply], name: str, baseline: str | None) -> RunSpec:
    """Validate `replies` before anything is stored, and return their spec with a placeholder `set_id`."""
    names = list(dict.fromkeys(reply.configuration for reply in replies))
    if len(names) > MAX_CONFIGURATIONS:
        raise UserError(
            f"The file has {len(names):,} configurations, and the maximum is {MAX_CONFIGURATIONS}. "
            "Check that the configuration column names what produced each reply, or split the file."
        )
    if len(longest_name := max(names, key=len)) > MAX_NAME_LENGTH:
        limit = f"at most {MAX_NAME_LENGTH} characters (got {len(longest_name):,})"
        raise UserError(f"The configuration name {quote_text(longest_name)} must have {limit}. Shorten the name.")
    last_repeat = max(replies, key=lambda reply: reply.repeat)
    if (repeat_count := last_repeat.repeat + 1) > MAX_REPEATS:
        raise UserError(
            f"Question {quote_text(last_repeat.question.id)} has {repeat_count:,} replies from one configuration, and "
            f"the maximum is {MAX_REPEATS:,}. Give each question a unique id, or remove some repeats."
        )
    name, baseline = (
        fix_surrogates(name).strip(),
        baseline and resolve_configuration_name(names, fix_surrogates(baseline)),
    )
    with translate_validation_errors("the options"):
        configurations = tuple(Configuration(name=configuration_name) for configuration_name in names)
        return RunSpec(name=name, configurations=configurations, set_id=0, repeats=repeat_count, baseline=baseline)


def save_replies(workspace: WorkspaceClient, replies: Sequence[ImportedReply], spec: RunSpec) -> int:
    """Score and store `replies`, and return the run's id. Questions and configurations keep the file's order."""
    questions = list({reply.question.id: reply.question for reply in replies}.values())
    new_set = NewSet(name=spec.name, source="a file of replies", questions=questions, listed=False)
    set_id = workspace.sets.save_set(new_set).id
    # Reload the questions, to include the answers accepted in review.
    answers = _score_replies(replies, spec, workspace.sets.load_questions(set_id))
    spec, model_grades = spec.model_copy(update={"set_id": set_id}), _group_model_grades(replies, answers)
    return workspace.runs.save_scored_run(ScoredRun(spec=spec, answers=answers, model_grades=model_grades))


def _score_replies(replies: Sequence[ImportedReply], spec: RunSpec, questions: list[Question]) -> list[AnswerRecord]:
    entries = {question.id: (index, question) for index, question in enumerate(questions)}
    positions = {configuration.name: index for index, configuration in enumerate(spec.configurations)}
    return [_score_reply(reply, spec, positions[reply.configuration], *entries[reply.question.id]) for reply in replies]


def _group_model_grades(replies: Sequence[ImportedReply], answers: Sequence[AnswerRecord]) -> list[ModelGrades]:
    answer_ids: dict[tuple[str, bool], list[AnswerId]] = {}
    for reply, answer in zip(replies, answers, strict=True):
        if (grade := reply.grade) and grade.judge and grade.is_correct is not None:
            key = grade.judge[:MAX_NAME_LENGTH], grade.is_correct
            answer_ids.setdefault(key, []).append(AnswerId.from_answer(answer))
    return [
        ModelGrades(judge=judge, outcome="correct" if is_correct else "wrong", answer_ids=ids)
        for (judge, is_correct), ids in answer_ids.items()
    ]


def _score_reply(
    imported_reply: ImportedReply, spec: RunSpec, configuration: int, position: int, question: Question
) -> AnswerRecord:
    reply, grade, usage = imported_reply.reply, imported_reply.grade, imported_reply.usage
    answer = AnswerRecord(
        run_id=0,
        configuration=configuration,
        question=position,
        repeat=imported_reply.repeat,
        outcome="error",
        content=reply.content,
        reasoning=reply.reasoning,
        tool_calls=fix_surrogates(json.dumps(reply.tool_calls, ensure_ascii=False)) if reply.tool_calls else None,
        finish_reason=reply.finish_reason,
        prompt_tokens=usage.prompt_tokens,
        completion_tokens=usage.completion_tokens,
        total_ms=usage.latency_ms,
        grade=grade.is_correct if grade and not (grade.judge or imported_reply.error) else None,
    )
    if imported_reply.error:
        answer.why = imported_reply.error
        return answer
    if usage.thinking_tokens is not None and usage.thinking_tokens <= (usage.completion_tokens or -1):
        answer.thinking_tokens = usage.thinking_tokens
        answer.answer_tokens = (usage.completion_tokens or 0) - usage.thinking_tokens
    measure_text(answer)
    apply_score(answer, question, spec.configurations[configuration])
    if grade and answer.grade is None and answer.outcome != "cut_off":
        answer.outcome = "review"  # a model's grade is an override, which reviewers' labels can correct
        answer.why = "The file's grade is " + ("neither right nor wrong." if grade.is_correct is None else "a model's.")
    return answer
