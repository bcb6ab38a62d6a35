import asyncio
import json
from contextlib import nullcontext

import httpx
import pytest
from support.helpers import invoke_cli
from support.in_process_api import AUTH_HEADERS, create_api_client
from typer.testing import CliRunner

from thinkworth.runner.api import client
from thinkworth.runner.cli.main import app
from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.limits import MAX_FILE_BYTES

VALID_CSV = b"Frage,answer,category\nWhich belt?,007,parts\nWhat is left?,None,=parts\n"
MAPPED_PARAMS = {"filename": "belts.csv", "mapping": '{"Frage": "question"}'}


@pytest.fixture
def api_client(workspace):
    with create_api_client(workspace) as test_client:
        yield test_client


def test_file_is_previewed_then_saved(api_client, sets):
    unmapped_preview = api_client.post(
        "/question-sets/preview", params={"filename": "belts.csv"}, content=VALID_CSV
    ).json()
    assert "No column maps to question" in unmapped_preview["problems"][0]["cause"]
    preview = api_client.post("/question-sets/preview", params=MAPPED_PARAMS | {"show": 1}, content=VALID_CSV).json()
    assert (preview["size"], len(preview["questions"]), preview["problems"], sets.list_versions()) == (2, 1, [], [])
    assert preview["messages"][0][0]["content"].startswith("Which belt?\n\nEnd your reply")
    api_client.post("/question-sets/import", params=MAPPED_PARAMS, content=VALID_CSV)
    saved_set = api_client.post(
        "/question-sets/import", params=MAPPED_PARAMS | {"append": True}, content=VALID_CSV
    ).json()
    assert (saved_set["name"], saved_set["version"]) == ("belts", 2)
    assert [question.answers for question in sets.load_questions(saved_set["id"])] == [("007",), ("None",)] * 2


def test_api_and_command_draw_the_same_sample(api_client, sets, tmp_path):
    (path := tmp_path / "q.csv").write_text("question,answer\n" + "".join(f"Part {n}?,{n}\n" for n in range(30)))
    parameters = {"filename": path.name, "sample": 4, "seed": 7}
    saved_set = api_client.post("/question-sets/import", params=parameters, content=path.read_bytes()).json()
    saved_ids = [question.id for question in sets.load_questions(saved_set["id"])]
    output = invoke_cli("questions", "check", path, "--sample", 6, "--seed", 7, "--json").stdout
    checked_ids = [question["id"] for question in json.loads(output)["questions"]]
    assert len(checked_ids) == 6 and checked_ids[:4] == saved_ids != ["q1", "q2", "q3", "q4"]
    response = api_client.post("/question-sets/preview", params=parameters | {"sample": 0}, content=path.read_bytes())
    assert response.status_code == 400


@pytest.mark.parametrize(
    ("request_parts", "cause"),
    [
        ({"params": MAPPED_PARAMS, "content": VALID_CSV + b"Who?,,parts\n"}, "Row 4: the answer is empty"),
        ({"params": MAPPED_PARAMS | {"mapping": "Frage"}, "content": VALID_CSV}, "Correct the mapping"),
        ({"params": MAPPED_PARAMS, "files": {"file": VALID_CSV}}, "--data-binary"),
        ({"params": MAPPED_PARAMS, "content": b""}, "empty"),
    ],
)
def test_invalid_upload_stores_nothing(api_client, sets, request_parts, cause):
    response = api_client.post("/question-sets/import", **request_parts)
    assert (response.status_code, sets.list_versions()) == (400, [])
    assert cause in response.json()["detail"]


@pytest.mark.parametrize(
    ("headers", "status", "expected_chunk_count"),
    [(AUTH_HEADERS | {"Content-Length": str(MAX_FILE_BYTES + 1)}, 413, 0), (AUTH_HEADERS, 413, 3), ({}, 401, 0)],
)
def test_rejected_body_is_not_fully_read(api_client, monkeypatch, headers, status, expected_chunk_count):
    monkeypatch.setattr(limits, "FILE_SIZE", limits.FILE_SIZE._replace(maximum=25))
    sent_chunks = []

    async def generate_chunks():
        for index in range(100):
            sent_chunks.append(index)
            yield b"0123456789"

    async def post_body():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(api_client.app), base_url="http://127.0.0.1"
        ) as async_client:
            return await async_client.post(
                "/api/question-sets/import", params=MAPPED_PARAMS, headers=headers, content=generate_chunks()
            )

    assert (asyncio.run(post_body()).status_code, len(sent_chunks)) == (status, expected_chunk_count)


@pytest.fixture(params=["local", "remote"])
def questions_cli(request, monkeypatch):
    if request.param == "remote":
        remote_workspace = client.create_remote_workspace(request.getfixturevalue("api_client"))
        monkeypatch.setattr(client, "connect_workspace", lambda _: nullcontext(remote_workspace))
    return lambda *args: CliRunner().invoke(app, ["questions", *map(str, args)], catch_exceptions=False).stdout


def test_set_lifecycle_through_cli(questions_cli, tmp_path):
    (file := tmp_path / "belts.csv").write_bytes(VALID_CSV)
    with pytest.raises(UserError, match="No column maps to question"):
        questions_cli("add", file)
    add_args = ("add", file, "--column", "Frage=question")
    assert questions_cli(*add_args) == "Saved belts@1: 2 questions.\n"
    assert questions_cli(*add_args) == "Already saved as belts@1: 2 questions.\n"
    assert questions_cli(*add_args, "--append") == "Saved belts@2: 4 questions.\n"
    questions_cli("rename", "belts", "a/b & c")
    assert "a/b & c@2" in questions_cli("list")

    questions_cli("export", "a/b & c@1", export_path := tmp_path / "copy.csv")
    assert "'=parts" in export_path.read_text()
    with pytest.raises(UserError, match="already exists"):
        questions_cli("export", "a/b & c", export_path)
    questions_cli("add", export_path)
    assert questions_cli("export", "copy") == questions_cli("export", "a/b & c@1") != ""

    with pytest.raises(UserError, match="--yes"):
        questions_cli("delete", "a/b & c")
    with pytest.raises(UserError, match="No saved set"):
        questions_cli("delete", "a/b & c@1", "--yes")
    questions_cli("delete", "a/b & c", "--yes")
    assert [summary["name"] for summary in json.loads(questions_cli("list", "--json"))["sets"]] == ["copy"]
