import contextlib
import io
import json
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.formats.detection import read_file
from thinkworth.runner.importing.limits import MAX_FILE_BYTES
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.importing.replies import read_replies

ALIAS_BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 60))
SHARED_PASSAGE = {"context": "x" * 1_000_000, "qas": [{"question": "Who?", "answers": ["a"]}] * 500}


@pytest.mark.parametrize(
    ("name", "text", "limit"),
    [
        ("q.json", "[" * 100_000, "64 levels"),
        ("q.jsonl", '{"q": 1}\n}\n' + '{"a":' * 5000, "64 levels"),
        ("q.yaml", "[" * 100_000, "64 levels"),
        ("q.csv", "q;a;tools\nWho?;a;" + "[" * 100 + "]" * 100, "64 levels"),
        *[
            ("q.csv", f"input;{columns}\nWho?;{cells}" + "[" * depth + "]" * depth, "64 levels")
            for depth in (65, 5000, 200_000)
            for columns, cells in [("answer", ""), ("answers", ""), ("a;choices", "A;")]
        ],
        ("q.csv", "q;type;a\nWho?;json;" + "[" * 5000 + "]" * 5000, "64 levels"),
        ("q.csv", "q;a;history\nWho?;a;" + "[" * 5000 + "]" * 5000, "64 levels"),
        ("q.json", json.dumps([{"q": "Who?", "a": "[" * 5000 + "]" * 5000}]), "64 levels"),
        ("q.yaml", "- &a0 [x]\n" + "".join(f"- &a{n} [*a{n - 1}]\n" for n in range(1, 100)), "64 levels"),
        ("q.yaml", ALIAS_BOMB, "5,000,000 cells or values"),
        ("q.yaml", f"a: &a {'x' * 1_000_000}\nb: [{'*a,' * 1000}]", "5,000,000 cells or values"),
        ("q.csv", "q,a" + "," * 5_000_001, "5,000,000 cells"),
        ("q.csv", "q,a" + ",x" * 1000, "1,000 columns"),
        ("q.csv", "q,a\n" + "x,y\n" * 200_001, "200,000 rows"),
        ("q.json", json.dumps([SHARED_PASSAGE]), "400,000,000 characters"),
    ],
    ids=lambda value: value[:12],
)
def test_error_reports_exceeded_limit(name, text, limit):
    with pytest.raises(UserError, match=f"exceeds the limit of {limit}"):
        preview_questions(text.encode(), name)


def test_unpacked_size_is_checked_before_unpacking():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("content.xml", "")
        archive.getinfo("content.xml").file_size = 10**9
    with pytest.raises(UserError, match="once unpacked"):
        preview_questions(stream.getvalue(), "q.ods")


def test_unreadable_path_reports_cause(tmp_path):
    large_file = tmp_path / "large.csv"
    with large_file.open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    for path, cause in [
        (large_file, "100 MB"),
        (tmp_path, "is a directory"),
        (tmp_path / "absent.csv", "does not exist"),
    ]:
        with pytest.raises(UserError, match=cause):
            read_file(path)


@pytest.mark.parametrize("text", ["", " \n", "[]", "\ufeff"])
def test_empty_file_is_rejected(text):
    with pytest.raises(UserError, match="empty"):
        preview_questions(text.encode(), "pasted")


NAMES = (
    "id question input answer answers choices type tools history context category tolerance metadata vars assert "
    "messages conversations from passage number spans distractor1 solution stem tests prompts defaultTest "
    "data paragraphs qas text label value aliases role content name arguments response"
)
SCALARS = st.sampled_from([None, True, 0, 2.5, "", "A", "Who?", "json", "list", "user", "equals", "{{id}}", '["a"]'])
VALUES = st.recursive(
    SCALARS,
    lambda children: st.lists(children, max_size=3) | st.dictionaries(st.sampled_from(NAMES.split()), children),
    max_leaves=8,
)
RECORDS = st.dictionaries(st.sampled_from(NAMES.split()), VALUES, max_size=3)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(RECORDS)
def test_arbitrary_record_yields_questions_or_problems(fields):
    data = json.dumps([{"question": "Who?", "answer": "A", "response": ""} | fields]).encode()
    preview = preview_questions(data, "q.json")
    assert preview.questions or preview.problems
    with contextlib.suppress(UserError):
        assert len(read_replies(data, "q.json")) <= 3
