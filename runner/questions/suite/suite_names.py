"""Parse suite names: the presets in SIZES, and suite:SIZE[:LANGS[:SEED]]."""

import re
from typing import cast

from thinkworth.runner.errors import UserError
from thinkworth.runner.questions.language import Language
from thinkworth.runner.questions.question import Question
from thinkworth.runner.questions.suite.generator import LANGUAGES, generate

SIZES = {"quick": 12, "standard": 90, "large": 300}

_NAME_PATTERN = re.compile(r"suite:([0-9]{1,18})(?::([a-z]+(?:\+[a-z]+)*)(?::([0-9]{1,18}))?)?")


def replace_size(name: str, size: int) -> str:
    """Return suite `name` with its size replaced by `size`, preserving the languages and seed."""
    return ":".join(["suite", str(size), *name.split(":")[2:]])


def load_by_name(name: str) -> list[Question] | None:
    """Generate the suite that `name` identifies, or return None if it is not a suite name, such as a file path."""
    if name in SIZES:
        return generate(SIZES[name])
    if not name.startswith("suite:"):
        return None
    if (match := _NAME_PATTERN.fullmatch(name.lower())) is None:
        raise UserError(f"A suite name must be suite:SIZE[:LANGS[:SEED]], as in suite:60:en+zh:7 (got {name!r}).")
    size, codes, seed = match.groups()
    languages = cast("list[Language]", codes.split("+")) if codes else LANGUAGES
    return generate(int(size), seed=int(seed or 0), languages=languages)
