"""The answer cache hits for identical requests and misses if any generation input changes."""

import asyncio
import threading
import tracemalloc
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.fake_server import VALID_TEMPLATE, run_fake_server
from support.helpers import run_llama_server, write_fake_binary
from support.runs import count_outcomes, finish_run, make_questions, save_questions, submit_grids, submit_run

from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.runs.grid import Grid
from thinkworth.runner.runs.spec import TemplateChoice
from thinkworth.runner.service.workspace import open_workspace
from thinkworth.runner.templates.template import CHATML
from thinkworth.runner.worker.jobs import answer_records
from thinkworth.runner.worker.jobs.answer_cache import hash_text
from thinkworth.runner.worker.scheduling.slot_scheduler import SlotScheduler


@pytest.fixture
def generation_counter(workspace):
    """A function that runs grids and counts the uncached answers by configuration."""

    def count_generated_answers(*grids, questions=None, **settings):
        answers = finish_run(
            workspace,
            submit_grids(workspace, grids, save_questions(workspace, questions or make_questions(4)), **settings),
        )
        assert "error" not in count_outcomes(answers)
        return Counter(answer["configuration"] for answer in answers if answer["reused_from"] is None)

    return count_generated_answers


CUSTOM_TEMPLATE = TemplateChoice(name="ours", source="a test", text=VALID_TEMPLATE.read_text())


@pytest.mark.usefixtures("stable_timing")
def test_repeated_run_on_real_server_is_fully_cached(workspace, generation_counter, llama_binary, small_model, home):
    grid = Grid(models=[str(small_model)], thinking=["off"], max_tokens=4)
    generated_counts = [
        generation_counter(grid, questions=make_questions(2), llama_server=str(llama_binary)).total() for _ in range(2)
    ]
    task_counts = [
        (home / "logs" / f"run-{run_id}-server-1.log").read_text().count("processing task") for run_id in (1, 2)
    ]
    assert (generated_counts, task_counts[1]) == ([2, 0], 0) and task_counts[0] > 2
    first_result, second_result = (workspace.results.build_report(run_id).configurations[0] for run_id in (1, 2))
    assert (second_result.outcomes, second_result.wait_median_s) == (first_result.outcomes, first_result.wait_median_s)
    assert "answers-reused" in [finding.code for finding in second_result.findings]
    assert {answer["reused_from"] for answer in workspace.results.list_answers(2)} == {1}
    assert not workspace.results.get_analysis_input(2).is_sequential


def test_change_invalidates_only_its_configuration(generation_counter, stub_model):
    base_grid = Grid(models=[stub_model], thinking=["on"], name="own")

    def run_with_base_grid(text=CUSTOM_TEMPLATE.text, **settings):
        template = CUSTOM_TEMPLATE.model_copy(update={"text": text})
        return generation_counter(
            base_grid, Grid(models=[stub_model], templates=[template], thinking=["off"], name="ours", **settings)
        )

    assert generation_counter(base_grid) == {"own": 4}
    assert run_with_base_grid() == {"ours": 4}
    assert run_with_base_grid() == {}
    assert run_with_base_grid(CUSTOM_TEMPLATE.text.replace("{#", "{# ", 1)) == {"ours": 4}
    assert run_with_base_grid(max_tokens=4095) == {"ours": 4}
    assert run_with_base_grid(flags=("--cache-type-k", "q8_0")) == {"ours": 4}


@pytest.mark.parametrize("change", ["model file", "build", "date", "seed", "fresh", "solo"])
def test_changed_generation_input_misses_cache(generation_counter, stub_model, change, tmp_path, monkeypatch):
    grid = Grid(models=[stub_model], thinking=["on"])
    generation_counter(grid)
    if change == "model file":
        Path(stub_model).write_bytes(Path(stub_model).read_bytes() + b"\0")
    elif change == "build":
        write_fake_binary(tmp_path, "--thinking-tokens", 9)
    elif change == "date":
        monkeypatch.setenv("FAKE_TODAY", "Tomorrow. ")
    assert generation_counter(grid, **({change: 1} if change in ("seed", "fresh", "solo") else {})).total() == 4


def test_larger_run_generates_only_new_jobs_and_is_sequential(workspace, generation_counter, stub_model):
    grid = Grid(models=[stub_model], thinking=["on"])
    generated_counts = [
        generation_counter(grid),
        generation_counter(grid, questions=make_questions(14)),
        generation_counter(grid, repeats=2),
    ]
    assert [counter.total() for counter in generated_counts] == [4, 10, 4]
    assert [workspace.results.get_analysis_input(run_id).is_sequential for run_id in (1, 2, 3)] == [False, True, True]
    assert len({answer["seed"] for answer in workspace.results.list_answers(3, with_text=True)}) == 8


