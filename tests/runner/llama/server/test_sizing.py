from thinkworth.runner.llama.server.sizing import SlotConfig, choose_slot_config


def test_slot_count_is_limited_by_memory_and_requests():
    dimensions = {"block_count": 36, "embedding_length": 2048, "attention.head_count": 16, "attention.head_count_kv": 4}
    metadata = {f"m.{name}": value for name, value in dimensions.items()}
    metadata |= {"general.architecture": "m", "m.context_length": 8192}

    def choose_slots(token_count, request_count, spare_gib):
        workload = {"prompt_bytes": token_count - 4096, "max_tokens": 4096, "request_count": request_count}
        return choose_slot_config(metadata, **workload, spare_bytes=spare_gib * 2**30, slots=None, context=None)

    assert choose_slots(5000, 100, 64) == SlotConfig(16, 5120)
    assert choose_slots(5000, 3, 64) == SlotConfig(3, 5120)
    assert choose_slots(5000, 100, 3) == SlotConfig(4, 5120)  # 72 KiB per token, within half of spare_bytes
    assert choose_slots(5000, 100, 5) == SlotConfig(4, 5120)  # 7 slots fit, rounded down to SLOT_MULTIPLE
    assert choose_slots(5000, 100, 0) == SlotConfig(1, 5120)
    assert choose_slots(50_000, 100, 64).context == 8192
