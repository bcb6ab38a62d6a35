"""Cancellation, resumption and server restarts never lose an answer."""

import itertools
import threading
from collections import Counter

import psutil
import pytest
from support.fake_server import make_default_reply, run_fake_server
from support.runs import (
    count_outcomes,
    finish_run,
    get_question_number,
    make_questions,
    read_event_log,
    save_questions,
    submit_grids,
    submit_run,
)

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.runs.grid import Grid, build_configurations
from thinkworth.runner.runs.spec import RunSpec, TemplateChoice
from thinkworth.runner.service.questions.sets import NewSet
from thinkworth.runner.service.runs.decisions import Extension
from thinkworth.runner.service.runs.lifecycle import ServerCredentials, Submission
from thinkworth.runner.templates.template import CHATML
from thinkworth.runner.worker.result_uploader import ResultUploader
from thinkworth.runner.worker.timing import calibration


def test_seeds_match_across_configurations_and_differ_across_repeats(workspace):
    with run_fake_server() as server:
        finish_run(workspace, submit_run(workspace, server, count=3, thinking=("off", "on", "8"), repeats=2))
    request_counts = Counter((body["messages"][0]["content"], body["seed"]) for body in server.question_requests)
    assert list(request_counts.values()) == [3] * 6
    assert {tuple(turn["role"] for turn in body["messages"]) for body in server.question_requests} == {("user",)}
    budget_bodies = [body for body in server.question_requests if body.get("thinking_budget_tokens") == 8]
    assert len(budget_bodies) == 6
    assert all(
        body["reasoning_budget_message"] and body["chat_template_kwargs"]["enable_thinking"] for body in budget_bodies
    )


def test_early_plot_times_and_answers_the_first_block_before_the_rest(workspace, monkeypatch):
    select_jobs, timing_jobs = calibration.select_calibration_jobs, []

    def record_timing_jobs(jobs):
        timing_jobs.extend(selected_jobs := select_jobs(jobs))
        return selected_jobs

    monkeypatch.setattr(calibration, "select_calibration_jobs", record_timing_jobs)
    with run_fake_server(slots=8) as server:
        answers = finish_run(workspace, submit_run(workspace, server, count=12, early_plot=True))
    (first_question_id,) = {job.question.id for job in timing_jobs}
    assert [f"q{get_question_number(body)}" for body in server.question_requests[:2]] == [first_question_id] * 2
    assert count_outcomes(answers) == {"correct": 24}


def test_thinking_truncated_at_max_tokens_is_reported(workspace):
    with run_fake_server() as server:
        finish_run(workspace, run_id := submit_run(workspace, server, max_tokens=3))
    off_result, on_result = (report := workspace.results.build_report(run_id)).configurations
    assert report.headline.startswith("Raise the token cap to 4,096")
    assert (off_result.outcomes, on_result.outcomes) == ({"correct": 4}, {"cut_off": 4})
    assert any("Raise the token cap" in finding.message for finding in on_result.findings)


def test_cancelled_run_retains_answers_and_resumes(workspace):
    release_event = threading.Event()

    def build_reply(body):
        if len(server.question_requests) > 6 and not release_event.is_set():
            workspace.runs.cancel_run(run_id)
            release_event.wait(60)
        return make_default_reply(body)

    with run_fake_server(build_reply, slots=1) as server:
        partial_answers = finish_run(workspace, run_id := submit_run(workspace, server, count=8))
        release_event.set()
        assert (workspace.runs.get_run(run_id).status, len(partial_answers)) == ("cancelled", 6)
        assert (
            "unfinished, so this rests only on the first 3 questions"
            in workspace.results.build_report(run_id).next_steps
        )
        workspace.runs.resume_run(run_id, ServerCredentials())
        answers = finish_run(workspace, run_id)
    assert count_outcomes(answers) == {"correct": 16}
    assert all(answer in answers for answer in partial_answers)
    assert len(server.question_requests) == 17


def test_server_shutdown_fails_run_without_error_answers(workspace):
    def build_reply(body):
        if len(server.question_requests) == 3:
            server.shutdown()
            server.server_close()
        return make_default_reply(body)

    with run_fake_server(build_reply, slots=1) as server:
        answers = finish_run(workspace, run_id := submit_run(workspace, server))
    run = workspace.runs.get_run(run_id)
    assert (run.status, count_outcomes(answers)) == ("failed", {"correct": 3})
    assert "No llama-server answers" in run.message and "consecutive attempts" in run.message


