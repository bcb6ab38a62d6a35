import random

import pytest

from thinkworth.runner.llama.server.cache_size import estimate_slot_bytes
from thinkworth.runner.llama.server.sizing import choose_slot_config

MIB = 2**20

SSM_METADATA = {"ssm.conv_kernel": 4, "ssm.inner_size": 2048, "ssm.state_size": 128, "ssm.group_count": 16}

# The KV and RS buffers, in MiB, that llama.cpp 0c1e570 allocated for two slots of 8,192 tokens.
MEASUREMENTS = [
    ("qwen35", 256, SSM_METADATA | {"full_attention_interval": 4}, 38.42),
    ("gpt-oss", 64, {"block_count": 2, "attention.sliding_window": 128}, 8.75),
    ("gemma3", 256, {"block_count": 6, "attention.sliding_window": 1024}, 62),
    (
        "gemma4",
        512,
        {
            "attention.key_length_swa": 256,
            "attention.value_length_swa": 256,
            "attention.sliding_window": 512,
            "attention.sliding_window_pattern": [True, False, True, False],
            "attention.shared_kv_layers": 2,
        },
        68,
    ),
    ("deepseek2", 576, {"block_count": 2, "attention.head_count_kv": 1, "attention.key_length_mla": 192}, 36),
    (
        "nemotron_h",
        128,
        SSM_METADATA | {"block_count": 3, "attention.head_count_kv": [0, 0, 2], "feed_forward_length": [0, 64, 0]},
        18.14,
    ),
    ("mamba2", 0, SSM_METADATA | {"block_count": 2, "attention.head_count": 0, "attention.head_count_kv": 0}, 4.28),
]


def build_metadata(architecture, head_size, overrides):
    values = {"block_count": 4, "attention.head_count": 8, "attention.head_count_kv": 2, "context_length": 65536}
    values |= {"attention.key_length": head_size, "attention.value_length": head_size} | overrides
    return {"general.architecture": architecture} | {f"{architecture}.{key}": value for key, value in values.items()}


@pytest.mark.parametrize(("architecture", "head_size", "overrides", "expected_mib"), MEASUREMENTS)
def test_estimate_equals_llama_cpp_allocation(architecture, head_size, overrides, expected_mib):
    metadata = build_metadata(architecture, head_size, overrides)
    assert 2 * estimate_slot_bytes(metadata, 8192) / MIB == pytest.approx(expected_mib, abs=0.01)


def test_cache_flags_change_the_estimate():
    metadata = build_metadata(*MEASUREMENTS[2][:3])
    assert estimate_slot_bytes(metadata, 8192, ["--swa-full"]) == 96 * MIB
    assert estimate_slot_bytes(metadata, 8192, ["-ctk", "f32", "--cache_type_v", "f32"]) == 62 * MIB


def test_several_slots_never_exceed_half_the_spare_memory():
    generator = random.Random(0)
    for _ in range(200):
        metadata, spare_bytes = build_metadata(*generator.choice(MEASUREMENTS)[:3]), generator.randint(-100, 4000) * MIB
        workload = {"prompt_bytes": generator.randint(1, 90_000), "max_tokens": 4096, "request_count": 100}
        slot_config = choose_slot_config(metadata, **workload, spare_bytes=spare_bytes, slots=None, context=None)
        assert slot_config.context > 4096
        assert (
            slot_config.slots == 1
            or slot_config.slots * estimate_slot_bytes(metadata, slot_config.context) <= spare_bytes / 2
        )
