import shlex
from types import SimpleNamespace

import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.server.flags import check_input_files, fingerprint_flags, parse_flags
from thinkworth.runner.service.path_redaction import PathRedactor


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("--lora-scaled a.gguf:0.5", "{0}/a.gguf:0.5"),
        ("--control_vector_scaled a.gguf:-1,./b.gguf:2", "{0}/a.gguf:-1,{0}/b.gguf:2"),
        ("--lora a.gguf,~/b.gguf", "{0}/a.gguf,{0}/b.gguf"),
        ("--lora '\"c,d.gguf\",a.gguf'", '"{0}/c,d.gguf",{0}/a.gguf'),
        ("-md c,d.gguf", "{0}/c,d.gguf"),
        ("--future-file a.gguf", "{0}/a.gguf"),
        ("--log-file new.log", "{0}/new.log"),
        ("--media-path .", "{0}"),
        ("-ctk q8_0", "q8_0"),
    ],
)
def test_relative_paths_in_flags_become_absolute(tmp_path, monkeypatch, text, expected):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("a.gguf", "b.gguf", "c,d.gguf", "q8_0"):
        (tmp_path / name).write_text(name)
    flags = parse_flags(text)
    assert flags[1] == expected.format(tmp_path)
    assert parse_flags(shlex.join(flags)) == flags
    assert len(fingerprint_flags(flags)) == 2 + expected.count(".gguf")


def test_output_file_is_excluded_from_fingerprint(tmp_path):
    (log := tmp_path / "server.log").write_text("started")
    assert fingerprint_flags(("--log-file", str(log))) == ["--log-file", str(log)]


@pytest.mark.parametrize("text", ["--lora-scaled missing.gguf:1", "--lora /missing.gguf", "-md missing.gguf"])
def test_missing_input_file_error_names_path(text):
    with pytest.raises(UserError, match=r"missing\.gguf', which does not exist"):
        check_input_files(parse_flags(text))


def test_redaction_strips_directories_from_path_list():
    configuration = SimpleNamespace(model=None, template=None, flags=("--lora-scaled", "/x/a.gguf:1,/y/b.gguf:2"))
    redactor = PathRedactor(SimpleNamespace(configurations=[configuration], judge=None), [], "")
    assert redactor.redact_text(configuration.flags[1]) == "a.gguf:1,b.gguf:2"


def test_flags_use_shell_syntax_and_reject_reserved_names(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (adapter := tmp_path / "my lora.gguf").write_text("one")
    flags = parse_flags("-ctk q8_0 --lora 'my lora.gguf'")
    fingerprint = fingerprint_flags(flags)
    adapter.write_text("another")
    assert flags == ("-ctk", "q8_0", "--lora", str(adapter)) and fingerprint_flags(flags) != fingerprint
    for text in ("--host 0.0.0.0", "--api_key=secret", "-c 512", "q8_0", "--lora 'unclosed"):
        with pytest.raises(UserError):
            parse_flags(text)
