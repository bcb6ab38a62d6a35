import json
import random
import threading
from html.parser import HTMLParser

import pytest
from pydantic import ValidationError
from support.helpers import SHARED_DATA, needs_shared_data, run_llama_server, wait_until, write_stub_model

from thinkworth.pages.templates import markup
from thinkworth.pages.templates.controls import CONVERSATIONS
from thinkworth.runner.auth.allowlist import Allowlist, save_allowlist
from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.client.endpoint import Server
from thinkworth.runner.llama.models.resolver import get_short_name, hash_files
from thinkworth.runner.runs.metadata import ConfigurationMetadata
from thinkworth.runner.runs.protocol import RunResult
from thinkworth.runner.runs.spec import Configuration, RunSpec, TemplateChoice
from thinkworth.runner.service import model_changes
from thinkworth.runner.service.runs.lifecycle import Submission
from thinkworth.runner.service.templates import lab
from thinkworth.runner.service.templates.catalog import REFERENCE_LABEL, TemplateTarget, add_uploads, build_catalog
from thinkworth.runner.service.templates.saved import NewTemplate
from thinkworth.runner.service.workspace import open_workspace
from thinkworth.runner.templates.display import diff_words, highlight_prompt
from thinkworth.runner.templates.loader import load_teaching_templates
from thinkworth.runner.templates.template import CHATML, Template


@pytest.fixture
def workspace(tmp_path):
    with open_workspace(tmp_path / "lab.duckdb") as opened_workspace:
        yield opened_workspace


def record_run(workspace, model, template, *, model_hash=None, server=None):
    configuration = Configuration(
        name="on", model=model, server=server, template=TemplateChoice(), thinking="on", max_tokens=9
    )
    spec = RunSpec(name="earlier", configurations=[configuration], set_id=workspace.sets.find_set("quick").id, limit=1)
    run_id = workspace.runs.submit_run(Submission(spec=spec))
    model_template = None if server else template
    metadata = ConfigurationMetadata(
        model_hash=model_hash, template_text=template, template_hash="", own_template_text=model_template, request={}
    )
    attempt = workspace.queue.claim_run(run_id).attempt
    workspace.queue.save_metadata(run_id, attempt, {0: metadata})
    workspace.queue.end_run(run_id, attempt, RunResult(status="cancelled"))


def test_label_is_never_read_as_path(tmp_path):
    (path := tmp_path / "private.jinja").write_text(CHATML.text)
    for label in (str(path), f"model: {path}", f"{path} (edited)"):
        with pytest.raises(UserError, match="no template named"):
            build_catalog([], {}, {}).load_target(label)


def test_missing_preset_error_names_the_setup_command(monkeypatch, tmp_path):
    monkeypatch.setattr("thinkworth.runner.paths.get_cache_directory", lambda name: tmp_path)
    with pytest.raises(UserError, match="thinkworth setup --model smollm3-3b"):
        build_catalog([], {}, {}).load_target("model: smollm3-3b")


def test_same_named_uploads_get_distinct_labels_and_invalid_upload_is_isolated():
    uploads, name = {}, "tokenizer_config.json"
    files = [(name, json.dumps({"chat_template": text}).encode()) for text in ("a", "b", "a")]
    labels, errors = add_uploads(uploads, [*files, ("empty.jinja", b"")])
    assert [uploads[label].text for label in labels] == ["a", "b"]
    assert errors == ["empty.jinja is empty. Use a file that contains a chat template."]


def test_template_and_config_merge_and_edit_retains_tokens():
    uploads = {}
    files = [("tokenizer_config.json", b'{"eos_token": "<END>"}'), ("chat_template.jinja", b"{{ eos_token }}")]
    (label,), _ = add_uploads(uploads, files)
    target = build_catalog([], uploads, {label: "{{ messages[0].content + eos_token }}"}).load_target(
        f"{label} (edited)"
    )
    assert lab.render_target(target, CONVERSATIONS["plain"], "on").text.endswith("6?<END>")


