"""Request failures are retried, and never scored as wrong answers."""

import email.utils
import itertools
import json
import time
from collections import Counter

import pytest
from support import fake_server as fake_server_module
from support.fake_server import Handler, make_default_reply, make_error, make_reply, run_fake_server
from support.runs import (
    count_outcomes,
    finish_run,
    get_question_number,
    submit_run,
)

from thinkworth.runner import retry
from thinkworth.runner.service.runs.lifecycle import ServerCredentials


@pytest.mark.parametrize(
    "failure",
    [
        make_error("Loading model", 503),
        [*make_reply("Answer: 7")[:-1], {"error": {"message": "Failed to parse input at pos 3"}}],
        make_reply("Answer: 7")[:-1],
    ],
    ids=["503", "late error", "no finish reason"],
)
def test_transient_failure_is_retried_and_permanent_failure_is_not_scored(workspace, failure):
    attempt_counts = Counter()

    def build_reply(body):
        attempt_counts[text := body["messages"][0]["content"][:9]] += 1
        return (
            failure
            if text == "What is 0" or (text == "What is 1" and attempt_counts[text] == 1)
            else make_reply("Answer: 4")
        )

    with run_fake_server(build_reply) as server:
        answers = finish_run(workspace, run_id := submit_run(workspace, server, thinking=["off"]))
        assert [answer["outcome"] for answer in answers] == ["error", "correct", "correct", "correct"]
        assert attempt_counts["What is 0"] in (4, 5)  # plus one isolated attempt if a concurrent request failed
        (result,) = workspace.results.build_report(run_id).configurations
        assert result.accuracy == 1
        assert "server-errors" in [finding.code for finding in result.findings]

        server.reply, request_count = make_default_reply, len(server.question_requests)
        workspace.runs.resume_run(run_id, ServerCredentials())
        assert count_outcomes(finish_run(workspace, run_id)) == {"correct": 4}
        assert len(server.question_requests) == request_count + 1


def test_revoked_api_key_fails_run_without_error_answers(workspace):
    def build_reply(body):
        server.key = "changed"
        return make_default_reply(body)

    with run_fake_server(build_reply, slots=1) as server:
        answers = finish_run(workspace, run_id := submit_run(workspace, server, thinking=["off"]))
    assert (workspace.runs.get_run(run_id).status, count_outcomes(answers)) == ("failed", {"correct": 1})


def test_stalled_stream_times_out_despite_pings(workspace, monkeypatch):
    def generate_stalled_stream():
        yield from make_reply("Answer: 7")[:-1]
        for _ in range(600):
            time.sleep(0.1)
            yield {}

    monkeypatch.setenv("THINKWORTH_STALL_SECONDS", "1")
    monkeypatch.setattr(retry, "REQUEST_DELAYS", ())
    with run_fake_server(
        lambda body: generate_stalled_stream() if get_question_number(body) == 0 else make_reply("Answer: 4")
    ) as server:
        stalled_answer, *other_answers = finish_run(workspace, submit_run(workspace, server, thinking=["off"]))
    assert (stalled_answer["outcome"], count_outcomes(other_answers)) == ("error", {"correct": 3})
    assert "stalled" in stalled_answer["why"]


def test_outage_beyond_retries_produces_no_error_answers(workspace, monkeypatch):
    def send_completion(handler, body):
        if len(server.question_requests) >= 3 and next(failure_counter) < 12:
            handler.send_json(*make_error("Busy", 503))
        else:
            original_send(handler, body)

    failure_counter, original_send = itertools.count(), Handler.send_completion
    monkeypatch.setattr(Handler, "send_completion", send_completion)
    with run_fake_server(slots=1) as server:
        assert count_outcomes(finish_run(workspace, submit_run(workspace, server))) == {"correct": 8}


def test_reply_exceeding_max_tokens_is_truncated(workspace, monkeypatch):
    def build_reply(body):
        return (
            (make_reply("word")[0] for _ in itertools.count())
            if get_question_number(body) == 0
            else make_reply("Answer: 4")
        )

    original_limit = Handler.limit_events
    monkeypatch.setattr(
        Handler,
        "limit_events",
        lambda self, events, prompt_tokens, max_tokens: original_limit(self, events, prompt_tokens, -1),
    )
    with run_fake_server(build_reply) as server:
        answers = finish_run(workspace, submit_run(workspace, server, count=2, thinking=["off"]))
    assert [(answer["outcome"], answer["finish_reason"]) for answer in answers] == [
        ("cut_off", "length"),
        ("correct", "stop"),
    ]


