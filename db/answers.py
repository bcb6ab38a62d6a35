"""Answer queries: bulk reads of metrics for analysis, and small reads of reply text."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from sqlmodel import Session, col, select

from thinkworth.db.sql import Columns, Record, execute_sql, fetch_result, insert_columns, register_incoming
from thinkworth.db.store import Store, cache_until_write
from thinkworth.db.tables import Answer, AnswerId, AnswerPrimaryKey, AnswerRecord, Run

if TYPE_CHECKING:
    import pandas as pd

# A run's answers, joined with their plan entries and questions.
RUN_ANSWERS = """answer a
    JOIN planned_question p USING (run_id, question)
    JOIN question q ON q.position = a.question AND q.set_id = (SELECT set_id FROM run WHERE id = $run_id)
    WHERE a.run_id = $run_id"""
OUTCOME = "coalesce(a.override, a.outcome)"
SCORE_FIELDS = ("outcome", "extracted", "why", "schema_valid", "field_outcomes")  # the fields that scoring sets
BRANCH_KEY = "branch"  # the key in `timings` of an answer that was continued or copied from a longer reply
_SAME_ANSWER = " AND ".join(f"answer.{name} = incoming.{name}" for name in AnswerPrimaryKey.model_fields)
_METRIC_COLUMNS = f"""a.configuration, a.question, a.repeat, q.category, p.passage, p.block, {OUTCOME} AS outcome,
    finish_reason, first_token_ms, first_answer_ms, total_ms, machine_ms, beside, chunks, prompt_tokens, cached_tokens,
    thinking_tokens, answer_tokens, completion_tokens,
    thinking_chars, leaked_thinking_chars, answer_chars, role_bleed"""
_COUNT_COLUMNS = "count(*) AS answer_count, count(*) FILTER (outcome = 'error') AS error_count"
_SCORE_FIELDS = [*AnswerPrimaryKey.model_fields, *SCORE_FIELDS]
# Equal hashes imply equal answers, so a missing or truncated `extracted` is supplemented by the answer's length.
_EXTRACTED_HASH = """(hash(lower(extracted), tool_calls,
    if(extracted IS NULL OR ends_with(extracted, '…'), answer_chars, 0)) % 2147483647)::BIGINT AS answer_hash"""
_SCORE_COLUMNS = """extracted, why, CASE WHEN override IS NULL THEN if(grade IS NULL, 'rules', 'file')
    WHEN overridden_by_model THEN 'model' ELSE 'person' END AS judged_by"""
_TEXT_COLUMNS = """q.question AS question_text, q.record ->> '$.answers' AS expected, content AS response, reasoning,
    tool_calls, seed, timings, CASE WHEN overridden_by_model THEN coalesce(
        (SELECT arg_max(o.who, o.id) FROM override o WHERE o.run_id = $run_id AND o.by_model
            AND o.configuration = a.configuration AND o.question = a.question AND o.repeat = a.repeat),
        (SELECT arg_max(f.who, f.created_at) FROM preference f WHERE f.run_id = $run_id AND f.by_model
            AND f.question = a.question AND f.repeat = a.repeat AND a.configuration IN (f.first, f.second))
    ) END AS judge"""


class AnswerCounts(NamedTuple):
    answer_count: int = 0
    error_count: int = 0


class ErrorSummary(NamedTuple):
    configuration: int
    message: str  # the configuration's most frequent error message
    error_count: int


class QuestionOutcomes(NamedTuple):
    position: int
    id: str
    category: str
    question: str
    outcomes: dict[int, list[str]]  # maps a configuration's position to one outcome per repeat


def _to_columns(answers: Sequence[AnswerRecord], names: Iterable[str]) -> Columns:
    return {name: [getattr(answer, name) for answer in answers] for name in names}


def insert_answers(session: Session, answers: Sequence[AnswerRecord], run_id: int) -> None:
    columns = _to_columns(answers, AnswerRecord.model_fields)
    insert_columns(session, Answer, columns, run_id=run_id, overridden_by_model=False)


def add_answers(store: Store, run_id: int, answers: Sequence[AnswerRecord]) -> None:
    """Insert `answers`. An existing row is replaced only if its outcome is "error"."""
    condition = f"answer.run_id = $run_id AND answer.outcome = 'error' AND {_SAME_ANSWER}"
    store.require_disk_space()
    with store.begin_write(run_id) as session:
        with register_incoming(session, _to_columns(answers, AnswerPrimaryKey.model_fields)):
            execute_sql(session, f"DELETE FROM answer USING incoming WHERE {condition}", run_id=run_id)
        insert_answers(session, answers, run_id)


def list_completed_ids(store: Store, run_id: int) -> list[AnswerId]:
    """Return the id of each completed answer. Errors are excluded, to be retried."""
    query = "SELECT configuration, question, repeat FROM answer WHERE run_id = $run_id AND outcome != 'error'"
    return store.fetch_result(query, run_id=run_id).to_rows(AnswerId)


def find_reusable_answers(
    store: Store, run_id: int, fingerprint: str, request_hashes: Sequence[str]
) -> list[AnswerRecord]:
    """Return one answer for each of `request_hashes` and each prompt hash: the run's own, or else the earliest.

    `reused_from` is the run that generated the answer or, if that was deleted, the run that has this copy.
    """
    query = """SELECT * REPLACE (if(reused_from IN (SELECT id FROM run), reused_from, run_id) AS reused_from)
        FROM answer
        WHERE run_id IN (SELECT run_id FROM configuration WHERE fingerprint = $fingerprint)
            AND request_hash IN (FROM incoming)
        QUALIFY row_number() OVER (PARTITION BY request_hash, prompt_hash ORDER BY run_id != $run_id, run_id) = 1"""
    with store.begin_read() as session, register_incoming(session, {"request_hash": request_hashes}):
        result = fetch_result(session, query, run_id=run_id, fingerprint=fingerprint)
    return [AnswerRecord(**record) for record in result.to_records()]


def get_question_machines(store: Store, run_id: int) -> dict[int, str]:
    """Map each answered question's position to the machine that generated its answers."""
    query = "SELECT question, mode(machine) FROM answer WHERE run_id = $run_id AND machine IS NOT NULL GROUP BY ALL"
    return store.fetch_result(query, run_id=run_id).to_dict(int, str)


