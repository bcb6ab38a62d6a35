"""The `--column` option of every command that reads a file of questions or replies."""

from collections.abc import Sequence
from typing import Annotated

from typer import Option

from thinkworth.runner.errors import UserError

Columns = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=FIELD",
        help="What a column or nested field holds, as in Frage=question or item.stem=question. NAME= ignores it.",
    ),
]


def parse_column_options(options: Sequence[str] | None) -> dict[str, str | None]:
    """Map each NAME to its FIELD, or to None where FIELD is empty."""
    mapping = {}
    for option in options or ():
        name, separator, field = option.rpartition("=")
        if not separator:
            raise UserError(f"--column must be NAME=FIELD, as in Frage=question (got {option!r}).")
        mapping[name.strip()] = field.strip().lower() or None
    return mapping
