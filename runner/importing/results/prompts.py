"""Reduce the prompts of one question to the text that all configurations were sent."""

import re
from collections import defaultdict
from collections.abc import Sequence

from thinkworth.runner.importing.results.records import ImportedReply, ReplySource
from thinkworth.runner.questions.question import Question

_SENTENCE_END_PATTERN = re.compile(r"(?<=[.!?。！？\n])")


def get_prompt_key(question: Question) -> tuple[object, ...]:
    """Return the key that identifies a question without an id."""
    return question.context, question.question, question.choices, question.system, repr(question.history)


def remove_configuration_text(sources: Sequence[ReplySource]) -> None:
    """Remove the system text and earlier turns that differ between the replies to one question, such as "/no_think".

    The remainder matches the replies, reveals shared passages, and cannot identify a configuration to a judge.
    """
    groups: dict[object, list[tuple[int, ImportedReply]]] = defaultdict(list)
    for source_index, source in enumerate(sources):
        for reply in source.replies:
            question = reply.question
            groups[question.id or (question.context, question.question, question.choices)].append((source_index, reply))
    for entries in groups.values():
        first, *others = (reply.question for _, reply in entries)
        if all((other.system, other.history) == (first.system, first.history) for other in others):
            continue
        source_prompts = {(source_index, get_prompt_key(reply.question)) for source_index, reply in entries}
        if not first.id and len(source_prompts) > len(dict(entries)):
            continue  # one configuration has several of these prompts, so they are distinct questions
        history = tuple(turn for turn in first.history if all(turn in other.history for other in others))
        system = _intersect_sentences([reply.question.system or "" for _, reply in entries])
        for _, reply in entries:
            reply.question = reply.question.model_copy(update={"system": system or None, "history": history})


def _intersect_sentences(texts: Sequence[str]) -> str:
    """Return the sentences of the first of `texts` that all of them contain."""
    sentence_lists = list(map(_SENTENCE_END_PATTERN.split, dict.fromkeys(texts)))
    shared_sentences = set.intersection(*({"", *map(str.strip, sentences)} for sentences in sentence_lists))
    return "".join(sentence for sentence in sentence_lists[0] if sentence.strip() in shared_sentences).strip()
