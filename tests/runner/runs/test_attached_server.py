import os
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from support.fake_dialects import run_dialect_server
from support.fake_server import VALID_TEMPLATE, make_reply, run_fake_server
from support.helpers import (
    find_free_port,
    is_healthy,
    run_llama_server,
    wait_until,
    write_fake_binary,
    write_stub_model,
)
from support.runs import finish_run, submit_run

from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.runs.attached_server import group_into_pools, inspect_server
from thinkworth.runner.runs.grid import Grid, build_configurations

pytestmark = pytest.mark.usefixtures("fast_worker")


@contextmanager
def attach_to_new_server(binary, stub_model, *flags, **variables):
    port = find_free_port()
    url, command = f"http://127.0.0.1:{port}", [binary, "--model", stub_model, "--port", str(port), *flags]
    with subprocess.Popen(command, env=os.environ | variables) as process:
        try:
            wait_until(lambda: is_healthy(f"{url}/health"))
            yield inspect_server(Server(url))
        finally:
            process.kill()


@pytest.mark.parametrize("change", [("build", "b2"), ("model_path", "other.gguf"), ("template", "{{ messages }}")])
def test_different_servers_are_not_pooled(workspace, change):
    with run_fake_server() as first_server, run_fake_server() as second_server:
        setattr(second_server, *change)
        spec = workspace.runs.get_spec(submit_run(workspace, [first_server, second_server], pool=True))
    assert [configuration.servers for configuration in spec.configurations] == [(first_server.url,)] * 2 + [
        (second_server.url,)
    ] * 2


@pytest.mark.parametrize(
    ("paths", "expected_labels"),
    [
        (("/v1/model.gguf", "/v2/model.gguf"), ("v1/model", "v2/model")),
        (("/srv/model.gguf", "/srv/model.gguf"), ("model at {0}", "model at {1}")),
    ],
)
def test_unverified_servers_are_compared(workspace, paths, expected_labels):
    with run_fake_server() as first_server, run_fake_server(lambda body: make_reply("Answer: 5")) as second_server:
        first_server.model_path, second_server.model_path = paths
        finish_run(workspace, submit_run(workspace, [first_server, second_server], thinking=["off"]))
    hosts = [server.url.removeprefix("http://") for server in (first_server, second_server)]
    names = [f"{label.format(*hosts)}, server's template, thinking off" for label in expected_labels]
    report = workspace.results.build_report(1)
    assert [(configuration.name, configuration.accuracy) for configuration in report.configurations] == [
        (names[0], 1),
        (names[1], 0),
    ]
    assert (report.verdicts[0].baseline, report.verdicts[0].candidate, report.verdicts[0].gain) == (*names, -1)


def test_models_in_different_namespaces_are_never_pooled(workspace):
    with run_dialect_server("Ollama") as server:
        server.models = [{"id": "qwen3:8b"}, {"id": "ourteam/qwen3:8b"}]
        grid = Grid(
            servers=[Server(f"{server.url}#{entry['id']}") for entry in server.models], thinking=["off"], pool=True
        )
        configurations = build_configurations([grid])
    assert [(entry.model_label, entry.replicas) for entry in configurations] == [
        ("qwen3:8b", ()),
        ("ourteam/qwen3:8b", ()),
    ]


def test_local_servers_are_pooled_only_with_equal_weights_and_flags(llama_binary, small_model):
    with ExitStack() as stack:
        flag_sets = [(), (), ("-ctk", "q8_0")]
        urls = [
            stack.enter_context(run_llama_server(llama_binary, small_model, "-c", 256, *entry)) for entry in flag_sets
        ]
        configurations = build_configurations([Grid(servers=list(map(Server, urls)), thinking=["off"])])
    assert [entry.servers for entry in configurations] == [tuple(urls[:2]), (urls[2],)]


def test_servers_that_differ_in_llama_arg_variables_are_not_pooled(tmp_path):
    command = write_fake_binary(tmp_path), write_stub_model(tmp_path / "stub.gguf", VALID_TEMPLATE.read_text())
    with (
        attach_to_new_server(*command) as default_server,
        attach_to_new_server(*command, LLAMA_ARG_THREADS="1") as equivalent_server,
        attach_to_new_server(*command, LLAMA_ARG_CACHE_TYPE_K="q4_0") as quantised_server,
    ):
        assert group_into_pools([default_server, equivalent_server, quantised_server], allow_unverified=False) == [
            [default_server, equivalent_server],
            [quantised_server],
        ]


def test_token_that_begins_with_a_hyphen_is_not_recorded(tmp_path):
    command = write_fake_binary(tmp_path), write_stub_model(tmp_path / "stub.gguf", VALID_TEMPLATE.read_text())
    with attach_to_new_server(*command, "--hf-token", "-Xsecret", "--jinja") as server:
        recorded_flags = server.process.format_output_flags()
    assert "--jinja" in recorded_flags and "secret" not in recorded_flags
