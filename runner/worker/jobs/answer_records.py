"""Convert a completion to an AnswerRecord: its score, and its thinking and answer lengths."""

import json

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.llama.client.stream import Completion, fix_surrogates
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.spec import Configuration
from thinkworth.runner.scoring.custom import defer_score
from thinkworth.runner.scoring.extraction.thinking import SplitReply, split_thinking
from thinkworth.runner.scoring.models import Reply, Score
from thinkworth.runner.scoring.scorer import score_reply
from thinkworth.runner.templates.markers import opens_thinking
from thinkworth.runner.worker.jobs.job import Job


def to_reply(answer: AnswerRecord) -> Reply:
    calls = tuple(json.loads(answer.tool_calls or "[]"))
    return Reply(answer.content, answer.reasoning, answer.finish_reason, calls, answer.starts_in_thinking)


def apply_score(answer: AnswerRecord, question: Question, configuration: Configuration | None = None) -> None:
    """Store the score on `answer`. `configuration` determines the response schema that the request had."""
    if configuration and (response_format := configuration.get_response_format(question)) != question.response_format:
        question = question.model_copy(update={"response_format": response_format})
    if configuration and configuration.scorer:
        score = defer_score(to_reply(answer))
    else:
        score = score_reply(question, to_reply(answer)) if answer.grade is None else _convert_grade(answer)
    answer.outcome, answer.extracted, answer.why = score.outcome, score.extracted, score.reason
    answer.schema_valid, field_outcomes = score.schema_valid, score.field_outcomes
    answer.field_outcomes = fix_surrogates(json.dumps(field_outcomes, ensure_ascii=False)) if field_outcomes else None


def _convert_grade(answer: AnswerRecord) -> Score:
    """Return the score for an imported answer's ready-made grade, which replaces the rules."""
    if answer.grade:
        return Score("correct", None, "The imported file grades it as correct.")
    if answer.finish_reason == "length":
        return Score("cut_off", None, "It reached the token cap, and the imported file grades it as wrong.")
    return Score("wrong", None, "The imported file grades it as wrong.")


def measure_text(answer: AnswerRecord) -> SplitReply:
    """Store the text lengths on `answer`, so that analysis need not load the text."""
    split_reply = split_thinking(answer.content, answer.starts_in_thinking)
    answer.leaked_thinking_chars = len(split_reply.thinking)
    answer.thinking_chars = len(answer.reasoning.strip()) + len(split_reply.thinking)
    answer.answer_chars = len(split_reply.answer)
    answer.role_bleed = split_reply.has_overrun
    return split_reply


def create_unscored_answer(job: Job, completion: Completion) -> AnswerRecord:
    """Copy `completion` into a record whose outcome is `error` until it is scored."""
    calls, reasoning = list(completion.tool_calls.values()), completion.reasoning
    # If the server separates reasoning, an empty thinking block leaves neither reasoning nor a marker. Only a truncated
    # reply can still be inside a block that the prompt opened.
    is_unsplit = completion.finish_reason == "length" and not reasoning
    return AnswerRecord(
        run_id=job.run_id,
        configuration=job.arm.position,
        question=job.entry.question,
        repeat=job.repeat,
        outcome="error",
        content=completion.content,
        reasoning=reasoning,
        tool_calls=fix_surrogates(json.dumps(calls, ensure_ascii=False)) if calls else None,
        starts_in_thinking=is_unsplit and opens_thinking(job.arm.metadata.prompt),
        finish_reason=completion.finish_reason,
        seed=job.sent_seed,
        first_token_ms=completion.first_token_ms,
        total_ms=completion.total_ms,
        chunks=completion.chunk_count,
        prompt_tokens=completion.usage.get("prompt_tokens"),
        cached_tokens=completion.timings.get("cache_n"),
        completion_tokens=completion.completion_tokens,
        timings=json.dumps(completion.timings) if completion.timings else None,
    )


def score_completion(job: Job, completion: Completion) -> tuple[AnswerRecord, str]:
    """Return the scored answer and its thinking text. Call it in a thread: scoring an expression can take seconds."""
    answer = create_unscored_answer(job, completion)
    split_reply = measure_text(answer)
    answer.first_answer_ms = _compute_first_answer_ms(completion, split_reply)
    apply_score(answer, job.question, job.arm.configuration)
    return answer, answer.reasoning + split_reply.thinking


def _compute_first_answer_ms(completion: Completion, split_reply: SplitReply) -> float | None:
    """Return the arrival time of the answer, skipping any thinking in the content field."""
    if not split_reply.answer:
        return completion.first_tool_call_ms
    content, first_line = completion.content, split_reply.answer.partition("\n")[0][:40]
    return completion.get_arrival_ms(max(0, content.find(first_line, len(split_reply.thinking))))
