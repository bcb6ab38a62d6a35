import pytest
from support.fake_server import run_fake_server
from typer.testing import CliRunner

from thinkworth.runner.cli.main import app
from thinkworth.runner.errors import UserError

RECORD = '{"item": {"ask": "Who signed?"}, "answer": "Mara", "Lage, kurz": "Mara signed the form."}'


def invoke_run(*args):
    return CliRunner().invoke(app, ["run", *map(str, args)], catch_exceptions=False)


@pytest.fixture
def question_file(tmp_path):
    (path := tmp_path / "questions.jsonl").write_text(RECORD)
    return path


@pytest.mark.parametrize(
    ("setting", "options"),
    [
        ("", ["--column", "item.ask=question", "--column", "Lage, kurz=context"]),
        ('column = ["item.ask=question", "Lage, kurz=context"]', []),
        ('column = {"item.ask" = "question", "Lage, kurz" = "context"}', []),
    ],
)
def test_run_sends_mapped_columns(question_file, setting, options):
    (settings_file := question_file.with_name("run.toml")).write_text(f'questions = "questions.jsonl"\n{setting}')
    with run_fake_server() as server:
        result = invoke_run(settings_file, "--server", server.url, "--thinking", "off", *options)
    assert result.exit_code == 0, result.stderr
    assert any(
        "Mara signed the form.\n\nWho signed?" in body["messages"][-1]["content"] for body in server.question_requests
    )


def test_run_suggests_column_option_and_sends_no_request(question_file):
    with run_fake_server() as server:
        with pytest.raises(UserError, match=r"--column item\.ask=question"):
            invoke_run("--server", server.url, "--questions", question_file)
        with pytest.raises(UserError, match="'quick' is not one"):
            invoke_run("--server", server.url, "--column", "item.ask=question")
    assert server.question_requests == []
