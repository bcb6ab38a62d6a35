import json
import subprocess
import sys

import pytest
from support.helpers import SHARED_DATA, needs_shared_data, run_cli
from support.layout_files import LAYOUT_FILES, REJECTED_FILE, REJECTION_CAUSE, assert_expected_result
from typer.testing import CliRunner

from thinkworth.runner.cli.main import app
from thinkworth.runner.errors import UserError
from thinkworth.runner.questions.question import Question


def invoke_command(*args):
    return CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False).stdout


@pytest.fixture
def checker(tmp_path):
    def check_text(text, *options):
        path = tmp_path / "questions.csv"
        path.write_text(text, encoding="utf-8")
        return invoke_command("questions", "check", path, *options)

    return check_text


def test_json_option_prints_one_document(checker):
    (question,) = json.loads(checker("Frage,answer\nWhich?,007", "--json", "--column", "Frage=question"))["questions"]
    expected = {"id": "q1", "category": "general", "context": "", "question": "Which?", "answers": ["007"]}
    assert question.items() >= (expected | {"type": "text"}).items()


def test_summary_does_not_interpret_markup_or_escape_codes(checker):
    output = checker("question,answer,note\n[bold]Who\x1b[2J?,Mara,x")
    assert "1 question, no problems." in output
    assert '"[bold]Who [2J?"' in output
    assert 'Ignored columns: "note"' in output


def test_every_invalid_row_is_listed(checker):
    with pytest.raises(UserError, match=r"(?s)80 problems.*Row 81: the answer is empty"):
        checker("question,answer\n" + "Who?,\n" * 80)


def test_unknown_columns_suggest_column_option(checker):
    with pytest.raises(UserError, match="--column Frage=question --column Antwort=answer"):
        checker("Frage,Antwort\nWer?,Mara")


@needs_shared_data
@pytest.mark.parametrize("name", LAYOUT_FILES)
def test_layout_file_matches_expected_result(name):
    args = ("questions", "check", SHARED_DATA / "layouts" / name, "--json")
    if name == REJECTED_FILE:
        result = run_cli(*args)
        assert (result.returncode, result.stdout) == (2, "")
        assert REJECTION_CAUSE in result.stderr
    else:
        assert_expected_result(name, [Question(**record) for record in json.loads(invoke_command(*args))["questions"]])


def test_score_accepts_field_paths(tmp_path):
    path = tmp_path / "replies.jsonl"
    path.write_text(json.dumps({"doc": {"ask": "How many?"}, "answer": "6", "resps": [["Answer: 6"]]}))
    with pytest.raises(UserError, match=r"--column doc\.ask=question"):
        invoke_command("score", path)
    output = invoke_command("score", path, "--json", "--column", "doc.ask=question", "--column", "resps[0][0]=response")
    assert [answer["outcome"] for answer in json.loads(output)["answers"]] == ["correct"]


def test_commands_and_workspace_do_not_load_the_importer():
    modules = "thinkworth.runner.cli.main, thinkworth.runner.api.client, thinkworth.runner.service.export.exporters"
    script = f"import sys, {modules}; print(*sys.modules)"
    loaded_modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "thinkworth.runner.importing.export" in loaded_modules
    assert "thinkworth.runner.importing.column_names" not in loaded_modules
