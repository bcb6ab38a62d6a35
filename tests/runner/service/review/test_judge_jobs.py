import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import fake_dialects
from support.fake_server import make_error, make_reply, run_fake_server
from support.helpers import invoke_cli, wait_until
from support.runs import make_questions, save_questions, submit_run

from thinkworth.db.tables import AnswerId
from thinkworth.runner import paths
from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.service.review.corrections import AcceptedAnswerRequest, OverrideRequest
from thinkworth.runner.service.review.judge_jobs import JudgeRequest
from thinkworth.runner.worker.run_executor import execute_run

pytestmark = pytest.mark.usefixtures("fast_worker")
YES_REPLY, NO_REPLY = make_reply('{"verdict": "yes"}'), make_reply('{"verdict": "no"}')


def finish_job(workspace, run_id, **fields):
    workspace.judge_jobs.start_judge(run_id, JudgeRequest(**fields))
    execute_run(workspace.queue, workspace.queue.claim_run())
    return workspace.judge_jobs.get_judge_progress()


def run_judge(workspace, run_id, reply, **server_options):
    with run_fake_server(reply, **server_options) as server:
        return finish_job(workspace, run_id, server=server.url), server.question_requests


def test_job_grades_identical_replies_once_and_leaves_run_unchanged(workspace, scored_run_id, get_outcomes):
    run = workspace.runs.get_run(scored_run_id)
    progress, (request,) = run_judge(workspace, scored_run_id, lambda body: YES_REPLY)
    assert progress.summary == "fake marked 2 answers right and 0 wrong."
    assert "secret" not in json.dumps(request) and "hidden" not in json.dumps(request)
    assert (request["temperature"], request["chat_template_kwargs"]["enable_thinking"]) == (0, False)
    assert {(row.who, row.by_model) for row in workspace.review.list_overrides(scored_run_id)} == {("fake", True)}
    assert get_outcomes(scored_run_id, "pumps") == [("correct", "model")] * 2
    assert workspace.runs.get_run(scored_run_id) == run


def test_user_override_during_judging_takes_precedence(workspace, scored_run_id, get_outcomes):
    def build_reply(body):
        workspace.review.override_outcomes(scored_run_id, OverrideRequest(answers=[AnswerId(0, 0, 0)], outcome="wrong"))
        return YES_REPLY

    assert run_judge(workspace, scored_run_id, build_reply)[0].correct == 1
    assert get_outcomes(scored_run_id, "pumps") == [("wrong", "person"), ("correct", "model")]


def test_accepted_answer_takes_precedence_over_judge_grade(workspace, save_scored_run, reply_rows, get_outcomes):
    run_id = save_scored_run(
        [reply_rows[2] | {"answer": "Mikhail Gorbachev", "response": "Answer: Michail Gorbatschow"}]
    )
    assert run_judge(workspace, run_id, lambda body: NO_REPLY)[0].wrong == 1
    change = AcceptedAnswerRequest(question=0, answer="Michail Gorbatschow")
    assert workspace.review.accept_answer(run_id, change).changed == 1
    assert get_outcomes(run_id, "capital") == [("correct", "rules")]


def test_ungradable_case_stays_in_review_with_its_reason(workspace, scored_run_id):
    for reply, context, status, reason in (
        (make_reply("It is not right."), 4096, "finished", "2 with no valid verdict"),
        (make_reply('{"verdict": "yes"}', finish_reason="length"), 4096, "finished", "2 with no valid verdict"),
        (YES_REPLY, 10, "finished", "2 too long for the judge's context"),
        (make_error("out of memory"), 4096, "failed", "out of memory"),
    ):
        progress, _ = run_judge(workspace, scored_run_id, lambda body, reply=reply: reply, context=context)
        assert (progress.status, progress.unclear, workspace.review.get_queue(scored_run_id)) == (status, 2, {0: 2})
        assert reason in progress.message


