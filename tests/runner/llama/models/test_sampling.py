import random

import numpy as np
import pytest

from thinkworth.runner.llama.models.presets import DEFAULT_MODEL, PRESETS, Sampling
from thinkworth.runner.llama.models.sampling import resolve_sampling


def resolve_for_model(model="/models/model.gguf", metadata=None, server_defaults=None, thinking="on"):
    return resolve_sampling(model=model, metadata=metadata, server_defaults=server_defaults, thinking=thinking)


def get_sampling_values(resolution):
    sampling = resolution.sampling
    return sampling.temperature, sampling.top_p, sampling.top_k, sampling.presence_penalty


def build_metadata(architecture, name, **fields):
    return {f"general.{key}": value for key, value in {"architecture": architecture, "name": name, **fields}.items()}


@pytest.mark.parametrize("thinking", ["off", "on", "256", "low"])
def test_default_preset_serialises_as_in_released_fingerprints(thinking):
    expected = '{"temperature":0.6,"top_p":0.95,"top_k":50,"min_p":0.0,"presence_penalty":0.0,"repeat_penalty":1.0}'
    assert resolve_for_model(DEFAULT_MODEL, thinking=thinking).sampling.model_dump_json() == expected


@pytest.mark.parametrize("preset", PRESETS)
def test_preset_uses_model_card_regardless_of_metadata(preset):
    assert "model card" in resolve_for_model(preset).source
    assert resolve_for_model(preset, build_metadata("llama", "Renamed")) == resolve_for_model(preset)


@pytest.mark.parametrize(
    ("architecture", "name", "thinking", "expected"),
    [
        ("qwen35", "Qwen3.5-4B", "on", (1.0, 0.95, 20, 1.5)),
        ("qwen35", "Qwen_Qwen3.5 9B", "off", (0.7, 0.8, 20, 1.5)),
        ("qwen35", "Qwen3.5-0.8B", "off", (1.0, 1.0, 20, 2.0)),
        ("qwen35moe", "Qwen3.5 122B A10B", "off", (0.7, 0.8, 20, 1.5)),
        ("qwen35", "Qwen3.6-27B", "512", (1.0, 0.95, 20, 0)),
        ("qwen35moe", "Qwen3.6-35B-A3B", "on", (1.0, 0.95, 20, 1.5)),
        ("qwen3", "Qwen3 4B Instruct Awq", "on", (0.6, 0.95, 20, 1.5)),
        ("qwen3", "Qwen3 8B Awq Compatible Instruct", "off", (0.7, 0.8, 20, 1.5)),
        ("qwen3", "Qwen3-4B-Instruct-2507", "on", (0.7, 0.8, 20, 0)),
        ("qwen3moe", "Qwen3 30B A3B Thinking 2507", "off", (0.6, 0.95, 20, 0)),
        ("qwen3moe", "Qwen3 Coder 480B A35B Instruct", "on", (0.7, 0.8, 20, 0)),
        ("qwen3next", "Qwen3-Coder-Next", "on", (1.0, 0.95, 40, 0)),
        ("qwen3", "DeepSeek-R1-0528-Qwen3-8B", "off", (0.6, 0.95, 0, 0)),
        ("llama", "DeepSeek R1 Distill Llama 8B", "on", (0.6, 0.95, 0, 0)),
        ("gpt-oss", "Openai_Gpt Oss 20b", "high", (1.0, 1.0, 0, 0)),
        ("gemma4", "Gemma 4 E4B It", "on", (1.0, 0.95, 64, 0)),
        ("gemma4", "47b6801b24d15ff9bcd8c96dfaea0be9ed3a0301", "on", (1.0, 0.95, 64, 0)),
        ("deepseek2", "GLM-4.7-Flash", "on", (1.0, 0.95, 0, 0)),
        ("nemotron_h_moe", "NVIDIA Nemotron 3 Nano 30B A3B BF16", "on", (1.0, 1.0, 0, 0)),
        ("seed_oss", "Seed OSS 36B Instruct", "on", (1.1, 0.95, 0, 0)),
    ],
)
def test_family_is_recognised_from_metadata(architecture, name, thinking, expected):
    metadata = build_metadata(architecture, name, **{"sampling.temp": 0.3})
    assert (
        get_sampling_values(resolve_for_model("/models/SmolLM3-3B.gguf", metadata, {"temperature": 0.1}, thinking))
        == expected
    )


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("qwen3:8b", (0.7, 0.8, 20, 1.5)),
        ("Qwen/Qwen3-8B", (0.7, 0.8, 20, 0)),
        ("Qwen/Qwen3-8B-GGUF:Q5_K_M", (0.7, 0.8, 20, 1.5)),
        ("qwen3:4b-instruct", (0.7, 0.8, 20, 0)),
        ("qwen3:4b-thinking-2507-q4_K_M", (0.6, 0.95, 20, 0)),
        ("/m/Qwen3.5-2B-UD-IQ2_XXS-00001-of-00002.gguf", (1.0, 1.0, 20, 2.0)),
        ("deepseek-r1:14b-qwen-distill-q8_0", (0.6, 0.95, 0, 0)),
        ("ggml-org/gpt-oss-20b-GGUF", (1.0, 1.0, 0, 0)),
        ("Qwen/Qwen3-8B-Base", (None,) * 4),
        ("Qwen/Qwen3-VL-8B-Instruct", (None,) * 4),
        ("gpt-5", (None,) * 4),
    ],
)
def test_family_is_recognised_from_model_id_without_metadata(model, expected):
    assert get_sampling_values(resolve_for_model(model, thinking="off")) == expected


