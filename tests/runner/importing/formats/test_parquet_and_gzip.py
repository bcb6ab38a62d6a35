import gzip
import io
import json
from datetime import date, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.importing import read_questions

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.questions import preview_questions

JSON_LINE = b'{"question": "Which belt?", "answer": "007"}\n'


def encode_parquet(columns, metadata=None, **options):
    stream = io.BytesIO()
    pq.write_table(pa.table(columns, metadata=metadata), stream, **options)
    return stream.getvalue()


@pytest.mark.parametrize(("name", "data"), [("q.jsonl.gz", JSON_LINE), ("Q.CSV.GZ", b"q,a\nWhich belt?,007")])
def test_gzip_imports_like_uncompressed_file(name, data):
    assert read_questions(gzip.compress(data), name) == read_questions(JSON_LINE, "q.jsonl")


def test_gzip_size_is_checked_before_decompression(monkeypatch):
    data = gzip.compress(bytes(10**7)) * 11 + gzip.compress(b"x")  # the last trailer declares one byte
    monkeypatch.delattr(gzip, "decompress")
    with pytest.raises(UserError, match="100,000,000 bytes once decompressed"):
        preview_questions(data, "q.jsonl.gz")


@pytest.mark.parametrize(
    "data", [gzip.compress(JSON_LINE)[:-9], encode_parquet({"q": ["Who?"]})[:-9]], ids=["gz", "pq"]
)
def test_truncated_file_is_rejected(data):
    with pytest.raises(UserError, match="corrupt or truncated"):
        preview_questions(data, "q")


@pytest.mark.parametrize(
    ("array", "expected"),
    [
        (pa.array([0.1], pa.float32()), "0.1"),
        (pa.array([7.0]), "7"),
        (pa.array([2**62]), str(2**62)),
        (pa.array([True]), "true"),
        (pa.array([date(2027, 3, 5)]), "2027-03-05"),
        (pa.array([datetime(2027, 3, 5)]), "2027-03-05"),
        (pa.array(["007"], pa.large_string()), "007"),
        (pa.array([["007"]], pa.list_(pa.string(), 1)), "007"),
        (pa.array([[("n", 2)]], pa.map_(pa.string(), pa.int8())), '{"n": 2}'),
    ],
)
def test_parquet_values_are_converted_to_text(array, expected):
    assert read_questions(encode_parquet({"q": ["What?"], "a": array}), "q.parquet")[0].answers == (expected,)


@pytest.mark.parametrize("use_dictionary", [True, False])
def test_parquet_reads_all_row_groups_and_reports_nulls(use_dictionary):
    columns = {"q": ["A?", "B?", "C?"], "answers": [["x", "y"], None, ["z"]], "blob": [b"\xff"] * 3}
    preview = preview_questions(encode_parquet(columns, row_group_size=2, use_dictionary=use_dictionary), "q.parquet")
    assert [question.answers for question in preview.questions] == [("x", "y"), ("z",)]
    assert [str(problem)[:27] for problem in preview.problems] == ["Item 2: the answer is empty"]


def test_parquet_class_labels_are_read_by_name():
    features = {"answer": {"names": list("ABCD"), "_type": "ClassLabel"}}
    columns = {"question": ["Which?"], "choices": [list("1234")], "answer": [2]}
    data = encode_parquet(columns, {"huggingface": json.dumps({"info": {"features": features}})})
    assert read_questions(data, "q.parquet")[0].answers == ("C",)


@pytest.mark.parametrize("limit_name", ["ROWS", "COLUMNS", "CELLS", "UNPACKED_SIZE"])
def test_parquet_limits_are_checked_before_reading(monkeypatch, limit_name):
    data = encode_parquet({"q": ["A?", "B?"], "a": ["x", "y"]})
    monkeypatch.setattr(limits, limit_name, getattr(limits, limit_name)._replace(maximum=1))
    monkeypatch.delattr(pq, "ParquetFile")
    with pytest.raises(UserError, match="exceeds the limit of 1 "):
        preview_questions(data, "q.parquet")


def test_parquet_dictionary_is_not_expanded():
    passages = pa.DictionaryArray.from_arrays([0] * 1000, ["word " * 200_000])
    data = encode_parquet({"context": passages, "q": ["Who?"] * 1000, "a": ["x"] * 1000}, store_schema=False)
    with pytest.raises(UserError, match="400,000,000 characters"):
        preview_questions(data, "q.parquet")


def test_parquet_nesting_is_limited():
    value = 1
    for _ in range(70):
        value = {"x": value}
    with pytest.raises(UserError, match="64 levels"):
        preview_questions(encode_parquet({"q": ["Who?"], "a": [value]}, store_schema=False), "q.parquet")
