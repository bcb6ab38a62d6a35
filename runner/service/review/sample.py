"""The answers that await a user's label, in random order: the sample of a judge's grades, and the ungraded queue."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from thinkworth.db import grading, preferences, reviews
from thinkworth.db.preferences import ComparisonId
from thinkworth.db.store import Store
from thinkworth.db.tables import AnswerId
from thinkworth.runner.runs.preference_pairs import list_preference_pairs
from thinkworth.runner.runs.spec import RunSpec

LabelSource = Literal["sample", "queue"]  # answers that a judge graded, or answers that nobody has graded


@dataclass(frozen=True)
class PendingLabels:
    answers: list[AnswerId]  # answers to label as correct or wrong
    comparisons: list[ComparisonId]

    def count_answers(self) -> Counter[int]:
        """Return the number of distinct answers involved, by question position."""
        compared_ids = (answer_id for comparison in self.comparisons for answer_id in get_answer_ids(comparison))
        return Counter(answer_id.question for answer_id in {*self.answers, *compared_ids})


@dataclass(frozen=True)
class ServingOrder:
    pending_counts: dict[int, int]  # unlabelled answers by question position; a sample includes its labelled questions
    required_count: int  # the questions after this many are optional


def get_answer_ids(comparison: ComparisonId) -> tuple[AnswerId, AnswerId]:
    question, repeat, first, second = comparison
    return AnswerId(first, question, repeat), AnswerId(second, question, repeat)


def load_pending_labels(
    store: Store, run_id: int, spec: RunSpec, source: LabelSource, position: int | None = None
) -> PendingLabels:
    """Load what `source` still needs, for the whole run or only for the question at `position`."""
    if source == "sample":
        return PendingLabels(
            reviews.list_unchecked_grades(store, run_id, position),
            preferences.list_unchecked_comparisons(store, run_id, position),
        )
    pairs = list_preference_pairs(spec)
    return PendingLabels(
        reviews.list_ungraded_answers(store, run_id, position, has_pairs=bool(pairs)),
        preferences.list_open_comparisons(store, run_id, pairs, position),
    )


def load_serving_order(store: Store, run_id: int, spec: RunSpec, source: LabelSource) -> ServingOrder:
    """Load the questions of `source`: the required ones in random order, then the optional ones in random order."""
    import numpy as np

    from thinkworth.runner.verdict.statistics.label_sample import compute_sample_keys

    counts = load_pending_labels(store, run_id, spec, source).count_answers()
    groups = _list_sample_frame(store, run_id, spec) if source == "sample" else (list(counts), [])
    positions = [group[index] for group in groups for index in np.argsort(compute_sample_keys(group, spec.seed))]
    return ServingOrder({position: counts[position] for position in positions}, len(groups[0]))


def _list_sample_frame(store: Store, run_id: int, spec: RunSpec) -> tuple[list[int], list[int]]:
    """Return the positions of the judge-graded questions: the required ones, and the optional ones.

    Identical replies contribute no gain, so they are optional unless the run's verdict uses an absolute accuracy.
    """
    if (grades := grading.load_grades(store, run_id)) is None:
        return [], []
    comparisons = grading.load_preferences(store, run_id)
    positions = {
        *grades.loc[grades["judge_correct"].notna(), "question"],
        *comparisons.loc[comparisons["by_model"], "question"],
    }
    optional_positions: set[int] = set()
    if len(spec.configurations) > 1 and spec.criteria.accuracy_floor is None:
        reply_counts = grades.groupby("question")["reply_hash"].nunique()
        optional_positions = positions.difference(reply_counts.index[reply_counts > 1])
    return list(positions - optional_positions), list(optional_positions)
