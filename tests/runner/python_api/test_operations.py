"""The Python API gives the commands' results, from any thread, and releases the database."""

import asyncio
import gc
import json
import random
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from filelock import FileLock
from support.fake_server import make_default_reply, run_fake_server
from typer.testing import CliRunner

import thinkworth
from thinkworth.runner.cli.main import app
from thinkworth.runner.importing.questions import preview_questions
from thinkworth.runner.python_api.inputs import serialize_rows

pytestmark = pytest.mark.usefixtures("fast_worker", "stable_timing")
ROWS = [{"question": f"What is {index} + {4 - index}?", "answer": "4"} for index in range(5)]


@pytest.fixture(autouse=True)
def fast_polling(monkeypatch):
    monkeypatch.setattr("thinkworth.runner.cli.run_monitor.POLL_SECONDS", 0.02)
    monkeypatch.setattr("thinkworth.runner.worker.result_uploader.HEARTBEAT_SECONDS", 0.05)


def is_database_locked(home):
    lock = FileLock(home / "thinkworth.lock")
    try:
        with lock.acquire(timeout=0):
            return False
    except TimeoutError:
        return True


def test_documented_examples_run_inside_an_event_loop_off_the_main_thread(tmp_path, monkeypatch, home):
    page = (Path(thinkworth.__file__).parent / "docs" / "python.md").read_text()
    blocks, namespace = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    monkeypatch.chdir(tmp_path)

    async def execute_blocks(url):
        for block in blocks:
            exec(block.replace("http://127.0.0.1:8080", url), namespace)
            assert not is_database_locked(home)

    with run_fake_server() as server, ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, execute_blocks(server.url)).result()
    result = namespace["result"]
    assert result.configurations["correct"].tolist() == [5, 5]
    assert (result.report.spec.criteria.margin, namespace["strict_result"].report.spec.criteria.margin) == (0.03, 0.1)
    assert namespace["chart"].to_dict()["layer"]
    assert "Leave thinking off" in (tmp_path / "report.html").read_text()
    assert namespace["fit"].headline.split()[0] in namespace["fit"]._repr_html_() and len(namespace["fit"].curve)
    document = json.loads(CliRunner().invoke(app, ["report", "1", "--json"]).stdout)
    assert (result.headline, result.choice) == (document["headline"], document["recommended"])
    assert result.verdicts["low"].tolist() == [verdict["low"] for verdict in document["verdicts"]]


def test_keyboard_interrupt_cancels_the_run_and_resume_completes_it(home, request):
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    is_released = threading.Event()

    def reply(body):
        if len(server.question_requests) == 3 and not is_released.is_set():
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            is_released.wait(30)
        return make_default_reply(body)

    with run_fake_server(reply, slots=1) as server:
        with pytest.raises(KeyboardInterrupt) as interrupt:
            thinkworth.run(ROWS, server=server.url, thinking="off")
        is_released.set()
        assert "thinkworth.load_run(1).resume()" in interrupt.value.__notes__[0]
        assert not is_database_locked(home)
        result = thinkworth.load_run(1)
        assert (result.report.run.status, len(result.answers)) == ("cancelled", 2)
        assert result.resume().answers["outcome"].tolist() == ["correct"] * 5


def test_text_stays_text_and_an_unsaved_run_leaves_no_files(tmp_path, monkeypatch, home):
    monkeypatch.setattr("thinkworth.runner.python_api.session.gettempdir", lambda: tmp_path)
    name = "</script><b>\x1b$x$"
    result = thinkworth.score([{**ROWS[0], "response": "4", "configuration": name, "latency_ms": 5}], name=name)
    assert result.id is None
    assert "<b>" not in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()
    assert "\x1b" not in repr(result)
    for chart in (result.plot_cost(), result.plot_outcomes(), result.plot_latency()):
        assert "</script" not in chart.to_json() and "/script" in chart.to_json()
    del result
    gc.collect()
    assert [path for path in tmp_path.iterdir() if path != home] == []


@pytest.mark.parametrize(
    ("function", "rows", "settings", "message"),
    [
        ("run", ROWS, {"max_token": 5}, "max_token: no such setting"),
        ("run", ROWS, {"margin": 5}, "margin: must be less than 1"),
        ("run", ROWS[0], {}, "must be a path, a DataFrame or a list of dicts"),
        ("run", [], {}, "has no rows"),
        ("run", [ROWS[0], "text"], {}, "Row 2 of questions must be a dict"),
        ("run", [{"question": "Why?", "answer": object()}], {}, "Row 1 of questions is not JSON data"),
        ("run", pd.DataFrame([[1, 2]], columns=["a", "a"]), {}, "two columns named 'a'"),
        ("run", ROWS, {"scorer": "typo"}, 'No scorer named "typo"'),
        ("run", ROWS, {"scorer": lambda reply: True}, "must accept two arguments"),
        ("run", ROWS, {"scorer": lambda *_: True, "until_decided": True}, "until_decided cannot be combined"),
        ("score", "missing.jsonl", {}, "does not exist"),
        ("score", [{**ROWS[0], "response": "4"}], {"margn": 0.1}, "margn: no such setting"),
        ("score", [{"id": "a", "grade": True}], {"scorer": lambda *_: True}, "has a grade but no response"),
    ],
)
def test_bad_input_raises_user_error_and_stores_nothing(function, rows, settings, message, home):
    with pytest.raises(thinkworth.UserError, match=message):
        getattr(thinkworth, function)(rows, **settings)
    assert not (home / "thinkworth.duckdb").exists()


@pytest.mark.parametrize("dtype", ["float64", "float32", "Float64", "string", object])
def test_dataframe_gives_the_same_questions_as_its_csv(dtype):
    generator = random.Random(0)
    answers = [generator.choice([str(generator.randrange(999)), f"{generator.randrange(99)}.1"]) for _ in range(20)]
    frame = pd.DataFrame({"question": [f"Bao nhiêu 多少 {index}?" for index in range(20)], "answer": answers})
    frame = frame.assign(category=[np.nan, "a"] * 10).rename_axis("id")
    name, data = serialize_rows(frame.astype({"answer": dtype}), "questions")
    expected_questions = preview_questions(frame.to_csv().encode(), "a.csv").questions
    assert len(expected_questions) == 20
    assert preview_questions(data, name).questions == expected_questions


def test_every_public_name_resolves():
    assert [getattr(thinkworth, name).__name__ for name in dir(thinkworth)] == thinkworth.__all__
    assert not hasattr(thinkworth, "missing")


def test_load_policy_imports_only_the_standard_library():
    code = "import sys; old = set(sys.modules); from thinkworth import load_policy; print(*set(sys.modules) - old)"
    modules = subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split()
    assert {module.partition(".")[0] for module in modules} - sys.stdlib_module_names == {"thinkworth"}
