"""One question as a reviewer sees it. Nothing in a task identifies a configuration or reveals a judge's grade."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from thinkworth.db.preferences import ComparisonId
from thinkworth.db.tables import Answer, AnswerId
from thinkworth.runner.questions.question import JUDGED_TYPES, Question
from thinkworth.runner.service.review.candidates import blind_replies
from thinkworth.runner.service.review.sample import PendingLabels, get_answer_ids


class TaskReply(BaseModel):
    id: str  # a hash of the question's position and the visible reply
    text: str
    tool_calls: str | None
    extracted: str | None = None  # `extracted` and `why` are the scorer's, and are omitted for open-ended questions
    why: str = ""
    pending_count: int = 0  # unlabelled answers with this reply; always 0 in a pair
    label: str | None = None  # a user's label, if `pending_count` is 0


class LabelTask(BaseModel):
    position: int
    question: Question
    kind: Literal["pair", "replies"]  # compare two replies, or label each reply as correct or wrong
    replies: list[TaskReply]
    pair_count: int  # distinct pairs of this question that are still unlabelled


class BlindedQuestion:
    """One question's distinct replies and pending labels, addressed by reply id."""

    def __init__(self, position: int, question: Question, answers: Sequence[Answer], pending: PendingLabels) -> None:
        self._position, self._question = position, question
        self._answers = {AnswerId.from_answer(answer): answer for answer in answers}
        # Replies are displayed in id order. Without the position, a stock reply would always be on the same side.
        self._replies = {
            hashlib.blake2b(f"{position}:{reply.digest}".encode(), digest_size=8).hexdigest(): reply
            for reply in blind_replies(answer for answer in answers if answer.outcome != "error")
        }
        self.reply_ids = {
            answer_id: reply_id for reply_id, reply in self._replies.items() for answer_id in reply.answers
        }
        self.pending_answers: dict[str, list[AnswerId]] = {}
        for answer_id in pending.answers:
            self.pending_answers.setdefault(self.reply_ids[answer_id], []).append(answer_id)
        self.pending_pairs: dict[tuple[str, ...], list[ComparisonId]] = {}  # keyed by sorted reply ids
        for comparison in pending.comparisons:
            pair = sorted(self.reply_ids[answer_id] for answer_id in get_answer_ids(comparison))
            self.pending_pairs.setdefault(tuple(pair), []).append(comparison)

    def build_task(self) -> LabelTask:
        if self.pending_pairs:
            replies = [self._build_reply(reply_id) for reply_id in min(self.pending_pairs)]
        else:
            all_replies = map(self._build_reply, sorted(self._replies))
            replies = [reply for reply in all_replies if reply.pending_count or reply.label]
        return LabelTask(
            position=self._position,
            question=self._question,
            kind="pair" if self.pending_pairs else "replies",
            replies=replies,
            pair_count=len(self.pending_pairs),
        )

    def list_answers(self, reply_id: str) -> list[Answer]:
        return [self._answers[answer_id] for answer_id in self._replies[reply_id].answers]

    def _build_reply(self, reply_id: str) -> TaskReply:
        blinded_reply = self._replies[reply_id]
        reply = TaskReply(id=reply_id, text=blinded_reply.text, tool_calls=blinded_reply.tool_calls)
        if self._question.type not in JUDGED_TYPES:
            reply.extracted, reply.why = blinded_reply.extracted, blinded_reply.why
        if not self.pending_pairs:
            reply.pending_count = len(self.pending_answers.get(reply_id, ()))
            labels = (answer.override for answer in self.list_answers(reply_id) if not answer.overridden_by_model)
            reply.label = None if reply.pending_count else next(filter(None, labels), None)
        return reply