def test_rejected_template_is_checked_once_across_threads(monkeypatch):
    real_check, calls, errors = lab.check_template, [], []
    monkeypatch.setattr(
        lab, "check_template", lambda *args, **kwargs: calls.append(args) or real_check(*args, **kwargs)
    )

    def check_rejection(reference):
        with pytest.raises(UserError, match="was rejected") as error_info:
            lab.check_target(TemplateTarget(Template(name="x", source="pasted", text="{{ ''.__class__ }}")), reference)
        errors.append(error_info)

    check_rejection(None)
    threads = [threading.Thread(target=check_rejection, args=[reference]) for reference in (None, CHATML, None)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (len(calls), len(errors)) == (1, 4)


def test_unread_arguments_and_checkpoint_use_edited_conversation():
    body = json.loads(CONVERSATIONS["multi-turn"]) | {"chat_template_kwargs": {"enable_thinkng": False}}
    catalog = build_catalog([], {}, {})
    sound_prompt, stale_prompt = (
        lab.render_target(catalog.load_target(label), json.dumps(body), "on")
        for label in (REFERENCE_LABEL, "teaching: stale-reasoning")
    )
    assert sound_prompt.unused_arguments == ["enable_thinkng"]
    assert sound_prompt.checkpoint.saved_tokens == stale_prompt.checkpoint.stale_tokens > 0
    assert stale_prompt.checkpoint.saved_tokens == 0


@needs_shared_data
def test_template_requiring_string_arguments_renders_tool_loop():
    uploads = {}
    (label,), _ = add_uploads(uploads, [("v3", (SHARED_DATA / "templates/deepseekv3.jinja").read_bytes())])
    prompt = lab.render_target(TemplateTarget(uploads[label]), CONVERSATIONS["tool-loop"], "on")
    assert prompt.has_string_arguments
    assert '{"city":"Hanoi"}' in prompt.text


def test_versions_increment_and_invalid_templates_are_not_stored(workspace):
    save_template = workspace.templates.save_template
    versions = [save_template(NewTemplate(name=" mine ", text=text)).choice.name for text in ("a", "a", "b")]
    assert versions == ["mine v1", "mine v1", "mine v2"]
    for text in (" ", "{% if %}"):
        with pytest.raises(UserError):
            save_template(NewTemplate(name="mine", text=text))
    with pytest.raises(ValidationError):
        NewTemplate(name="n" * 300, text="a")
    assert len(workspace.templates.list_versions()) == 2


def test_changed_model_reports_template_diff_during_hashing(workspace, tmp_path, monkeypatch):
    monkeypatch.setattr("thinkworth.runner.paths.get_cache_directory", lambda name: tmp_path)
    write_stub_model(path := tmp_path / "model.gguf", "old line")
    record_run(workspace, str(path), "old line", model_hash=hash_files(path))

    def get_changes():
        return model_changes.check_model_changes(workspace, str(path))

    wait_until(lambda: not get_changes().is_hashing)
    assert not get_changes().findings
    write_stub_model(path, "new line")
    release_event, hashed_paths = threading.Event(), []
    monkeypatch.setattr(
        model_changes,
        "hash_files",
        lambda file: release_event.wait() and (hashed_paths.append(file) or hash_files(file)),
    )
    assert get_changes().is_hashing
    (finding,) = get_changes().findings
    assert finding.evidence.endswith("-old line\n+new line")
    release_event.set()
    wait_until(lambda: not get_changes().is_hashing)
    assert [finding.code for finding in get_changes().findings] == ["model-changed", "template-changed"]
    assert hashed_paths == [path]


def test_server_rendering_takes_precedence_and_template_change_is_detected(
    workspace, tmp_path, llama_binary, small_model
):
    text = "{{ date_string | default('no date') }}" + load_teaching_templates()["sound"].text
    (path := tmp_path / "dated.jinja").write_text(text)
    flags = ["--jinja", "--chat-template-file", path, "-c", 256, "-t", 1, "--no-warmup"]
    with run_llama_server(llama_binary, small_model, *flags) as url:
        save_allowlist(Allowlist(servers=[url]))
        prompt = lab.render_target(
            build_catalog([], {}, {}).load_target(f"server: {url}"), CONVERSATIONS["plain"], "off"
        )
        assert prompt.local_text.startswith("no date")
        assert "no date" not in prompt.text
        assert prompt.difference.code == "server-renders-differently"
        assert not prompt.checkpoint.estimated
        assert prompt.vocabulary.special_tokens == {"<|im_start|>", "<|im_end|>"}, "SmolLM2 has no <think> token"
        for previous_text, codes in ((text, []), (CHATML.text, ["template-changed"])):
            record_run(workspace, get_short_name(str(small_model)), previous_text, server=url)
            assert [
                finding.code for finding in model_changes.check_server_changes(workspace, Server(url)).findings
            ] == codes


class ParsedHtml(HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.text = set(), ""
        self.feed(source.encode().decode())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("max_spans", [3, markup.MAX_SPANS])
def test_prompt_markup_is_escaped_and_lossless(max_spans, monkeypatch):
    monkeypatch.setattr(markup, "MAX_SPANS", max_spans)
    parts = ["<img src=x>", "</div>", "<think>", "</think>", "<|im_end|>", "&lt;", '"', "\n", "  ", "{}", "é", "<b>"]
    generator = random.Random(4)
    for _ in range(100):
        old_text, new_text = ("".join(generator.choices(parts, k=12)) for _ in range(2))
        document = ParsedHtml(markup.format_prompt(highlight_prompt(old_text)))
        assert document.text.replace("↵", "").replace("·", " ") == old_text
        diff_tags = ParsedHtml(markup.format_diff(diff_words(old_text, new_text))).tags
        assert document.tags | diff_tags <= {"div", "span", "ins", "del"}
        table = ParsedHtml(markup.format_table([old_text], {new_text: [old_text]}))
        assert table.text == f"Ability{old_text}{new_text}{old_text}"


def test_invisible_characters_are_escaped():
    assert ParsedHtml(markup.format_prompt(highlight_prompt("a\u200b\x00"))).text == r"a\u200b\x00"
