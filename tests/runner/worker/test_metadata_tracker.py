"""Configuration metadata: sampling, model names and changes between attempts and runs."""

import pytest
from support.fake_server import make_error, make_reply, run_fake_server
from support.helpers import find_free_port, run_llama_server
from support.runs import (
    count_outcomes,
    finish_run,
    make_questions,
    save_questions,
    submit_grids,
    submit_run,
)

from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.models.presets import Sampling
from thinkworth.runner.runs.grid import Grid, build_configurations
from thinkworth.runner.runs.metadata import ConfigurationMetadata, FingerprintInputs, compute_fingerprint
from thinkworth.runner.runs.spec import Configuration, RunSpec
from thinkworth.runner.service.results.comparison_models import ComparisonRequest
from thinkworth.runner.service.results.config_diff import diff_configurations
from thinkworth.runner.service.runs.lifecycle import ServerCredentials, Submission
from thinkworth.runner.worker.preflight import checks

CHANGES = {
    "model": {"model_hash": "other"},
    "server_build": {"server_build": "other"},
    "template_hash": {"template_hash": "other"},
    "request": {"request": {"a_future_field": 1}},
    "system": {},
    "prompt_options": {"prompt_options": {"verbatim": True}},
    "flags": {"flags": ["--lora", "a.gguf", "hash of the adapter"]},
}


@pytest.mark.parametrize(
    "change", [("build", "b2-other"), ("model_path", "other.gguf"), ("template", "{{ messages }}")]
)
def test_resume_rejects_changed_server(workspace, change):
    with run_fake_server(
        lambda body: make_reply("Answer: 4") if len(server.question_requests) == 1 else make_error("no", 400), slots=1
    ) as server:
        finish_run(workspace, run_id := submit_run(workspace, server, thinking=["off"]))
        original_metadata = workspace.runs.get_metadata(run_id)
        setattr(server, *change)
        workspace.runs.resume_run(run_id, ServerCredentials())
        answers = finish_run(workspace, run_id)
    assert (workspace.runs.get_run(run_id).status, count_outcomes(answers)) == ("failed", {"correct": 1, "error": 3})
    assert workspace.results.build_report(run_id).configurations[0].answered == 1
    assert "start a new run" in workspace.runs.get_run(run_id).message
    assert workspace.runs.get_metadata(run_id) == original_metadata


@pytest.mark.usefixtures("stable_timing")
def test_real_server_limits_slots_to_its_kv_cache_and_rejects_changed_flags(workspace, llama_binary, small_model):
    port = find_free_port()
    with run_llama_server(llama_binary, small_model, "-c", 512, port=port) as url:
        grid = Grid(servers=[Server(url)], thinking=["off"], max_tokens=2)
        long_question = make_questions(1)[0].model_copy(update={"context": "a " * 600, "id": "long"})
        answers = finish_run(
            workspace, submit_grids(workspace, [grid], save_questions(workspace, [*make_questions(2), long_question]))
        )
    assert (count_outcomes(answers)["error"], workspace.runs.get_metadata(1)[0].slots) == (1, 1)
    with run_llama_server(llama_binary, small_model, "-c", 2048, "-ctk", "q8_0", port=port):
        workspace.runs.resume_run(1, ServerCredentials())
        finish_run(workspace, 1)
    assert "has changed since this run began" in workspace.runs.get_run(1).message


def test_attached_qwen_uses_model_card_sampling_per_mode(workspace):
    with run_fake_server() as server:
        server.model_path = "/srv/Qwen3.5-9B-Q4_K_M.gguf"
        finish_run(workspace, submit_run(workspace, server, count=1))
    sampling_by_mode = {
        body["chat_template_kwargs"]["enable_thinking"]: (body["temperature"], body["top_p"])
        for body in server.question_requests
    }
    assert sampling_by_mode == {False: (0.7, 0.8), True: (1.0, 0.95)}
    assert workspace.runs.get_metadata(1)[1].sampling_source == "Qwen3.5 model card, thinking"


def test_unknown_model_uses_server_default_sampling(workspace, stub_model):
    grid = Grid(models=[stub_model], thinking=["off"], sampling=Sampling(top_k=7))
    finish_run(workspace, submit_grids(workspace, [grid], save_questions(workspace, make_questions(1))))
    metadata = workspace.runs.get_metadata(1)[0]
    assert (metadata.request["temperature"], metadata.request["top_k"]) == (0.8, 7)
    assert metadata.sampling_source == "llama-server's defaults; top_k from the run's settings"


def test_generated_run_name_includes_quantisation(workspace, stub_model, monkeypatch):
    monkeypatch.setattr(checks, "format_model_label", lambda *_: "stub (Q4_0)")
    spec = RunSpec(
        name="stub on sums",
        configurations=build_configurations([Grid(models=[stub_model])]),
        set_id=save_questions(workspace, make_questions(1)),
    )
    finish_run(workspace, workspace.runs.submit_run(Submission(spec=spec)))
    assert workspace.runs.get_run(1).name == "stub (Q4_0) on sums"


def test_comparison_lists_server_flag_differences(workspace, stub_model):
    for flags in ((), ("-ctk", "q8_0")):
        finish_run(
            workspace,
            submit_grids(
                workspace,
                [Grid(models=[stub_model], thinking=["off"], flags=flags)],
                save_questions(workspace, make_questions(1)),
            ),
        )
    (match,) = workspace.results.compare_runs(ComparisonRequest(before=1, after=2)).matches
    assert [(difference.setting, difference.before, difference.after) for difference in match.differences] == [
        ("Server flags", "none", "-ctk q8_0")
    ]


@pytest.mark.parametrize("name", FingerprintInputs._fields)
def test_every_fingerprint_input_appears_in_diff(name):
    old_pair = (
        Configuration(name="a", model="m"),
        ConfigurationMetadata(model_hash="x", template_text="", template_hash="x", request={}),
    )
    new_pair = (
        Configuration(name="a", model="m", system="Hi" if name == "system" else None),
        old_pair[1].model_copy(update=CHANGES[name]),
    )
    assert compute_fingerprint(old_pair[1], "m", None) != compute_fingerprint(new_pair[1], "m", new_pair[0].system)
    assert len(diff_configurations(old_pair, new_pair)) == 1 and diff_configurations(new_pair, new_pair) == []


def test_diff_ignores_trait_missing_from_one_run():
    configuration = Configuration(name="a", model="m")
    old_metadata = ConfigurationMetadata(template_text="", template_hash="x", request={}, traits={"flags": "1"})
    new_metadata = old_metadata.model_copy(
        update={"traits": {"flags": "1", "model path": "2"}, "attached_flags": "--jinja"}
    )
    assert diff_configurations((configuration, old_metadata), (configuration, new_metadata)) == []
    changed_metadata = new_metadata.model_copy(update={"traits": {"flags": "3"}})
    assert len(diff_configurations((configuration, old_metadata), (configuration, changed_metadata))) == 1
