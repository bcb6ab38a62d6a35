"""Sweeps, and budgets that are added to a stored run."""

import json

import pytest
from support.fake_dialects import run_dialect_server
from support.fake_server import is_thinking, make_error, make_reply, run_fake_server
from support.in_process_api import create_api_client
from support.runs import finish_run, get_question_number, submit_run
from support.stored_runs import store_run

from thinkworth.db import runs
from thinkworth.runner.auth.roles import Actor, use_actor
from thinkworth.runner.errors import ConflictError, PermissionDeniedError, UserError
from thinkworth.runner.runs.budgets import append_budgets, describe_empty_sweeps
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.runs.decisions import Baseline, BudgetAddition, TeamDecision
from thinkworth.runner.service.runs.estimates import EstimateRequest
from thinkworth.runner.service.runs.lifecycle import ServerCredentials

pytestmark = pytest.mark.usefixtures("fast_worker", "stable_timing")


def build_reply(body):
    """Think for 40 to 49 tokens, and answer correctly only with thinking."""
    token_count = min(40 + get_question_number(body) % 10, body.get("thinking_budget_tokens", 100)) * is_thinking(body)
    return make_reply(f"Answer: {4 if token_count else 5}", "hm " * token_count)


def list_modes(workspace, run_id):
    return [configuration.thinking for configuration in workspace.runs.get_spec(run_id).configurations]


def add_budgets(workspace, run_id, *modes, **fields):
    workspace.decisions.add_budgets(run_id, BudgetAddition(thinking=modes, **fields))


def test_sweep_chooses_budgets_after_its_pilot_and_survives_a_failure(workspace, monkeypatch):
    monkeypatch.setattr("thinkworth.runner.service.runs.added_budgets.MIN_PILOT_SIZE", 2)
    with run_fake_server(lambda body: make_error("bad request", 400)) as server:
        run_id = submit_run(workspace, server, count=4, thinking=["sweep"])
        assert (
            workspace.estimates.estimate_duration(EstimateRequest(spec=workspace.runs.get_spec(run_id))).answers
            == 4 * 7
        )
        finish_run(workspace, run_id)
        assert "the sweep cannot choose budgets" in workspace.runs.get_run(run_id).message
        assert len(server.question_requests) == 2 * 2  # off and on, for the pilot only
        server.reply = build_reply
        workspace.runs.resume_run(run_id, ServerCredentials())
        finish_run(workspace, run_id)
    report = workspace.results.build_report(run_id)
    assert list_modes(workspace, run_id) == ["off", "on", "16", "24", "32"]
    assert (report.run.status, report.run.answered, report.run.planned) == ("finished", 4 * 5, 4 * 5)
    assert [point.label for point in report.budget_curves[0].points] == ["off", "16", "24", "32", "no limit"]
    assert not workspace.results.get_analysis_input(run_id).is_sequential


def test_sweep_without_usable_lengths_finishes_with_off_and_on(workspace):
    with run_fake_server() as server:
        assert len(finish_run(workspace, run_id := submit_run(workspace, server, thinking=["sweep"]))) == 8
    assert "chose no budget" in describe_empty_sweeps(workspace.runs.get_spec(run_id))[0]


def test_server_without_budgets_is_refused_before_anything_is_stored(workspace):
    with run_dialect_server("OpenAI") as server:
        with pytest.raises(UserError, match="has no thinking budgets"):
            submit_run(workspace, server, thinking=["sweep"])
        assert workspace.runs.list_runs() == []
        finish_run(workspace, run_id := submit_run(workspace, server, count=1))
        with pytest.raises(UserError, match="has no thinking budgets"):
            add_budgets(workspace, run_id, "32")
    assert list_modes(workspace, run_id) == ["off", "on"]


def test_added_budget_keeps_the_stops_and_answers_of_a_run(workspace):
    with run_fake_server(build_reply) as server:
        finish_run(workspace, run_id := submit_run(workspace, server, count=24, max_expected_loss=0.0025))
        stops, old_report = runs.get_run(workspace.store, run_id).stops, workspace.results.build_report(run_id)
        server.question_requests.clear()
        add_budgets(workspace, run_id, "32")
        assert workspace.results.build_report(run_id).verdicts[0].questions == old_report.verdicts[0].questions < 24
        finish_run(workspace, run_id)
        assert all(map(is_thinking, server.question_requests))
    report = workspace.results.build_report(run_id)
    assert json.loads(runs.get_run(workspace.store, run_id).stops) == json.loads(stops)
    assert [result.answered for result in report.configurations] == [old_report.verdicts[0].questions] * 3


