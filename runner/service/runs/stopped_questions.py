"""Planned questions that early stopping left unasked."""

import json

from thinkworth.db import runs
from thinkworth.db.runs import CategorySize
from thinkworth.db.store import Store
from thinkworth.runner.service.runs.lifecycle import load_run, parse_stops


def count_stopped_questions(store: Store, run_id: int) -> int:
    return sum(size.question_count for size in _list_stopped_sizes(store, run_id))


def postpone_stops(store: Store, run_id: int, question_count: int) -> None:
    """Move the stops to a later block, so that a resumed run asks `question_count` more, rounded up to whole blocks."""
    stop_blocks = parse_stops(load_run(store, run_id))
    for size in _list_stopped_sizes(store, run_id):
        question_count -= size.question_count
        if question_count <= 0:
            stop_blocks = {category: max(block, size.block + 1) for category, block in stop_blocks.items()}
            break
    runs.update_run(store, run_id, stops=json.dumps(stop_blocks))


def _list_stopped_sizes(store: Store, run_id: int) -> list[CategorySize]:
    """Return the question counts at or after each category's stop, in block order."""
    if not (stop_blocks := parse_stops(load_run(store, run_id))):
        return []
    sizes = runs.get_category_sizes(store, run_id)
    return sorted(size for size in sizes if size.block >= stop_blocks.get(size.category, size.block + 1))
