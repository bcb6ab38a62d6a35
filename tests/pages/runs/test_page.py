"""The Runs page."""

from support.fake_server import run_fake_server
from support.pages import run_page
from support.runs import finish_run, submit_run
from support.stored_runs import store_run

from thinkworth.pages.runs import page as runs_page
from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.service.runs.decisions import TeamDecision
from thinkworth.runner.service.runs.lifecycle import ServerCredentials


def click_for_message(page, key):
    assert not page.button(key=key).click().run().exception
    return page.toast[0].value.replace("\\", "").replace("\u2060", "")


def test_first_button_queues_default_comparison(workspace):
    run_page("runs").button[0].click().run()
    assert [
        (configuration.model, configuration.name) for configuration in workspace.runs.get_spec(1).configurations
    ] == [
        ("smollm3-3b", f"{template}, thinking {mode}")
        for template in ("own template", "chatml")
        for mode in ("off", "on")
    ]


def test_example_loads_with_recorded_metadata_and_scores(workspace):
    run_page("runs").button[1].click().run()
    assert "Run the default comparison" in [button.label for button in run_page("runs").button]
    report = workspace.results.build_report(1)
    assert [(result.thinking, result.answered, result.is_faulty) for result in report.configurations] == [
        *((mode, 90, False) for mode in ("off", "32", "128", "on")),
        ("on", 90, True),
    ]
    assert all(metadata.hardware for metadata in report.setups.values())
    assert "/" not in "".join(metadata.command[0] for metadata in report.setups.values())
    assert workspace.review.rescore_run(1).changed == 0


def test_list_shows_choice_and_decision_and_analyzes_only_changed_visible_runs(workspace, monkeypatch):
    monkeypatch.setattr(runs_page, "RUNS_PER_PAGE", 2)
    for _ in range(3):
        store_run(workspace, {"off": "w" * 30, "on": "c" * 30})
    analyzed_ids, build_report = [], workspace.results.build_report
    monkeypatch.setattr(workspace.results, "build_report", lambda run: analyzed_ids.append(run) or build_report(run))
    page = run_page("runs")
    workspace.decisions.record_decision(2, TeamDecision(configuration="off", who="Chi"))
    markup = "".join(element.proto.body for element in page.run().get("html"))
    assert analyzed_ids == [3, 2, 2]
    assert markup.count("Turn thinking on.") == 2 and markup.count("Decision: Chi chose") == 1
    assert sum("Proven" in element.value for element in page.markdown) == 2


def test_stale_start_cancel_and_resume_report_conflict(workspace):
    with run_fake_server() as server:
        save_allowlist(Allowlist(models=[], servers=[server.url]))
        welcome_page = run_page("runs")
        run_id = submit_run(workspace, server)
        queued_page = run_page("runs")
        workspace.runs.cancel_run(run_id)
        cancelled_page = run_page("runs")
        workspace.runs.resume_run(run_id, ServerCredentials())
        finish_run(workspace, run_id)
    assert "Run 1 has just been added" in click_for_message(welcome_page, "run_default_comparison")
    assert "it had already finished" in click_for_message(queued_page, "cancel_1")
    assert "already has all its answers" in click_for_message(cancelled_page, "resume_1")
    assert workspace.runs.get_statuses() == {1: "finished"}
