import threading
import time

import pytest
from support.fake_server import make_default_reply, make_reply, run_fake_server
from support.runs import (
    count_outcomes,
    finish_run,
    make_questions,
    save_questions,
    submit_grids,
    submit_run,
)

from thinkworth.runner.runs.grid import Grid


def test_metrics_are_stored_and_thinking_is_not_scored(workspace):
    def build_reply(body):
        return make_reply("Answer: 5", "Answer: 4 I think" if body["chat_template_kwargs"]["enable_thinking"] else "")

    with run_fake_server(build_reply) as server:
        off_answer, on_answer = finish_run(workspace, run_id := submit_run(workspace, server, count=1))
    assert (off_answer["outcome"], on_answer["outcome"], on_answer["extracted"]) == ("wrong", "wrong", "5")
    assert [
        (answer["thinking_tokens"], answer["answer_tokens"], answer["chunks"]) for answer in (off_answer, on_answer)
    ] == [
        (0, 2, 2),
        (4, 2, 6),
    ]
    assert on_answer["first_token_ms"] <= on_answer["first_answer_ms"] <= on_answer["total_ms"]
    assert (on_answer["thinking_chars"], on_answer["answer_chars"], on_answer["cached_tokens"]) == (17, 9, 0)
    # The fake server reports 2 ms per prompt token and 10 ms per generated token.
    latencies = [result.wait_median_s for result in workspace.results.build_report(run_id).configurations]
    assert latencies[1] - latencies[0] == pytest.approx(0.04 - 0.002)  # the prompt for mode off is one token longer


def test_kv_cache_overflow_reduces_concurrency(workspace):
    kv_cache_lock = threading.Semaphore(1)

    def build_reply(body):
        if not kv_cache_lock.acquire(blocking=False):
            return [{"error": {"message": "Context size has been exceeded."}}]
        time.sleep(0.02)
        kv_cache_lock.release()
        return make_default_reply(body)

    with run_fake_server(build_reply) as server:
        assert count_outcomes(finish_run(workspace, submit_run(workspace, server))) == {"correct": 8}
    assert len(server.question_requests) > 8


def test_control_characters_and_surrogates_are_stored(workspace):
    with run_fake_server(lambda body: make_reply("a\u2028b \ud83d \x00 😀\nAnswer: 4")) as server:
        (answer,) = finish_run(workspace, submit_run(workspace, server, count=1, thinking=["off"]))
    assert (answer["outcome"], answer["response"]) == ("correct", "a\u2028b \ufffd \x00 😀\nAnswer: 4")


def test_solo_sends_sequential_requests_with_cold_cache(workspace):
    with run_fake_server() as server:
        answers = finish_run(workspace, run_id := submit_run(workspace, server, solo=True))
    assert {answer["beside"] for answer in answers} == {0}
    assert {body["cache_prompt"] for body in server.question_requests} == {False}
    assert {result.wait_basis for result in workspace.results.build_report(run_id).configurations} == {"measured"}


def test_token_dense_prompt_restarts_server_with_larger_context(workspace, stub_model):
    dense_question = make_questions(1)[0].model_copy(update={"context": "1 " * 3000})
    run_id = submit_grids(
        workspace, [Grid(models=[stub_model], max_tokens=50)], save_questions(workspace, [dense_question])
    )
    assert count_outcomes(finish_run(workspace, run_id)) == {"correct": 2}
