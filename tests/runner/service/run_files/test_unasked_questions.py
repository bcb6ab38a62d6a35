"""Exports omit questions that the run never asked."""

import gzip
import io
import re

import pytest
from pyarrow import parquet
from support.fake_server import run_fake_server
from support.runs import finish_run, make_questions, save_questions, submit_run

from thinkworth.db import runs
from thinkworth.db.sql import execute_sql
from thinkworth.runner.service.export import exporters
from thinkworth.runner.service.results.comparison_models import ComparisonRequest
from thinkworth.runner.service.review.corrections import AcceptedAnswerRequest


def save_marked_questions(workspace, question_count):
    """Save `question_count` questions, where every text field of question N contains `marker-N`."""
    marked_questions = []
    for number, question in enumerate(make_questions(question_count, ("sums", "more sums"))):
        marker = f"marker-{number}"
        texts = {"id": marker, "context": f"On {marker}.", "question": f"{question.question} ({marker})"}
        marked_questions.append(question.model_copy(update=texts | {"system": marker}))
    return save_questions(workspace, marked_questions)


def find_exported_numbers(workspace, run_id):
    report = workspace.results.build_report(run_id)
    texts = [
        gzip.decompress(workspace.run_files.export_run(run_id)).decode(),
        exporters.export_html(report).decode(),
        exporters.export_csv(workspace, report).decode(),
        str(parquet.read_table(io.BytesIO(exporters.export_parquet(workspace, report))).to_pylist()),
    ]
    return {int(number) for number in re.findall(r"marker-(\d+)", "".join(texts))}


def assert_import_preserves_verdict(workspace, run_id):
    copy_id = workspace.run_files.import_run(workspace.run_files.export_run(run_id))
    original_report, imported_report = (workspace.results.build_report(report_id) for report_id in (run_id, copy_id))
    for name in ("headline", "next_steps", "categories"):
        assert getattr(imported_report, name) == getattr(original_report, name)
    assert [(verdict.headline, verdict.explanation, verdict.questions) for verdict in imported_report.verdicts] == [
        (verdict.headline, verdict.explanation, verdict.questions) for verdict in original_report.verdicts
    ]
    assert workspace.review.rescore_run(copy_id).changed == 0
    return copy_id


def test_limit_omits_unasked_questions(workspace):
    with run_fake_server() as server:
        finish_run(workspace, submit_run(workspace, server, set_id=save_marked_questions(workspace, 20), limit=3))
    assert find_exported_numbers(workspace, 1) == {0, 1, 2}
    assert_import_preserves_verdict(workspace, 1)


@pytest.mark.parametrize("answered_block_count", [0, 3])
def test_cancelled_run_omits_planned_questions_without_answers(workspace, answered_block_count):
    with run_fake_server() as server:
        finish_run(workspace, submit_run(workspace, server, set_id=save_marked_questions(workspace, 40)))
    workspace.review.accept_answer(1, AcceptedAnswerRequest(question=0, answer="31337"))
    asked_positions = {
        question for question, _, block in runs.load_plan(workspace.store, 1) if block < answered_block_count
    } - {0}
    with workspace.store.begin_write() as session:
        execute_sql(
            session,
            "DELETE FROM answer WHERE NOT list_contains($asked::INTEGER[], question)",
            asked=list(asked_positions),
        )
    runs.update_run(workspace.store, 1, status="cancelled")
    assert find_exported_numbers(workspace, 1) == asked_positions
    assert b'"31337"' not in gzip.decompress(workspace.run_files.export_run(1))
    first_copy_id = assert_import_preserves_verdict(workspace, 1)
    second_copy_id = assert_import_preserves_verdict(workspace, first_copy_id)
    comparison = workspace.results.compare_runs(ComparisonRequest(before=first_copy_id, after=second_copy_id))
    assert comparison.shared_questions == len(asked_positions)


def test_early_stopped_run_omits_unasked_questions(workspace):
    with run_fake_server() as server:
        run_id = submit_run(workspace, server, set_id=save_marked_questions(workspace, 3000), until_decided=True)
        asked_positions = {int(answer["id"].removeprefix("marker-")) for answer in finish_run(workspace, run_id)}
    assert len(asked_positions) < 3000
    assert find_exported_numbers(workspace, run_id) == asked_positions
    assert_import_preserves_verdict(workspace, run_id)