def find_incomplete_blocks(store: Store, run_id: int, answers_per_question: int, first_block: int) -> dict[str, int]:
    """Map each category to its first block, from `first_block` on, that has missing answers."""
    query = """SELECT category, min(block) FROM planned_question p
        JOIN question q ON q.position = p.question AND q.set_id = (SELECT set_id FROM run WHERE id = $run_id)
        ANTI JOIN (SELECT question FROM answer WHERE run_id = $run_id
                   GROUP BY question HAVING count(*) >= $count) a ON a.question = p.question
        WHERE p.run_id = $run_id AND block >= $first GROUP BY category"""
    return store.fetch_result(query, run_id=run_id, count=answers_per_question, first=first_block).to_dict(str, int)


@cache_until_write
def count_answers(store: Store, run_id: int) -> AnswerCounts:
    query = f"SELECT {_COUNT_COLUMNS} FROM answer WHERE run_id = $run_id"
    return store.fetch_result(query, run_id=run_id).to_rows(AnswerCounts)[0]


def count_answers_by_run(store: Store) -> dict[int, AnswerCounts]:
    records = store.fetch_result(f"SELECT run_id, {_COUNT_COLUMNS} FROM answer GROUP BY run_id").to_records()
    return {record.pop("run_id"): AnswerCounts(**record) for record in records}


def summarize_errors(store: Store, run_id: int) -> list[ErrorSummary]:
    query = """SELECT configuration, mode(why) AS message, count(*) AS error_count FROM answer
        WHERE run_id = $run_id AND outcome = 'error' GROUP BY configuration"""
    return store.fetch_result(query, run_id=run_id).to_rows(ErrorSummary)


def load_metrics(store: Store, run_id: int) -> pd.DataFrame:
    """Load each answer's metrics. Text columns are excluded, so that large runs load quickly."""
    machines_query = "SELECT list(setup ->> '$.machine' ORDER BY position) FROM configuration WHERE run_id = $run_id"
    budgets_query = "SELECT position FROM configuration WHERE run_id = $run_id AND contains(setup, 'budget_tokens')"
    has_budgets = store.fetch_result(budgets_query, run_id=run_id).to_list(int)
    is_branched = f"coalesce(contains(timings, '{BRANCH_KEY}'), false)" if has_budgets else "false"
    query = f"""SELECT {_METRIC_COLUMNS}, {_EXTRACTED_HASH}, schema_valid::DOUBLE AS schema_valid, field_outcomes,
        {is_branched} AS is_branched,
        coalesce(machine != ({machines_query})[configuration + 1], false) AS is_other_machine,
        reused_from IS NOT NULL AS reused FROM {RUN_ANSWERS}"""
    return store.fetch_result(query, run_id=run_id).to_frame()


def load_answer_rows(store: Store, run_id: int, *, with_text: bool) -> list[Record]:
    """Load each answer's metrics and scores and, if `with_text`, its question and reply."""
    query = f"""SELECT q.id, {_METRIC_COLUMNS}, {_SCORE_COLUMNS}, machine, reused_from, schema_valid, field_outcomes,
        {_TEXT_COLUMNS if with_text else ""} FROM {RUN_ANSWERS} ORDER BY a.question, a.configuration, a.repeat"""
    return store.fetch_result(query, run_id=run_id).to_records()


