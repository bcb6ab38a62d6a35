"""Read the files of replies that the operator names."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from thinkworth.runner.errors import UserError
from thinkworth.runner.importing.formats.detection import read_file


def read_files(files: Sequence[Path]) -> tuple[str, Iterator[tuple[str, bytes]]]:
    """Return a default name for the run, and each file's unique name and content, read one at a time."""
    if len({file.resolve() for file in files}) < len(files):
        raise UserError("A file is named twice, which would count its replies twice. Name each file once.")
    has_unique_names = len({file.name for file in files}) == len(files)
    contents = ((file.name if has_unique_names else str(file), read_file(file)) for file in files)
    return files[0].name + (f" and {len(files) - 1} more" if files[1:] else ""), contents
