import json

import gguf
import pytest
from support.helpers import write_stub_model
from support.templates import render_prompt

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models.gguf_metadata import read_metadata
from thinkworth.runner.templates.loader import get_model_template, load_template, parse_template
from thinkworth.runner.templates.probes import PROBES
from thinkworth.runner.templates.template import CHATML
from thinkworth.runner.templates.vocabulary import Vocabulary

TEXT = "{{ bos_token }}<｜User｜>\n{{ messages[0].content }}"


def test_metadata_matches_gguf_reader(write_gguf):
    path = write_gguf(TEXT)
    fields = gguf.GGUFReader(path).fields
    assert read_metadata(path) == {
        key: field.contents() for key, field in fields.items() if not key.startswith("GGUF.")
    }


def test_gguf_truncated_at_any_byte_is_rejected(write_gguf):
    path = write_gguf(TEXT)
    file_bytes = path.read_bytes()
    for length in range(len(file_bytes)):
        path.write_bytes(file_bytes[:length])
        with pytest.raises(UserError, match=r"not a GGUF|truncated"):
            read_metadata(path)


def test_corrupt_gguf_raises_only_user_error(write_gguf):
    path = write_gguf(TEXT)
    file_bytes, rejected_count = path.read_bytes(), 0
    for index in range(len(file_bytes)):
        path.write_bytes(file_bytes[:index] + b"\xff" + file_bytes[index + 1 :])
        try:
            read_metadata(path)
        except UserError:
            rejected_count += 1
    assert rejected_count > 100


def test_gguf_provides_tokens_and_tool_template(write_gguf):
    metadata = read_metadata(write_gguf(TEXT, tool_template="for tools"))
    template = get_model_template(metadata)
    assert (template.text, template.bos_token, template.eos_token) == (TEXT, "<s>", "<|im_end|>")
    assert Vocabulary.from_metadata(metadata).special_tokens == {"<s>", "<|im_end|>", "<|im_start|>"}
    assert render_prompt(template, PROBES["tool-loop"]) == "for tools"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_crlf_and_bom_do_not_change_the_template(encoding):
    assert parse_template("t.jinja", TEXT.replace("\n", "\r\n").encode(encoding)).text == TEXT


@pytest.mark.parametrize(
    "config",
    [
        {"chat_template": TEXT, "bos_token": "<b>", "eos_token": "<e>"},
        {
            "chat_template": [{"name": "rag", "template": "x"}, {"name": "default", "template": TEXT}],
            "bos_token": "<b>",
        },
        {"bos_token": {"content": "<b>", "lstrip": False}, "eos_token": "<e>"},
    ],
)
def test_every_tokenizer_config_layout_loads(tmp_path, config):
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    if "chat_template" not in config:
        (tmp_path / "chat_template.jinja").write_text(TEXT, "utf-8")
    for path in (tmp_path, *tmp_path.glob("*.j*")):
        template = load_template(str(path))
        assert (template.text, template.bos_token, template.missing) == (TEXT, "<b>", False)


def test_base_model_config_has_no_template():
    template = parse_template("tokenizer_config.json", b'{"eos_token": "</s>"}')
    assert (template.missing, template.text) == (True, CHATML.text)


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("t.jinja", b" \n", "is empty"),
        ("t.jinja", b"\x89PNG\r\n\xff", "not UTF-8"),
        ("t.json", b'{"chat_template": ', "not valid JSON"),
        ("t.json", b'{"chat_template": 7}', "chat_template"),
        ("t.json", b'{"hidden_size": 7}', "no chat_template"),
        ("t.gguf", b"version https://git-lfs", "not a GGUF"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, name, data, cause):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(UserError, match=cause):
        load_template(str(tmp_path / name))


@pytest.mark.parametrize("location", ["", "llama3", "absent/missing.jinja", "existing/missing"])
def test_a_mistyped_path_is_never_sent_to_the_hub(tmp_path, monkeypatch, location):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "existing").mkdir()
    with pytest.raises(UserError, match="There is no template at"):
        load_template(location)


def test_hub_repository_with_only_a_config_loads(tmp_path, monkeypatch):
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"chat_template": TEXT}))

    def download_file(repository, name):
        return (tmp_path / repository.partition("/")[2] / name).resolve(strict=True)

    monkeypatch.setattr("huggingface_hub.hf_hub_download", download_file)
    (tmp_path / "model").symlink_to(tmp_path)
    template = load_template("owner/model")
    assert (template.name, template.source, template.text) == ("owner/model", "hub", TEXT)
    with pytest.raises(UserError, match="HF_TOKEN"):
        load_template("owner/absent")


def test_replacing_gguf_invalidates_metadata_cache(tmp_path):
    for text in ("first", "other", "a longer one"):
        write_stub_model(tmp_path / "draft", text).replace(tmp_path / "model.gguf")
        assert read_metadata(tmp_path / "model.gguf") == {"tokenizer.chat_template": text}
