from types import SimpleNamespace

from support.runs import make_questions

from thinkworth.db.tables import PlanEntry
from thinkworth.runner.llama.client.stream import Completion
from thinkworth.runner.runs.protocol import MAX_EXCERPT_LENGTH, MAX_LIVE_REPLIES, Activity, Heartbeat
from thinkworth.runner.worker.jobs.job import Job
from thinkworth.runner.worker.live_replies import MIN_STREAM_MS, snapshot_replies


def make_stream(position, deltas, elapsed_ms=MIN_STREAM_MS):
    completion = Completion()
    for delta in deltas:
        completion.apply_event({"choices": [{"delta": delta}]}, elapsed_ms)
    entry = PlanEntry(position, position, block=position)
    return Job(1, SimpleNamespace(position=0), entry, make_questions(1)[0], 0, 0), completion


def test_snapshot_has_bounded_tail_of_earliest_slow_streams():
    thinking = [{"reasoning_content": "hm "}] * 1000 + [{"reasoning_content": "so \ud83d"}]
    streams = [make_stream(position, thinking) for position in range(9, 1, -1)]
    streams += [make_stream(1, [*thinking, {"content": "4"}]), make_stream(0, thinking, MIN_STREAM_MS - 1)]
    answering, reply, *_ = replies = snapshot_replies(streams)
    assert [reply.question for reply in replies] == list(range(1, MAX_LIVE_REPLIES + 1))
    assert (answering.is_thinking, answering.text, answering.token_count) == (False, "4", 1002)
    assert (reply.is_thinking, len(reply.text), reply.text[-7:]) == (True, MAX_EXCERPT_LENGTH, "hm so \ufffd")
    heartbeat = Heartbeat(activity=Activity(), replies=replies)
    assert Heartbeat.model_validate_json(heartbeat.model_dump_json()) == heartbeat