def test_suite_run_can_be_extended(workspace):
    with run_fake_server() as server:
        first_answers = finish_run(
            workspace, run_id := submit_run(workspace, server, set_id=workspace.sets.find_set("suite:6:en:3").id)
        )
        assert not workspace.results.get_analysis_input(run_id).is_sequential
        workspace.decisions.extend_run(run_id, Extension(questions=4))
        answers = finish_run(workspace, run_id)
    assert (len(server.question_requests), answers[:12]) == (20, first_answers)
    assert workspace.results.get_analysis_input(run_id).is_sequential
    assert min(answer["block"] for answer in answers[12:]) > max(answer["block"] for answer in first_answers)


def test_extension_requires_set_version_with_same_prefix(workspace):
    with run_fake_server() as server:
        finish_run(workspace, run_id := submit_run(workspace, server, count=4, limit=3))
        assert workspace.decisions.count_unasked_questions(run_id) == 1
        workspace.sets.save_set(NewSet(name="sums", source="a test", questions=make_questions(9)[::-1]))
        with pytest.raises(UserError, match="only 1 more"):
            workspace.decisions.extend_run(run_id, Extension(questions=2))
        workspace.sets.save_set(NewSet(name="sums", source="a test", questions=make_questions(9)))
        workspace.decisions.extend_run(run_id, Extension(questions=6))
        assert count_outcomes(finish_run(workspace, run_id)) == {"correct": 18}


def test_thinking_is_compared_only_under_the_same_system_prompt(workspace):
    with run_fake_server() as server:
        grids = [
            Grid(servers=[Server(server.url)], system=system, name=name) for name, system in (("a", None), ("b", "Hi"))
        ]
        spec = RunSpec(
            name="a run", configurations=build_configurations(grids), set_id=workspace.sets.find_set("suite:1").id
        )
        finish_run(workspace, run_id := workspace.runs.submit_run(Submission(spec=spec)))
    thinking_pairs = {
        (verdict.baseline[0], verdict.candidate[0])
        for verdict in workspace.results.build_report(run_id).verdicts
        if verdict.baseline.endswith("off") and verdict.candidate.endswith("on")
    }
    assert thinking_pairs == {("a", "a"), ("b", "b")}


def test_killed_managed_server_is_restarted(workspace, stub_model, monkeypatch, home):
    def add_answer_and_kill_server(uploader, answer):
        original_add(uploader, answer)
        if next(answer_counter) in (3, 20, 40, 60):  # more kills than RESTART_DELAYS allows consecutively
            (server,) = [child for child in psutil.Process().children() if "--parallel" in child.cmdline()]
            server.kill()

    answer_counter, original_add = itertools.count(1), ResultUploader.add_answer
    monkeypatch.setattr(ResultUploader, "add_answer", add_answer_and_kill_server)
    run_id = submit_grids(
        workspace, [Grid(models=[stub_model])], save_questions(workspace, make_questions(50)), slots=2
    )
    assert count_outcomes(finish_run(workspace, run_id)) == {"correct": 100}
    assert (home / "logs" / "run-1-server-1.log").read_text().count("$ ") == 5
    assert [read_event_log().count(event) for event in ("Started llama-server", "Server of run 1 failed")] == [5, 4]
    assert "ServerUnavailableError() from ServerUnavailableError() from RequestFailedError()" in read_event_log()


def test_own_template_runs_first_and_steps_are_reported(workspace, stub_model, stable_timing, monkeypatch):
    snapshots, add_answer = [], ResultUploader.add_answer

    def record_steps(uploader, answer):
        snapshots.append([(step.name, step.stage, step.status) for step in uploader.steps.list_steps()])
        add_answer(uploader, answer)

    monkeypatch.setattr(ResultUploader, "add_answer", record_steps)
    templates = [TemplateChoice(name=CHATML.name, source=CHATML.source, text=CHATML.text), TemplateChoice()]
    grid = Grid(models=[stub_model], templates=templates, thinking=["off"], max_tokens=100)
    finish_run(workspace, submit_grids(workspace, [grid], save_questions(workspace, make_questions(1))))
    assert snapshots[0] == [
        ("Get the model", 0, "done"),
        ("Check the templates", 0, "done"),
        ("Install llama-server", 0, "done"),
        ("Ask stub with its own template", 1, "running"),
        ("Ask stub with chatml", 2, "pending"),
    ]
    assert [status for *_, status in snapshots[1][-2:]] == ["done", "running"]
