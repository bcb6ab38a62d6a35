import pytest

from thinkworth.runner.errors import UserError
from thinkworth.runner.llama.models import hub, resolver


@pytest.mark.parametrize("prefix", ["eagle3-", "EAGLE3-", "mtp-", "MTP/mtp-", "dflash-", "dspark-", "mmproj-"])
def test_auxiliary_files_are_never_chosen_by_quantisation(prefix):
    files = [f"{prefix}gpt-oss-20b-Q8_0.gguf", "gpt-oss-20b-MXFP4.gguf", "imatrix_unsloth.gguf"]
    assert hub.select_gguf(files, "", "o/r") == ["gpt-oss-20b-MXFP4.gguf"]
    with pytest.raises(UserError, match=r"It has gpt-oss-20b-MXFP4\.gguf\.$"):
        hub.select_gguf(files, "Q8_0", "o/r")


@pytest.mark.parametrize("name", ["Qwen3.6-27B-MTP-Q4_K_M.gguf", "m-imatrix-Q4_K_M.gguf"])
def test_model_with_auxiliary_keyword_in_name_is_selected(name):
    assert hub.select_gguf([name, "m-F16.gguf"], "", "o/r") == [name]


@pytest.mark.parametrize(
    "selector", ["m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00001-of-00002.gguf", "m-Q8_0-00001-of-00002", "Q8_0"]
)
def test_split_model_is_chosen_by_its_first_file(selector):
    shard_names = [f"Q8_0/m-Q8_0-0000{number}-of-00002.gguf" for number in (1, 2)]
    assert resolver.resolve_model_id(f"o/r:{selector}") == f"o/r:{selector}"
    assert hub.select_gguf(["m-Q4_K_M.gguf", *shard_names], selector, "o/r") == shard_names


def test_one_gguf_is_selected_from_repository():
    shard_names = ["big/m-Q8_0-00001-of-00002.gguf", "big/m-Q8_0-00002-of-00002.gguf"]
    files = ["README.md", "mmproj-Q4_K_M.gguf", "m-Q4_K_M.gguf", "m-IQ4_0.gguf", *reversed(shard_names)]
    assert hub.select_gguf(files, "", "o/r") == ["m-Q4_K_M.gguf"]
    assert hub.select_gguf(files, "q8_0", "o/r") == shard_names
    with pytest.raises(UserError, match="No single file matches"):
        hub.select_gguf(files, "Q4_0", "o/r")
    with pytest.raises(UserError, match="no GGUF"):
        hub.select_gguf(["model.safetensors"], "", "o/r")
