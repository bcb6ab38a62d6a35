import io
import json
import zipfile

import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.replies import read_replies, read_reply_files
from thinkworth.runner.importing.results.records import Grade, Usage
from thinkworth.runner.scoring.models import Reply

USAGE = {"input_tokens": 15, "input_tokens_cache_read": 5, "output_tokens": 50, "reasoning_tokens": 45}


def build_sample(sample_id=1, value="C", **fields):
    content = [{"type": "reasoning", "reasoning": "Hm."}, {"type": "text", "text": "Paris"}]
    output = {"choices": [{"message": {"content": content}, "stop_reason": "stop"}], "usage": USAGE, "time": 0.25}
    sample = {"id": sample_id, "epoch": 1, "input": f"Capital {sample_id}?", "target": "Paris", "output": output}
    return sample | {"scores": {"includes": {"value": value}}, "working_time": 9} | fields


def build_header(model="local/m", status="success", **config):
    return {"version": 2, "status": status, "eval": {"model": model, "model_generate_config": config}}


def encode_json(samples, **header):
    return json.dumps(build_header(**header) | {"samples": samples}).encode()


def encode_archive(samples, compression=zipfile.ZIP_ZSTANDARD):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for sample in samples:
            archive.writestr(f"samples/{sample['id']}_epoch_{sample['epoch']}.json", json.dumps(sample))
        archive.writestr("header.json", json.dumps(build_header()))
    return buffer.getvalue()


@pytest.mark.parametrize("encode", [encode_json, encode_archive, lambda samples: encode_archive(samples, 8)])
def test_log_has_replies_costs_and_epochs(encode):
    first, second, failed = read_replies(
        encode([build_sample(2, error={"message": "No\nroute"}), build_sample(1, "I", epoch=2), build_sample()]), "log"
    )
    assert (first.reply, first.usage) == (Reply("Paris", "Hm.", "stop"), Usage(20, 50, 45, 250))
    assert [(reply.repeat, reply.grade) for reply in (first, second)] == [(0, Grade(True)), (1, Grade(False))]
    assert (failed.configuration, failed.question.id, failed.error) == ("local/m", "2", "Inspect reports: No route")


def test_only_whole_scores_are_grades():
    values = ["C", 1.0, True, "I", "N", 0, "P", 0.5, float("nan"), [1], None]
    replies = read_replies(encode_json([build_sample(*entry) for entry in enumerate(values)]), "log.json")
    assert [reply.grade.is_correct for reply in replies] == [True] * 3 + [False] * 3 + [None] * 5
    assert replies[-1].question.type == "reference"
    with pytest.raises(UserError, match=r"values from 0 to 1 \(got 5\)"):
        read_replies(encode_json([build_sample(1, 1), build_sample(2, 5)]), "log.json")


def test_scorer_that_calls_a_model_is_a_judge_and_its_costs_are_excluded():
    def build_call(model):
        return {"event": "model", "model": model, "output": {"usage": USAGE, "time": 1}}

    span = [{"event": "span_begin", "type": "scorer", "name": "custom", "id": "s"}, build_call("big")]
    events = [build_call("local/m"), *span, {"event": "span_end", "id": "s"}, build_call("local/m")]
    scores = {"custom": {"value": "C"}, "parts": {"value": {"tone": 0}}, "model_graded_qa": {"value": "I"}}
    files = [("log.json", encode_json([build_sample(events=events, scores=scores)]))]
    (reply,), (note,) = read_reply_files(files)
    assert (reply.grade, reply.usage) == (Grade(True, "big"), Usage(40, 100, 90, 2000))
    assert '"custom", "parts.tone", "model_graded_qa"' in note
    for scorer, expected in (("parts.tone", Grade(False)), ("model_graded_qa", Grade(False, "local/m"))):
        assert read_reply_files(files, scorer=scorer).replies[0].grade == expected
    with pytest.raises(UserError, match='no scorer "exact"'):
        read_reply_files(files, scorer="exact")
    with pytest.raises(UserError, match="different scorers"):
        read_reply_files([*files, ("other.json", encode_json([build_sample()]))])


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ([{"extra_body": {"chat_template_kwargs": {"enable_thinking": on}}} for on in (True, False)], ["on", "off"]),
        ([{"model": "a", "reasoning_effort": "low"}, {"model": "b", "reasoning_effort": "low"}], ["a", "b"]),
        ([{}, {"reasoning_effort": "high"}, {"reasoning_tokens": 256}], ["default", "effort high", "budget 256"]),
        ([{"temperature": 0}, {"temperature": 1}], ["log0", "log1"]),
    ],
)
def test_logs_are_named_by_what_differs(headers, expected):
    files = [(f"log{index}.json", encode_json([build_sample()], **header)) for index, header in enumerate(headers)]
    assert [reply.configuration for reply in read_reply_files(files).replies] == expected


def test_samples_missing_from_a_cancelled_log_are_errors():
    full_log = encode_json([build_sample(1), build_sample(2)])
    replies = read_reply_files([("a", full_log), ("b", encode_json([build_sample(1)], status="cancelled"))]).replies
    assert [reply.error for reply in replies] == [None, None, None, "The log ends before this question."]


def test_corrupt_nested_and_oversized_logs_are_rejected(monkeypatch):
    archive = encode_archive([build_sample(input="x" * 5000)])
    for data, message in (
        (archive[:-10], "corrupt or truncated"),
        (archive[:60] + bytes(20) + archive[80:], "corrupt or truncated"),
        (encode_json([]), "has no samples"),
        (encode_json([build_sample(input=None)]), 'Sample 1 is invalid at "input'),
        (encode_archive([build_sample(store=json.loads("[" * 70 + "]" * 70))]), "levels of nesting"),
    ):
        with pytest.raises(UserError, match=f"^log.eval: .*{message}"):
            read_replies(data, "log.eval")
    monkeypatch.setattr(limits, "UNPACKED_SIZE", limits.UNPACKED_SIZE._replace(maximum=len(archive)))
    with pytest.raises(UserError, match="once unpacked"):
        read_replies(archive, "log.eval")
