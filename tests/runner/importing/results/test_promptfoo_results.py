import json

import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.replies import read_replies
from thinkworth.runner.importing.results.records import Grade, Usage

CONTAINS, EQUALS = {"type": "icontains", "value": "{{answer}}"}, {"type": "equals", "value": "Paris"}
RUBRIC = {"type": "llm-rubric", "value": "It names {{answer}}."}


def build_result(assertions=(CONTAINS,), output="Paris", options=None, **fields):
    variables = {"context": "An atlas.", "question": "Capital?", "answer": "Paris"}
    usage = {"prompt": 20, "completion": 50, "completionDetails": {"reasoning": 45}}
    return {
        "promptIdx": 0,
        "testIdx": 0,
        "provider": {"id": "openai:chat:m", "label": ""},
        "prompt": {"label": "{{question}}"},
        "testCase": {"vars": variables, "assert": assertions, "metadata": {"category": "maps"}, "options": options},
        "vars": variables,
        "success": True,
        "failureReason": 0,
        "latencyMs": 261,
        "response": {"output": output, "tokenUsage": usage},
        "gradingResult": {"reason": "All assertions passed" if assertions else "No assertions"},
    } | fields


def read_lines(*results):
    return read_replies("\n".join(map(json.dumps, results)).encode(), "results.jsonl")


def test_providers_with_one_id_are_named_by_their_thinking_settings():
    configs = [{"passthrough": {"chat_template_kwargs": {"enable_thinking": on}}} for on in (False, True)]
    results = [build_result(promptIdx=index, testIdx=repeat) for index in (1, 0) for repeat in (0, 1)]
    document = {
        "results": {"version": 3, "prompts": [{}, {}], "results": results},
        "config": {"providers": [{"id": "openai:chat:m", "config": config} for config in configs]},
    }
    replies = read_replies(json.dumps(document).encode(), "results.json")
    assert [(reply.configuration, reply.repeat) for reply in replies] == [("off", 0), ("off", 1), ("on", 0), ("on", 1)]
    question = replies[0].question
    assert (question.context, question.question, question.category) == ("An atlas.", "Capital?", "maps")
    assert (question.answers, replies[0].grade) == (("icontains: Paris",), Grade(True))
    assert [reply.configuration for reply in read_lines(*results[1:3])] == ["column 1", "column 2"]


def test_prompts_are_configurations():
    results = [build_result(promptIdx=index, prompt={"label": name}) for index, name in enumerate(["brief", "long"])]
    assert [(reply.configuration, reply.question.id) for reply in read_lines(*results)] == [
        ("brief", "q1"),
        ("long", "q1"),
    ]


def test_failed_assertion_is_wrong_and_failed_request_is_an_error():
    wrong, failed = read_lines(
        build_result(success=False, failureReason=1, error="Expected output to contain"),
        build_result(success=False, failureReason=2, error="API error", response=None, gradingResult=None),
    )
    assert (wrong.grade, wrong.error) == (Grade(False), None)
    assert (failed.grade, failed.error) == (None, "promptfoo reports: API error")


def test_cache_hit_has_only_the_original_latency():
    cached = {"output": "Paris", "cached": True, "tokenUsage": {"prompt": 0, "completion": 0, "cached": 70}}
    replies = read_lines(
        build_result(), *(build_result(response=cached | extra, latencyMs=1) for extra in ({}, {"latencyMs": 261}))
    )
    assert [reply.usage for reply in replies] == [Usage(20, 50, 45, 261), Usage(), Usage(latency_ms=261)]


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (build_result([]), None),
        (build_result([{"type": "latency", "threshold": 500}]), None),
        (build_result([RUBRIC]), Grade(True, "promptfoo's default grader")),
        (build_result([{"type": "assert-set", "assert": [RUBRIC | {"provider": "big"}]}]), Grade(True, "big")),
        (build_result([{"type": "factuality"}], options={"provider": {"id": "big"}}), Grade(True, "big")),
        (
            build_result([RUBRIC], gradingResult={"componentResults": [{"metadata": {"graderError": True}}]}),
            Grade(None),
        ),
        (build_result([RUBRIC], gradingResult={"componentResults": [{"assertion": {"type": "human"}}]}), Grade(True)),
        # promptfoo passed or failed each of the following on the thinking and the answer together.
        (build_result(output="Thinking: Paris?\n\nLyon"), Grade(False)),
        (build_result(output="Thinking: Hm.\n\nWell.\n\nIt is paris."), Grade(True)),
        (build_result(output="Thinking: Hm.\n\nParis?\n\nLyon"), Grade(None)),
        (build_result([EQUALS], "Thinking: Hm.\n\nParis", success=False), Grade(True)),
        (build_result([{"type": "javascript", "value": "true"}], "Thinking: Hm.\n\nParis"), Grade(None)),
    ],
)
def test_grade_follows_assertions_and_ignores_thinking(result, expected):
    assert read_lines(result)[0].grade == expected


def test_truncated_or_invalid_result_is_rejected():
    line = json.dumps(build_result())
    with pytest.raises(UserError, match="Result 2 is not valid JSON"):
        read_replies(f"{line}\n{line[:50]}".encode(), "results.jsonl")
    with pytest.raises(UserError, match='Result 1 is invalid at "latencyMs"'):
        read_lines(build_result(latencyMs=-1))