def test_job_takes_its_turn_and_survives_worker_loss(workspace, scored_run_id):
    with run_fake_server(lambda body: YES_REPLY) as server:
        set_id = save_questions(workspace, make_questions(1))
        earlier_id = submit_run(workspace, server, set_id=set_id)
        workspace.judge_jobs.start_judge(scored_run_id, request := JudgeRequest(server=server.url))
        later_id = submit_run(workspace, server, set_id=set_id)
        with pytest.raises(ConflictError, match="fake is judging run 1"):
            workspace.judge_jobs.start_judge(scored_run_id, request)
        assert workspace.queue.claim_run().run_id == earlier_id
        assert workspace.queue.claim_run() is None
        progress = workspace.judge_jobs.get_judge_progress()
        assert (progress.status, progress.step) == ("running", "Waiting for its turn")
        workspace.runs.cancel_run(earlier_id)
        workspace.queue.requeue_interrupted_runs()
        assert workspace.queue.claim_run().is_judge_job
        with pytest.raises(ConflictError, match="Stop the judge"):
            workspace.deletion.delete_run(scored_run_id)
        workspace.queue.requeue_interrupted_runs()
        execute_run(workspace.queue, workspace.queue.claim_run())
    assert workspace.judge_jobs.get_judge_progress(scored_run_id).correct == 2
    assert workspace.runs.get_run(scored_run_id).seconds == 0
    assert workspace.queue.claim_run().run_id == later_id


def test_stop_and_restore_abort_job(workspace, scored_run_id, tmp_path):
    release_event = threading.Event()
    with run_fake_server(lambda body: release_event.wait(30) and YES_REPLY) as server, ThreadPoolExecutor() as pool:
        workspace.judge_jobs.start_judge(scored_run_id, JudgeRequest(server=server.url))
        future = pool.submit(execute_run, workspace.queue, workspace.queue.claim_run())
        wait_until(lambda: workspace.judge_jobs.get_judge_progress().detail == "0 of 1")
        workspace.backups.create_backup(backup_path := str(tmp_path / "backup.duckdb"))
        workspace.judge_jobs.stop_judge()
        future.result()
        assert workspace.judge_jobs.get_judge_progress().status == "stopped"
        workspace.backups.restore_backup(backup_path)
        release_event.set()
        execute_run(workspace.queue, workspace.queue.claim_run())
    assert workspace.judge_jobs.get_judge_progress().correct == 2


def test_command_judges_with_api_key(home, reply_rows, write_reply_file, monkeypatch):
    invoke_cli("score", write_reply_file(reply_rows), "--save")
    monkeypatch.setenv("THINKWORTH_SERVER_KEY", "key")
    with run_fake_server(lambda body: NO_REPLY, key="key") as server:
        result = json.loads(invoke_cli("judge", "1", "--server", server.url, "--json").stdout)
    assert (result["status"], result["judge"], result["wrong"]) == ("finished", "fake", 2)


def test_imported_run_uses_only_requested_judge(workspace, scored_run_id):
    run_id = workspace.run_files.import_run(workspace.run_files.export_run(scored_run_id))
    assert run_judge(workspace, run_id, lambda body: YES_REPLY)[0].correct == 2
    with pytest.raises(UserError, match="nothing to judge"):
        run_judge(workspace, run_id, lambda body: YES_REPLY)


def test_real_model_grades_and_cache_starts_no_server(
    workspace, save_scored_run, reply_rows, llama_binary, small_model
):
    judge = {"model": str(small_model), "llama_server": str(llama_binary)}
    first, second = (finish_job(workspace, save_scored_run(reply_rows[:2]), **judge) for _ in range(2))
    assert (first.status, first.judge, first.correct + first.wrong) == ("finished", small_model.stem, 2)
    assert second.summary == first.summary
    assert [paths.get_log_path(f"run-{run_id}-judge").exists() for run_id in (1, 2)] == [True, False]


@pytest.mark.parametrize(("kind", "model"), [("Ollama", "#q"), ("OpenAI", ""), ("vLLM", "")])
def test_judge_disables_thinking_in_each_dialect(workspace, scored_run_id, kind, model, monkeypatch):
    monkeypatch.setattr(fake_dialects, "CONTEXT_TOKENS", 4096)
    monkeypatch.setitem(fake_dialects.OTHER_ROUTES["Ollama"], "/api/ps", {"models": []})
    with fake_dialects.run_dialect_server(kind) as server:
        assert finish_job(workspace, scored_run_id, server=server.url + model).correct == 2
    assert [fake_dialects.is_thinking(kind, body) for body in server.question_requests] == [False]
