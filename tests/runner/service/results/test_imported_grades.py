import json

import pytest
from support.helpers import invoke_cli
from support.in_process_api import create_api_client

from thinkworth.runner.errors import ConflictError, UserError
from thinkworth.runner.runs.configuration_names import resolve_configuration_name
from thinkworth.runner.service.runs.decisions import Baseline, compute_version


def build_rows(**fields):
    """Return 40 questions that "on" gets right in 9 s, and of which "off" gets 4 right in 1 s."""
    return [
        {"id": index, "configuration": name, "grade": name == "on" or index < 4, "latency_ms": latency}
        | {"completion_tokens": latency // 10}
        | {field: f"{value} {name}" if field == "response" else value for field, value in fields.items()}
        for index in range(40)
        for name, latency in (("off", 1000), ("on", 9000))
    ]


def test_ready_made_grades_give_a_firm_verdict_within_the_latency_limit(write_reply_file):
    path = write_reply_file(build_rows())
    report = json.loads(invoke_cli("score", path, "--json", "--longest-wait", "10").stdout)
    assert [report["verdicts"][0][key] for key in ("gain", "decision")] == [pytest.approx(0.9), "switch"]
    costs = [report["configurations"][1][key] for key in ("wait_p95_s", "wait_basis", "completion_tokens")]
    assert costs == [9, "imported", 900]
    report = json.loads(invoke_cli("score", path, "--json", "--longest-wait", "5").stdout)
    assert (report["verdicts"][0]["reason"], report["recommended"]) == ("too_slow", "off")


def test_model_grades_are_provisional_before_and_after_rescoring(workspace, save_scored_run, get_outcomes):
    run_id = save_scored_run(build_rows(judge="big-model", answer="7", response="Answer: 8"))
    for _ in range(2):
        report = workspace.results.build_report(run_id)
        assert (report.verdicts[0].decision, report.verdicts[0].provisional) == ("undecided", True)
        assert (report.judging.judges, report.judging.graded) == (["big-model"], 80)
        assert get_outcomes(run_id, "9") == [("wrong", "model"), ("correct", "model")]
        workspace.review.rescore_run(run_id)


def test_baseline_changes_for_one_report_or_for_all_users(workspace, save_scored_run):
    run_id, automatic_version = save_scored_run(build_rows()), compute_version(Baseline(configuration=None))

    def get_baseline(baseline=None):
        return workspace.results.build_report(run_id, None, baseline).verdicts[0].baseline

    assert [get_baseline("ON"), get_baseline()] == ["on", "off"]
    workspace.decisions.set_baseline(run_id, Baseline(configuration="on"), automatic_version)
    assert get_baseline() == "on"
    assert len(workspace.results.list_changed_questions(run_id, "on", "off").broke) == 36
    with pytest.raises(ConflictError, match='changed the baseline to "on"'):
        workspace.decisions.set_baseline(run_id, Baseline(configuration="off"), automatic_version)
    workspace.decisions.set_baseline(run_id, Baseline(configuration=None))
    assert get_baseline() == "off"
    assert [change.summary for change in workspace.change_log.list_changes(f"run:{run_id}")] == [
        'Changed the baseline from "on" to automatic pairing.',
        'Changed the baseline from automatic pairing to "on".',
    ]


def test_api_overrides_and_stores_the_baseline(workspace, save_scored_run):
    run_id = save_scored_run(build_rows())
    with create_api_client(workspace) as client:
        assert client.post(f"/runs/{run_id}/report?baseline=on").json()["verdicts"][0]["baseline"] == "on"
        assert client.put(f"/runs/{run_id}/baseline", json={"configuration": "typo"}).status_code == 400
        assert client.put(f"/runs/{run_id}/baseline", json={"configuration": "on"}).is_success
        assert client.post(f"/runs/{run_id}/report").json()["verdicts"][0]["baseline"] == "on"


def test_report_and_its_gates_take_a_baseline(write_reply_file):
    invoke_cli("score", write_reply_file(build_rows()), "--save")
    result = invoke_cli("report", "1", "--json", "--baseline", "on", "--min-accuracy", "0.9", "--max-p95", "10")
    assert json.loads(result.stdout)["verdicts"][0]["baseline"] == "on"
    assert result.stderr.count('Gate passed: "on"') == 2


def test_short_name_must_be_unambiguous():
    names = ["own template, thinking off", "own template, budget 256", "chatml, budget 256", "chatml, budget 2560"]
    assert resolve_configuration_name(names, "Off") == names[0]
    assert resolve_configuration_name(names, "chatml,256") == names[2]
    for text, message in (("256", "matches several"), ("of", "is not a configuration"), ("", "is not a configuration")):
        with pytest.raises(UserError, match=message):
            resolve_configuration_name(names, text)
