import json

import pytest
from filelock import FileLock
from support.helpers import SHARED_DATA, invoke_cli, needs_shared_data

from thinkworth.runner import paths
from thinkworth.runner.errors import UserError


def score_file(*args):
    return json.loads(invoke_cli("score", *args, "--json").stdout)


def test_answers_preserve_file_order_and_baseline_defaults_to_off(reply_rows, write_reply_file):
    report = score_file(write_reply_file(reply_rows[::-1]))
    assert [(answer["id"], answer["configuration"], answer["outcome"]) for answer in report["answers"]] == [
        ("valves", "on", "error"),
        ("valves", "off", "correct"),
        ("price", "on", "wrong"),
        ("price", "off", "wrong"),
        ("capital", "on", "wrong"),
        ("capital", "off", "correct"),
        ("pumps", "on", "review"),
        ("pumps", "off", "review"),
    ]
    assert report["verdicts"][0]["baseline"] == "off"
    assert score_file(write_reply_file(reply_rows), "--baseline", "on")["verdicts"][0]["baseline"] == "on"


def test_score_does_not_lock_or_write_data_directory(reply_rows, write_reply_file, home):
    with FileLock(paths.get_home_directory() / "thinkworth.lock"):
        assert "run" not in score_file(write_reply_file(reply_rows))
        assert [path.name for path in home.iterdir()] == ["thinkworth.lock"]


def test_saved_run_has_same_report_and_can_be_rescored(reply_rows, write_reply_file):
    output = invoke_cli("score", write_reply_file(reply_rows), "--save", "--name", "Monday").stdout
    assert output == invoke_cli("report", "Monday").stdout
    assert invoke_cli("rescore", "latest").stdout == "Rescored 7 answers: 0 outcomes changed.\n"


def test_uneven_repeats_are_preserved(reply_rows, write_reply_file):
    answers = score_file(write_reply_file([*reply_rows[2:4], reply_rows[2] | {"response": "Answer: Nice"}]))["answers"]
    assert [(answer["configuration"], answer["repeat"], answer["outcome"]) for answer in answers] == [
        ("off", 0, "correct"),
        ("off", 1, "wrong"),
        ("on", 0, "wrong"),
    ]


def test_file_with_only_errors_has_no_accuracy(reply_rows, write_reply_file):
    failed_rows = [
        row | {"finish_reason": reason} for row, reason in zip(reply_rows, ["ERROR", "abort"] * 4, strict=True)
    ]
    for configuration in score_file(write_reply_file(failed_rows))["configurations"]:
        assert (configuration["accuracy"], configuration["outcomes"]["error"]) == (None, 4)
    assert "server-errors" in invoke_cli("score", write_reply_file(failed_rows)).stdout


@pytest.mark.parametrize(
    ("names", "options", "message"),
    [
        ([f"c{number}" for number in range(65)], [], "65 configurations"),
        (["x" * 301], [], "300 characters"),
        (["off"] * 1001, [], "1,001 replies"),
        (["off"], ["--baseline", "of"], "'of' is not a configuration"),
        (["off"], ["--name", "n" * 301], "at most 300"),
    ],
)
def test_exceeded_limits_raise_error_and_store_nothing(reply_rows, write_reply_file, home, names, options, message):
    with pytest.raises(UserError, match=message):
        invoke_cli(
            "score", write_reply_file([reply_rows[0] | {"configuration": name} for name in names]), "--save", *options
        )
    assert not home.exists()


@needs_shared_data
def test_score_command_matches_adversarial_labels():
    path = SHARED_DATA / "graded" / "traps.jsonl"
    expected = {row["id"]: row["right"] for row in map(json.loads, path.read_text().splitlines())}
    assert {answer["id"]: answer["outcome"] == "correct" for answer in score_file(path)["answers"]} == expected
