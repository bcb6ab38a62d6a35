"""Detect a file's format from its content and extension, and read it into a table."""

import gzip
import io
import re
import zlib
from pathlib import Path, PurePath

import chardet

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing import limits
from thinkworth.runner.importing.formats.delimited import detect_labels, read_delimited_text, read_labelled_text
from thinkworth.runner.importing.formats.json_reader import read_json
from thinkworth.runner.importing.layouts.documents import read_document
from thinkworth.runner.importing.table import DocumentReader, Table

EXTENSIONS = (
    *("csv", "tsv", "txt", "md", "xlsx", "xlsm", "xls", "ods"),
    *("json", "jsonl", "ndjson", "log", "yaml", "yml", "parquet", "gz"),
)

_ZIP_MAGIC, _XLS_MAGIC = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_GZIP_MAGIC, _PARQUET_MAGIC = b"\x1f\x8b", b"PAR1\x15"
_LEGACY_ENCODINGS = ("cp1252", "cp1258", "gb18030")
_MIN_ENCODING_CONFIDENCE = 0.05  # chardet scores a few words below this, and a page of Western text 0.1 to 0.2
_NON_LATIN_WORD = re.compile(rb"[\xa1-\xff]{4}")  # no Western word has 4 consecutive accented letters
_CODE_FENCE_PATTERN = re.compile(r"\s*```\w*[ \t]*(?=\r?\n)(.*)```\s*", re.DOTALL)
_JSON_START_PATTERN = re.compile(r'\s*(?:\{\s*["}]|\[\s*(?:[{\[\]]|"[^"\n]*"\s*[,\]]))')
_YAML_START = re.compile(r"(?:[ \t]*(?:#.*)?\r?\n)*+(?:---\s|[ \t]*- +(?:\{|[\w\"' ]+:\s)|\w+:[ \t]*\r?\n)")
_PROMPTFOO_TESTS = re.compile(r"^tests:", re.MULTILINE)


def read_file(path: Path) -> bytes:
    """Read the bytes of `path`, or raise UserError if it is unreadable or exceeds MAX_FILE_BYTES."""
    try:
        limits.FILE_SIZE.check_value(path.stat().st_size)
        with path.open("rb") as file:
            data = file.read(limits.MAX_FILE_BYTES + 1)  # a pipe has no size to check beforehand
    except FileNotFoundError:
        raise UserError(f"The file {path} does not exist. Check the path.") from None
    except OSError as error:
        if path.is_dir():
            raise UserError(f"{path} is a directory. Pass the path of a file.") from None
        raise UserError(f"{path} cannot be read ({error.strerror}). Check the path and its permissions.") from None
    limits.FILE_SIZE.check_value(len(data))
    return data


def read_table(
    data: bytes, filename: str, sheet: str | None = None, document_reader: DocumentReader = read_document
) -> Table:
    try:
        limits.FILE_SIZE.check_value(len(data))
        if data.startswith(_GZIP_MAGIC):
            data = _decompress_gzip(data)
        if data.startswith((_ZIP_MAGIC, _XLS_MAGIC)):
            from thinkworth.runner.importing.formats.workbook.reader import read_workbook

            table = read_workbook(data, sheet, is_zip=data.startswith(_ZIP_MAGIC))
        elif data.startswith(_PARQUET_MAGIC):
            from thinkworth.runner.importing.formats.parquet import read_parquet

            table = read_parquet(data)
        else:
            table = _read_text(data, PurePath(filename.lower().removesuffix(".gz")).suffix, document_reader)
        if not (table.rows or table.problems or table.columns or table.sheets):
            raise UserError("The file is empty. Add a header row and one row per question.")
    except UserError as error:
        raise UserError(f"{filename}: {error}") from None
    if not (table.rows or table.problems):
        table.reject_file("There are no rows below the header. Add one for each question.")
    return table


def _decompress_gzip(data: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            # The trailer's size is unreliable. Seeking measures the content without buffering it.
            limits.DECOMPRESSED_SIZE.check_value(stream.seek(limits.DECOMPRESSED_SIZE.maximum + 1))
        return gzip.decompress(data)
    except OSError, EOFError, zlib.error:
        raise UserError("The gzip data is corrupt or truncated. Download it again.") from None


def _read_text(data: bytes, extension: str, document_reader: DocumentReader) -> Table:
    text, encoding = _decode_text(data)
    if match := _CODE_FENCE_PATTERN.fullmatch(text):  # strip a Markdown code fence
        text = match[1]
    is_yaml = extension in (".yaml", ".yml")
    if not is_yaml and (extension in (".json", ".jsonl", ".ndjson") or _JSON_START_PATTERN.match(text)):
        table = read_json(text, document_reader)
    elif is_yaml or (extension not in (".csv", ".tsv") and (_YAML_START.match(text) or _PROMPTFOO_TESTS.search(text))):
        from thinkworth.runner.importing.formats.yaml_reader import read_yaml

        table = read_yaml(text)
    elif labels := detect_labels(text):
        table = read_labelled_text(text, labels)
    else:
        table = read_delimited_text(text)
    if encoding in _LEGACY_ENCODINGS and not text.isascii():
        table.notes.append(f"The text was read as {encoding}. If letters look wrong, save the file as UTF-8.")
    return table


def _decode_text(data: bytes) -> tuple[str, str]:
    """Return the text and its encoding, or raise UserError if the encoding is unsupported or uncertain."""
    # ISO 8859-15 ties with Windows-1252 on French text, and spreadsheets do not write it.
    detection = chardet.detect(
        data, max_bytes=len(data) + 1, prefer_superset=True, compat_names=False, exclude_encodings=["iso8859-15"]
    )
    encoding = detection["encoding"]
    if encoding is None:
        cause = "The file is not a workbook, Parquet or text: it contains NUL or other binary bytes"
    elif not encoding.startswith(("utf-8", "utf-16", "utf-32", *_LEGACY_ENCODINGS)):
        cause = f"The encoding appears to be {encoding}, which cannot be detected reliably"
    elif detection["confidence"] < _MIN_ENCODING_CONFIDENCE or (encoding == "cp1252" and _NON_LATIN_WORD.search(data)):
        cause = "The file is not UTF-8, and has too little text to identify its encoding"
    else:
        try:
            return data.decode(encoding), encoding
        except UnicodeDecodeError as error:
            cause = f"Byte {error.start + 1:,} is not valid in its encoding, {encoding}"
    raise UserError(f"{cause}. Save it as CSV in UTF-8, an Excel or ODS workbook, JSON, JSON Lines or YAML.")
