"""Pairwise preferences, and the outcomes that they imply for the answers to `preference` questions.

An answer is correct if it lost none of its comparisons, and wrong if it lost one. These outcomes serve lists and
exports. The analysis reads the preferences themselves. An answer that has a ready-made grade or an Override row is
graded on its own, and is never compared.
"""

from collections.abc import Sequence
from typing import NamedTuple

from sqlmodel import Session, col, select

from thinkworth.db.sql import execute_sql, register_incoming
from thinkworth.db.store import Store
from thinkworth.db.tables import Position, Preference

ConfigurationPairs = Sequence[tuple[int, int]]  # configuration positions, the lower first

UNCONTESTED_REASON = "It needs no comparison: every other reply is identical, cut off or empty."
_CONTESTED_REASON = "It is graded by comparison with the other replies."
# SQL on the answer alias `a`. The visible reply is a suffix of `content`, unless the model ran past its turn.
REPLY_DIGEST = """hash(a.answer_chars, a.extracted, a.tool_calls,
    if(a.role_bleed, a.content, right(rtrim(a.content, E' \\t\\r\\n'), a.answer_chars)))"""
HAS_OVERRIDE_ROW = """EXISTS (FROM override o WHERE o.run_id = $run_id
    AND o.configuration = a.configuration AND o.question = a.question AND o.repeat = a.repeat)"""
IS_COMPARABLE = f"((a.outcome = 'review' OR a.why = '{UNCONTESTED_REASON}') AND NOT {HAS_OVERRIDE_ROW})"
# `contains` avoids parsing the JSON of most records. A custom scorer grades each reply on its own.
PREFERENCE_QUESTIONS = """(SELECT position FROM question
    WHERE set_id = (SELECT set_id FROM run WHERE id = $run_id AND (spec ->> '$.configurations[0].scorer') IS NULL)
    AND if(contains(record, '"preference"'), (record ->> '$.type') = 'preference', false))"""
_MATCHES_COMPARISON = "p.question = c.question AND p.repeat = c.repeat AND p.first = c.first AND p.second = c.second"


class ComparisonId(NamedTuple):
    """Identifies one pair of answers within a run."""

    question: Position
    repeat: Position
    first: Position  # the lower configuration position
    second: Position

    @classmethod
    def from_preference(cls, preference: Preference) -> ComparisonId:
        return cls(preference.question, preference.repeat, preference.first, preference.second)


def save_preferences(
    store: Store, run_id: int, rows: Sequence[Preference], pairs: ConfigurationPairs | None = None
) -> None:
    """Insert or replace `rows`, and refresh their questions' outcomes in the same transaction."""
    if not (unique_rows := {(ComparisonId.from_preference(row), row.by_model): row for row in rows}.values()):
        return
    columns = {name: [getattr(row, name) for row in unique_rows] for name in Preference.model_fields}
    with store.begin_write(run_id) as session:
        with register_incoming(session, columns | {"run_id": [run_id] * len(unique_rows)}):
            execute_sql(session, "INSERT OR REPLACE INTO preference BY NAME FROM incoming")
        _update_outcomes(session, run_id, pairs, columns["question"])


def delete_user_preferences(
    store: Store, run_id: int, comparison_ids: Sequence[ComparisonId], pairs: ConfigurationPairs | None = None
) -> None:
    """Delete the users' rows for `comparison_ids`, so that the judge's rows apply again."""
    if not comparison_ids:
        return
    columns = dict(zip(ComparisonId._fields, zip(*comparison_ids, strict=True), strict=True))
    statement = f"""DELETE FROM preference p USING incoming c
        WHERE p.run_id = $run_id AND NOT p.by_model AND {_MATCHES_COMPARISON}"""
    with store.begin_write(run_id) as session:
        with register_incoming(session, columns):
            execute_sql(session, statement, run_id=run_id)
        _update_outcomes(session, run_id, pairs, columns["question"])


def delete_judge_preferences(store: Store, run_id: int, pairs: ConfigurationPairs | None = None) -> None:
    with store.begin_write(run_id) as session:
        execute_sql(session, "DELETE FROM preference WHERE run_id = $run_id AND by_model", run_id=run_id)
        _update_outcomes(session, run_id, pairs)


def count_judge_preferences(store: Store, run_id: int) -> int:
    query = "SELECT count(*) FROM preference WHERE run_id = $run_id AND by_model"
    return store.fetch_result(query, run_id=run_id).to_value(int)


def list_preferences(store: Store, run_id: int, question: int | None = None) -> list[Preference]:
    """Return the run's preferences, optionally only those for `question`. A user's row follows the judge's."""
    query = select(Preference).filter_by(run_id=run_id, **({} if question is None else {"question": question}))
    return store.fetch_models(query.order_by(*ComparisonId._fields, col(Preference.by_model).desc()))


def list_open_comparisons(
    store: Store, run_id: int, pairs: ConfigurationPairs, question: int | None = None
) -> list[ComparisonId]:
    """Return the `pairs` of different, complete replies that neither a judge nor a user has compared."""
    query = f"""WITH {_select_replies(question is not None)},
        c AS (SELECT question, repeat, own.configuration AS first, other.configuration AS second
            FROM reply own JOIN reply other USING (question, repeat)
            WHERE own.configuration < other.configuration AND own.is_comparable AND other.is_comparable
                AND own.digest != other.digest AND {_match_pairs(pairs)})
        FROM c ANTI JOIN (FROM preference WHERE run_id = $run_id) p ON {_MATCHES_COMPARISON} ORDER BY ALL"""
    parameters = {} if question is None else {"questions": [question]}
    return store.fetch_result(query, run_id=run_id, **parameters).to_rows(ComparisonId)


