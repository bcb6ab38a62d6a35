import pytest
from support.helpers import SHARED_DATA, needs_shared_data
from support.importing import read_questions

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.formats.detection import read_file
from thinkworth.runner.importing.replies import read_replies

pytestmark = needs_shared_data


def read_shared_file(name):
    return read_questions(read_file(SHARED_DATA / name), name)


def test_clean_upload_preserves_text():
    questions = read_shared_file("uploads/clean.csv")
    assert [question.answers[0] for question in questions] == ["Zoë Marsh", "007", "3", "2027-03-05", "12%", "None"]
    assert "each time.\n\nZoë Marsh" in questions[0].context


@pytest.mark.parametrize(
    "name", ["excel_semicolons.csv", "title_above_header.csv", "unicode_text.txt", "typed_and_merged_cells.xlsx"]
)
def test_other_formats_import_identically(name):
    assert read_shared_file(f"uploads/{name}") == read_shared_file("uploads/clean.csv")


def test_chinese_headers_in_gbk_are_mapped():
    assert [(question.id, question.answers) for question in read_shared_file("uploads/chinese_excel.csv")] == [
        ("1", ("王磊",)),
        ("2", ("3",)),
    ]


@pytest.mark.parametrize(("name", "cause"), [("missing_answer", "answer is empty"), ("duplicate_id", "duplicate id")])
def test_invalid_upload_reports_row_number(name, cause):
    with pytest.raises(UserError, match=rf"Row 3 \(line 5\): .*{cause}"):
        read_shared_file(f"uploads/bad_{name}.csv")


def test_markup_is_not_interpreted():
    (question,) = read_shared_file("uploads/text_stays_text.csv")
    assert (question.category, question.context) == ("<b>bold</b>", "{{ 7*7 }} and {context}")
    assert question.answers == ("=1+1",)


@pytest.mark.parametrize(
    ("name", "row_count", "first_answer"),
    [
        ("gsm8k_test.jsonl", 1319, "18"),
        ("mgsm_en.tsv", 250, "18"),
        ("mgsm_zh.tsv", 250, "18"),
        ("promptfoo_metadata.csv", 3, "algorithm"),
        ("xquad.en.json", 1190, "308"),
        ("xquad.vi.json", 1190, "308"),
        ("xquad.zh.json", 1190, "308"),
    ],
)
def test_public_sets_import_every_row(name, row_count, first_answer):
    questions = read_shared_file(f"questions/{name}")
    assert (len(questions), questions[0].answers) == (row_count, (first_answer,))


@pytest.mark.parametrize(("name", "row_count"), [("traps", 70), ("gsm8k_solutions", 1320), ("evouna_triviaqa", 4820)])
def test_graded_reply_files_import_every_row(name, row_count):
    assert len(read_replies(read_file(SHARED_DATA / "graded" / f"{name}.jsonl"), "replies.jsonl")) == row_count
