"""Plan the order of a run's questions.

Passages are shuffled into blocks, and scheduling reorders only within a block. The leading complete blocks are
therefore a random sample, independent of reply latency.
"""

import hashlib
import random
from collections.abc import Sequence
from itertools import count

from thinkworth.db.tables import PlanEntry
from thinkworth.runner.llama.server.sizing import MAX_SLOTS
from thinkworth.runner.questions.clusters import find_clusters
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.spec import RunSpec

MAX_BLOCK_SIZE = 32
MIN_BLOCKS = 8
# Early stopping is tested after each block. Geometric growth keeps the number of tests small in a long run.
INITIAL_BLOCK_SIZE, BLOCK_GROWTH = 8, 1 / 16
FIRST_ROUND_SIZE = 24  # question count


def plan_run(spec: RunSpec, questions: Sequence[Question], old_plan: Sequence[PlanEntry] = ()) -> list[PlanEntry]:
    # Long replies start first only within a block, so a block must be able to fill a managed server's slots.
    is_managed = all(configuration.model and not configuration.server for configuration in spec.configurations)
    min_size = (spec.slots or MAX_SLOTS) if is_managed and not spec.solo else 1
    options = {"can_stop_early": spec.can_stop_early, "has_small_first_block": spec.early_plot}
    return plan_questions(questions, spec.seed, old_plan, min_block_size=min_size, **options)


def plan_questions(
    questions: Sequence[Question],
    seed: int,
    old_plan: Sequence[PlanEntry] = (),
    *,
    min_block_size: int = 1,
    can_stop_early: bool = False,
    has_small_first_block: bool = False,
) -> list[PlanEntry]:
    """Return entries for the questions not in `old_plan`, in new blocks after its last block.

    With `has_small_first_block`, block 0 ends as soon as it has every category.
    """
    clusters = find_clusters(questions)
    positions_by_passage: dict[int, list[int]] = {}
    for position in range(len(old_plan), len(questions)):
        positions_by_passage.setdefault(clusters[position], []).append(position)
    passage_keys = list(positions_by_passage)
    random.Random(seed).shuffle(passage_keys)

    passage_ids = {clusters[entry.question]: entry.passage for entry in old_plan}
    unused_ids = count(max((entry.passage + 1 for entry in old_plan), default=0))
    block = max((entry.block + 1 for entry in old_plan), default=0)
    block_size = min(MAX_BLOCK_SIZE, max(min_block_size, (len(questions) - len(old_plan)) / MIN_BLOCKS))
    entries: list[PlanEntry] = []
    block_start, missing_categories = 0, {question.category for question in questions}
    for key in passage_keys:
        passage = passage_ids[key] if key in passage_ids else next(unused_ids)
        entries += [PlanEntry(position, passage, block) for position in positions_by_passage[key]]
        growing_size = max(INITIAL_BLOCK_SIZE, (len(old_plan) + block_start) * BLOCK_GROWTH)
        is_full = len(entries) - block_start >= (growing_size if can_stop_early else block_size)
        if has_small_first_block and block == 0:
            missing_categories -= {questions[position].category for position in positions_by_passage[key]}
            is_full |= not missing_categories
        if is_full:
            block, block_start = block + 1, len(entries)
    return entries


def compute_round_ends(plan: Sequence[PlanEntry]) -> list[int]:
    """Return the block counts at which to switch servers. Geometric growth balances groups with few model reloads."""
    blocks, question_count, round_ends = sorted(entry.block for entry in plan), FIRST_ROUND_SIZE, []
    while question_count < len(blocks):
        round_ends.append(blocks[question_count - 1] + 1)
        question_count += question_count // 2
    return sorted({*round_ends, blocks[-1] + 1})


def to_columns(entries: Sequence[PlanEntry]) -> dict[str, list[int]]:
    return {name: [entry[index] for entry in entries] for index, name in enumerate(PlanEntry._fields)}


def derive_request_seed(run_seed: int, question_id: str, repeat: int) -> int:
    """Derive a seed common to all configurations. It has 31 bits, since 2**32 - 1 means random to llama-server."""
    digest = hashlib.blake2b(f"{run_seed}/{question_id}/{repeat}".encode(), digest_size=4).digest()
    return int.from_bytes(digest) >> 1