def test_cached_reply_is_rescored_with_current_expected_answer(workspace, generation_counter, stub_model):
    generation_counter(grid := Grid(models=[stub_model], thinking=["on"]))
    assert not generation_counter(
        grid, questions=[question.model_copy(update={"answers": ("5",)}) for question in make_questions(4)]
    )
    assert count_outcomes(workspace.results.list_answers(2)) == {"wrong": 4}


def test_reply_truncated_by_context_is_not_cached(workspace, generation_counter, stub_model):
    grid, long_questions = (
        Grid(models=[stub_model], thinking=["on"]),
        [make_questions(1)[0].model_copy(update={"context": "a " * 228})],
    )
    assert [generation_counter(grid, questions=long_questions, context=256).total() for _ in range(2)] == [1, 1]
    assert count_outcomes(workspace.results.list_answers(1)) == {"cut_off": 1}


def test_imported_run_is_not_a_cache_source(workspace, generation_counter, stub_model, tmp_path):
    grid = Grid(models=[stub_model], thinking=["on"])
    with open_workspace(tmp_path / "elsewhere.duckdb") as source:
        finish_run(source, submit_grids(source, [grid], save_questions(source, make_questions(4))))
        workspace.run_files.import_run(source.run_files.export_run(1))
    assert generation_counter(grid).total() == 4


def test_identical_requests_are_deduplicated(generation_counter, stub_model):
    chatml = TemplateChoice(name="chatml", source="built in", text=CHATML.text)
    assert generation_counter(Grid(models=[stub_model], templates=[chatml])) == {"chatml, thinking off": 4}
    assert generation_counter(Grid(models=[stub_model], templates=[chatml]), solo=True).total() == 8


def test_identical_replies_are_scored_once_and_off_the_event_loop(
    workspace, generation_counter, stub_model, monkeypatch
):
    def record_thread(question, reply):
        threads.append(threading.current_thread())
        return score_reply(question, reply)

    threads, score_reply = [], answer_records.score_reply
    monkeypatch.setattr(answer_records, "score_reply", record_thread)
    grid = Grid(models=[stub_model], templates=[TemplateChoice(name="chatml", source="built in", text=CHATML.text)])
    for run_id, generated_count in ((1, 4), (2, 0)):
        assert generation_counter(grid).total() == generated_count
        assert count_outcomes(workspace.results.list_answers(run_id)) == {"correct": 8}
        assert len(threads) == 4 * run_id and threading.current_thread() not in threads


def test_unverifiable_attached_server_bypasses_cache(workspace):
    with run_fake_server() as server:
        for _ in range(2):
            finish_run(workspace, submit_run(workspace, server))
    assert len(server.question_requests) == 16


@pytest.mark.usefixtures("stable_timing")
def test_attached_server_cache_is_keyed_by_process(generation_counter, llama_binary, small_model):
    generated_counts = []
    for run_count in (2, 1):
        with run_llama_server(llama_binary, small_model, "-c", 512) as url:
            grid = Grid(servers=[Server(url)], thinking=["off"], max_tokens=2)
            generated_counts += [
                generation_counter(grid, questions=make_questions(1)).total() for _ in range(run_count)
            ]
    assert generated_counts == [1, 0, 1]


def test_hashing_prompts_loads_one_prompt_at_a_time():
    async def render_prompt(body):
        return body * 100_000

    scheduler = SlotScheduler(SimpleNamespace(is_llama_server=True, slots=1), solo=False)
    scheduler.connection = SimpleNamespace(render_prompt=render_prompt)
    tracemalloc.start()
    try:
        hashes = asyncio.run(scheduler.hash_prompts([SimpleNamespace(body=body) for body in "ab" * 100]))
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert hashes == [hash_text("a" * 100_000), hash_text("b" * 100_000)] * 100
    assert peak_bytes < 2_000_000  # retaining all 200 prompts would use 20 MB


def test_cached_answers_survive_source_run_deletion(workspace, generation_counter, stub_model):
    grid = Grid(models=[stub_model], thinking=["on"])
    assert [generation_counter(grid).total() for _ in range(2)] == [4, 0]
    expected = workspace.results.list_answers(2, with_text=True), workspace.results.build_report(2)
    workspace.deletion.delete_run(1)
    assert (workspace.results.list_answers(2, with_text=True), workspace.results.build_report(2)) == expected
    generation_counter(grid, questions=make_questions(6))
    assert {answer["reused_from"] for answer in workspace.results.list_answers(3)} == {2, None}
    assert workspace.results.get_analysis_input(3).is_sequential
