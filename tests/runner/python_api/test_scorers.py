"""A custom scorer's results are never replaced by the built-in rules, in any process."""

from contextlib import nullcontext

import numpy as np
import pytest
from support.fake_server import run_fake_server
from support.in_process_api import create_api_client
from support.runs import finish_run, submit_run

import thinkworth
from thinkworth.db import judging, runs
from thinkworth.runner.api.client import create_remote_workspace
from thinkworth.runner.python_api.scorers import assign_scorer, resolve_scorer
from thinkworth.runner.service.results.comparison_models import ComparisonRequest
from thinkworth.runner.service.review.corrections import AcceptedAnswerRequest

QUESTION = thinkworth.Question(id="q1", question="What is 2 + 2?", answers=("4",))


@pytest.fixture
def shared_workspace(workspace, monkeypatch):
    """Make the Python API use `workspace`, which the test can then inspect."""
    monkeypatch.setattr("thinkworth.runner.python_api.session.connect_workspace", lambda _: nullcontext(workspace))
    monkeypatch.setattr("thinkworth.runner.cli.run_monitor.POLL_SECONDS", 0.02)
    return workspace


def reject_reply(question, reply):
    return False


@pytest.mark.parametrize(
    ("function", "outcome", "reason"),
    [
        (lambda *_: np.True_, "correct", "grades it as correct."),
        (lambda *_: (False, "Too\nlong \ud800"), "wrong", "as wrong: Too long ?"),
        (lambda *_: (None, "Unsure."), "review", "returned None: Unsure."),
        (lambda *_: 1, "review", "(got 1)"),
        (lambda *_: "wrong", "review", "(got 'wrong')"),
        (lambda *_: (True, 0.5), "review", "(got (True, 0.5))"),
        (lambda *_: 1 / 0, "review", "raised ZeroDivisionError: division by zero"),
    ],
)
def test_return_value_determines_outcome(function, outcome, reason):
    score = resolve_scorer(function).score_reply(QUESTION, thinkworth.ScorerReply("4"))
    assert score.outcome == outcome and reason in score.reason


def test_scorer_sees_only_complete_replies_without_thinking(shared_workspace, monkeypatch, tmp_path):
    remote_workspace, texts = create_remote_workspace(create_api_client(shared_workspace)), []
    monkeypatch.setattr(
        "thinkworth.runner.python_api.session.connect_workspace", lambda _: nullcontext(remote_workspace)
    )

    def is_short(question, reply):
        texts.append(reply.text)
        return len(reply.text) < 3 if reply.text != "?" else None

    # Without a scorer, these questions would be compared by preference, and identical replies would be correct.
    rows = [
        {"question": "Say hi.", "configuration": "off", "response": "<think>secret</think>Hi"},
        {"question": "Say hi.", "configuration": "on", "response": "Hello", "reasoning": "secret"},
        {"question": "Say bye.", "configuration": "off", "response": "?"},
        {"question": "Say bye.", "configuration": "on", "response": "?"},
        {"question": "Wait.", "configuration": "off", "response": "<think>secret", "finish_reason": "length"},
        {"question": "Wait.", "configuration": "on", "response": ""},
    ]
    result = thinkworth.score(rows, scorer=is_short, save=True)
    assert texts == ["Hi", "Hello", "?", "?"]
    assert result.answers["outcome"].tolist() == ["correct", "wrong", "review", "review", "cut_off", "no_answer"]
    assert result.configurations["accuracy"].tolist() == pytest.approx([1 / 3, 0])
    assert set(result.answers["judged_by"]) == {"scorer"}
    result.to_run_file(path := tmp_path / "a.thinkworth")
    loaded_result = thinkworth.load_run(path)
    assert loaded_result.answers.equals(result.answers)
    assert '"is_short"' in loaded_result.findings.set_index("code").loc["custom-scorer", "message"].iloc[0]


def test_process_without_the_scorer_never_applies_the_rules(shared_workspace, stub_model, fast_worker, stable_timing):
    workspace = shared_workspace
    rows = [{"question": f"What is {index} + {4 - index}?", "answer": "4"} for index in range(2)]
    settings = {"model": stub_model, "thinking": "off"}
    result = thinkworth.run(rows, scorer=reject_reply, **settings)
    assert result.answers["outcome"].tolist() == ["wrong", "wrong"]

    runs.update_run(workspace.store, result.id, scorer_version=1)
    workspace.review.accept_answer(result.id, AcceptedAnswerRequest(question=0, answer="5"))
    assert workspace.results.build_gate_report(result.id).configurations[0].outcomes == {"wrong": 2}
    with pytest.raises(thinkworth.UserError, match="only Python can call"):
        workspace.review.rescore_run(result.id)
    with pytest.raises(thinkworth.UserError, match='No scorer named "reject_reply"'):
        result.rescore()
    with pytest.raises(thinkworth.UserError, match='cannot use "<lambda>"'):
        result.rescore(lambda *_: True)

    reused_answers = thinkworth.run(rows, **settings).answers
    assert reused_answers[["outcome", "reused_from"]].to_numpy().tolist() == [["correct", result.id]] * 2
    with pytest.raises(thinkworth.UserError, match="same scorer"):
        workspace.results.compare_runs(ComparisonRequest(before=result.id, after=result.id + 1))


def test_worker_leaves_answers_for_the_scorer(shared_workspace, fast_worker, stable_timing):
    workspace = shared_workspace
    with run_fake_server() as server:
        spec = workspace.runs.get_spec(run_id := submit_run(workspace, server, count=2, thinking=["off"]))
        spec = assign_scorer(spec, resolve_scorer(reject_reply))
        runs.update_run(workspace.store, run_id, spec=spec.model_dump_json())
        assert [answer["outcome"] for answer in finish_run(workspace, run_id)] == ["review"] * 2
    assert judging.load_gradable_replies(workspace.store, run_id) == []
    result = thinkworth.load_run(run_id)
    assert "yet to score 2 answers" in result._repr_html_()
    assert result.rescore(reject_reply).answers["outcome"].tolist() == ["wrong"] * 2
