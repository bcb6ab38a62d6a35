"""Overrides shared between identical replies, so that reviewing only one of two runs is not reported as a change."""

from collections.abc import Sequence

import pandas as pd

from thinkworth.db import reviews
from thinkworth.db.runs import SharedQuestion
from thinkworth.db.store import Store


class SharedOverrides:
    """Two runs' replies to the shared questions that have an override in either run."""

    def __init__(self, store: Store, run_ids: tuple[int, int], shared_questions: Sequence[SharedQuestion]) -> None:
        old_positions, new_positions = (
            {answer_id.question for answer_id in reviews.get_active_overrides(store, run_id)} for run_id in run_ids
        )
        pairs = [pair for pair in shared_questions if pair.before in old_positions or pair.after in new_positions]
        self._replies: list[pd.DataFrame] = []
        for run_index, run_id in enumerate(run_ids if pairs else ()):
            indexes = {pair.after if run_index else pair.before: index for index, pair in enumerate(pairs)}
            replies = reviews.load_reply_digests(store, run_id, list(indexes)).astype({"override": object})
            self._replies.append(replies.assign(side=run_index, shared_index=replies["question"].map(indexes)))

    def apply_overrides(
        self, answers: Sequence[pd.DataFrame], configurations: tuple[int, int]
    ) -> tuple[list[pd.DataFrame], int]:
        """Apply one override, in both frames of `answers`, to each reply that both `configurations` produced.

        A user's override takes precedence over a judge's, then the later run's over the earlier's. Also return the
        number of changed outcomes.
        """
        if not self._replies:
            return list(answers), 0
        pairs = zip(self._replies, configurations, strict=True)
        replies = pd.concat([frame[frame["configuration"] == position] for frame, position in pairs], ignore_index=True)
        groups = replies.sort_values(["is_by_user", "side", "repeat"]).groupby(["shared_index", "digest"])
        replies["override"] = groups["override"].transform("last").where(groups["side"].transform("nunique") == 2)
        new_frames, changed_count = [], 0
        for run_index, frame in enumerate(answers):
            reply_rows = frame[["question", "repeat"]].merge(replies[replies["side"] == run_index], how="left")
            overrides = reply_rows["override"].to_numpy()
            outcomes = frame["outcome"].astype(object).where(pd.isna(overrides), overrides)
            changed_count += int((outcomes != frame["outcome"].astype(object)).sum())
            new_frames.append(frame.assign(outcome=outcomes))
        return new_frames, changed_count
