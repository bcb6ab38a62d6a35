"""Find the questions that are not independent: those of one group, one passage or one conversation."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import pairwise

from thinkworth.runner.questions.question import Question
from thinkworth.runner.questions.shared_passages import MIN_PASSAGE_BYTES, count_bytes, find_passage_keys

_MAX_BRANCH_COUNT = 2  # a short or ubiquitous turn that leads to more conversations is a greeting or an example

type _Turn = tuple[str, str]  # role and content
type _Exchange = tuple[_Turn, ...]


class DisjointSets:
    """Union-find over range(size). A set's root is its smallest index."""

    def __init__(self, size: int) -> None:
        self._parents = list(range(size))

    def find_root(self, index: int) -> int:
        while (parent := self._parents[index]) != index:
            self._parents[index] = self._parents[parent]
            index = self._parents[index]
        return index

    def merge_sets(self, indexes: Sequence[int]) -> None:
        roots = set(map(self.find_root, indexes))
        first_root = min(roots)
        for root in roots:
            self._parents[root] = first_root


def find_clusters(questions: Sequence[Question]) -> list[int]:
    """Return each question's cluster, as the index of the cluster's first question.

    `group` takes precedence over `context`. Questions with neither are clustered by their messages.
    """
    inferred_keys = iter(_infer_keys([question for question in questions if not (question.group or question.context)]))
    first_indexes: dict[Hashable, int] = {}
    return [
        first_indexes.setdefault(
            ("group", question.group) if question.group else question.context or next(inferred_keys), index
        )
        for index, question in enumerate(questions)
    ]


def _infer_keys(questions: Sequence[Question]) -> list[Hashable]:
    """Return a key for each question. A conversation has at most one passage, so that passages are never chained."""
    dialogues = list(map(_list_turns, questions))
    conversations = DisjointSets(len(questions))
    first_indexes: dict[Hashable, int] = {}
    for index, (question, turns) in enumerate(zip(questions, dialogues, strict=True)):
        identity = (question.system, question.answers, question.choices, *turns, *question.variables.items())
        if (first_index := first_indexes.setdefault(identity, index)) != index:
            conversations.merge_sets([first_index, index])
    for indexes in _iter_related_requests(dialogues):
        conversations.merge_sets(indexes)

    roots = list(map(conversations.find_root, range(len(questions))))
    texts_by_root: dict[int, list[str]] = defaultdict(list)
    for root, question, turns in zip(roots, questions, dialogues, strict=True):
        texts_by_root[root] += [question.system or "", *question.variables.values()]
        texts_by_root[root] += [content for role, content in turns if role != "assistant"]
    passage_keys = dict(zip(texts_by_root, find_passage_keys(list(texts_by_root.values())), strict=True))
    return [root if passage_keys[root] is None else ("passage", passage_keys[root]) for root in roots]


def _list_turns(question: Question) -> list[_Turn]:
    messages = (*question.history, {"role": "user", "content": question.question}, *question.trailing_turns)
    return [(str(turn.get("role")), str(turn.get("content") or turn.get("tool_calls") or "")) for turn in messages]


def _iter_related_requests(dialogues: Sequence[Sequence[_Turn]]) -> Iterator[list[int]]:
    """Yield lists of indexes of `dialogues` that share an earlier exchange."""
    if all(len(turns) == 1 for turns in dialogues):
        return
    exchange_lists = list(map(_list_exchanges, dialogues))
    earlier_exchanges = {exchange for exchanges in exchange_lists for exchange in exchanges[:-1]}
    indexes_by_exchange: dict[_Exchange, list[int]] = defaultdict(list)
    branch_counts: Counter[_Exchange] = Counter()
    successors: dict[_Exchange, set[_Exchange]] = defaultdict(set)
    conversation_count = 0
    for index, exchanges in enumerate(exchange_lists):
        is_last_request = exchanges[-1] not in earlier_exchanges
        conversation_count += is_last_request
        for exchange, successor in pairwise(exchanges):
            successors[exchange].add(successor)
        for exchange in earlier_exchanges.intersection(exchanges):
            indexes_by_exchange[exchange].append(index)
            branch_counts[exchange] += is_last_request
    for exchange, indexes in indexes_by_exchange.items():
        is_short = sum(count_bytes(content) for _, content in exchange) < MIN_PASSAGE_BYTES
        branch_count = max(branch_counts[exchange], len(successors[exchange]))
        is_generic = is_short or 2 * branch_count > conversation_count
        if branch_count <= _MAX_BRANCH_COUNT or not is_generic:
            yield indexes


def _list_exchanges(turns: Sequence[_Turn]) -> list[_Exchange]:
    """List each user or tool turn with the two turns before it, which also match if older turns were truncated."""
    dialogue = [turn for turn in turns if turn[0] != "system"]
    return [
        tuple(dialogue[max(index - 2, 0) : index + 1])
        for index, (role, _) in enumerate(dialogue)
        if role != "assistant"
    ]
