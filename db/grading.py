"""Queries for the answers that a judge or a custom scorer grades, and for pairwise preferences."""

from typing import TYPE_CHECKING

from thinkworth.db.answers import RUN_ANSWERS
from thinkworth.db.preferences import IS_COMPARABLE, PREFERENCE_QUESTIONS, REPLY_DIGEST
from thinkworth.db.sql import Record
from thinkworth.db.store import Store
from thinkworth.db.tables import PENDING_REASON

if TYPE_CHECKING:
    import pandas as pd

_HISTORY = """SELECT configuration, question, repeat,
    arg_max_null(outcome, id) FILTER (by_model OR outcome IS NULL) AS judge_outcome,
    arg_max_null(if(by_model, who, NULL), id) FILTER (by_model OR outcome IS NULL) AS judge
    FROM override WHERE run_id = $run_id GROUP BY ALL"""


def load_grades(store: Store, run_id: int) -> pd.DataFrame | None:
    """Load the answers to each question that is of type `preference` or that a judge graded. None if there is none.

    Columns: the answer's id; `judge` and `judge_correct` (1 or 0), null unless a judge's grade applies or a user
    replaced it; `is_labelled` (a user overrode it); `is_preference` (its outcome depends on comparisons);
    `is_comparable` (it is a complete reply); and `reply_hash`, shared by equal, non-empty replies with one grade.
    """
    positions_query = f"SELECT question FROM override WHERE run_id = $run_id AND by_model UNION {PREFERENCE_QUESTIONS}"
    if not (positions := store.fetch_result(positions_query, run_id=run_id).to_list(int)):
        return None
    is_judged = "a.override IS NOT NULL AND (a.overridden_by_model OR a.outcome = 'review')"
    query = f"""WITH history AS ({_HISTORY}), replies AS (
            SELECT a.* FROM {RUN_ANSWERS} AND a.question IN (SELECT unnest($positions::INTEGER[])))
        SELECT configuration, question, repeat, if({is_judged}, judge, NULL) AS judge,
            if({is_judged}, judge_outcome = 'correct', NULL)::DOUBLE AS judge_correct,
            a.override IS NOT NULL AND NOT a.overridden_by_model AS is_labelled,
            question IN {PREFERENCE_QUESTIONS} AND a.grade IS NULL AND history.question IS NULL AS is_preference,
            {IS_COMPARABLE} AS is_comparable,
            (hash({REPLY_DIGEST}, a.outcome = 'cut_off', if({is_judged}, judge_outcome, NULL),
                if(answer_chars = 0 AND tool_calls IS NULL, configuration, -1)) >> 12)::DOUBLE AS reply_hash
        FROM replies a LEFT JOIN history USING (configuration, question, repeat)"""
    return store.fetch_result(query, run_id=run_id, positions=positions).to_frame()


def load_preferences(store: Store, run_id: int) -> pd.DataFrame:
    """Load each comparison. `advantage` is 1 if the first configuration won, -1 if the second did, and 0 for a tie."""
    query = """SELECT question, repeat, "first", "second", by_model, who,
        CASE winner WHEN 'first' THEN 1 WHEN 'second' THEN -1 ELSE 0 END AS advantage
        FROM preference WHERE run_id = $run_id"""
    return store.fetch_result(query, run_id=run_id).to_frame()


def load_complete_replies(store: Store, run_id: int) -> list[Record]:
    """Load the replies that are not failed, cut off or empty."""
    query = """SELECT configuration, question, repeat, content, starts_in_thinking, tool_calls FROM answer
        WHERE run_id = $run_id AND outcome IN ('correct', 'wrong', 'review') ORDER BY question, configuration, repeat"""
    return store.fetch_result(query, run_id=run_id).to_records()


def count_pending_answers(store: Store, run_id: int) -> int:
    """Count the answers that await the run's custom scorer."""
    query = "SELECT count(*) FROM answer WHERE run_id = $run_id AND outcome = 'review' AND why = $reason"
    return store.fetch_result(query, run_id=run_id, reason=PENDING_REASON).to_value(int)
