"""Scores from different scorer versions are never mixed."""

import gzip
import json
from importlib.metadata import version

import pytest
from support.fake_server import run_fake_server
from support.runs import count_outcomes, finish_run, submit_run

from thinkworth.db import runs
from thinkworth.db.sql import execute_sql
from thinkworth.runner.cli import gates
from thinkworth.runner.errors import UserError
from thinkworth.runner.scoring.version import SCORER_VERSION
from thinkworth.runner.service.results.comparison_models import ComparisonRequest
from thinkworth.runner.service.review.corrections import AcceptedAnswerRequest, OverrideRequest
from thinkworth.runner.service.runs.decisions import Extension

# Every reply is "Answer: 1", which the installed scorer scores as correct.
ALL_CORRECT, HALF_WRONG = "c" * 40, "cw" * 20


@pytest.fixture
def outdated_run(workspace, make_run):
    """A run with 20 correct replies scored wrong by version 1. Questions 0 and 1 are overridden as wrong."""
    run_id = make_run({"off": HALF_WRONG})
    runs.update_run(workspace.store, run_id, scorer_version=1)
    workspace.review.override_outcomes(run_id, OverrideRequest(answers=[(0, 0, 0), (0, 1, 0)], outcome="wrong"))
    return run_id


def list_finding_codes(workspace, run_id):
    return [finding.code for finding in workspace.results.build_report(run_id).configurations[0].findings]


def check_gates(workspace, run_id, min_accuracy=None, no_worse_than=None):
    """Return the messages of the failed gates and of the passed gates."""
    results = gates.check_gates(workspace, workspace.results.build_report(run_id), min_accuracy, no_worse_than)
    return [[result.message for result in results if result.passed == passed] for passed in (False, True)]


def test_new_run_records_both_versions_in_database_and_run_file(workspace, make_run):
    run_id = make_run({"off": ALL_CORRECT})
    for checked_id in (run_id, workspace.run_files.import_run(workspace.run_files.export_run(run_id))):
        run = workspace.results.build_report(checked_id).run
        assert (run.scorer_version, run.thinkworth_version) == (SCORER_VERSION, version("thinkworth"))
        assert not {"rescored", "other-scorer-version"} & set(list_finding_codes(workspace, checked_id))


def test_comparison_rescores_in_memory_and_preserves_overrides(workspace, make_run, outdated_run):
    request = ComparisonRequest(before=outdated_run, after=make_run({"off": ALL_CORRECT}))
    stored_answers = workspace.results.list_answers(outdated_run)
    comparison = workspace.results.compare_runs(request)
    (match,), (rescoring,) = comparison.matches, comparison.rescored
    # The two overridden replies are identical in the later run, so they share their overrides.
    assert (match.before.accuracy, match.after.accuracy, match.fixed) == (38 / 40, 38 / 40, [])
    assert (rescoring.run_id, rescoring.stored_scorer_version, rescoring.changed) == (outdated_run, 1, 19)
    assert comparison.cautions == [rescoring.message] and "19 outcomes changed" in rescoring.message
    assert workspace.results.list_compared_answers(outdated_run, 3)[0].outcome == "correct"
    assert (workspace.results.list_answers(outdated_run), workspace.results.compare_runs(request)) == (
        stored_answers,
        comparison,
    )
    assert "other-scorer-version" in list_finding_codes(workspace, outdated_run)

    assert workspace.review.rescore_run(outdated_run).upgraded_runs == [outdated_run]
    new_comparison = workspace.results.compare_runs(request)
    assert (new_comparison.rescored, new_comparison.cautions) == ([], [])
    assert new_comparison.matches[0].overall == match.overall


def test_gates_use_installed_scorer(workspace, make_run, outdated_run):
    regressed_run_id = make_run({"off": HALF_WRONG})  # equal to the baseline's stored scores
    (failure, *_), _ = result = check_gates(workspace, regressed_run_id, no_worse_than=str(outdated_run))
    assert "is worse than in run 1" in failure and "was scored by version 1" in "".join(map("".join, result))
    failures, (message,) = check_gates(workspace, outdated_run, min_accuracy=0.9)
    assert not failures and "38 of 40" in message and "was scored by version 1" in message


@pytest.mark.parametrize("scorer_version", [None, 1, SCORER_VERSION + 1])
def test_imported_run_is_rescored_for_a_comparison(workspace, make_run, scorer_version):
    lines = gzip.decompress(workspace.run_files.export_run(make_run({"off": "cwe" * 10}))).splitlines()
    lines[1] = json.dumps(json.loads(lines[1]) | {"scorer_version": scorer_version}).encode()
    imported_run_id = workspace.run_files.import_run(gzip.compress(b"\n".join(lines)))
    comparison = workspace.results.compare_runs(ComparisonRequest(before=imported_run_id, after=imported_run_id))
    assert [(rescoring.stored_scorer_version, rescoring.changed) for rescoring in comparison.rescored] == [
        (scorer_version, 10)
    ]
    assert comparison.matches[0].before.accuracy == 1


def test_outdated_run_without_replies_can_be_compared(workspace, make_run):
    runs.update_run(workspace.store, run_id := make_run({"off": "ee"}), scorer_version=1)
    assert workspace.results.compare_runs(ComparisonRequest(before=run_id, after=run_id)).rescored[0].changed == 0


def test_extended_run_is_rescored_before_new_answers_are_stored(workspace):
    with run_fake_server() as server:
        finish_run(workspace, run_id := submit_run(workspace, server, count=6, limit=3))
        workspace.review.override_outcomes(run_id, OverrideRequest(answers=[(0, 0, 0)], outcome="wrong"))
        with workspace.store.begin_write() as session:
            execute_sql(session, "UPDATE answer SET outcome = 'review'; UPDATE run SET scorer_version = 1")
        workspace.decisions.extend_run(run_id, Extension(questions=3))
        assert count_outcomes(finish_run(workspace, run_id)) == {"correct": 11, "wrong": 1}
    run = workspace.runs.get_run(run_id)
    assert (run.scorer_version, run.previous_scorer_version) == (SCORER_VERSION, 1)
    assert "rescored" in list_finding_codes(workspace, run_id)


def test_accepted_answer_rescores_all_of_an_outdated_run(workspace, outdated_run):
    rescore_result = workspace.review.accept_answer(outdated_run, AcceptedAnswerRequest(question=5, answer="one"))
    assert count_outcomes(workspace.results.list_answers(outdated_run)) == {"correct": 38, "wrong": 2}
    assert f"All of run 1 now has version {SCORER_VERSION} of the rules." in rescore_result.summary


def test_worker_with_other_scorer_version_cannot_claim_run(workspace):
    with run_fake_server() as server:
        run_id = submit_run(workspace, server)
    with pytest.raises(UserError, match="worker has scorer version 1"):
        workspace.queue.claim_run_for_worker()
    assert workspace.queue.claim_run_for_worker(scorer_version=SCORER_VERSION).run_id == run_id


def test_example_has_current_scores(workspace):
    run_id = workspace.submission.load_example()
    assert (workspace.runs.get_run(run_id).scorer_version, workspace.review.rescore_run(run_id).changed) == (
        SCORER_VERSION,
        0,
    )
