"""Read the metadata in a GGUF header.

gguf.GGUFReader builds two numpy views for every string, which takes many seconds on a 128k vocabulary.
"""

import mmap
import struct
from functools import lru_cache
from pathlib import Path
from typing import Any

from thinkworth.runner.errors import UserError
from thinkworth.runner.paths import get_file_version

MAGIC = b"GGUF"
# Type numbers are those of the format's specification (ggml, docs/gguf.md).
_NUMBER_FORMATS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")


def read_metadata(path: Path) -> dict[str, Any]:
    """Read all metadata entries, including the token list, without reading tensors."""
    try:
        return _parse_header(path, get_file_version(path))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except (struct.error, OverflowError, ValueError, RecursionError) as error:
        raise UserError(f"{path} is truncated or damaged ({error}). Download or convert the model again.") from error


@lru_cache(maxsize=1)  # called repeatedly at run startup; parsing a vocabulary takes 0.25 s
def _parse_header(path: Path, version: object) -> dict[str, Any]:
    with path.open("rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise UserError(f"{path} is not a GGUF file. Pass a model file that llama-server can load.")
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _HeaderParser(data).read_entries()


class _HeaderParser:
    def __init__(self, data: mmap.mmap) -> None:
        self._data = data
        self._offset = len(MAGIC)

    def read_entries(self) -> dict[str, Any]:
        (version,) = self._read_numbers("I")
        if version not in (2, 3):
            raise ValueError(f"GGUF version must be 2 or 3, got {version}")
        _tensor_count, entry_count = self._read_numbers("Q", 2)
        entries = {}
        for _ in range(entry_count):
            (key,) = self._read_strings(1)
            (entries[key],) = self._read_values(self._read_numbers("I")[0], 1)
        return entries

    def _read_values(self, value_type: int, length: int) -> list[Any]:
        if value_type == _STRING:
            return self._read_strings(length)
        if value_type == _ARRAY:
            return [self._read_values(self._read_numbers("I")[0], self._read_numbers("Q")[0]) for _ in range(length)]
        if value_type not in _NUMBER_FORMATS:
            raise ValueError(f"unknown value type {value_type}")
        return self._read_numbers(_NUMBER_FORMATS[value_type], length)

    def _read_numbers(self, format_code: str, value_count: int = 1) -> list[Any]:
        layout = struct.Struct(f"<{value_count}{format_code}")
        self._check_bounds(self._offset + layout.size)
        numbers = layout.unpack_from(self._data, self._offset)
        self._offset += layout.size
        return list(numbers)

    def _read_strings(self, string_count: int) -> list[str]:
        self._check_bounds(self._offset + string_count * _LENGTH.size)
        data, end, file_size, read_length = self._data, self._offset, len(self._data), _LENGTH.unpack_from
        strings = []
        for _ in range(string_count):
            start = end + _LENGTH.size
            end = start + read_length(data, end)[0]
            if end > file_size:
                break
            strings.append(data[start:end].decode(errors="replace"))
        self._check_bounds(end)
        self._offset = end
        return strings

    def _check_bounds(self, end: int) -> None:
        if end > len(self._data):
            raise ValueError("unexpected end of file in the metadata")