def test_endless_empty_deltas_time_out(workspace, monkeypatch):
    def send_empty_deltas():
        for _ in range(1200):
            time.sleep(0.05)
            yield {"choices": [{"delta": {"content": ""}}]}

    monkeypatch.setenv("THINKWORTH_STALL_SECONDS", "1")
    monkeypatch.setattr(retry, "REQUEST_DELAYS", ())
    with run_fake_server(
        lambda body: send_empty_deltas() if get_question_number(body) == 0 else make_reply("Answer: 4")
    ) as server:
        stalled_answer, complete_answer = finish_run(
            workspace, submit_run(workspace, server, count=2, thinking=["off"], max_tokens=2000)
        )
    assert ("stalled" in stalled_answer["why"], complete_answer["outcome"]) == (True, "correct")


def test_empty_data_lines_are_ignored(workspace, monkeypatch):
    original_encode = fake_server_module.encode_chunk
    monkeypatch.setattr(
        fake_server_module,
        "encode_chunk",
        lambda data: original_encode(data and b"data:\n\ndata: null\n\n" + data + b"data: \r\n\r\n"),
    )
    with run_fake_server() as server:
        assert count_outcomes(finish_run(workspace, submit_run(workspace, server))) == {"correct": 8}


def test_retry_after_is_honoured_without_server_restart(workspace, monkeypatch):
    request_times, steps = [], set()

    def send_completion(handler, body):
        if len(server.question_requests) == 2 and len(request_times) < 5:  # 5 exceeds len(REQUEST_DELAYS)
            request_times.append(time.monotonic())
            steps.add(workspace.runs.get_run(run_id).progress[0])
            handler.send_json(*make_error("Slow down", 429), "Retry-After: 0.7")
        else:
            original_send(handler, body)

    original_send = Handler.send_completion
    monkeypatch.setattr(Handler, "send_completion", send_completion)
    with run_fake_server(slots=1) as server:
        run_id = submit_run(workspace, server)
        assert count_outcomes(finish_run(workspace, run_id)) == {"correct": 8}
    assert min(end_time - start_time for start_time, end_time in itertools.pairwise(request_times)) >= 0.7
    assert any("rate limit" in step for step in steps) and not any("again" in step for step in steps)


def test_long_rate_limit_fails_run_without_error_answers(workspace):
    tomorrow = email.utils.formatdate(time.time() + 86400, usegmt=True)

    def build_reply(body):
        return (
            (*make_error("Daily limit", 429), f"Retry-After: {tomorrow}")
            if len(server.question_requests) > 2
            else make_reply("Answer: 4")
        )

    with run_fake_server(build_reply, slots=1) as server:
        assert count_outcomes(finish_run(workspace, submit_run(workspace, server))) == {"correct": 2}
    assert "rate-limited (HTTP 429: Daily limit), and asks to wait 24 h" in workspace.runs.get_run(1).message


def test_429_for_one_oversized_request_is_an_error_for_that_request_only(workspace):
    def build_reply(body):
        size_error = make_error("Request too large for gpt-5 on tokens per min (TPM)", 429)
        return (*size_error, "Retry-After: 3600") if get_question_number(body) == 1 else make_reply("Answer: 4")

    with run_fake_server(build_reply) as server:
        answers = finish_run(workspace, submit_run(workspace, server, thinking=["off"]))
    assert [answer["outcome"] for answer in answers] == ["correct", "error", "correct", "correct"]
    assert workspace.runs.get_run(1).status == "finished"


def test_last_event_without_a_newline_is_read(workspace, monkeypatch):
    def encode_without_usage(events):
        lines = (f"data: {json.dumps(event)}" for event in events if "usage" not in event)
        return [fake_server_module.encode_chunk("\n\n".join(lines).encode()), fake_server_module.encode_chunk(b"")]

    monkeypatch.setattr(fake_server_module, "encode_events", encode_without_usage)
    with run_fake_server() as server:
        assert count_outcomes(finish_run(workspace, submit_run(workspace, server))) == {"correct": 8}
