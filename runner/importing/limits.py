"""Size limits for imports. Each is checked before the work that it bounds."""

from typing import NamedTuple

from thinkworth.runner.errors import UserError

MAX_FILE_BYTES = 100_000_000
MAX_ANSWERS = 2_000_000  # for one run, whether its answers are imported or generated


class Limit(NamedTuple):
    maximum: int
    unit: str
    hint: str = "Split it into smaller files."

    def check_value(self, amount: int) -> None:
        if amount > self.maximum:
            raise self.build_error()

    def build_error(self) -> UserError:
        return UserError(f"The file exceeds the limit of {self.maximum:,} {self.unit}. {self.hint}")


FILE_SIZE = Limit(MAX_FILE_BYTES, f"bytes ({MAX_FILE_BYTES // 10**6} MB)")
DECOMPRESSED_SIZE = Limit(MAX_FILE_BYTES, "bytes once decompressed")
UNPACKED_SIZE = Limit(300_000_000, "bytes once unpacked", "Save only the questions, or split them into smaller files.")
TOTAL_TEXT = Limit(400_000_000, "characters, counting a shared passage once for each question")
ROWS = Limit(200_000, "rows")
COLUMNS = Limit(1_000, "columns", "Remove unused columns.")
CELLS = Limit(5_000_000, "cells or values", "Remove unused columns and stray cells far from the table, or split it.")
NESTING = Limit(64, "levels of nesting", "Use one flat record per question.")