def list_question_answers(store: Store, run_id: int, question: int) -> list[Answer]:
    query = select(Answer).where(Answer.run_id == run_id, Answer.question == question)
    return store.fetch_models(query.order_by(col(Answer.configuration), col(Answer.repeat)))


def load_replies(store: Store, run_id: int, question_digest: str | None = None) -> list[AnswerRecord]:
    """Load the answer fields needed for rescoring, optionally only for the question with `question_digest`."""
    query = f"""SELECT a.run_id, configuration, a.question, repeat, outcome, content, reasoning, tool_calls,
            starts_in_thinking, finish_reason, grade
        FROM {RUN_ANSWERS} AND a.outcome != 'error' AND ($digest IS NULL OR q.digest = $digest)"""
    result = store.fetch_result(query, run_id=run_id, digest=question_digest)
    return [AnswerRecord(**record) for record in result.to_records()]


def replace_scores(store: Store, run_id: int, answers: Sequence[AnswerRecord], scorer_version: int) -> None:
    """Store new scores and their version in one transaction. If the version changes, pass all the run's replies."""
    assignments = ", ".join(f"{name} = incoming.{name}" for name in SCORE_FIELDS)
    statement = f"UPDATE answer SET {assignments} FROM incoming WHERE {_SAME_ANSWER}"
    with store.begin_write(run_id) as session:
        if answers:
            with register_incoming(session, _to_columns(answers, _SCORE_FIELDS)):
                execute_sql(session, statement)
        if (run := session.get_one(Run, run_id)).scorer_version != scorer_version:
            run.previous_scorer_version = run.scorer_version if answers else None
            run.scorer_version = scorer_version


def preview_scores(store: Store, run_id: int, answers: Sequence[AnswerRecord]) -> pd.DataFrame:
    """Return each answer's `outcome` and `answer_hash` as they would be after `replace_scores`, and `changed`."""
    query = f"""SELECT configuration, question, repeat, outcome, {_EXTRACTED_HASH}, outcome != stored AS changed FROM (
        SELECT answer.configuration, answer.question, answer.repeat, coalesce(override, answer.outcome) AS stored,
            tool_calls, answer_chars,
            coalesce(override, incoming.outcome::TEXT, answer.outcome) AS outcome, incoming.extracted::TEXT AS extracted
        FROM answer LEFT JOIN incoming ON {_SAME_ANSWER} WHERE answer.run_id = $run_id)"""
    with store.begin_read() as session, register_incoming(session, _to_columns(answers, _SCORE_FIELDS)):
        return fetch_result(session, query, run_id=run_id).to_frame()


@cache_until_write
def find_questions(
    store: Store, run_id: int, *, category: str | None = None, search: str = "", disagreements: bool = False
) -> list[int]:
    """Return the positions of the answered questions that match the filters."""
    # Text is scanned only if `search` is set, and each passage once for all its answers.
    search_condition = """bool_or(regexp_matches(a.content, $search, 'il'))
        OR bool_or(regexp_matches(a.reasoning, $search, 'il')) OR a.question IN (
        SELECT position FROM question WHERE set_id = (SELECT set_id FROM run WHERE id = $run_id)
            AND (regexp_matches(concat_ws(' ', id, question), $search, 'il')
                OR context_digest IN (SELECT digest FROM passage WHERE regexp_matches(text, $search, 'il'))))"""
    query = f"""SELECT a.question FROM {RUN_ANSWERS} AND ($category IS NULL OR q.category = $category)
        GROUP BY a.question
        HAVING ({search_condition if search else "$search = ''"}) AND (NOT $disagreements OR
            (bool_or({OUTCOME} = 'correct') AND bool_or({OUTCOME} NOT IN ('correct', 'error'))))
        ORDER BY a.question"""
    result = store.fetch_result(query, run_id=run_id, category=category, search=search, disagreements=disagreements)
    return result.to_list(int)


@cache_until_write
def list_outcomes(store: Store, run_id: int, positions: tuple[int, ...]) -> list[QuestionOutcomes]:
    query = f"""SELECT a.question AS position, q.id, q.category, q.question, a.configuration,
            list({OUTCOME} ORDER BY a.repeat) AS repeats
        FROM {RUN_ANSWERS} AND a.question IN (SELECT unnest($positions::INTEGER[]))
        GROUP BY ALL ORDER BY a.question, a.configuration"""
    questions: dict[int, QuestionOutcomes] = {}
    for record in store.fetch_result(query, run_id=run_id, positions=list(positions)).to_records():
        configuration, outcomes = record.pop("configuration"), record.pop("repeats")
        question = questions.setdefault(record["position"], QuestionOutcomes(**record, outcomes={}))
        question.outcomes[configuration] = outcomes
    return list(questions.values())
