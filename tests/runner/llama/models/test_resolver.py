import hashlib
from pathlib import Path

import gguf
import pytest
from support.helpers import ignore_progress

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models import hub, resolver


def write_gguf(path, architecture="llama"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_local_split_model_must_be_complete_and_named_by_its_first_file(tmp_path):
    first_shard = write_gguf(tmp_path / "m-00001-of-00002.gguf")
    with pytest.raises(UserError, match="lacks m-00002-of-00002"):
        resolver.resolve_model_id(str(first_shard))
    second_shard = write_gguf(tmp_path / "m-00002-of-00002.gguf")
    assert resolver.resolve_model_id(str(first_shard)) == str(first_shard)
    with pytest.raises(UserError, match="Pass m-00001-of-00002"):
        resolver.resolve_model_id(str(second_shard))


def test_draft_head_is_rejected_by_its_metadata(tmp_path):
    with pytest.raises(UserError, match="cannot run on its own"):
        resolver.resolve_model_id(str(write_gguf(tmp_path / "model.gguf", "eagle3")))


def test_cached_draft_head_is_replaced_by_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr("platformdirs.user_cache_path", lambda name: tmp_path)
    resolver._get_pointer_path("o/r").write_text(str(write_gguf(tmp_path / "eagle3-m-Q8_0.gguf", "eagle3")))
    monkeypatch.setattr(hub, "download_gguf", lambda name, progress: write_gguf(tmp_path / "m-MXFP4.gguf"))
    assert resolver.fetch_model("o/r", ignore_progress).name == "m-MXFP4.gguf"


@pytest.mark.parametrize(
    ("model", "file_name", "expected"),
    [
        ("smollm3-3b", "smollm3-3b-Q4_0.gguf", "smollm3-3b (Q4_0)"),
        ("smollm3-3b", "SmolLM3-Q4_K_M.gguf", "smollm3-3b"),
        ("smollm2-135m", "smollm2-135m-Q8_0.gguf", "smollm2-135m"),
        ("ggml-org/gpt-oss-20b-GGUF", "gpt-oss-20b-MXFP4.gguf", "gpt-oss-20b-GGUF (MXFP4)"),
        ("o/r", "m-Q4_K_M-00001-of-00002.gguf", "r (Q4_K_M)"),
        ("o/r:Q8_0", "m-Q8_0.gguf", "r:Q8_0"),
        ("/models/m-Q8_0.gguf", "m-Q8_0.gguf", "m-Q8_0"),
    ],
)
def test_label_includes_quantisation_if_model_name_is_ambiguous(model, file_name, expected):
    assert resolver.format_model_label(model, Path("/cache", file_name)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("SmolLM3-3B", "smollm3-3b"),
        ("HuggingFaceTB/SmolLM2-135M-Instruct", "smollm2-135m"),
        ("qwen3.5-0.8B", "qwen3.5-0.8b"),
        ("someone/Model-GGUF:Q5_K_M", "someone/Model-GGUF:Q5_K_M"),
    ],
)
def test_model_id_is_resolved(text, expected):
    assert resolver.resolve_model_id(text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [("models/missing.gguf", "no model file"), ("/no/such/path", "no model file"), ("smolm3-3b", "mean smollm3-3b")],
)
def test_missing_model_raises_user_error(text, message):
    with pytest.raises(UserError, match=message):
        resolver.resolve_model_id(text)


def test_hash_covers_all_shards_and_detects_changes(tmp_path, empty_cache):
    first_shard, second_shard = (tmp_path / f"m-0000{number}-of-00002.gguf" for number in (1, 2))
    first_shard.write_bytes(b"ab")
    second_shard.write_bytes(b"cd")
    assert resolver.hash_files(*resolver.list_shards(first_shard)) == hashlib.sha256(b"abcd").hexdigest()
    second_shard.write_bytes(b"cde")
    assert resolver.hash_files(*resolver.list_shards(first_shard)) == hashlib.sha256(b"abcde").hexdigest()


def test_interrupted_conversion_leaves_no_cache_entry(small_model, empty_cache):
    def raise_interrupt(step, fraction):
        if step.startswith("Converting") and fraction > 0.05:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        resolver.fetch_model("smollm2-135m", raise_interrupt)
    assert resolver.find_cached_model("smollm2-135m") is None
    assert not list(empty_cache.rglob("*.gguf"))
