import threading
import time

import pytest
from support.fake_server import Handler, make_error, make_reply, run_fake_server
from support.helpers import find_free_port, write_fake_binary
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

from thinkworth.db.tables import AnswerId
from thinkworth.runner.errors import UserError
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.service.runs.lifecycle import ServerCredentials
from thinkworth.runner.worker.scheduling.crash_isolation import MAX_CONSECUTIVE_CRASH_CAUSES, CrashLog


@pytest.mark.parametrize("crash_text", ["What is 3 +", "What is 0 +", "What is 10 +"])
def test_crashing_request_produces_one_error_with_question_id(workspace, stub_model, tmp_path, crash_text):
    write_fake_binary(tmp_path, "--thinking-tokens", 30, "--speedup", 30, "--crash-on", crash_text)
    crashing_id = f"q{crash_text.split()[2]}"
    run_id = submit_grids(
        workspace, [Grid(models=[stub_model], thinking=["on"])], save_questions(workspace, make_questions(11))
    )
    for _ in ("start", "resume"):
        answers = finish_run(workspace, run_id)
        assert workspace.runs.get_run(run_id).status == "finished" and count_outcomes(answers) == {
            "correct": 10,
            "error": 1,
        }
        (error,) = (answer for answer in answers if answer["outcome"] == "error")
        assert error["id"] == crashing_id and f"crashes on question '{crashing_id}'" in error["why"]
        workspace.runs.resume_run(run_id, ServerCredentials())
    log_text = read_event_log()
    assert "in isolation" in log_text and "stored as an error" in log_text and "What is" not in log_text


def test_requests_concurrent_with_crash_behind_proxy_are_retried(workspace):
    in_flight, lock = {}, threading.Lock()

    def build_reply(body):
        with lock:
            in_flight[threading.get_ident()] = numbers = {get_question_number(body)}
            for concurrent_numbers in in_flight.values():
                concurrent_numbers |= numbers
                numbers |= concurrent_numbers
        time.sleep(0.1)
        with lock:
            del in_flight[threading.get_ident()]
        return make_error("upstream exited", 502) if 0 in numbers else make_reply("Answer: 4")

    with run_fake_server(build_reply) as server:
        answers = finish_run(workspace, submit_run(workspace, server, thinking=["off"]))
    assert [answer["outcome"] for answer in answers] == ["error", "correct", "correct", "correct"]


@pytest.mark.parametrize("crash_text", ["What is 0 +", "What is 5 +"])
def test_resumes_isolate_request_that_crashes_unsupervised_server(workspace, monkeypatch, crash_text):
    def send_completion(handler, body):
        if crash_text in handler.render_prompt(body):
            time.sleep(0.2)  # wait for the other requests to finish
            handler.server.shutdown()
            handler.server.server_close()
            raise ConnectionError
        original_send(handler, body)

    original_send, port, run_id = Handler.send_completion, find_free_port(), None
    monkeypatch.setattr(Handler, "send_completion", send_completion)
    for _ in range(7):
        with run_fake_server(port=port) as server:
            if run_id:
                workspace.runs.resume_run(run_id, ServerCredentials())
            run_id = run_id or submit_run(workspace, server, count=6, thinking=["off"])
            answers = finish_run(workspace, run_id)
        if workspace.runs.get_run(run_id).status == "finished":
            break
    assert count_outcomes(answers) == {"correct": 5, "error": 1}
    assert workspace.runs.get_metadata(run_id)[0].crash_suspects is None


def test_consecutive_causes_are_counted_by_question():
    crashes = CrashLog()

    def record_cause(answer_id):
        crashes.isolated[answer_id] = 2
        crashes.record_answer(AnswerId(*answer_id))

    for repeat in range(MAX_CONSECUTIVE_CRASH_CAUSES):
        record_cause((0, 0, repeat))
    for question in range(1, MAX_CONSECUTIVE_CRASH_CAUSES - 1):
        record_cause((0, question, 0))
    with pytest.raises(UserError, match="each of 8 consecutive questions"):
        record_cause((0, 99, 0))