def test_source_includes_model_card_and_thinking_mode():
    assert resolve_for_model("qwen3.5-4b").source == "Qwen3.5 model card, thinking"
    assert resolve_for_model("qwen3-8b", thinking="off").source == "Qwen3 GGUF model card, non-thinking"


def test_size_label_and_file_name_complete_an_uninformative_name():
    assert (
        resolve_for_model(metadata=build_metadata("qwen35", "Qwen3.5", size_label="2B"), thinking="off").sampling.top_p
        == 1
    )
    assert resolve_for_model("/m/Qwen3.5-4B.Q4_K_M.gguf", build_metadata("qwen35", "Hf")).source.startswith("Qwen3.5")
    assert resolve_for_model("/m/Qwen3.5-4B.gguf", build_metadata("llama", "Hf")).source == "llama-server's defaults"


@pytest.mark.parametrize("name", ["Jan Nano", "Qwen3 8B Roleplay", "Huihui Qwen3 8B Abliterated"])
def test_fine_tune_falls_back_to_gguf_then_server(name):
    metadata, path = build_metadata("qwen3", name), "/models/Qwen3-8B.gguf"
    sampling_metadata = metadata | {"general.sampling.temp": float(np.float32(0.7)), "general.sampling.top_k": -1}
    server_defaults = {
        "temperature": 0.3,
        "top_p": float(np.float32(0.9)),
        "top_k": 10,
        "presence_penalty": 0.5,
        "seed": 1,
    }
    assert get_sampling_values(resolve_for_model(path, sampling_metadata)) == (0.7, 0.95, 0, 0)
    assert get_sampling_values(resolve_for_model(path, sampling_metadata, server_defaults)) == (0.7, 0.9, 0, 0.5)
    assert get_sampling_values(resolve_for_model(path, metadata, server_defaults)) == (0.3, 0.9, 10, 0.5)
    assert get_sampling_values(resolve_for_model(path, metadata)) == (0.8, 0.95, 40, 0)
    assert resolve_for_model(path, sampling_metadata).source == "GGUF metadata"


def test_managed_server_gets_complete_valid_sampling_from_any_metadata():
    generator = random.Random(0)
    values = [-1, 0, 0.5, 40, 1e30, float("nan"), float("inf"), "0.7", [1], None]
    for _ in range(200):
        keys = ["name", "size_label", "sampling.temp", "sampling.top_k", "sampling.top_p", "sampling.penalty_repeat"]
        sampling_values = resolve_for_model(
            metadata={f"general.{key}": generator.choice(values) for key in keys}
        ).sampling.model_dump()
        assert None not in Sampling.model_validate(sampling_values).model_dump().values()


def test_user_values_override_resolved_values():
    sampling = Sampling(temperature=0).with_defaults(resolve_for_model("qwen3.5-4b").sampling)
    assert (sampling.temperature, sampling.presence_penalty) == (0, 1.5)
