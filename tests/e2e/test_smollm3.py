"""Slow tests on the real thinking model: `make test-model`."""

import json

import pytest
from support.helpers import ignore_progress, run_cli, write_sums_csv

pytestmark = pytest.mark.model


@pytest.fixture(scope="module", autouse=True)
def installed_model():
    from thinkworth.runner.llama.installation.binary import find_binary
    from thinkworth.runner.llama.models.resolver import fetch_model

    fetch_model("smollm3-3b", ignore_progress)
    find_binary(ignore_progress)


def run_smollm3(*options):
    result = run_cli("run", "--model", "smollm3-3b", *options, "--json")
    assert result.returncode == 0, result.stderr
    report = json.loads(result.stdout)
    return report, {configuration["name"]: configuration for configuration in report["configurations"]}, result.stderr


def get_fault_codes(configuration):
    return {finding["code"] for finding in configuration["findings"] if finding["severity"] == "fault"}


def test_low_max_tokens_truncates_thinking_and_reports_fix():
    report, results, _ = run_smollm3("--limit", 3, "--max-tokens", 128)
    thinking_result = results["own template, thinking on"]
    assert thinking_result["outcomes"] == {"cut_off": 3}
    assert thinking_result["thinking_tokens"] == 128 and results["own template, thinking off"]["thinking_tokens"] == 0
    assert any("Raise the token cap" in finding["message"] for finding in thinking_result["findings"])
    assert report["verdicts"][0]["decision"] == "undecided"


def test_thinking_budget_is_enforced(tmp_path):
    _, results, _ = run_smollm3(
        "--questions", write_sums_csv(tmp_path / "sums.csv", 3), "--thinking", 24, "--max-tokens", 400
    )
    budget_result = results["own template, budget 24"]
    assert budget_result["outcomes"] == {"correct": 3}
    assert 24 <= budget_result["thinking_tokens"] <= 24 + 16  # includes the budget message
    assert not get_fault_codes(budget_result)


def test_broken_templates_are_flagged_before_generation(tmp_path):
    templates = "model,chatml,no-assistant-header,wrong-markers"
    options = ["--template", templates, "--thinking", "on", "--max-tokens", 8]
    _, results, progress = run_smollm3("--questions", write_sums_csv(tmp_path / "sums.csv", 1), *options)
    assert not get_fault_codes(results["own template, thinking on"])
    for name, code in [
        ("chatml", "thinking-switch-ignored"),
        ("no-assistant-header", "no-generation-prompt"),
        ("wrong-markers", "foreign-markers"),
    ]:
        assert code in get_fault_codes(results[f"{name}, thinking on"])
        assert progress.index(f"fault {code}") < progress.index("Timing")
