import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.helpers import run_dask_cluster, wait_until, write_fake_binary
from support.runs import count_outcomes, finish_run, make_questions, save_questions, submit_grids

from thinkworth.runner.runs.grid import Grid


def test_dask_workers_share_jobs_reuse_answers_and_require_same_build(workspace, stub_model, tmp_path):
    def start_run(**settings):
        grid = Grid(models=[stub_model])
        return submit_grids(
            workspace, [grid], save_questions(workspace, make_questions(40)), scheduler=address, slots=4, **settings
        )

    homes, binaries = [tmp_path / name for name in "ab"], []
    for home in homes:
        home.mkdir()
        binaries.append(write_fake_binary(home, "--thinking-tokens", 9, "--speedup", 15))
    environments = [
        {"THINKWORTH_HOME": str(home), "THINKWORTH_LLAMA_SERVER": str(binary)}
        for home, binary in zip(homes, binaries, strict=True)
    ]
    with run_dask_cluster(environments) as (address, workers):
        assert count_outcomes(finish_run(workspace, start_run())) == {"correct": 80}
        assert all("processing task" in (home / "logs" / "run-1-server-1.log").read_text() for home in homes)
        assert {answer["reused_from"] for answer in finish_run(workspace, start_run())} == {1}

        binaries[1].write_text(binaries[1].read_text() + "# another build\n")
        finish_run(workspace, run_id := start_run(fresh=True))
        assert "a different llama-server build" in workspace.runs.get_run(run_id).message

        write_fake_binary(homes[1], "--thinking-tokens", 9, "--speedup", 15)
        with ThreadPoolExecutor() as pool:
            future = pool.submit(finish_run, workspace, run_id := start_run(fresh=True))
            wait_until(lambda: workspace.runs.get_run(run_id).answered)
            workers[0].kill()
            assert count_outcomes(future.result()) == {"correct": 80}


@pytest.mark.soak
def test_dask_retains_finished_answers_on_cancel_and_isolates_a_crash(workspace, stub_model, tmp_path):
    binary = write_fake_binary(tmp_path, "--thinking-tokens", 4000, "--speedup", 5, "--crash-on", "What is 5 +")
    with run_dask_cluster([{"THINKWORTH_LLAMA_SERVER": str(binary)}]) as (address, _), ThreadPoolExecutor() as pool:
        # One task: the reply in mode on takes a minute, and the reply in mode off is immediate.
        run_id = submit_grids(
            workspace, [Grid(models=[stub_model])], save_questions(workspace, make_questions(1)), scheduler=address
        )
        future = pool.submit(finish_run, workspace, run_id)
        wait_until(lambda: workspace.runs.get_run(run_id).progress[0] == "Asking")
        time.sleep(4)
        workspace.runs.cancel_run(run_id)
        assert [answer["configuration"] for answer in future.result()] == ["own template, thinking off"]

        grid = Grid(models=[stub_model], thinking=["off"])
        answers = finish_run(
            workspace, submit_grids(workspace, [grid], save_questions(workspace, make_questions(8)), scheduler=address)
        )
    assert [answer["id"] for answer in answers if answer["outcome"] != "correct"] == ["q5"] and len(answers) == 8
