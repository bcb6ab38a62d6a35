"""Review candidates: replies with the outcome `review`, and expected answers that every configuration disputes."""

import hashlib
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from thinkworth.db.tables import Answer, AnswerId
from thinkworth.runner.questions.question import Question
from thinkworth.runner.scoring.extraction.thinking import split_thinking
from thinkworth.runner.scoring.models import Reply

_TOOL_CALL_PATTERN = re.compile(r"([\w.-]+)\((\{.*?\})\)(?:; |$)")  # matches the scorer's tool call format


@dataclass(frozen=True)
class BlindedReply:
    """A reply without its thinking, its costs or the name of its configuration."""

    text: str
    tool_calls: str | None
    extracted: str | None
    why: str
    answers: list[AnswerId] = field(default_factory=list)  # ids of the answers with an identical reply

    @property
    def digest(self) -> str:
        return hashlib.blake2b(json.dumps([self.text, self.tool_calls]).encode(), digest_size=8).hexdigest()


@dataclass(frozen=True)
class DisputedAnswer:
    position: int
    answer: str  # the configurations' consensus, formatted as an expected answer


def blind_replies(answers: Iterable[Answer]) -> list[BlindedReply]:
    """Return one question's distinct replies, in an order that depends only on their text."""
    replies_by_digest: dict[str, BlindedReply] = {}
    for answer in answers:
        text = split_thinking(answer.content, answer.starts_in_thinking).answer
        reply = BlindedReply(text, answer.tool_calls, answer.extracted, answer.why)
        replies_by_digest.setdefault(reply.digest, reply).answers.append(AnswerId.from_answer(answer))
    return [replies_by_digest[digest] for digest in sorted(replies_by_digest)]


def format_expected_answer(question: Question, answer: str) -> str:
    """Convert the extracted `answer` to the expected-answer format of the question's type."""
    if question.type == "tool_call" and (matches := _TOOL_CALL_PATTERN.findall(answer)):
        calls = [f'{{"name": "{name}", "arguments": {arguments}}}' for name, arguments in matches]
        return calls[0] if len(calls) == 1 else f"[{', '.join(calls)}]"
    return re.escape(answer) if question.type == "regex" else answer


@lru_cache(maxsize=20_000)  # the review page recomputes the consensus after every override
def find_consensus(
    record: str, context: str, accepted_answers: tuple[str, ...], extracted_answers: tuple[str, ...]
) -> str | None:
    """Return the consensus of `extracted_answers`, or None if there is none or it is correct.

    The scorer compares the answers, so "1,200" and "$1200" agree.
    """
    from thinkworth.runner.scoring.scorer import score_reply

    question = Question.model_validate_json(record)
    if question.type != "json":  # an extracted answer is a value inside the reply, to which the schema does not apply
        question = question.model_copy(update={"response_format": None})

    def is_correct(text: str, *expected_answers: str) -> bool:
        reply = Reply(format_expected_answer(question, text) if question.type == "tool_call" else text)
        variant = question.model_copy(update={"context": context, "answers": expected_answers})
        return score_reply(variant, reply).outcome == "correct"

    shortest_answer = min(extracted_answers, key=len)
    if shortest_answer.endswith("…"):  # `shortest_answer` was truncated for storage, so the full answers may differ
        return None
    consensus = format_expected_answer(question, shortest_answer)
    is_unanimous = all(is_correct(answer, consensus) for answer in extracted_answers if answer != shortest_answer)
    return consensus if is_unanimous and not is_correct(shortest_answer, *question.answers, *accepted_answers) else None
