"""What a running run shows before its analysis can: bounds on the results of its first block."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from thinkworth.db import answers, runs
from thinkworth.db.store import Store
from thinkworth.runner.runs.protocol import LiveReply
from thinkworth.runner.runs.spec import RunSpec

_WRONG_OUTCOMES = ("wrong", "cut_off", "no_answer")


@dataclass(frozen=True)
class OutcomeCounts:
    correct: int
    wrong: int
    unknown: int  # unfinished, failed or in review

    @property
    def total(self) -> int:
        return self.correct + self.wrong + self.unknown


@dataclass(frozen=True)
class BlockBounds:
    """One configuration's results on every planned answer of the block, so that short replies are not favoured."""

    name: str
    thinking: str | None
    overall: OutcomeCounts
    categories: dict[str, OutcomeCounts]
    min_tokens: float  # lower bound on the mean reply length


def compute_first_block_bounds(
    store: Store, run_id: int, spec: RunSpec, replies: Sequence[LiveReply]
) -> list[BlockBounds]:
    """Return the bounds of each configuration that has an answer or a streaming reply in block 0."""
    sizes = {
        category: question_count * spec.repeats
        for block, category, question_count in runs.get_category_sizes(store, run_id)
        if block == 0
    }
    metrics, bounds = answers.load_metrics(store, run_id).query("block == 0"), []
    for position, configuration in enumerate(spec.configurations):
        rows = metrics[metrics["configuration"] == position]
        stored_ids = set(zip(rows["question"], rows["repeat"], strict=True))
        streamed_counts = [
            reply.token_count
            for reply in replies
            if (reply.configuration, reply.block) == (position, 0) and (reply.question, reply.repeat) not in stored_ids
        ]
        if stored_ids or streamed_counts:
            categories = {
                category: _count_outcomes(Counter(rows["outcome"][rows["category"] == category]), size)
                for category, size in sizes.items()
            }
            overall = _count_outcomes(Counter(rows["outcome"]), sum(sizes.values()))
            min_tokens = (float(rows["completion_tokens"].sum()) + sum(streamed_counts)) / overall.total
            bounds.append(BlockBounds(configuration.name, configuration.thinking, overall, categories, min_tokens))
    return bounds


def _count_outcomes(outcomes: Counter[str], planned_count: int) -> OutcomeCounts:
    wrong_count = sum(outcomes[outcome] for outcome in _WRONG_OUTCOMES)
    return OutcomeCounts(outcomes["correct"], wrong_count, planned_count - outcomes["correct"] - wrong_count)
