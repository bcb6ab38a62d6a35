"""Export a run and its related rows as a consistent snapshot, and import one in a single transaction."""

from dataclasses import dataclass

from thinkworth.db.passages import load_passages
from thinkworth.db.question_sets import QUESTIONS_WITH_ACCEPTED, PackedRows, insert_rows
from thinkworth.db.runs import allocate_run_id, require_run
from thinkworth.db.sql import Columns, Record, fetch_result, get_next_id, insert_columns
from thinkworth.db.store import Store
from thinkworth.db.tables import Answer, Override, PlannedQuestion, Preference, QuestionSet, Run, StoredConfiguration


@dataclass(frozen=True)
class RunSnapshot:
    run: Run
    question_set: QuestionSet
    metadata: dict[int, str]
    questions: list[Record]  # planned questions: category, record, context_digest, digest, accepted, passage, block
    contexts: dict[str | None, str]  # maps context_digest to passage text
    answers: list[Record]
    overrides: list[Record]
    preferences: list[Record]


@dataclass(frozen=True)
class RunImport:
    """A run to import. The ids of the run, its set and its overrides are assigned on insert."""

    run: Run
    question_set: QuestionSet
    metadata: dict[int, str]
    questions: PackedRows
    plan: Columns
    answers: Columns
    overrides: Columns
    preferences: Columns


def load_snapshot(store: Store, run_id: int) -> RunSnapshot:
    metadata_query = "SELECT position, setup FROM configuration WHERE run_id = $run_id ORDER BY position"
    answer_query = "SELECT * EXCLUDE run_id FROM answer WHERE run_id = $run_id ORDER BY question, configuration, repeat"
    override_query = "SELECT * EXCLUDE (id, run_id) FROM override WHERE run_id = $run_id ORDER BY id"
    preference_query = "SELECT * EXCLUDE run_id FROM preference WHERE run_id = $run_id ORDER BY ALL"
    question_query = f"""SELECT category, record, context_digest, digest, accepted, passage, block
        FROM {QUESTIONS_WITH_ACCEPTED} JOIN planned_question p ON p.run_id = $run_id AND p.question = position
        WHERE set_id = $set_id ORDER BY position"""
    with store.begin_read() as session:
        run = require_run(session, run_id)
        questions = fetch_result(session, question_query, run_id=run_id, set_id=run.set_id).to_records()
        return RunSnapshot(
            run=run,
            question_set=session.get_one(QuestionSet, run.set_id),
            metadata=fetch_result(session, metadata_query, run_id=run_id).to_dict(int, str),
            questions=questions,
            contexts=load_passages(session, (question["context_digest"] for question in questions)),
            answers=fetch_result(session, answer_query, run_id=run_id).to_records(),
            overrides=fetch_result(session, override_query, run_id=run_id).to_records(),
            preferences=fetch_result(session, preference_query, run_id=run_id).to_records(),
        )


def insert_imported_run(store: Store, run_import: RunImport) -> int:
    run, question_set, question_count = run_import.run, run_import.question_set, len(run_import.questions.rows)
    with store.begin_write() as session:
        run.id, question_set.id = allocate_run_id(session), get_next_id(session, QuestionSet)
        run.set_id, question_set.size = question_set.id, question_count
        question_set.digest = run_import.questions.digest
        patch_query = "SELECT json_merge_patch($spec, json_object('set_id', $set_id))"
        run.spec = fetch_result(session, patch_query, spec=run.spec, set_id=run.set_id).to_value(str)
        session.add_all([run, question_set])
        # With no model or fingerprint, an imported configuration never matches a lookup of earlier local runs.
        session.add_all(
            StoredConfiguration(run_id=run.id, position=position, model="", setup=metadata)
            for position, metadata in run_import.metadata.items()
        )
        insert_rows(session, run.set_id, run_import.questions)
        insert_columns(session, PlannedQuestion, run_import.plan, run_id=run.id)
        insert_columns(session, Answer, run_import.answers, run_id=run.id)
        first_id = get_next_id(session, Override)
        override_ids = range(first_id, first_id + len(run_import.overrides.get("question", ())))
        insert_columns(session, Override, {**run_import.overrides, "id": override_ids}, run_id=run.id)
        insert_columns(session, Preference, run_import.preferences, run_id=run.id)
    return run.id
