"""Review data: outcome overrides and accepted answers."""

from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, NamedTuple

from sqlmodel import Session, col, select

from thinkworth.db.answers import OUTCOME
from thinkworth.db.preferences import HAS_OVERRIDE_ROW, PREFERENCE_QUESTIONS
from thinkworth.db.sql import Record, execute_sql, fetch_result, get_next_id, register_incoming
from thinkworth.db.store import Store, cache_until_write
from thinkworth.db.tables import AcceptedAnswer, Answer, AnswerId, Override, get_utc_now

if TYPE_CHECKING:
    import pandas as pd

_ID_COLUMNS = ", ".join(AnswerId._fields)
_HAS_USER_OVERRIDE = "(override IS NOT NULL AND NOT overridden_by_model)"
_IS_CHANGED_BY_USER = "a.outcome != 'error' AND (override IS DISTINCT FROM $outcome OR overridden_by_model)"


class QuestionUse(NamedTuple):
    run_id: int
    position: int  # the question's index in the run's question set


class StoredLabel(NamedTuple):
    """A user's override that is in effect."""

    configuration: int
    question: int
    repeat: int
    created_at: datetime


class _JudgeGrade(NamedTuple):
    configuration: int
    question: int
    repeat: int
    outcome: str
    judge: str


def add_overrides(
    store: Store,
    run_id: int,
    answer_ids: Sequence[AnswerId],
    outcome: str | None,
    author: str,
    *,
    by_model: bool = False,
) -> int:
    """Override the outcome of `answer_ids`, and return the updated count. `by_model` updates only pending reviews."""
    if not answer_ids:
        return 0
    condition = f"{OUTCOME} = 'review'" if by_model else _IS_CHANGED_BY_USER
    with store.begin_write(run_id) as session:
        return _insert_overrides(session, run_id, answer_ids, outcome, author, by_model, condition)


def _insert_overrides(
    session: Session,
    run_id: int,
    answer_ids: Sequence[AnswerId],
    outcome: str | None,
    author: str,
    by_model: bool,
    condition: str = "true",
) -> int:
    insert_sql = f"""INSERT INTO override BY NAME
        SELECT $first + row_number() OVER () - 1 AS id, run_id, {_ID_COLUMNS}, $outcome AS outcome,
            {OUTCOME} AS previous, $who AS who, $by_model AS by_model, $now AS created_at
        FROM answer a JOIN incoming USING ({_ID_COLUMNS}) WHERE run_id = $run_id AND {condition}"""
    join_condition = " AND ".join(f"answer.{name} = o.{name}" for name in ("run_id", *AnswerId._fields))
    update_sql = f"""UPDATE answer SET override = o.outcome, overridden_by_model = o.by_model
        FROM override o WHERE o.id >= $first AND {join_condition}"""
    with register_incoming(session, _build_id_columns(answer_ids)):
        first_id, now = get_next_id(session, Override), get_utc_now()
        execute_sql(
            session, insert_sql, first=first_id, run_id=run_id, outcome=outcome, who=author, by_model=by_model, now=now
        )
        return fetch_result(session, update_sql, first=first_id).to_value(int)


def list_latest_labels(store: Store, run_id: int, author: str, *, is_judged: bool) -> list[StoredLabel]:
    """Return the overrides still in effect that `author` saved last for one question.

    If `is_judged`, only those that replaced a judge's grade count, and otherwise only those that resolved a review.
    """
    query = f"""SELECT *, lag(if(by_model, who, NULL)) OVER history AS judge, lead(id) OVER history AS next_id
        FROM override WHERE run_id = $run_id
            AND question IN (SELECT question FROM override WHERE run_id = $run_id AND who = $author AND NOT by_model)
        WINDOW history AS (PARTITION BY {_ID_COLUMNS} ORDER BY id)
        QUALIFY next_id IS NULL AND who = $author AND NOT by_model AND outcome IS NOT NULL
            AND if($is_judged, judge IS NOT NULL, previous = 'review')"""
    latest_query = f"""SELECT {_ID_COLUMNS}, created_at FROM ({query})
        QUALIFY rank() OVER (ORDER BY created_at DESC, question) = 1"""
    return store.fetch_result(latest_query, run_id=run_id, author=author, is_judged=is_judged).to_rows(StoredLabel)


