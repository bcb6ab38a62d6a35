"""Passages are deduplicated in storage, transport and export; older databases and run files load without loss."""

import gzip
import hashlib
import random
import shutil
from pathlib import Path

import duckdb
import pytest
from pydantic import ValidationError
from pydantic_core import to_json
from support.fake_server import run_fake_server
from support.runs import submit_run

from thinkworth.db import passages, runs
from thinkworth.db.sql import Result
from thinkworth.db.store import Store
from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.export import export_questions
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.questions import packing
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.protocol import Assignment
from thinkworth.runner.service.questions.rows import to_row
from thinkworth.runner.service.questions.sets import NewSet, Revision
from thinkworth.runner.service.runs.decisions import Extension
from thinkworth.runner.service.workspace import open_workspace

FIXTURES = Path(__file__).with_name("passages")  # written by Thinkworth 0.2.0, from build_questions()
CONTEXTS = [
    'Dây chuyền 3 dừng. 传送带 😀 \x00\x7f\u2028\t\\ ,"question":"x","context":"y" ' * 1500,
    "",
    "Line 3 stopped twice on Monday. " * 3000,
]


def build_questions(question_count=90):
    return [
        Question(
            id=f'q{index},"context":' if index % 7 == 0 else f"q{index}",
            category=("general", ',"question":', "算术,")[index // 3 % 3],
            context=CONTEXTS[index % 3],
            question=f"What is {index} + {4 - index}?",
            answers=("4",),
            type="number",
            history=({"role": "user", "context": 1e-7, "question": 2**70, "content": "Hi"},) if index == 88 else (),
        )
        for index in range(question_count)
    ]


QUESTIONS = build_questions()
PASSAGE_BYTES = len(to_json(CONTEXTS))


@pytest.fixture
def workspace(tmp_path):
    with open_workspace(tmp_path / "new.duckdb") as opened_workspace:
        yield opened_workspace


@pytest.fixture
def old_database(tmp_path):
    (path := tmp_path / "old.duckdb").write_bytes(gzip.decompress((FIXTURES / "0002.duckdb.gz").read_bytes()))
    return path


def save_set(workspace, questions, name="sums"):
    return workspace.sets.save_set(NewSet(name=name, source="a test", questions=questions))


def count_passages(workspace):
    return workspace.store.fetch_result("SELECT count(*) FROM passage").to_value(int)


def count_context_objects(questions):
    return len({id(question.context) for question in questions})


def add_accepted_answer(questions):
    return [*questions[:2], questions[2].model_copy(update={"answers": ("4", "5")}), *questions[3:]]


def test_split_and_join_are_inverses():
    generator = random.Random(0)
    fragments = [',"context":', ',"question":', '"', "\\", ",", "}", "\0", "\n", "é", "😀", "question", ":"]
    for _ in range(2000):
        fields = {
            name: "".join(generator.choices(fragments, k=generator.randrange(4)))
            for name in ("id", "category", "context", "question")
        }
        question = Question(**fields, answers=("4",), tools=({"name": "x", "context": "y", "question": "z"},))
        record, context_digest = passages.split_record(to_row(question).record, {})
        assert record == to_row(question.model_copy(update={"context": ""})).record
        assert passages.join_record(record, question.context) == to_row(question).record
        assert (context_digest is None) == (question.context == "")


def test_passage_is_stored_and_loaded_once(workspace):
    first_version = save_set(workspace, QUESTIONS)
    edited_question = QUESTIONS[2].model_copy(update={"id": "renamed"})
    second_version = workspace.sets.revise_set(first_version.id, Revision(replaced={2: edited_question}, removed={0}))
    expected = [QUESTIONS[1], edited_question, *QUESTIONS[3:]]
    questions = workspace.sets.load_questions(second_version.id)
    assert (questions, count_context_objects(questions), count_passages(workspace)) == (expected, 3, 2)
    assert workspace.sets.get_questions_at(first_version.id, [3]) == {3: QUESTIONS[3]}
    assert workspace.store.fetch_result("SELECT max(strlen(record)) FROM question").to_value(int) < 300
    full_records = b"\n".join(question.model_dump_json(exclude_defaults=True).encode() for question in expected)
    assert second_version.digest == hashlib.sha256(full_records).hexdigest()


def test_deleting_a_set_retains_shared_passages(workspace):
    deleted_set, retained_set = save_set(workspace, QUESTIONS[:3]), save_set(workspace, QUESTIONS[1:3], "other")
    workspace.sets.delete_set(deleted_set.id)
    assert (count_passages(workspace), workspace.sets.load_questions(retained_set.id)) == (1, QUESTIONS[1:3])
    assert workspace.sets.load_questions(save_set(workspace, QUESTIONS[:3]).id) == QUESTIONS[:3]


def test_json_contains_each_passage_once():
    new_set = NewSet(name="sums", source="a test", questions=QUESTIONS)
    parsed_set = NewSet.model_validate_json(body := new_set.model_dump_json())
    assert len(body.encode()) < 1.2 * PASSAGE_BYTES
    assert (parsed_set, count_context_objects(parsed_set.questions)) == (new_set, 3)
    plain_list = {"name": "sums", "source": "a test", "questions": [QUESTIONS[0].model_dump()]}
    assert NewSet.model_validate_json(to_json(plain_list)).questions == QUESTIONS[:1]


@pytest.mark.parametrize("indexes", [[], [1], [-1], [0, 0]])
def test_invalid_passage_indexes_are_rejected(indexes):
    table = {"passages": ["text"], "passage_indexes": indexes, "questions": [QUESTIONS[1].model_dump()]}
    with pytest.raises(ValidationError, match="passage_indexes"):
        NewSet(name="sums", source="a test", questions=table)


def test_total_context_size_is_limited(workspace, monkeypatch):
    monkeypatch.setattr(packing, "MAX_CONTEXT_CHARACTERS", 1_000_000)
    with pytest.raises(UserError, match="at most 1,000,000 characters"):
        save_set(workspace, QUESTIONS)
    with pytest.raises(UserError, match="at most 1,000,000 characters"):
        workspace.run_files.import_run((FIXTURES / "format-2.thinkworth").read_bytes())


def test_assignment_contains_each_passage_once(workspace):
    with run_fake_server() as server:
        submit_run(workspace, server, set_id=save_set(workspace, QUESTIONS).id)
    body = workspace.queue.claim_run().model_dump_json().encode()
    parsed_questions = Assignment.model_validate_json(body).questions
    assert len(body) < 1.2 * PASSAGE_BYTES
    assert (parsed_questions, count_context_objects(parsed_questions)) == (QUESTIONS, 3)


def test_jsonl_export_groups_passages_only_if_it_would_be_too_large_to_import(monkeypatch):
    contexts = ["First. " * 999 + "End.", "", "Second. " * 999 + "End."]
    questions = [
        Question(id=f"q{index}", context=contexts[index // 4], question="Why?", answers=("4",), type="number")
        for index in range(12)
    ]
    flat_export = export_questions(questions, "jsonl")
    with monkeypatch.context() as patch:
        patch.setattr(limits, "MAX_FILE_BYTES", len(flat_export) - 1)
        grouped_export = export_questions(questions, "jsonl")
    assert (flat_export.count(b"\n"), grouped_export.count(b"\n"), grouped_export.count(b"End.")) == (12, 6, 2)
    assert preview_questions(grouped_export, "questions.jsonl").questions == questions


def test_migration_preserves_every_value_and_shrinks_the_file(old_database):
    tables = "answer", "configuration", "question_set", "planned_question", "override", "accepted_answer"
    columns = "COLUMNS(lambda name: name NOT IN ('grade', 'schema_valid', 'field_outcomes'))"  # added by later formats
    queries = [f"SELECT t::TEXT FROM (SELECT {columns} FROM {table}) t ORDER BY ALL" for table in tables]
    queries.append("SELECT set_id, position, id, category, question, digest FROM question ORDER BY ALL")
    with duckdb.connect(old_database, read_only=True) as connection:
        expected = [Result(connection.execute(query)).to_records() for query in queries]
    old_database.chmod(0o600)
    old_size = old_database.stat().st_size
    with open_workspace(old_database) as workspace:
        assert [workspace.store.fetch_result(query).to_records() for query in queries] == expected
        assert workspace.sets.load_questions(2) == add_accepted_answer(QUESTIONS)
        assert (save_set(workspace, QUESTIONS).id, count_passages(workspace)) == (2, 2)  # the set's digest is unchanged
        assert workspace.results.find_questions(1, None, "传送带", False) == [0, 3]
        assert workspace.results.find_questions(1, None, "q4", False) == [4]
        run = runs.get_run(workspace.store, 1)
        assert (run.scorer_version, run.thinkworth_version) == (1, None)
        extended_set = save_set(workspace, build_questions(91))
        workspace.decisions.extend_run(1, Extension(questions=85))
        assert workspace.runs.get_spec(1).set_id == extended_set.id
    assert old_database.stat().st_size < old_size / 2
    assert old_database.stat().st_mode & 0o777 == 0o600
    assert [path.name for path in old_database.parent.glob("old*")] == [old_database.name]


def test_interrupted_migration_changes_nothing(old_database, monkeypatch):
    def raise_interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(passages, "insert_passages", raise_interrupt)
        Store(old_database)
    shutil.copyfile(old_database, stale_copy := Path(f"{old_database}.compacted"))
    with open_workspace(old_database) as workspace:
        assert workspace.sets.load_questions(2) == add_accepted_answer(QUESTIONS)
    assert not stale_copy.exists()


def test_format_2_run_file_imports_losslessly_and_exports_each_passage_once(workspace, old_database):
    run_id = workspace.run_files.import_run((FIXTURES / "format-2.thinkworth").read_bytes())
    assert (workspace.sets.load_questions(1), count_passages(workspace)) == (add_accepted_answer(QUESTIONS), 2)
    assert runs.get_run(workspace.store, run_id).scorer_version == 1
    run_file = workspace.run_files.export_run(run_id)
    assert gzip.decompress(run_file).partition(b"\n")[2].partition(b"\n")[2].count(to_json(CONTEXTS[2])) == 1
    copy_id = workspace.run_files.import_run(run_file)
    assert workspace.sets.load_questions(2) == add_accepted_answer(QUESTIONS[:6])
    assert len(runs.find_shared_questions(workspace.store, run_id, copy_id)) == 6
    with open_workspace(old_database) as old_workspace:
        assert workspace.results.build_report(copy_id).verdicts == old_workspace.results.build_report(1).verdicts
        query = "SELECT digest FROM question WHERE set_id = $set_id ORDER BY position"
        expected = old_workspace.store.fetch_result(query, set_id=2).to_list(str)
        assert workspace.store.fetch_result(query, set_id=1).to_list(str) == expected
