from types import SimpleNamespace

import pytest

from thinkworth.db.tables import AnswerRecord
from thinkworth.runner.worker.branching.branch_answers import charge_branch


def make_answer(**fields):
    return AnswerRecord(run_id=1, configuration=0, question=0, repeat=0, outcome="correct", **fields)


@pytest.mark.parametrize(("thinking_tokens", "expected_ms"), [(8, 200), (30, 400)], ids=["closed", "reopened"])
def test_branch_has_the_speed_and_machine_of_its_trace(thinking_tokens, expected_ms):
    trace = make_answer(machine="old", first_token_ms=100, total_ms=1000, machine_ms=500, completion_tokens=91)
    answer = make_answer(machine="new", first_answer_ms=0, completion_tokens=41, thinking_tokens=thinking_tokens)
    charge_branch(answer, SimpleNamespace(trace=SimpleNamespace(answer=trace), prefix_tokens=[0] * 10))
    assert (answer.first_answer_ms, answer.total_ms, answer.machine_ms) == (expected_ms, 500, 250)
    assert answer.machine == "old"
