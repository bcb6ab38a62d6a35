import json

import pytest
from support.importing import read_questions

from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.importing.replies import read_replies
from thinkworth.runner.service.questions.grid import COLUMNS, NUMBER_COLUMN, parse_rows

REFERENCES = [
    "policy.txt",
    "Q3 report.PDF",
    "docs/leave policy.md",
    "./docs/policy",
    "/srv/docs/policy",
    "~/Documents/the staff leave policy.docx",
    r"C:\Users\Mara\My Documents\policy.docx",
    r"\\server\share\policy",
    "src/main.py",
    "文档/规定.txt",
    "file://docs/policy.txt",
    "https://example.com/policy?page=2",
    "s3://bucket/policy",
    "a.txt; b.txt",
    '"policy.txt"',
]


def encode_record(**fields):
    return json.dumps([{"question": "Who signed?", "answer": "Mara"} | fields]).encode()


@pytest.mark.parametrize("field", ["context", "system"])
@pytest.mark.parametrize("reference", REFERENCES)
def test_path_or_url_is_rejected(field, reference):
    preview = preview_questions(encode_record(**{field: reference}), "q.json")
    assert preview.questions == []
    assert "is a path or URL, which an import never opens" in preview.problems[0].cause


@pytest.mark.parametrize(
    "fields",
    [
        {"context": ["docs/a.txt", "docs/b.txt"]},
        {"question": "file://question.txt"},
        {"question": [{"role": "system", "content": "file://system.txt"}, {"role": "user", "content": "Who?"}]},
    ],
)
def test_path_in_list_question_or_message_is_rejected(fields):
    assert "is a path or URL" in preview_questions(encode_record(**fields), "q.json").problems[0].cause


@pytest.mark.parametrize(
    "text",
    [
        "Mara saved the result as report.pdf",
        "URL: https://example.com/policy",
        "Path: /srv/docs/policy.txt",
        "https://example.com is down.",
        "Node.js",
        "1/2",
        "km/h",
        "3/4.5",
        "/no_think",
        "yes/no",
    ],
)
def test_text_containing_a_path_is_accepted(text):
    assert read_questions(encode_record(context=text), "q.json")[0].context == text


def test_reply_file_accepts_path_as_context():
    (imported_reply,) = read_replies(encode_record(context="policy.txt", response="Mara"), "r.json")
    assert imported_reply.question.context == "policy.txt"


def test_grid_row_with_path_is_rejected():
    row = dict.fromkeys([NUMBER_COLUMN, *COLUMNS], "") | {"question": "Who?", "answer": "Mara", "context": "policy.txt"}
    revision, (problem,) = parse_rows([row], {})
    assert revision.added == []
    assert "is a path or URL" in problem.cause