def remove_overrides(store: Store, run_id: int, answer_ids: Sequence[AnswerId], author: str) -> int:
    """Remove the overrides of `answer_ids`, and return the updated count.

    A judge's grade that a user's override replaced is restored, unless the rules have since decided the answer.
    """
    if not answer_ids:
        return 0
    grades_query = f"""SELECT {_ID_COLUMNS}, o.outcome, o.who AS judge
        FROM answer a JOIN incoming USING ({_ID_COLUMNS}) JOIN override o USING (run_id, {_ID_COLUMNS})
        WHERE run_id = $run_id AND a.outcome = 'review' AND a.override IS NOT NULL AND NOT a.overridden_by_model
            AND (o.by_model OR o.outcome IS NULL)
        QUALIFY row_number() OVER (PARTITION BY {_ID_COLUMNS} ORDER BY o.id DESC) = 1 AND o.by_model"""
    ids_by_grade: dict[tuple[str, str], list[AnswerId]] = {}
    with store.begin_write(run_id) as session:
        with register_incoming(session, _build_id_columns(answer_ids)):
            for grade in fetch_result(session, grades_query, run_id=run_id).to_rows(_JudgeGrade):
                ids_by_grade.setdefault((grade.outcome, grade.judge), []).append(AnswerId(*grade[:3]))
        removed_count = _insert_overrides(session, run_id, answer_ids, None, author, False, _IS_CHANGED_BY_USER)
        for (outcome, judge), graded_ids in ids_by_grade.items():
            _insert_overrides(session, run_id, graded_ids, outcome, judge, by_model=True)
    return removed_count


def has_compared_answer(store: Store, run_id: int, answer_ids: Sequence[AnswerId]) -> bool:
    """Return whether one of `answer_ids` is graded by comparison: it answers a `preference` question, with no grade."""
    query = f"""SELECT EXISTS (FROM answer a JOIN incoming USING ({_ID_COLUMNS}) WHERE run_id = $run_id
        AND a.question IN {PREFERENCE_QUESTIONS} AND a.grade IS NULL AND NOT {HAS_OVERRIDE_ROW})"""
    with store.begin_read() as session, register_incoming(session, _build_id_columns(answer_ids)):
        return fetch_result(session, query, run_id=run_id).to_value(bool)


def list_unchecked_grades(store: Store, run_id: int, question: int | None = None) -> list[AnswerId]:
    """Return the answers whose outcome is a judge's grade. Outcomes derived from comparisons are excluded."""
    query = f"""SELECT {_ID_COLUMNS} FROM answer a
        WHERE run_id = $run_id AND ($question IS NULL OR question = $question)
        AND overridden_by_model AND a.override IS NOT NULL AND {HAS_OVERRIDE_ROW}"""
    return store.fetch_result(query, run_id=run_id, question=question).to_rows(AnswerId)


def list_ungraded_answers(store: Store, run_id: int, question: int | None, *, has_pairs: bool) -> list[AnswerId]:
    """Return the answers pending review. If the run `has_pairs`, exclude those that are graded by comparison."""
    query = f"""SELECT {_ID_COLUMNS} FROM answer a
        WHERE run_id = $run_id AND ($question IS NULL OR question = $question)
        AND {OUTCOME} = 'review' AND (NOT $has_pairs OR {HAS_OVERRIDE_ROW}
            OR question NOT IN (FROM {PREFERENCE_QUESTIONS} WHERE $question IS NULL OR position = $question))"""
    return store.fetch_result(query, run_id=run_id, question=question, has_pairs=has_pairs).to_rows(AnswerId)


def count_active_overrides(store: Store, run_id: int) -> int:
    """Return the size of `get_active_overrides`."""
    query = f"SELECT count(*) FROM answer a WHERE run_id = $run_id AND a.override IS NOT NULL AND {HAS_OVERRIDE_ROW}"
    return store.fetch_result(query, run_id=run_id).to_value(int)


def list_scorer_outcomes(store: Store, run_id: int, answer_ids: Sequence[AnswerId]) -> list[str]:
    """Return the scorer's outcomes, ignoring overrides, for those of `answer_ids` that exist."""
    query = f"SELECT outcome FROM answer JOIN incoming USING ({_ID_COLUMNS}) WHERE run_id = $run_id"
    with store.begin_read() as session, register_incoming(session, _build_id_columns(answer_ids)):
        return fetch_result(session, query, run_id=run_id).to_list(str)


def _build_id_columns(answer_ids: Sequence[AnswerId]) -> dict[str, Sequence[int]]:
    return dict(zip(AnswerId._fields, zip(*set(answer_ids), strict=True), strict=True))


def get_answer(store: Store, run_id: int, answer_id: AnswerId) -> Answer:
    with store.begin_read() as session:
        return session.get_one(Answer, (run_id, *answer_id))


@cache_until_write
def list_overrides(store: Store, run_id: int, question: int | None = None) -> list[Override]:
    """Return the run's overrides, optionally only those for `question`, newest first."""
    query = select(Override).filter_by(run_id=run_id, **({} if question is None else {"question": question}))
    return store.fetch_models(query.order_by(col(Override.id).desc()))


