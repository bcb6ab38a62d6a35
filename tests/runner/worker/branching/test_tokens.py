import asyncio
import random
import struct
from types import SimpleNamespace

import pytest

from thinkworth.runner.worker.branching.tokens import read_slot_tokens
from thinkworth.runner.worker.branching.trace import find_cut_index

START, END, WORD = 1, 2, 3


class WordConnection:
    async def detokenize_tokens(self, tokens):
        return "word"


def test_cut_is_in_the_first_block_that_exceeds_the_budget():
    generator, tags = random.Random(0), SimpleNamespace(start_tokens=[START], end_tokens=[END])

    async def check_cases():
        for _ in range(200):
            budget, tokens, cut_indices = generator.randrange(8), [], []
            for length in generator.choices(range(8), k=3):
                cut_indices += [len(tokens) + 1 + budget] * (length >= budget)
                tokens += [START, *[WORD] * length, END, WORD]
            assert await find_cut_index(WordConnection(), tokens, budget, tags) == next(iter(cut_indices), None)

    asyncio.run(check_cases())


@pytest.mark.parametrize("array", [[7, 8, 9, 10], [-1, 1, 4, 7, 8, 9, 10, 0]], ids=["b9222", "0c1e570"])
def test_slot_file_gives_only_the_reply_to_its_own_prompt(tmp_path, array):
    (path := tmp_path / "a.slot").write_bytes(struct.pack(f"=III{len(array)}i", 0, 0, len(array), *array) + b"cache")
    assert read_slot_tokens(path, [7, 8], reply_length=3) == [9, 10]
    assert read_slot_tokens(path, [7, 6], reply_length=3) is None
    assert read_slot_tokens(path, [7, 8], reply_length=4) is None
    path.write_bytes(path.read_bytes()[:18])
    assert read_slot_tokens(path, [7, 8], reply_length=3) is None
