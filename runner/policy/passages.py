"""Distinguish a prompt that recurs in traffic from a passage, which live requests will not repeat."""

from collections import Counter
from collections.abc import Sequence

from thinkworth.runner.questions.question import Question

MIN_RECURRING_COUNT = 10
MIN_INDEPENDENT_SHARE = 0.25


def split_recurring_prompts(questions: Sequence[Question], passages: Sequence[int]) -> list[int]:
    """Return each question's passage index, with a passage of its own for each distinct use of a recurring prompt.

    Where many questions share nothing, the set is a sample of requests and not a list of questions per document. Text
    that many of them contain is then a prompt's boilerplate, which fresh requests contain too. A context, a group and
    a conversation always remain one passage.
    """
    sizes = Counter(passages)
    has_independent_sample = list(sizes.values()).count(1) >= MIN_INDEPENDENT_SHARE * len(passages)
    recurring_passages = {
        passage for passage, size in sizes.items() if has_independent_sample and size >= MIN_RECURRING_COUNT
    }
    for question, passage in zip(questions, passages, strict=True):
        if question.context or question.group or question.history or question.trailing_turns:
            recurring_passages.discard(passage)
    indexes: dict[tuple[int, str], int] = {}
    return [
        indexes.setdefault((passage, question.question if passage in recurring_passages else ""), len(indexes))
        for question, passage in zip(questions, passages, strict=True)
    ]