def get_active_overrides(store: Store, run_id: int) -> dict[AnswerId, bool]:
    """Map each answer with an Override row in effect, newest first, to whether the judge made the override."""
    query = f"""SELECT {_ID_COLUMNS}, overridden_by_model FROM answer JOIN override o USING (run_id, {_ID_COLUMNS})
        WHERE run_id = $run_id AND answer.override IS NOT NULL GROUP BY ALL ORDER BY max(o.id) DESC"""
    result = store.fetch_result(query, run_id=run_id)
    by_model = (record["overridden_by_model"] for record in result.to_records())
    return dict(zip(result.to_rows(AnswerId), by_model, strict=True))


def load_reply_digests(store: Store, run_id: int, positions: Sequence[int]) -> pd.DataFrame:
    """Return each non-error answer's id, `override`, `is_by_user` and a `digest` of its visible reply."""
    query = f"""SELECT {_ID_COLUMNS}, override, NOT overridden_by_model AS is_by_user,
            hash(trim(content, E' \\t\\r\\n'), tool_calls, outcome = 'cut_off') AS digest
        FROM answer
        WHERE run_id = $run_id AND outcome != 'error' AND question IN (SELECT unnest($positions::INTEGER[]))"""
    return store.fetch_result(query, run_id=run_id, positions=list(positions)).to_frame()


def count_pending_reviews(store: Store, run_id: int) -> dict[int, int]:
    """Map each question to its count of answers pending review, in a deterministic shuffled order."""
    query = f"""SELECT question, count(*) FROM answer a WHERE run_id = $run_id AND {OUTCOME} = 'review'
                GROUP BY question ORDER BY hash(question, $run_id)"""
    return store.fetch_result(query, run_id=run_id).to_dict(int, int)


def find_unsolved_questions(store: Store, run_id: int, configuration_count: int) -> dict[int, list[str]]:
    """Map question position to distinct extracted answers, for questions that no configuration solved.

    Every configuration must have answered, and no answer may have a user's override. Open-ended questions have no
    expected value to dispute.
    """
    query = f"""SELECT question, list_sort(list_distinct(list(extracted))) FROM answer
                WHERE run_id = $run_id AND outcome IN ('correct', 'wrong', 'review') AND question NOT IN (
                    SELECT position FROM question WHERE set_id = (SELECT set_id FROM run WHERE id = $run_id)
                        AND (record ->> '$.type') IN ('reference', 'rubric', 'faithfulness', 'preference'))
                GROUP BY question
                HAVING count(DISTINCT configuration) = $configurations
                    AND NOT bool_or(outcome = 'correct' OR extracted IS NULL OR {_HAS_USER_OVERRIDE})"""
    return store.fetch_result(query, run_id=run_id, configurations=configuration_count).to_dict(int, list[str])


def get_question_digest(store: Store, set_id: int, position: int) -> str:
    query = "SELECT digest FROM question WHERE set_id = $set_id AND position = $position"
    return store.fetch_result(query, set_id=set_id, position=position).to_value(str)


def find_question_uses(store: Store, digest: str) -> list[QuestionUse]:
    """Return each planned question with `digest`, in any run."""
    query = """SELECT p.run_id, q.position FROM question q JOIN run r USING (set_id)
        JOIN planned_question p ON p.run_id = r.id AND p.question = q.position WHERE q.digest = $digest ORDER BY ALL"""
    return store.fetch_result(query, digest=digest).to_rows(QuestionUse)


def add_accepted_answer(store: Store, accepted_answer: AcceptedAnswer) -> None:
    with store.begin_write() as session:
        session.add(accepted_answer)


def delete_accepted_answer(store: Store, digest: str, text: str) -> AcceptedAnswer | None:
    """Delete and return the accepted answer `text` of question `digest`. Return None if it does not exist."""
    with store.begin_write() as session:
        if deleted_answer := session.get(AcceptedAnswer, (digest, text)):
            session.expunge(deleted_answer)
            query = "DELETE FROM accepted_answer WHERE question_digest = $digest AND answer = $text"
            execute_sql(session, query, digest=digest, text=text)
    return deleted_answer


def list_accepted_answers(store: Store, set_id: int) -> list[Record]:
    """Return the accepted answers for the questions of `set_id`, newest first."""
    query = """SELECT min(position) AS position, arg_min(id, position) AS id, question, answer, who, created_at
        FROM accepted_answer JOIN question ON digest = question_digest WHERE set_id = $set_id
        GROUP BY digest, question, answer, who, created_at ORDER BY created_at DESC"""
    return store.fetch_result(query, set_id=set_id).to_records()
