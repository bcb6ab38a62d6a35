"""Compare local rendering with llama-server's."""

from contextlib import contextmanager

import pytest
from support.helpers import SHARED_DATA, find_free_port, run_llama_server
from support.templates import render_prompt

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models.gguf_metadata import read_metadata
from thinkworth.runner.templates.checks.configuration import build_thinking_arguments
from thinkworth.runner.templates.checks.report import check_template
from thinkworth.runner.templates.inspection import check_location, preview_location
from thinkworth.runner.templates.loader import get_model_template, load_template
from thinkworth.runner.templates.probes import INSTRUCTIONS, PROBES
from thinkworth.runner.templates.rendering.sandbox import open_sandbox
from thinkworth.runner.templates.rendering.server_renderer import ServerRenderer
from thinkworth.runner.templates.rendering.server_transforms import explain_difference
from thinkworth.runner.templates.template import CHATML
from thinkworth.runner.templates.transforms import serialize_tool_arguments
from thinkworth.runner.templates.vocabulary import Vocabulary

pytestmark = pytest.mark.usefixtures("sandbox_pool")

BODIES = [*PROBES.values(), serialize_tool_arguments(PROBES["tool-loop"])]


@pytest.fixture
def start_server(llama_binary, small_model, tmp_path):
    @contextmanager
    def run_server(*flags, text=None):
        if text:
            (tmp_path / "served.jinja").write_text(text, "utf-8")
            flags += ("--chat-template-file", tmp_path / "served.jinja")
        with run_llama_server(llama_binary, small_model, "-t", 1, "-c", 512, "--no-warmup", *flags) as url:
            yield url

    return run_server


def get_codes(report, severity="fault"):
    return {finding.code for finding in report.findings if finding.severity == severity}


@pytest.mark.parametrize("path", sorted((SHARED_DATA / "templates").glob("*.jinja")), ids=lambda path: path.stem)
def test_every_difference_from_the_server_has_a_known_cause(start_server, path):
    template = load_template(str(path))
    report = check_template(template)
    with (
        start_server(text=template.text) as url,
        open_sandbox(template.bind_model_tokens(load_template(url))) as sandbox,
    ):
        server = ServerRenderer.from_url(url)
        for probe in BODIES:
            for mode in ("off", "on"):
                body = probe | build_thinking_arguments(report, mode)
                server_rendering = server.render(body)
                if server_rendering.error:
                    assert sandbox.render(body).error, server_rendering.error
                    continue
                causes = explain_difference(sandbox, body, server_rendering.prompt)
                assert causes is not None, (mode, server_rendering.prompt, sandbox.render(body))
                if probe is PROBES["plain"] or probe is PROBES["system"]:
                    assert set(causes) <= {"sets date_string to today"}


def test_chatml_matches_server_and_fails_against_switchable_reference(start_server):
    with start_server("--chat-template", "chatml") as url:
        server = ServerRenderer.from_url(url)
        for body in PROBES.values():
            assert server.render(body).prompt == render_prompt(CHATML, body)
        standalone_report, reference_report = check_location(f"{url}/v1"), check_location(url, against="sound")
    assert (get_codes(standalone_report), standalone_report.thinking) == (set(), "never")
    assert "no-template" in get_codes(standalone_report, "note")
    assert "thinking-switch-ignored" in get_codes(reference_report)


def test_gguf_template_and_vocabulary_match_the_server(start_server, small_model, monkeypatch):
    metadata = read_metadata(small_model)
    model_template, vocabulary = get_model_template(metadata), Vocabulary.from_metadata(metadata)
    markers = {"<|im_start|>", "<|im_end|>", "<think>", "<start_of_turn>"}
    with start_server("--api-key", "test-key") as url:
        with pytest.raises(UserError, match="THINKWORTH_SERVER_KEY"):
            check_location(url)
        monkeypatch.setenv("THINKWORTH_SERVER_KEY", "test-key")
        server_vocabulary = ServerRenderer.from_url(url).fetch_vocabulary(markers)
        assert check_location(url).findings == check_template(model_template).findings
    assert (server_vocabulary.special_tokens, server_vocabulary.adds_bos) == (
        markers & vocabulary.special_tokens,
        vocabulary.adds_bos,
    )
    assert get_codes(check_template(model_template)) == set()


def test_server_tokenizer_detects_foreign_markers(start_server):
    with start_server(text=load_template("wrong-markers").text) as url:
        report = check_location(url)
    assert (get_codes(report), report.thinking) == ({"foreign-markers", "no-end-marker"}, "switchable")
    assert not report.checkpoint.estimated


@pytest.mark.parametrize("rejection", ["{% continue %}", "{{ raise_exception('no system role') }}"])
def test_server_merges_unsupported_system_message_and_strips_bos(start_server, rejection):
    text = "{{ bos_token }}" + CHATML.text.replace(
        "\n", f"{{% if message.role == 'system' %}}{rejection}{{% endif %}}", 1
    )
    with start_server("--override-kv", "tokenizer.ggml.add_bos_token=bool:true", text=text) as url:
        preview = preview_location(url, PROBES["system"], "off")
    assert preview.prompt.startswith(f"<|im_start|>user\n{INSTRUCTIONS}\n")
    assert "merges the system message" in preview.difference.message
    assert "removes the leading BOS" in preview.difference.message


def test_unreachable_server_raises_user_error():
    with pytest.raises(UserError, match=r"127\.0\.0\.1"):
        check_location(f"http://127.0.0.1:{find_free_port()}")
