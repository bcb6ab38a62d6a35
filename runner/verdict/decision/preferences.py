"""Convert pairwise preferences to outcomes: an answer is correct if it loses none of the selected comparisons.

For one pair, the gain is then its wins minus its losses.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from thinkworth.runner.verdict.decision.pairs import Pair
from thinkworth.runner.verdict.inputs import AnalysisInput
from thinkworth.runner.verdict.statistics.clustered_scores import Floats

_UNIT_COLUMNS = ["question", "repeat"]


def has_preferences(inputs: AnalysisInput) -> bool:
    return inputs.preferences is not None and bool(inputs.answers["is_preference"].any())


def has_only_preferences(inputs: AnalysisInput) -> bool:
    return has_preferences(inputs) and bool(inputs.answers["is_preference"].all())


def resolve_preferences(inputs: AnalysisInput, pairs: Sequence[Pair]) -> AnalysisInput:
    """Return `inputs` with the outcome, judge's grade and label that the comparisons of `pairs` give each answer."""
    if inputs.preferences is None or not has_preferences(inputs):
        return inputs
    answers, names = inputs.answers.reset_index(drop=True), [info.name for info in inputs.configurations]
    is_resolved = answers["is_preference"] & answers["is_comparable"]
    replies = answers[answers["is_preference"] & (answers["outcome"] != "error")]
    replies = replies[[*_UNIT_COLUMNS, "is_comparable", "reply_hash"]].assign(
        position=pd.Index(names).get_indexer(pd.Index(replies["configuration"].astype(object))), row=replies.index
    )
    positions = [(names.index(pair.baseline.name), names.index(pair.candidate.name)) for pair in pairs]
    opponents = pd.DataFrame([*positions, *(pair[::-1] for pair in positions)], columns=["position", "position_other"])
    comparisons = replies[replies["is_comparable"]].merge(opponents.astype(np.int64))
    comparisons = comparisons.merge(
        replies.rename(columns={"position": "position_other"}),
        on=[*_UNIT_COLUMNS, "position_other"],
        suffixes=("", "_other"),
    )
    needs_preference = comparisons["is_comparable_other"] & (
        comparisons["reply_hash"] != comparisons["reply_hash_other"]
    )
    grade, label = (
        np.where(needs_preference, _look_up_results(comparisons, inputs.preferences, by_model=by_model), np.nan)
        for by_model in (True, False)
    )
    # An ungraded comparison is 0.5, so that the minimum is a loss, else ungraded, else no loss.
    result = np.where(needs_preference, np.nan_to_num(np.where(np.isnan(label), grade, label), nan=0.5), 1)
    columns = {
        "result": result,
        "grade": np.where(np.isnan(grade), result, grade),
        "lacks_grade": np.isnan(grade),
        "is_labelled": np.isnan(grade) | np.isfinite(label),
    }
    minima = pd.DataFrame(columns).astype(np.float64).groupby(comparisons["row"].to_numpy()).min()
    minima = minima.reindex(answers.index)
    outcomes = minima["result"].map({0.0: "wrong", 1.0: "correct"}).fillna("review")
    is_judged = (minima["lacks_grade"] == 0) & (outcomes != "review")
    answers = answers.assign(
        outcome=answers["outcome"].astype(object).mask(is_resolved, outcomes),
        judge_correct=answers["judge_correct"].mask(is_resolved, (minima["grade"] > 0).astype(float).where(is_judged)),
        is_labelled=answers["is_labelled"].mask(is_resolved, minima["is_labelled"] == 1),
    )
    return replace(inputs, answers=answers)


def _look_up_results(comparisons: pd.DataFrame, preferences: pd.DataFrame, *, by_model: bool) -> Floats:
    """Return 0 for each comparison that the answer lost, 1 for a win or a tie, and NaN if there is no preference."""
    position, other_position = comparisons["position"], comparisons["position_other"]
    keys = comparisons[_UNIT_COLUMNS].assign(
        first=np.minimum(position, other_position), second=np.maximum(position, other_position)
    )
    rows = keys.merge(preferences[preferences["by_model"] == by_model], how="left")
    advantage = rows["advantage"].to_numpy(np.float64) * np.sign(other_position - position).to_numpy()
    results: Floats = np.where(np.isnan(advantage), np.nan, advantage >= 0)
    return results
