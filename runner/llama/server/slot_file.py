"""Read the token ids in a slot file that llama-server saved."""

import struct
from array import array
from contextlib import suppress
from pathlib import Path

_HEADER = struct.Struct("=III")  # magic number, version, and the length of the token array that follows


def read_cached_tokens(path: Path) -> list[int]:
    """Return the tokens of the slot file at `path`, or [] if it is missing or truncated."""
    with suppress(OSError, EOFError, ValueError, IndexError, struct.error), path.open("rb") as file:
        tokens = array("i")
        tokens.fromfile(file, _HEADER.unpack(file.read(_HEADER.size))[-1])
        # Newer builds begin the array with a null token, a version and the token count.
        return (tokens[3 : 3 + tokens[2]] if tokens[0] == -1 else tokens).tolist()
    return []
