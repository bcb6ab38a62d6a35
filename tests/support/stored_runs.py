import hashlib

import pytest

from thinkworth.db import reviews
from thinkworth.db import runs as stored_runs
from thinkworth.db.tables import AnswerId, AnswerRecord, StoredConfiguration
from thinkworth.runner.questions.question import Question
from thinkworth.runner.runs.metadata import ConfigurationMetadata, LatencyProfile
from thinkworth.runner.runs.spec import Configuration, RunSpec, TemplateChoice
from thinkworth.runner.service.questions.sets import NewSet
from thinkworth.runner.service.runs.lifecycle import ScoredRun

MODEL = "/home/mai anh/secret/model.gguf"
BINARY = "/opt/secret/llama-server"


@pytest.fixture
def make_run(workspace):
    return lambda *args, **kwargs: store_run(workspace, *args, **kwargs)


@pytest.fixture
def run_maker():
    """Return `store_run`, for tests that open and close the database before a command or dashboard locks it."""
    return store_run


def store_run(workspace, modes, *, numbers=None, reply="Answer: 1", name="a run", metadata=None, spec=None, **settings):
    """Store a run. `modes` maps each thinking mode to one letter per question (see `outcomes`)."""
    outcomes = {"c": "correct", "w": "wrong", "r": "review", "k": "cut_off", "e": "error"}
    numbers = numbers or range(len(next(iter(modes.values()))))
    questions = [
        Question(id=f"q{number}", category=("sums", "算术")[number % 2], question=f"Câu hỏi {number}?", answers=("1",))
        for number in numbers
    ]
    question_set = workspace.sets.save_set(NewSet(name="ours", source="ours.csv", questions=questions))
    settings = {"model": MODEL, "template": TemplateChoice(), "max_tokens": 512} | settings
    configurations = [Configuration(name=mode, thinking=mode, **settings) for mode in modes]
    answers = [
        AnswerRecord(
            run_id=0,
            configuration=position,
            question=question,
            repeat=0,
            outcome=outcomes[letter],
            why=f"Cannot read {MODEL}" if letter == "e" else "",
            content=reply.replace("<mode>", mode),
            prompt_tokens=50,
            completion_tokens=20 if mode == "off" else 200,
            thinking_chars=0 if mode == "off" else 400,
            answer_chars=9,
            total_ms=1234.5678,
        )
        for position, (mode, letters) in enumerate(modes.items())
        for question, letter in enumerate(letters)
    ]
    run_spec = RunSpec(
        name=name, configurations=configurations, set_id=question_set.id, llama_server=BINARY, **spec or {}
    )
    run_id = workspace.runs.save_scored_run(ScoredRun(spec=run_spec, answers=answers))
    for position, configuration in enumerate(configurations):
        metadata_json = _build_metadata(configuration).model_copy(update=metadata).model_dump_json()
        row = StoredConfiguration(run_id=run_id, position=position, model=configuration.model, setup=metadata_json)
        stored_runs.save_configuration(workspace.store, row)
    return run_id


def store_self_judged_run(workspace, **kwargs):
    """Store a run whose own model graded half of its answers, with no labels."""
    run_id = store_run(workspace, dict.fromkeys(("off", "on"), "cw" * 10 + "r" * 20), reply="It is <mode>", **kwargs)
    for position, outcome in enumerate(("wrong", "correct")):
        answer_ids = [AnswerId(position, question, 0) for question in range(20, 40)]
        reviews.add_overrides(workspace.store, run_id, answer_ids, outcome, "model", by_model=True)
    return run_id


def _build_metadata(configuration):
    text = configuration.template.text or "{{ messages }}"
    return ConfigurationMetadata(
        model_hash="a" * 64,
        template_text=text,
        template_hash=hashlib.sha256(text.encode()).hexdigest(),
        own_template_text="{{ messages }}",
        request={"max_tokens": configuration.max_tokens, "temperature": 0.6},
        command=[BINARY, "--model", configuration.model, "--parallel", "16", "--slot-save-path", ".", "--port", "4321"],
        context=2048,
        server_build="b1",
        hardware="Some CPU",
        pace=LatencyProfile(overhead_ms=5, prompt_token_ms=1, token_ms=10, depth=100),
    )