def list_unchecked_comparisons(store: Store, run_id: int, question: int | None = None) -> list[ComparisonId]:
    """Return the comparisons that only a judge has made."""
    query = """SELECT question, repeat, p.first, p.second FROM preference p
        WHERE run_id = $run_id AND ($question IS NULL OR question = $question) GROUP BY ALL HAVING bool_and(by_model)"""
    return store.fetch_result(query, run_id=run_id, question=question).to_rows(ComparisonId)


def list_latest_preferences(store: Store, run_id: int, author: str, *, is_judged: bool) -> list[Preference]:
    """Return the rows that `author` saved last, among the pairs that a judge has (`is_judged`) or has not compared."""
    query = f"""FROM preference c
        WHERE run_id = $run_id AND who = $author AND NOT by_model AND $is_judged = EXISTS (
            FROM preference p WHERE p.run_id = $run_id AND p.by_model AND {_MATCHES_COMPARISON})
        QUALIFY rank() OVER (ORDER BY created_at DESC, question) = 1"""
    result = store.fetch_result(query, run_id=run_id, author=author, is_judged=is_judged)
    return [Preference(**record) for record in result.to_records()]


def refresh_outcomes(store: Store, run_id: int, pairs: ConfigurationPairs | None = None) -> None:
    """Derive the outcomes of the run's answers to `preference` questions. `pairs` defaults to all pairs."""
    if store.fetch_result(f"SELECT EXISTS {PREFERENCE_QUESTIONS}", run_id=run_id).to_value(bool):
        with store.begin_write(run_id) as session:
            _update_outcomes(session, run_id, pairs)


def _select_replies(has_question_filter: bool) -> str:
    """Return the common table expression `reply`: the non-error answers to `preference` questions."""
    condition = "a.question IN (SELECT unnest($questions::INTEGER[]))" if has_question_filter else "true"
    return f"""reply AS MATERIALIZED (
        SELECT a.configuration, a.question, a.repeat, {REPLY_DIGEST} AS digest, {IS_COMPARABLE} AS is_comparable,
            a.outcome IN ('cut_off', 'no_answer') AS is_incomplete
        FROM answer a
        WHERE a.run_id = $run_id AND a.outcome != 'error' AND {condition} AND a.question IN {PREFERENCE_QUESTIONS})"""


def _match_pairs(pairs: ConfigurationPairs | None) -> str:
    """Return an SQL condition that is true if the aliases `own` and `other` form one of `pairs`, in either order."""
    if pairs is None:
        return "own.configuration != other.configuration"
    values = ", ".join(f"[{first:d}, {second:d}], [{second:d}, {first:d}]" for first, second in pairs)
    return f"list_contains([{values}]::INTEGER[][], [own.configuration, other.configuration])"


def _update_outcomes(
    session: Session, run_id: int, pairs: ConfigurationPairs | None, questions: Sequence[int] | None = None
) -> None:
    statement = f"""WITH {_select_replies(questions is not None)},
        effective AS (FROM preference p WHERE run_id = $run_id AND question IN (SELECT question FROM reply)
            QUALIFY row_number() OVER (PARTITION BY question, repeat, p.first, p.second ORDER BY by_model) = 1),
        side AS (SELECT question, repeat, by_model, unnest([p.first, p.second]) AS configuration,
            unnest([winner = 'second', winner = 'first']) AS has_lost FROM effective p),
        compared AS (SELECT question, repeat, configuration, if(bool_or(has_lost), 'wrong', 'correct') AS override,
            coalesce(bool_and(by_model) FILTER (has_lost), bool_or(by_model)) AS by_model FROM side GROUP BY ALL),
        uncontested AS (SELECT question, repeat, own.configuration, true AS is_uncontested
            FROM reply own JOIN reply other USING (question, repeat) WHERE {_match_pairs(pairs)}
            GROUP BY ALL HAVING bool_and(other.is_incomplete OR other.digest = own.digest)),
        derived AS (SELECT question, repeat, configuration, override, coalesce(by_model, false) AS by_model,
                if(is_uncontested AND override IS NULL, 'correct', 'review') AS outcome
            FROM reply LEFT JOIN compared USING (question, repeat, configuration)
                LEFT JOIN uncontested USING (question, repeat, configuration) WHERE is_comparable)
        UPDATE answer a SET override = d.override, overridden_by_model = d.by_model, outcome = d.outcome,
            why = CASE WHEN d.outcome = a.outcome THEN a.why
                WHEN d.outcome = 'correct' THEN '{UNCONTESTED_REASON}' ELSE '{_CONTESTED_REASON}' END
        FROM derived d
        WHERE a.run_id = $run_id AND a.configuration = d.configuration AND a.question = d.question
            AND a.repeat = d.repeat AND (a.override IS DISTINCT FROM d.override OR a.outcome != d.outcome
                OR a.overridden_by_model != d.by_model)"""
    execute_sql(session, statement, run_id=run_id, **({} if questions is None else {"questions": list(questions)}))