def test_addition_preserves_earlier_results_and_makes_verdicts_anytime_valid(workspace):
    run_id = store_run(workspace, {"off": "cw" * 10, "on": "cc" * 10, "64": "cc" * 10})
    workspace.decisions.set_baseline(run_id, Baseline(configuration="off"))
    workspace.decisions.record_decision(run_id, TeamDecision(configuration="on"))
    response = create_api_client(workspace).post(f"/runs/{run_id}/budgets", json={"thinking": ["256", "64", "128"]})
    assert response.is_success, response.text
    report = workspace.results.build_report(run_id)
    assert list_modes(workspace, run_id) == ["off", "on", "64", "128", "256"]
    assert [result.answered for result in report.configurations] == [20, 20, 20, 0, 0]
    assert (report.run.status, report.run.planned) == ("queued", 100)
    assert (report.spec.baseline, report.decision.configuration) == ("off", "on")
    assert report.recommended in ("on", "64")
    assert runs.get_run(workspace.store, run_id).looked
    assert workspace.change_log.list_changes(f"run:{run_id}")[0].summary == "Added thinking budgets: 128, 256."
    with pytest.raises(ConflictError, match="is active"):
        add_budgets(workspace, run_id, "32")
    workspace.runs.cancel_run(run_id)
    with pytest.raises(ConflictError, match="another user"):
        add_budgets(workspace, run_id, "32", expected_configurations=3)
    imported_id = workspace.run_files.import_run(workspace.run_files.export_run(run_id))
    assert list_modes(workspace, imported_id) == list_modes(workspace, run_id)
    with pytest.raises(UserError, match="came from a file"):
        add_budgets(workspace, imported_id, "32")


def test_invalid_addition_changes_nothing(workspace):
    run_id = store_run(workspace, {"off": "cw", "on": "cc", "64": "cc"})
    old_run = workspace.runs.get_run(run_id)
    for modes, message in [
        ([], "at least one budget"),
        (["64"], "already has those"),
        (["32", "512"], "no room for an answer"),
        (["off"], "Only budgets"),
        (["-5"], "not a thinking mode"),
        (list(map(str, range(62))), "at most 64 configurations"),
    ]:
        with pytest.raises(UserError, match=message):
            add_budgets(workspace, run_id, *modes)
    with use_actor(Actor("mai", "Mai", "editor")), pytest.raises(PermissionDeniedError, match="allowlist"):
        add_budgets(workspace, run_id, "32")
    assert (workspace.runs.get_run(run_id), list_modes(workspace, run_id)) == (old_run, ["off", "on", "64"])
    with pytest.raises(UserError, match="fault-free configuration with thinking on"):
        add_budgets(workspace, store_run(workspace, {"off": "cw", "on": "ee"}), "32")


@pytest.mark.parametrize(
    ("source_name", "expected_name"),
    [
        ("own template, thinking on", "own template, budget 64"),
        ("chatml, thinking on (2)", "chatml, budget 64 (2)"),
        ("careful", "careful, budget 64"),
        ("thinking on", "budget 64 (2)"),
        ("x" * 300, "x" * 289 + ", budget 64"),
    ],
)
def test_budget_names_are_unique(source_name, expected_name):
    configurations = Configuration(name=source_name, thinking="on"), Configuration(name="budget 64", thinking="off")
    spec = append_budgets(RunSpec(name="a run", configurations=configurations, set_id=1), {0: [64]})
    assert RunSpec.model_validate_json(spec.model_dump_json()).configurations[-1].name == expected_name


def test_pilot_that_reaches_the_time_limit_is_load_tested_and_judged(workspace, monkeypatch):
    module, phases = "thinkworth.runner.worker.run_executor", []
    monkeypatch.setattr(f"{module}.get_answer_time_limit", lambda spec: 1e-9)
    monkeypatch.setattr(f"{module}.verify_judge", lambda *args: None)
    monkeypatch.setattr(f"{module}.LoadTester.measure_groups", lambda *args: phases.append("load"))
    monkeypatch.setattr(f"{module}.Grader.grade_cases", lambda *args: phases.append("judge"))
    with run_fake_server(build_reply) as server:
        run_id = submit_run(workspace, server, thinking=["sweep"], users=2, time_limit_s=600, judge=server.url)
        finish_run(workspace, run_id)
    assert "time limit" in workspace.runs.get_run(run_id).message
    assert phases == ["load", "judge"]
