"""Branching on a real llama-server. The template opens a thinking block, so that SmolLM2 thinks."""

import json

import pytest
from support.fake_server import VALID_TEMPLATE
from support.runs import finish_run, make_questions, save_questions, submit_grids

from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.runs.spec import TemplateChoice


@pytest.mark.usefixtures("stable_timing")
def test_branches_reuse_the_cache_of_their_trace(workspace, llama_binary, small_model, monkeypatch):
    monkeypatch.setattr("thinkworth.runner.worker.timing.calibration.select_calibration_jobs", lambda jobs: [])
    monkeypatch.delattr("thinkworth.runner.worker.branching.trace.retokenize_reply")  # the slot file must suffice
    grid = Grid(
        models=[str(small_model)],
        templates=[TemplateChoice(name="ours", source="a test", text=VALID_TEMPLATE.read_text())],
        thinking=["on", "3", "5"],
        budget_message=" So:",
        max_tokens=12,
        sampling=Sampling(temperature=0),
    )
    set_id = save_questions(workspace, make_questions(1))
    trace, *branches = finish_run(workspace, submit_grids(workspace, [grid], set_id, llama_server=str(llama_binary)))
    timings = [json.loads(branch["timings"]) for branch in branches]
    assert timings[1]["branch"]["prefix_tokens"] - timings[0]["branch"]["prefix_tokens"] == 5 - 3
    assert timings[0]["prompt_n"] == timings[1]["prompt_n"] <= 5  # the message and the end tag
    for branch in branches:
        assert branch["reasoning"].endswith(" So:")
        assert trace["reasoning"].startswith(branch["reasoning"].removesuffix(" So:"))
        assert branch["prompt_tokens"] == trace["prompt_tokens"]
        assert branch["finish_reason"] == "stop" or branch["completion_tokens"] == 12
